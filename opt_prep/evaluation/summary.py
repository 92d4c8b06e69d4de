"""An evaluation's metrics with their intervals: the report that `evaluate --json` prints."""

import hashlib
import json
import math
from typing import Any, TypedDict

import numpy as np

from opt_prep.core.arrays import Floats, Int32s
from opt_prep.core.schema import SIDES
from opt_prep.evaluation import metrics
from opt_prep.evaluation.matches import match_statistics
from opt_prep.evaluation.measures import SENTENCE_METRICS, AllMeasures, Evaluation, scores_among
from opt_prep.evaluation.metrics import Groups, Statistic
from opt_prep.evaluation.pairs import Pairs, first_places, in_order_of_appearance
from opt_prep.evaluation.thresholds import ThresholdProtocol, choose_protocol


class Estimate(TypedDict):
    """A value, and the ends of its 95% interval. None where it is not defined."""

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


def summarise(evaluation: Evaluation, rounds: int = 1000, seed: int = 0, resample: str = "pair") -> Report:
    """Every metric has a value and a 95% interval, and likewise its difference from the first candidate.

    `resample` is "pair", or the side whose documents are drawn, each with all its pairs.
    """
    protocol, first = choose_protocol(evaluation.pairs), evaluation.candidates[0].measures
    labelled = {side: int(np.isfinite(first.get(f"{side}_recall", [])).sum()) for side in SIDES}
    groups = Groups.pooled(_units(evaluation.pairs, resample), seed)
    deciders = _Deciders(protocol, groups) if protocol else None
    statistics = [
        _of_sentences(each.measures, groups)
        | _of_predictions(each.measures, protocol, groups)
        | match_statistics(each.measures, evaluation.pairs, groups)
        | (deciders.statistics(each.measures) if deciders else {})
        for each in evaluation.candidates
    ]
    estimates = _estimate(statistics, groups.size, rounds, seed)
    results = []
    for candidate, own in zip(evaluation.candidates, estimates, strict=True):
        result: Measured = {
            "settings": json.loads(json.dumps(candidate.settings.to_dict())) if candidate.settings else {},
            "shards": candidate.shards,
            "metrics": {name: _spread(values) for name, values in own.items()},
            "differences": {name: _spread(values - estimates[0][name]) for name, values in own.items()},
            "thresholds": {
                name: _number(protocol.threshold(candidate.measures[name]))
                for name in scores_among(candidate.measures)
                if protocol
            },
        }
        results.append(result)
    notes = list(evaluation.notes)
    if not any(labelled.values()) and "prediction" not in first:
        notes.append("No positive pair has source_gold or target_gold, so there is no R@k, P@k or MRR.")
    if "cases" in first and "plagdet" not in statistics[0]:
        notes.append("No pair has labelled passages on both sides, as PAN 2013 does, so there is no plagdet.")
    if "links_found" in first and "link_f1" not in statistics[0]:
        notes.append("No pair has gold_links, so the links are not scored.")
    if not protocol:
        lacking = "AUC or threshold" if "prediction" in first else "AUC, accuracy or F1"
        notes.append(f"The labels are not a mix of 0 and 1, so there is no {lacking}.")
    return {
        "pairs": evaluation.pairs.count,
        "labelled_pairs": labelled,
        "protocol": protocol.description if protocol else None,
        "bootstrap": rounds,
        "resample": resample,
        "seed": seed,
        "notes": notes,
        "results": results,
    }


def _units(pairs: Pairs, resample: str) -> Int32s:
    if resample == "pair":
        return np.arange(pairs.count, dtype=np.int32)
    return in_order_of_appearance(first_places(pairs.columns[f"{resample}_id"]))


def _of_sentences(measures: AllMeasures, groups: Groups) -> dict[str, Statistic]:
    names = [f"{side}_{metric}" for side in SIDES for metric in SENTENCE_METRICS]
    found = {
        name: metrics.mean_of(measures[name], groups)
        for name in names
        if np.isfinite(measures.get(name, [])).any()
    }
    for unit in ("text", "sentences"):
        if f"{unit}_kept" in measures:
            found[f"{unit}_kept"] = metrics.ratio_of(
                measures[f"{unit}_kept"], measures[f"{unit}_read"], groups
            )
    return found


def _of_predictions(
    measures: AllMeasures, protocol: ThresholdProtocol | None, groups: Groups
) -> dict[str, Statistic]:
    """F1 is the match's, or else the mean over the classes."""
    if "prediction" not in measures:
        return {}
    true, said = measures["label"], measures["prediction"]
    counted = protocol.scored if protocol else np.isfinite(true)
    classes = [1] if protocol else np.union1d(true[counted], said[counted])
    each = [metrics.f1_of((said == one) & counted, (true == one) & counted, groups) for one in classes]
    return {
        "prediction_accuracy": metrics.ratio_of((true == said) & counted, counted, groups),
        "prediction_f1": lambda weights: float(np.mean(np.nan_to_num([f1(weights) for f1 in each]))),
    }


class _Deciders:
    """Candidates that differ only in selector, k or eps have the same scores, and share their statistics."""

    def __init__(self, protocol: ThresholdProtocol, groups: Groups) -> None:
        self._protocol, self._groups = protocol, groups.among(protocol.scored)
        self._known: dict[bytes, dict[str, Statistic]] = {}

    def statistics(self, measures: AllMeasures) -> dict[str, Statistic]:
        return {
            f"{name}_{metric}": statistic
            for name in scores_among(measures)
            for metric, statistic in self._of_scores(measures[name]).items()
        }

    def _of_scores(self, scores: Floats) -> dict[str, Statistic]:
        key = hashlib.sha256(scores.data).digest()
        if key not in self._known:
            rows = self._protocol.scored
            positive, predicted = self._protocol.positive[rows], self._protocol.predict(scores)[rows]
            self._known[key] = {
                "auc": metrics.auc_of(scores[rows], positive, self._groups),
                "accuracy": metrics.accuracy_of(predicted, positive, self._groups),
                "f1": metrics.f1_of(predicted, positive, self._groups),
            }
        return self._known[key]


def _estimate(
    statistics: list[dict[str, Statistic]], groups: int, rounds: int, seed: int
) -> list[dict[str, Floats]]:
    """Each statistic's value, followed by its bootstrap samples."""
    distinct = list(dict.fromkeys(statistic for own in statistics for statistic in own.values()))
    samples = metrics.bootstrap(distinct, groups, rounds, seed)
    found = {each: np.append(each(np.ones(groups)), own) for each, own in zip(distinct, samples, strict=True)}
    # Shards of the same pairs may differ in what is labelled; only what all have can be compared.
    shared = [name for name in statistics[0] if all(name in own for own in statistics)]
    return [{name: found[own[name]] for name in shared} for own in statistics]


def _spread(values: Floats) -> Estimate:
    low, high = metrics.interval(values[1:])
    return {"value": _number(values[0]), "low": _number(low), "high": _number(high)}


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
