"""The way back from a run's rows to its whole documents, and to the files that it read."""

import contextlib
import functools
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints, values_of
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, Row
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.document import Text, as_text, as_texts, document_ids, fingerprints, hex_digits
from opt_prep.corpus.pair_files import bundled
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.reading import outermost
from opt_prep.corpus.store import DocumentStore
from opt_prep.files.content import FileContent
from opt_prep.files.folder import BucketFile, FolderStore
from opt_prep.files.locations import ANYWHERE
from opt_prep.runs import description
from opt_prep.runs.description import RunDescription
from opt_prep.runs.shards import Shards

# What `mine` records beside its shards. None of it is the text of a document, unless many have that text.

DOCUMENTS_FILE, CANDIDATES_FILE = (
    f"{description.RESULTS}/{name}.parquet" for name in ("documents", "candidates")
)
# The tally, which is written once the shards are finished.
SHARES_FILE, OWN_FILE = (f"{description.RESULTS}/{name}.parquet" for name in ("shares", "own-matched"))
# Every document that was read. Its row is its number.
DOCUMENTS = pa.schema(
    [
        ("id", pa.string()),
        # The table, index or folder, as the user spelled it.
        ("collection", pa.string()),
        # "source", "target", or "both" when the documents were compared with each other.
        ("side", pa.string()),
        # Of its text, as `fingerprints.hex_digits` gives it.
        ("hash", pa.string()),
        ("lang", pa.string()),
        # These two are in code points.
        ("length", pa.int64()),
        ("page_starts", pa.list_(pa.int32())),
        ("notes", pa.list_(pa.string())),
        # Why it could not be read, or null.
        ("skipped", pa.string()),
    ]
)
# The numbers of the documents of each pair that was compared, by record.
CANDIDATES = pa.schema([(side, pa.int64()) for side in SIDES])
GROUPS = pa.schema([("kind", pa.string()), ("text", pa.string()), ("documents", pa.list_(pa.string()))])
CUT_SHORT = "--top cut its list of candidates short"


class DocumentGroup(NamedTuple):
    """Documents that are equal, or that all hold one text, which was ignored if it is `common`."""

    kind: Literal["duplicates", "common", "copied"]
    text: str | None
    documents: list[str]


def record_run(
    store: FolderStore,
    documents: Iterable[pa.RecordBatch],
    candidates: Iterable[pa.RecordBatch],
    groups: Iterable[DocumentGroup],
    ignored: Sequence[str],
) -> None:
    """Every rank may do this, since all write the same."""
    store.put(description.COMMON, "".join(f"{line}\n" for line in ignored).encode())
    store.put(description.GROUPS, "".join(json.dumps(group._asdict()) + "\n" for group in groups).encode())
    write_table(store, CANDIDATES_FILE, CANDIDATES, candidates)
    write_table(store, DOCUMENTS_FILE, DOCUMENTS, documents)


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


_log = logging.getLogger(__name__)
IDS = ("id", "source_id", "target_id")
_REMEMBERED_TEXTS = 128
# Rows, and the pairs that gave them.
RowsWithTexts = Iterator[tuple[pa.RecordBatch, PairBatch]]
# Takes a document's id and hash, and gives the texts that it may be.
_Finder = Callable[[str, str], Iterable[Text]]


class MissingTextsError(InputError):
    """The inputs are not recorded, or have moved or changed."""


def require_ids(shards: Shards) -> None:
    if missing := [name for name in IDS if name not in shards.schema.names]:
        raise MissingTextsError(
            f"{shards.store.location} was written without {', '.join(missing)}, which name its pairs"
        )


