"""What CSV files and Excel sheets have in common: a header that must be found, and cells that are all text.

A table without a header may be in the layout of the CDA benchmark: a label of 0 or 1, a source and a target.
"""

import collections
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.files.table import Chunk, ColumnRequest, Faults, HeaderTest, RawRows, Table
from opt_prep.files.values import (
    begins_as_list,
    is_binary_label,
    is_number,
    read_labels,
    read_lists,
    spelled_value,
)

# How far down a header is looked for.
SEARCHED_ROWS = 40
# A cell with this many characters, or with more words, is no column's name.
_LONGEST_NAME = 60
_MOST_NAME_WORDS = 3

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """What a table's columns are called, and where its records begin."""

    names: list[str]
    # How many rows come before the first record, the header included.
    rows: int
    is_cda: bool = False
    # For columns that are given by number: the highest that is used.
    used: int | None = None
    # The first row, when it could be either names or a record.
    doubt: str | None = None

    def check(self, file: str) -> None:
        """Raise if the user must say whether the first row is a header."""
        if self.doubt:
            raise InputError(
                f"{file}: cannot tell whether the first row is a header; "
                f"give --header yes or --header no. It is {self.doubt}"
            )

    def notes(self) -> list[str]:
        if self.rows == 0:
            return ["no header, so label, source, target" if self.is_cda else "no header"]
        if self.used:
            return ["the first row is a header"]
        return [f"skipped {self.rows - 1} row(s) above the header"] if self.rows > 1 else []


class Grid(Table):
    """A table of untyped cells under a header that had to be found."""

    header: Header

    def notes_on(self, request: ColumnRequest) -> list[str]:
        listed = [name for name in request.documents if any(map(begins_as_list, self.first_row([name])))]
        return self.notes + [f"{name!r} holds lists of sentences" for name in listed]

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        columns, faults = super().cells(chunk, request)
        for name, cells in columns.items():
            columns[name] = [spelled_value(cell or "") for cell in cells]
        return columns, faults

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


def find_header(
    rows: Sequence[Sequence[str]], is_header: HeaderTest, options: ReadOptions, cut: bool = False
) -> Header | None:
    """Find the header among the first rows that are not blank. `cut` says that the last one is incomplete.

    Without a row that passes the test, the columns may be given by number or be those of the CDA benchmark.
    """
    if not rows:
        return None
    if options.header != "no":
        for index, row in enumerate(rows):
            if is_header(row):
                return Header([cell.strip() for cell in row], index + 1)
    if (options.source_col or "").isdecimal() and (options.target_col or "").isdecimal():
        return _numbered_header(rows, options, cut) if len(rows[0]) > 1 else None
    if options.header == "yes":
        return None
    fits_cda = [_is_cda_row(row, cut and row is rows[-1]) for row in rows]
    if fits_cda[0] or (2 * sum(fits_cda) >= len(rows) and not _could_be_names(rows[0])):
        return Header(["label", "source", "target"], 0, is_cda=True)
    return None


def unrecognised_header(rows: Sequence[Sequence[str]], is_header: HeaderTest, options: ReadOptions) -> Header:
    """Choose a header when no row passed the test. Columns without names are numbered from 1."""
    header = likely_header(rows)
    if is_header is not any_columns or not rows or options.header == "yes":
        return header
    if options.header is None and _heads_columns(header.names, rows[header.rows :]):
        return header
    titles = 0
    while _width(rows[titles]) == 1 and _usual_width(rows) > 1:
        titles += 1
    return Header(_numbered_names(max(map(_width, rows))), titles)


def likely_header(rows: Sequence[Sequence[str]]) -> Header:
    """Take the first row of the usual width for the header. Messages show it when no column is recognised."""
    width = _usual_width(rows)
    index = next((index for index, row in enumerate(rows) if _width(row) >= width), 0)
    return Header([cell.strip() for cell in rows[index]] if rows else [], index + 1)


def any_columns(names: Sequence[str]) -> bool:
    """The `HeaderTest` for a table whose columns may have any names. Only its shape shows its header."""
    return False


