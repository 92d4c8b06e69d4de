"""Sentence lists in the cells of a CSV file or a sheet, written as JSON or as Python prints them."""

import ast
import json
import re

from opt_prep.inputs.table import Rows
from opt_prep.inputs.values import sentence_lists

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_STRINGS = re.compile(_STRING)
# NumPy prints no commas between the items.
_LIST = re.compile(rf"\s*\[(?:\s*+{_STRING}\s*+,?)*+\s*\]\s*")
# The first cell may be cut short.
_BEGINNING = re.compile(rf"\s*\[\s*{_STRING}\s*(\]\s*\Z|,?\s*[\"'])")


def begins_as_list(cell: object) -> bool:
    return isinstance(cell, str) and bool(_BEGINNING.match(cell))


def read_lists(rows: Rows, name: str) -> None:
    """A cell that is not a list of strings stays a text."""
    rows.lists[name] = sentence_lists([_sentences(cell) for cell in rows.columns[name].to_pylist()])


def _sentences(cell: str) -> list[bytes] | None:
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [_unquote(written).encode() for written in _STRINGS.findall(cell)]
    except (ValueError, SyntaxError):
        return None


def _unquote(written: str) -> str:
    if "\\" not in written:
        return written[1:-1]
    try:
        return json.loads(written)
    except ValueError:
        return ast.literal_eval(written)
