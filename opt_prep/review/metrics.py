"""The metrics, as plain functions. A ranking lists sentence numbers, best first."""

import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import PairError
from opt_prep.base.schema import PAIR_SCORES, SIDES
from opt_prep.base.settings import Settings
from opt_prep.review.pairs import NEGATIVE, Pairs, classes_of

# A metric over groups of rows, each counted as often as its weight says. NaN where it is not defined.
Statistic = Callable[[Floats], float]
MOST_GROUPS = 20_000
_ROWS_AT_ONCE = 1 << 18


class Groups(NamedTuple):
    """What a bootstrap draws: each row's group, and how many there are. By default each row is its own."""

    of_row: np.ndarray | None = None
    size: int = 0

    @classmethod
    def pooled(cls, units: np.ndarray, seed: int) -> "Groups":
        """Each unit is a group, unless there are very many. They are then dealt into groups at random.

        Such groups are as independent as their units, so drawing them gives the same spread, much sooner.
        """
        count = int(units.max(initial=0)) + 1
        if count <= MOST_GROUPS:
            return cls(units.astype(np.int16), count)
        dealt = np.random.default_rng([seed, count]).integers(MOST_GROUPS, size=count, dtype=np.int16)
        return cls(dealt[units], MOST_GROUPS)

    def among(self, rows: Flags) -> "Groups":
        assert self.of_row is not None
        return Groups(self.of_row[rows], self.size)

    def sums(self, values: ArrayLike) -> Floats:
        if self.of_row is None:
            return np.asarray(values, np.float64)
        sums, by_row = np.zeros(self.size), np.asarray(values)
        for start in range(0, len(by_row), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            sums += np.bincount(self.of_row[part], by_row[part], self.size)
        return sums

    def spread(self, weights: Floats) -> Floats:
        """For each row, its group's weight."""
        return weights if self.of_row is None else weights[self.of_row]


EACH_ROW = Groups()


def recall_at_k(ranking: Sequence[int], labelled: Collection[int], k: int | None = None) -> float:
    """The labelled sentences among the first k, over `min(k, labelled)`. With no k, plain recall.

    >>> recall_at_k([4, 0, 7], {0, 7, 8}, k=2)
    0.5
    """
    wanted = set(labelled)
    return len(wanted.intersection(ranking[:k])) / min(k or len(wanted), len(wanted)) if wanted else math.nan


def precision_at_k(ranking: Sequence[int], labelled: Collection[int], k: int | None = None) -> float:
    """The share of the first k sentences that is labelled; of all of them, when there are fewer."""
    kept = ranking[:k]
    return len(set(labelled).intersection(kept)) / max(len(kept), 1) if len(labelled) else math.nan


def reciprocal_rank(ranking: Iterable[int], labelled: Collection[int]) -> float:
    """One over the place of the first labelled sentence, and 0 without one. MRR is its mean."""
    wanted = set(labelled)
    if not wanted:
        return math.nan
    return next((1 / place for place, sentence in enumerate(ranking, 1) if sentence in wanted), 0.0)


def auc(scores: ArrayLike, positive: ArrayLike) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    return auc_of(scores, positive)(np.ones(np.size(scores)))


def fit_threshold(scores: ArrayLike, positive: ArrayLike) -> float:
    """The threshold at which `score >= threshold` is right most often: the lowest, if several are.

    It lies midway between two scores, or is infinite when one answer for all rows is best.
    """
    negatives, positives = _sorted_by_class(np.asarray(scores), np.asarray(positive, np.bool_))
    # The best one lies just below a positive row's score, or above all.
    right = np.searchsorted(negatives, positives)
    right -= np.arange(len(positives), dtype=np.int32)
    if not len(positives) or right.max() + len(positives) < len(negatives):
        return math.inf if len(negatives) else -math.inf
    lowest = positives[right.argmax()]
    below = (each[: np.searchsorted(each, lowest)][-1:].tolist() for each in (negatives, positives))
    return (max(itertools.chain(*below), default=-math.inf) + float(lowest)) / 2


def ratio_of(numerators: ArrayLike, denominators: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    above, below = groups.sums(numerators), groups.sums(denominators)
    return lambda weights: _divide(weights @ above, weights @ below)


def mean_of(values: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    """Rows that are NaN do not count."""
    defined = ~np.isnan(values)
    return ratio_of(np.where(defined, values, 0), defined, groups)


def auc_of(scores: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    if np.size(scores) > MOST_GROUPS:
        return _linear_auc_of(np.asarray(scores), np.asarray(positive, np.bool_), groups)
    values, levels = np.unique(scores, return_inverse=True)
    cells = 2 * levels + np.asarray(positive, np.bool_)

    def statistic(weights: Floats) -> float:
        negatives, positives = np.bincount(cells, groups.spread(weights), 2 * len(values)).reshape(-1, 2).T
        return _divide(positives @ (np.cumsum(negatives) - negatives / 2), positives.sum() * negatives.sum())

    return statistic


def _linear_auc_of(scores: Floats, positive: Flags, groups: Groups) -> Statistic:
    """Exact for equal weights, and right to first order for others (DeLong et al. 1988). It is quick."""
    classes, means = _sorted_by_class(scores, positive), []
    for own, others in ((positive, classes[0]), (~positive, classes[1])):
        # Twice the number of the other class's rows that each one is above.
        above = np.zeros(len(scores), np.uint32)
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            rows = start + np.flatnonzero(own[start : start + _ROWS_AT_ONCE])
            rows = rows[np.argsort(scores[rows])]
            above[rows] = np.searchsorted(others, scores[rows]) + np.searchsorted(
                others, scores[rows], "right"
            )
        means.append(ratio_of(groups.sums(above) / max(2 * len(others), 1), groups.sums(own)))
    exact = means[0](np.ones(groups.size or len(scores)))
    return lambda weights: means[0](weights) + (1 - means[1](weights)) - exact


def _sorted_by_class(scores: Floats, positive: Flags) -> tuple[Floats, Floats]:
    negatives, positives = scores[~positive], scores[positive]
    negatives.sort()
    positives.sort()
    return negatives, positives


def accuracy_of(predicted: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    right = np.equal(predicted, positive)
    return ratio_of(right, np.ones_like(right), groups)


def f1_of(predicted: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    """F1 of the positive class."""
    said, true = np.asarray(predicted, np.int8), np.asarray(positive, np.int8)
    return ratio_of(2 * said * true, said + true, groups)


def bootstrap(statistics: Sequence[Statistic], groups: int, rounds: int = 1000, seed: int = 0) -> Floats:
    """Each statistic on `rounds` resamples of so many groups, as a (statistics, rounds) array.

    All see the same resamples, so the difference of two of its lines is a paired bootstrap.
    """
    generator, samples = np.random.default_rng(seed), np.empty((len(statistics), rounds))
    for number in range(rounds):
        weights = np.bincount(generator.integers(groups, size=groups), minlength=groups).astype(np.float64)
        samples[:, number] = [statistic(weights) for statistic in statistics]
    return samples


def interval(samples: Floats) -> tuple[float, float]:
    """The central 95% of the samples that are defined."""
    defined = samples[~np.isnan(samples)]
    low, high = np.quantile(defined, [0.025, 0.975]) if len(defined) else (math.nan, math.nan)
    return float(low), float(high)


def _divide(numerator: float | Floats, denominator: float | Floats) -> float:
    return float(numerator / denominator) if denominator else math.nan


# Shard rows to one number a pair and metric. Fresh selections and stored shards take the same way.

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


# Passages and links against their labels: each pair's tallies, and the metrics that follow from them.

# A start and an end in the source, and in the target.
Rectangle = Sequence[tuple[int, int]]

PASSAGE_METRICS = ("plagdet", "passage_precision", "passage_recall", "granularity")
LINK_METRICS = ("link_precision", "link_recall", "link_f1")
_PASSAGE_TALLIES = ("cases", "cases_covered", "detections", "detections_covered", "cases_met", "meetings")
_LINK_TALLIES = ("links_labelled", "links_found", "links_right")


def measure_matches(rows: pa.RecordBatch, batch: PairBatch, passages: bool, links: bool) -> Measures:
    """A pair without such labels tallies nothing."""
    measures: Measures = {}
    if passages:
        tallies = np.zeros((len(rows), len(_PASSAGE_TALLIES)))
        for pair, (cases, found) in enumerate(zip(_cases(batch), rows["passages"].to_pylist(), strict=True)):
            if cases is not None:
                detections = [
                    [(each[f"{side}_start"], each[f"{side}_end"]) for side in SIDES] for each in found
                ]
                tallies[pair] = tally_passages(cases, detections)
        measures |= dict(zip(_PASSAGE_TALLIES, tallies.T, strict=True))
    if links:
        tallies = np.zeros((len(rows), len(_LINK_TALLIES)))
        cells = batch.annotations["gold_links"].to_pylist() if "gold_links" in batch.annotations else ()
        for pair, (cell, row) in enumerate(
            zip(cells, rows.select(["links", "source_count", "target_count"]).to_pylist(), strict=False)
        ):
            if cell not in (None, ""):
                labelled = _gold_links(cell, row["source_count"], row["target_count"])
                found = {(link["source"], link["target"]) for link in row["links"]}
                tallies[pair] = len(labelled), len(found), len(labelled & found)
        measures |= dict(zip(_LINK_TALLIES, tallies.T, strict=True))
    return measures


def kinds_of(batch: PairBatch) -> pa.Array:
    return batch.annotations.get("kind", pa.nulls(len(batch), pa.string()))


def tally_passages(cases: Sequence[Rectangle], detections: Sequence[Rectangle]) -> tuple[float, ...]:
    """One pair's part in PAN's measures (Potthast et al. 2010)."""
    meeting = [sum(_meet(case, each) for each in detections) for case in cases]
    return (
        len(cases),
        sum(_covered(case, detections) for case in cases),
        len(detections),
        sum(_covered(each, cases) for each in detections),
        sum(map(bool, meeting)),
        sum(meeting),
    )


def match_statistics(measures: AllMeasures, pairs: Pairs, groups: Groups) -> dict[str, Statistic]:
    """A metric of one kind of pair is named as in `plagdet/summary-obfuscation`."""
    found: dict[str, Statistic] = {}
    if "cases" in measures and measures["cases"].any():
        found |= _of_passages(measures, np.ones(pairs.count, np.bool_), groups, "")
        for kind, own in pairs.of_kinds():
            found |= _of_passages(measures, own, groups, f"/{kind}") if measures["cases"][own].any() else {}
    if "links_labelled" in measures and measures["links_labelled"].any():
        labelled, linked, right = (groups.sums(measures[name]) for name in _LINK_TALLIES)
        ratios = ratio_of(right, linked), ratio_of(right, labelled), ratio_of(2 * right, linked + labelled)
        found |= dict(zip(LINK_METRICS, ratios, strict=True))
    return found


def _of_passages(measures: AllMeasures, counted: Flags, groups: Groups, suffix: str) -> dict[str, Statistic]:
    precision, recall, granularity = (
        ratio_of(measures[above] * counted, measures[below] * counted, groups)
        for above, below in (
            ("detections_covered", "detections"),
            ("cases_covered", "cases"),
            ("meetings", "cases_met"),
        )
    )

    def plagdet(weights: Floats) -> float:
        if (recalled := recall(weights)) == 0:
            return 0.0
        precise = precision(weights)
        return 2 * precise * recalled / (precise + recalled) / math.log2(1 + granularity(weights))

    statistics = plagdet, precision, recall, granularity
    return {name + suffix: each for name, each in zip(PASSAGE_METRICS, statistics, strict=True)}


def _cases(batch: PairBatch) -> list[list[Rectangle] | None]:
    """Only a corpus that labels both sides has cases."""
    if batch.source.gold_spans is None or batch.target.gold_spans is None:
        return [None] * len(batch)
    return [
        ours and [[(span["start"], span["end"]) for span in case] for case in zip(ours, theirs, strict=True)]
        for ours, theirs in zip(
            batch.source.gold_spans.to_pylist(), batch.target.gold_spans.to_pylist(), strict=True
        )
    ]


def _meet(first: Rectangle, second: Rectangle) -> bool:
    return all(
        ours[0] < theirs[1] and theirs[0] < ours[1] for ours, theirs in zip(first, second, strict=True)
    )


def _covered(rectangle: Rectangle, others: Sequence[Rectangle]) -> float:
    """The share of its characters, on both sides, that lie in the others that meet it."""
    meeting, count = [other for other in others if _meet(rectangle, other)], 0
    for side, (position, limit) in enumerate(rectangle):
        for start, end in sorted(other[side] for other in meeting):
            count += max(min(end, limit) - max(start, position), 0)
            position = max(position, end)
    return count / max(sum(end - start for start, end in rectangle), 1)


def _gold_links(cell: object, height: int, width: int) -> set[tuple[int, int]]:
    try:
        listed = json.loads(cell.replace("(", "[").replace(")", "]")) if isinstance(cell, str) else cell
        pairs = [(each["source"], each["target"]) if isinstance(each, dict) else each for each in listed]  # type: ignore[union-attr]
        links = {(source, target) for source, target in pairs}
    except (ValueError, TypeError, KeyError):
        raise PairError(
            "'gold_links' must be a list of pairs of sentence numbers, such as [[0, 2], [1, 3]]"
        ) from None
    for source, target in links:
        if source not in range(height) or target not in range(width):
            raise PairError(
                f"'gold_links' names the sentences {source!r} and {target!r}, "
                f"but there are {height} and {width}, numbered from 0"
            )
    return links
