"""`partial_transport` against POT, at equal accuracy. Both build the whole plan."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import ot

from benchmarks.timing import print_table
from opt_prep import partial_transport

EPS, REG = 0.25, 0.1
# The largest error allowed in any entry of the plan.
ACCURACY = 1e-4
PAN_DENSITY = 0.16
Solver = Callable[[np.ndarray, float], np.ndarray]


def problem(size: int, density: float, seed: int) -> np.ndarray:
    """Weak chance overlap, and a true match for one sentence in ten."""
    rng = np.random.default_rng(seed)
    similarity = rng.exponential(0.05, (size, size)) * (rng.random((size, size)) < density)
    matched = rng.permuted(np.tile(np.arange(size), (2, 1)), axis=1)[:, : size // 10]
    similarity[matched[0], matched[1]] = rng.uniform(0.3, 1.0, size // 10)
    return -similarity


def ours(cost: np.ndarray, tolerance: float) -> np.ndarray:
    return partial_transport(cost, EPS, reg=REG, tol=tolerance).plan()


def pot(cost: np.ndarray, rounds: float) -> np.ndarray:
    ones = np.ones(len(cost))
    return ot.partial.entropic_partial_wasserstein(
        ones, ones, cost, REG, m=EPS * len(cost), numItermax=int(rounds), stopThr=0
    )


def seconds(solver: Solver, cost: np.ndarray, setting: float, exact: np.ndarray) -> float:
    times: list[float] = []
    while sum(times) < 0.1:
        started = time.perf_counter()
        plan = solver(cost, setting)
        times.append(time.perf_counter() - started)
    if np.abs(plan - exact).max() > ACCURACY:
        raise SystemExit(f"{solver.__name__} is not accurate enough on a problem of size {len(cost)}")
    return statistics.median(times)


def fewest_rounds(cost: np.ndarray, exact: np.ndarray) -> int:
    """POT checks its threshold only now and then, so it is told the least number of rounds that will do.

    They are counted on the same iteration in factored form, which is far quicker than trying POT itself.
    """
    gibbs, mass = np.exp(-cost / REG), EPS * len(cost)
    v, level, rounds = np.ones(len(cost)), mass / gibbs.sum(), 0
    while True:
        u = np.minimum(1 / (level * (gibbs @ v)), 1)
        v = np.minimum(1 / (level * (u @ gibbs)), 1)
        level, rounds = mass / (u @ gibbs @ v), rounds + 1
        if np.abs(level * u[:, None] * gibbs * v - exact).max() <= ACCURACY:
            return rounds


def main() -> None:
    rows = []
    for size in (10, 50, 200, 2000):
        for density in (PAN_DENSITY, 1.0):
            timings = []
            for seed in range(15 if size <= 50 else 3 if size <= 200 else 1):
                cost = problem(size, density, seed)
                exact = ours(cost, 1e-12)
                tolerance = next(
                    t for t in (1e-4, 1e-5, 1e-6) if np.abs(ours(cost, t) - exact).max() <= ACCURACY
                )
                rounds = fewest_rounds(cost, exact)
                timings.append(
                    (seconds(ours, cost, tolerance, exact), seconds(pot, cost, rounds, exact), rounds)
                )
            own, theirs, rounds = np.median(timings, axis=0)
            rows.append(
                {
                    "size": f"{size:,} x {size:,}",
                    "not zero": f"{density:.0%}",
                    "opt-prep": f"{own * 1e3:.3g} ms",
                    "POT": f"{theirs * 1e3:,.1f} ms",
                    "POT's rounds": f"{rounds:.0f}",
                    "ratio": f"{theirs / own:.1f}",
                }
            )
    print_table("Solver", rows)


if __name__ == "__main__":
    main()
