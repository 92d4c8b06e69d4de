"""The way back from a run's rows to its documents, to their whole texts, and to the files that it read.

A run's folder holds no text of a document, unless many documents have that text. So the texts are read again
from the inputs: for `select` in step with the rows, and for `mine` by each document's id and hash.

Modules with kernels are imported late, so that reading results need not load Numba.
"""

import contextlib
import functools
import itertools
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints, values_of
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, Row
from opt_prep.corpus.corpus import Corpus, TextReader
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.document import Document, Text, as_text, as_texts
from opt_prep.corpus.listing import open_corpus
from opt_prep.corpus.pair_files import bundled
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.reading import DocumentFolder, outermost
from opt_prep.files import locations
from opt_prep.files.content import FileContent
from opt_prep.files.folder import BucketFile, FolderStore
from opt_prep.runs import description
from opt_prep.runs.description import RunDescription
from opt_prep.runs.shards import Shards

# What `mine` records beside its shards. The last two are written once the shards are finished.
DOCUMENTS_FILE = f"{description.RESULTS}/documents.parquet"
CANDIDATES_FILE = f"{description.RESULTS}/candidates.parquet"
SHARES_FILE = f"{description.RESULTS}/shares.parquet"
OWN_FILE = f"{description.RESULTS}/own-matched.parquet"
# A corpus as a run stores it. The columns are those of `Document`, whose `fault` is called `skipped` here.
DOCUMENTS = pa.schema(
    [
        ("id", pa.string()),
        ("collection", pa.string()),
        ("side", pa.string()),
        # In hexadecimal digits.
        ("hash", pa.string()),
        ("lang", pa.string()),
        ("length", pa.int64()),
        ("page_starts", pa.list_(pa.int32())),
        ("notes", pa.list_(pa.string())),
        ("skipped", pa.string()),
    ]
)
# The numbers of the documents of each pair that was compared, by record.
CANDIDATES = pa.schema([(side, pa.int64()) for side in SIDES])
GROUPS = pa.schema([("kind", pa.string()), ("text", pa.string()), ("documents", pa.list_(pa.string()))])
CUT_SHORT = "--top cut its list of candidates short"
# Batches of rows, each with the pairs that gave them.
RowsWithTexts = Iterator[tuple[pa.RecordBatch, PairBatch]]

_SIDE_IDS = [f"{side}_id" for side in SIDES]
_IDS = ("id", *_SIDE_IDS)
_BATCH_DOCUMENTS = 4096
_DIGITS_PER_NUMBER = 16
_REMEMBERED_TEXTS = 128
_ALL_RECORDS = 2**62
_log = logging.getLogger(__name__)


class MissingTextsError(InputError):
    """The inputs are not recorded, or have moved or changed."""


class DocumentGroup(NamedTuple):
    """Documents that are equal, or that all hold one text, which was ignored if it is `common`."""

    kind: Literal["duplicates", "common", "copied"]
    text: str | None
    documents: list[str]


@dataclass(frozen=True)
class RunDocuments:
    """A run's corpus, and which two of its documents each row has: `of_rows[side, row]`.

    The corpus of `mine` can read its texts. Those of `select` come only with the rows, from `SelectedTexts`.
    """

    corpus: Corpus
    of_rows: Ints
    # How many documents were read, and for how many `--top` cut the list of candidates short.
    read: int
    cut_short: int = 0

    @functools.cached_property
    def table(self) -> pa.Table:
        """The corpus in the columns of `DOCUMENTS`."""
        return pa.Table.from_batches(_as_batches(self.corpus), DOCUMENTS)


def record_run(
    store: FolderStore,
    documents: Iterable[Document],
    candidates: Iterable[pa.RecordBatch],
    groups: Iterable[DocumentGroup],
    ignored: Sequence[str],
) -> None:
    """Writes what `mine` keeps beside its shards. Every rank may do this, since all write the same."""
    store.put(description.COMMON, "".join(f"{line}\n" for line in ignored).encode())
    store.put(description.GROUPS, "".join(json.dumps(group._asdict()) + "\n" for group in groups).encode())
    write_table(store, CANDIDATES_FILE, CANDIDATES, candidates)
    write_table(store, DOCUMENTS_FILE, DOCUMENTS, _as_batches(documents))


