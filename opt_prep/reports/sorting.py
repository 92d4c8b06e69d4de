"""A stable sort of more lines than memory holds. Only their keys and lengths stay in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.storage.content import fill
from opt_prep.storage.temporary import SpillFile

_BLOCK_BYTES = 16 << 20


class Run(NamedTuple):
    """Lines that are in order among themselves."""

    keys: Floats
    lines: pa.Array


def highest_first(keys: Floats, top: int | None = None) -> Ints:
    """Ties keep their order, and NaN comes last."""
    return np.argsort(-keys, kind="stable")[: top and min(top, len(keys))]


def merged(runs: Iterable[Run], top: int | None) -> Iterator[pa.Array]:
    """The first `top` lines of all runs, in blocks."""
    with SpillFile() as spill:
        keys, sizes = [np.empty(0)], [np.empty(0, np.int64)]
        for run in runs:
            keys.append(run.keys)
            sizes.append(np.diff(arrays.offsets_in(run.lines)))
            spill.write(arrays.content_of(run.lines))
        order, offsets = highest_first(np.concatenate(keys), top), arrays.offsets_of(np.concatenate(sizes))
        blocks = np.cumsum(offsets[order + 1] - offsets[order]) // _BLOCK_BYTES
        for wanted in filter(len, np.split(order, np.flatnonzero(np.diff(blocks)) + 1)):
            yield _read_lines(spill, offsets, wanted)


def _read_lines(spill: SpillFile, offsets: Ints, wanted: Ints) -> pa.Array:
    """Those from one run lie together, so each run takes one read."""
    stored, places = np.unique(wanted, return_inverse=True)
    bounds = arrays.offsets_of(offsets[stored + 1] - offsets[stored])
    data = np.empty(bounds[-1], np.uint8)
    firsts = np.flatnonzero(np.diff(stored, prepend=-2) != 1).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(stored)], strict=True):
        spill.seek(int(offsets[stored[first]]))
        fill(spill, data[bounds[first] : bounds[end]].data)
    return arrays.text(data, bounds, large=True).take(arrays.numbers(places))
