"""Compiled steps along a span of text, by the kinds of its characters."""

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import count_code_points
from opt_prep.jit.decorators import inlined, int64, kernel
from opt_prep.jit.utf8 import decode, previous
from opt_prep.text.characters import INVISIBLE_PLANE, MARK, OTHER, SPACE


@inlined
def kind_at(data: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """The kind of the character that starts here, and where the next one starts."""
    point, after = decode(data, position)
    return (
        int64(kinds[point]) if point < len(kinds) else MARK if point >> 16 == INVISIBLE_PLANE else OTHER
    ), after


@inlined
def skip_spaces(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != SPACE:
            break
        position = after
    return position


@inlined
def trim_spaces(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """The end of a span without its trailing spaces."""
    while end > start and kind_at(data, previous(data, end), kinds)[0] == SPACE:
        end = previous(data, end)
    return end


@inlined
def count_line_ends(data: Bytes, start: int, end: int) -> int:
    """LF, CRLF and CR each count once."""
    count = 0
    for index in range(start, end):
        lone_return = data[index] == 13 and (index + 1 == end or data[index + 1] != 10)
        count += data[index] == 10 or lone_return
    return count


@kernel
def to_code_points(data: Bytes, origins: Ints, bounds: Ints, starts: Ints, ends: Ints) -> None:
    """Turn each document's ascending byte spans into code points from the document's start, in place."""
    for document in range(len(bounds) - 1):
        position, count = origins[document], 0
        for span in range(bounds[document], bounds[document + 1]):
            start, end = starts[span], ends[span]
            starts[span] = count + count_code_points(data, position, start)
            count = starts[span] + count_code_points(data, start, end)
            ends[span] = count
            position = end
