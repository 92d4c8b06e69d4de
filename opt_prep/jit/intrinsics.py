"""Machine operations that Numba has no Python spelling for. They check no bounds: see `bits`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _INT, _WORD, _WIDE = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.IntType(128)
_BLOCK = ir.VectorType(_BYTE, 64)


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _spread(builder: Any, byte: Any) -> Any:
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
        found = builder.call(
            builder.inttoptr(args[0], stem_type), [state, letters, builder.trunc(args[4], _INT)]
        )
        count = builder.sext(builder.call(builder.inttoptr(args[1], length_type), [state]), _WORD)
        # A null stem means that libstemmer ran out of memory.
        count = builder.select(cgutils.is_null(builder, found), _WORD(0), count)
        return context.make_tuple(builder, result, [found, count])

    return result(types.int64, types.int64, types.int64, word, types.int64), generate
