"""Rows as a stream of bytes, for a pipe."""

import base64
import io
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

_ROWS_AT_ONCE = 256
# Every message of an Arrow stream starts with this, and so does its end.
_CONTINUATION = b"\xff" * 4


def json_lines(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[bytes]:
    """Plain ASCII, so that no character of a text can end a line or steer a terminal."""
    for batch in batches:
        chosen = batch.select(schema.names)
        for start in range(0, len(chosen), _ROWS_AT_ONCE):
            yield "".join(map(_line, chosen.slice(start, _ROWS_AT_ONCE).to_pylist())).encode()


def arrow_stream(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[bytes]:
    """Arrow's readers take a stream that stops between two messages for a whole one.

    So each part ends with the first bytes of the next, and a run that dies leaves a stream that they refuse.
    """
    sink = io.BytesIO()

    def written() -> bytes:
        content = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return content[len(_CONTINUATION) :]

    writer = pa.ipc.new_stream(sink, schema)
    yield _CONTINUATION
    for batch in batches:
        writer.write_batch(batch.select(schema.names))
        yield written() + _CONTINUATION
    writer.close()
    yield written()


ENCODERS = {"jsonl": json_lines, "arrow": arrow_stream}


def _as_text(value: Any) -> str:
    """For the types of kept columns that JSON lacks."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_text).encode


def _line(row: dict[str, Any]) -> str:
    try:
        return _encode(row) + "\n"
    except ValueError:
        return _encode(_finite(row)) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
