"""The output of `predict`, as something to evaluate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.evaluation.measures import PAIR_COLUMNS, PAIR_SCORES, Candidate, Evaluation, Measures
from opt_prep.formats import values
from opt_prep.formats.chunks import START
from opt_prep.formats.detection import format_named_by, open_table
from opt_prep.formats.table import ColumnRequest, Table
from opt_prep.storage import files
from opt_prep.storage.content import FileContent

_MARKS = {"prediction", "probability", "source_indices"}
_SCORES = ("probability", *PAIR_SCORES)


def open_predictions(location: str, reading: ReadOptions) -> Table | None:
    """None for anything else."""
    if not format_named_by(location) or files.is_pipe(location):
        return None
    try:
        table = open_table(FileContent(location), reading, lambda names: set(names) >= _MARKS)
    except InputError:
        return None
    return table if set(table.names) >= _MARKS else None


def evaluate_predictions(tables: dict[str, Table]) -> Evaluation:
    """Several files must be of the same pairs."""
    read = {location: _columns(location, table) for location, table in tables.items()}
    first, columns = next(iter(read.items()))
    for location, own in read.items():
        if (own["id"], own["label"]) != (columns["id"], columns["label"]):
            raise InputError(f"{location} and {first} hold different pairs; evaluate them one at a time")
    if not any(columns["label"]):
        raise InputError(f"{first} has no labels to score against; predict on pairs that have them")
    classes = sorted(
        {each for own in read.values() for each in own["label"] + own["prediction"] if each}, key=_order
    )
    # As in training, the larger of two numbers is the match.
    binary = len(classes) == 2 and all(map(_is_number, classes))
    labels = [("01"[classes.index(each)] if binary else each) if each else None for each in columns["label"]]
    pairs: dict[str, Any] = columns | {
        "label": labels,
        "split": columns.get("split", ["train"] * len(labels)),
    }
    candidates = [
        Candidate(None, _measures(location, own, classes, binary), location) for location, own in read.items()
    ]
    notes = (
        []
        if "score" in columns
        else ["These predictions come from a version that did not store the pairs' scores."]
    )
    return Evaluation(
        pa.table({name: arrays.strings(pairs[name]) for name in PAIR_COLUMNS}), candidates, notes
    )


def _columns(location: str, table: Table) -> dict[str, list[str]]:
    if missing := [name for name in ("id", "source_id", "target_id", "label") if name not in table.names]:
        raise InputError(f"{location} lacks the column {missing[0]}, which 'opt-prep predict' writes")
    request = ColumnRequest(
        tuple(name for name in (*PAIR_COLUMNS, "prediction", *_SCORES) if name in table.names)
    )
    columns: dict[str, list[str]] = {name: [] for name in request.names}
    for chunk in table.skim(request, START):
        rows = table.parse(chunk, request)
        for name, cells in columns.items():
            cells += values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True).to_pylist()
        for row, cause in sorted(rows.faults.items()):
            raise InputError(f"{location}, row {chunk.first + row + 1}: {cause}")
    return columns


def _measures(location: str, columns: dict[str, list[str]], classes: Sequence[str], binary: bool) -> Measures:
    """A class is measured as its place among the classes."""
    numbers = {name: number for number, name in enumerate(classes)}
    measures = {
        name: np.array([numbers.get(each, math.nan) for each in columns[name]], np.float64)
        for name in ("label", "prediction")
    }
    for name in _SCORES if binary else PAIR_SCORES:
        for row, cell in enumerate(columns.get(name, ())):
            if not _is_number(cell):
                raise InputError(f"{location}, row {row + 1}: {name!r} must be a number")
        if name in columns:
            measures[name] = np.array(list(map(float, columns[name])))
    return measures


def _is_number(cell: str | None) -> bool:
    try:
        return math.isfinite(float(cell or ""))
    except ValueError:
        return False


def _order(label: str) -> tuple[float, str]:
    return float(label) if _is_number(label) else math.inf, label