class SelectedTexts:
    """For a run of `select`. `moved` names the inputs in place of those that it recorded."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._shards, run, folder = shards, shards.run, shards.store.location
        require_ids(shards)
        if not moved and run.origin is None:
            raise MissingTextsError(f"{folder} does not record where its inputs are")
        try:
            self.inputs = _open_again(run, moved)
            now = [each.fingerprint() for each in self.inputs]
        except InputError as error:
            raise MissingTextsError(f"the inputs of {folder} cannot be read again ({error})") from None
        if now != [each.fingerprint for each in run.inputs]:
            if not moved:
                raise MissingTextsError(f"the inputs of {folder} have changed since it was written")
            if run.origin:
                _log.warning(
                    "these inputs may differ from those of %s; if a text does, its offsets are wrong", folder
                )

    def beside_rows(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        """Pairs that were rejected or left out are passed over."""
        batches = (
            batch
            for pair_input in self.inputs
            if split in (None, pair_input.split or "train")
            for chunk in pair_input.chunks(2**62)
            for batch in pair_input.load_what_fits(chunk).batches
        )
        pairs = ((ids, batch, place) for batch in batches for place, ids in enumerate(_ids_of(batch)))
        for rows in self._shards.batches(split, columns and [*IDS, *columns]):
            last, places = None, list[int]()
            for row, wanted in enumerate(zip(*(rows[name].to_pylist() for name in IDS), strict=True)):
                _, batch, place = next((each for each in pairs if each[0] == wanted), (None, None, 0))
                if batch is None:
                    folder = self._shards.store.location
                    raise MissingTextsError(f"the inputs of {folder} no longer hold the pair {wanted[0]}")
                if last and batch is not last:
                    yield rows.slice(row - len(places), len(places)), last.take(np.array(places))
                    places = []
                last = batch
                places.append(place)
            if last:
                yield rows.slice(len(rows) - len(places)), last.take(np.array(places))


def _open_again(run: RunDescription, moved: Sequence[str]) -> list[PairInput]:
    paths = run.origin.paths if run.origin else {}
    reading = ReadOptions.from_dict(run.reading | paths | {"dataset": None, "keep": (), "on_error": "skip"})
    # Only the documents that the rows name are passed on, and the run was allowed to read those.
    reading = replace(reading, allow_paths=ANYWHERE)
    opened = open_inputs(moved or (run.origin.inputs if run.origin else ()), reading)
    # Earlier releases gave each file its own units.
    opened = opened if len(opened) == len(run.inputs) else bundled(opened)
    if len(opened) != len(run.inputs):
        raise InputError(f"they are {len(opened):,} and were {len(run.inputs):,}")
    for pair_input, recorded in zip(opened, run.inputs, strict=True):
        # Ids are made from these.
        pair_input.name, pair_input.split = recorded.name, recorded.split
    return opened


def _ids_of(batch: PairBatch) -> Iterator[tuple[str, ...]]:
    columns = batch.ids, document_ids(batch.source), document_ids(batch.target)
    return zip(*(column.to_pylist() for column in columns), strict=True)


class MinedTexts:
    """For a run of `mine`. A text counts as found only if it has the hash that it had then."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._folder, origin = shards.store.location, shards.run.origin
        assert origin
        reading = ReadOptions.from_dict(shards.run.reading | {"on_error": "skip"})
        self._finders = [_by_hash(DocumentStore([each], reading)) for each in moved]
        for location in (*origin.paths["indexes"], *origin.paths["tables"]):
            with contextlib.suppress(InputError):
                self._finders.append(_by_id(DocumentStore([location], reading)))
        self._finders.append(_by_id(DocumentStore([], reading, origin.mined_in or "")))
        self.text = functools.lru_cache(_REMEMBERED_TEXTS)(self._find)

    def _find(self, name: str, digits: str | None) -> Text:
        """Folders of an earlier release know only the first half of the hash's digits."""
        if digits is None:
            raise MissingTextsError(f"{name} was skipped when {self._folder} was mined")
        cause = "is no longer where it was"
        for find in self._finders:
            with contextlib.suppress(InputError):
                for text in find(name, digits):
                    if _hash_of(text).startswith(digits):
                        return text
                    cause = "has changed since"
        raise MissingTextsError(f"{name}, from which {self._folder} was mined, {cause}")


def _hash_of(text: Text) -> str:
    data = as_text(text)
    return str(hex_digits(fingerprints(arrays.read_only(data), np.array([0, len(data)])))[0])


def _by_id(documents: DocumentStore) -> _Finder:
    return lambda name, digits: (each.text for each in documents.versions(name))


