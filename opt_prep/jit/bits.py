"""Compiled helpers that search and hash bytes many at a time, without reading past an array's end."""

import numpy as np

from opt_prep.core.arrays import Bytes
from opt_prep.jit.decorators import inlined, step
from opt_prep.jit.intrinsics import compare_block, count_bits, folded_product, load_eight, lowest_bit

BLOCK = 64
ZERO, ONE = np.uint64(0), np.uint64(1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def low_bits(count: int) -> np.uint64:
    """A mask of the lowest `count` bits, for any count."""
    return ~ZERO if count >= 64 else (ONE << np.uint64(max(count, 0))) - ONE


@step
def _compare_near_end(data: Bytes, position: int, low: int, high: int) -> np.uint64:
    bits = ZERO
    for offset in range(len(data) - position):
        if low <= data[position + offset] <= high:
            bits |= ONE << np.uint64(offset)
    return bits


@inlined
def bytes_between(data: Bytes, position: int, low: int, high: int) -> np.uint64:
    """One bit for each of the next 64 bytes: whether it lies in `low..high`."""
    if position + BLOCK <= len(data):
        return compare_block(data, position, low, high)
    return _compare_near_end(data, position, low, high)


@step
def find_byte(data: Bytes, position: int, end: int, byte: int) -> int:
    """Where the byte next stands; `end` when it does not."""
    while position < end:
        found = bytes_between(data, position, byte, byte)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@inlined
def count_code_points(data: Bytes, start: int, end: int) -> int:
    count = end - start
    for position in range(start, end, BLOCK):
        count -= count_bits(bytes_between(data, position, 0x80, 0xBF) & low_bits(end - position))
    return count


@inlined
def load_up_to_eight(data: Bytes, position: int, count: int) -> np.uint64:
    """The next `count` bytes, or the first eight of them, as a little-endian number."""
    if position + 8 <= len(data):
        return load_eight(data, position) & low_bits(8 * count)
    return _load_near_end(data, position, count)


@step
def _load_near_end(data: Bytes, position: int, count: int) -> np.uint64:
    value = ZERO
    for offset in range(min(count, 8)):
        value |= np.uint64(data[position + offset]) << np.uint64(8 * offset)
    return value


@inlined
def mix(value: np.uint64) -> np.uint64:
    """Spread a number's bits. Zero stays zero."""
    return folded_product(value, _GOLDEN)


@inlined
def hash_bytes(data: Bytes, start: int, end: int) -> np.uint64:
    """A word's key. It runs from the last eight bytes to the first, so zero padding changes nothing."""
    key = ZERO
    for position in range(start + (end - start - 1) // 8 * 8, start - 1, -8):
        key = mix(key ^ load_up_to_eight(data, position, end - position))
    return key
