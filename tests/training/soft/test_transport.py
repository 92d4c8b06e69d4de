"""The torch solvers against the compiled one, on padded batches."""

import math

import numpy as np
import pytest
import torch

from opt_prep import partial_transport
from opt_prep.base.arrays import from_dense
from opt_prep.matching.transport import Method, Problems, solve
from opt_prep.training.soft import full_log_plan, partial_log_plan, sparse_log_plan

SHAPES = [(9, 4), (2, 8), (1, 1), (6, 6), (1, 5)]
COSTS = [np.random.default_rng(seed).uniform(-1, 1, shape) for seed, shape in enumerate(SHAPES)]


def assert_same_plans(solver, compiled, **settings):
    padded = torch.full((len(COSTS), 9, 8), -50.0, dtype=torch.float64)
    for number, cost in enumerate(COSTS):
        padded[number, : cost.shape[0], : cost.shape[1]] = torch.from_numpy(cost)
    rows, columns = (torch.arange(padded.shape[1 + n]) < torch.tensor(SHAPES)[:, [n]] for n in (0, 1))
    for plan, cost in zip(solver(padded, rows, columns, **settings).exp().numpy(), COSTS, strict=True):
        expected = np.zeros_like(plan)
        expected[: cost.shape[0], : cost.shape[1]] = compiled(cost)
        np.testing.assert_allclose(plan, expected, atol=1e-8)


@pytest.mark.parametrize(("eps", "reg"), [(0.25, 0.5), (0.5, 0.1), (0.9, 0.2)])
def test_dykstra(eps, reg):
    def compiled(cost):
        return partial_transport(cost, eps, reg=reg, tol=1e-12, iters=10_000).plan()

    assert_same_plans(partial_log_plan, compiled, eps=eps, reg=reg, iters=1000)


@pytest.mark.parametrize(("eps", "reg", "iters"), [(0.25, 0.5, 10), (1.0, 0.1, 3), (0.75, 0.001, 10)])
def test_the_papers_loop(eps, reg, iters):
    def compiled(cost):
        return partial_transport(cost, eps, reg=reg, method="paper", iters=iters).plan()

    assert_same_plans(partial_log_plan, compiled, eps=eps, reg=reg, iters=iters, dykstra=False)


def test_full_transport():
    def compiled(cost):
        rows, columns = (np.full(count, 1 / count) for count in cost.shape)
        return partial_transport(cost, 1.0, reg=0.5, row_caps=rows, column_caps=columns, tol=1e-12).plan()

    assert_same_plans(full_log_plan, compiled, reg=0.5, iters=200)


def test_sparse_transport():
    def compiled(cost):
        caps = (3.0, 1.0) if cost.shape[0] < cost.shape[1] else (1.0, 3.0)
        rows, columns = map(np.full, cost.shape, caps)
        mass = np.array([min(rows.sum(), columns.sum())])
        problems = Problems(from_dense([-cost]), -math.inf, rows, columns, mass, 0.5, 0.0)
        return solve(problems, Method(True, 10_000, 1e-12)).entry_masses.reshape(cost.shape)

    assert_same_plans(sparse_log_plan, compiled, capacity=3.0, reg=0.5, iters=1000)
