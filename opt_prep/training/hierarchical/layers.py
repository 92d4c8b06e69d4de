"""The parts that the hierarchical models share.

Sequences are (batch, length, size), with a boolean mask of (batch, length) that is False on the
padding at their end. No part lets padding change a result, and all accept an empty sequence.
"""

from typing import Any

import torch
from torch import Tensor, nn


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask


def masked_sum(vectors: Tensor, mask: Tensor) -> Tensor:
    return (vectors * mask[..., None]).sum(1)


def masked_mean(vectors: Tensor, mask: Tensor) -> Tensor:
    return masked_sum(vectors, mask) / mask.sum(1, keepdim=True).clamp(min=1)


class BiGRU(nn.Module):
    """Two one-way GRUs. On the CPU this trains faster than one over packed sequences."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.forwards = nn.GRU(input_size, size // 2, batch_first=True)
        self.backwards = nn.GRU(input_size, size // 2, batch_first=True)
        self.register_state_dict_post_hook(_unshare_weights)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)

        def mirror(values: Tensor) -> Tensor:
            return values.gather(1, mirrored[..., None].expand_as(values))

        ahead, _ = self.forwards(vectors)
        behind, _ = self.backwards(mirror(vectors))
        return torch.cat([ahead, mirror(behind)], dim=-1)


def _unshare_weights(module: nn.Module, state: dict[str, Any], prefix: str, _: object) -> None:
    """cuDNN keeps a GRU's weights in one buffer, which safetensors refuses to save."""
    for name, _parameter in module.named_parameters():
        state[prefix + name] = state[prefix + name].clone()


class AttentionPool(nn.Module):
    """A learned weighted mean (Yang et al. 2016)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, 1, bias=False))

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        weights = masked_softmax(self.score(vectors).squeeze(-1), mask)
        return (weights[..., None] * vectors).sum(1)


class CrossAttention(nn.Module):
    """Cross-document attention (Zhou et al. 2020): `affine([q; sum of softmax(v . q) v])`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.affine = nn.Linear(2 * size, size)

    def forward(self, queries: Tensor, others: Tensor, other_mask: Tensor) -> Tensor:
        attended = masked_softmax(queries @ others.mT, other_mask[:, None]) @ others
        updated: Tensor = self.affine(torch.cat([queries, attended], dim=-1))
        return updated
