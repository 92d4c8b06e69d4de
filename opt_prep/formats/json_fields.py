"""A compiled JSON splitter.

Python's parsers hold the GIL, and Arrow's needs one type a column and fails a whole block for one bad row.
This one takes a record apart one level at a time, so values that nobody asks for are only skipped.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Flags, Ints
from opt_prep.formats.framing import Frame
from opt_prep.jit.bits import BLOCK, bytes_between, find_byte, hash_bytes, load_up_to_eight
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import copy_bytes, lowest_bit
from opt_prep.jit.utf8 import encode

# Kinds of value. An absent member, and NaN, are null too.
NULL, BOOLEAN, WHOLE, FRACTION, STRING, LIST, OBJECT, MALFORMED = range(8)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _U = b'"\\,: u'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E = b"-+.09e"
_NULL, _NAN, _TRUE, _FALSE, _BOM = (
    np.uint64(int.from_bytes(word, "little"))
    for word in (b"null", b"NaN", b"true", b"false", b"\xef\xbb\xbf")
)
# What each byte stands for after a backslash, and as a hexadecimal digit; -1 for nothing.
_ESCAPES, _DIGITS = np.full((2, 256), -1, np.int32)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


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
    _split_all(frame, kind == OBJECT, members)
    return Members(*members[:2], *(column[: members.bounds[-1]] for column in members[2:]))


def texts(values: Frame) -> tuple[Bytes, Ints, Flags]:
    """Strings without their escapes, other values as written: bytes, offsets, and which strings are bad."""
    count, size = len(values.starts), int((values.ends - values.starts).sum())
    out, offsets, bad = np.empty(size, np.uint8), np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
    _copy_texts(values, out, offsets, bad)
    return out[: offsets[-1]], offsets, bad


@step
def _skip_space(data: Bytes, position: int, end: int) -> int:
    while position < end and data[position] <= _SPACE:
        position += 1
    return position


@step
def _string_end(data: Bytes, start: int, end: int) -> int:
    """From an opening quote to just after the closing one; beyond `end` when there is none."""
    position = start
    while True:
        position = before = find_byte(data, position + 1, end, _QUOTE)
        while data[before - 1] == _BACKSLASH:
            before -= 1
        if position >= end or (position - before) % 2 == 0:
            return position + 1


@step
def _value_end(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """Where the value that starts here ends (beyond `end` when it does not), and how deep it is nested."""
    depth = deepest = 0
    while position < end:
        byte = data[position]
        closes = byte == _CLOSE_LIST or byte == _CLOSE_OBJECT
        if depth == 0 and (closes or byte == _COMMA or byte <= _SPACE):
            return position, deepest
        position = _string_end(data, position, end) if byte == _QUOTE else position + 1
        depth += (byte == _OPEN_LIST or byte == _OPEN_OBJECT) - closes
        deepest = max(depth, deepest)
        if depth == 0 and (closes or byte == _QUOTE):
            return position, deepest
    return end + 1, deepest


@step
def _kind_of(data: Bytes, start: int, end: int) -> int:
    first, last = data[start], data[end - 1]
    if first == _QUOTE:
        return STRING
    if first == _OPEN_LIST or first == _OPEN_OBJECT:
        # In ASCII a closing bracket stands two places after its opening one.
        return MALFORMED if last != first + 2 else LIST if first == _OPEN_LIST else OBJECT
    word = load_up_to_eight(data, start, end - start)
    if word == _NULL or word == _NAN:
        return NULL
    if word == _TRUE or word == _FALSE:
        return BOOLEAN
    kind = WHOLE
    for position in range(start + (first == _MINUS), end):
        byte = data[position]
        if byte == _POINT or byte | 32 == _E or byte == _MINUS or byte == _PLUS:
            kind = FRACTION
        elif not _ZERO <= byte <= _NINE:
            return MALFORMED
    return kind if _ZERO <= last <= _NINE else MALFORMED


@step
def _split_one(data: Bytes, start: int, end: int, keyed: bool, out: Members, count: int) -> tuple[int, int]:
    """Append one container's members. Returns the new count and the depth, which is 0 for a fault."""
    opening = _OPEN_OBJECT if keyed else _OPEN_LIST
    if end - start < 2 or data[start] != opening or data[end - 1] != opening + 2:
        return count, 0
    position, deepest = _skip_space(data, start + 1, end), 0
    while position < end - 1:
        if keyed:
            after = _string_end(data, position, end) if data[position] == _QUOTE else end
            colon = _skip_space(data, after, end)
            if colon >= end or data[colon] != _COLON:
                return count, 0
            out.keys[count], out.hashes[count] = position, hash_bytes(data, position, after)
            position = _skip_space(data, colon + 1, end)
        after, depth = _value_end(data, position, end)
        kind = _kind_of(data, position, after) if position < after < end else MALFORMED
        if kind == MALFORMED:
            return count, 0
        out.starts[count], out.ends[count], out.kinds[count] = position, after, kind
        position, count, deepest = _skip_space(data, after, end), count + 1, max(depth, deepest)
        if position < end - 1:
            if data[position] != _COMMA:
                return count, 0
            position = _skip_space(data, position + 1, end)
    return count, deepest + 1


