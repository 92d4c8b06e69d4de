"""A recipe of experiments, and its results as tables and plots."""

import io
import logging
import re
import statistics
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import matplotlib
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from opt_prep.base.errors import UsageError
from opt_prep.base.settings import Settings
from opt_prep.files.row_writer import csv_line
from opt_prep.files.writing import write_whole
from opt_prep.training.options import TrainOptions

# Reads a recipe: the rows of one table, and the datasets and seeds to fill it with.

WHOLE_DOCUMENTS = {"selector": "lead", "k": "all"}
DEFAULT_METRICS = {"accuracy": "test.accuracy", "F1": "test.f1"}

# Options of `select` or `train`, by name.
_Table = dict[str, Any]


class _Profile(msgspec.Struct, forbid_unknown_fields=True):
    datasets: Annotated[list[str], msgspec.Meta(min_length=1)]
    seeds: Annotated[int, msgspec.Meta(ge=1)]
    train: _Table = {}
    models: dict[str, _Table] = {}
    metrics: dict[str, str] = {}


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    model: str | None = None
    select: _Table | None = None
    train: _Table = {}
    baseline: str | None = None
    metrics: dict[str, str] = {}
    profile: str | None = None
    series: str | None = None
    x: float | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    """Rows and profiles are checked one by one, so that a message can name its place."""

    rows: list[_Table]
    profiles: dict[str, _Table]
    title: str | None = None
    include: str | None = None
    x_label: str | None = None
    metrics: dict[str, str] = {}
    models: dict[str, _Table] = {}


@dataclass(frozen=True)
class RecipeRow:
    name: str
    settings: Settings
    options: TrainOptions
    metrics: dict[str, str]  # column name -> dotted path in metrics.json
    baseline: str | None = None
    series: str | None = None
    x: float | None = None


@dataclass(frozen=True)
class Recipe:
    """One profile of a recipe file."""

    name: str
    title: str
    datasets: list[str]
    seeds: int
    rows: list[RecipeRow]
    x_label: str | None = None


def read_recipe(path: Path, profile_name: str) -> Recipe:
    values, rows = _read_toml(path), []
    if isinstance(values.get("include"), str):
        values = _merged(_read_toml(path.parent / values["include"]), values)
    with _place(str(path)):
        file = msgspec.convert(values, _File)
    with _place(f"{path}, profile {profile_name}"):
        profile = msgspec.convert(_named("profile", profile_name, file.profiles), _Profile)
    for number, given in enumerate(file.rows, start=1):
        with _place(f"{path}, row {number}"):
            row = msgspec.convert(given, _Row)
            if _named("profile", row.profile or profile_name, file.profiles) is file.profiles[profile_name]:
                rows.append(_resolved(row, file, profile))
    with _place(f"{path}, profile {profile_name}"):
        _check_rows(rows)
    name, title = f"{path.stem}-{profile_name}", file.title or path.stem
    return Recipe(name, title, profile.datasets, seeds=profile.seeds, rows=rows, x_label=file.x_label)


def _resolved(row: _Row, file: _File, profile: _Profile) -> RecipeRow:
    model = _named("model", row.model, file.models) if row.model else {}
    # Recipes are of the paper's models.
    options = {"plain": True} | model | profile.train | profile.models.get(row.model or "", {}) | row.train
    if "seed" in options:
        raise UsageError("training seeds come from the profile's `seeds`; remove `seed`")
    return RecipeRow(
        name=row.name,
        settings=Settings.from_dict(WHOLE_DOCUMENTS if row.select is None else row.select),
        options=TrainOptions.from_dict(options).resolved(),
        metrics=(file.metrics | profile.metrics or DEFAULT_METRICS) | row.metrics,
        baseline=row.baseline,
        series=row.series,
        x=row.x,
    )


