"""An evaluation's metrics with their intervals: the report that `evaluate --json` prints."""

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Hashes, Int32s
from opt_prep.base.schema import PAIR_SCORES, SIDES
from opt_prep.review import metrics
from opt_prep.review.metrics import Groups, SentenceMetrics, Statistic
from opt_prep.review.pairs import (
    NEGATIVE,
    NO_LABEL,
    OTHER_LABEL,
    POSITIVE,
    Candidate,
    Evaluation,
    Measures,
    Pairs,
    first_places,
    grouped_folds,
    in_order_of_appearance,
)

# The columns that can decide a pair: a model's probability, and the scores that need no training.
SCORES = ("probability", *PAIR_SCORES)
# The fold of the rows on which thresholds are fitted, but never scored.
_NOT_SCORED = -1


class Estimate(TypedDict):
    """A value, and the ends of its 95% interval. Each is None where it is not defined."""

    value: float | None
    low: float | None
    high: float | None


class Measured(TypedDict):
    """What one combination of settings, or one folder of shards, gave."""

    settings: dict[str, Any]
    shards: str | None
    metrics: dict[str, Estimate]
    differences: dict[str, Estimate]
    thresholds: dict[str, float | None]


class Report(TypedDict):
    pairs: int
    labelled_pairs: dict[str, int]
    protocol: str | None
    bootstrap: int
    resample: str
    seed: int
    notes: list[str]
    results: list[Measured]


@dataclass(frozen=True)
class ThresholdProtocol:
    """How pairs are decided from a score: each fold with a threshold from the labelled rows outside it."""

    positive: Flags
    labelled: Flags
    folds: np.ndarray
    description: str

    @property
    def scored(self) -> Flags:
        return self.labelled & (self.folds != _NOT_SCORED)

    def predict(self, scores: Floats) -> Flags:
        """Decide each row. The answer means something only for the scored rows."""
        predicted = np.zeros(len(scores), np.bool_)
        for fold in range(self.folds.max() + 1):
            inside = self.folds == fold
            predicted[inside] = scores[inside] >= np.float64(self._fit(scores, ~inside))
        return predicted

    def threshold(self, scores: Floats) -> float:
        """The threshold to use on new pairs: that of the test split, or else one fitted on all rows."""
        training = self.labelled & (self.folds == _NOT_SCORED)
        return self._fit(scores, training if training.any() else self.labelled)

    def _fit(self, scores: Floats, rows: Flags) -> float:
        usable = rows & self.labelled
        return metrics.fit_threshold(scores[usable], self.positive[usable])


class _Sampled(NamedTuple):
    """A statistic on all pairs, and on each resample."""

    value: float
    samples: Floats

    def minus(self, other: "_Sampled") -> "_Sampled":
        return _Sampled(self.value - other.value, self.samples - other.samples)

    def estimate(self) -> Estimate:
        low, high = metrics.interval(self.samples)
        return Estimate(value=_if_finite(self.value), low=_if_finite(low), high=_if_finite(high))


def summarise(evaluation: Evaluation, rounds: int = 1000, seed: int = 0, resample: str = "pair") -> Report:
    """Give every metric a value and a 95% interval, and likewise its difference from the first candidate.

    `resample` is "pair", or the side whose documents are drawn, each with all its pairs.
    """
    pairs = evaluation.pairs
    protocol = choose_protocol(pairs)
    groups = Groups.pooled(_units_to_draw(pairs, resample), seed)
    decisions = _DecisionStatistics(protocol, groups) if protocol else None
    statistics = []
    for candidate in evaluation.candidates:
        of_candidate = _sentence_statistics(candidate.measures, groups)
        of_candidate |= _prediction_statistics(candidate.measures, protocol, groups)
        of_candidate |= metrics.match_statistics(candidate.measures, pairs, groups)
        if decisions:
            of_candidate |= decisions.of(candidate.measures)
        statistics.append(of_candidate)
    sampled = _resampled(statistics, groups.size, rounds, seed)
    results = [
        _result(candidate, of_candidate, sampled[0], protocol)
        for candidate, of_candidate in zip(evaluation.candidates, sampled, strict=True)
    ]
    measures = evaluation.candidates[0].measures
    labelled = {side: int(np.isfinite(measures.get(f"{side}_recall", [])).sum()) for side in SIDES}
    missing = _notes_on_missing_metrics(measures, statistics[0], any(labelled.values()), protocol)
    return Report(
        pairs=pairs.count,
        labelled_pairs=labelled,
        protocol=protocol.description if protocol else None,
        bootstrap=rounds,
        resample=resample,
        seed=seed,
        notes=[*evaluation.notes, *missing],
        results=results,
    )


