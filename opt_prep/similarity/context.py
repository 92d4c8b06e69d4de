"""Matches come in runs, and boilerplate comes in copies: `default` adjusts each link for both."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import inlined, kernel

_DIAGONAL = 0.5
_AROUND = 0.15


class _Adjustments(NamedTuple):
    """By sentence: what its neighbours' best similarities add, and the factor for its copies."""

    bonuses: Floats
    factors: Floats


def add_context(matrices: SparseMatrices, best: tuple[Floats, Floats], originals: tuple[Ints, Ints]) -> None:
    """Turn s into S in place. With row and column maxima a and b, and r copies of a sentence's word set:

    S[i,j] = (s[i,j] + 0.5 * (s[i-1,j-1] + s[i+1,j+1]) + 0.15 * (a[i-1] + a[i+1] + b[j-1] + b[j+1]))
             / sqrt(r[i] * r[j])
    """
    rows = _side(best[0], originals[0], matrices.row_bounds)
    columns = _side(best[1], originals[1], matrices.column_bounds)
    _adjust_pairs(matrices, rows, columns, np.zeros((3, np.diff(matrices.column_bounds).max() + 2)))


def _side(best: Floats, originals: Ints, bounds: Ints) -> _Adjustments:
    side = _Adjustments(np.zeros(len(best)), np.zeros(len(best)))
    _fill_side(best, originals, bounds, side)
    return side


@kernel
def _fill_side(best: Floats, originals: Ints, bounds: Ints, side: _Adjustments) -> None:
    for document in range(len(bounds) - 1):
        for sentence in range(bounds[document] + 1, bounds[document + 1]):
            side.bonuses[sentence] += _AROUND * best[sentence - 1]
            side.bonuses[sentence - 1] += _AROUND * best[sentence]
    for original in originals:
        side.factors[original] += 1.0
    # Backwards, since an original holds the count for the copies after it.
    for sentence in range(len(originals) - 1, -1, -1):
        side.factors[sentence] = 1.0 / np.sqrt(side.factors[originals[sentence]])


@inlined
def _spread_row(matrices: SparseMatrices, row: int, dense: Floats, scale: float) -> None:
    """Write a row's links into a dense row, or with a scale of 0 clear them."""
    for link in range(np.uint64(matrices.link_bounds[row]), np.uint64(matrices.link_bounds[row + 1])):
        dense[matrices.columns[link]] = scale * matrices.values[link]


@inlined
def _adjust_row(
    matrices: SparseMatrices,
    row: int,
    rows: _Adjustments,
    columns: _Adjustments,
    above: Floats,
    below: Floats,
) -> None:
    bonus, factor = rows.bonuses[row], rows.factors[row]
    for link in range(np.uint64(matrices.link_bounds[row]), np.uint64(matrices.link_bounds[row + 1])):
        column = matrices.columns[link]
        value = matrices.values[link] + above[column] + below[column] + bonus + columns.bonuses[column]
        matrices.values[link] = value * factor * columns.factors[column]


@kernel
def _adjust_pairs(
    matrices: SparseMatrices, rows: _Adjustments, all_columns: _Adjustments, window: Floats
) -> None:
    """`window` holds three rows of s in rotation, each with a zero at both ends."""
    for pair in range(len(matrices.row_bounds) - 1):
        first, last, left = (
            matrices.row_bounds[pair],
            matrices.row_bounds[pair + 1],
            matrices.column_bounds[pair],
        )
        columns = _Adjustments(all_columns.bonuses[left:], all_columns.factors[left:])
        for row in range(first - 1, last + 1):
            above, below = window[(row + 2) % 3], window[(row + 1) % 3]
            if row + 1 < last:
                _spread_row(matrices, row + 1, below[1:], _DIAGONAL)
            if first <= row < last:
                _adjust_row(matrices, row, rows, columns, above, below[2:])
            if row > first:
                _spread_row(matrices, row - 1, above[1:], 0.0)
