"""The metrics, as plain functions. A ranking lists sentence numbers, best first."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opt_prep.core.arrays import Flags, Floats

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