def choose_protocol(pairs: Pairs) -> ThresholdProtocol | None:
    """Score the test split if there is one, or else cross-validate. The labels must be a mix of 0 and 1."""
    classes = pairs.columns["class"]
    labelled = classes != NO_LABEL
    positive = classes == POSITIVE
    if OTHER_LABEL in classes or NEGATIVE not in classes or not positive.any():
        return None
    is_test = pairs.columns["is_test"]
    test_count = (is_test & labelled).sum()
    other_count = (~is_test & labelled).sum()
    folds = np.full(pairs.count, _NOT_SCORED, np.int8)
    if test_count and other_count:
        folds[is_test] = 0
        description = (
            f"on the {test_count:,} test pairs, with thresholds fitted on the {other_count:,} other pairs"
        )
    else:
        grouped = grouped_folds(_document_hashes(pairs, labelled))
        folds[labelled] = grouped.of_pair
        description = (
            f"on {labelled.sum():,} pairs, with thresholds cross-validated "
            f"in {folds.max() + 1} folds {grouped.description}"
        )
    return ThresholdProtocol(positive, labelled, folds, description)


def _document_hashes(pairs: Pairs, rows: Flags) -> Hashes:
    """The hashes of each row's source and target in turn."""
    # A slice saves copying a whole column.
    chosen = slice(None) if rows.all() else rows
    documents = np.empty(2 * rows.sum(), np.uint64)
    for index, side in enumerate(SIDES):
        documents[index::2] = pairs.columns[f"{side}_id"][chosen]
    return documents


def _units_to_draw(pairs: Pairs, resample: str) -> Int32s:
    if resample == "pair":
        return np.arange(pairs.count, dtype=np.int32)
    return in_order_of_appearance(first_places(pairs.columns[f"{resample}_id"]))


def _sentence_statistics(measures: Measures, groups: Groups) -> dict[str, Statistic]:
    statistics = {}
    for side in SIDES:
        for metric in SentenceMetrics._fields:
            name = f"{side}_{metric}"
            if name in measures and np.isfinite(measures[name]).any():
                statistics[name] = metrics.mean_of(measures[name], groups)
    for kept, read in (("text_kept", "text_read"), ("sentences_kept", "sentences_read")):
        if kept in measures:
            statistics[kept] = metrics.ratio_of(measures[kept], measures[read], groups)
    return statistics


def _prediction_statistics(
    measures: Measures, protocol: ThresholdProtocol | None, groups: Groups
) -> dict[str, Statistic]:
    """A model's accuracy and F1. With two classes F1 is that of the match, and otherwise the mean of all."""
    if "prediction" not in measures:
        return {}
    labels = measures["label"]
    predictions = measures["prediction"]
    counted = protocol.scored if protocol else np.isfinite(labels)
    classes = [POSITIVE] if protocol else np.union1d(labels[counted], predictions[counted])
    f1_by_class = [
        metrics.f1_of((predictions == label) & counted, (labels == label) & counted, groups)
        for label in classes
    ]

    def mean_f1(weights: Floats) -> float:
        return float(np.mean(np.nan_to_num([f1(weights) for f1 in f1_by_class])))

    return {
        "prediction_accuracy": metrics.ratio_of((labels == predictions) & counted, counted, groups),
        "prediction_f1": mean_f1,
    }


