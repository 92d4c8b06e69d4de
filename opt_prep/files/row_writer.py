"""Writing new rows in one of the output formats.

All is encoded as it comes, so no table is held whole. No cell of a CSV file can run as a formula.
"""

import base64
import functools
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.files.writing import write_whole

# A spreadsheet takes a cell that begins with one of these for a formula.
_SIGNS = "=+\\-@＝＋－＠"
_FORMULA = re.compile(rf'[\t\r\n]|[\s\x00-\x1f\ufeff"]*[{_SIGNS}]')
# A program that splits at semicolons or tabs starts a cell here: it does not see our quotes, since they do
# not open one of its fields.
_BEFORE_INNER_FORMULA = re.compile(rf'[;\t\r\n](?=[ "]*[{_SIGNS}])')

# By byte: whether it is an ASCII letter or digit, with which no formula begins.
_IS_PLAIN = np.array([bytes([byte]).isalnum() for byte in range(256)])

Batches = Iterable[pa.RecordBatch]
_ROWS_AT_ONCE = 256
# Every message of an Arrow stream starts with this, and so does its end.
_CONTINUATION = b"\xff" * 4


def write_rows(path: Path, schema: pa.Schema, batches: Batches) -> int:
    """Write in the format that the suffix names, and return the number of rows."""
    count = 0

    def counted() -> Batches:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    write_whole(path, encode_rows(path.suffix.lower().removeprefix("."), schema, counted()))
    return count


def encode_rows(output_format: str, schema: pa.Schema, batches: Batches) -> Iterator[bytes]:
    """Encode the schema's columns as `jsonl`, `csv`, `parquet` or `arrow`."""
    chosen = (batch.select(schema.names) for batch in batches)
    if output_format in ("parquet", "arrow"):
        encode = _parquet if output_format == "parquet" else _arrow_stream
        yield from encode(schema, chosen)
        return
    if output_format == "csv":
        yield csv_line(schema.names).encode()
    for batch in chosen:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            yield bytes(arrays.content_of(row_lines(output_format, batch.slice(start, _ROWS_AT_ONCE))))


def row_lines(output_format: str, rows: pa.RecordBatch, *, ascii_json: bool = True) -> pa.Array:
    """Encode each row as `csv` or `jsonl`, with its line ending.

    With `ascii_json`, no text can end a line or steer a terminal.
    """
    if output_format == "csv":
        return _csv_lines(rows)
    return arrays.strings([_json(row, ascii_json) + "\n" for row in rows.to_pylist()], large=True)


def csv_line(cells: Iterable[object]) -> str:
    """Return one record with its CRLF, for a file opened with `newline=""`. None is an empty cell.

    >>> csv_line(["=1+1", -2, None])
    "'=1+1,-2,\\r\\n"
    """
    # An empty line would be no record.
    return (",".join(map(_csv_field, cells)) or '""') + "\r\n"


def safe_text(text: str) -> str:
    """Put an apostrophe before whatever could start a formula."""
    may_be_split = ";" in text or "\t" in text or "\r" in text or "\n" in text
    guarded = _BEFORE_INNER_FORMULA.sub(r"\g<0>'", text) if may_be_split else text
    return f"'{guarded}" if _FORMULA.match(text) else guarded


def _csv_field(value: object) -> str:
    """Write a field as `csv.writer` would, which takes twenty times as long for a long text."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = safe_text(value)
    if "," in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def _csv_lines(rows: pa.RecordBatch) -> pa.Array:
    """Return what `csv_line` gives for each row. Arrow writes usual cells, and `_csv_field` the others."""
    import pyarrow.compute as pc

    if rows.num_columns == 1:
        return arrays.strings([csv_line([cell]) for cell in _csv_cells(rows.column(0))], large=True)
    comma, line_end, nothing = arrays.strings([",", "\r\n", ""], large=True)
    parts = []
    for column in rows.columns:
        parts += [*_csv_field_parts(column), comma]
    parts[-1] = line_end
    return pc.binary_join_element_wise(*parts, nothing, null_handling="replace")


def _csv_field_parts(column: pa.Array) -> list[pa.Array]:
    """Return one column's fields, as arrays of text that are to be joined."""
    import pyarrow.compute as pc

    if pa.types.is_integer(column.type):
        return [column.cast(pa.large_string())]
    if column.type == pa.float64():
        values = np.abs(arrays.values_of(column, np.float64))
        # Arrow spells whole numbers and exponents otherwise than Python does.
        is_usual = (values >= 1e-4) & (values < 1e6) & (values != np.floor(values))
        return _with_own_fields(column.cast(pa.large_string()), column, ~is_usual)
    if column.type not in (pa.string(), pa.large_string()):
        return [_own_fields(column)]

    offsets = arrays.offsets_in(column)
    data = arrays.read_only(arrays.content_of(column))
    offsets -= offsets[0]
    is_unusual = _may_need_guard(data, offsets)
    has_quote = _holds_any(np.flatnonzero(data == ord('"')), offsets)
    has_comma = _holds_any(np.flatnonzero(data == ord(",")), offsets)
    texts = column.cast(pa.large_string())
    if has_quote.any():
        texts = pc.replace_substring(texts, '"', '""')
    is_quoted = (has_quote | has_comma) & ~is_unusual & arrays.validity(column)
    quotes = arrays.text(b'"' * int(is_quoted.sum()), arrays.offsets_of(is_quoted), large=True)
    return [quotes, *_with_own_fields(texts, column, is_unusual), quotes]


