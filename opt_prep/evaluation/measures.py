"""Shard rows to one number a pair and metric. Fresh selections and stored shards take the same way."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.schema import PAIR_SCORES, SIDES
from opt_prep.core.settings import Settings
from opt_prep.evaluation.pairs import NEGATIVE, Pairs, classes_of

SENTENCE_METRICS = ["recall", "precision", "mrr"]

# Of some pairs, and of all.
Measures = dict[str, NDArray[Any]]
AllMeasures = Mapping[str, NDArray[Any]]


class Ranked(NamedTuple):
    """Pair p has the sentence numbers `sentences[bounds[p]:bounds[p + 1]]`."""

    sentences: Ints
    bounds: Ints

    @classmethod
    def from_lists(cls, lists: pa.Array) -> "Ranked":
        offsets = arrays.offsets_in(lists)
        numbers = arrays.values_of(lists.values[offsets[0] : offsets[-1]], np.int32)
        return cls(numbers.astype(np.int64), offsets - offsets[0])

    def places(self) -> Ints:
        return np.arange(len(self.sentences)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def first(self, k: int | None) -> "Ranked":
        if k is None:
            return self
        return Ranked(
            self.sentences[self.places() < k], arrays.offsets_of(np.minimum(np.diff(self.bounds), k))
        )

    def keys(self) -> Ints:
        """One number for a pair and a sentence."""
        return arrays.owners(self.bounds) << 32 | self.sentences


@dataclass(frozen=True)
class Candidate:
    """One line of a report: its settings, and its measures of every pair. Predictions have no settings."""

    settings: Settings | None
    measures: AllMeasures
    # The folder, when it was read from shards.
    shards: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """Several candidates on the same pairs, in the same order."""

    pairs: Pairs
    candidates: list[Candidate]
    notes: list[str] = field(default_factory=list)


def measure(
    rows: pa.RecordBatch, kept: Sequence[Ranked], rankings: Sequence[Ranked], cutoffs: Sequence[int | None]
) -> Measures:
    """`kept` and `rankings` are by side. A pair without labels measures NaN."""
    measures = {name: arrays.values_of(rows[name], np.float32) for name in PAIR_SCORES}
    positive = classes_of(rows["label"]) != NEGATIVE
    for side, own_kept, ranking, k in zip(SIDES, kept, rankings, cutoffs, strict=True):
        gold = rows[f"{side}_gold"]
        labelled = np.unique(Ranked.from_lists(gold).keys())
        labelled = labelled[(positive & arrays.validity(gold))[labelled >> 32]]
        found = _sentence_metrics(labelled, own_kept.first(k), ranking, k)
        measures |= {f"{side}_{name}": values for name, values in zip(SENTENCE_METRICS, found, strict=True)}
    measures["sentences_kept"] = np.diff(kept[0].bounds + kept[1].bounds).astype(np.int32)
    measures["sentences_read"] = np.add(
        *(arrays.values_of(rows[f"{side}_count"], np.int32) for side in SIDES)
    )
    return measures


def _sentence_metrics(labelled: Ints, kept: Ranked, ranking: Ranked, k: int | None) -> Floats:
    """`recall_at_k`, `precision_at_k` and `reciprocal_rank` for all pairs at once."""
    count = len(kept.bounds) - 1
    if not len(labelled):
        return np.full((len(SENTENCE_METRICS), count), math.nan)
    wanted, keys = np.bincount(labelled >> 32, minlength=count), kept.keys()
    hits = np.bincount(keys[np.isin(keys, labelled)] >> 32, minlength=count)
    reciprocals, is_hit = np.zeros(count), np.isin(keys := ranking.keys(), labelled)
    np.maximum.at(reciprocals, keys[is_hit] >> 32, 1 / (ranking.places()[is_hit] + 1))
    found = hits / np.clip(wanted, 1, k), hits / np.maximum(np.diff(kept.bounds), 1), reciprocals
    return np.where(wanted > 0, found, math.nan)


def cutoff(settings: Settings) -> tuple[int | None, int | None]:
    """Each side's k of R@k. There is none when k does not limit what is kept."""
    return (None, None) if settings.invert else settings.counts()


def scores_among(names: Collection[str]) -> list[str]:
    """A model's probability if there is one, and the scores that need no training."""
    return [name for name in ("probability", *PAIR_SCORES) if name in names]
