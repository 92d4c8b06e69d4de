"""Runs of sentences that match in order, by local alignment (Smith and Waterman 1981), and what they show."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.similarity.vector_cache import Vectors

# A sentence of so many tokens weighs 1, and none more than this.
_USUAL_TOKENS, _MOST_WEIGHT = 20, 1.5
# The second part of a split sentence, or a sentence that is passed over, pays so much more toll.
_SIDE_TOLL = 0.05
# A run ends once it has lost this much since its best point.
_PATIENCE = 0.5
# In the end the toll rises to this share of the run's mean, so that a close rewrite gets close edges.
_FINAL_TOLL = 0.35
_LEAST_GAIN = 0.1
# The parts of a cell of the alignment.
_GAIN, _TOP, _LEFT, _PEAK = range(4)


class SentenceRuns(NamedTuple):
    """`blocks[run]` is its first row, the one after its last, and the same for columns."""

    blocks: Ints
    gains: Floats
    # `bests[run, m]`: in matrix m, the mean of each sentence's best match within the block.
    # `rests[run, m]`: the mean of the block's other entries.
    bests: Floats
    rests: Floats


class _Lattice(NamedTuple):
    values: Vectors
    row_weights: Floats
    column_weights: Floats
    # Two rows of cells, and for each row the best run that ends in it: its gain and block.
    cells: Floats
    gains: Floats
    blocks: Ints


def find_runs(
    matrices: tuple[Vectors, ...], row_tokens: Ints, column_tokens: Ints, toll: float
) -> SentenceRuns:
    """In the first matrix, best first. They do not overlap in the rows."""
    (height, width), count = matrices[0].shape, len(matrices)
    weights = (np.minimum(each / _USUAL_TOKENS, _MOST_WEIGHT) for each in (row_tokens, column_tokens))
    grid = _Lattice(
        matrices[0], *weights, np.empty((2, width + 1, 4)), np.empty(height), np.empty((height, 4), np.int64)
    )  # type: ignore[call-arg]
    runs = SentenceRuns(np.empty((height, 4), np.int64), np.empty(height), *np.empty((2, height, count)))  # type: ignore[call-arg]
    found = _find_runs(grid, matrices, toll, np.zeros(height, np.bool_), runs)
    return SentenceRuns._make(each[:found] for each in runs)


@inlined
def _extend(cell: Floats, before: Floats, gain: float) -> None:
    if before[_GAIN] > 0.0 and before[_GAIN] + gain > cell[_GAIN]:
        cell[_GAIN], cell[_TOP], cell[_LEFT], cell[_PEAK] = (
            before[_GAIN] + gain,
            before[_TOP],
            before[_LEFT],
            before[_PEAK],
        )


@step
def _align(grid: _Lattice, block: tuple[int, int, int, int], toll: float, patience: float) -> None:
    top, bottom, left, right = block
    grid.cells[:, left : right + 1, _GAIN] = 0.0
    for row in range(top, bottom):
        above, cells, weight = grid.cells[(row + 1) % 2], grid.cells[row % 2], grid.row_weights[row] / 2
        grid.gains[row] = 0.0
        for column in range(left, right):
            surplus = grid.values[row, column] - toll
            if (
                surplus <= 0.0
                and above[column, _GAIN] + above[column + 1, _GAIN] + cells[column, _GAIN] == 0.0
            ):
                cells[column + 1, _GAIN] = 0.0
                continue
            cell, other = cells[column + 1], grid.column_weights[column] / 2
            cell[_GAIN], cell[_TOP], cell[_LEFT], cell[_PEAK] = (weight + other) * surplus, row, column, 0.0
            _extend(cell, above[column], (weight + other) * surplus)
            _extend(cell, above[column + 1], weight * (surplus - _SIDE_TOLL))
            _extend(cell, cells[column], other * (surplus - _SIDE_TOLL))
            if cell[_GAIN] <= max(cell[_PEAK] - patience, 0.0):
                cell[_GAIN] = 0.0
            elif cell[_GAIN] >= cell[_PEAK]:
                cell[_PEAK] = cell[_GAIN]
                if cell[_GAIN] > grid.gains[row]:
                    grid.gains[row], own = cell[_GAIN], grid.blocks[row]
                    own[0], own[1], own[2], own[3] = cell[_TOP], row + 1, cell[_LEFT], column + 1


@step
def _measure(grid: _Lattice, values: Vectors, block: Ints) -> tuple[float, float]:
    top, bottom, left, right = block[0], block[1], block[2], block[3]
    weighted = weights = bests = total = 0.0
    for row in range(top, bottom):
        best = -1.0
        for column in range(left, right):
            best, total = max(best, values[row, column]), total + values[row, column]
        weighted, weights, bests = (
            weighted + best * grid.row_weights[row],
            weights + grid.row_weights[row],
            bests + best,
        )
    for column in range(left, right):
        best = -1.0
        for row in range(top, bottom):
            best = max(best, values[row, column])
        weighted, weights = (
            weighted + best * grid.column_weights[column],
            weights + grid.column_weights[column],
        )
        bests += best
    others = (bottom - top) * (right - left) - (bottom - top + right - left) / 2
    return weighted / (weights + 1e-9), (total - bests / 2) / (others + 3)


@step
def _best_row(gains: Floats, top: int, bottom: int) -> int:
    best = top
    for row in range(top, bottom):
        best = row if gains[row] > gains[best] else best
    return best


@step
def _choose(grid: _Lattice, taken: Flags, runs: SentenceRuns) -> int:
    count = 0
    while True:
        row = _best_row(grid.gains, 0, len(taken))
        if grid.gains[row] < _LEAST_GAIN:
            return count
        top, is_free = grid.blocks[row, 0], True
        for own in range(top, row + 1):
            is_free &= not taken[own]
        if is_free:
            taken[top : row + 1], runs.gains[count] = True, grid.gains[row]
            for edge in range(4):
                runs.blocks[count, edge] = grid.blocks[row, edge]
            grid.gains[top:row], count = 0.0, count + 1
        grid.gains[row] = 0.0


@kernel
def _find_runs(
    grid: _Lattice, matrices: tuple[Vectors, ...], toll: float, taken: Flags, runs: SentenceRuns
) -> int:
    zero = int64(0)
    _align(grid, (zero, len(taken), zero, len(grid.column_weights)), toll, _PATIENCE)
    count = _choose(grid, taken, runs)
    for run in range(count):
        block = runs.blocks[run]
        final = _FINAL_TOLL * _measure(grid, grid.values, block)[0]
        if final > toll:
            _align(grid, (block[0], block[1], block[2], block[3]), final, np.inf)
            row = _best_row(grid.gains, block[0], block[1])
            for edge in range(4 if grid.gains[row] > 0.0 else 0):
                block[edge] = grid.blocks[row, edge]
        for number in range(len(matrices)):
            runs.bests[run, number], runs.rests[run, number] = _measure(grid, matrices[number], block)
    return count