def write_table(store: FolderStore, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with store.draft() as draft:
        with pq.ParquetWriter(pa.PythonFile(draft, mode="w"), schema, write_page_checksum=True) as writer:
            for batch in filter(len, batches):
                writer.write_batch(batch.select(schema.names).cast(schema))
        store.publish(draft, name)


def read_table(
    store: FolderStore, name: str, columns: Sequence[str] | None = None
) -> Iterator[pa.RecordBatch]:
    damaged = InputError(
        f"{store.locate(name)} is missing or damaged; run 'opt-prep mine' again with --overwrite"
    )
    if not store.exists(name):
        raise damaged
    with store.open(name) as stream:
        try:
            yield from pq.ParquetFile(stream, page_checksum_verification=True).iter_batches(columns=columns)
        except (OSError, pa.ArrowException):
            raise damaged from None


def mined_documents(shards: Shards, moved: Sequence[str] = ()) -> RunDocuments:
    """For a run of `mine`. `moved` names further places in which to look for the texts."""
    store = shards.store
    reader = _MinedTexts(shards, moved).read
    if not store.exists(DOCUMENTS_FILE) and store.exists(f"{description.MINING}/survey"):
        return _of_first_release(shards, reader)
    corpus = Corpus()
    read = 0
    cut_short = 0
    for batch in read_table(store, DOCUMENTS_FILE):
        for document in map(_from_stored, batch.to_pylist()):
            corpus.add(document, reader)
            read += document.fault is None
            cut_short += CUT_SHORT in document.notes
    return RunDocuments(corpus, documents_of_rows(shards), read, cut_short)


def selected_documents(shards: Shards, moved: Iterable[str]) -> RunDocuments:
    """For a run of `select`, where a document is an id with a text, or only an id if the inputs are gone."""
    require_ids(shards)
    try:
        return _number_pairs(_described_pairs(shards, list(moved)))
    except MissingTextsError as error:
        return _number_pairs(_pairs_of_ids(shards, note=str(error)))


def documents_of_rows(shards: Shards) -> Ints:
    """The numbers of each mined row's documents, by side. A shard's footer names its rows' candidates."""
    records = [np.empty(0, np.int64)]
    for group in shards.row_groups():
        if group.number == 0:
            records.append(json.loads(group.footer.metadata[description.ROW_RECORDS]))
    return _documents_of_candidates(shards, np.concatenate(records))


def skipped_pairs(shards: Shards) -> Iterator[tuple[int, int, str]]:
    """The two documents of each candidate that `mine` could not compare, and why it could not."""
    reasons = {}
    for name in shards.store.entries(description.REJECTS):
        for line in (shards.store.read(name) or b"").splitlines():
            reject = json.loads(line)
            reasons[reject["row"] - 1] = reject["reason"]
    if not (reasons and shards.store.exists(CANDIDATES_FILE)):
        return
    records = sorted(reasons)
    sources, targets = _documents_of_candidates(shards, np.array(records)).tolist()
    for record, source, target in zip(records, sources, targets, strict=True):
        yield source, target, reasons[record]


def require_ids(shards: Shards) -> None:
    missing = [name for name in _IDS if name not in shards.schema.names]
    if missing:
        raise MissingTextsError(
            f"{shards.store.location} was written without {', '.join(missing)}, which name its pairs"
        )


class SelectedTexts:
    """The inputs of a run of `select`, opened again. `moved` names them in place of those it recorded."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._shards = shards
        run = shards.run
        folder = shards.store.location
        require_ids(shards)
        if not moved and run.origin is None:
            raise MissingTextsError(f"{folder} does not record where its inputs are")
        try:
            self.inputs = _open_again(run, moved)
            fingerprints_now = [pair_input.fingerprint() for pair_input in self.inputs]
        except InputError as error:
            raise MissingTextsError(f"the inputs of {folder} cannot be read again ({error})") from None
        if fingerprints_now == [recorded.fingerprint for recorded in run.inputs]:
            return
        if not moved:
            raise MissingTextsError(f"the inputs of {folder} have changed since it was written")
        if run.origin:
            _log.warning(
                "these inputs may differ from those of %s; if a text does, its offsets are wrong", folder
            )

    def beside_rows(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        """Walks through the rows and the inputs in step, and passes over the pairs that gave no row."""
        pairs = self._input_pairs(split)
        for rows in self._shards.batches(split, columns and [*_IDS, *columns]):
            row_ids = zip(*(rows[name].to_pylist() for name in _IDS), strict=True)
            pairs_of_rows = (self._advance_to(ids, pairs) for ids in row_ids)
            first = 0
            for _, group in itertools.groupby(pairs_of_rows, lambda pair: id(pair.batch)):
                of_one_batch = list(group)
                positions = np.array([pair.position for pair in of_one_batch])
                yield rows.slice(first, len(positions)), of_one_batch[0].batch.take(positions)
                first += len(positions)

    def _input_pairs(self, split: str | None) -> Iterator["_InputPair"]:
        from opt_prep.corpus.fingerprints import document_ids

        for pair_input in self.inputs:
            if split not in (None, pair_input.split or "train"):
                continue
            for chunk in pair_input.chunks(_ALL_RECORDS):
                for batch in pair_input.load_what_fits(chunk).batches:
                    columns = [batch.ids, document_ids(batch.source), document_ids(batch.target)]
                    for position, ids in enumerate(zip(*(ids.to_pylist() for ids in columns), strict=True)):
                        yield _InputPair(ids, batch, position)

    def _advance_to(self, ids: tuple[str, ...], pairs: Iterator["_InputPair"]) -> "_InputPair":
        for pair in pairs:
            if pair.ids == ids:
                return pair
        folder = self._shards.store.location
        raise MissingTextsError(f"the inputs of {folder} no longer hold the pair {ids[0]}")


def input_paths(shards: Shards, suspect: PathName) -> Iterator[str]:
    """The run's inputs that the existing file `suspect` could be, for `refuse_to_replace`."""
    run = shards.run
    yield from run.tables or ()
    if _is_moved_input(run, os.fspath(suspect)):
        yield os.fspath(suspect)
    id_columns = [name for name in _SIDE_IDS if name in shards.schema.names]
    if shards.store.exists(DOCUMENTS_FILE):
        batches = read_table(shards.store, DOCUMENTS_FILE, ["id"])
    elif run.document_folders and id_columns:
        batches = shards.batches(columns=id_columns)
    else:
        return
    for batch in batches:
        names = {name for column in batch.columns for name in column.to_pylist()}
        for folder, name in itertools.product(run.document_folders, names):
            yield outermost(os.path.join(folder, name))


class _InputPair(NamedTuple):
    """A pair of the inputs, with the ids that its row has, and its position in its batch."""

    ids: tuple[str, ...]
    batch: PairBatch
    position: int


class _MinedTexts:
    """Reads the texts of a run of `mine`. A text counts as found only if it has the hash that it had then."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        assert shards.run.origin
        self._shards = shards
        self._origin = shards.run.origin
        self._moved = moved
        self._find = functools.lru_cache(_REMEMBERED_TEXTS)(self._search)

    def read(self, number: int, document: Document) -> Document:
        """Raises `MissingTextsError`."""
        return document._replace(text=self._find(document.id, tuple(document.hash)))

    def _search(self, name: str, known_hash: tuple[int, ...]) -> Text:
        """The first release recorded only the first half of a hash, and none for a skipped document."""
        folder = self._shards.store.location
        if not known_hash:
            raise MissingTextsError(f"{name} was skipped when {folder} was mined")
        cause = "is no longer where it was"
        for document in self._possible_texts(name, known_hash[0]):
            if document.fault:
                continue
            if _hash_of(document.text)[: len(known_hash)] == known_hash:
                return document.text
            cause = "has changed since"
        raise MissingTextsError(f"{name}, from which {folder} was mined, {cause}")

    def _possible_texts(self, name: str, first_half: int) -> Iterator[Document]:
        for corpus, name_by_hash in self._moved_corpora:
            with contextlib.suppress(InputError):
                yield from corpus.versions(name_by_hash.get(first_half, name))
        for corpus in self._recorded_corpora:
            with contextlib.suppress(InputError):
                yield from corpus.versions(name)
        yield self._files.read(name)

    @functools.cached_property
    def _reading(self) -> ReadOptions:
        return ReadOptions.from_dict(self._shards.run.reading | {"on_error": "skip"})

    @functools.cached_property
    def _moved_corpora(self) -> list[tuple[Corpus, dict[int, str]]]:
        """Moved files have other ids, so all are read to learn which id has which first half of a hash."""
        corpora = []
        for location in self._moved:
            corpus = open_corpus([location], self._reading)
            name_by_hash = {}
            for number in range(len(corpus)):
                with contextlib.suppress(InputError):
                    document = corpus.read(number)
                    if not document.fault:
                        name_by_hash[_hash_of(document.text)[0]] = document.id
            corpora.append((corpus, name_by_hash))
        return corpora

    @functools.cached_property
    def _recorded_corpora(self) -> list[Corpus]:
        """Those of the run's indexes and tables that are still there."""
        corpora = []
        for location in (*self._origin.paths["indexes"], *self._origin.paths["tables"]):
            with contextlib.suppress(InputError):
                corpora.append(open_corpus([location], self._reading))
        return corpora

    @functools.cached_property
    def _files(self) -> DocumentFolder:
        return DocumentFolder(self._origin.mined_in or "", self._reading)


def _hash_of(text: Text) -> tuple[int, ...]:
    from opt_prep.corpus.fingerprints import fingerprints

    data = as_text(text)
    return tuple(fingerprints(arrays.read_only(data), np.array([0, len(data)]))[0].tolist())


def _as_batches(documents: Iterable[Document]) -> Iterator[pa.RecordBatch]:
    remaining = iter(documents)
    while True:
        part = list(itertools.islice(remaining, _BATCH_DOCUMENTS))
        if not part:
            return
        yield _as_stored(part)


def _as_stored(documents: Sequence[Document]) -> pa.RecordBatch:
    """Builds the columns one by one, since Arrow's own conversion would import pandas."""
    digits = ["".join(f"{number:016x}" for number in document.hash) or None for document in documents]
    lengths = [document.length for document in documents]
    page_starts = [start for document in documents for start in document.page_starts]
    page_bounds = arrays.offsets_of([len(document.page_starts) for document in documents])
    notes = [note for document in documents for note in document.notes]
    note_bounds = arrays.offsets_of([len(document.notes) for document in documents])
    faults = [document.fault and locations.as_unicode(document.fault) for document in documents]
    columns = [
        arrays.strings([document.id for document in documents]),
        arrays.strings([locations.as_unicode(document.collection) for document in documents]),
        arrays.strings([document.side for document in documents]),
        arrays.strings(digits),
        arrays.strings([document.lang for document in documents]),
        arrays.numbers(np.array([length or 0 for length in lengths], np.int64), arrays.present(lengths)),
        arrays.lists(arrays.numbers(np.array(page_starts, np.int32)), page_bounds),
        arrays.lists(arrays.strings(notes), note_bounds),
        arrays.strings(faults),
    ]
    return pa.record_batch(columns, schema=DOCUMENTS)


def _from_stored(row: Row) -> Document:
    digits = row["hash"]
    return Document(
        id=row["id"],
        collection=row["collection"],
        side=row["side"],
        hash=(int(digits[:_DIGITS_PER_NUMBER], 16), int(digits[_DIGITS_PER_NUMBER:], 16)),
        lang=row["lang"],
        length=row["length"],
        page_starts=row["page_starts"],
        notes=row["notes"],
        fault=row["skipped"],
    )


def _documents_of_candidates(shards: Shards, records: Ints) -> Ints:
    """Takes the ascending numbers of some candidates, and returns their documents by side."""
    documents = np.empty((len(SIDES), len(records)), np.int64)
    first = 0
    for candidates in read_table(shards.store, CANDIDATES_FILE):
        start, end = np.searchsorted(records, [first, first + len(candidates)])
        for number, side in enumerate(SIDES):
            documents[number, start:end] = values_of(candidates[side], np.int64)[records[start:end] - first]
        first += len(candidates)
    return documents


def _open_again(run: RunDescription, moved: Sequence[str]) -> list[PairInput]:
    paths = run.origin.paths if run.origin else {}
    reading = ReadOptions.from_dict(run.reading | paths | {"dataset": None, "keep": (), "on_error": "skip"})
    # Only the documents that the rows name are passed on, and the run was allowed to read those.
    reading = replace(reading, allow_paths=locations.ANYWHERE)
    opened = open_inputs(moved or (run.origin.inputs if run.origin else ()), reading)
    # Earlier releases gave each file its own units.
    opened = opened if len(opened) == len(run.inputs) else bundled(opened)
    if len(opened) != len(run.inputs):
        raise InputError(f"they are {len(opened):,} and were {len(run.inputs):,}")
    for pair_input, recorded in zip(opened, run.inputs, strict=True):
        # The pairs' ids are made from these.
        pair_input.name = recorded.name
        pair_input.split = recorded.split
    return opened


def _is_moved_input(run: RunDescription, suspect: str) -> bool:
    """Where the recorded paths are gone or were never recorded, the content or the name must tell."""
    if run.tables is None:
        lost = [recorded.name for recorded in run.inputs] + [str(run.reading.get("docs"))]
    else:
        lost = [path for path in run.tables if not os.path.exists(path)]
    if os.path.basename(suspect) in map(os.path.basename, lost):
        return True
    known = [recorded.fingerprint for recorded in run.inputs]
    return os.path.isfile(suspect) and FileContent(suspect).fingerprint() in known


def _described_pairs(shards: Shards, moved: Sequence[str]) -> Iterator[Sequence[Document]]:
    lang = shards.settings.lang
    for rows, batch in SelectedTexts(shards, moved).beside_rows(None, ["id"]):
        sources = _describe(rows["source_id"], batch.source, lang)
        targets = _describe(rows["target_id"], batch.target, lang)
        yield from zip(sources, targets, strict=True)


def _describe(ids: pa.Array, documents: Documents, lang: str) -> Iterator[Document]:
    from opt_prep.corpus.fingerprints import fingerprints
    from opt_prep.text.detection import AUTO, UNDETERMINED, detect_languages

    hashes = fingerprints(*documents.content()).tolist()
    languages = detect_languages(documents.text) if lang == AUTO else [lang] * len(ids)
    for position, (name, text) in enumerate(zip(ids.to_pylist(), as_texts(documents.text), strict=True)):
        yield Document(
            name,
            hash=tuple(hashes[position]),
            lang=languages[position] or UNDETERMINED,
            length=len(as_text(text).decode()),
        )


def _pairs_of_ids(shards: Shards, note: str) -> Iterator[Sequence[Document]]:
    for batch in shards.batches(columns=_SIDE_IDS):
        for row in batch.to_pylist():
            yield [Document(row[column], hash=(), notes=[note]) for column in _SIDE_IDS]


def _number_pairs(pairs: Iterable[Sequence[Document]]) -> RunDocuments:
    """Documents with one id and one hash are one document."""
    number_of: dict[tuple[str, Sequence[int]], int] = {}
    documents: list[Document] = []
    numbers = []
    for pair in pairs:
        for side, document in zip(SIDES, pair, strict=True):
            number = number_of.setdefault((document.id, document.hash), len(documents))
            if number == len(documents):
                documents.append(document._replace(side=side))
            elif documents[number].side not in (side, "both"):
                documents[number] = documents[number]._replace(side="both")
            numbers.append(number)
    corpus = Corpus()
    for document in documents:
        corpus.add(document, _refuse_single_text)
    return RunDocuments(corpus, np.array(numbers, np.int64).reshape(-1, 2).T, len(corpus))


def _refuse_single_text(number: int, document: Document) -> Document:
    raise MissingTextsError(f"the text of {document.id} can be read only together with its pair")


def _of_first_release(shards: Shards, reader: TextReader) -> RunDocuments:
    """It recorded only the documents of its candidates, and those that it skipped, in its working files."""
    require_ids(shards)
    store = shards.store
    among = json.loads(store.read(f"{description.MINING}/plan.json") or b"{}").get("among")
    # By the numbers that the search gave them, which have gaps.
    documents: dict[int, Document] = {}
    candidates = []
    cut_short = 0
    names = [name for name in store.entries(description.MINING) if name.endswith(".candidates")]
    for name in sorted(names, key=lambda name: (len(name), name)):
        file = BucketFile(store, name)
        _, cut_short_in_file = json.loads(file.read(0))[:2]
        cut_short += cut_short_in_file
        for pair in pa.ipc.open_stream(file.read(1)).read_all().to_pylist():
            candidates.append((f"{pair['source_id']}:{pair['target_id']}", (pair["source"], pair["target"])))
            for side in SIDES:
                documents[pair[side]] = Document(
                    pair[f"{side}_id"],
                    hash=(pair[f"{side}_hash"],),
                    side="both" if among else side,
                    lang=shards.settings.lang,
                )
    search_numbers = sorted(documents)
    of_rows = np.searchsorted(search_numbers, _candidates_of_rows(shards, candidates))
    read, rejected, *_ = json.loads(BucketFile(store, f"{description.MINING}/survey").read(0))
    corpus = Corpus()
    for number in search_numbers:
        corpus.add(documents[number], reader)
    for name, fault in rejected.items():
        corpus.add(Document(name, hash=(), fault=fault), reader)
    return RunDocuments(corpus, of_rows, read, cut_short)


def _candidates_of_rows(shards: Shards, candidates: list[tuple[str, tuple[int, int]]]) -> Ints:
    """Takes each candidate's id and documents in the order of the rows, and returns the rows' by side."""
    remaining = iter(candidates)
    pairs = []
    for rows in shards.batches(columns=["id"]):
        for row_id in rows["id"].to_pylist():
            pair = next((documents for pair_id, documents in remaining if pair_id == row_id), None)
            if pair is None:
                place = shards.store.locate(description.MINING)
                raise InputError(f"{place} does not list the pair {row_id}")
            pairs.append(pair)
    return np.reshape(pairs, (-1, 2)).T
