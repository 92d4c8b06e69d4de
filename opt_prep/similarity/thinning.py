"""The strongest links of one pair in which nearly all sentences are alike, such as two logs."""

from functools import partial

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.similarity.inverted_index import Overlap, RowScratch, compare_row, invert, run, store_row

# A row keeps its best link in each lane. Neighbouring columns lie in different lanes.
LANES = 32


def thinned_links(overlap: Overlap) -> SparseMatrices:
    """Every sentence of both sides keeps its best link, so scores and coverages stay exact."""
    height, width = overlap.rows.bounds[1], overlap.columns.bounds[1]
    room = LANES * (height + width)
    while True:
        matrices = run(overlap, room, partial(_link_thinly, overlap, np.zeros(width)))
        if matrices.link_bounds[-1] <= room:
            return matrices
        room = matrices.link_bounds[-1]


@inlined
def _thin_lane(scratch: RowScratch, column_bests: Floats, first: int, lane: int) -> None:
    """Keep the lane's best link, the next from `first` on among equals, and each column's best so far."""
    width, best, most = len(column_bests), -1, 0.0
    for place in range(first + lane, first + width, LANES):
        column = place if place < width else place - width
        if scratch.linked[column]:
            value = scratch.values[column]
            if value > most:
                best, most = column, value
            scratch.linked[column] = value > column_bests[column]
            column_bests[column] = max(value, column_bests[column])
    if best >= 0:
        scratch.linked[best] = 1


@kernel
def _link_thinly(
    overlap: Overlap, column_bests: Floats, scratch: RowScratch, matrices: SparseMatrices
) -> None:
    height, width, count = overlap.rows.bounds[1], len(column_bests), 0
    invert(overlap.columns, 0, 0, overlap.term_bounds[1], scratch)
    for row in range(height):
        compare_row(overlap, 0, row, overlap.column_norms, scratch)
        # Starting at the diagonal spreads the links of equal sentences over all columns.
        for lane in range(LANES):
            _thin_lane(scratch, column_bests, row * width // height, lane)
        count = store_row(scratch, width, matrices, count)
        matrices.link_bounds[row + 1] = count
