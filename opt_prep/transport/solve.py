"""Solve a batch of partial transport problems."""

import numpy as np

from opt_prep.core.errors import PairError
from opt_prep.transport.logs import solve_in_logs
from opt_prep.transport.problem import Method, Problems, TransportPlans
from opt_prep.transport.scaling import solve_by_scaling

TOLERANCE = 1e-4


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
    solve_by_scaling(problems, method, plans)
    if not plans.solved.all():
        solve_in_logs(problems, method, plans)
        if not plans.solved.all():
            raise PairError("the transport plan is not finite; use a larger --reg")
    return plans