def _check_rows(rows: list[RecipeRow]) -> None:
    if not rows:
        raise UsageError("no row belongs to it")
    by_name = {row.name: row for row in rows}
    for row in rows:
        if by_name[row.name] is not row:
            raise UsageError(f"two rows are named {row.name!r}")
        if row.metrics.keys() != rows[0].metrics.keys():
            raise UsageError(f"the rows {rows[0].name!r} and {row.name!r} name different metrics")
        if row.baseline is not None:
            _named("baseline", row.baseline, by_name)


def _named(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    if name not in table:
        raise UsageError(f"unknown {kind} {name!r}; there are: {', '.join(table) or 'none'}")
    return table[name]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 TOML: {error}") from error


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = {**base, **over}
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
    return merged


@contextmanager
def _place(place: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{place}: {error}") from error


# Means, deviations and paired tests over the seeds of each cell.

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


# The plot of a table: one panel a dataset, showing the first metric.


def write_plot(path: Path, recipe: Recipe, results: Sequence[Result]) -> None:
    metric = next(iter(recipe.rows[0].metrics))
    height = 4.0 if recipe.x_label else 1.5 + 0.28 * len(recipe.rows)
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(3 + 3.5 * len(recipe.datasets), height), layout="constrained")
        figure.suptitle(f"{recipe.title}\nmean and standard deviation over {recipe.seeds} seed(s)")
        panels = figure.subplots(ncols=len(recipe.datasets), sharey=not recipe.x_label, squeeze=False)
        for axes, dataset in zip(panels[0], recipe.datasets, strict=True):
            by_row = {r.row: r for r in results if (r.dataset, r.metric) == (dataset, metric)}
            (_draw_curves if recipe.x_label else _draw_rows)(axes, recipe, by_row, metric)
            axes.set_title(dataset if by_row else f"{dataset} (not measured)")
            axes.grid(alpha=0.3)
        figure.savefig(image := io.BytesIO(), format="png", dpi=120)
    write_whole(path, [image.getvalue()])


def _draw_rows(axes: Axes, recipe: Recipe, results: Mapping[str, Result], metric: str) -> None:
    for position, row in enumerate(recipe.rows):
        if result := results.get(row.name):
            colour = "tab:blue" if row.baseline else "dimgray"
            axes.errorbar(result.mean, position, xerr=result.deviation, fmt="o", color=colour, capsize=3)
    axes.set_yticks(range(len(recipe.rows)), [row.name for row in recipe.rows])
    axes.set_ylim(len(recipe.rows) - 0.5, -0.5)
    axes.set_xlabel(metric)


def _draw_curves(axes: Axes, recipe: Recipe, results: Mapping[str, Result], metric: str) -> None:
    """Rows with an `x` form one curve for each `series`; the others are level lines."""
    curves: dict[str | None, list[tuple[float, float, float]]] = {}
    for row in recipe.rows:
        if result := results.get(row.name):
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


# A recipe's results as a Markdown table for people and a CSV file for programs.

SIGNIFICANCE = 0.05
_CSV_COLUMNS = ["dataset", "row", "metric", "mean", "deviation", "seeds", "baseline", "p_value"]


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
        f"at p < {SIGNIFICANCE} (two-sided t-test, paired by seed)."
    )
    return "\n".join([f"# {_escaped(recipe.title)}", "", *lines, "", legend, ""])


def write_csv(path: Path, results: Sequence[Result]) -> None:
    rows: list[Sequence[object]] = [
        [r.dataset, r.row, r.metric, r.mean, r.deviation, len(r.values), r.baseline, r.p_value]
        for r in results
    ]
    write_whole(path, (csv_line(row).encode() for row in [_CSV_COLUMNS, *rows]))


def _cell(result: Result) -> str:
    deviation = "" if result.deviation is None else f" ± {result.deviation:.3f}"
    mark = " †" if result.p_value is not None and result.p_value < SIGNIFICANCE else ""
    return f"{result.mean:.3f}{deviation}{mark}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\|*_`<>\[\]]", r"\\\g<0>", " ".join(text.split()))
