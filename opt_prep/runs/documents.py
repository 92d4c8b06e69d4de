"""What a run records of its documents, and which two of them each row has.

It records no text of a document, unless many documents have that text. `texts` reads those again.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints, values_of
from opt_prep.base.errors import InputError
from opt_prep.base.schema import SIDES, Row
from opt_prep.corpus.corpus import Corpus, TextReader
from opt_prep.corpus.document import Document
from opt_prep.files import locations
from opt_prep.files.folder import BucketFile, FolderStore
from opt_prep.runs import description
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
SIDE_IDS = [f"{side}_id" for side in SIDES]
ID_COLUMNS = ("id", *SIDE_IDS)
_BATCH_DOCUMENTS = 4096
_DIGITS_PER_NUMBER = 16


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


def mined_documents(shards: Shards, reader: TextReader) -> RunDocuments:
    """For a run of `mine`. The corpus gets its texts from the `reader`."""
    store = shards.store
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
    missing = [name for name in ID_COLUMNS if name not in shards.schema.names]
    if missing:
        raise MissingTextsError(
            f"{shards.store.location} was written without {', '.join(missing)}, which name its pairs"
        )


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
