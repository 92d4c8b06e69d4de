"""Solve a batch of partial transport problems."""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Indices, Ints, SparseMatrices
from opt_prep.base.errors import PairError
from opt_prep.base.kernels import inlined, kernel, step

# Positive numbers, held as they are or, with `logs`, as their logarithms. Those never overflow.

# None has a type of its own, so plain numbers get code of their own, with no branch.
Logs = Literal[True] | None


@inlined
def held(value: float, logs: Logs) -> float:
    return math.log(value) if logs else value


@inlined
def plain(value: float, logs: Logs) -> float:
    return math.exp(value) if logs else value


@inlined
def times(left: float, right: float, logs: Logs) -> float:
    return left + right if logs else left * right


@inlined
def over(left: float, right: float, logs: Logs) -> float:
    return left - right if logs else left / right


@inlined
def plus(left: float, right: float, logs: Logs) -> float:
    if not logs:
        return left + right
    high, low = max(left, right), min(left, right)
    # Below this gap the smaller term is lost to rounding anyway.
    return high if not low - high > -40.0 else high + math.log1p(math.exp(low - high))


@inlined
def total(values: Floats, logs: Logs) -> float:
    result = held(0.0, logs)
    for value in values:
        result = plus(result, value, logs)
    return result


# What the compiled solvers take and give.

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


# The compiled solver. It works in plain numbers or, more slowly, in logs, where K would overflow or vanish.
#
# The plan is `level * diag(u) K diag(v)`. A half round fixes one axis' factors and takes the best level and
# factors for the other together, which needs far fewer rounds than moving the level on its own.
# Caps and masses are always plain.

# Wider ranges of S / reg need logs.
_WIDEST_EXPONENT = 100.0


@step
def _sum_rows(gibbs: Gibbs, column_factors: Floats, sums: Floats, logs: Logs) -> None:
    """K v."""
    base = times(gibbs.floor, total(column_factors, logs), logs)
    for row in range(len(sums)):
        value = base if logs else 0.0
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            value = plus(value, times(gibbs.excess[link], column_factors[gibbs.columns[link]], logs), logs)
        sums[row] = value if logs else base + value


@step
def _sum_columns(gibbs: Gibbs, row_factors: Floats, sums: Floats, logs: Logs) -> None:
    """K' u."""
    sums[:] = times(gibbs.floor, total(row_factors, logs), logs)
    for row in range(len(row_factors)):
        factor = row_factors[row]
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            column = gibbs.columns[link]
            sums[column] = plus(sums[column], times(gibbs.excess[link], factor, logs), logs)


@step
def fill_level(axis: Axis, mass: float, logs: Logs) -> float:
    """The least level at which `sum(min(level * sums, caps))` is the mass, by Newton's method from below."""
    level, full_before, zero = over(held(mass, logs), total(axis.sums, logs), logs), 0, held(0.0, logs)
    while True:
        full, left, slope = 0, mass, zero
        for index in range(len(axis.sums)):
            is_full = times(level, axis.sums[index], logs) >= held(axis.caps[index], logs)
            full += is_full
            left -= axis.caps[index] if is_full else 0.0
            slope = plus(slope, zero if is_full else axis.sums[index], logs)
        # What rounding leaves of the mass must not be forced through the weakest sums.
        if full <= full_before or slope == zero or left <= 1e-12 * mass:
            return level
        level, full_before = max(level, over(held(left, logs), slope, logs)), full


@step
def _clip(axis: Axis, level: float, may_rise: bool, logs: Logs) -> None:
    one = held(1.0, logs)
    for index in range(len(axis.sums)):
        cap, own = axis.caps[index], axis.sums[index]
        fitting = math.log(cap) - level - own if logs else cap / (level * own)
        axis.factors[index] = min(fitting, one if may_rise else axis.factors[index])


@step
def _settled(axis: Axis, level: float, tolerance: float, logs: Logs) -> bool:
    """Whether clipping this axis again would move no sum by more than the tolerance."""
    for index in range(len(axis.sums)):
        unclipped, cap = times(level, axis.sums[index], logs), axis.caps[index]
        moved = plain(times(unclipped, axis.factors[index], logs), logs)
        if not abs(moved - min(plain(unclipped, logs), cap)) <= tolerance * cap:
            return False
    return True


@step
def _balance(gibbs: Gibbs, rows: Axis, columns: Axis, level: float, rounds_done: int, logs: Logs) -> None:
    """Move the factor of each column that one link dominates. Its row follows at the next clip."""
    for row in range(len(rows.sums)):
        u, row_cap = rows.factors[row], rows.caps[row]
        scale = times(level, u, logs)
        row_mass = plain(times(scale, rows.sums[row], logs), logs)
        if 2.0 * row_mass <= row_cap:
            continue
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            column, entry = gibbs.columns[link], plus(gibbs.excess[link], gibbs.floor, logs)
            v, column_cap = columns.factors[column], columns.caps[column]
            mass = plain(times(times(scale, v, logs), entry, logs), logs)
            if 2.0 * mass > max(row_cap, column_cap):
                column_leak = plain(times(times(level, v, logs), columns.sums[column], logs), logs) - mass
                factor = balancing_factor(row_mass - mass, column_leak, row_cap - column_cap, rounds_done)
                factor = min(max(held(factor, logs), v), over(held(1.0, logs), u, logs))
                columns.factors[column] = over(v, factor, logs)
                break


