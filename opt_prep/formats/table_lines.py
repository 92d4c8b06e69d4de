"""Rows as lines of CSV or JSON, made a column at a time by Arrow. Python writes only the unusual cells."""

import functools
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Ints
from opt_prep.formats.safe_csv import csv_line

# Between these, Arrow and Python spell a number alike.
_PLAIN_NUMBERS = 1e-4, 1e9
_SEMICOLON, _SPACE, _BACKSLASH = b"; \\"
# The bytes that begin a formula's sign, a quote or a space of any kind.
_DOUBTFUL = np.isin(np.arange(256), [*range(33), *b'"=+-@\xc2\xe1\xe2\xe3\xef'])


def csv_lines(rows: pa.RecordBatch) -> pa.Array:
    """What `csv_line` gives for each row."""
    cells = [pc.fill_null(_csv_cells(column), _text("")) for column in rows.columns]
    if len(cells) == 1:
        # An empty line would be no record.
        cells = [pc.if_else(pc.equal(cells[0], _text("")), _text('""'), cells[0])]
    return _joined(*(part for cell in cells[:-1] for part in (cell, ",")), cells[-1], "\r\n")


def json_lines(rows: pa.RecordBatch) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        parts += [
            f"{', ' if parts else '{'}{_json(name)}: ",
            pc.fill_null(_json_cells(column), _text("null")),
        ]
    return _joined(*parts, "}\n")


def _csv_cells(column: pa.Array) -> pa.Array:
    if not _is_text(column):
        return _other_cells(column, _csv)
    texts = column.cast(pa.large_string())
    quoted = _joined('"', pc.replace_substring(texts, '"', '""'), '"')
    cells = pc.if_else(pc.match_substring_regex(texts, r'[,"\r\n]'), quoted, texts)
    return _mended(cells, column, _may_run(texts), _csv)


def _json_cells(column: pa.Array) -> pa.Array:
    if not _is_text(column):
        return _other_cells(column, _json)
    texts = column.cast(pa.large_string())
    cells = _joined('"', pc.replace_substring(texts, '"', '\\"'), '"')
    data = arrays.bytes_in(texts)
    return _mended(cells, column, _holding(texts, np.flatnonzero((data < 32) | (data == _BACKSLASH))), _json)


def _may_run(texts: pa.Array) -> Flags:
    """All cells that `safe_cell` would change, and a few more. A pattern takes ten times as long."""
    data, starts = arrays.bytes_in(texts), arrays.offsets_in(texts)[:-1]
    if not len(data):
        return np.zeros(len(texts), np.bool_)
    inner = np.flatnonzero((data == _SEMICOLON) | (data < 14))
    following = inner + 1 + (data.take(inner + 1, mode="clip") == _SPACE)
    doubtful = inner[_DOUBTFUL[data.take(following, mode="clip")]]
    return (_DOUBTFUL[data.take(starts, mode="clip")] | _holding(texts, doubtful)) & arrays.validity(texts)


def _holding(texts: pa.Array, places: Ints) -> Flags:
    """The cells that have any of these ascending bytes."""
    return (np.diff(np.searchsorted(places, arrays.offsets_in(texts))) > 0) & arrays.validity(texts)


def _other_cells(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    if pa.types.is_integer(column.type):
        return column.cast(pa.large_string())
    if not pa.types.is_float64(column.type):
        return arrays.strings(list(map(spell, column.to_pylist())), large=True)
    values, digits = arrays.values_of(column, np.float64), column.cast(pa.large_string())
    cells = _joined(digits, pc.if_else(pc.match_substring(digits, "."), _text(""), _text(".0")))
    is_plain = (values == 0) | ((abs(values) >= _PLAIN_NUMBERS[0]) & (abs(values) < _PLAIN_NUMBERS[1]))
    return _mended(cells, column, ~is_plain & arrays.validity(column), spell)


def _mended(cells: pa.Array, column: pa.Array, unusual: Flags, spell: Callable[[Any], str]) -> pa.Array:
    if not unusual.any():
        return cells
    mask = arrays.numbers(unusual)
    spelt = arrays.strings(list(map(spell, column.filter(mask).to_pylist())), large=True)
    return pc.replace_with_mask(cells, mask, spelt)


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*(_text(p) if isinstance(p, str) else p for p in parts), _text(""))


@functools.lru_cache(maxsize=256)
def _text(value: str) -> pa.Scalar:
    return arrays.strings([value], large=True)[0]


def _csv(value: Any) -> str:
    cell = _json(value) if isinstance(value, list | tuple | dict) else _plain(value)
    return csv_line([cell, None]).removesuffix(",\r\n")


def _json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Any Arrow value as one that JSON has."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
