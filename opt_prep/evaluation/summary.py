"""An evaluation's metrics with their intervals: the report that `evaluate --json` prints."""

import json
import math
from typing import Any, TypedDict

import numpy as np

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.schema import SIDES
from opt_prep.evaluation import metrics
from opt_prep.evaluation.matches import match_statistics
from opt_prep.evaluation.measures import SENTENCE_METRICS, Evaluation, Measures, scores_among
from opt_prep.evaluation.metrics import Statistic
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
    deciders = _Deciders(protocol) if protocol else None
    pairs = evaluation.pairs
    kinds = pairs["kind"].to_pylist() if "kind" in pairs.column_names else [None] * len(pairs)
    statistics = [
        _of_sentences(each.measures)
        | _of_predictions(each.measures, protocol)
        | match_statistics(each.measures, kinds)
        | (deciders.statistics(each.measures) if deciders else {})
        for each in evaluation.candidates
    ]
    estimates = _estimate(statistics, _units(evaluation, resample), rounds, seed)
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
        "pairs": len(evaluation.pairs),
        "labelled_pairs": labelled,
        "protocol": protocol.description if protocol else None,
        "bootstrap": rounds,
        "resample": resample,
        "seed": seed,
        "notes": notes,
        "results": results,
    }


def _units(evaluation: Evaluation, resample: str) -> Ints:
    if resample == "pair":
        return np.arange(len(evaluation.pairs))
    return np.asarray(
        evaluation.pairs[f"{resample}_id"].combine_chunks().dictionary_encode().indices, np.int64
    )


def _of_sentences(measures: Measures) -> dict[str, Statistic]:
    names = [f"{side}_{metric}" for side in SIDES for metric in SENTENCE_METRICS]
    found = {
        name: metrics.mean_of(measures[name]) for name in names if np.isfinite(measures.get(name, [])).any()
    }
    for unit in ("text", "sentences"):
        if f"{unit}_kept" in measures:
            found[f"{unit}_kept"] = metrics.ratio_of(measures[f"{unit}_kept"], measures[f"{unit}_read"])
    return found


def _of_predictions(measures: Measures, protocol: ThresholdProtocol | None) -> dict[str, Statistic]:
    """F1 is the match's, or else the mean over the classes."""
    if "prediction" not in measures:
        return {}
    true, said = measures["label"], measures["prediction"]
    counted = protocol.scored if protocol else np.isfinite(true)
    classes = [1] if protocol else np.union1d(true[counted], said[counted])
    each = [metrics.f1_of((said == one) & counted, (true == one) & counted) for one in classes]
    return {
        "prediction_accuracy": metrics.ratio_of((true == said) & counted, counted),
        "prediction_f1": lambda weights: float(np.mean(np.nan_to_num([f1(weights) for f1 in each]))),
    }


class _Deciders:
    """Candidates that differ only in selector, k or eps have the same scores, and share their statistics."""

    def __init__(self, protocol: ThresholdProtocol) -> None:
        self._protocol, self._rows = protocol, np.flatnonzero(protocol.scored)
        self._known: dict[bytes, dict[str, Statistic]] = {}

    def statistics(self, measures: Measures) -> dict[str, Statistic]:
        return {
            f"{name}_{metric}": statistic
            for name in scores_among(measures)
            for metric, statistic in self._of_scores(measures[name]).items()
        }

    def _of_scores(self, scores: Floats) -> dict[str, Statistic]:
        key = scores.tobytes()
        if key not in self._known:
            positive, predicted = (
                self._protocol.positive[self._rows],
                self._protocol.predict(scores)[self._rows],
            )
            self._known[key] = {
                "auc": self._on_scored_rows(metrics.auc_of(scores[self._rows], positive)),
                "accuracy": self._on_scored_rows(metrics.accuracy_of(predicted, positive)),
                "f1": self._on_scored_rows(metrics.f1_of(predicted, positive)),
            }
        return self._known[key]

    def _on_scored_rows(self, statistic: Statistic) -> Statistic:
        return lambda weights: statistic(weights[self._rows])


def _estimate(
    statistics: list[dict[str, Statistic]], units: Ints, rounds: int, seed: int
) -> list[dict[str, Floats]]:
    """Each statistic's value, followed by its bootstrap samples."""
    distinct = list(dict.fromkeys(statistic for own in statistics for statistic in own.values()))
    samples = metrics.bootstrap(distinct, len(units), rounds, seed, units)
    found = {
        each: np.append(each(np.ones(len(units))), own) for each, own in zip(distinct, samples, strict=True)
    }
    # Shards of the same pairs may differ in what is labelled; only what all have can be compared.
    shared = [name for name in statistics[0] if all(name in own for own in statistics)]
    return [{name: found[own[name]] for name in shared} for own in statistics]


def _spread(values: Floats) -> Estimate:
    low, high = metrics.interval(values[1:])
    return {"value": _number(values[0]), "low": _number(low), "high": _number(high)}


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