def _by_hash(documents: DocumentStore) -> _Finder:
    """Moved files have other ids, so all are read to learn which is which."""
    names: dict[str, str] = {}
    for name in documents.ids():
        with contextlib.suppress(InputError):
            names |= {_hash_of(each.text)[:16]: name for each in documents.versions(name)}
    return lambda name, digits: _by_id(documents)(names.get(digits[:16], name), digits)


def input_paths(shards: Shards, suspect: PathName) -> Iterator[str]:
    """The run's inputs that the existing file `suspect` could be, for `refuse_to_replace`."""
    run, suspect = shards.run, os.fspath(suspect)
    yield from run.tables or ()
    if _is_moved_input(run, suspect):
        yield suspect
    columns = [f"{side}_id" for side in SIDES if f"{side}_id" in shards.schema.names]
    batches = shards.batches(columns=columns) if run.document_folders and columns else iter(())
    if shards.store.exists(DOCUMENTS_FILE):
        batches = read_table(shards.store, DOCUMENTS_FILE, ["id"])
    for batch in batches:
        names = {name for column in batch.columns for name in column.to_pylist()}
        yield from (
            outermost(os.path.join(folder, name)) for folder in run.document_folders for name in names
        )


def _is_moved_input(run: RunDescription, suspect: str) -> bool:
    """Where the recorded paths are gone or were never recorded, the content or the name must tell."""
    if run.tables is None:
        lost = [each.name for each in run.inputs] + [str(run.reading.get("docs"))]
    else:
        lost = [path for path in run.tables if not os.path.exists(path)]
    if os.path.basename(suspect) in map(os.path.basename, lost):
        return True
    known = [each.fingerprint for each in run.inputs]
    return os.path.isfile(suspect) and FileContent(suspect).fingerprint() in known


# The documents of a run, and which two each row has, from whatever its folder can tell.


class RunDocuments(NamedTuple):
    """`table` has the columns of `DOCUMENTS`, and `of_rows[side, row]` is a row of it."""

    table: pa.Table
    of_rows: Ints
    # How many were read, and for how many `--top` cut the list of candidates short.
    read: int
    cut_short: int = 0


def mined_documents(shards: Shards) -> RunDocuments:
    if not shards.store.exists(DOCUMENTS_FILE) and shards.store.exists(f"{description.MINING}/survey"):
        return _of_first_release(shards)
    table = pa.Table.from_batches(read_table(shards.store, DOCUMENTS_FILE), DOCUMENTS)
    cut_short = pc.list_flatten(table["notes"]).to_pylist().count(CUT_SHORT)
    return RunDocuments(table, documents_of_rows(shards), table["skipped"].null_count, cut_short)


def skipped_pairs(shards: Shards) -> Iterator[tuple[int, int, str]]:
    """The two documents of each candidate that `mine` could not compare, and why it could not."""
    lines = (line for name in shards.store.entries(description.REJECTS) for line in _lines_of(shards, name))
    reasons = {reject["row"] - 1: reject["reason"] for reject in map(json.loads, lines)}
    if reasons and shards.store.exists(CANDIDATES_FILE):
        records = np.array(sorted(reasons))
        for record, (source, target) in zip(
            records.tolist(), _documents_of(shards, records).T.tolist(), strict=True
        ):
            yield source, target, reasons[record]


def _lines_of(shards: Shards, name: str) -> list[bytes]:
    return (shards.store.read(name) or b"").splitlines()


def documents_of_rows(shards: Shards) -> Ints:
    """A shard's footer says which candidates gave its rows."""
    footers = (group.footer.metadata for group in shards.row_groups() if group.number == 0)
    records = np.concatenate(
        [np.empty(0, np.int64), *(json.loads(each[description.ROW_RECORDS]) for each in footers)]
    )
    return _documents_of(shards, records)


def _documents_of(shards: Shards, records: Ints) -> Ints:
    """By side, the documents of these candidates, which ascend."""
    found, first = np.empty((2, len(records)), np.int64), 0
    for candidates in read_table(shards.store, CANDIDATES_FILE):
        rows = slice(*np.searchsorted(records, [first, first + len(candidates)]))
        found[:, rows] = [values_of(candidates[side], np.int64)[records[rows] - first] for side in SIDES]
        first += len(candidates)
    return found


