"""Sentence lists in the cells of a CSV file or a sheet, written as JSON or as Python prints them."""

import ast
import contextlib
import json
import re
from typing import Any

import numpy as np

from opt_prep.core import arrays
from opt_prep.formats.nested import texts_in
from opt_prep.formats.table import RawRows
from opt_prep.formats.values import sentence_lists

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_STRINGS = re.compile(_STRING)
# NumPy prints no commas between the items.
_LIST = re.compile(rf"\s*\[(?:\s*+{_STRING}\s*+,?)*+\s*\]\s*")
_OPENING = re.compile(rb"\s*\[")
# The first cell may be cut short.
_BEGINNING = re.compile(rf"\s*\[\s*(\]\s*\Z|{_STRING}\s*(\]\s*\Z|,?\s*([\"']|\Z))|(?!{_STRING})[\"'])")


def begins_as_list(cell: object) -> bool:
    return isinstance(cell, str) and bool(_BEGINNING.match(cell))


def spelled_value(cell: str) -> Any:
    """The list or object with some text that a cell spells, or else the cell."""
    if not cell.startswith(("[", "{")) or not _STRINGS.search(cell):
        return cell
    if sentences := _sentences(cell):
        return [sentence.decode() for sentence in sentences]
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            return value if isinstance(value, list | dict) and texts_in(value) else cell
    return cell


def read_lists(rows: RawRows, name: str, among_texts: bool) -> None:
    """A cell that is not a list of strings stays a text. So does `["Quote"]` or `[]` among texts."""
    column = rows.columns[name]
    offsets, data = arrays.offsets_in(column), arrays.bytes_in(column)
    filled = np.flatnonzero(np.diff(offsets))
    firsts = data[offsets[filled]]
    lists: list[list[bytes] | None] = [None] * rows.count
    for row in filled[(firsts == ord("[")) | (firsts <= ord(" "))].tolist():
        if _OPENING.match(data.data, offsets[row]):
            sentences = _sentences(column[row].as_py())
            lists[row] = None if among_texts and len(sentences or ()) < 2 else sentences
    if lists.count(None) < rows.count:
        rows.lists[name] = sentence_lists(lists)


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
