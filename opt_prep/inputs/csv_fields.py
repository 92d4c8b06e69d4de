"""A compiled CSV parser.

Arrow's reader fails on a row larger than its block, can lose a byte at a block's edge, and can neither skim
for record boundaries nor go on after bad bytes.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.bits import BLOCK, bytes_between, find_byte
from opt_prep.core.compiled import inlined, kernel, step
from opt_prep.core.intrinsics import copy_bytes, lowest_bit
from opt_prep.inputs.framing import Frame

_QUOTE, _LINE_FEED, _RETURN = ord('"'), 10, 13
# In place of a record's number of fields.
UNCLOSED_QUOTE, TEXT_AFTER_QUOTE = -1, -2


class Fields(NamedTuple):
    """`starts[c, r]:ends[c, r]` is column c of record r, with its quotes; `counts[r]` is how many it has."""

    starts: Ints
    ends: Ints
    counts: Ints


def find_records(data: Bytes, delimiter: int, final: bool) -> tuple[Ints, Ints]:
    """Empty lines are not records."""
    starts, ends = np.empty((2, len(data) // 2 + 1), np.int64)
    count = _find_records(data, delimiter, final, starts, ends)
    return starts[:count].copy(), ends[:count].copy()


def split_fields(frame: Frame, delimiter: int, columns: int) -> Fields:
    """The first `columns` fields of each record. Missing ones are empty."""
    starts, ends = np.zeros((2, columns, len(frame.starts)), np.int64)
    fields = Fields(starts, ends, np.empty(len(frame.starts), np.int64))
    _split_records(frame, delimiter, fields)
    return fields


def unquote(data: Bytes, starts: Ints, ends: Ints) -> tuple[Bytes, Ints]:
    """The values of well-formed fields, as bytes and offsets."""
    out, offsets = np.empty(int((ends - starts).sum()), np.uint8), np.zeros(len(starts) + 1, np.int64)
    _copy_values(data, starts, ends, out, offsets)
    return out[: offsets[-1]], offsets


@step
def _closing_quote(data: Bytes, position: int, end: int) -> int:
    """From inside a quoted field: where its closing quote stands, or `end`."""
    while True:
        position = find_byte(data, position, end, _QUOTE)
        if position + 1 >= end or data[position + 1] != _QUOTE:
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
def _field_end(data: Bytes, position: int, end: int, delimiter: int) -> tuple[int, int]:
    """Where the field that starts here ends, and its fault or 0. A quote counts only at a field's start."""
    if position == end or data[position] != _QUOTE:
        return _separator(data, position, end, delimiter), 0
    closing = _closing_quote(data, position + 1, end)
    if closing == end:
        return end, UNCLOSED_QUOTE
    after = _separator(data, closing + 1, end, delimiter)
    return after, TEXT_AFTER_QUOTE if after > closing + 1 else 0


@kernel
def _find_records(data: Bytes, delimiter: int, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
    while start < end:
        position = _field_end(data, start, end, delimiter)[0]
        while position < end and data[position] == delimiter:
            position = _field_end(data, position + 1, end, delimiter)[0]
        if position > start and (position < end or final):
            starts[count], ends[count] = start, position
            count += 1
        start = position + 1
    return count


@kernel
def _split_records(frame: Frame, delimiter: int, fields: Fields) -> None:
    for record in range(len(frame.starts)):
        position, end, count, fault = frame.starts[record], frame.ends[record], 0, 0
        while position <= end and not fault:
            after, fault = _field_end(frame.data, position, end, delimiter)
            if count < len(fields.starts):
                fields.starts[count, record], fields.ends[count, record] = position, after
            position, count = after + 1, count + 1
        fields.counts[record] = fault if fault else count


@kernel
def _copy_values(data: Bytes, starts: Ints, ends: Ints, out: Bytes, offsets: Ints) -> None:
    size = 0
    for field in range(len(starts)):
        position, end = starts[field], ends[field]
        quoted = position < end and data[position] == _QUOTE
        position, end = position + quoted, end - quoted
        while position < end:
            # Copy through the first quote of a doubled one, and skip the second.
            after = min(find_byte(data, position, end, _QUOTE) + 1, end) if quoted else end
            copy_bytes(out, size, data, position, after - position)
            size += after - position
            position = after + 1
        offsets[field + 1] = size
