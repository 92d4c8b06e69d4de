"""Soft selection: equations 3 to 6 of Yu et al. (2022) as a layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from opt_prep.core.annotations import type_checked
from opt_prep.core.errors import UsageError
from opt_prep.training.soft.transport import (
    LOG_ZERO,
    full_log_plan,
    partial_log_plan,
    sparse_log_plan,
)
from opt_prep.training.train_options import TRANSPORTS

SOT_CAPACITY = 3.0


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
        rows, columns = _mask_for(source, source_mask), _mask_for(target, target_mask)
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
        reg, iters = self.reg, self.iters
        if self.transport == "ot":
            return full_log_plan(-cosine, rows, columns, reg=reg, iters=iters)
        if self.transport == "sot":
            # It needs costs of both signs: only matches above the pair's mean beat a dummy.
            cells = (rows.sum(1) * columns.sum(1)).clamp(min=1)
            cost = (cosine.sum((1, 2)) / cells)[:, None, None] - cosine
            return sparse_log_plan(cost, rows, columns, capacity=SOT_CAPACITY, reg=reg, iters=iters)
        return partial_log_plan(
            -cosine, rows, columns, eps=self.eps, reg=reg, iters=iters, dykstra=self.dykstra
        )

    def _weights(self, log_mass: Tensor, mask: Tensor) -> Tensor:
        # Facing an empty document no sentence has mass, and all weigh the same.
        logits = log_mass.masked_fill(log_mass < LOG_ZERO / 2, 0)
        if self.training:
            uniform = torch.rand_like(logits).clamp(min=torch.finfo(logits.dtype).tiny)
            logits = logits - (-uniform.log()).log()
        return (logits / self.temperature).masked_fill(~mask, LOG_ZERO).softmax(1) * mask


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
