"""A compiled CSV parser.

Arrow's reader fails on a row larger than its block, can lose a byte at a block's edge, and can neither skim
for record boundaries nor go on after bad bytes.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.formats.text_file import Frame
from opt_prep.jit.bits import BLOCK, bytes_between, find_byte
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import copy_bytes, lowest_bit

_LINE_FEED, _RETURN, _SPACE, _TAB = 10, 13, 32, 9
_SHORT_RECORD = 64
QUOTE, NO_QUOTE = ord('"'), -1
# In place of a record's number of fields.
UNCLOSED_QUOTE, TEXT_AFTER_QUOTE = -1, -2


class Dialect(NamedTuple):
    delimiter: int
    quote: int = QUOTE
    # Whether the spaces around a field are layout rather than content.
    padded: bool = False


class Fields(NamedTuple):
    """`starts[c, r]:ends[c, r]` is column c of record r, with its quotes.

    `counts[r]` is how many fields the record has, and `filled[r]` how many without the empty ones at its end.
    """

    starts: Ints
    ends: Ints
    counts: Ints
    filled: Ints


def find_records(data: Bytes, dialect: Dialect, final: bool) -> tuple[Ints, Ints]:
    """A line with nothing but delimiters and spaces is no record."""

    def fill(room: int) -> tuple[tuple[Ints, Ints], int]:
        starts, ends = np.empty((2, room), np.int64)
        count = _find_records(data, dialect, final, starts, ends)
        return (starts[:count], ends[:count]), count

    return arrays.with_room(fill, len(data) // _SHORT_RECORD + 1)


def split_fields(frame: Frame, dialect: Dialect, columns: int) -> Fields:
    """The first `columns` fields of each record. Missing and malformed ones are empty."""
    starts, ends = np.zeros((2, columns, len(frame.starts)), np.int64)
    fields = Fields(starts, ends, *np.empty((2, len(frame.starts)), np.int64))
    _split_records(frame, dialect, fields)
    return fields


def unquote(data: Bytes, starts: Ints, ends: Ints, dialect: Dialect) -> tuple[Bytes, Ints]:
    """The values of fields, as bytes and offsets."""
    out, offsets = np.empty(int((ends - starts).sum()), np.uint8), np.zeros(len(starts) + 1, np.int64)
    _copy_values(Frame(data, starts, ends), dialect.quote, out, offsets)
    return out[: offsets[-1]], offsets


@step
def _closing_quote(data: Bytes, position: int, end: int) -> int:
    """From inside a quoted field: where its closing quote stands, or `end`."""
    while True:
        position = find_byte(data, position, end, QUOTE)
        if position + 1 >= end or data[position + 1] != QUOTE:
            return position
        position += 2


@inlined
def _separator(data: Bytes, position: int, end: int, delimiter: int) -> int:
    while position < end:
        found = bytes_between(data, position, delimiter, delimiter)
        found |= bytes_between(data, position, _LINE_FEED, _LINE_FEED)
        found |= bytes_between(data, position, _RETURN, _RETURN)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _field(data: Bytes, start: int, end: int, dialect: Dialect) -> tuple[int, int, int, int]:
    """The field that starts here: its first and last bound, its separator's place, and its fault or 0.

    A quote counts only at a field's start.
    """
    while dialect.padded and start < end and data[start] == _SPACE:
        start += 1
    quoted = start < end and data[start] == dialect.quote
    closed = _closing_quote(data, start + 1, end) + 1 if quoted else start
    if closed > end:
        return start, start, end, UNCLOSED_QUOTE
    after = stop = _separator(data, closed, end, dialect.delimiter)
    while (quoted or dialect.padded) and stop > closed and data[stop - 1] == _SPACE:
        stop -= 1
    if quoted and stop > closed:
        return start, start, after, TEXT_AFTER_QUOTE
    return start, stop, after, 0


@step
def _is_blank(data: Bytes, start: int, end: int, delimiter: int) -> bool:
    while start < end and (data[start] == delimiter or data[start] == _SPACE or data[start] == _TAB):
        start += 1
    return start == end


@kernel
def _find_records(data: Bytes, dialect: Dialect, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
    while start < end:
        position = _field(data, start, end, dialect)[2]
        while position < end and data[position] == dialect.delimiter:
            position = _field(data, position + 1, end, dialect)[2]
        if (position < end or final) and not _is_blank(data, start, position, dialect.delimiter):
            if count < len(starts):
                starts[count], ends[count] = start, position
            count += 1
        start = position + 1
    return count


@kernel
def _split_records(frame: Frame, dialect: Dialect, fields: Fields) -> None:
    for record in range(len(frame.starts)):
        position, end, count, filled, fault = frame.starts[record], frame.ends[record], 0, 0, 0
        while position <= end and not fault:
            start, stop, after, fault = _field(frame.data, position, end, dialect)
            if count < len(fields.starts):
                fields.starts[count, record], fields.ends[count, record] = start, stop
            position, count = after + 1, count + 1
            filled = count if stop > start else filled
        fields.counts[record], fields.filled[record] = fault if fault else count, filled


@kernel
def _copy_values(fields: Frame, quote: int, out: Bytes, offsets: Ints) -> None:
    data, size = fields.data, 0
    for field in range(len(fields.starts)):
        position, end = fields.starts[field], fields.ends[field]
        quoted = position < end and data[position] == quote
        position, end = position + quoted, end - quoted
        while position < end:
            # Copy through the first quote of a doubled one, and skip the second.
            after = min(find_byte(data, position, end, QUOTE) + 1, end) if quoted else end
            copy_bytes(out, size, data, position, after - position)
            size += after - position
            position = after + 1
        offsets[field + 1] = size
