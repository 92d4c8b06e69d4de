"""Positive numbers, held as they are or, with `logs`, as their logarithms. Those never overflow."""

import math
from typing import Literal

from opt_prep.core.arrays import Floats
from opt_prep.jit.decorators import inlined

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
