"""Shard rows to one number a pair and metric. Fresh selections and stored shards take the same way."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Floats
from opt_prep.core.schema import SIDES
from opt_prep.core.settings import Settings
from opt_prep.evaluation.metrics import precision_at_k, recall_at_k, reciprocal_rank

PAIR_COLUMNS = ["id", "source_id", "target_id", "split", "label"]
PAIR_SCORES = ["score", "source_coverage", "target_coverage", "cosine"]
SENTENCE_METRICS = ["recall", "precision", "mrr"]

Measures = dict[str, Floats]


@dataclass(frozen=True)
class Candidate:
    """One line of a report: its settings, and its measures of every pair. Predictions have no settings."""

    settings: Settings | None
    measures: Measures
    # The folder, when it was read from shards.
    shards: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """Several candidates on the same pairs, in the same order."""

    pairs: pa.Table
    candidates: list[Candidate]
    notes: list[str] = field(default_factory=list)


def measure(
    rows: pa.RecordBatch,
    kept: Sequence[list[list[int]]],
    rankings: Sequence[Sequence[Iterable[int]]],
    cutoffs: Sequence[int | None],
) -> Measures:
    """`kept` and `rankings` hold sentence numbers by side and pair. A pair without labels measures NaN."""
    measures = {name: np.asarray(rows[name], np.float64) for name in PAIR_SCORES}
    negative = [label in (0, "0") for label in rows["label"].to_pylist()]
    for side, own_kept, own_rankings, k in zip(SIDES, kept, rankings, cutoffs, strict=True):
        found = np.full((len(rows), len(SENTENCE_METRICS)), math.nan)
        for pair, gold in enumerate(rows[f"{side}_gold"].to_pylist()):
            if gold and not negative[pair]:
                found[pair] = (
                    recall_at_k(own_kept[pair], gold, k),
                    precision_at_k(own_kept[pair], gold, k),
                    reciprocal_rank(own_rankings[pair], gold),
                )
        measures |= {f"{side}_{name}": values for name, values in zip(SENTENCE_METRICS, found.T, strict=True)}
    measures["sentences_kept"] = np.sum([list(map(len, own)) for own in kept], axis=0, dtype=np.float64)
    measures["sentences_read"] = np.sum([rows[f"{side}_count"] for side in SIDES], axis=0, dtype=np.float64)
    return measures


def cutoff(settings: Settings) -> tuple[int | None, int | None]:
    """Each side's k of R@k. There is none when k does not limit what is kept."""
    return (None, None) if settings.invert else settings.counts()


def concatenate(parts: Sequence[Measures]) -> Measures:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def scores_among(names: Collection[str]) -> list[str]:
    """A model's probability if there is one, and the scores that need no training."""
    return [name for name in ("probability", *PAIR_SCORES) if name in names]
