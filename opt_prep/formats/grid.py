"""What CSV files and sheets have in common: every cell is text, whatever it stands for."""

import re
from typing import Any

import numpy as np

from opt_prep.core import arrays
from opt_prep.formats.chunks import Chunk
from opt_prep.formats.headers import Header
from opt_prep.formats.labels import read_labels
from opt_prep.formats.list_cells import begins_as_list, read_lists, spelled_value
from opt_prep.formats.marks import take_marks
from opt_prep.formats.table import ColumnRequest, Faults, RawRows, Table

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Grid(Table):
    """A table of untyped cells under a header that had to be found."""

    header: Header

    def notes_on(self, request: ColumnRequest) -> list[str]:
        listed = [name for name in request.documents if any(map(begins_as_list, self.first_row([name])))]
        return self.notes + [f"{name!r} holds lists of sentences" for name in listed]

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        columns, faults = super().cells(chunk, request)
        return {
            name: [spelled_value(cell or "") for cell in cells] for name, cells in columns.items()
        }, faults

    def interpret(self, rows: RawRows, request: ColumnRequest) -> RawRows:
        """Turn cells into what they spell: a row of totals, marks, or a list of sentences."""
        if request.sides:
            _reject_totals(rows, request)
        if self.header.is_cda and request.sides and "label" in rows.columns:
            _read_cda(rows, request.sides[0])
        for name in request.documents:
            read_lists(rows, name, among_texts=self._begins_with_text(name))
        return rows

    def _begins_with_text(self, name: str) -> bool:
        return any(cell and not begins_as_list(cell) for cell in self.first_row([name]))


def _reject_totals(rows: RawRows, request: ColumnRequest) -> None:
    """A row with no target, and the word "total" for its source or id, would pass for a pair."""
    source, target = (rows.columns[name] for name in request.sides)
    for row in np.flatnonzero(np.diff(arrays.offsets_in(target)) == 0).tolist():
        word = source[row].as_py() or (rows.columns[request.id][row].as_py() if request.id else "")
        if _TOTAL.fullmatch(word.strip()):
            rows.faults.setdefault(row, "it is a row of totals, not a pair; delete it")


def _read_cda(rows: RawRows, source: str) -> None:
    """With no header to go by, other labels than 0 and 1 mean that the first field is something else."""
    numbers = read_labels(rows.columns["label"], "int", "label", Faults())
    found = np.where(arrays.validity(numbers), arrays.values_of(numbers, np.int64), -1)
    cause = "its first field is not a label; write 0 or 1, or give the file a header"
    rows.faults.add((found < 0) | (found > 1), cause)
    rows.columns[source], rows.gold_spans[source] = take_marks(rows.columns[source], found == 1)
