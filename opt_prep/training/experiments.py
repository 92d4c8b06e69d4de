"""Runs each cell of a recipe that is not finished yet, and reports the results as tables and a plot.

OUT/sets/DATASET-KEY              what `pairs` made of a dataset, if its name asks for that
OUT/shards/DATASET/KEY            one selection of a dataset
OUT/runs/DATASET/ARCH-KEY/seed-N  one cell
OUT/cache/                        sentence vectors and encoded pairs; safe to delete

A key is a hash of the settings, so recipes that share OUT share their cells.
"""

import io
import logging
import re
import shutil
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.options import Options, PathName
from opt_prep.base.read_options import DATASETS, ReadOptions
from opt_prep.base.schema import ALGORITHM_REVISION
from opt_prep.base.settings import Settings
from opt_prep.corpus.datasets import data_folder
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.pair_input import PairInput, paths_of
from opt_prep.files.row_writer import csv_line
from opt_prep.files.writing import refuse_to_replace, whole_folder, write_whole
from opt_prep.matching.presets import with_files_read
from opt_prep.mining.options import SetOptions
from opt_prep.mining.pool import document_pool
from opt_prep.mining.training_set import TrainingSet, refuse_unread_labels
from opt_prep.runs.job import Job, checked_batches
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards
from opt_prep.training.recipes import Recipe, RecipeRow
from opt_prep.training.run_folder import read_metrics, remove_model

_log = logging.getLogger(__name__)

# The metrics.json of each seed, by the names of the dataset and the row.
Runs = Mapping[tuple[str, str], Sequence[Mapping[str, Any]]]

# Before a dataset's name, this asks for new negatives, and for splits that share no document.
_REMADE = "pairs:"
_SIGNIFICANCE = 0.05
_CSV_COLUMNS = ["dataset", "row", "metric", "mean", "deviation", "seeds", "baseline", "p_value"]


@dataclass(frozen=True)
class Result:
    """One metric of one row on one dataset, with a value for each seed."""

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


class _Dataset:
    """A named dataset, or a path: as given, or else inside the data folder."""

    def __init__(self, name: str, data_dir: PathName | None, out: Path) -> None:
        self.name = name
        self.folder_name = re.sub(r"[^\w-]+", "-", name).strip("-")
        self.inputs = _open(name.removeprefix(_REMADE), data_dir)
        self._contents = [[pair_input.name, pair_input.fingerprint()] for pair_input in self.inputs]
        if name.startswith(_REMADE):
            folder = out / "sets" / f"{self.folder_name}-{digest(self._contents)[:16]}"
            self.inputs = _remade(self.inputs, folder)
        self._selected: set[Path] = set()

    def shards(self, settings: Settings, out: Path) -> Path:
        """Select, or finish an earlier selection, and return its folder."""
        folder = out / "shards" / self.folder_name / self.key(settings)
        if folder not in self._selected:
            write_shards(Job(self.inputs, settings), folder, RunOptions())
            self._selected.add(folder)
        return folder

    def key(self, settings: Settings) -> str:
        return _key([self._contents, ALGORITHM_REVISION], with_files_read(settings))


def run_recipe(
    recipe: Recipe, out: Path, data_dir: PathName | None = None, keep_models: bool = False
) -> Runs:
    """Train the cells that are not finished, and return the metrics of all cells."""
    datasets = [_Dataset(name, data_dir, out) for name in recipe.datasets]
    inputs = [pair_input for dataset in datasets for pair_input in dataset.inputs]
    refuse_to_replace(result_files(recipe, out), paths_of(inputs))
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    trained = 0
    for dataset in datasets:
        for row in recipe.rows:
            for seed in range(recipe.seeds):
                key = _key(dataset.key(row.settings), row.options)
                cell = out / "runs" / dataset.folder_name / f"{row.options.arch}-{key}" / f"seed-{seed}"
                metrics = read_metrics(cell)
                if metrics is None:
                    metrics = _run_cell(dataset, row, seed, cell, out)
                    trained += 1
                    if not keep_models:
                        remove_model(cell)
                runs.setdefault((dataset.name, row.name), []).append(metrics)
        shutil.rmtree(_examples_folder(out, dataset), ignore_errors=True)
    _log.info("Trained %d cell(s); %d were finished already.", trained, len(runs) * recipe.seeds - trained)
    return runs


