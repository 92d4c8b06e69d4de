"""Compiled reading of one line: where it ends, and what its first and last characters say."""

from typing import NamedTuple

from opt_prep.core.arrays import Bytes
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, find_byte, low_bits
from opt_prep.jit.decorators import inlined
from opt_prep.jit.intrinsics import lowest_bit
from opt_prep.jit.utf8 import decode, previous
from opt_prep.text.characters import CLOSER, FULL_STOP, STOP
from opt_prep.text.spans import count_line_ends, kind_at, skip_spaces, trim_spaces

_TAB, _LINE_FEED, _RETURN, _SPACE, _HASH, _BAR, _DOT, _OPEN, _CLOSE = b"\t\n\r #|.()"
_BULLETS = tuple(map(ord, "-*+–—◦▪●○■‣·"))


class Line(NamedTuple):
    """A line is `start:end`, without its spaces. The next begins at `rest`."""

    start: int
    end: int
    rest: int
    ends_paragraph: bool


@inlined
def read_line(data: Bytes, start: int, position: int, end: int, kinds: Bytes) -> Line:
    """The search for its end begins at `position`."""
    while position < end:
        found = bytes_between(data, position, _LINE_FEED, _RETURN)
        if found:
            position += lowest_bit(found)
            break
        position += BLOCK
    position = min(position, end)
    if position + 1 < end and data[position - 1] > _SPACE and _SPACE < data[position + 1] < 0x7F:
        return Line(start, position, position + 1, False)
    rest = skip_spaces(data, position, end, kinds)
    return Line(
        start,
        trim_spaces(data, start, position, kinds),
        rest,
        rest == end or count_line_ends(data, position, rest) > 1,
    )


@inlined
def ends_in_stop(data: Bytes, line: Line, kinds: Bytes) -> bool:
    last = previous(data, line.end)
    while last > max(line.start, line.end - 8) and kind_at(data, last, kinds)[0] == CLOSER:
        last = previous(data, last)
    kind = kind_at(data, last, kinds)[0]
    return kind == STOP or kind == FULL_STOP


@inlined
def is_item(data: Bytes, start: int, end: int) -> bool:
    """Whether a bullet, or a number such as `2.`, `b)` or `(iv)`, begins this line."""
    point, after = decode(data, start)
    if point not in _BULLETS:
        first = after = start + (point == _OPEN)
        while after < min(end, first + 3) and (48 <= data[after] <= 57 or 97 <= data[after] <= 122):
            after += 1
        if (
            after == first
            or after == end
            or not (data[after] == _CLOSE or (data[after] == _DOT and data[first] <= 57))
        ):
            return False
        if data[first] > 57 and after > first + 1 and point != _OPEN:
            return False
        after += 1
    return after < end and (data[after] == _SPACE or data[after] == _TAB)


@inlined
def is_marked(data: Bytes, start: int, end: int) -> bool:
    """Whether a line begins as a heading or a table's row does in Markdown."""
    if data[start] == _HASH:
        return start + 1 < end and (data[start + 1] == _HASH or data[start + 1] == _SPACE)
    return data[start] == _BAR


@inlined
def is_tabbed_row(data: Bytes, line: Line, end: int, kinds: Bytes) -> bool:
    """Whether it and the next line both have cells between tabs."""
    if find_byte(data, line.start, line.end, _TAB) == line.end:
        return False
    following = read_line(data, line.rest, line.rest, end, kinds)
    return find_byte(data, following.start, following.end, _TAB) < following.end


@inlined
def has_inner_stop(data: Bytes, line: Line, kinds: Bytes) -> bool:
    """Whether a sentence seems to end before the line does."""
    for position in range(line.start, line.end, BLOCK - 1):
        found = (
            bytes_between(data, position, _DOT, _DOT) & bytes_between(data, position, _SPACE, _SPACE) >> ONE
        )
        if found & low_bits(line.end - 1 - position):
            return True
        found = bytes_between(data, position, 0xE0, 0xE3) & low_bits(line.end - 4 - position)
        while found:
            if kind_at(data, position + lowest_bit(found), kinds)[0] == FULL_STOP:
                return True
            found &= found - ONE
    return False
