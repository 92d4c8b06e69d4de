"""What the compiled solvers take and give."""

import math
from typing import NamedTuple

from opt_prep.core.arrays import Flags, Floats, Indices, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import step
from opt_prep.transport.arithmetic import total

_ROUNDING = 1e-14
_FULL_STEPS = 12


class Problems(NamedTuple):
    """For each S: minimise `-<S, T> + reg * sum(T log T)` over plans T that move its mass within the caps.

    An entry without a link is `background`, which no link is below; it is -inf when all are links. With a
    finite `threshold`, mass moves only where S outweighs it, so the plan may move less.
    """

    similarities: SparseMatrices
    background: float
    row_caps: Floats
    column_caps: Floats
    masses: Floats
    reg: float
    threshold: float


class Method(NamedTuple):
    """Dykstra's corrections up to a tolerance, or without them the paper's loop for all its rounds."""

    dykstra: bool
    rounds: int
    tolerance: float


class TransportPlans(NamedTuple):
    """`T[i, j] = exp(row_potentials[i] + column_potentials[j] + S[i, j] / reg)`, and its sums."""

    link_masses: Floats
    row_masses: Floats
    column_masses: Floats
    row_potentials: Floats
    column_potentials: Floats
    converged: Flags
    rounds: Ints
    # False where the plan is not finite.
    solved: Flags


class Gibbs(NamedTuple):
    """One K = exp((S - top) / reg): `floor` everywhere, plus `excess` at the links."""

    link_bounds: Ints
    columns: Indices
    excess: Floats
    floor: float


class Axis(NamedTuple):
    """One problem's rows, or its columns. `sums` are those of K, scaled by the other axis' factors."""

    caps: Floats
    factors: Floats
    sums: Floats


@step
def parts_of(problems: Problems, plans: TransportPlans, pair: int) -> tuple[Axis, Axis, Ints]:
    """One problem's rows, columns and link bounds. The axes work in the arrays of their results."""
    matrices = problems.similarities
    top, bottom = matrices.row_bounds[pair], matrices.row_bounds[pair + 1]
    left, right = matrices.column_bounds[pair], matrices.column_bounds[pair + 1]
    return (
        Axis(problems.row_caps[top:bottom], plans.row_potentials[top:bottom], plans.row_masses[top:bottom]),
        Axis(
            problems.column_caps[left:right],
            plans.column_potentials[left:right],
            plans.column_masses[left:right],
        ),
        matrices.link_bounds[top : bottom + 1],
    )


@step
def value_range(values: Floats, background: float) -> tuple[float, float]:
    """The smallest and the largest entry of a matrix with these links."""
    top = background
    for value in values:
        top = max(top, value)
    bottom = background
    if background == -math.inf:
        bottom = top
        for value in values:
            bottom = min(bottom, value)
    return bottom, top


@step
def _within_caps(masses: Floats, caps: Floats, tolerance: float) -> bool:
    for index in range(len(masses)):  # noqa: SIM110
        if not masses[index] <= caps[index] * (1.0 + tolerance):
            return False
    return True


@step
def record_outcome(
    plans: TransportPlans, pair: int, rows: Axis, columns: Axis, rounds: int, settled: bool, tolerance: float
) -> None:
    """Judge a finished plan, whose axes now hold masses and potentials."""
    capped = _within_caps(rows.sums, rows.caps, tolerance) and _within_caps(
        columns.sums, columns.caps, tolerance
    )
    plans.rounds[pair] = rounds
    plans.converged[pair] = settled and capped
    plans.solved[pair] = math.isfinite(
        total(rows.sums, None) + total(rows.factors, None) + total(columns.factors, None)
    )


@step
def balancing_factor(row_leak: float, column_leak: float, cap_gap: float, rounds_done: int) -> float:
    """The best t by which to multiply u[i] and divide v[j], where one link holds most of row i and column j.

    Such a link fixes only the product u[i] * v[j]. Plain rounds settle the split no faster than the row and
    the column leak mass to other cells, which can take thousands. Along this direction the dual objective is
    `cap_gap * ln t - row_leak * t - column_leak / t`, so its peak is the root of a quadratic.
    """
    row_leak, column_leak = max(row_leak, _ROUNDING), max(column_leak, _ROUNDING)
    root = math.sqrt(cap_gap * cap_gap + 4.0 * row_leak * column_leak)
    factor = (cap_gap + root) / (2.0 * row_leak) if cap_gap >= 0.0 else 2.0 * column_leak / (root - cap_gap)
    # All links move at once, so two that leak into each other may overshoot for ever. Half steps cannot.
    return factor if rounds_done <= _FULL_STEPS else math.sqrt(factor)
