"""A compiled JSON splitter.

Python's parsers hold the GIL, and Arrow's needs one type a column and fails a whole block for one bad row.
This one takes a record apart one level at a time, so values that nobody asks for are only checked.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Flags, Ints
from opt_prep.formats.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    ESCAPES,
    LETTER_U,
    OBJECT,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    after_key,
    code_unit,
    skip_space,
    value_end,
)
from opt_prep.formats.text_file import Frame
from opt_prep.jit.bits import BLOCK, bytes_between, find_byte, hash_bytes, load_up_to_eight
from opt_prep.jit.decorators import kernel, step
from opt_prep.jit.intrinsics import copy_bytes, lowest_bit
from opt_prep.jit.utf8 import encode

_BOM = np.uint64(int.from_bytes(b"\xef\xbb\xbf", "little"))


class Members(NamedTuple):
    """The members of objects or the items of lists. Those of container c are `bounds[c]:bounds[c + 1]`."""

    bounds: Ints
    # For each container: how deep it is nested, or 0 when it is malformed or of the other kind.
    depths: Ints
    # For each member: where its key's opening quote stands, and a hash of the key.
    keys: Ints
    hashes: Ints
    starts: Ints
    ends: Ints
    kinds: Ints


def find_records(data: Bytes, line_end: int, final: bool) -> tuple[Ints, Ints]:
    """Lines that are not blank; or with a `line_end` of 0, the values up to the end of the enclosing list."""
    starts, ends = np.empty((2, len(data) + 1), np.int64)
    count = _find_records(data, line_end, final, starts, ends)
    return starts[:count].copy(), ends[:count].copy()


def split(frame: Frame, kind: int) -> Members:
    """Take apart containers of this kind, `OBJECT` or `LIST`."""
    count, room = len(frame.starts), int((frame.ends - frame.starts).sum()) // 2 + 1
    members = Members(
        np.zeros(count + 1, np.int64), np.zeros(count, np.int64), *np.empty((5, room), np.int64)
    )
    _split_all(frame, kind == OBJECT, np.empty(2 * room, np.uint8), members)
    return Members(*members[:2], *(column[: members.bounds[-1]] for column in members[2:]))


def texts(values: Frame) -> tuple[Bytes, Ints, Flags]:
    """Strings without their escapes, other values as written: bytes, offsets, and which strings are bad."""
    count, size = len(values.starts), int((values.ends - values.starts).sum())
    out, offsets, bad = np.empty(size, np.uint8), np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
    _copy_texts(values, out, offsets, bad)
    return out[: offsets[-1]], offsets, bad


@step
def _after_quotes(data: Bytes, start: int, end: int) -> int:
    """From an opening quote to just after the closing one; beyond `end` when there is none."""
    position = start
    while True:
        position = before = find_byte(data, position + 1, end, QUOTE)
        while data[before - 1] == BACKSLASH:
            before -= 1
        if position >= end or (position - before) % 2 == 0:
            return position + 1


@step
def _record_end(data: Bytes, position: int, end: int) -> int:
    """Where the value that starts here ends, by its brackets alone: a bad record must not hide the next."""
    depth = 0
    while position < end:
        byte = data[position]
        closes = byte == CLOSE_LIST or byte == CLOSE_OBJECT
        if depth == 0 and (closes or byte == COMMA or byte <= SPACE):
            return position
        position = _after_quotes(data, position, end) if byte == QUOTE else position + 1
        depth += (byte == OPEN_LIST or byte == OPEN_OBJECT) - closes
        if depth == 0 and (closes or byte == QUOTE):
            return position
    return end + 1


@step
def _split_one(
    data: Bytes, start: int, end: int, keyed: bool, brackets: Bytes, out: Members, count: int
) -> tuple[int, int]:
    """Append one container's members. Returns the new count and the depth, which is 0 for a fault."""
    opening = OPEN_OBJECT if keyed else OPEN_LIST
    if end - start < 2 or data[start] != opening or data[end - 1] != opening + 2:
        return count, 0
    closing, deepest = end - 1, 0
    position = skip_space(data, start + 1, closing)
    more = position < closing
    while more:
        key = key_end = position
        if keyed:
            key_end, position = after_key(data, position, closing)
        after, kind, depth = value_end(data, position, closing, brackets)
        if after > closing:
            return count, 0
        out.keys[count], out.hashes[count] = key, hash_bytes(data, key, key_end)
        out.starts[count], out.ends[count], out.kinds[count] = position, after, kind
        position, count, deepest = skip_space(data, after, closing), count + 1, max(depth, deepest)
        more = position < closing
        if more and data[position] != COMMA:
            return count, 0
        position = skip_space(data, position + 1, closing)
    return count, deepest + 1


@kernel
def _split_all(frame: Frame, keyed: bool, brackets: Bytes, out: Members) -> None:
    for index in range(len(frame.starts)):
        start, end, before = frame.starts[index], frame.ends[index], out.bounds[index]
        count, depth = _split_one(frame.data, start, end, keyed, brackets, out, before)
        out.bounds[index + 1], out.depths[index] = count if depth else before, depth


@kernel
def _find_records(data: Bytes, line_end: int, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
    while start < end and (line_end != 0 or data[start] != CLOSE_LIST):
        if data[start] <= SPACE or data[start] == COMMA:
            start += 1
        elif load_up_to_eight(data, start, min(end - start, 3)) == _BOM:
            start += 3
        else:
            after = find_byte(data, start, end, line_end) if line_end else _record_end(data, start, end)
            if after >= end and not final:
                break
            stop = min(max(after, start + 1), end)
            while data[stop - 1] <= SPACE or data[stop - 1] == COMMA:
                stop -= 1
            starts[count], ends[count] = start, stop
            count, start = count + 1, max(after, stop)
    return count


@step
def _escape(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """The code point of the escape that stands here, negative for a bad one, and where it ends."""
    if data[position + 1] != LETTER_U:
        return ESCAPES[data[position + 1]], position + 2
    high = code_unit(data, position, end)
    if not 0xD800 <= high <= 0xDFFF:
        return high, position + 6
    low = code_unit(data, position + 6, end)
    if high < 0xDC00 <= low <= 0xDFFF:
        return 0x10000 + (high - 0xD800 << 10) + low - 0xDC00, position + 12
    return -1, end


@step
def _copy_string(data: Bytes, position: int, end: int, out: Bytes, size: int) -> int:
    """Returns the new size of `out`, or -1."""
    while position < end:
        # A whole block is one fast copy. What it carries too far is overwritten by the next.
        found = bytes_between(data, position, BACKSLASH, BACKSLASH)
        run = min(lowest_bit(found) if found else BLOCK, end - position)
        if position + BLOCK <= end:
            copy_bytes(out, size, data, position, BLOCK)
        else:
            copy_bytes(out, size, data, position, run)
        position, size = position + run, size + run
        if found and position < end:
            point, position = _escape(data, position, end)
            if point < 0:
                return -1
            size = encode(point, out, size)
    return size


@kernel
def _copy_texts(values: Frame, out: Bytes, offsets: Ints, bad: Flags) -> None:
    for index in range(len(values.starts)):
        start, end, size = values.starts[index], values.ends[index], offsets[index]
        if start < end and values.data[start] == QUOTE:
            after = _copy_string(values.data, start + 1, end - 1, out, size)
        else:
            copy_bytes(out, size, values.data, start, end - start)
            after = size + end - start
        offsets[index + 1], bad[index] = max(after, size), after < 0
