"""CSV in which no cell runs as a formula."""

import csv
import re
from collections.abc import Iterable
from types import SimpleNamespace

_SIGNS = "=+\\-@＝＋－＠"
_FORMULA = re.compile(rf'[\t\r\n]|[\s\x00-\x1f\ufeff"]*[{_SIGNS}]')
# A program that splits at semicolons or tabs starts a cell here: it does not see our quotes, since they do
# not open one of its fields.
_BEFORE_INNER_FORMULA = re.compile(rf'[;\t\r\n](?=[ "]*[{_SIGNS}])')


def safe_cell(value: object) -> object:
    """Text gets an apostrophe before what could start a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    guarded = _BEFORE_INNER_FORMULA.sub(r"\g<0>'", value)
    return f"'{guarded}" if _FORMULA.match(value) else guarded


def csv_line(cells: Iterable[object]) -> str:
    """One record with its CRLF, for a file opened with `newline=""`. None is an empty cell.

    >>> csv_line(["=1+1", -2, None])
    "'=1+1,-2,\\r\\n"
    """
    return csv_lines([cells])[0]


def csv_lines(rows: Iterable[Iterable[object]]) -> list[str]:
    lines: list[str] = []
    # A writer is slow to make, and writes each record with one call.
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(safe_cell, cells) for cells in rows)
    return lines
