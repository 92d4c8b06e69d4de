"""The metrics of `evaluate`, and the bootstrap that gives them intervals.

There are metrics of ranked sentences (R@k, P@k and MRR), of decisions about pairs (AUC, accuracy and F1), and
of passages and links. Most come as a `Statistic`, which the bootstrap can compute again on each resample.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.review.pairs import Measures, Pairs

# A metric as a function of one weight for each group of rows, which says how often that group counts.
# It gives NaN where the metric is not defined.
Statistic = Callable[[Floats], float]
# A passage, as its start and end in the source and its start and end in the target.
Rectangle = Sequence[tuple[int, int]]

PASSAGE_METRICS = ("plagdet", "passage_precision", "passage_recall", "granularity")
LINK_METRICS = ("link_precision", "link_recall", "link_f1")
# The bootstrap draws from at most so many groups.
MOST_GROUPS = 20_000
_ROWS_AT_ONCE = 1 << 18
# A sentence's key has the number of its pair above these bits.
_SENTENCE_BITS = 32


class Ranked(NamedTuple):
    """Sentence numbers of many pairs, best first. Pair p has `sentences[bounds[p]:bounds[p + 1]]`."""

    sentences: Ints
    bounds: Ints

    @classmethod
    def from_lists(cls, lists: pa.Array) -> "Ranked":
        offsets = arrays.offsets_in(lists)
        numbers = arrays.values_of(lists.values[offsets[0] : offsets[-1]], np.int32)
        return cls(numbers.astype(np.int64), offsets - offsets[0])

    def counts(self) -> Ints:
        return np.diff(self.bounds)

    def places(self) -> Ints:
        """Each sentence's place within its pair, from 0."""
        return np.arange(len(self.sentences)) - np.repeat(self.bounds[:-1], self.counts())

    def first(self, k: int | None) -> "Ranked":
        """The first k sentences of each pair, or all of them if k is None."""
        if k is None:
            return self
        bounds = arrays.offsets_of(np.minimum(self.counts(), k))
        return Ranked(self.sentences[self.places() < k], bounds)

    def of_pairs(self, chosen: Flags) -> "Ranked":
        """The same lists, with those of the pairs that are not chosen left empty."""
        sentences = self.sentences[chosen[arrays.owners(self.bounds)]]
        return Ranked(sentences, arrays.offsets_of(self.counts() * chosen))

    def keys(self) -> Ints:
        """One number for each sentence, which no sentence of another pair has."""
        return arrays.owners(self.bounds) << _SENTENCE_BITS | self.sentences


class SentenceMetrics(NamedTuple):
    """One value for each pair. It is NaN for a pair without labelled sentences."""

    recall: Floats
    precision: Floats
    mrr: Floats


def sentence_metrics(labelled: Ranked, kept: Ranked, ranking: Ranked, k: int | None) -> SentenceMetrics:
    """R@k and P@k of the `kept` sentences, and the reciprocal rank of the best labelled one in `ranking`."""
    pair_count = len(kept.bounds) - 1
    labelled_keys = np.unique(labelled.keys())
    if not len(labelled_keys):
        return SentenceMetrics(*np.full((len(SentenceMetrics._fields), pair_count), math.nan))
    labelled_counts = np.bincount(labelled_keys >> _SENTENCE_BITS, minlength=pair_count)

    is_hit = np.isin(kept.keys(), labelled_keys)
    hits = np.bincount(arrays.owners(kept.bounds)[is_hit], minlength=pair_count)
    precisions = hits / np.maximum(kept.counts(), 1)

    is_labelled = np.isin(ranking.keys(), labelled_keys)
    ranks = ranking.places()[is_labelled] + 1
    reciprocals = np.zeros(pair_count)
    np.maximum.at(reciprocals, arrays.owners(ranking.bounds)[is_labelled], 1 / ranks)

    return SentenceMetrics(
        recall=recall_from_counts(hits, labelled_counts, k),
        precision=np.where(labelled_counts > 0, precisions, math.nan),
        mrr=np.where(labelled_counts > 0, reciprocals, math.nan),
    )


