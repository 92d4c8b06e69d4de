"""A recipe's results as a Markdown table for people and a CSV file for programs."""

import re
from collections.abc import Sequence
from pathlib import Path

from opt_prep.experiments.recipe import Recipe
from opt_prep.experiments.results import Result
from opt_prep.formats.safe_csv import csv_line
from opt_prep.storage.writing import write_whole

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
