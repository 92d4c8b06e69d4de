"""The CDA benchmark's `\\x01` marks, each of which labels the sentence of the next visible character."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Flags, Ints
from opt_prep.core.schema import SPAN
from opt_prep.jit.bits import count_code_points, find_byte
from opt_prep.jit.decorators import kernel

_MARK, _SPACE = 1, 32


def take_marks(texts: pa.Array, positive: Flags) -> tuple[pa.Array, pa.Array]:
    """The texts with spaces for marks, and the marks of positive pairs as empty passages."""
    offsets = arrays.offsets_in(texts)
    data, offsets = arrays.bytes_in(texts)[offsets[0] : offsets[-1]].copy(), offsets - offsets[0]
    places, bounds = np.empty(len(data), np.int32), np.zeros(len(offsets), np.int64)
    _take_marks(data, offsets, positive, places, bounds)
    found = arrays.numbers(places[: bounds[-1]].copy())
    passages = arrays.lists(arrays.structs(SPAN, found, found), bounds, np.diff(bounds) > 0)
    return arrays.text(data, offsets, large=True), passages


@kernel
def _take_marks(data: Bytes, offsets: Ints, positive: Flags, places: np.ndarray, bounds: Ints) -> None:
    count = 0
    for document in range(len(offsets) - 1):
        counted, place, end = offsets[document], 0, offsets[document + 1]
        mark = find_byte(data, counted, end, _MARK)
        while mark < end:
            data[mark] = _SPACE
            if positive[document]:
                place += count_code_points(data, counted, mark)
                places[count], counted = place, mark
                count += 1
            mark = find_byte(data, mark, end, _MARK)
        bounds[document + 1] = count
