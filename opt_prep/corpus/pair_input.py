"""What every input of pairs offers, and the one way from its raw columns to batches of pairs."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import Documents, LoadedPairs, PairBatch, Reject
from opt_prep.base.errors import MORE_MEMORY, InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import LABEL_TYPES
from opt_prep.corpus.document import Text, as_columns
from opt_prep.corpus.roles import ColumnRoles
from opt_prep.files import values
from opt_prep.files.table import START, Chunk, Faults, Position, RawRows
from opt_prep.files.values import not_a_document, read_labels


@dataclass
class PairInput(ABC):
    """One input file or corpus folder. It can be pickled, and holds nothing open.

    Reading has two steps. One thread runs through `chunks`, which only finds where records begin and end.
    Any thread may then `load` a chunk, which parses and checks them.
    """

    # Where it is, for opening and for messages.
    location: str
    # Its name relative to what the user gave, for ids.
    name: str
    split: str | None
    options: ReadOptions

    @abstractmethod
    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        """Find the records from a position on, and yield them unparsed, in chunks of any size."""

    @abstractmethod
    def load(self, chunk: Chunk) -> LoadedPairs:
        """Parse and check the records of a chunk."""

    def load_what_fits(self, chunk: Chunk) -> LoadedPairs:
        """Load a chunk, and reject any record of it that does not fit in memory."""
        try:
            return self.load(chunk)
        except MemoryError:
            if chunk.count == 1:
                cause = f"it does not fit in memory; {MORE_MEMORY}, or a lower --max-record-mb"
                return LoadedPairs([], [Reject(chunk.first, cause)])
        loaded = LoadedPairs([], [])
        for record in chunk.cut(1):
            part = self.load_what_fits(record)
            loaded.batches.extend(part.batches)
            loaded.rejects.extend(part.rejects)
        return loaded

    def chunks(self, unit_size: int, start: Position = START, scale: int = 1) -> Iterator[Chunk]:
        """Return chunks of a size that suits a thread. None crosses a multiple of `unit_size` records.

        A chunk holds about `scale` times `CHUNK_BYTES`.
        """
        whole_chunks = self.find_chunks(start, scale)
        return itertools.chain.from_iterable(chunk.cut(unit_size, scale) for chunk in whole_chunks)

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Return a hash that changes when the content does, or None for a stream, which is read once."""

    def paths(self) -> Iterator[str]:
        """Yield every file that it reads. Finding those that a table names takes a pass over the table."""
        yield from self.tables()

    def tables(self) -> list[str]:
        """Return the files that it reads as tables."""
        return []

    def document_folders(self) -> list[str]:
        """Return the folders that its documents' ids are relative to, when those are the names of files."""
        return []

    def extracts(self) -> bool:
        """Return whether its documents are files that may need an extractor."""
        return bool(self.document_folders())

    def size(self) -> int | None:
        """Return the value that `Position.offset` runs up to, where that is known."""
        return None

    def is_small(self) -> bool:
        """Return whether it is one small file, which holds its documents itself."""
        return False

    def column_names(self) -> list[str]:
        return []

    def kept_fields(self) -> list[pa.Field]:
        """Return the columns that it carries into the shards."""
        return []

    def unread_labels(self) -> str | None:
        """If the input has no labels, return the name of any column that looks like them."""
        return None

    def read_splits(self) -> None:  # noqa: B027
        """From now on, give a column that says each row's split as the annotation `split`."""

    def origin(self, record: int) -> tuple["PairInput", int]:
        """Return the input that holds a record, and its number there."""
        return self, record

    def place(self, record: int) -> str:
        """Say where a record is, for a message."""
        return f"{self.location}, row {self.row_number(record)}"

    def row_number(self, record: int) -> int:
        return record + 1

    def row_ids(self, records: Ints) -> pa.Array:
        """Return the ids of records that have none of their own."""
        return arrays.strings([f"{self.name}:{record + 1}" for record in records.tolist()])


def paths_of(inputs: Iterable[PairInput]) -> Iterator[str]:
    """Yield every file that these inputs read."""
    for pair_input in inputs:
        yield from pair_input.paths()


