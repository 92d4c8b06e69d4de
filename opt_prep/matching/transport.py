"""Solve a batch of entropic partial transport problems. Nothing here knows of text.

The plan is `level * diag(u) K diag(v)`, where K is the Gibbs kernel of the similarities S, and u and v are
the factors of the rows and columns. A half round fixes one axis' factors and takes the best level and
factors for the other together, which needs far fewer rounds than moving the level on its own.

The solver works in plain numbers or, more slowly, in logarithms where K would overflow or vanish. One code
does both, through `_times`, `_plus` and their like. Caps and masses are always plain numbers.
"""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Indices, Ints, SparseMatrices
from opt_prep.base.errors import PairError
from opt_prep.base.kernels import inlined, kernel, step

# The default for how far a sum may lie from its goal, relative to its cap.
TOLERANCE = 1e-4
# A wider range of S / reg needs logarithms.
_WIDEST_EXPONENT = 100.0
# A plan from logarithms is refused if its mass is off by a larger share.
_MASS_SLACK = 0.01
# What rounding alone leaks from a row or a column.
_ROUNDING = 1e-14
# After so many rounds, balancing takes half steps.
_FULL_STEPS = 12

# Whether numbers are held as logarithms. None has a type of its own, so plain numbers are compiled apart,
# with no branch.
_Logs = Literal[True] | None


class Problems(NamedTuple):
    """For each matrix S, minimise `-<S, T> + reg * sum(T log T)` over the plans T.

    A plan moves the problem's mass in all, and its row and column sums stay within their caps. Rows and
    columns are numbered through the batch, and `masses` has one number for each problem.

    A cell without a stored entry is `background`, which no entry is below; it is -inf when all are stored.
    With a finite `threshold`, mass moves only where S outweighs it, so the plan may move less.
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
    """The plans `T[i, j] = exp(row_potentials[i] + column_potentials[j] + S[i, j] / reg)`, and their sums."""

    # T at the stored entries of S.
    entry_masses: Floats
    row_masses: Floats
    column_masses: Floats
    row_potentials: Floats
    column_potentials: Floats
    # These three are by problem.
    converged: Flags
    rounds: Ints
    # False where the plan is not finite.
    solved: Flags


def solve(problems: Problems, method: Method) -> TransportPlans:
    """Return the plan of each problem. A plan that is not finite is an error, never a result."""
    height = len(problems.row_caps)
    width = len(problems.column_caps)
    count = len(problems.masses)
    plans = TransportPlans(
        entry_masses=np.empty(len(problems.similarities.values)),
        row_masses=np.zeros(height),
        column_masses=np.zeros(width),
        row_potentials=np.zeros(height),
        column_potentials=np.zeros(width),
        converged=np.zeros(count, np.bool_),
        rounds=np.zeros(count, np.int64),
        solved=np.zeros(count, np.bool_),
    )
    solve_by_scaling(problems, method, plans, logs=None)
    if not plans.solved.all():
        solve_by_scaling(problems, method, plans, logs=True)
        if not (plans.solved.all() and _moves_its_mass(problems, plans)):
            raise PairError("the transport plan is not finite or has lost its precision; use a larger --reg")
    return plans


def _moves_its_mass(problems: Problems, plans: TransportPlans) -> bool:
    """Under a tiny reg, rounding in the logarithms gives plans that are finite but arbitrary."""
    matrices = problems.similarities
    has_cells = (np.diff(matrices.row_bounds) > 0) & (np.diff(matrices.column_bounds) > 0)
    by_rows = _sum_by_problem(plans.row_masses, matrices.row_bounds)
    by_columns = _sum_by_problem(plans.column_masses, matrices.column_bounds)
    by_entries = _sum_by_problem(plans.entry_masses, matrices.entry_bounds[matrices.row_bounds])
    is_right = np.max([by_rows, by_columns, by_entries], axis=0) <= problems.masses * (1 + _MASS_SLACK)
    # With a threshold, mass may stay where it is.
    if problems.threshold == -np.inf:
        is_right &= np.minimum(by_rows, by_columns) >= problems.masses * (1 - _MASS_SLACK)
    return bool(is_right[has_cells].all())


def _sum_by_problem(values: Floats, bounds: Ints) -> Floats:
    return np.array([values[start:end].sum() for start, end in itertools.pairwise(bounds)])


class _Gibbs(NamedTuple):
    """The Gibbs kernel K = exp((S - top) / reg): `floor` everywhere, plus `excess` at the entries."""

    entry_bounds: Ints
    columns: Indices
    excess: Floats
    floor: float


class _Axis(NamedTuple):
    """One problem's rows, or its columns. `sums` are those of K, scaled by the other axis' factors."""

    caps: Floats
    factors: Floats
    sums: Floats


@inlined
def _encode(value: float, logs: _Logs) -> float:
    """Return a positive number as the solver holds it: as it is or, with `logs`, as its logarithm."""
    return math.log(value) if logs else value


@inlined
def _decode(value: float, logs: _Logs) -> float:
    return math.exp(value) if logs else value


@inlined
def _times(left: float, right: float, logs: _Logs) -> float:
    return left + right if logs else left * right


@inlined
def _over(left: float, right: float, logs: _Logs) -> float:
    return left - right if logs else left / right


@inlined
def _plus(left: float, right: float, logs: _Logs) -> float:
    if not logs:
        return left + right
    high = max(left, right)
    low = min(left, right)
    # Below this gap the smaller term is lost to rounding anyway.
    return high if not low - high > -40.0 else high + math.log1p(math.exp(low - high))


@inlined
def _total(values: Floats, logs: _Logs) -> float:
    result = _encode(0.0, logs)
    for value in values:
        result = _plus(result, value, logs)
    return result


@step
def _parts_of(problems: Problems, plans: TransportPlans, pair: int) -> tuple[_Axis, _Axis, Ints]:
    """Return one problem's rows, columns and entry bounds. The axes work in the arrays of their results."""
    matrices = problems.similarities
    top = matrices.row_bounds[pair]
    bottom = matrices.row_bounds[pair + 1]
    left = matrices.column_bounds[pair]
    right = matrices.column_bounds[pair + 1]
    rows = _Axis(
        problems.row_caps[top:bottom], plans.row_potentials[top:bottom], plans.row_masses[top:bottom]
    )
    columns = _Axis(
        problems.column_caps[left:right], plans.column_potentials[left:right], plans.column_masses[left:right]
    )
    return rows, columns, matrices.entry_bounds[top : bottom + 1]