@step
def _iterate(
    gibbs: Gibbs, rows: Axis, columns: Axis, mass: float, highest: float, method: Method, logs: Logs
) -> tuple[float, int, bool]:
    """The rounds of either method: (level, rounds done, whether nothing is left to do)."""
    level = over(held(mass, logs), total(rows.sums, logs), logs)
    for done in range(1, method.rounds + 1):
        if method.dykstra:
            if done > 1:
                _balance(gibbs, rows, columns, level, done, logs)
                _sum_rows(gibbs, columns.factors, rows.sums, logs)
            level = min(fill_level(rows, mass, logs), highest)
        _clip(rows, level, method.dykstra, logs)
        _sum_columns(gibbs, rows.factors, columns.sums, logs)
        if method.dykstra:
            level = min(fill_level(columns, mass, logs), highest)
        _clip(columns, level, method.dykstra, logs)
        _sum_rows(gibbs, columns.factors, rows.sums, logs)
        if not method.dykstra:
            moved = held(0.0, logs)
            for row in range(len(rows.sums)):
                moved = plus(moved, times(rows.factors[row], rows.sums[row], logs), logs)
            level = over(held(mass, logs), moved, logs)
        elif _settled(rows, level, method.tolerance, logs):
            return level, done, True
    return level, method.rounds, not method.dykstra


@step
def _finish_axis(axis: Axis, level: float, shift: float, logs: Logs) -> None:
    """Turn sums into masses, and factors into potentials."""
    for index in range(len(axis.sums)):
        factor = axis.factors[index]
        axis.sums[index] = plain(times(axis.sums[index], times(level, factor, logs), logs), logs)
        axis.factors[index] = shift + (factor if logs else 0.0 if factor == 1.0 else math.log(factor))


@step
def _finish_links(gibbs: Gibbs, rows: Axis, columns: Axis, level: float, logs: Logs) -> None:
    """Turn the excess at each link into its mass."""
    for row in range(len(rows.factors)):
        factor = times(level, rows.factors[row], logs)
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            entry = times(plus(gibbs.excess[link], gibbs.floor, logs), factor, logs)
            gibbs.excess[link] = plain(times(entry, columns.factors[gibbs.columns[link]], logs), logs)


@step
def _solve_pair(problems: Problems, method: Method, plans: TransportPlans, pair: int, logs: Logs) -> None:
    matrices, reg, background = problems.similarities, problems.reg, problems.background
    rows, columns, bounds = parts_of(problems, plans, pair)
    if len(rows.caps) == 0 or len(columns.caps) == 0:
        plans.solved[pair] = True
        return
    values, excess = matrices.values[bounds[0] : bounds[-1]], plans.link_masses[bounds[0] : bounds[-1]]
    bottom, top = value_range(values, background)
    if top - bottom > _WIDEST_EXPONENT * reg and not logs:
        return
    floor, highest = (background - top) / reg, (top - problems.threshold) / reg
    if logs:
        for link, value in enumerate(values):
            excess[link] = (value - top) / reg + math.log(-math.expm1((background - value) / reg))
    else:
        floor, highest = math.exp(floor), math.exp(highest)
        for link, value in enumerate(values):
            excess[link] = math.exp((value - top) / reg) - floor
    gibbs = Gibbs(bounds, matrices.columns, plans.link_masses, floor)
    rows.factors[:] = held(1.0, logs)
    columns.factors[:] = held(1.0, logs)
    _sum_rows(gibbs, columns.factors, rows.sums, logs)
    level, rounds, settled = _iterate(gibbs, rows, columns, problems.masses[pair], highest, method, logs)
    _finish_links(gibbs, rows, columns, level, logs)
    _finish_axis(rows, level, (level if logs else math.log(level)) - top / reg, logs)
    _finish_axis(columns, level, 0.0, logs)
    record_outcome(plans, pair, rows, columns, rounds, settled, method.tolerance)


@kernel
def solve_by_scaling(problems: Problems, method: Method, plans: TransportPlans, logs: Logs) -> None:
    """Solve what is not solved yet and, without `logs`, can be. An empty side leaves nothing to solve."""
    for pair in range(len(problems.masses)):
        if not plans.solved[pair]:
            _solve_pair(problems, method, plans, pair, logs)


TOLERANCE = 1e-4
_MASS_SLACK = 0.01


def solve(problems: Problems, method: Method) -> TransportPlans:
    """A plan that is not finite is an error, never a result."""
    height, width, count = len(problems.row_caps), len(problems.column_caps), len(problems.masses)
    plans = TransportPlans(
        np.empty(len(problems.similarities.values)),
        np.zeros(height),
        np.zeros(width),
        np.zeros(height),
        np.zeros(width),
        np.zeros(count, np.bool_),
        np.zeros(count, np.int64),
        np.zeros(count, np.bool_),
    )
    solve_by_scaling(problems, method, plans, logs=None)
    if not plans.solved.all():
        solve_by_scaling(problems, method, plans, logs=True)
        if not (plans.solved.all() and _moves_its_mass(problems, plans)):
            raise PairError("the transport plan is not finite or has lost its precision; use a larger --reg")
    return plans


def _moves_its_mass(problems: Problems, plans: TransportPlans) -> bool:
    """Under a tiny reg, rounding in the logarithms gives plans that are finite but arbitrary."""
    matrices, masses = problems.similarities, problems.masses
    filled = (np.diff(matrices.row_bounds) > 0) & (np.diff(matrices.column_bounds) > 0)
    moved = np.array(
        [
            [values[start:end].sum() for start, end in itertools.pairwise(bounds)]
            for values, bounds in (
                (plans.row_masses, matrices.row_bounds),
                (plans.column_masses, matrices.column_bounds),
                (plans.link_masses, matrices.link_bounds[matrices.row_bounds]),
            )
        ]
    )
    # With a threshold, mass may stay where it is.
    enough = (moved[:2] >= masses * (1 - _MASS_SLACK)) | (problems.threshold > -np.inf)
    return bool(enough[:, filled].all() and (moved <= masses * (1 + _MASS_SLACK))[:, filled].all())
