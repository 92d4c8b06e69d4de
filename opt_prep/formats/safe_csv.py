"""CSV in which no cell runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable

_SIGNS = "=+\\-@＝＋－＠"
# A cell's start, and the places where one starts for a program that splits at semicolons or tabs: it does
# not see our quotes, since they do not open one of its fields.
_FORMULA_START = re.compile(
    rf'\A(?=[\t\r\n]|[\s\x00-\x1f\ufeff"]*[{_SIGNS}])|(?<=[;\t\r\n])(?=[ "]*[{_SIGNS}])'
)


def safe_cell(value: object) -> object:
    """Text gets an apostrophe before what could start a formula. Numbers stay numbers."""
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value


def csv_line(cells: Iterable[object]) -> str:
    """One record with its CRLF, for a file opened with `newline=""`. None is an empty cell.

    >>> csv_line(["=1+1", -2, None])
    "'=1+1,-2,\\r\\n"
    """
    line = io.StringIO()
    csv.writer(line).writerow(map(safe_cell, cells))
    return line.getvalue()