def _may_need_guard(data: Bytes, offsets: Ints) -> Flags:
    """Flag all texts that `safe_text` would change or that have a line break, and some others."""
    if not len(data):
        return np.zeros(len(offsets) - 1, np.bool_)
    opens_plainly = _IS_PLAIN[data.take(offsets[:-1], mode="clip")]
    semicolons = np.flatnonzero(data == ord(";"))
    # In prose, a space and a word follow.
    is_in_prose = data.take(semicolons + 1, mode="clip") == ord(" ")
    is_in_prose &= _IS_PLAIN[data.take(semicolons + 2, mode="clip")]
    has_control = _holds_any(np.flatnonzero(data <= ord("\r")), offsets)
    return ~opens_plainly | has_control | _holds_any(semicolons[~is_in_prose], offsets)


def _holds_any(places: Ints, offsets: Ints) -> Flags:
    """Flag the texts in which any of these ascending places lies."""
    return np.diff(np.searchsorted(places, offsets)) > 0


def _with_own_fields(fields: pa.Array, column: pa.Array, chosen: Flags) -> list[pa.Array]:
    """Return two parts: the fields but for the chosen ones, and what `_csv_field` makes of those."""
    if not chosen.any():
        return [fields]
    is_left = arrays.validity(fields) & ~chosen
    left = arrays.text(arrays.bytes_in(fields), arrays.offsets_in(fields), is_left, large=True)
    own = _own_fields(column.filter(arrays.numbers(chosen)))
    own_offsets = arrays.offsets_in(own)[arrays.offsets_of(chosen)]
    return [left, arrays.text(arrays.bytes_in(own), own_offsets, large=True)]


def _own_fields(column: pa.Array) -> pa.Array:
    return arrays.strings(list(map(_csv_field, _csv_cells(column))), large=True)


def _parquet(schema: pa.Schema, batches: Batches) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield emptied(sink)
    yield emptied(sink)


def _arrow_stream(schema: pa.Schema, batches: Batches) -> Iterator[bytes]:
    """Arrow's readers take a stream that stops between two messages for a whole one.

    So each part ends with the first bytes of the next, and a run that dies leaves a stream that they refuse.
    """
    sink = io.BytesIO()
    writer = pa.ipc.new_stream(sink, schema)
    yield _CONTINUATION
    for batch in batches:
        writer.write_batch(batch)
        yield emptied(sink).removeprefix(_CONTINUATION) + _CONTINUATION
    writer.close()
    yield emptied(sink).removeprefix(_CONTINUATION)


def emptied(sink: io.BytesIO) -> bytes:
    """Take out what has been written so far."""
    content = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return content


def _csv_cells(column: pa.Array) -> list[Any]:
    cells = column.to_pylist()
    if column.type in (pa.string(), pa.large_string()) or pa.types.is_integer(column.type):
        return cells
    if pa.types.is_floating(column.type):
        return [cell if cell is None or math.isfinite(cell) else None for cell in cells]
    return [
        json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell
        for cell in map(_plain, cells)
    ]


def _json(value: Any, ascii_only: bool) -> str:
    try:
        return _json_encoder(ascii_only).encode(value)
    except ValueError:
        return _json(_plain(value), ascii_only)


@functools.cache
def _json_encoder(ascii_only: bool) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=ascii_only, separators=(",", ":"), allow_nan=False, default=_plain)


def _plain(value: Any) -> Any:
    """Turn any Arrow value into one that JSON has. NaN and infinity become null."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
