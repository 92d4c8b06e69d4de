"""Each sentence's best similarity."""

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.blocks import Blocks
from opt_prep.jit.decorators import kernel


def best_similarities(blocks: Blocks) -> tuple[Floats, Floats]:
    """The largest entry of each row and of each column, and at least 0."""
    rows, columns = np.zeros(blocks.row_bounds[-1]), np.zeros(blocks.column_bounds[-1])
    _take_maxima(blocks, rows, columns)
    return rows, columns


@kernel
def _take_maxima(blocks: Blocks, rows: Floats, columns: Floats) -> None:
    for pair in range(len(blocks.row_bounds) - 1):
        own_columns = columns[blocks.column_bounds[pair] :]
        for row in range(blocks.row_bounds[pair], blocks.row_bounds[pair + 1]):
            best = 0.0
            for link in range(np.uint64(blocks.link_bounds[row]), np.uint64(blocks.link_bounds[row + 1])):
                value, column = blocks.values[link], blocks.columns[link]
                best = max(best, value)
                own_columns[column] = max(own_columns[column], value)
            rows[row] = best