def result_files(recipe: Recipe, out: Path) -> list[Path]:
    return [out / f"{recipe.name}.{suffix}" for suffix in ("md", "csv", "png")]


def _run_cell(dataset: _Dataset, row: RecipeRow, seed: int, cell: Path, out: Path) -> dict[str, Any]:
    from opt_prep.training.train import train_matcher  # slow, and a finished grid does not need it

    place = f"{dataset.name}, {row.name}, seed {seed}"
    _log.info("== %s", place)
    try:
        shards = dataset.shards(row.settings, out)
        options = replace(row.options, seed=seed)
        return train_matcher(
            shards, cell, options, cache_dir=out / "cache", examples_dir=_examples_folder(out, dataset)
        )
    except OptPrepError as error:
        raise OptPrepError(f"{place}: {error}") from error


def _key(base: object, options: Options) -> str:
    """Hash the options that differ from their defaults, so that a new option orphans no finished cell."""
    changed = options.to_dict().items() - type(options)().to_dict().items()
    return digest([base, sorted(changed)])[:16]


def _open(name: str, data_dir: PathName | None) -> Sequence[PairInput]:
    if name in DATASETS:
        return open_inputs([], ReadOptions.from_dict({"dataset": name, "data_dir": data_dir}))
    return open_inputs([_find(name, data_dir)], ReadOptions())


def _remade(inputs: Sequence[PairInput], folder: Path) -> Sequence[PairInput]:
    """Open the set that `pairs` makes from these inputs, and make it first if the folder lacks it."""
    if not folder.exists():
        refuse_unread_labels(inputs)
        with document_pool(Settings(), None) as pool, whole_folder(folder) as draft:
            TrainingSet(pool, checked_batches(inputs, None), SetOptions(), seed=0).write(draft)
    return open_inputs([folder], ReadOptions())


def _find(name: str, data_dir: PathName | None) -> Path:
    for path in (Path(name), data_folder(data_dir) / name):
        if path.exists():
            return path
    raise InputError(
        f"the dataset {name!r} is neither a path here nor in {data_folder(data_dir)}. "
        "Put it there, give its folder with --data-dir, or choose others with --dataset"
    )


def _examples_folder(out: Path, dataset: _Dataset) -> Path:
    return out / "cache" / f"examples-{dataset.folder_name}"


# Reporting.


def summarise(recipe: Recipe, runs: Runs) -> list[Result]:
    """Return one result for each dataset, row and metric that the runs have measured."""
    values_by_cell = {}
    for dataset in recipe.datasets:
        for row in recipe.rows:
            for metric, path in row.metrics.items():
                values_by_cell[dataset, row.name, metric] = _values(runs[dataset, row.name], path)

    baselines = {row.name: row.baseline for row in recipe.rows}
    results = []
    unmeasured = []
    for (dataset, row_name, metric), values in values_by_cell.items():
        if values:
            baseline = baselines[row_name]
            baseline_values = values_by_cell[dataset, baseline, metric] if baseline else []
            p_value = paired_p_value(values, baseline_values)
            results.append(Result(dataset, row_name, metric, values, baseline, p_value))
        elif (dataset, metric) not in unmeasured:
            unmeasured.append((dataset, metric))
    for dataset, metric in unmeasured:
        _log.warning(
            "%s: some cells' metrics.json has no value for %s, so the table says n/a.", dataset, metric
        )
    return results


