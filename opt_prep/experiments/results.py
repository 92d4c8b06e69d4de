"""Means, deviations and paired tests over the seeds of each cell."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from opt_prep.experiments.recipe import Recipe

log = logging.getLogger(__name__)

# (dataset, row name) -> the metrics.json of each seed
Runs = Mapping[tuple[str, str], Sequence[Mapping[str, Any]]]


@dataclass(frozen=True)
class Result:
    dataset: str
    row: str
    metric: str
    values: list[float]
    baseline: str | None
    p_value: float | None

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None


def summarise(recipe: Recipe, runs: Runs) -> list[Result]:
    """One result for each dataset, row and metric that the runs have measured."""
    values = {
        (dataset, row.name, metric): _values(runs[dataset, row.name], path)
        for dataset in recipe.datasets
        for row in recipe.rows
        for metric, path in row.metrics.items()
    }
    for dataset, metric in dict.fromkeys((d, m) for (d, _, m), own in values.items() if not own):
        log.warning(
            "%s: some cells' metrics.json has no value for %s, so the table says n/a.", dataset, metric
        )
    baselines = {row.name: row.baseline for row in recipe.rows}
    results = []
    for (dataset, row, metric), own in values.items():
        if own:
            baseline = baselines[row]
            theirs = values[dataset, baseline, metric] if baseline else []
            results.append(Result(dataset, row, metric, own, baseline, paired_p_value(own, theirs)))
    return results


def paired_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Two-sided paired t-test. None when the differences do not vary, as it is then undefined."""
    if len(first) != len(second) or np.ptp(np.subtract(first, second)) < 1e-12:
        return None
    return float(stats.ttest_rel(first, second).pvalue)


def _values(runs: Sequence[Mapping[str, Any]], path: str) -> list[float]:
    values = []
    for metrics in runs:
        value: Any = metrics
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if not isinstance(value, int | float):
            return []
        values.append(float(value))
    return values
