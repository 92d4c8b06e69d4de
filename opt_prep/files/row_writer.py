"""Rows as JSON Lines, CSV, Parquet or an Arrow stream, encoded as they come."""

import base64
import functools
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.errors import InputError
from opt_prep.files.arrow_tables import IpcTable, MemoryTable, ParquetTable
from opt_prep.files.content import compressed, read
from opt_prep.files.json_table import JsonTable
from opt_prep.files.table import START, Table
from opt_prep.files.text_files import Frame, FramedTable, TextFile, not_in
from opt_prep.files.writing import write_whole

# CSV in which no cell runs as a formula.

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


# Some rows of a table, in the form that its file has.

_SUBSETS_ROWS_AT_ONCE = 1024


def can_be_subset(table: Table) -> bool:
    return isinstance(table, FramedTable | ParquetTable | IpcTable | MemoryTable)


def subset(table: Any, wanted: Flags) -> Iterator[bytes]:
    """The bytes of a file with these rows. Those of a text file stay as they are."""
    if isinstance(table, MemoryTable):
        return _of_batches(table, wanted, "the table")
    if isinstance(table, FramedTable):
        blocks, content = _of_text(table, wanted), table.text.content
        if table.text.encoding != "utf-8":
            blocks = (_encoded(block, table.text) for block in blocks)
    else:
        blocks, content = _of_batches(table, wanted, table.content.label), table.content
    return compressed(blocks, content.compression) if content.compression else blocks


def _encoded(block: bytes, text: TextFile) -> bytes:
    try:
        return block.decode().encode(text.encoding)
    except UnicodeError:
        raise InputError(
            f"{text.content.label} cannot be written again: it {not_in(text.encoding)}"
        ) from None


def _check_count(label: str, found: int, wanted: Flags) -> None:
    if found != len(wanted):
        raise InputError(f"{label} changed during the run; run again with --overwrite once it is final")


def _of_text(table: FramedTable, wanted: Flags) -> Iterator[bytes]:
    if not (isinstance(table, JsonTable) and table.shape.in_array):
        yield from _in_lines(table, wanted)
        return
    edges = [
        (position.offset + frame.starts, position.offset + frame.ends)
        for position, frame in table.frames(START)
    ]
    starts, ends = map(np.concatenate, zip(*edges, strict=True))
    _check_count(table.text.content.label, len(starts), wanted)
    with table.text.open(0) as stream:
        pieces = _in_array(stream, starts, ends, wanted)
        while block := list(itertools.islice(pieces, _SUBSETS_ROWS_AT_ONCE)):
            yield b"".join(block)


def _in_lines(table: FramedTable, wanted: Flags) -> Iterator[bytes]:
    """What stands before the first record, and then each one with all up to the next."""
    with table.text.open(0) as stream:
        yield read(stream, table.body)
    is_copying = True
    count = 0
    for position, frame in table.frames(START):
        count = position.record + len(frame.starts)
        flags = wanted[position.record : count]
        pieces = []
        piece_start = 0
        for row in np.flatnonzero(np.diff(flags, prepend=is_copying)).tolist():
            cut = _line_start(frame, row)
            if is_copying:
                pieces.append(frame.data[piece_start:cut].data)
            piece_start = cut
            is_copying = not is_copying
        if is_copying:
            pieces.append(frame.data[piece_start:].data)
        yield b"".join(pieces)
    _check_count(table.text.content.label, count, wanted)


def _in_array(stream: Any, starts: Ints, ends: Ints, wanted: Flags) -> Iterator[bytes]:
    position, comma = 0, b""
    for start, end, is_wanted in zip(starts, ends, wanted, strict=True):
        gap, record = read(stream, start - position), read(stream, end - start)
        yield b"" if position else gap
        if is_wanted:
            yield comma + record
            comma = b",\n"
        position = end
    yield _rest(stream)


def _line_start(frame: Frame, row: int) -> int:
    """The spaces between a line break and a record belong to that record."""
    start = int(frame.starts[row])
    gap = frame.data[frame.ends[row - 1] if row else 0 : start].tobytes()
    before = gap.rstrip(b" \t")
    return start - len(gap) + len(before) if before.endswith((b"\n", b"\r")) or not before else start


def _rest(stream: Any) -> bytes:
    return b"".join(iter(lambda: read(stream, 1 << 16), b""))


def _of_batches(table: ParquetTable | IpcTable | MemoryTable, wanted: Flags, label: str) -> Iterator[bytes]:
    sink, count = io.BytesIO(), 0
    with table.writer_like(sink) as writer:
        for batch in table.whole_batches():
            own, count = wanted[count : count + len(batch)], count + len(batch)
            if own.any() and len(own) == len(batch):
                writer.write_batch(_filtered(batch, own))
            yield emptied(sink)
    _check_count(label, count, wanted)
    yield emptied(sink)


def _filtered(batch: pa.RecordBatch, wanted: Flags) -> pa.RecordBatch:
    """By slices, which Arrow has for every type."""
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
    return pa.concat_batches([batch[start:end] for start, end in edges])
