"""The compiled solver in plain numbers, for problems whose K neither overflows nor underflows.

The plan is `level * diag(u) K diag(v)`. A half round fixes one axis' factors and takes the best level and
factors for the other together, which needs far fewer rounds than moving the level on its own.
"""

import math

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.jit.decorators import kernel, step
from opt_prep.transport.problem import (
    Axis,
    Gibbs,
    Method,
    Problems,
    TransportPlans,
    balancing_factor,
    parts_of,
    record_outcome,
    total,
    value_range,
)

# Wider ranges of S / reg are left to the solver in logs.
_WIDEST_EXPONENT = 100.0


@step
def sum_rows(gibbs: Gibbs, column_factors: Floats, sums: Floats) -> None:
    """K v."""
    base = gibbs.floor * total(column_factors)
    for row in range(len(sums)):
        value = 0.0
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            value += gibbs.excess[link] * column_factors[gibbs.columns[link]]
        sums[row] = base + value


@step
def sum_columns(gibbs: Gibbs, row_factors: Floats, sums: Floats) -> None:
    """K' u."""
    sums[:] = gibbs.floor * total(row_factors)
    for row in range(len(row_factors)):
        factor = row_factors[row]
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            sums[gibbs.columns[link]] += gibbs.excess[link] * factor


@step
def fill_level(axis: Axis, mass: float) -> float:
    """The least level at which `sum(min(level * sums, caps))` is the mass, by Newton's method from below."""
    level, full_before = mass / total(axis.sums), 0
    while True:
        full, left, slope = 0, mass, 0.0
        for index in range(len(axis.sums)):
            is_full = level * axis.sums[index] >= axis.caps[index]
            full += is_full
            left -= axis.caps[index] if is_full else 0.0
            slope += 0.0 if is_full else axis.sums[index]
        # What rounding leaves of the mass must not be forced through the weakest sums.
        if full <= full_before or slope == 0.0 or left <= 1e-12 * mass:
            return level
        level, full_before = max(level, left / slope), full


@step
def _clip(axis: Axis, level: float, may_rise: bool) -> None:
    for index in range(len(axis.sums)):
        ceiling = 1.0 if may_rise else axis.factors[index]
        axis.factors[index] = min(axis.caps[index] / (level * axis.sums[index]), ceiling)


@step
def _settled(axis: Axis, level: float, tolerance: float) -> bool:
    """Whether clipping this axis again would move no sum by more than the tolerance."""
    for index in range(len(axis.sums)):
        unclipped, cap = level * axis.sums[index], axis.caps[index]
        if not abs(unclipped * axis.factors[index] - min(unclipped, cap)) <= tolerance * cap:
            return False
    return True


@step
def _balance(gibbs: Gibbs, rows: Axis, columns: Axis, level: float, rounds_done: int) -> None:
    """Move the factor of each column that one link dominates. Its row follows at the next clip."""
    for row in range(len(rows.sums)):
        u, row_cap = rows.factors[row], rows.caps[row]
        row_mass = level * u * rows.sums[row]
        if 2.0 * row_mass <= row_cap:
            continue
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            column = gibbs.columns[link]
            v, column_cap = columns.factors[column], columns.caps[column]
            mass = level * u * v * (gibbs.excess[link] + gibbs.floor)
            if 2.0 * mass > max(row_cap, column_cap):
                column_leak = level * v * columns.sums[column] - mass
                factor = balancing_factor(row_mass - mass, column_leak, row_cap - column_cap, rounds_done)
                columns.factors[column] = v / min(max(factor, v), 1.0 / u)
                break


@step
def _dykstra(
    gibbs: Gibbs, rows: Axis, columns: Axis, mass: float, highest: float, method: Method
) -> tuple[float, int, bool]:
    level = 0.0
    for done in range(1, method.rounds + 1):
        if done > 1:
            _balance(gibbs, rows, columns, level, done)
            sum_rows(gibbs, columns.factors, rows.sums)
        _clip(rows, min(fill_level(rows, mass), highest), True)
        sum_columns(gibbs, rows.factors, columns.sums)
        level = min(fill_level(columns, mass), highest)
        _clip(columns, level, True)
        sum_rows(gibbs, columns.factors, rows.sums)
        if _settled(rows, level, method.tolerance):
            return level, done, True
    return level, method.rounds, False


@step
def _paper_loop(gibbs: Gibbs, rows: Axis, columns: Axis, mass: float, rounds: int) -> float:
    level = mass / total(rows.sums)
    for _ in range(rounds):
        _clip(rows, level, False)
        sum_columns(gibbs, rows.factors, columns.sums)
        _clip(columns, level, False)
        sum_rows(gibbs, columns.factors, rows.sums)
        moved = 0.0
        for row in range(len(rows.sums)):
            moved += rows.factors[row] * rows.sums[row]
        level = mass / moved
    return level


@step
def _finish_axis(axis: Axis, level: float, shift: float) -> None:
    """Turn sums into masses, and factors into potentials."""
    for index in range(len(axis.sums)):
        factor = axis.factors[index]
        axis.sums[index] *= level * factor
        axis.factors[index] = shift if factor == 1.0 else shift + math.log(factor)


@step
def _finish_links(gibbs: Gibbs, rows: Axis, columns: Axis, level: float) -> None:
    """Turn the excess at each link into its mass."""
    for row in range(len(rows.factors)):
        factor = level * rows.factors[row]
        for link in range(np.uint64(gibbs.link_bounds[row]), np.uint64(gibbs.link_bounds[row + 1])):
            gibbs.excess[link] = (
                (gibbs.excess[link] + gibbs.floor) * factor * columns.factors[gibbs.columns[link]]
            )


@step
def _solve_pair(problems: Problems, method: Method, plans: TransportPlans, pair: int) -> None:
    matrices, reg, mass = problems.similarities, problems.reg, problems.masses[pair]
    rows, columns, bounds = parts_of(problems, plans, pair)
    if len(rows.caps) == 0 or len(columns.caps) == 0:
        plans.solved[pair] = True
        return
    values, excess = matrices.values[bounds[0] : bounds[-1]], plans.link_masses[bounds[0] : bounds[-1]]
    bottom, top = value_range(values, problems.background)
    if top - bottom > _WIDEST_EXPONENT * reg:
        return
    gibbs = Gibbs(bounds, matrices.columns, plans.link_masses, math.exp((problems.background - top) / reg))
    for link in range(len(values)):
        excess[link] = math.exp((values[link] - top) / reg) - gibbs.floor
    rows.factors[:] = 1.0
    columns.factors[:] = 1.0
    sum_rows(gibbs, columns.factors, rows.sums)
    if method.dykstra:
        highest = math.exp((top - problems.threshold) / reg)
        level, rounds, settled = _dykstra(gibbs, rows, columns, mass, highest, method)
    else:
        level = _paper_loop(gibbs, rows, columns, mass, method.rounds)
        rounds, settled = method.rounds, True
    _finish_links(gibbs, rows, columns, level)
    _finish_axis(rows, level, math.log(level) - top / reg)
    _finish_axis(columns, level, 0.0)
    record_outcome(plans, pair, rows, columns, rounds, settled, method.tolerance)


@kernel
def solve_by_scaling(problems: Problems, method: Method, plans: TransportPlans) -> None:
    """Solve what can be solved in plain numbers. A problem with an empty side has nothing to solve."""
    for pair in range(len(problems.masses)):
        _solve_pair(problems, method, plans, pair)
