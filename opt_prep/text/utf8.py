"""Compiled steps over valid UTF-8."""

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.bits import count_code_points
from opt_prep.core.compiled import inlined, int64, kernel, step
from opt_prep.text.characters import OTHER, SPACE


@step
def _decode_wide(data: Bytes, position: int) -> tuple[int, int]:
    lead = int64(data[position])
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead & (0x7F >> size)
    after = min(position + size, len(data))
    for index in range(position + 1, after):
        point = point << 6 | data[index] & 0x3F
    return point, after


@inlined
def decode(data: Bytes, position: int) -> tuple[int, int]:
    """The code point that starts here, and where the next one starts."""
    if data[position] < 0x80:
        return int64(data[position]), position + 1
    return _decode_wide(data, position)


@step
def encode(point: int, out: Bytes, position: int) -> int:
    """Write a code point, and return where the next one goes."""
    if point < 0x80:
        out[position] = point
        return position + 1
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    out[position] = (0xF00 >> size & 0xF0) | point >> 6 * (size - 1)
    for offset in range(1, size):
        out[position + offset] = 0x80 | point >> 6 * (size - 1 - offset) & 0x3F
    return position + size


@inlined
def kind_at(data: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """The kind of the character that starts here, and where the next one starts."""
    point, after = decode(data, position)
    return (int64(kinds[point]) if point < len(kinds) else OTHER), after


@inlined
def previous(data: Bytes, position: int) -> int:
    """Where the character before this position starts."""
    position -= 1
    while position > 0 and data[position] & 0xC0 == 0x80:
        position -= 1
    return position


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
