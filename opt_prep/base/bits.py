"""Compiled work on bytes: searching, hashing and decoding them, many at a time.

The functions marked `@intrinsic` are machine operations that Numba has no spelling for. They check no bounds.
The steps that follow them never read past the end of an array.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opt_prep.base.arrays import Bytes
from opt_prep.base.kernels import inlined, int64, step

# How many bytes one comparison looks at.
BLOCK = 64
ZERO = np.uint64(0)
ONE = np.uint64(1)
# 2**64 divided by the golden ratio, the usual multiplier for hashing.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# LLVM's types.
_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_WORD = ir.IntType(64)
_WIDE = ir.IntType(128)
_BLOCK = ir.VectorType(_BYTE, 64)


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _spread(builder: Any, byte: Any) -> Any:
    """Fill a block with copies of one byte."""
    first = builder.insert_element(_BLOCK(None), byte, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, 64)(None))


@intrinsic
def load_eight(_: Any, data: Any, position: Any) -> Any:
    """Eight bytes as one little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(builder, _address(context, builder, signature.args[0], *args), _WORD)

    return types.uint64(data, types.int64), generate


@intrinsic
def compare_block(_: Any, data: Any, position: Any, low: Any, high: Any) -> Any:
    """One bit for each of 64 bytes: whether it lies in `low..high`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = _load(builder, _address(context, builder, signature.args[0], *args[:2]), _BLOCK)
        shifted = builder.sub(block, _spread(builder, args[2]))
        inside = builder.icmp_unsigned("<=", shifted, _spread(builder, builder.sub(args[3], args[2])))
        return builder.bitcast(inside, _WORD)

    return types.uint64(data, types.int64, types.uint8, types.uint8), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing an element, counted through the flattened array, into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature.args[0], *args), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.uint64), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 when there is none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate


@intrinsic
def folded_product(_: Any, left: Any, right: Any) -> Any:
    """The two halves of a 128-bit product, combined by exclusive or."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _WIDE), builder.zext(args[1], _WIDE))
        return builder.trunc(builder.xor(product, builder.lshr(product, _WIDE(64))), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def copy_bytes(_: Any, out: Any, at: Any, data: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        destination = _address(context, builder, signature.args[0], *args[:2])
        origin = _address(context, builder, signature.args[2], *args[2:4])
        cgutils.raw_memmove(builder, destination, origin, args[4], 1)

    return types.void(out, types.int64, data, types.int64, types.int64), generate


@intrinsic
def call_stemmer(_: Any, stem: Any, length: Any, stemmer: Any, word: Any, size: Any) -> Any:
    """Call libstemmer's `sb_stemmer_stem` and `sb_stemmer_length` by address: (the stem, its length)."""
    result = types.Tuple((types.CPointer(types.uint8), types.int64))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _BYTE.as_pointer()
        stem_type = ir.FunctionType(pointer, [pointer, pointer, _INT]).as_pointer()
        length_type = ir.FunctionType(_INT, [pointer]).as_pointer()
        state = builder.inttoptr(args[2], pointer)
        letters = _address(context, builder, signature.args[3], args[3], _WORD(0))
        stemmed = builder.call(
            builder.inttoptr(args[0], stem_type), [state, letters, builder.trunc(args[4], _INT)]
        )
        count = builder.sext(builder.call(builder.inttoptr(args[1], length_type), [state]), _WORD)
        # A null stem means that libstemmer ran out of memory.
        count = builder.select(cgutils.is_null(builder, stemmed), _WORD(0), count)
        return context.make_tuple(builder, result, [stemmed, count])

    return result(types.int64, types.int64, types.int64, word, types.int64), generate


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
        matches = bytes_between(data, position, byte, byte)
        if matches:
            return min(position + lowest_bit(matches), end)
        position += BLOCK
    return end


@inlined
def count_code_points(data: Bytes, start: int, end: int) -> int:
    """Count all bytes but those that continue a character of UTF-8."""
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
    """Read valid UTF-8: the code point that starts here, and where the next one starts."""
    if data[position] < 0x80:
        return int64(data[position]), position + 1
    return _decode_wide(data, position)


@step
def encode(point: int, out: Bytes, position: int) -> int:
    """Write a code point as UTF-8, and return where the next one goes."""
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
