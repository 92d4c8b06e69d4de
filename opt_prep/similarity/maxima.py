"""Each sentence's best similarity."""

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import kernel


def best_similarities(matrices: SparseMatrices) -> tuple[Floats, Floats]:
    """The largest entry of each row and of each column, and at least 0."""
    rows, columns = np.zeros(matrices.row_bounds[-1]), np.zeros(matrices.column_bounds[-1])
    _take_maxima(matrices, rows, columns)
    return rows, columns


@kernel
def _take_maxima(matrices: SparseMatrices, rows: Floats, columns: Floats) -> None:
    for pair in range(len(matrices.row_bounds) - 1):
        own_columns = columns[matrices.column_bounds[pair] :]
        for row in range(matrices.row_bounds[pair], matrices.row_bounds[pair + 1]):
            best = 0.0
            for link in range(np.uint64(matrices.link_bounds[row]), np.uint64(matrices.link_bounds[row + 1])):
                value, column = matrices.values[link], matrices.columns[link]
                best = max(best, value)
                own_columns[column] = max(own_columns[column], value)
            rows[row] = best
