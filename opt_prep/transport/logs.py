"""The compiled solver in logs: the same rounds as `scaling`, slower, and finite for any range of S / reg."""

import math

from opt_prep.core.arrays import Floats
from opt_prep.jit.decorators import inlined, kernel, step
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


@inlined
def _log_add(left: float, right: float) -> float:
    high, low = max(left, right), min(left, right)
    # Below this gap the smaller term is lost to rounding anyway.
    return high if not low - high > -40.0 else high + math.log1p(math.exp(low - high))


@step
def _log_total(values: Floats) -> float:
    result = -math.inf
    for value in values:
        result = _log_add(result, value)
    return result


@step
def sum_rows(gibbs: Gibbs, column_factors: Floats, sums: Floats) -> None:
    sums[:] = gibbs.floor + _log_total(column_factors)
    for row in range(len(sums)):
        for link in range(gibbs.link_bounds[row], gibbs.link_bounds[row + 1]):
            sums[row] = _log_add(sums[row], gibbs.excess[link] + column_factors[gibbs.columns[link]])


@step
def sum_columns(gibbs: Gibbs, row_factors: Floats, sums: Floats) -> None:
    sums[:] = gibbs.floor + _log_total(row_factors)
    for row in range(len(row_factors)):
        for link in range(gibbs.link_bounds[row], gibbs.link_bounds[row + 1]):
            column = gibbs.columns[link]
            sums[column] = _log_add(sums[column], gibbs.excess[link] + row_factors[row])


@step
def fill_level(axis: Axis, mass: float) -> float:
    level, full_before = math.log(mass) - _log_total(axis.sums), 0
    while True:
        full, left, slope = 0, mass, -math.inf
        for index in range(len(axis.sums)):
            if level + axis.sums[index] >= math.log(axis.caps[index]):
                full += 1
                left -= axis.caps[index]
            else:
                slope = _log_add(slope, axis.sums[index])
        if full <= full_before or slope == -math.inf or left <= 1e-12 * mass:
            return level
        level, full_before = max(level, math.log(left) - slope), full


@step
def _clip(axis: Axis, level: float, may_rise: bool) -> None:
    for index in range(len(axis.sums)):
        ceiling = 0.0 if may_rise else axis.factors[index]
        axis.factors[index] = min(math.log(axis.caps[index]) - level - axis.sums[index], ceiling)


@step
def _settled(axis: Axis, level: float, tolerance: float) -> bool:
    for index in range(len(axis.sums)):
        unclipped, cap = level + axis.sums[index], axis.caps[index]
        if (
            not abs(math.exp(unclipped + axis.factors[index]) - min(math.exp(unclipped), cap))
            <= tolerance * cap
        ):
            return False
    return True


@step
def _balance(gibbs: Gibbs, rows: Axis, columns: Axis, level: float, rounds_done: int) -> None:
    for row in range(len(rows.sums)):
        u, row_cap = rows.factors[row], rows.caps[row]
        row_mass = math.exp(level + u + rows.sums[row])
        if 2.0 * row_mass <= row_cap:
            continue
        for link in range(gibbs.link_bounds[row], gibbs.link_bounds[row + 1]):
            column = gibbs.columns[link]
            v, column_cap = columns.factors[column], columns.caps[column]
            mass = math.exp(level + u + v + _log_add(gibbs.excess[link], gibbs.floor))
            if 2.0 * mass > max(row_cap, column_cap):
                column_leak = math.exp(level + v + columns.sums[column]) - mass
                factor = balancing_factor(row_mass - mass, column_leak, row_cap - column_cap, rounds_done)
                columns.factors[column] = v - min(max(math.log(factor), v), -u)
                break


@step
def _iterate(
    gibbs: Gibbs, rows: Axis, columns: Axis, mass: float, highest: float, method: Method
) -> tuple[float, int, bool]:
    """The rounds of either method: (level, rounds done, whether nothing is left to do)."""
    level = math.log(mass) - _log_total(rows.sums)
    for done in range(1, method.rounds + 1):
        if method.dykstra:
            if done > 1:
                _balance(gibbs, rows, columns, level, done)
                sum_rows(gibbs, columns.factors, rows.sums)
            level = min(fill_level(rows, mass), highest)
        _clip(rows, level, method.dykstra)
        sum_columns(gibbs, rows.factors, columns.sums)
        if method.dykstra:
            level = min(fill_level(columns, mass), highest)
        _clip(columns, level, method.dykstra)
        sum_rows(gibbs, columns.factors, rows.sums)
        if not method.dykstra:
            moved = -math.inf
            for row in range(len(rows.sums)):
                moved = _log_add(moved, rows.factors[row] + rows.sums[row])
            level = math.log(mass) - moved
        elif _settled(rows, level, method.tolerance):
            return level, done, True
    return level, method.rounds, not method.dykstra


@step
def _finish_axis(axis: Axis, level: float, shift: float) -> None:
    for index in range(len(axis.sums)):
        axis.sums[index] = math.exp(level + axis.factors[index] + axis.sums[index])
        axis.factors[index] += shift


@step
def _solve_pair(problems: Problems, method: Method, plans: TransportPlans, pair: int) -> None:
    matrices, reg = problems.similarities, problems.reg
    rows, columns, bounds = parts_of(problems, plans, pair)
    top = value_range(matrices.values[bounds[0] : bounds[-1]], problems.background)[1]
    gibbs = Gibbs(bounds, matrices.columns, plans.link_masses, (problems.background - top) / reg)
    for link in range(bounds[0], bounds[-1]):
        value = matrices.values[link]
        gibbs.excess[link] = (value - top) / reg + math.log(-math.expm1((problems.background - value) / reg))
    rows.factors[:] = 0.0
    columns.factors[:] = 0.0
    sum_rows(gibbs, columns.factors, rows.sums)
    highest = (top - problems.threshold) / reg
    level, rounds, settled = _iterate(gibbs, rows, columns, problems.masses[pair], highest, method)
    for row in range(len(rows.sums)):
        for link in range(bounds[row], bounds[row + 1]):
            factors = level + rows.factors[row] + columns.factors[matrices.columns[link]]
            plans.link_masses[link] = math.exp(factors + (matrices.values[link] - top) / reg)
    _finish_axis(rows, level, level - top / reg)
    _finish_axis(columns, level, 0.0)
    record_outcome(plans, pair, rows, columns, rounds, settled, method.tolerance)


@kernel
def solve_in_logs(problems: Problems, method: Method, plans: TransportPlans) -> None:
    """Solve the problems that are not solved yet."""
    for pair in range(len(problems.masses)):
        if not plans.solved[pair]:
            _solve_pair(problems, method, plans, pair)
