"""One pair of Python values as a batch."""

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
from opt_prep.files.table import START, USUAL_PACE, Chunk, Faults, Pace, Position, RawRows
from opt_prep.files.values import not_a_document, read_labels

# What every input of pairs offers, whether it is a table, a corpus or two folders.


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
    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        """The records from a position on, in chunks of any size."""

    @abstractmethod
    def load(self, chunk: Chunk) -> LoadedPairs: ...

    def load_what_fits(self, chunk: Chunk) -> LoadedPairs:
        """As `load`, but a record that does not fit in memory is rejected."""
        try:
            return self.load(chunk)
        except MemoryError:
            if chunk.count == 1:
                cause = f"it does not fit in memory; {MORE_MEMORY}, or a lower --max-record-mb"
                return LoadedPairs([], [Reject(chunk.first, cause)])
        parts = list(map(self.load_what_fits, chunk.cut(1)))
        return LoadedPairs(
            [each for part in parts for each in part.batches],
            [each for part in parts for each in part.rejects],
        )

    def chunks(self, unit_size: int, start: Position = START, pace: Pace = USUAL_PACE) -> Iterator[Chunk]:
        """As `skim`, in a size that suits a thread. No chunk crosses a multiple of `unit_size` records."""
        return (chunk for found in self.skim(start, pace) for chunk in found.cut(unit_size, pace))

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Changes when the content does. None for a stream, which can be read only once."""

    def paths(self) -> Iterator[str]:
        """Every file that it reads. Finding those that a table names takes a pass over the table."""
        yield from self.tables()

    def tables(self) -> list[str]:
        """The files that it reads as tables."""
        return []

    def document_folders(self) -> list[str]:
        """The folders that its documents' ids are relative to, when those are the names of files."""
        return []

    def extracts(self) -> bool:
        """Whether its documents are files that may need an extractor."""
        return bool(self.document_folders())

    def size(self) -> int | None:
        """The value that `Position.offset` runs up to, where that is known."""
        return None

    def is_small(self) -> bool:
        """Whether it is one small file, which holds its documents itself."""
        return False

    def shares_reading(self) -> bool:
        """Whether it has work for several readers by itself."""
        return False

    def column_names(self) -> list[str]:
        return []

    def kept_fields(self) -> list[pa.Field]:
        """The columns that it carries into the shards."""
        return []

    def unread_labels(self) -> str | None:
        """For an input without labels: a column that looks like them."""
        return None

    def read_splits(self) -> None:  # noqa: B027
        """From now on, give a column that says each row's split as the annotation `split`."""

    def origin(self, record: int) -> tuple["PairInput", int]:
        """The input that holds a record, and its number there."""
        return self, record

    def place(self, record: int) -> str:
        return f"{self.location}, row {self.row_number(record)}"

    def row_number(self, record: int) -> int:
        return record + 1

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{self.name}:{record + 1}" for record in records.tolist()])


def paths_of(inputs: Iterable[PairInput]) -> Iterator[str]:
    return (path for pair_input in inputs for path in pair_input.paths())


# Raw columns to batches of pairs: the one way in for every format.


def to_batches(pair_input: PairInput, records: Ints, rows: RawRows, roles: ColumnRoles) -> LoadedPairs:
    """`rows` holds the documents themselves, and the columns that `roles` names."""
    faults, sides = rows.faults, [_side(rows, roles, index) for index in (0, 1)]
    if roles.label:
        labels = read_labels(rows.columns[roles.label], pair_input.options.label_type, roles.label, faults)
    else:
        labels = pa.nulls(rows.count, LABEL_TYPES[pair_input.options.label_type])
    kept = {
        field.name: values.as_kept(rows.columns[roles.kept[field.name]], field, faults)
        for field in pair_input.kept_fields()
    }
    ids = _pair_ids(pair_input, records, _ids(rows, roles.id))
    annotations = {"gold_links": rows.columns[roles.gold_links]} if roles.gold_links else {}
    if roles.split:
        annotations["split"] = values.as_text(rows.columns[roles.split], roles.split, faults)
    batch = PairBatch(
        records, ids, labels, sides[0], sides[1], pair_input.split or "train", kept, annotations
    )
    return sort_out(batch, faults, [rows.lists.get(name) for name in roles.documents])


def pairs_of_texts(
    ids: Sequence[pa.Array], texts: Sequence[Sequence[Text]], records: Ints, split: str = "train"
) -> LoadedPairs:
    """Pairs without labels, from each side's ids and documents."""
    plain, lists = zip(*map(as_columns, texts), strict=True)
    source, target = map(Documents, plain, ids)
    names = arrays.strings(list(map("{}:{}".format, *(side.to_pylist() for side in ids))))
    batch = PairBatch(records, names, pa.nulls(len(records), pa.int64()), source, target, split)
    return sort_out(batch, Faults(), lists)


def sort_out(
    batch: PairBatch, faults: Faults, lists: Sequence[pa.Array | None] = (None, None)
) -> LoadedPairs:
    """The faulty rows as rejects, and the others as one batch for each run of rows with the same shapes."""
    loaded = LoadedPairs([], [Reject(int(batch.records[row]), faults[row]) for row in sorted(faults)])
    good = np.delete(np.arange(len(batch)), list(faults))
    shapes = np.zeros(len(batch), np.int64)
    for index, column in enumerate(lists):
        shapes += 0 if column is None else arrays.validity(column) << index
    for run in np.split(good, np.flatnonzero(np.diff(shapes[good])) + 1) if len(good) else ():
        source, target = (
            replace(side, text=lists[index]) if shapes[run[0]] >> index & 1 else side
            for index, side in enumerate((batch.source, batch.target))
        )
        shaped = replace(batch, source=source, target=target)
        loaded.batches.append(shaped if len(run) == len(batch) else shaped.take(run))
    return loaded


def _side(rows: RawRows, roles: ColumnRoles, index: int) -> Documents:
    name, gold = roles.documents[index], roles.gold[index]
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
    if given is None:
        return pair_input.row_ids(records)
    return given.fill_null(pair_input.row_ids(records)) if given.null_count else given


def single_pair(source: str | Iterable[str], target: str | Iterable[str]) -> PairBatch:
    """Two texts, or lists of sentences."""
    sides = Documents(_document(source, "source")), Documents(_document(target, "target"))
    return PairBatch(np.zeros(1, np.int64), arrays.strings(["pair:1"]), pa.nulls(1, pa.int64()), *sides)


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
