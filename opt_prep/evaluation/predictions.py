"""The output of `predict`, as something to evaluate."""

import math

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import PAIR_COLUMNS, PAIR_SCORES
from opt_prep.evaluation.columns import StoredColumns
from opt_prep.evaluation.measures import Candidate, Evaluation
from opt_prep.evaluation.pairs import IDS, Pairs, classes_of, hashes_of, is_test, numbered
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
            {name: np.array(list(map(_number, cells[name].to_pylist()))) for name in _SCORES if name in cells}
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


def _number(cell: str | None) -> float:
    try:
        return float(cell or "")
    except ValueError:
        return math.nan


def _is_number(cell: str | None) -> bool:
    return math.isfinite(_number(cell))


def _order(label: str) -> tuple[float, str]:
    return float(label) if _is_number(label) else math.inf, label
