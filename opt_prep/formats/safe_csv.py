"""CSV in which no cell runs as a formula."""

import re
from collections.abc import Iterable

_SIGNS = "=+\\-@＝＋－＠"
_FORMULA = re.compile(rf'[\t\r\n]|[\s\x00-\x1f\ufeff"]*[{_SIGNS}]')
# A program that splits at semicolons or tabs starts a cell here: it does not see our quotes, since they do
# not open one of its fields.
_BEFORE_INNER_FORMULA = re.compile(rf'[;\t\r\n](?=[ "]*[{_SIGNS}])')


def safe_text(text: str) -> str:
    """With an apostrophe before what could start a formula."""
    may_part = ";" in text or "\t" in text or "\r" in text or "\n" in text
    guarded = _BEFORE_INNER_FORMULA.sub(r"\g<0>'", text) if may_part else text
    return f"'{guarded}" if _FORMULA.match(text) else guarded


def csv_line(cells: Iterable[object]) -> str:
    """One record with its CRLF, for a file opened with `newline=""`. None is an empty cell.

    >>> csv_line(["=1+1", -2, None])
    "'=1+1,-2,\\r\\n"
    """
    # An empty line would be no record.
    return (",".join(map(_field, cells)) or '""') + "\r\n"


def _field(value: object) -> str:
    """As `csv.writer` would write it, which takes twenty times as long for a long text."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = safe_text(value)
    return (
        '"' + text.replace('"', '""') + '"'
        if "," in text or '"' in text or "\n" in text or "\r" in text
        else text
    )