@step
def _value_range(values: Floats, background: float) -> tuple[float, float]:
    """Return the smallest and the largest value of a matrix that has these entries."""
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
def _sum_rows(gibbs: _Gibbs, column_factors: Floats, sums: Floats, logs: _Logs) -> None:
    """Set `sums` to the product of K and the column factors."""
    base = _times(gibbs.floor, _total(column_factors, logs), logs)
    for row in range(len(sums)):
        value = base if logs else 0.0
        for entry in range(np.uint64(gibbs.entry_bounds[row]), np.uint64(gibbs.entry_bounds[row + 1])):
            value = _plus(
                value, _times(gibbs.excess[entry], column_factors[gibbs.columns[entry]], logs), logs
            )
        sums[row] = value if logs else base + value


@step
def _sum_columns(gibbs: _Gibbs, row_factors: Floats, sums: Floats, logs: _Logs) -> None:
    """Set `sums` to the product of the row factors and K."""
    sums[:] = _times(gibbs.floor, _total(row_factors, logs), logs)
    for row in range(len(row_factors)):
        factor = row_factors[row]
        for entry in range(np.uint64(gibbs.entry_bounds[row]), np.uint64(gibbs.entry_bounds[row + 1])):
            column = gibbs.columns[entry]
            sums[column] = _plus(sums[column], _times(gibbs.excess[entry], factor, logs), logs)


@step
def _fill_level(axis: _Axis, mass: float, logs: _Logs) -> float:
    """Find the least level at which `sum(min(level * sums, caps))` is the mass, by Newton's method."""
    level = _over(_encode(mass, logs), _total(axis.sums, logs), logs)
    full_before = 0
    zero = _encode(0.0, logs)
    while True:
        full = 0
        mass_left = mass
        slope = zero
        for index in range(len(axis.sums)):
            is_full = _times(level, axis.sums[index], logs) >= _encode(axis.caps[index], logs)
            full += is_full
            mass_left -= axis.caps[index] if is_full else 0.0
            slope = _plus(slope, zero if is_full else axis.sums[index], logs)
        # What rounding leaves of the mass must not be forced through the weakest sums.
        if full <= full_before or slope == zero or mass_left <= 1e-12 * mass:
            return level
        level = max(level, _over(_encode(mass_left, logs), slope, logs))
        full_before = full


