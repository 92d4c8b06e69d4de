"""Writing tables: new rows in one of the output formats, or some rows of an input in its own format.

All is encoded as it comes, so no table is held whole. No cell of a CSV file can run as a formula.
"""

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
from opt_prep.files.text_files import RecordBlock, TextFile, TextFileTable, not_in
from opt_prep.files.writing import write_whole

# A spreadsheet takes a cell that begins with one of these for a formula.
_SIGNS = "=+\\-@＝＋－＠"
_FORMULA = re.compile(rf'[\t\r\n]|[\s\x00-\x1f\ufeff"]*[{_SIGNS}]')
# A program that splits at semicolons or tabs starts a cell here: it does not see our quotes, since they do
# not open one of its fields.
_BEFORE_INNER_FORMULA = re.compile(rf'[;\t\r\n](?=[ "]*[{_SIGNS}])')

Batches = Iterable[pa.RecordBatch]
_ROWS_AT_ONCE = 256
# Every message of an Arrow stream starts with this, and so does its end.
_CONTINUATION = b"\xff" * 4

_PIECES_AT_ONCE = 1024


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
            yield "".join(row_lines(output_format, batch.slice(start, _ROWS_AT_ONCE))).encode()


def row_lines(output_format: str, rows: pa.RecordBatch, *, ascii_json: bool = True) -> list[str]:
    """Encode each row as `csv` or `jsonl`, with its line ending.

    With `ascii_json`, no text can end a line or steer a terminal.
    """
    if output_format == "csv":
        columns = [_csv_cells(column) for column in rows.columns]
        return [csv_line(row) for row in zip(*columns, strict=True)]
    return [_json(row, ascii_json) + "\n" for row in rows.to_pylist()]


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


def can_be_subset(table: Table) -> bool:
    return isinstance(table, TextFileTable | ParquetTable | IpcTable | MemoryTable)


def subset(table: Any, wanted: Flags) -> Iterator[bytes]:
    """Yield a file with only the wanted rows of a table, in that table's format and compression.

    The records of a text file keep their bytes. A table in memory becomes Parquet.
    """
    if isinstance(table, MemoryTable):
        return _arrow_subset(table, wanted, "the table")
    if isinstance(table, TextFileTable):
        content = table.text.content
        blocks = _text_subset(table, wanted)
        if table.text.encoding != "utf-8":
            blocks = (_encoded(block, table.text) for block in blocks)
    else:
        content = table.content
        blocks = _arrow_subset(table, wanted, content.label)
    return compressed(blocks, content.compression) if content.compression else blocks


def _csv_field(value: object) -> str:
    """Write a field as `csv.writer` would, which takes twenty times as long for a long text."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = safe_text(value)
    if "," in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def _parquet(schema: pa.Schema, batches: Batches) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield _emptied(sink)
    yield _emptied(sink)


def _arrow_stream(schema: pa.Schema, batches: Batches) -> Iterator[bytes]:
    """Arrow's readers take a stream that stops between two messages for a whole one.

    So each part ends with the first bytes of the next, and a run that dies leaves a stream that they refuse.
    """
    sink = io.BytesIO()
    writer = pa.ipc.new_stream(sink, schema)
    yield _CONTINUATION
    for batch in batches:
        writer.write_batch(batch)
        yield _emptied(sink).removeprefix(_CONTINUATION) + _CONTINUATION
    writer.close()
    yield _emptied(sink).removeprefix(_CONTINUATION)


def _emptied(sink: io.BytesIO) -> bytes:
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


def _encoded(block: bytes, text: TextFile) -> bytes:
    try:
        return block.decode().encode(text.encoding)
    except UnicodeError:
        raise InputError(
            f"{text.content.label} cannot be written again: it {not_in(text.encoding)}"
        ) from None


def _check_count(label: str, count: int, wanted: Flags) -> None:
    if count != len(wanted):
        raise InputError(f"{label} changed during the run; run again with --overwrite once it is final")


def _text_subset(table: TextFileTable, wanted: Flags) -> Iterator[bytes]:
    if not (isinstance(table, JsonTable) and table.shape.in_array):
        yield from _lines_subset(table, wanted)
        return
    block_starts = []
    block_ends = []
    for position, block in table.blocks(START):
        block_starts.append(position.offset + block.starts)
        block_ends.append(position.offset + block.ends)
    starts = np.concatenate(block_starts)
    ends = np.concatenate(block_ends)
    _check_count(table.text.content.label, len(starts), wanted)
    with table.text.open(0) as stream:
        pieces = _array_subset(stream, starts, ends, wanted)
        for piece in pieces:
            yield b"".join([piece, *itertools.islice(pieces, _PIECES_AT_ONCE - 1)])


def _lines_subset(table: TextFileTable, wanted: Flags) -> Iterator[bytes]:
    """Yield what stands before the first record, and then each wanted record with all up to the next one."""
    with table.text.open(0) as stream:
        yield read(stream, table.body)
    is_copying = True
    count = 0
    for position, block in table.blocks(START):
        count = position.record + len(block.starts)
        flags = wanted[position.record : count]
        pieces = []
        piece_start = 0
        for row in np.flatnonzero(np.diff(flags, prepend=is_copying)).tolist():
            cut = _line_start(block, row)
            if is_copying:
                pieces.append(block.data[piece_start:cut].data)
            piece_start = cut
            is_copying = not is_copying
        if is_copying:
            pieces.append(block.data[piece_start:].data)
        yield b"".join(pieces)
    _check_count(table.text.content.label, count, wanted)


def _array_subset(stream: Any, starts: Ints, ends: Ints, wanted: Flags) -> Iterator[bytes]:
    """Yield the opening of a JSON array, its wanted records with commas between them, and its ending."""
    position = 0
    comma = b""
    for start, end, is_wanted in zip(starts, ends, wanted, strict=True):
        gap = read(stream, start - position)
        record = read(stream, end - start)
        yield b"" if position else gap
        if is_wanted:
            yield comma + record
            comma = b",\n"
        position = end
    yield _rest(stream)


def _line_start(block: RecordBlock, row: int) -> int:
    """Return where a record begins, with the spaces between it and the line break before it."""
    start = int(block.starts[row])
    previous_end = block.ends[row - 1] if row else 0
    gap = block.data[previous_end:start].tobytes()
    before_spaces = gap.rstrip(b" \t")
    if before_spaces and not before_spaces.endswith((b"\n", b"\r")):
        return start
    return start - len(gap) + len(before_spaces)


def _rest(stream: Any) -> bytes:
    return b"".join(iter(lambda: read(stream, 1 << 16), b""))


def _arrow_subset(table: ParquetTable | IpcTable | MemoryTable, wanted: Flags, label: str) -> Iterator[bytes]:
    sink = io.BytesIO()
    count = 0
    with table.writer_like(sink) as writer:
        for batch in table.whole_batches():
            flags = wanted[count : count + len(batch)]
            count += len(batch)
            if flags.any() and len(flags) == len(batch):
                writer.write_batch(_filtered(batch, flags))
            yield _emptied(sink)
    _check_count(label, count, wanted)
    yield _emptied(sink)


def _filtered(batch: pa.RecordBatch, wanted: Flags) -> pa.RecordBatch:
    """Keep the wanted rows by slicing, since Arrow cannot filter every type."""
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
    return pa.concat_batches([batch[start:end] for start, end in edges])
