import math

import numpy as np
import ot
import pytest
from scipy.special import logsumexp

from opt_prep import OptPrepError, UsageError, partial_transport
from opt_prep.base.arrays import from_dense, to_dense
from opt_prep.matching import transport
from opt_prep.matching.transport import Method, Problems, solve


def random_problem(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 14, 2)
    cost = -rng.random((height, width)) * (rng.random((height, width)) < rng.choice([0.15, 0.5, 1.0]))
    caps = [rng.uniform(0.3, 2, size) if seed % 2 else np.ones(size) for size in (height, width)]
    return cost, *caps, rng.choice([0.1, 0.25, 0.6, 0.9])


def paper_loop(cost, rows, columns, mass, reg, rounds):
    plan = -cost / reg
    plan += np.log(mass) - logsumexp(plan)
    for _ in range(rounds):
        plan += np.minimum(np.log(rows) - logsumexp(plan, 1), 0)[:, None]
        plan += np.minimum(np.log(columns) - logsumexp(plan, 0), 0)
        plan += np.log(mass) - logsumexp(plan)
    return np.exp(plan)


@pytest.fixture(params=["scaling", "logs"])
def either_solver(request, monkeypatch):
    if request.param == "logs":
        solve = transport.solve_by_scaling
        monkeypatch.setattr(transport, "solve_by_scaling", lambda *args, logs: solve(*args, True))


@pytest.mark.parametrize("seed", range(25))
def test_dykstra_agrees_with_pot(seed, either_solver):
    cost, rows, columns, eps = random_problem(seed)
    ours = partial_transport(cost, eps, reg=0.2, row_caps=rows, column_caps=columns, tol=1e-11, iters=10**5)
    mass = eps * min(rows.sum(), columns.sum())
    theirs = ot.partial.entropic_partial_wasserstein(
        rows, columns, cost, 0.2, mass, numItermax=3000, stopThr=1e-14
    )
    assert ours.converged
    np.testing.assert_allclose(ours.plan(), theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize("reg", [0.5, 0.05, 0.001])
def test_the_paper_loop_equals_a_plain_twin(reg, either_solver):
    for cost, rows, columns, eps in map(random_problem, range(30)):
        ours = partial_transport(cost, eps, reg=reg, row_caps=rows, column_caps=columns, method="paper")
        twin = paper_loop(cost, rows, columns, eps * min(rows.sum(), columns.sum()), reg, 10)
        np.testing.assert_allclose(ours.plan(), twin, atol=1e-9)
        assert ours.converged == (max((twin.sum(1) / rows).max(), (twin.sum(0) / columns).max()) <= 1.0001)


@pytest.mark.parametrize("reg", [10, 0.1, 0.02, 0.003, 1e-4])
@pytest.mark.parametrize("whole", [False, True])
def test_plans_are_finite_move_the_mass_and_meet_the_caps_or_say_not(reg, whole):
    met = 0
    for cost, rows, columns, eps in map(random_problem, range(100)):
        eps = 1.0 if whole else eps
        result = partial_transport(cost, eps, reg=reg, row_caps=rows, column_caps=columns)
        plan = result.plan()
        assert plan.sum() == pytest.approx(eps * min(rows.sum(), columns.sum()))
        np.testing.assert_allclose(plan.sum(1), result.row_mass, atol=1e-9)
        np.testing.assert_allclose(plan.sum(0), result.column_mass, atol=1e-9)
        if result.converged:
            assert (result.row_mass <= rows * 1.0001).all()
            assert (result.column_mass <= columns * 1.0001).all()
        met += result.converged
    assert met >= (95 if reg >= 0.02 else 40)


def test_costs_that_underflow_give_a_flat_plan():
    np.testing.assert_allclose(partial_transport(np.full((4, 5), 99.0), 0.5).plan(), 0.1)


def test_a_mass_that_rounding_makes_infeasible_is_moved():
    caps = np.full(6, 1 / 6)
    result = partial_transport(np.random.default_rng(0).random((6, 6)), 1.0, row_caps=caps, column_caps=caps)
    assert result.converged
    np.testing.assert_allclose(result.row_mass, caps, rtol=1e-4)


def test_one_strong_cell_needs_dykstra():
    cost = np.zeros((10, 10))
    cost[3, 4] = -2
    assert partial_transport(cost).converged
    assert not partial_transport(cost, method="paper").converged


def test_strong_matches_of_unequal_leak_settle_in_a_few_rounds(either_solver):
    cost = -np.eye(12, 200) * np.r_[np.full(2, 2.0), np.zeros(10)][:, None]
    cost[0, 50], cost[7, 1] = -0.3, -0.2
    result = partial_transport(cost, 0.17, reg=0.08)
    assert result.converged
    assert result.rounds <= 10


def test_with_a_threshold_only_what_is_worth_it_moves(either_solver):
    similarity = np.random.default_rng(1).random((7, 3))
    blocks, u, v = from_dense([similarity]), np.ones(7), np.ones(3)
    problems = Problems(blocks, -math.inf, np.ones(7), np.full(3, 2.0), np.array([6.0]), 0.1, 0.8)
    gibbs = np.exp((similarity - 0.8) / 0.1)
    for _ in range(2000):
        u = np.minimum(1 / (gibbs @ v), 1)
        v = np.minimum(2 / (u @ gibbs), 1)
    plan = to_dense(blocks, 0, solve(problems, Method(True, 1000, 1e-10)).entry_masses)
    np.testing.assert_allclose(plan, u[:, None] * gibbs * v, atol=1e-8)
    assert plan.sum() < 5.9


def test_the_level_fills_exactly_the_mass():
    sums = np.exp(np.random.default_rng(2).normal(0, 8, 40))
    level = transport._fill_level(transport._Axis(np.ones(40), np.ones(40), sums), 17.5, None)
    assert np.minimum(level * sums, 1).sum() == pytest.approx(17.5)


@pytest.mark.parametrize(
    "bad",
    [{"cost": [[np.nan]]}, {"cost": [1.0]}, {"eps": 0}, {"reg": 0}, {"row_caps": [1, 1]}, {"method": "x"}],
)
def test_bad_arguments_are_refused(bad):
    with pytest.raises(UsageError):
        partial_transport(**{"cost": [[1.0]], **bad})


def test_a_plan_that_is_not_finite_is_an_error():
    with pytest.raises(OptPrepError, match="not finite"):
        partial_transport([[-1e308, 1e308], [1e308, 1e308]], 1.0, reg=1e-300)
