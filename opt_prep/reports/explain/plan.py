"""What the page shows of one pair's matrix. Rows are taken one by one, so nothing is M x N."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opt_prep.core.arrays import Floats, Indices
from opt_prep.core.settings import Settings
from opt_prep.core.sparse import SparseMatrices
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.selectors import plan_scale

_MOST_CELLS = 160


@dataclass(frozen=True)
class HeatMap:
    """A cell holds the largest entry of a block of `steps` source sentences by target sentences."""

    cells: Floats
    steps: tuple[int, int]
    # False for similarities, when the selector makes no plan.
    of_plan: bool


def heat_map(comparison: Comparison, scores: Scores, settings: Settings) -> HeatMap:
    matrices, plans = comparison.similarities, scores.plans
    # Ignored sentences keep their places.
    height, width = (int(side.counts()[0]) for side in comparison.sides)
    kept_rows, kept_columns = (side.whole.kept for side in comparison.sides)
    down, across = (max(-(-count // _MOST_CELLS), 1) for count in (height, width))
    tops, lefts = np.arange(0, height, down), np.arange(0, width, across)
    cells = np.zeros((len(tops), len(lefts)))
    if plans and cells.size:
        # Sentences without a common word get mass too, though never more than they would with one.
        background, reg = plan_scale(comparison, settings)
        rows, columns = np.full(len(tops), -np.inf), np.full(len(lefts), -np.inf)
        np.maximum.at(rows, kept_rows // down, plans.row_potentials)
        np.maximum.at(columns, kept_columns // across, plans.column_potentials)
        cells = np.exp(rows[:, None] + columns + background / reg)
    for row, links, columns in _rows(matrices):
        np.maximum.at(
            cells[kept_rows[row] // down],
            kept_columns[columns] // across,
            (plans.link_masses if plans else matrices.values)[links],
        )
    return HeatMap(cells, (down, across), plans is not None)


def best_partners(comparison: Comparison, scores: Scores) -> dict[int, tuple[int, float]]:
    """For each source sentence: the partner with the largest T * S, if it has any, and their similarity."""
    matrices, (sources, targets), found = comparison.similarities, comparison.sides, {}
    for row, links, columns in _rows(matrices):
        if ((values := matrices.values[links]) > 0).any():
            products = values * scores.plans.link_masses[links] if scores.plans else values
            best = np.where(values > 0, products, -1.0).argmax()
            found[int(sources.whole.kept[row])] = int(targets.whole.kept[columns[best]]), float(values[best])
    return found


def _rows(matrices: SparseMatrices) -> Iterator[tuple[int, slice, Indices]]:
    for row in range(matrices.row_bounds[-1]):
        links = slice(matrices.link_bounds[row], matrices.link_bounds[row + 1])
        yield row, links, matrices.columns[links]