@step
def _clip(axis: _Axis, level: float, may_rise: bool, logs: _Logs) -> None:
    """Set the factors so that no sum exceeds its cap. In the paper's loop a factor may only fall."""
    one = _encode(1.0, logs)
    for index in range(len(axis.sums)):
        cap = axis.caps[index]
        unscaled = axis.sums[index]
        fitting = math.log(cap) - level - unscaled if logs else cap / (level * unscaled)
        axis.factors[index] = min(fitting, one if may_rise else axis.factors[index])


@step
def _settled(axis: _Axis, level: float, tolerance: float, logs: _Logs) -> bool:
    """Whether clipping this axis again would move no sum by more than the tolerance."""
    for index in range(len(axis.sums)):
        unclipped = _times(level, axis.sums[index], logs)
        cap = axis.caps[index]
        moved = _decode(_times(unclipped, axis.factors[index], logs), logs)
        if not abs(moved - min(_decode(unclipped, logs), cap)) <= tolerance * cap:
            return False
    return True


@step
def _balancing_factor(row_leak: float, column_leak: float, cap_gap: float, rounds_done: int) -> float:
    """Return the best t to multiply u[i] and divide v[j] by, where one entry dominates row i and column j.

    Such an entry fixes only the product u[i] * v[j]. Plain rounds settle the split no faster than the row and
    the column leak mass to other cells, which can take thousands. Along this direction the dual objective is
    `cap_gap * ln t - row_leak * t - column_leak / t`, so its peak is the root of a quadratic.
    """
    row_leak = max(row_leak, _ROUNDING)
    column_leak = max(column_leak, _ROUNDING)
    root = math.sqrt(cap_gap * cap_gap + 4.0 * row_leak * column_leak)
    # Each form of the root avoids the difference of two nearly equal numbers.
    factor = (cap_gap + root) / (2.0 * row_leak) if cap_gap >= 0.0 else 2.0 * column_leak / (root - cap_gap)
    # All entries move at once, so two that leak into each other may overshoot for ever. Half steps cannot.
    return factor if rounds_done <= _FULL_STEPS else math.sqrt(factor)


@step
def _balance(gibbs: _Gibbs, rows: _Axis, columns: _Axis, level: float, rounds_done: int, logs: _Logs) -> None:
    """Move the factor of each column that one entry dominates. Its row follows at the next clip."""
    for row in range(len(rows.sums)):
        u = rows.factors[row]
        row_cap = rows.caps[row]
        scale = _times(level, u, logs)
        row_mass = _decode(_times(scale, rows.sums[row], logs), logs)
        if 2.0 * row_mass <= row_cap:
            continue
        for entry in range(np.uint64(gibbs.entry_bounds[row]), np.uint64(gibbs.entry_bounds[row + 1])):
            column = gibbs.columns[entry]
            gibbs_value = _plus(gibbs.excess[entry], gibbs.floor, logs)
            v = columns.factors[column]
            column_cap = columns.caps[column]
            mass = _decode(_times(_times(scale, v, logs), gibbs_value, logs), logs)
            if 2.0 * mass > max(row_cap, column_cap):
                column_leak = _decode(_times(_times(level, v, logs), columns.sums[column], logs), logs) - mass
                factor = _balancing_factor(row_mass - mass, column_leak, row_cap - column_cap, rounds_done)
                factor = min(max(_encode(factor, logs), v), _over(_encode(1.0, logs), u, logs))
                columns.factors[column] = _over(v, factor, logs)
                break


@step
def _iterate(
    gibbs: _Gibbs, rows: _Axis, columns: _Axis, mass: float, highest_level: float, method: Method, logs: _Logs
) -> tuple[float, int, bool]:
    """Run the rounds of either method. Return the level, the rounds done, and whether the plan settled."""
    level = _over(_encode(mass, logs), _total(rows.sums, logs), logs)
    for done in range(1, method.rounds + 1):
        if method.dykstra:
            if done > 1:
                _balance(gibbs, rows, columns, level, done, logs)
                _sum_rows(gibbs, columns.factors, rows.sums, logs)
            level = min(_fill_level(rows, mass, logs), highest_level)
        _clip(rows, level, method.dykstra, logs)
        _sum_columns(gibbs, rows.factors, columns.sums, logs)
        if method.dykstra:
            level = min(_fill_level(columns, mass, logs), highest_level)
        _clip(columns, level, method.dykstra, logs)
        _sum_rows(gibbs, columns.factors, rows.sums, logs)
        if not method.dykstra:
            moved = _encode(0.0, logs)
            for row in range(len(rows.sums)):
                moved = _plus(moved, _times(rows.factors[row], rows.sums[row], logs), logs)
            level = _over(_encode(mass, logs), moved, logs)
        elif _settled(rows, level, method.tolerance, logs):
            return level, done, True
    return level, method.rounds, not method.dykstra