def _numbered_header(rows: Sequence[Sequence[str]], options: ReadOptions, cut: bool) -> Header:
    """The user gave the columns by number, but the file may still have names above them."""
    kept = ",".join(options.keep).split(",")
    asked = [options.source_col, options.target_col, options.label_col, options.id_col, *kept]
    numbers = [int(name) for name in asked if name and name.strip().isdecimal()]
    highest = max(numbers)
    widest_row = max(map(len, rows))
    names = _numbered_names(max(_usual_width(rows), 2, min(highest, widest_row)))
    if options.header or len(rows) < 2:
        return Header(names, int(options.header == "yes"), used=highest)

    first = rows[0]
    others = rows[1:-1] if cut and len(rows) > 2 else rows[1:]
    # Each column as its first cell and the cells below that.
    columns = [(cell, [row[place] for row in others if place < len(row)]) for place, cell in enumerate(first)]
    documents = [columns[number - 1] for number in numbers[:2] if 0 < number <= len(columns)]
    if not _could_be_names([cell for cell, _ in documents]):
        return Header(names, 0, used=highest)
    has_word_above_numbers = any(not is_number(cell) and _hold_numbers(below) for cell, below in columns)
    if has_word_above_numbers and _could_be_names(first):
        return Header(names, 1, used=highest)
    is_unclear = all(_is_name_above_texts(cell, below) for cell, below in documents)
    return Header(names, 0, used=highest, doubt=repr(list(first))[:200] if is_unclear else None)


def _numbered_names(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _hold_numbers(cells: Sequence[str]) -> bool:
    return all(map(is_number, cells)) and any(cell.strip() for cell in cells)


def _is_name_above_texts(cell: str, below: Sequence[str]) -> bool:
    def is_name(text: str) -> bool:
        return (
            len(text.split()) <= _MOST_NAME_WORDS
            and _could_be_names([text])
            and not text.endswith(("?", "!"))
        )

    return bool(cell) and is_name(cell) and 2 * sum(map(is_name, below)) < len(below)


def _heads_columns(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A name is short, is no number or question, and does not come again in its column."""
    for column, cell in enumerate(row):
        is_text = len(cell.split()) > _MOST_NAME_WORDS + 1 or cell.endswith(("?", "？", "。"))
        comes_again = any(cell in other[column : column + 1] for other in below)
        if cell and (is_text or is_number(cell) or comes_again):
            return False
    return _could_be_names(row)


def _width(row: Sequence[str]) -> int:
    """Count a row's cells, without the blank ones at its end."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = collections.Counter(map(_width, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_cda_row(row: Sequence[str], cut: bool) -> bool:
    # pandas names its columns 0, 1, 2.
    if len(row) < (2 if cut else 3) or _width(row) > 3 or all(cell.strip().isdecimal() for cell in row):
        return False
    return is_binary_label(row[0])


def _could_be_names(row: Sequence[str]) -> bool:
    return all(len(cell) < _LONGEST_NAME and not cell.endswith(".") for cell in row)


def _reject_totals(rows: RawRows, request: ColumnRequest) -> None:
    """A row with no target, and the word "total" for its source or id, would pass for a pair."""
    source, target = (rows.columns[name] for name in request.sides)
    for row in np.flatnonzero(np.diff(arrays.offsets_in(target)) == 0).tolist():
        word = source[row].as_py() or (rows.columns[request.id][row].as_py() if request.id else "")
        if _TOTAL.fullmatch(word.strip()):
            rows.faults.setdefault(row, "it is a row of totals, not a pair; delete it")


def _read_cda(rows: RawRows, source: str) -> None:
    """Check the labels of a CDA table, and take the marks out of its sources.

    With no header to go by, other labels than 0 and 1 mean that the first field is something else.
    """
    # Only now, since it loads Numba.
    from opt_prep.files.marks import take_marks

    numbers = read_labels(rows.columns["label"], "int", "label", Faults())
    labels = np.where(arrays.validity(numbers), arrays.values_of(numbers, np.int64), -1)
    cause = "its first field is not a label; write 0 or 1, or give the file a header"
    rows.faults.add((labels < 0) | (labels > 1), cause)
    rows.columns[source], rows.gold_spans[source] = take_marks(rows.columns[source], labels == 1)
