"""Where the records of a CSV file or a sheet begin, and what their columns are called."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

from opt_prep.core.read_options import ReadOptions
from opt_prep.formats.labels import is_binary_label
from opt_prep.formats.table import HeaderTest

# How far down a header is looked for.
SEARCHED_ROWS = 40
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Header:
    names: list[str]
    # How many rows come before the first record, the header included.
    rows: int
    is_cda: bool = False

    def notes(self) -> list[str]:
        if self.rows == 0:
            return ["no header, so label, source, target" if self.is_cda else "no header"]
        return [f"skipped {self.rows - 1} row(s) above the header"] if self.rows > 1 else []


def find_header(
    rows: Sequence[Sequence[str]], is_header: HeaderTest, options: ReadOptions, cut: bool = False
) -> Header | None:
    """The header among the first rows that are not blank. `cut` says that the last of them is incomplete."""
    for index, row in enumerate(rows):
        if is_header(row):
            return Header([cell.strip() for cell in row], index + 1)
    if not rows:
        return None
    if (options.source_col or "").isdecimal() and (options.target_col or "").isdecimal():
        width = max(_usual_width(rows), 2)
        return Header([str(number + 1) for number in range(width)], 0) if len(rows[0]) > 1 else None
    fitting = [_is_cda_row(row, cut and row is rows[-1]) for row in rows]
    if fitting[0] or (2 * sum(fitting) >= len(rows) and not _could_be_names(rows[0])):
        return Header(["label", "source", "target"], 0, is_cda=True)
    return None


def likely_header(rows: Sequence[Sequence[str]]) -> Header:
    """The row to show a user whose columns were not recognised."""
    width = _usual_width(rows)
    index = next((index for index, row in enumerate(rows) if _width(row) >= width), 0)
    return Header([cell.strip() for cell in rows[index]] if rows else [], index + 1)


def _width(row: Sequence[str]) -> int:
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
