"""The metrics, as plain functions. A ranking lists sentence numbers, best first."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from opt_prep.core.arrays import Floats, Ints

# A metric over rows, each counted as often as its weight says. NaN where it is not defined.
Statistic = Callable[[Floats], float]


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
    values, levels = np.unique(np.asarray(scores, np.float64), return_inverse=True)
    # Raising the threshold past a row gains one if it is negative, and loses one if it is positive.
    gains = np.bincount(levels, np.where(positive, -1.0, 1.0), len(values))
    thresholds = np.concatenate([[-np.inf], (values[:-1] + values[1:]) / 2, [np.inf]])
    return float(thresholds[np.argmax(np.concatenate([[0.0], np.cumsum(gains)]))])


def ratio_of(numerators: ArrayLike, denominators: ArrayLike) -> Statistic:
    above, below = np.asarray(numerators, np.float64), np.asarray(denominators, np.float64)
    return lambda weights: _divide(weights @ above, weights @ below)


def mean_of(values: ArrayLike) -> Statistic:
    """Rows that are NaN do not count."""
    return ratio_of(np.nan_to_num(values), ~np.isnan(values))


def auc_of(scores: ArrayLike, positive: ArrayLike) -> Statistic:
    values, levels = np.unique(scores, return_inverse=True)
    cells = 2 * levels + np.asarray(positive, np.bool_)

    def statistic(weights: Floats) -> float:
        negatives, positives = np.bincount(cells, weights, 2 * len(values)).reshape(-1, 2).T
        return _divide(positives @ (np.cumsum(negatives) - negatives / 2), positives.sum() * negatives.sum())

    return statistic


def accuracy_of(predicted: ArrayLike, positive: ArrayLike) -> Statistic:
    return mean_of(np.equal(predicted, positive).astype(np.float64))


def f1_of(predicted: ArrayLike, positive: ArrayLike) -> Statistic:
    """F1 of the positive class."""
    said, true = np.asarray(predicted, np.float64), np.asarray(positive, np.float64)
    return ratio_of(2 * said * true, said + true)


def bootstrap(
    statistics: Sequence[Statistic], rows: int, rounds: int = 1000, seed: int = 0, groups: Ints | None = None
) -> Floats:
    """Each statistic on `rounds` resamples of the rows, as a (statistics, rounds) array.

    All see the same resamples, so the difference of two of its lines is a paired bootstrap.
    Rows with the same number in `groups`, counted from 0, are drawn together.
    """
    generator = np.random.default_rng(seed)
    groups = np.arange(rows) if groups is None else groups
    count = int(groups.max(initial=0)) + 1
    samples = np.empty((len(statistics), rounds))
    for number in range(rounds):
        weights = np.bincount(generator.integers(count, size=count), minlength=count).astype(np.float64)[
            groups
        ]
        samples[:, number] = [statistic(weights) for statistic in statistics]
    return samples


def interval(samples: Floats) -> tuple[float, float]:
    """The central 95% of the samples that are defined."""
    defined = samples[~np.isnan(samples)]
    low, high = np.quantile(defined, [0.025, 0.975]) if len(defined) else (math.nan, math.nan)
    return float(low), float(high)


def _divide(numerator: float | Floats, denominator: float | Floats) -> float:
    return float(numerator / denominator) if denominator else math.nan
