"""Some rows of a table, in the form that its file has."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.errors import InputError
from opt_prep.formats.arrow_tables import IpcTable, MemoryTable, ParquetTable
from opt_prep.formats.chunks import START
from opt_prep.formats.encodings import not_in
from opt_prep.formats.framing import FramedTable
from opt_prep.formats.json_table import JsonTable
from opt_prep.formats.row_writer import emptied
from opt_prep.formats.table import Table
from opt_prep.formats.text_file import Frame, TextFile
from opt_prep.storage.compression import compressed
from opt_prep.storage.content import read

_ROWS_AT_ONCE = 1024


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
        while block := list(itertools.islice(pieces, _ROWS_AT_ONCE)):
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
