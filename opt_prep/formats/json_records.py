"""Where the records of a JSON file begin and end, by line or by brackets alone.

A parser would need a whole array in memory, and would fail all of it for one bad record.
"""

import numpy as np

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.formats.text_file import Frame
from opt_prep.jit.bits import find_byte, load_up_to_eight
from opt_prep.jit.decorators import kernel, step

_QUOTE, _BACKSLASH, _COMMA, _SPACE = b'"\\, '
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_BOM = np.uint64(int.from_bytes(b"\xef\xbb\xbf", "little"))


def find_records(data: Bytes, line_end: int, final: bool) -> tuple[Ints, Ints]:
    """Lines that are not blank; or with a `line_end` of 0, the values up to the end of the enclosing list."""
    starts, ends = np.empty((2, len(data) + 1), np.int64)
    count = _find_records(data, line_end, final, starts, ends)
    return starts[:count].copy(), ends[:count].copy()


def depths(frame: Frame) -> Ints:
    """How deep each record is nested."""
    found = np.empty(len(frame.starts), np.int64)
    _find_depths(frame, found)
    return found


@step
def _after_quotes(data: Bytes, start: int, end: int) -> int:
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
    """Where the value that starts here ends, and how deep it is nested."""
    depth = deepest = 0
    while position < end:
        byte = data[position]
        closes = byte == _CLOSE_LIST or byte == _CLOSE_OBJECT
        if depth == 0 and (closes or byte == _COMMA or byte <= _SPACE):
            return position, deepest
        position = _after_quotes(data, position, end) if byte == _QUOTE else position + 1
        depth += (byte == _OPEN_LIST or byte == _OPEN_OBJECT) - closes
        deepest = max(depth, deepest)
        if depth == 0 and (closes or byte == _QUOTE):
            return position, deepest
    return end + 1, deepest


@kernel
def _find_depths(frame: Frame, found: Ints) -> None:
    for index in range(len(found)):
        found[index] = _value_end(frame.data, frame.starts[index], frame.ends[index])[1]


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
