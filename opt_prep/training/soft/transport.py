"""Entropic transport plans for batches of padded cost matrices, in logs.

Each solver takes costs of shape (batch, M, N) and boolean masks of shape (batch, M) and
(batch, N), and returns the logarithm of the plan. All run a fixed number of rounds: a stopping
test would let one pair of a batch change the result of another.
"""

import torch
from torch import Tensor

# Stands for log(0). With -inf, a row of padding would give NaN gradients.
LOG_ZERO = -1e30


def partial_log_plan(
    cost: Tensor,
    rows: Tensor,
    columns: Tensor,
    *,
    eps: float,
    reg: float,
    iters: int,
    dykstra: bool = True,
) -> Tensor:
    """Move `eps * min(M, N)` of mass, at most 1 out of each row and into each column.

    With Dykstra's corrections the rounds converge to the minimum of `<C, T> + reg * sum(T log T)`
    (Benamou et al. 2015). Without them they are equation 5 of Yu et al. (2022).
    Like the compiled solver, both start from the kernel scaled to that mass.
    """
    kernel = _masked(-cost / reg, rows, columns)
    shorter = torch.minimum(rows.sum(1), columns.sum(1)).clamp(min=1).to(cost.dtype)
    mass = (eps * shorter).log()[:, None, None]
    u, v = torch.zeros_like(kernel[:, :, :1]), torch.zeros_like(kernel[:, :1])
    scale = mass - _total(kernel)
    for _ in range(iters):
        # Dykstra may undo an earlier round's clipping; the paper's loop only ever clips more.
        u = (-scale - _row_sums(kernel + v)).clamp(max=torch.zeros_like(u) if dykstra else u)
        column_sums = _column_sums(kernel + u)
        v = (-scale - column_sums).clamp(max=torch.zeros_like(v) if dykstra else v)
        scale = mass - _total(column_sums + v)
    return _masked(kernel + u + v + scale, rows, columns)


def full_log_plan(cost: Tensor, rows: Tensor, columns: Tensor, *, reg: float, iters: int) -> Tensor:
    """Move all of the masses 1/M to the masses 1/N (Sinkhorn; Cuturi 2013)."""
    kernel = _masked(-cost / reg, rows, columns)
    row_mass, column_mass = (-_counts(mask, cost).log() for mask in (rows, columns))
    v = torch.zeros_like(kernel[:, :1])
    for _ in range(iters):
        u = (row_mass - _row_sums(kernel + v)).masked_fill(~rows[:, :, None], 0)
        v = (column_mass - _column_sums(kernel + u)).masked_fill(~columns[:, None], 0)
    return _masked(kernel + u + v, rows, columns)


def sparse_log_plan(
    cost: Tensor, rows: Tensor, columns: Tensor, *, capacity: float, reg: float, iters: int
) -> Tensor:
    """Relaxed one-to-k assignment (Swanson et al. 2020), for costs of both signs.

    A sentence of the longer side sends at most 1, one of the shorter side receives at most
    `capacity`, and dummy nodes take the rest at no cost.
    """
    kernel = _masked(-cost / reg, rows, columns)
    rows_are_longer = (_counts(rows, cost) >= _counts(columns, cost)).to(cost.dtype)
    log_capacity = cost.new_tensor(capacity).log()
    row_cap, column_cap = (1 - rows_are_longer) * log_capacity, rows_are_longer * log_capacity
    v = torch.zeros_like(kernel[:, :1])
    for _ in range(iters):
        u = (row_cap - _row_sums(kernel + v)).clamp(max=0)
        v = (column_cap - _column_sums(kernel + u)).clamp(max=0)
    return _masked(kernel + u + v, rows, columns)


def _masked(values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return values.masked_fill(~(rows[:, :, None] & columns[:, None]), LOG_ZERO)


def _counts(mask: Tensor, like: Tensor) -> Tensor:
    return mask.sum(1).clamp(min=1).to(like.dtype)[:, None, None]


def _row_sums(logs: Tensor) -> Tensor:
    return logs.logsumexp(2, keepdim=True)


def _column_sums(logs: Tensor) -> Tensor:
    return logs.logsumexp(1, keepdim=True)


def _total(logs: Tensor) -> Tensor:
    return logs.logsumexp((1, 2), keepdim=True)
