"""Writing some rows of an input in that input's own format. No table is held whole."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.errors import InputError
from opt_prep.files.arrow_tables import IpcTable, MemoryTable, ParquetTable
from opt_prep.files.content import compressed, read
from opt_prep.files.json_table import JsonTable
from opt_prep.files.row_writer import emptied
from opt_prep.files.table import START, Table
from opt_prep.files.text_files import RecordBlock, TextFile, TextFileTable, not_in

_PIECES_AT_ONCE = 1024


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
            yield emptied(sink)
    _check_count(label, count, wanted)
    yield emptied(sink)


def _filtered(batch: pa.RecordBatch, wanted: Flags) -> pa.RecordBatch:
    """Keep the wanted rows by slicing, since Arrow cannot filter every type."""
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
    return pa.concat_batches([batch[start:end] for start, end in edges])
