"""Soft selection: equations 3 to 6 of Yu et al. (2022) as a layer, and the transport solvers under it.

Each solver takes costs of shape (batch, M, N) and boolean masks of shape (batch, M) and (batch, N), and
returns the logarithm of an entropic plan. All run a fixed number of rounds: a stopping test would let one
pair of a batch change the result of another.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from opt_prep.base.errors import UsageError
from opt_prep.base.options import type_checked
from opt_prep.training.options import TRANSPORTS

# Stands for log(0). With -inf, a row of padding would give NaN gradients.
_LOG_ZERO = -1e30
# Under `sot`, a sentence of the shorter side receives at most this mass.
_SOT_CAPACITY = 3.0


class SentenceWeights(NamedTuple):
    """Each side's weights sum to 1 over its sentences, and are 0 on padding."""

    source: Tensor  # (batch, M)
    target: Tensor  # (batch, N)
    plan: Tensor  # (batch, M, N)


class SoftSelection(nn.Module):
    """Weighs the sentences of two documents by how much mass a transport plan moves through them.

    The cost is minus the cosine between sentence vectors. The weights are a Gumbel softmax of
    the plan's row and column sums, with no noise in evaluation mode. The layer has no parameters.

    Args:
        eps: the share of the shorter document's mass that `opt` moves.
        reg: the weight of the entropy; lower gives a sharper plan and needs more rounds.
        temperature: of the softmax; lower gives sharper weights.
        transport: `opt` (partial), `ot` (full) or `sot` (sparse; Swanson et al. 2020).
        iters: rounds of the solver.
        dykstra: add Dykstra's corrections to `opt`. The paper's loop lacks them.

    Example:
        >>> source, target = torch.randn(2, 7, 16), torch.randn(2, 4, 16)
        >>> weights = SoftSelection(eps=0.25)(source, target)
        >>> (weights.source[..., None] * source).sum(dim=1).shape
        torch.Size([2, 16])
    """

    @type_checked()
    def __init__(
        self,
        eps: float = 0.25,
        reg: float = 0.5,
        temperature: float = 1.0,
        transport: str = "opt",
        iters: int = 10,
        dykstra: bool = False,
    ) -> None:
        super().__init__()
        if transport not in TRANSPORTS:
            raise UsageError(f"transport must be one of {TRANSPORTS}, not {transport!r}")
        if not 0 < eps <= 1:
            raise UsageError(f"eps must be above 0 and at most 1, not {eps}")
        for name, value in [("reg", reg), ("temperature", temperature), ("iters", iters)]:
            if not value > 0:
                raise UsageError(f"{name} must be above 0, not {value}")
        self.eps = eps
        self.reg = reg
        self.temperature = temperature
        self.transport = transport
        self.iters = iters
        self.dykstra = dykstra

    def forward(
        self,
        source: Tensor,
        target: Tensor,
        source_mask: Tensor | None = None,
        target_mask: Tensor | None = None,
    ) -> SentenceWeights:
        """Vectors are (batch, sentences, size); masks are (batch, sentences), 0 on padding."""
        rows = _mask_for(source, source_mask)
        columns = _mask_for(target, target_mask)
        # Half precision is too coarse for sums of logs.
        with torch.autocast(source.device.type, enabled=False):
            cosine = _unit_vectors(source, rows) @ _unit_vectors(target, columns).mT
            log_plan = self._log_plan(cosine, rows, columns)
            return SentenceWeights(
                self._weights(log_plan.logsumexp(2), rows),
                self._weights(log_plan.logsumexp(1), columns),
                log_plan.exp(),
            )

    def _log_plan(self, cosine: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        reg = self.reg
        iters = self.iters
        if self.transport == "ot":
            return full_log_plan(-cosine, rows, columns, reg=reg, iters=iters)
        if self.transport == "sot":
            # It needs costs of both signs: only matches above the pair's mean beat a dummy.
            cells = (rows.sum(1) * columns.sum(1)).clamp(min=1)
            cost = (cosine.sum((1, 2)) / cells)[:, None, None] - cosine
            return sparse_log_plan(cost, rows, columns, capacity=_SOT_CAPACITY, reg=reg, iters=iters)
        return partial_log_plan(
            -cosine, rows, columns, eps=self.eps, reg=reg, iters=iters, dykstra=self.dykstra
        )

    def _weights(self, log_mass: Tensor, mask: Tensor) -> Tensor:
        # Facing an empty document no sentence has mass, and all weigh the same.
        logits = log_mass.masked_fill(log_mass < _LOG_ZERO / 2, 0)
        if self.training:
            uniform = torch.rand_like(logits).clamp(min=torch.finfo(logits.dtype).tiny)
            logits = logits - (-uniform.log()).log()
        return (logits / self.temperature).masked_fill(~mask, _LOG_ZERO).softmax(1) * mask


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
    row_scale = torch.zeros_like(kernel[:, :, :1])
    column_scale = torch.zeros_like(kernel[:, :1])
    total_scale = mass - _total(kernel)
    for _ in range(iters):
        # Dykstra may undo an earlier round's clipping; the paper's loop only ever clips more.
        row_limit = torch.zeros_like(row_scale) if dykstra else row_scale
        column_limit = torch.zeros_like(column_scale) if dykstra else column_scale
        row_scale = (-total_scale - _row_sums(kernel + column_scale)).clamp(max=row_limit)
        column_sums = _column_sums(kernel + row_scale)
        column_scale = (-total_scale - column_sums).clamp(max=column_limit)
        total_scale = mass - _total(column_sums + column_scale)
    return _masked(kernel + row_scale + column_scale + total_scale, rows, columns)


def full_log_plan(cost: Tensor, rows: Tensor, columns: Tensor, *, reg: float, iters: int) -> Tensor:
    """Move all of the masses 1/M to the masses 1/N (Sinkhorn; Cuturi 2013)."""
    kernel = _masked(-cost / reg, rows, columns)
    row_mass = -_counts(rows, cost).log()
    column_mass = -_counts(columns, cost).log()
    column_scale = torch.zeros_like(kernel[:, :1])
    for _ in range(iters):
        row_scale = (row_mass - _row_sums(kernel + column_scale)).masked_fill(~rows[:, :, None], 0)
        column_scale = (column_mass - _column_sums(kernel + row_scale)).masked_fill(~columns[:, None], 0)
    return _masked(kernel + row_scale + column_scale, rows, columns)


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
    row_cap = (1 - rows_are_longer) * log_capacity
    column_cap = rows_are_longer * log_capacity
    column_scale = torch.zeros_like(kernel[:, :1])
    for _ in range(iters):
        row_scale = (row_cap - _row_sums(kernel + column_scale)).clamp(max=0)
        column_scale = (column_cap - _column_sums(kernel + row_scale)).clamp(max=0)
    return _masked(kernel + row_scale + column_scale, rows, columns)


def _mask_for(vectors: Tensor, mask: Tensor | None) -> Tensor:
    if vectors.dim() != 3:
        raise ValueError(f"vectors must be (batch, sentences, size), not {tuple(vectors.shape)}")
    if mask is None:
        return vectors.new_ones(vectors.shape[:2], dtype=torch.bool)
    if mask.shape != vectors.shape[:2]:
        raise ValueError(f"the mask must be {tuple(vectors.shape[:2])}, not {tuple(mask.shape)}")
    return mask.bool()


def _unit_vectors(vectors: Tensor, mask: Tensor) -> Tensor:
    vectors = vectors.to(torch.promote_types(vectors.dtype, torch.float32))
    return functional.normalize(vectors.masked_fill(~mask[..., None], 0), dim=2)


def _masked(values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return values.masked_fill(~(rows[:, :, None] & columns[:, None]), _LOG_ZERO)


def _counts(mask: Tensor, like: Tensor) -> Tensor:
    return mask.sum(1).clamp(min=1).to(like.dtype)[:, None, None]


def _row_sums(logs: Tensor) -> Tensor:
    return logs.logsumexp(2, keepdim=True)


def _column_sums(logs: Tensor) -> Tensor:
    return logs.logsumexp(1, keepdim=True)


def _total(logs: Tensor) -> Tensor:
    return logs.logsumexp((1, 2), keepdim=True)
