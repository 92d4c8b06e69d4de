"""Compiled reading and writing of code points in valid UTF-8."""

from opt_prep.core.arrays import Bytes
from opt_prep.jit.decorators import inlined, int64, step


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
def previous(data: Bytes, position: int) -> int:
    """Where the character before this position starts."""
    position -= 1
    while position > 0 and data[position] & 0xC0 == 0x80:
        position -= 1
    return position