class _DecisionStatistics:
    """AUC, accuracy and F1 of each score.

    Candidates that differ only in selector, k or eps have the same scores, and so share these statistics.
    """

    def __init__(self, protocol: ThresholdProtocol, groups: Groups) -> None:
        self._protocol = protocol
        self._groups = groups.among(protocol.scored)
        self._by_digest: dict[bytes, dict[str, Statistic]] = {}

    def of(self, measures: Measures) -> dict[str, Statistic]:
        statistics = {}
        for score in _scores_in(measures):
            for metric, statistic in self._of_scores(measures[score]).items():
                statistics[f"{score}_{metric}"] = statistic
        return statistics

    def _of_scores(self, scores: Floats) -> dict[str, Statistic]:
        digest = hashlib.sha256(scores.data).digest()
        if digest not in self._by_digest:
            rows = self._protocol.scored
            positive = self._protocol.positive[rows]
            predicted = self._protocol.predict(scores)[rows]
            self._by_digest[digest] = {
                "auc": metrics.auc_of(scores[rows], positive, self._groups),
                "accuracy": metrics.accuracy_of(predicted, positive, self._groups),
                "f1": metrics.f1_of(predicted, positive, self._groups),
            }
        return self._by_digest[digest]


def _scores_in(measures: Measures) -> list[str]:
    return [name for name in SCORES if name in measures]


def _resampled(
    candidates: list[dict[str, Statistic]], groups: int, rounds: int, seed: int
) -> list[dict[str, _Sampled]]:
    """Bootstrap every candidate's statistics. One that several candidates share is computed once."""
    distinct = list(dict.fromkeys(statistic for named in candidates for statistic in named.values()))
    all_samples = metrics.bootstrap(distinct, groups, rounds, seed)
    sampled = {
        statistic: _Sampled(statistic(np.ones(groups)), samples)
        for statistic, samples in zip(distinct, all_samples, strict=True)
    }
    # Shards of the same pairs may differ in what is labelled, and only what all have can be compared.
    shared_names = [name for name in candidates[0] if all(name in named for named in candidates)]
    return [{name: sampled[named[name]] for name in shared_names} for named in candidates]


def _result(
    candidate: Candidate,
    sampled: dict[str, _Sampled],
    baseline: dict[str, _Sampled],
    protocol: ThresholdProtocol | None,
) -> Measured:
    thresholds = {}
    if protocol:
        for score in _scores_in(candidate.measures):
            thresholds[score] = _if_finite(protocol.threshold(candidate.measures[score]))
    return Measured(
        # The way through JSON turns tuples into lists, so that the report equals what `--json` prints.
        settings=json.loads(json.dumps(candidate.settings.to_dict())) if candidate.settings else {},
        shards=candidate.shards,
        metrics={name: metric.estimate() for name, metric in sampled.items()},
        differences={name: metric.minus(baseline[name]).estimate() for name, metric in sampled.items()},
        thresholds=thresholds,
    )


def _notes_on_missing_metrics(
    measures: Measures, statistics: dict[str, Statistic], has_gold: bool, protocol: ThresholdProtocol | None
) -> list[str]:
    notes = []
    if not has_gold and "prediction" not in measures:
        notes.append("No positive pair has source_gold or target_gold, so there is no R@k, P@k or MRR.")
    if "cases" in measures and "plagdet" not in statistics:
        notes.append("No pair has labelled passages on both sides, as PAN 2013 does, so there is no plagdet.")
    if "links_found" in measures and "link_f1" not in statistics:
        notes.append("No pair has gold_links, so the links are not scored.")
    if not protocol:
        lacking = "AUC or threshold" if "prediction" in measures else "AUC, accuracy or F1"
        notes.append(f"The labels are not a mix of 0 and 1, so there is no {lacking}.")
    return notes


def _if_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