def selected_documents(shards: Shards, moved: Iterable[str]) -> RunDocuments:
    """A document is an id with a text. Once the inputs are gone, it is only an id."""
    require_ids(shards)
    lang = shards.settings.lang
    try:
        beside = SelectedTexts(shards, list(moved)).beside_rows(None, ["id"])
        return _numbered(
            pair
            for rows, batch in beside
            for pair in zip(
                _described(rows, 0, batch.source, lang), _described(rows, 1, batch.target, lang), strict=True
            )
        )
    except MissingTextsError as error:
        batches = shards.batches(columns=[f"{side}_id" for side in SIDES])
        rows = (row.values() for batch in batches for row in batch.to_pylist())
        return _numbered([{"id": name, "notes": [str(error)]} for name in row] for row in rows)


def _described(rows: pa.RecordBatch, side: int, documents: Documents, lang: str) -> Iterator[Row]:
    names, hashes = rows[f"{SIDES[side]}_id"], hex_digits(fingerprints(*documents.content()))
    from opt_prep.text.detection import AUTO, UNDETERMINED, detect_languages

    found = detect_languages(documents.text) if lang == AUTO else [lang] * len(rows)
    for name, digits, text, own in zip(
        names.to_pylist(), hashes.to_pylist(), as_texts(documents.text), found, strict=True
    ):
        yield {
            "id": name,
            "hash": digits,
            "lang": own or UNDETERMINED,
            "length": len(as_text(text).decode()),
            "notes": [],
        }


def _numbered(pairs: Iterable[Iterable[Row]]) -> RunDocuments:
    known: dict[tuple[str, str | None], tuple[int, Row]] = {}
    numbers = []
    for pair in pairs:
        for side, document in zip(SIDES, pair, strict=True):
            number, first = known.setdefault((document["id"], document.get("hash")), (len(known), document))
            first["side"] = side if first.get("side", side) == side else "both"
            numbers.append(number)
    table = pa.Table.from_pylist([document for _, document in known.values()], DOCUMENTS)
    return RunDocuments(table, np.array(numbers, np.int64).reshape(-1, 2).T, len(table))


def _of_first_release(shards: Shards) -> RunDocuments:
    """It recorded only the documents of its candidates, and those that it skipped, in its working files."""
    require_ids(shards)
    store, known, candidates, cut_short = shards.store, dict[int, Row](), [], 0
    among = json.loads(store.read(f"{description.MINING}/plan.json") or b"{}").get("among")
    names = [name for name in store.entries(description.MINING) if name.endswith(".candidates")]
    for file in (BucketFile(store, name) for name in sorted(names, key=lambda name: (len(name), name))):
        cut_short += json.loads(file.read(0))[1]
        for pair in pa.ipc.open_stream(file.read(1)).read_all().to_pylist():
            candidates.append((f"{pair['source_id']}:{pair['target_id']}", pair["source"], pair["target"]))
            for side in SIDES:
                own = {"id": pair[f"{side}_id"], "hash": f"{pair[f'{side}_hash']:016x}", "notes": []}
                known[pair[side]] = own | {"side": "both" if among else side, "lang": shards.settings.lang}
    numbers, remaining, of_rows = sorted(known), iter(candidates), []
    for name in (name for rows in shards.batches(columns=["id"]) for name in rows["id"].to_pylist()):
        if (found := next((each for each in remaining if each[0] == name), None)) is None:
            raise InputError(f"{store.locate(description.MINING)} does not list the pair {name}")
        of_rows.append(found[1:])
    read, rejected, *_ = json.loads(BucketFile(store, f"{description.MINING}/survey").read(0))
    skipped = [{"id": name, "notes": [], "skipped": cause} for name, cause in rejected.items()]
    table = pa.Table.from_pylist([*map(known.get, numbers), *skipped], DOCUMENTS)
    return RunDocuments(table, np.searchsorted(numbers, np.reshape(of_rows, (-1, 2)).T), read, cut_short)
