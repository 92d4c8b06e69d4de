"""A seeded sample of an input's records."""

import hashlib

import numpy as np

from opt_prep.core.batch import LoadedPairs, PairBatch


def sample(loaded: LoadedPairs, file: int, share: float, seed: int) -> LoadedPairs:
    """Keep each pair with the chance `share`. A smaller share keeps a part of what a larger one does."""
    if share >= 1:
        return loaded
    return loaded._replace(batches=[_thin(batch, file, share, seed) for batch in loaded.batches])


def _thin(batch: PairBatch, file: int, share: float, seed: int) -> PairBatch:
    digests = (hashlib.sha256(f"{seed} {file} {record}".encode()).digest() for record in batch.records)
    return batch.take(np.flatnonzero([int.from_bytes(digest[:8]) < share * 2**64 for digest in digests]))
