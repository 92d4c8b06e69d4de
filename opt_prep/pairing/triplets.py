"""The tables of sentence-transformers: each row has an anchor, a positive and any number of negatives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.formats import values
from opt_prep.formats.chunks import Chunk, Position
from opt_prep.formats.table import ColumnRequest, RawRows, Table

_PAIR_COLUMNS = ("source", "target", "label", "id")
_SENTENCES = pa.list_(pa.large_string())


class TripletTable(Table):
    """Shows each row of such a table as several records: the anchor with each of the others in turn."""

    def __init__(self, table: Table, columns: list[str], id_column: str | None) -> None:
        """`columns` are the anchor, the positive and the negatives."""
        super().__init__()
        self._table, self._id, (self._anchor, *self.targets) = table, id_column, columns
        self.names = [
            *_PAIR_COLUMNS,
            *(name for name in table.names if name not in (*columns, id_column, *_PAIR_COLUMNS)),
        ]
        self.notes = [
            *table.notes,
            f"each {self._anchor!r} is paired with {', '.join(map(repr, self.targets))}",
        ]
        # Negatives that only later rows could have. They must not be passed over.
        known, count = table.columns(), len(self.targets)
        further = (name for name in ("negative", f"negative_{count}") if not known.has(name))
        self._further = list(filter(None, map(known.optional, further)))

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        width = len(self.targets)
        for found in self._table.skim(
            self._own(request, self.targets), Position(start.record // width, start.offset)
        ):
            blanks = None if found.blanks is None else np.kron(found.blanks, np.arange(width) == 0)
            offsets, sizes = np.repeat(found.offsets, width), np.repeat(2 * found.sizes // (width + 1), width)
            chunk = Chunk(found.first * width, offsets, sizes, found, blanks=blanks)
            yield chunk.between(max(start.record - chunk.first, 0), chunk.count)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        """Each target is parsed by itself, so that a bad negative does not cost the positive."""
        rows, targets = np.divmod(np.arange(chunk.part.start, chunk.part.stop), len(self.targets))
        own = chunk.content.between(rows[0], rows[-1] + 1)
        parts = [self._pairs(own, request, target) for target in self.targets]
        rows -= rows[0]
        order = arrays.numbers(targets * own.count + rows)
        joined = RawRows(
            chunk.count,
            {
                name: pa.concat_arrays([part.columns[name] for part in parts]).take(order)
                for name in request.names
            },
        )
        for name in request.documents:
            if any(name in part.lists for part in parts):
                lists = [
                    part.lists.get(name, pa.nulls(own.count, _SENTENCES)).cast(_SENTENCES) for part in parts
                ]
                joined.lists[name] = pa.concat_arrays(lists).take(order)
        for record, (row, target) in enumerate(zip(rows.tolist(), targets.tolist(), strict=True)):
            if row in parts[target].faults:
                joined.faults[record] = parts[target].faults[row]
        return joined

    def first_row(self, names: Sequence[str]) -> list[object]:
        return self._table.first_row([self._anchor, self.targets[0]])

    def size(self) -> int | None:
        return self._table.size()

    def shares_reading(self) -> bool:
        return self._table.shares_reading()

    def column_type(self, name: str) -> pa.DataType | None:
        return self._table.column_type(name)

    def locate(self, record: int) -> str | None:
        return self._table.locate(record // len(self.targets))

    def _own(self, request: ColumnRequest, targets: list[str]) -> ColumnRequest:
        """The request in the table's own names."""
        texts = (self._anchor, *targets)
        names = [
            *texts,
            *filter(None, [self._id]),
            *(name for name in request.names if name not in _PAIR_COLUMNS),
        ]
        return ColumnRequest((*names, *self._further), texts if request.documents else (), pace=request.pace)

    def _pairs(self, chunk: Chunk, request: ColumnRequest, target: str) -> RawRows:
        """The anchor with one target. Each column gets one type, so that the targets can be joined."""
        rows = self._table.parse(chunk, self._own(request, [target]))
        for name in self._further:
            cause = f"it has {name!r}, which the first rows lack; give all rows the same columns"
            rows.faults.add(arrays.validity(rows.columns[name]), cause)
        pairs = replace(rows, columns=dict(rows.columns), lists={})
        for side, name in (("source", self._anchor), ("target", target)):
            column, lists = rows.columns[name], rows.lists.get(name)
            if values.is_list(column.type) and request.documents:
                column, lists = arrays.repeated("", rows.count), column
            pairs.columns[side] = values.as_text(column, name, rows.faults).cast(pa.large_string())
            if lists is not None:
                pairs.lists[side] = lists
        pairs.columns["label"] = arrays.repeated("1" if target == self.targets[0] else "0", rows.count)
        given = (
            values.as_text(rows.columns[self._id], self._id, rows.faults).to_pylist()
            if self._id
            else [None] * rows.count
        )
        pairs.columns["id"] = arrays.strings([f"{each}:{target}" if each else None for each in given])
        return pairs
