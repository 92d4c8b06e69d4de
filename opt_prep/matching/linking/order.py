"""Order counts as far as the pair itself shows order."""

import numpy as np

from opt_prep.core.arrays import Flags, Ints, owners
from opt_prep.jit.decorators import kernel, step
from opt_prep.matching.linking.partners import Partners, Prior

# Two sentences that are each other's best, and this similar, are an anchor.
_ANCHOR = 0.3
# In a pair that is wholly in order, a link between two anchors counts so many times.
MOST_FACTOR = 2.2


def no_prior(row_bounds: Ints, column_bounds: Ints) -> Prior:
    """It only expects the diagonal."""
    nothing = np.empty(0, np.int64)
    return _between(nothing, nothing, np.ones(len(row_bounds) - 1), row_bounds, column_bounds)


def order_prior(rows: Partners, columns: Partners, row_bounds: Ints, column_bounds: Ints) -> Prior:
    """Favours the links between the anchors of the longest chain that is in order on both sides."""
    anchors = np.flatnonzero(rows.similarities >= _ANCHOR)
    anchors = anchors[columns.others[rows.others[anchors]] == anchors]
    # Each pair's sentences come after those of the one before, so the batch's chain is every pair's.
    chain = anchors[longest_rising(rows.others[anchors])]
    in_order = np.diff(np.searchsorted(chain, row_bounds)) / (
        np.diff(np.searchsorted(anchors, row_bounds)) + 1
    )
    return _between(chain, rows.others[chain], 1 + (MOST_FACTOR - 1) * in_order**2, row_bounds, column_bounds)


def longest_rising(values: Ints) -> Flags:
    """Which of these distinct values form a longest rising subsequence."""
    chosen = np.zeros(len(values), np.bool_)
    _mark_chain(values, np.empty(len(values), np.int64), np.empty(len(values), np.int64), chosen)
    return chosen


def _between(
    sources: Ints, targets: Ints, factors: np.ndarray, row_bounds: Ints, column_bounds: Ints
) -> Prior:
    """From the anchors around each row. A pair's corners stand in where it has none."""
    rows, pairs = np.arange(row_bounds[-1]), owners(row_bounds)
    before, after = np.searchsorted(sources, rows), np.searchsorted(sources, rows, "right") + 1
    sources, targets = (np.concatenate([[-1], each, [2**62]]) for each in (sources, targets))
    top, bottom = (
        np.maximum(sources[before], row_bounds[pairs] - 1),
        np.minimum(sources[after], row_bounds[pairs + 1]),
    )
    lows = np.maximum(targets[before], column_bounds[pairs] - 1)
    highs = np.minimum(targets[after], column_bounds[pairs + 1])
    return Prior(lows, highs, factors[pairs], (highs - lows) * (rows - top) / (bottom - top))


@step
def _first_not_below(values: Ints, tails: Ints, count: int, value: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[tails[middle]] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _mark_chain(values: Ints, tails: Ints, earlier: Ints, chosen: Flags) -> None:
    """Patience sorting: `tails[n]` ends the best chain of n + 1 values so far."""
    count = 0
    for index in range(len(values)):
        slot = _first_not_below(values, tails, count, values[index])
        earlier[index], tails[slot], count = tails[slot - 1] if slot else -1, index, max(count, slot + 1)
    index = tails[count - 1] if count else -1
    while index >= 0:
        chosen[index], index = True, earlier[index]
