"""A seeded sample of an input's records."""

import hashlib

import numpy as np

from opt_prep.core.batch import PairBatch
from opt_prep.inputs.source import Loaded


def sample(loaded: Loaded, file: int, share: float, seed: int) -> Loaded:
    """Keep each pair with the chance `share`. A smaller share keeps a part of what a larger one does."""
    if share >= 1:
        return loaded
    return [_thin(item, file, share, seed) if isinstance(item, PairBatch) else item for item in loaded]


def _thin(batch: PairBatch, file: int, share: float, seed: int) -> PairBatch:
    digests = (hashlib.sha256(f"{seed} {file} {record}".encode()).digest() for record in batch.records)
    return batch.take(np.flatnonzero([int.from_bytes(digest[:8]) < share * 2**64 for digest in digests]))
