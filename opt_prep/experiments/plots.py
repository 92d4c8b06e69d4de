"""The plot of a table: one panel a dataset, showing the first metric."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from opt_prep.experiments.recipe import Recipe
from opt_prep.experiments.results import Result
from opt_prep.storage.writing import write_whole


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
