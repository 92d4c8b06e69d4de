"""Nearest neighbours by cosine among many vectors of int8.

K-means divides the vectors into *cells*. A query is compared only with the cells whose centres are nearest,
by matrix products. Those are sums of small whole numbers, so every machine finds the same neighbours.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Floats, Ints, offsets_of
from opt_prep.base.kernels import kernel
from opt_prep.matching.models import Vectors

SmallVectors = NDArray[np.int8]

# A query meets about so many vectors. Up to that number they are one cell, and the search is exact.
COMPARED = 8192
# Only near-equal vectors fill a cell beyond this. Its rest is passed over, or the work would be quadratic.
_LARGEST_CELL = 2 * COMPARED
# The number of cells is this times the square root of that of the vectors.
_CELLS_A_ROOT = 2
_SAMPLES_A_CELL = 24
_ROUNDS = 6
_QUERIES_AT_ONCE = 512


class Near(NamedTuple):
    """`numbers[query, n]` is a query's nth nearest neighbour. A place that none fills has the cosine -1."""

    numbers: Ints
    cosines: Floats


class VectorCells(NamedTuple):
    """Cell c holds `vectors[bounds[c]:bounds[c + 1]]`. They are known to the caller by their `numbers`."""

    centres: SmallVectors
    bounds: Ints
    numbers: Ints
    vectors: SmallVectors

    @classmethod
    def of(cls, numbers: Ints, vectors: SmallVectors) -> Self:
        if len(vectors) <= COMPARED:
            return cls(vectors[:1], np.array([0, len(vectors)]), numbers, vectors)
        centres = _centres(vectors, round(_CELLS_A_ROOT * math.sqrt(len(vectors))))
        order, bounds = _grouped(_nearest_centres(vectors, centres, 1).ravel(), len(centres))
        return cls(centres, bounds, numbers[order], vectors[order])

    def nearest(self, queries: SmallVectors, count: int) -> Near:
        """Return the nearest vectors of each query, from the nearest on."""
        near = _nothing_near(len(queries), count)
        if len(self.vectors) and len(queries):
            visits = min(math.ceil(len(self.centres) * COMPARED / len(self.vectors)), len(self.centres))
            visited = _nearest_centres(queries, self.centres, visits)
            order, visit_bounds = _grouped(visited.ravel(), len(self.centres))
            floats = queries.astype(np.float32)
            for cell in np.flatnonzero(np.diff(visit_bounds)).tolist():
                visitors = order[visit_bounds[cell] : visit_bounds[cell + 1]] // visits
                first = self.bounds[cell]
                members = slice(first, min(self.bounds[cell + 1], first + _LARGEST_CELL))
                _compare(floats, visitors, self.vectors[members], self.numbers[members], near)
        cosines = near.cosines * _inverse_lengths(queries.astype(np.float32))[:, None]
        return Near(near.numbers, cosines.clip(-1, 1))


def as_small(vectors: Vectors) -> SmallVectors:
    """Scale each vector to fill int8, which changes no cosine."""
    return np.rint(vectors * (127 / np.abs(vectors).max(axis=1, initial=1e-9))[:, None]).astype(np.int8)


def _centres(vectors: SmallVectors, count: int) -> SmallVectors:
    """Run k-means on an even sample."""
    sample = vectors[:: max(len(vectors) // (count * _SAMPLES_A_CELL), 1)]
    centres = sample[np.arange(count) * len(sample) // count]
    for _ in range(_ROUNDS):
        order, bounds = _grouped(_nearest_centres(sample, centres, 1).ravel(), count)
        filled = np.flatnonzero(np.diff(bounds))
        sums = np.add.reduceat(sample[order], bounds[filled], dtype=np.int32)
        centres[filled] = as_small(sums.astype(np.float32))
    return centres


def _nearest_centres(queries: SmallVectors, centres: SmallVectors, count: int) -> Ints:
    near = _nothing_near(len(queries), count)
    _compare(queries, np.arange(len(queries)), centres, np.arange(len(centres)), near)
    return near.numbers


def _grouped(cells: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the order that sorts items by their cells, and the bounds of the cells in it."""
    return np.argsort(cells, kind="stable"), offsets_of(np.bincount(cells, minlength=count))


def _nothing_near(queries: int, count: int) -> Near:
    return Near(np.zeros((queries, count), np.int64), np.full((queries, count), -np.inf))


def _inverse_lengths(vectors: Vectors) -> Floats:
    squares = np.einsum("ij,ij->i", vectors, vectors).astype(np.float64)
    return 1 / np.sqrt(squares.clip(1))


def _compare(
    queries: Vectors | SmallVectors, chosen: Ints, vectors: SmallVectors, numbers: Ints, near: Near
) -> None:
    """Offer these vectors to the chosen queries. The cosines are not yet divided by a query's length."""
    floats = vectors.astype(np.float32)
    scales = _inverse_lengths(floats)
    for first in range(0, len(chosen), _QUERIES_AT_ONCE):
        rows = chosen[first : first + _QUERIES_AT_ONCE]
        products = queries[rows].astype(np.float32, copy=False) @ floats.T
        # A copy is writable, whether or not `numbers` came from a file, and so one compiled kernel serves.
        _keep_nearest(products, scales, rows, numbers.copy(), near)


@kernel
def _keep_nearest(products: Vectors, scales: Floats, queries: Ints, numbers: Ints, near: Near) -> None:
    """Insert each product that beats a query's last neighbour. Of equal ones, the earlier stays ahead."""
    last = near.cosines.shape[1] - 1
    for row, query in enumerate(queries):
        cosines = near.cosines[query]
        neighbours = near.numbers[query]
        least = cosines[last]
        for column in range(len(numbers)):
            cosine = products[row, column] * scales[column]
            if cosine > least:
                place = last
                while place > 0 and cosines[place - 1] < cosine:
                    cosines[place] = cosines[place - 1]
                    neighbours[place] = neighbours[place - 1]
                    place -= 1
                cosines[place] = cosine
                neighbours[place] = numbers[column]
                least = cosines[last]
