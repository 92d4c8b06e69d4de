"""The marks by which the CDA benchmark labels sentences inside its texts."""

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.base.bits import BLOCK, bytes_between, count_bits, count_code_points, find_byte
from opt_prep.base.kernels import kernel
from opt_prep.base.schema import SPAN

# In the CDA benchmark, this byte labels the sentence of the next visible character.
_MARK = 1
_SPACE = ord(" ")


def take_marks(texts: pa.Array, positive: Flags) -> tuple[pa.Array, pa.Array]:
    """Take the CDA benchmark's marks out of texts.

    The result is the texts with a space for each mark, and for each `positive` text a list of empty spans
    at its marks, in code points.
    """
    offsets = arrays.offsets_in(texts)
    data = arrays.bytes_in(texts)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    places = np.empty(_count_marks(data), np.int32)
    bounds = np.zeros(len(offsets), np.int64)
    if len(places):
        data = data.copy()
        _take_marks(data, offsets, positive, places, bounds)
    marks = arrays.numbers(places[: bounds[-1]].copy())
    spans = arrays.lists(arrays.structs(SPAN, marks, marks), bounds, np.diff(bounds) > 0)
    return arrays.text(data, offsets, large=True), spans


@kernel
def _count_marks(data: Bytes) -> int:
    count = 0
    for position in range(0, len(data), BLOCK):
        count += count_bits(bytes_between(data, position, _MARK, _MARK))
    return count


@kernel
def _take_marks(data: Bytes, offsets: Ints, positive: Flags, places: np.ndarray, bounds: Ints) -> None:
    count = 0
    for document in range(len(offsets) - 1):
        # `place` is the number of code points before the byte `counted`.
        counted = offsets[document]
        place = 0
        end = offsets[document + 1]
        mark = find_byte(data, counted, end, _MARK)
        while mark < end:
            data[mark] = _SPACE
            if positive[document]:
                place += count_code_points(data, counted, mark)
                places[count] = place
                counted = mark
                count += 1
            mark = find_byte(data, mark, end, _MARK)
        bounds[document + 1] = count
