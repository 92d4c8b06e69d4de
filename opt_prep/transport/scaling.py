"""The compiled solver. It works in plain numbers or, more slowly, in logs, where K would overflow or vanish.

The plan is `level * diag(u) K diag(v)`. A half round fixes one axis' factors and takes the best level and
factors for the other together, which needs far fewer rounds than moving the level on its own.
Caps and masses are always plain.
"""

import math

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.jit.decorators import kernel, step
from opt_prep.transport.arithmetic import Logs, held, over, plain, plus, times, total
from opt_prep.transport.problem import (
    Axis,
    Gibbs,
    Method,
    Problems,
    TransportPlans,
    balancing_factor,
    parts_of,
    record_outcome,
    value_range,
)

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