@step
def _finish_axis(axis: _Axis, level: float, shift: float, logs: _Logs) -> None:
    """Turn sums into masses, and factors into potentials."""
    for index in range(len(axis.sums)):
        factor = axis.factors[index]
        axis.sums[index] = _decode(_times(axis.sums[index], _times(level, factor, logs), logs), logs)
        if not logs:
            # Most factors are 1, and a logarithm is slow.
            factor = 0.0 if factor == 1.0 else math.log(factor)
        axis.factors[index] = shift + factor


@step
def _finish_entries(gibbs: _Gibbs, rows: _Axis, columns: _Axis, level: float, logs: _Logs) -> None:
    """Turn the excess at each entry into its mass."""
    for row in range(len(rows.factors)):
        factor = _times(level, rows.factors[row], logs)
        for entry in range(np.uint64(gibbs.entry_bounds[row]), np.uint64(gibbs.entry_bounds[row + 1])):
            scaled = _times(_plus(gibbs.excess[entry], gibbs.floor, logs), factor, logs)
            gibbs.excess[entry] = _decode(_times(scaled, columns.factors[gibbs.columns[entry]], logs), logs)


@step
def _within_caps(masses: Floats, caps: Floats, tolerance: float) -> bool:
    for index in range(len(masses)):  # noqa: SIM110
        if not masses[index] <= caps[index] * (1.0 + tolerance):
            return False
    return True


@step
def _record_outcome(
    plans: TransportPlans,
    pair: int,
    rows: _Axis,
    columns: _Axis,
    rounds: int,
    settled: bool,
    tolerance: float,
) -> None:
    """Judge a finished plan, whose axes now hold masses and potentials."""
    rows_fit = _within_caps(rows.sums, rows.caps, tolerance)
    columns_fit = _within_caps(columns.sums, columns.caps, tolerance)
    plans.rounds[pair] = rounds
    plans.converged[pair] = settled and rows_fit and columns_fit
    plans.solved[pair] = math.isfinite(
        _total(rows.sums, None) + _total(rows.factors, None) + _total(columns.factors, None)
    )


@step
def _solve_pair(problems: Problems, method: Method, plans: TransportPlans, pair: int, logs: _Logs) -> None:
    """Solve one problem. Without `logs`, leave it unsolved if K could overflow or vanish."""
    matrices = problems.similarities
    reg = problems.reg
    background = problems.background
    rows, columns, bounds = _parts_of(problems, plans, pair)
    if len(rows.caps) == 0 or len(columns.caps) == 0:
        plans.solved[pair] = True
        return
    values = matrices.values[bounds[0] : bounds[-1]]
    excess = plans.entry_masses[bounds[0] : bounds[-1]]
    bottom, top = _value_range(values, background)
    if top - bottom > _WIDEST_EXPONENT * reg and not logs:
        return
    # Above the highest level, mass would move where S is below the threshold.
    floor = (background - top) / reg
    highest_level = (top - problems.threshold) / reg
    if logs:
        for entry, value in enumerate(values):
            excess[entry] = (value - top) / reg + math.log(-math.expm1((background - value) / reg))
    else:
        floor = math.exp(floor)
        highest_level = math.exp(highest_level)
        for entry, value in enumerate(values):
            excess[entry] = math.exp((value - top) / reg) - floor
    gibbs = _Gibbs(bounds, matrices.columns, plans.entry_masses, floor)
    rows.factors[:] = _encode(1.0, logs)
    columns.factors[:] = _encode(1.0, logs)
    _sum_rows(gibbs, columns.factors, rows.sums, logs)
    level, rounds, settled = _iterate(
        gibbs, rows, columns, problems.masses[pair], highest_level, method, logs
    )
    _finish_entries(gibbs, rows, columns, level, logs)
    _finish_axis(rows, level, (level if logs else math.log(level)) - top / reg, logs)
    _finish_axis(columns, level, 0.0, logs)
    _record_outcome(plans, pair, rows, columns, rounds, settled, method.tolerance)


@kernel
def solve_by_scaling(problems: Problems, method: Method, plans: TransportPlans, logs: _Logs) -> None:
    """Solve what is not solved yet and, without `logs`, can be. An empty side leaves nothing to solve."""
    for pair in range(len(problems.masses)):
        if not plans.solved[pair]:
            _solve_pair(problems, method, plans, pair, logs)