def to_batches(pair_input: PairInput, records: Ints, rows: RawRows, roles: ColumnRoles) -> LoadedPairs:
    """Turn parsed rows into pairs. `rows` holds the documents themselves, and all columns of `roles`."""
    faults = rows.faults
    source = _side(rows, roles, 0)
    target = _side(rows, roles, 1)
    label_type = pair_input.options.label_type
    if roles.label:
        labels = read_labels(rows.columns[roles.label], label_type, roles.label, faults)
    else:
        labels = pa.nulls(rows.count, LABEL_TYPES[label_type])
    kept = {}
    for field in pair_input.kept_fields():
        kept[field.name] = values.as_kept(rows.columns[roles.kept[field.name]], field, faults)
    ids = _pair_ids(pair_input, records, _ids(rows, roles.id))
    annotations = {}
    if roles.gold_links:
        annotations["gold_links"] = rows.columns[roles.gold_links]
    if roles.split:
        annotations["split"] = values.as_text(rows.columns[roles.split], roles.split, faults)
    batch = PairBatch(records, ids, labels, source, target, pair_input.split or "train", kept, annotations)
    return sort_out(batch, faults, [rows.lists.get(name) for name in roles.documents])


def pairs_of_texts(
    ids: Sequence[pa.Array], texts: Sequence[Sequence[Text]], records: Ints, split: str = "train"
) -> LoadedPairs:
    """Make pairs without labels. `ids` and `texts` each hold the source's and then the target's."""
    source_ids, target_ids = ids
    source_texts, source_lists = as_columns(texts[0])
    target_texts, target_lists = as_columns(texts[1])
    id_pairs = zip(source_ids.to_pylist(), target_ids.to_pylist(), strict=True)
    batch = PairBatch(
        records,
        arrays.strings([f"{source}:{target}" for source, target in id_pairs]),
        pa.nulls(len(records), pa.int64()),
        Documents(source_texts, source_ids),
        Documents(target_texts, target_ids),
        split,
    )
    return sort_out(batch, Faults(), (source_lists, target_lists))


def single_pair(
    source: str | Iterable[str], target: str | Iterable[str], names: tuple[str, str] = ("source", "target")
) -> PairBatch:
    """Make a batch of one pair. Each document is a text or a list of sentences. Errors use the `names`."""
    return PairBatch(
        np.zeros(1, np.int64),
        arrays.strings(["pair:1"]),
        pa.nulls(1, pa.int64()),
        Documents(_document(source, names[0])),
        Documents(_document(target, names[1])),
    )


def sort_out(
    batch: PairBatch, faults: Faults, lists: Sequence[pa.Array | None] = (None, None)
) -> LoadedPairs:
    """Return the faulty rows as rejects, and the others as batches.

    `lists` has a column for each side, with the documents that are lists of sentences, and null for the
    texts. A side of a batch holds only texts or only lists, so a new batch begins wherever that changes.
    """
    rejects = [Reject(int(batch.records[row]), faults[row]) for row in sorted(faults)]
    good_rows = np.delete(np.arange(len(batch)), list(faults))
    if not len(good_rows):
        return LoadedPairs([], rejects)
    source_is_list = _are_lists(lists[0], len(batch))
    target_is_list = _are_lists(lists[1], len(batch))
    changes = np.diff(source_is_list[good_rows]) | np.diff(target_is_list[good_rows])
    batches = []
    for run in np.split(good_rows, np.flatnonzero(changes) + 1):
        source = replace(batch.source, text=lists[0]) if source_is_list[run[0]] else batch.source
        target = replace(batch.target, text=lists[1]) if target_is_list[run[0]] else batch.target
        all_rows = replace(batch, source=source, target=target)
        batches.append(all_rows if len(run) == len(batch) else all_rows.take(run))
    return LoadedPairs(batches, rejects)


def _are_lists(lists: pa.Array | None, count: int) -> arrays.Flags:
    return np.zeros(count, np.bool_) if lists is None else arrays.validity(lists)


def _side(rows: RawRows, roles: ColumnRoles, index: int) -> Documents:
    name = roles.documents[index]
    gold = roles.gold[index]
    return Documents(
        rows.columns[name],
        _ids(rows, roles.document_ids[index]),
        values.as_gold(rows.columns[gold], gold, rows.faults) if gold else None,
        rows.gold_spans.get(name),
    )


def _ids(rows: RawRows, name: str | None) -> pa.Array | None:
    if name is None or rows.columns[name].null_count == rows.count:
        return None
    return values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)


def _pair_ids(pair_input: PairInput, records: Ints, given: pa.Array | None) -> pa.Array:
    """Return the given ids, with ids made from the rows' numbers where there are none."""
    if given is None:
        return pair_input.row_ids(records)
    return given.fill_null(pair_input.row_ids(records)) if given.null_count else given


def _document(value: object, side: str) -> pa.Array:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    parts: list[Any] = list(value) if is_list else [value]  # type: ignore[call-overload]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(not_a_document(side))
    try:
        texts = arrays.strings(parts, large=True)
    except UnicodeEncodeError:
        raise InputError(f"{side!r} holds half of a surrogate pair, which is no character") from None
    return arrays.lists(texts, np.array([0, len(parts)])) if is_list else texts
