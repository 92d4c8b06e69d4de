"""An evaluation's metrics with their intervals: the report that `evaluate --json` prints."""

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Int32s
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import PAIR_COLUMNS, PAIR_SCORES, SIDES
from opt_prep.files import access, values
from opt_prep.files.content import FileContent
from opt_prep.files.formats import format_named_by, open_table
from opt_prep.files.table import START, ColumnRequest, Table
from opt_prep.review import metrics
from opt_prep.review.metrics import (
    SENTENCE_METRICS,
    AllMeasures,
    Candidate,
    Evaluation,
    Groups,
    Statistic,
    fit_threshold,
    match_statistics,
    scores_among,
)
from opt_prep.review.pairs import (
    IDS,
    NEGATIVE,
    NO_LABEL,
    OTHER_LABEL,
    POSITIVE,
    Pairs,
    StoredColumns,
    classes_of,
    first_places,
    hashes_of,
    in_order_of_appearance,
    is_test,
    linked_folds,
    numbered,
)

# Decide pairs from a score, with a threshold that was fitted on other rows.


@dataclass(frozen=True)
class ThresholdProtocol:
    """Each fold is scored with a threshold from the labelled rows outside it. Fold -1 is never scored."""

    positive: Flags
    labelled: Flags
    folds: np.ndarray
    description: str

    @property
    def scored(self) -> Flags:
        return self.labelled & (self.folds >= 0)

    def predict(self, scores: Floats) -> Flags:
        """Meaningful only for the scored rows."""
        predicted = np.zeros(len(scores), np.bool_)
        for fold in range(self.folds.max() + 1):
            inside = self.folds == fold
            predicted[inside] = scores[inside] >= np.float64(self._fit(scores, ~inside))
        return predicted

    def threshold(self, scores: Floats) -> float:
        """The one to use on new pairs: that of the test split, or else fitted on all rows."""
        held_back = self.labelled & (self.folds < 0)
        return self._fit(scores, held_back if held_back.any() else self.labelled)

    def _fit(self, scores: Floats, rows: Flags) -> float:
        return fit_threshold(scores[rows & self.labelled], self.positive[rows & self.labelled])


def choose_protocol(pairs: Pairs) -> ThresholdProtocol | None:
    """None unless the labels are 0 and 1, and both occur."""
    classes, test = pairs.columns["class"], pairs.columns["is_test"]
    labelled, positive = classes != NO_LABEL, classes == POSITIVE
    if OTHER_LABEL in classes or NEGATIVE not in classes or not positive.any():
        return None
    tested, others = (test & labelled).sum(), (~test & labelled).sum()
    if tested and others:
        text = f"on the {tested:,} test pairs, with thresholds fitted on the {others:,} other pairs"
        return ThresholdProtocol(positive, labelled, test.astype(np.int8) - 1, text)
    folds = np.full(pairs.count, -1, np.int8)
    folds[labelled], _, text = linked_folds(_documents(pairs, labelled))
    text = f"on {labelled.sum():,} pairs, with thresholds cross-validated in {folds.max() + 1} folds {text}"
    return ThresholdProtocol(positive, labelled, folds, text)


def _documents(pairs: Pairs, rows: Flags) -> Hashes:
    documents = np.empty(2 * rows.sum(), np.uint64)
    for index, side in enumerate(SIDES):
        documents[index::2] = pairs.columns[f"{side}_id"] if rows.all() else pairs.columns[f"{side}_id"][rows]
    return documents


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


# The output of `predict`, as something to evaluate.

_MARKS = {"prediction", "probability", "source_indices"}
_SCORES = ("probability", *PAIR_SCORES)


def open_predictions(location: str, reading: ReadOptions) -> Table | None:
    """None for anything else."""
    if not format_named_by(location) or access.is_pipe(location):
        return None
    try:
        table = open_table(FileContent(location), reading, lambda names: set(names) >= _MARKS)
    except InputError:
        return None
    return table if set(table.names) >= _MARKS else None


def evaluate_predictions(tables: dict[str, Table]) -> Evaluation:
    """Several files must be of the same pairs."""
    # The number under which each label or prediction is stored.
    numbers: dict[str | None, int] = {None: 0}
    read = {location: _read(location, table, numbers) for location, table in tables.items()}
    first, columns = next(iter(read.items()))
    for location, own in read.items():
        if not all(np.array_equal(own[name], columns[name]) for name in ("id", "label")):
            raise InputError(f"{location} and {first} hold different pairs; evaluate them one at a time")
    if not columns["label"].any():
        raise InputError(f"{first} has no labels to score against; predict on pairs that have them")
    classes = sorted(filter(None, numbers), key=_order)
    # As in training, the larger of two numbers is the match.
    binary = len(classes) == 2 and all(map(_is_number, classes))
    order = {name: place for place, name in enumerate(classes)}
    places = np.array([order[name] if name else math.nan for name in numbers])
    labels = [("01"[order[name]] if binary else name) if name else None for name in numbers]
    pairs = Pairs()
    pairs.count = len(columns["label"])
    pairs.columns.append({"class": classes_of(arrays.strings(labels))[columns["label"]]})
    for name in ("source_id", "target_id", "is_test"):
        pairs.columns.append({name: columns[name]})
    candidates = [
        Candidate(None, _measures(location, own, places, binary), location) for location, own in read.items()
    ]
    notes = ["These predictions come from a version that did not store the pairs' scores."]
    return Evaluation(pairs, candidates, [] if "score" in columns else notes)


def _read(location: str, table: Table, numbers: dict[str | None, int]) -> StoredColumns:
    if missing := [name for name in (*IDS, "label") if name not in table.names]:
        raise InputError(f"{location} lacks the column {missing[0]}, which 'opt-prep predict' writes")
    request = ColumnRequest(
        tuple(name for name in (*PAIR_COLUMNS, "prediction", *_SCORES) if name in table.names)
    )
    stored = StoredColumns()
    stored.append({"id": np.empty(0, np.uint64), "label": np.empty(0, np.int32)})
    for chunk in table.skim(request, START):
        rows = table.parse(chunk, request)
        cells = {
            name: values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)
            for name in request.names
        }
        for row, cause in sorted(rows.faults.items()):
            raise InputError(f"{location}, row {chunk.first + row + 1}: {cause}")
        stored.append({name: hashes_of(cells[name]) for name in IDS})
        stored.append({name: numbered(cells[name], numbers) for name in ("label", "prediction")})
        stored.append({"is_test": is_test(cells.get("split", arrays.repeated("train", rows.count)))})
        stored.append(
            {
                name: np.array(list(map(_number_of_predictions, cells[name].to_pylist())))
                for name in _SCORES
                if name in cells
            }
        )
    return stored


def _measures(location: str, columns: StoredColumns, places: Floats, binary: bool) -> StoredColumns:
    """A class is measured as its place among the classes."""
    measures = StoredColumns()
    for name in ("label", "prediction"):
        measures.append({name: places[columns[name]]})
    for name in filter(columns.__contains__, _SCORES if binary else PAIR_SCORES):
        for row in np.flatnonzero(~np.isfinite(scores := columns[name]))[:1]:
            raise InputError(f"{location}, row {row + 1}: {name!r} must be a number")
        measures.append({name: scores})
    return measures


def _number_of_predictions(cell: str | None) -> float:
    try:
        return float(cell or "")
    except ValueError:
        return math.nan


def _is_number(cell: str | None) -> bool:
    return math.isfinite(_number_of_predictions(cell))


def _order(label: str) -> tuple[float, str]:
    return float(label) if _is_number(label) else math.inf, label