def paired_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Run a two-sided paired t-test. Return None if the differences do not vary, as it is then undefined."""
    if len(first) != len(second) or np.ptp(np.subtract(first, second)) < 1e-12:
        return None
    return float(stats.ttest_rel(first, second).pvalue)


def markdown_table(recipe: Recipe, results: Sequence[Result]) -> str:
    cells = {(result.row, result.dataset, result.metric): _cell(result) for result in results}
    columns = [(dataset, metric) for dataset in recipe.datasets for metric in recipe.rows[0].metrics]
    table = [["model", *(_escaped(" ".join(column)) for column in columns)]]
    for row in recipe.rows:
        table.append([_escaped(row.name), *(cells.get((row.name, *column), "n/a") for column in columns)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in table]
    legend = (
        f"Mean ± standard deviation over {recipe.seeds} seed(s). † differs from the underlying model "
        f"at p < {_SIGNIFICANCE} (two-sided t-test, paired by seed)."
    )
    return "\n".join([f"# {_escaped(recipe.title)}", "", *lines, "", legend, ""])


def write_csv(path: Path, results: Sequence[Result]) -> None:
    rows: list[Sequence[object]] = [_CSV_COLUMNS]
    for result in results:
        figures = [result.mean, result.deviation, len(result.values)]
        rows.append([result.dataset, result.row, result.metric, *figures, result.baseline, result.p_value])
    write_whole(path, (csv_line(row).encode() for row in rows))


def write_plot(path: Path, recipe: Recipe, results: Sequence[Result]) -> None:
    """Plot the first metric of the table, with one panel for each dataset."""
    metric = next(iter(recipe.rows[0].metrics))
    height = 4.0 if recipe.x_label else 1.5 + 0.28 * len(recipe.rows)
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(3 + 3.5 * len(recipe.datasets), height), layout="constrained")
        figure.suptitle(f"{recipe.title}\nmean and standard deviation over {recipe.seeds} seed(s)")
        panels = figure.subplots(ncols=len(recipe.datasets), sharey=not recipe.x_label, squeeze=False)
        draw = _draw_curves if recipe.x_label else _draw_rows
        for axes, dataset in zip(panels[0], recipe.datasets, strict=True):
            by_row = {
                result.row: result
                for result in results
                if (result.dataset, result.metric) == (dataset, metric)
            }
            draw(axes, recipe, by_row, metric)
            axes.set_title(dataset if by_row else f"{dataset} (not measured)")
            axes.grid(alpha=0.3)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=120)
    write_whole(path, [image.getvalue()])


def _values(runs: Sequence[Mapping[str, Any]], path: str) -> list[float]:
    """Return the number at a dotted path in each run's metrics, or nothing if any run lacks it."""
    values = []
    for metrics in runs:
        value: Any = metrics
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if not isinstance(value, int | float):
            return []
        values.append(float(value))
    return values


def _cell(result: Result) -> str:
    deviation = "" if result.deviation is None else f" ± {result.deviation:.3f}"
    mark = " †" if result.p_value is not None and result.p_value < _SIGNIFICANCE else ""
    return f"{result.mean:.3f}{deviation}{mark}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\|*_`<>\[\]]", r"\\\g<0>", " ".join(text.split()))


def _draw_rows(axes: Axes, recipe: Recipe, results: Mapping[str, Result], metric: str) -> None:
    for position, row in enumerate(recipe.rows):
        result = results.get(row.name)
        if result:
            colour = "tab:blue" if row.baseline else "dimgray"
            axes.errorbar(result.mean, position, xerr=result.deviation, fmt="o", color=colour, capsize=3)
    axes.set_yticks(range(len(recipe.rows)), [row.name for row in recipe.rows])
    axes.set_ylim(len(recipe.rows) - 0.5, -0.5)
    axes.set_xlabel(metric)


def _draw_curves(axes: Axes, recipe: Recipe, results: Mapping[str, Result], metric: str) -> None:
    """Rows with an `x` form one curve for each `series`; the others are level lines."""
    curves: dict[str | None, list[tuple[float, float, float]]] = {}
    for row in recipe.rows:
        result = results.get(row.name)
        if result is None:
            continue
        if row.x is None:
            axes.axhline(result.mean, linestyle="--", color="dimgray", label=row.name)
        else:
            curves.setdefault(row.series, []).append((row.x, result.mean, result.deviation or 0))
    for series, points in curves.items():
        x, means, deviations = zip(*sorted(points), strict=True)
        axes.errorbar(x, means, yerr=deviations, marker="o", capsize=3, label=series or metric)
    axes.set(xlabel=recipe.x_label, ylabel=metric)
    if results:
        axes.legend()
