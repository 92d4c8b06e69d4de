"""Differentiable sentence selection, for use inside any PyTorch model."""

from opt_prep.training.soft.selection import SentenceWeights, SoftSelection

__all__ = ["SentenceWeights", "SoftSelection"]
