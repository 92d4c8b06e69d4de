"""`partial_transport`: the solver for users, on one plain cost matrix."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from opt_prep.base.arrays import Floats, SparseMatrices
from opt_prep.base.errors import UsageError
from opt_prep.base.kernels import kernel
from opt_prep.base.options import type_checked
from opt_prep.matching.transport import TOLERANCE, Method, Problems, solve


@dataclass(frozen=True, eq=False)
class Transport:
    """A solved problem. `converged` says whether the plan meets its caps and tolerance."""

    row_mass: Floats
    column_mass: Floats
    converged: bool
    rounds: int
    _similarities: SparseMatrices = field(repr=False)
    _potentials: tuple[Floats, Floats] = field(repr=False)
    _entry_masses: Floats = field(repr=False)

    def plan(self) -> Floats:
        """Build the M x N plan."""
        matrices = self._similarities
        plan = np.exp(np.add.outer(*self._potentials))
        rows = np.repeat(np.arange(len(plan)), np.diff(matrices.entry_bounds))
        plan[rows, matrices.columns] = self._entry_masses
        return plan


@type_checked("cost", "row_caps", "column_caps")
def partial_transport(
    cost: ArrayLike,
    eps: float = 0.25,
    *,
    reg: float = 0.1,
    row_caps: ArrayLike | None = None,
    column_caps: ArrayLike | None = None,
    method: Literal["dykstra", "paper"] = "dykstra",
    iters: int | None = None,
    tol: float = TOLERANCE,
) -> Transport:
    """Solve entropic optimal partial transport (Benamou et al. 2015).

    For an M x N `cost` C, find the plan T that minimises `<C, T> + reg * sum(T log T)`, with row sums at most
    `row_caps`, column sums at most `column_caps` (both 1 by default), and a total of `eps` times the smaller
    of the two totals of caps.

    `dykstra` runs until every sum is within `tol` of its goal, relative to its cap, or for `iters` rounds
    (1,000). `paper` is the loop of Yu et al. (2022) for `iters` rounds (10); it lacks Dykstra's corrections,
    so its plan is not quite the minimiser.

    >>> partial_transport([[0.0, 9.0], [9.0, 9.0]], eps=0.5).plan().round(3).tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    costs = _numbers("cost", cost)
    if costs.ndim != 2 or costs.size == 0:
        raise UsageError(f"cost must be a matrix with at least one entry, but has the shape {costs.shape}")
    usual_rounds = 1000 if method == "dykstra" else 10
    rounds = usual_rounds if iters is None else iters
    if not (0 < eps <= 1 and 0 < reg < math.inf and tol > 0 and rounds > 0):
        raise UsageError(f"need 0 < eps <= 1 and reg, tol, iters above 0; got {eps}, {reg}, {tol}, {rounds}")
    height, width = costs.shape
    checked_row_caps = _caps(row_caps, height)
    checked_column_caps = _caps(column_caps, width)
    matrices, background = _as_similarities(costs)
    problems = Problems(
        similarities=matrices,
        background=background,
        row_caps=checked_row_caps,
        column_caps=checked_column_caps,
        masses=np.array([eps * min(checked_row_caps.sum(), checked_column_caps.sum())]),
        reg=float(reg),
        threshold=-math.inf,
    )
    plans = solve(problems, Method(dykstra=method == "dykstra", rounds=rounds, tolerance=float(tol)))
    plans.row_masses.flags.writeable = False
    plans.column_masses.flags.writeable = False
    return Transport(
        row_mass=plans.row_masses,
        column_mass=plans.column_masses,
        converged=bool(plans.converged[0]),
        rounds=int(plans.rounds[0]),
        _similarities=matrices,
        # Shifted so that they give the plan in the cells that have no stored entry.
        _potentials=(plans.row_potentials + background / reg, plans.column_potentials),
        _entry_masses=plans.entry_masses,
    )


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.ascontiguousarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must hold numbers: {error}") from None


def _caps(given: ArrayLike | None, count: int) -> Floats:
    if given is None:
        return np.ones(count)
    caps = _numbers("caps", given).copy()
    if caps.shape != (count,) or not (np.isfinite(caps) & (caps > 0)).all():
        raise UsageError(f"caps must be {count} finite numbers above 0, one for each row or column of cost")
    return caps


def _as_similarities(costs: Floats) -> tuple[SparseMatrices, float]:
    """Return the negated costs as a sparse matrix, and its background, which is the worst of them."""
    height, width = costs.shape
    matrices = SparseMatrices(
        row_bounds=np.array([0, height]),
        column_bounds=np.array([0, width]),
        entry_bounds=np.zeros(height + 1, np.int64),
        columns=np.empty(costs.size, np.uint32),
        values=np.empty(costs.size),
    )
    worst = _store_entries(costs, matrices)
    if not math.isfinite(worst):
        raise UsageError("cost holds NaN or an infinity")
    count = matrices.entry_bounds[-1]
    return matrices._replace(columns=matrices.columns[:count], values=matrices.values[:count]), -worst


@kernel
def _store_entries(costs: Floats, matrices: SparseMatrices) -> float:
    """Store all costs but the worst. Return that, or NaN if a cost is not finite."""
    worst = -math.inf
    finite = True
    for row in range(len(costs)):
        for cost in costs[row]:
            worst = max(worst, cost)
            finite &= math.isfinite(cost)
    count = np.uint64(0)
    for row in range(len(costs)):
        for column in range(costs.shape[1]):
            matrices.columns[count] = column
            matrices.values[count] = -costs[row, column]
            count += np.uint64(costs[row, column] < worst)
        matrices.entry_bounds[row + 1] = count
    return worst if finite else math.nan
