"""Solve a batch of partial transport problems."""

import itertools

import numpy as np

from opt_prep.core.errors import PairError
from opt_prep.transport.problem import Method, Problems, TransportPlans
from opt_prep.transport.scaling import solve_by_scaling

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
