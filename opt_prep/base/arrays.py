"""The flat arrays that kernels work on, and how they pass between NumPy and Arrow.

Items that belong together, such as the sentences of one document, stand next to each other in one flat array.
They are a run, and an array of offsets says where each run starts and where the last one ends.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike, NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Indices = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
_Filled = TypeVar("_Filled")

_MOST_RUNS = 16


def offsets_of(lengths: ArrayLike) -> Ints:
    """Return where each run of these lengths starts, and where the last one ends."""
    sizes = np.asarray(lengths, dtype=np.int64)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """Return, for each item, the number of the run that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(firsts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """List the numbers of all the ranges `firsts[i]:ends[i]`. Return each one's range, and the numbers."""
    bounds = offsets_of(np.maximum(ends - firsts, 0))
    which = owners(bounds)
    return which, firsts[which] + np.arange(len(which)) - bounds[which]


def take_runs(values: NDArray[Any], offsets: Ints, runs: Ints) -> NDArray[Any]:
    """Return the items of these runs, end to end. There is at least one run."""
    return np.concatenate([values[offsets[run] : offsets[run + 1]] for run in runs.tolist()])


def with_room(fill: Callable[[int], tuple[_Filled, int]], room: int) -> _Filled:
    """Run a kernel whose number of results is not known. Room for the worst case would be slow to allocate.

    `fill` takes a room, and returns its arrays and how many results there were, whether they fitted or not.
    """
    filled, count = fill(room)
    return filled if count <= room else fill(count)[0]


def read_only(buffer: Any) -> Bytes:
    """View bytes as kernels take them. Numba would compile again for a writable array."""
    data = np.frombuffer(buffer if buffer is not None else b"", np.uint8)
    data.flags.writeable = False
    return data


def numbers(values: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    """A numeric or boolean Arrow array; null where `valid` is false."""
    data = _bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def text(data: Any, offsets: Ints, valid: Flags | None = None, *, large: bool = False) -> pa.Array:
    """An Arrow string array over UTF-8 bytes, which are not copied."""
    kind = pa.large_string() if large else pa.string()
    width = np.int64 if large else np.int32
    if not large and offsets[-1] >= 2**31:
        raise OverflowError("over 2 GB of text in one batch")
    buffers = [_bitmap(valid), pa.py_buffer(offsets.astype(width, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def strings(values: Sequence[str | None], *, large: bool = False) -> pa.Array:
    encoded = [value.encode() if value else b"" for value in values]
    return text(b"".join(encoded), offsets_of(list(map(len, encoded))), present(values), large=large)


def repeated(value: str, count: int) -> pa.Array:
    encoded = value.encode()
    return text(encoded * count, np.arange(count + 1) * len(encoded))


def lists(values: pa.Array, offsets: Ints, valid: Flags | None = None) -> pa.Array:
    """An Arrow array with one list for each run of the values; null where `valid` is false."""
    buffers = [_bitmap(valid), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(offsets) - 1, buffers, children=[values])


def structs(kind: pa.StructType, *children: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(children, fields=list(kind))


def present(values: Sequence[object]) -> Flags:
    """Which of the values are not None."""
    return np.array([value is not None for value in values], np.bool_)


def values_of(array: pa.Array, dtype: DTypeLike) -> NDArray[Any]:
    """A copy of a numeric array's values. What stands at a null is undefined."""
    return _view(array, dtype, len(array)).copy()


def offsets_in(array: pa.Array) -> Ints:
    """The offsets of a string array into its bytes, or of a list array into its `values`."""
    if len(array) == 0:
        return np.zeros(1, np.int64)
    large = pa.types.is_large_string(array.type) or pa.types.is_large_list(array.type)
    return _view(array, np.int64 if large else np.int32, len(array) + 1).astype(np.int64)


def bytes_in(array: pa.Array) -> Bytes:
    """The whole buffer of a string array, into which `offsets_in` points. It is not copied."""
    return read_only(array.buffers()[2])


def content_of(array: pa.Array) -> memoryview:
    """The bytes of a string array's values, end to end."""
    offsets = offsets_in(array)
    return bytes_in(array)[offsets[0] : offsets[-1]].data


def validity(array: pa.Array) -> Flags:
    """Which of the values are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _unpack(array, 0)


def true_in(array: pa.Array) -> Flags:
    """Where a boolean array is true, and not null."""
    return _unpack(array, 1) & validity(array)


def take(values: Any, positions: Ints) -> Any:
    """Of an array or a batch. A few runs are sliced, since Arrow's `take` loads a module that takes 0.1 s."""
    runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1)[:_MOST_RUNS] + 1)
    if not len(positions) or len(runs) > _MOST_RUNS:
        return values.take(numbers(positions))
    join = pa.concat_batches if isinstance(values, pa.RecordBatch) else pa.concat_arrays
    return join([values.slice(run[0], len(run)) for run in runs])


def bytes_held(value: object) -> int:
    """Return the memory of the arrays in some lists, tuples and dicts. Shared memory counts once."""
    sizes: dict[int, int] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, np.ndarray) and isinstance(item.base, np.ndarray):
            waiting.append(item.base)
        elif isinstance(item, np.ndarray):
            sizes[item.ctypes.data] = max(item.nbytes, sizes.get(item.ctypes.data, 0))
        elif isinstance(item, pa.Array):
            waiting += [read_only(buffer) for buffer in item.buffers()]
        elif isinstance(item, list | tuple):
            waiting += item
        elif isinstance(item, dict):
            waiting += item.values()
    return sum(sizes.values())


class SpanSet:
    """The union of spans, which may overlap and come in any order. A span does not hold its end."""

    def __init__(self, starts: Ints, ends: Ints) -> None:
        order = np.argsort(starts)
        reached = np.maximum.accumulate(ends[order])
        # Each span keeps only what the earlier ones have not reached, so none overlap.
        self._starts = np.maximum(starts[order], np.append(starts[order[:1]], reached[:-1]))
        self._sums = offsets_of(reached - self._starts)

    def overlap(self, starts: Ints, ends: Ints) -> Ints:
        """How many places of each of these spans are in the set."""
        return self._count_before(ends) - self._count_before(starts)

    def holds(self, places: Ints) -> Flags:
        return self.overlap(places, places + 1) > 0

    def _count_before(self, places: Ints) -> Ints:
        if not len(self._starts):
            return np.zeros(len(places), np.int64)
        last = np.maximum(np.searchsorted(self._starts, places, "right") - 1, 0)
        counts = self._sums[last] + np.maximum(places - self._starts[last], 0)
        return np.minimum(counts, self._sums[last + 1])


class SparseMatrices(NamedTuple):
    """The sparse matrices of a batch of pairs, in compressed rows, end to end in flat arrays.

    Matrix p has the rows `row_bounds[p]:row_bounds[p + 1]`, and likewise its columns. Row i holds the
    entries `entry_bounds[i]:entry_bounds[i + 1]`, whose `columns` ascend and count from the matrix's first
    column.
    """

    row_bounds: Ints
    column_bounds: Ints
    entry_bounds: Ints
    columns: Indices
    values: Floats


def from_dense(matrices: list[Floats]) -> SparseMatrices:
    """Store every entry of each matrix."""
    heights = np.array([matrix.shape[0] for matrix in matrices], np.int64)
    widths = np.array([matrix.shape[1] for matrix in matrices], np.int64)
    columns = [np.tile(np.arange(matrix.shape[1], dtype=np.uint32), len(matrix)) for matrix in matrices]
    return SparseMatrices(
        offsets_of(heights),
        offsets_of(widths),
        offsets_of(np.repeat(widths, heights)),
        np.concatenate(columns),
        np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float64),
    )


def to_dense(
    matrices: SparseMatrices, pair: int, values: Floats | None = None, background: float = 0.0
) -> Floats:
    """Return one matrix in full. `values` can give other values for the same stored entries."""
    bounds = matrices.entry_bounds[matrices.row_bounds[pair] : matrices.row_bounds[pair + 1] + 1]
    height = len(bounds) - 1
    width = matrices.column_bounds[pair + 1] - matrices.column_bounds[pair]
    entries = slice(bounds[0], bounds[-1])
    if values is None:
        values = matrices.values
    dense = np.full((height, width), background)
    dense[owners(bounds), matrices.columns[entries]] = values[entries]
    return dense


def _unpack(array: pa.Array, buffer: int) -> Flags:
    bits = np.unpackbits(read_only(array.buffers()[buffer]), bitorder="little")
    return bits[array.offset : array.offset + len(array)].astype(np.bool_)


def _view(array: pa.Array, dtype: DTypeLike, count: int) -> NDArray[Any]:
    if count == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, count, array.offset * np.dtype(dtype).itemsize)


def _bitmap(flags: Flags | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
