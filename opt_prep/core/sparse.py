"""The sparse matrices of a batch, side by side in flat arrays."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Indices, Ints, offsets_of


class SparseMatrices(NamedTuple):
    """One compressed-row matrix a pair. A stored entry is a link.

    Matrix p has the rows `row_bounds[p]:row_bounds[p + 1]`, and likewise its columns. Row i holds the links
    `link_bounds[i]:link_bounds[i + 1]`, whose `columns` ascend and count from the matrix's first column.
    """

    row_bounds: Ints
    column_bounds: Ints
    link_bounds: Ints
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
    """One matrix in full, from its own values or from others that follow its links."""
    bounds = matrices.link_bounds[matrices.row_bounds[pair] : matrices.row_bounds[pair + 1] + 1]
    height, width = len(bounds) - 1, matrices.column_bounds[pair + 1] - matrices.column_bounds[pair]
    links = slice(bounds[0], bounds[-1])
    dense = np.full((height, width), background)
    rows = np.repeat(np.arange(height), np.diff(bounds))
    dense[rows, matrices.columns[links]] = (matrices.values if values is None else values)[links]
    return dense