def recall_from_counts(hits: Ints | Floats, labelled: Ints, k: int | None) -> Floats:
    """R@k: the labelled sentences that are kept, over `min(k, labelled)`. With no k, plain recall."""
    return np.where(labelled > 0, hits / np.clip(labelled, 1, k), math.nan)


def recall_at_k(ranking: Sequence[int], labelled: Collection[int], k: int | None = None) -> float:
    """R@k of one ranking, which lists sentence numbers, best first.

    >>> recall_at_k([4, 0, 7], {0, 7, 8}, k=2)
    0.5
    """
    return _metrics_of_one(ranking, labelled, k).recall.item()


def precision_at_k(ranking: Sequence[int], labelled: Collection[int], k: int | None = None) -> float:
    """The share of the first k sentences that is labelled, or of all of them if there are fewer."""
    return _metrics_of_one(ranking, labelled, k).precision.item()


def reciprocal_rank(ranking: Sequence[int], labelled: Collection[int]) -> float:
    """One over the rank of the first labelled sentence, and 0 without one. MRR is its mean."""
    return _metrics_of_one(ranking, labelled, None).mrr.item()


def _metrics_of_one(ranking: Sequence[int], labelled: Collection[int], k: int | None) -> SentenceMetrics:
    def as_one_pair(sentences: Collection[int]) -> Ranked:
        return Ranked(np.array(list(sentences), np.int64), np.array([0, len(sentences)]))

    ranked = as_one_pair(ranking)
    return sentence_metrics(as_one_pair(labelled), ranked.first(k), ranked, k)


class Groups(NamedTuple):
    """What a bootstrap draws: each row's group, and how many there are. By default each row is a group."""

    of_row: np.ndarray | None = None
    size: int = 0

    @classmethod
    def pooled(cls, units: np.ndarray, seed: int) -> "Groups":
        """Make each unit a group, unless there are very many. They are then dealt into groups at random.

        Such groups are as independent as their units, so drawing them gives the same spread, much sooner.
        """
        count = int(units.max(initial=0)) + 1
        if count <= MOST_GROUPS:
            return cls(units.astype(np.int16), count)
        generator = np.random.default_rng([seed, count])
        group_of_unit = generator.integers(MOST_GROUPS, size=count, dtype=np.int16)
        return cls(group_of_unit[units], MOST_GROUPS)

    def among(self, rows: Flags) -> "Groups":
        """The same groups, for these rows alone."""
        assert self.of_row is not None
        return Groups(self.of_row[rows], self.size)

    def sums(self, values: ArrayLike) -> Floats:
        """For each group, the sum of its rows' values."""
        if self.of_row is None:
            return np.asarray(values, np.float64)
        by_row = np.asarray(values)
        sums = np.zeros(self.size)
        for start in range(0, len(by_row), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            sums += np.bincount(self.of_row[part], by_row[part], self.size)
        return sums

    def row_weights(self, weights: Floats) -> Floats:
        """For each row, its group's weight."""
        return weights if self.of_row is None else weights[self.of_row]


EACH_ROW = Groups()


def bootstrap(statistics: Sequence[Statistic], groups: int, rounds: int = 1000, seed: int = 0) -> Floats:
    """Each statistic on `rounds` resamples of so many groups, as a (statistics, rounds) array.

    All see the same resamples, so the difference of two of its rows is a paired bootstrap.
    """
    generator = np.random.default_rng(seed)
    samples = np.empty((len(statistics), rounds))
    for number in range(rounds):
        drawn = generator.integers(groups, size=groups)
        weights = np.bincount(drawn, minlength=groups).astype(np.float64)
        samples[:, number] = [statistic(weights) for statistic in statistics]
    return samples


def interval(samples: Floats) -> tuple[float, float]:
    """The ends of the central 95% of the samples that are defined."""
    defined = samples[~np.isnan(samples)]
    if not len(defined):
        return math.nan, math.nan
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)