@kernel
def _split_all(frame: Frame, keyed: bool, out: Members) -> None:
    for index in range(len(frame.starts)):
        before = out.bounds[index]
        count, depth = _split_one(frame.data, frame.starts[index], frame.ends[index], keyed, out, before)
        out.bounds[index + 1], out.depths[index] = count if depth else before, depth


@kernel
def _find_records(data: Bytes, line_end: int, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
    while start < end and (line_end != 0 or data[start] != _CLOSE_LIST):
        if data[start] <= _SPACE or data[start] == _COMMA:
            start += 1
        elif load_up_to_eight(data, start, min(end - start, 3)) == _BOM:
            start += 3
        else:
            after = find_byte(data, start, end, line_end) if line_end else _value_end(data, start, end)[0]
            if after >= end and not final:
                break
            stop = min(max(after, start + 1), end)
            while data[stop - 1] <= _SPACE or data[stop - 1] == _COMMA:
                stop -= 1
            starts[count], ends[count] = start, stop
            count, start = count + 1, max(after, stop)
    return count


@inlined
def _code_unit(data: Bytes, position: int, end: int) -> int:
    """The value of the `\\uXXXX` that stands here, or a negative number."""
    if position + 6 > end or data[position] != _BACKSLASH or data[position + 1] != _U:
        return -1
    value = 0
    for offset in range(2, 6):
        value = value << 4 | _DIGITS[data[position + offset]]
    return value


@step
def _escape(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """The code point of the escape that stands here, negative for a bad one, and where it ends."""
    if data[position + 1] != _U:
        return _ESCAPES[data[position + 1]], position + 2
    high = _code_unit(data, position, end)
    if not 0xD800 <= high <= 0xDFFF:
        return high, position + 6
    low = _code_unit(data, position + 6, end)
    if high < 0xDC00 <= low <= 0xDFFF:
        return 0x10000 + (high - 0xD800 << 10) + low - 0xDC00, position + 12
    return -1, end


@step
def _copy_string(data: Bytes, position: int, end: int, out: Bytes, size: int) -> int:
    """Returns the new size of `out`, or -1."""
    while position < end:
        # A whole block is one fast copy. What it carries too far is overwritten by the next.
        found = bytes_between(data, position, _BACKSLASH, _BACKSLASH)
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
        if start < end and values.data[start] == _QUOTE:
            after = _copy_string(values.data, start + 1, end - 1, out, size)
        else:
            copy_bytes(out, size, values.data, start, end - start)
            after = size + end - start
        offsets[index + 1], bad[index] = max(after, size), after < 0
