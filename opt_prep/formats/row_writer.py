"""Rows as JSON Lines, CSV, Parquet or an Arrow stream, encoded as they come."""

import base64
import functools
import io
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from opt_prep.formats.safe_csv import csv_line
from opt_prep.storage.writing import write_whole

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
    """The schema's columns in `jsonl`, `csv`, `parquet` or `arrow`."""
    chosen = (batch.select(schema.names) for batch in batches)
    if output_format in ("parquet", "arrow"):
        yield from (_parquet if output_format == "parquet" else _arrow_stream)(schema, chosen)
        return
    if output_format == "csv":
        yield csv_line(schema.names).encode()
    for batch in chosen:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            yield "".join(row_lines(output_format, batch.slice(start, _ROWS_AT_ONCE))).encode()


def row_lines(output_format: str, rows: pa.RecordBatch, *, ascii_json: bool = True) -> list[str]:
    """Each row in `csv` or `jsonl`, with its ending. In ASCII no text can end a line or steer a terminal."""
    if output_format == "csv":
        return list(map(csv_line, zip(*map(_csv_cells, rows.columns), strict=True)))
    return [_json(row, ascii_json) + "\n" for row in rows.to_pylist()]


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
    writer = pa.ipc.new_stream(sink := io.BytesIO(), schema)
    yield _CONTINUATION
    for batch in batches:
        writer.write_batch(batch)
        yield emptied(sink).removeprefix(_CONTINUATION) + _CONTINUATION
    writer.close()
    yield emptied(sink).removeprefix(_CONTINUATION)


def emptied(sink: io.BytesIO) -> bytes:
    content = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return content


def _csv_cells(column: pa.Array) -> list[Any]:
    cells = column.to_pylist()
    if column.type in (pa.string(), pa.large_string()) or pa.types.is_integer(column.type):
        return cells
    if pa.types.is_floating(column.type):
        return [each if each is None or math.isfinite(each) else None for each in cells]
    return [
        json.dumps(each, ensure_ascii=False) if isinstance(each, list | dict) else each
        for each in map(_plain, cells)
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
    """Any Arrow value as one that JSON has. NaN and infinity become null."""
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