def ratio_of(numerators: ArrayLike, denominators: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    """The sum of the numerators over the sum of the denominators."""
    above = groups.sums(numerators)
    below = groups.sums(denominators)
    return lambda weights: _divide(weights @ above, weights @ below)


def mean_of(values: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    """The mean of the values that are not NaN."""
    defined = ~np.isnan(values)
    return ratio_of(np.where(defined, values, 0), defined, groups)


def accuracy_of(predicted: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    right = np.equal(predicted, positive)
    return ratio_of(right, np.ones_like(right), groups)


def f1_of(predicted: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    """F1 of the positive class."""
    said = np.asarray(predicted, np.int8)
    true = np.asarray(positive, np.int8)
    return ratio_of(2 * said * true, said + true, groups)


def auc(scores: ArrayLike, positive: ArrayLike) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    return auc_of(scores, positive)(np.ones(np.size(scores)))


def auc_of(scores: ArrayLike, positive: ArrayLike, groups: Groups = EACH_ROW) -> Statistic:
    is_positive = np.asarray(positive, np.bool_)
    if np.size(scores) > MOST_GROUPS:
        return _linear_auc_of(np.asarray(scores), is_positive, groups)
    distinct_scores, score_ranks = np.unique(scores, return_inverse=True)
    # Each distinct score has one bin for its negative rows, and one for its positive rows.
    bins = 2 * score_ranks + is_positive

    def statistic(weights: Floats) -> float:
        totals = np.bincount(bins, groups.row_weights(weights), 2 * len(distinct_scores))
        negatives, positives = totals.reshape(-1, 2).T
        negatives_below = np.cumsum(negatives) - negatives / 2
        return _divide(positives @ negatives_below, positives.sum() * negatives.sum())

    return statistic


def fit_threshold(scores: ArrayLike, positive: ArrayLike) -> float:
    """The threshold at which `score >= threshold` is right most often: the lowest, if several are.

    It lies midway between two scores, or is infinite when one answer for all rows is best.
    """
    negatives, positives = _sorted_by_class(np.asarray(scores), np.asarray(positive, np.bool_))
    # The best one lies just below a positive row's score, or above all. Against calling every row positive,
    # a threshold gains the negatives below it, and loses the positives below it.
    gains = np.searchsorted(negatives, positives)
    gains -= np.arange(len(positives), dtype=np.int32)
    if not len(positives) or gains.max() + len(positives) < len(negatives):
        return math.inf if len(negatives) else -math.inf
    lowest_accepted = positives[gains.argmax()]
    highest_refused = -math.inf
    for ascending in (negatives, positives):
        count_below = np.searchsorted(ascending, lowest_accepted)
        if count_below:
            highest_refused = max(highest_refused, float(ascending[count_below - 1]))
    return (highest_refused + float(lowest_accepted)) / 2


def _linear_auc_of(scores: Floats, positive: Flags, groups: Groups) -> Statistic:
    """A quick AUC: exact for equal weights, and right to first order for others (DeLong et al. 1988)."""
    negatives, positives = _sorted_by_class(scores, positive)
    positives_above = _mean_share_beaten(scores, positive, negatives, groups)
    negatives_above = _mean_share_beaten(scores, ~positive, positives, groups)
    exact = positives_above(np.ones(groups.size or len(scores)))
    return lambda weights: positives_above(weights) + (1 - negatives_above(weights)) - exact


def _mean_share_beaten(scores: Floats, in_class: Flags, other_scores: Floats, groups: Groups) -> Statistic:
    """The mean share of the sorted `other_scores` that a row of this class is above. A tie counts half."""
    twice_beaten = np.zeros(len(scores), np.uint32)
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        rows = start + np.flatnonzero(in_class[start : start + _ROWS_AT_ONCE])
        # Searching is much quicker for values that ascend.
        rows = rows[np.argsort(scores[rows])]
        below = np.searchsorted(other_scores, scores[rows])
        below_or_tied = np.searchsorted(other_scores, scores[rows], "right")
        twice_beaten[rows] = below + below_or_tied
    shares = groups.sums(twice_beaten) / max(2 * len(other_scores), 1)
    return ratio_of(shares, groups.sums(in_class))


def _sorted_by_class(scores: Floats, positive: Flags) -> tuple[Floats, Floats]:
    negatives = scores[~positive]
    negatives.sort()
    positives = scores[positive]
    positives.sort()
    return negatives, positives


def _divide(numerator: float | Floats, denominator: float | Floats) -> float:
    return float(numerator / denominator) if denominator else math.nan


class PassageTally(NamedTuple):
    """One pair's part in PAN's measures. A case is a labelled passage, and a detection one that was found."""

    cases: int
    # The sum over the cases of the share that detections cover, and the same the other way round.
    cases_covered: float
    detections: int
    detections_covered: float
    # The cases that some detection overlaps, and the overlaps of a case with a detection.
    cases_met: int
    meetings: int


class LinkTally(NamedTuple):
    """One pair's part in the precision and recall of links."""

    links_labelled: int
    links_found: int
    links_right: int


def tally_passages(cases: Sequence[Rectangle], detections: Sequence[Rectangle]) -> PassageTally:
    """Compare one pair's detections with its cases, as Potthast et al. (2010) define it."""
    meetings = [len(_overlapping(case, detections)) for case in cases]
    return PassageTally(
        cases=len(cases),
        cases_covered=sum(_share_covered(case, detections) for case in cases),
        detections=len(detections),
        detections_covered=sum(_share_covered(detection, cases) for detection in detections),
        cases_met=sum(count > 0 for count in meetings),
        meetings=sum(meetings),
    )


def match_statistics(measures: Measures, pairs: Pairs, groups: Groups) -> dict[str, Statistic]:
    """The metrics of passages and links, from the pairs' tallies.

    A metric of one kind of pair is named as in `plagdet/summary-obfuscation`.
    """
    statistics: dict[str, Statistic] = {}
    if "cases" in measures and measures["cases"].any():
        statistics |= _passage_statistics(measures, np.ones(pairs.count, np.bool_), groups, "")
        for kind, is_of_kind in pairs.of_kinds():
            if measures["cases"][is_of_kind].any():
                statistics |= _passage_statistics(measures, is_of_kind, groups, f"/{kind}")
    if "links_labelled" in measures and measures["links_labelled"].any():
        labelled = groups.sums(measures["links_labelled"])
        linked = groups.sums(measures["links_found"])
        right = groups.sums(measures["links_right"])
        statistics["link_precision"] = ratio_of(right, linked)
        statistics["link_recall"] = ratio_of(right, labelled)
        statistics["link_f1"] = ratio_of(2 * right, linked + labelled)
    return statistics


def _passage_statistics(
    measures: Measures, counted: Flags, groups: Groups, suffix: str
) -> dict[str, Statistic]:
    def ratio(numerator: str, denominator: str) -> Statistic:
        return ratio_of(measures[numerator] * counted, measures[denominator] * counted, groups)

    precision_of = ratio("detections_covered", "detections")
    recall_of = ratio("cases_covered", "cases")
    granularity_of = ratio("meetings", "cases_met")

    def plagdet_of(weights: Floats) -> float:
        recall = recall_of(weights)
        if recall == 0:
            return 0.0
        precision = precision_of(weights)
        f1 = 2 * precision * recall / (precision + recall)
        return f1 / math.log2(1 + granularity_of(weights))

    return {
        f"plagdet{suffix}": plagdet_of,
        f"passage_precision{suffix}": precision_of,
        f"passage_recall{suffix}": recall_of,
        f"granularity{suffix}": granularity_of,
    }


def _overlapping(rectangle: Rectangle, others: Sequence[Rectangle]) -> list[Rectangle]:
    """The others that overlap it on both sides."""

    def overlaps(other: Rectangle) -> bool:
        sides = zip(rectangle, other, strict=True)
        return all(
            start < other_end and other_start < end for (start, end), (other_start, other_end) in sides
        )

    return list(filter(overlaps, others))


def _share_covered(rectangle: Rectangle, others: Sequence[Rectangle]) -> float:
    """The share of its characters, on both sides, that lie in the others that overlap it."""
    overlapping = _overlapping(rectangle, others)
    covered = 0
    for side, (position, limit) in enumerate(rectangle):
        for start, end in sorted(other[side] for other in overlapping):
            covered += max(min(end, limit) - max(start, position), 0)
            position = max(position, end)
    length = sum(end - start for start, end in rectangle)
    return covered / max(length, 1)
