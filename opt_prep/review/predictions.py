"""Read the files that `predict` writes, so that `evaluate` can score a model."""

import math

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Floats
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import PAIR_COLUMNS, PAIR_SCORES
from opt_prep.files import access, values
from opt_prep.files.content import FileContent
from opt_prep.files.formats import format_named_by, open_table
from opt_prep.files.table import START, ColumnRequest, Table
from opt_prep.review.pairs import (
    IDS,
    Candidate,
    Evaluation,
    Pairs,
    StoredColumns,
    classes_of,
    hashes_of,
    is_test,
    numbered,
)
from opt_prep.review.summary import SCORES

# A table that has all these columns is taken for predictions.
_TELLING_COLUMNS = {"prediction", "probability", "source_indices"}


def open_predictions(location: str, reading: ReadOptions) -> Table | None:
    """Open a file of predictions. For any other input the result is None."""
    if not format_named_by(location) or access.is_pipe(location):
        return None
    try:
        table = open_table(FileContent(location), reading, lambda names: set(names) >= _TELLING_COLUMNS)
    except InputError:
        return None
    return table if set(table.names) >= _TELLING_COLUMNS else None


def evaluate_predictions(tables: dict[str, Table]) -> Evaluation:
    """Make a candidate of each file. All must be of the same pairs."""
    # The number that stands for each label or prediction in the stored columns.
    codes: dict[str | None, int] = {None: 0}
    files = {location: _read(location, table, codes) for location, table in tables.items()}
    _check_same_labelled_pairs(files)
    first = next(iter(files.values()))

    classes = sorted(filter(None, codes), key=_numbers_first)
    place_of_class = {name: place for place, name in enumerate(classes)}
    place_of_code = np.array([place_of_class[name] if name else math.nan for name in codes])
    # As in training, the larger of two numbers is the match.
    is_binary = len(classes) == 2 and all(map(_is_number, classes))
    renamed = {classes[0]: "0", classes[1]: "1"} if is_binary else {}
    label_of_code = [renamed.get(name, name) if name else None for name in codes]

    pairs = Pairs()
    pairs.count = len(first["label"])
    pairs.columns.append({"class": classes_of(arrays.strings(label_of_code))[first["label"]]})
    for name in ("source_id", "target_id", "is_test"):
        pairs.columns.append({name: first[name]})
    candidates = [
        Candidate(None, _measures(location, columns, place_of_code, is_binary), location)
        for location, columns in files.items()
    ]
    notes = []
    if "score" not in first:
        notes.append("These predictions come from a version that did not store the pairs' scores.")
    return Evaluation(pairs, candidates, notes)


def _read(location: str, table: Table, codes: dict[str | None, int]) -> StoredColumns:
    for name in (*IDS, "label"):
        if name not in table.names:
            raise InputError(f"{location} lacks the column {name}, which 'opt-prep predict' writes")
    wanted = (*PAIR_COLUMNS, "prediction", *SCORES)
    request = ColumnRequest(tuple(name for name in wanted if name in table.names))
    stored = StoredColumns()
    # A file without rows must have these columns too.
    stored.append({"id": np.empty(0, np.uint64), "label": np.empty(0, np.int32)})
    for chunk in table.find_chunks(request, START):
        rows = table.parse(chunk, request)
        cells = {
            name: values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)
            for name in request.names
        }
        if rows.faults:
            row = min(rows.faults)
            raise InputError(f"{location}, row {chunk.first + row + 1}: {rows.faults[row]}")
        stored.append({name: hashes_of(cells[name]) for name in IDS})
        stored.append({name: numbered(cells[name], codes) for name in ("label", "prediction")})
        stored.append({"is_test": is_test(cells.get("split", arrays.repeated("train", rows.count)))})
        stored.append({name: _as_numbers(cells[name]) for name in SCORES if name in cells})
    return stored


def _check_same_labelled_pairs(files: dict[str, StoredColumns]) -> None:
    first_location, first = next(iter(files.items()))
    for location, columns in files.items():
        if not all(np.array_equal(columns[name], first[name]) for name in ("id", "label")):
            raise InputError(
                f"{location} and {first_location} hold different pairs; evaluate them one at a time"
            )
    if not first["label"].any():
        raise InputError(f"{first_location} has no labels to score against; predict on pairs that have them")


def _measures(location: str, columns: StoredColumns, place_of_code: Floats, is_binary: bool) -> StoredColumns:
    """A file's scores, and its labels and predictions as places among the sorted classes."""
    measures = StoredColumns()
    for name in ("label", "prediction"):
        measures.append({name: place_of_code[columns[name]]})
    for name in SCORES if is_binary else PAIR_SCORES:
        if name not in columns:
            continue
        scores = columns[name]
        bad_rows = np.flatnonzero(~np.isfinite(scores))
        if len(bad_rows):
            raise InputError(f"{location}, row {bad_rows[0] + 1}: {name!r} must be a number")
        measures.append({name: scores})
    return measures


def _as_numbers(cells: pa.Array) -> Floats:
    return np.array([_number_or_nan(cell) for cell in cells.to_pylist()])


def _number_or_nan(cell: str | None) -> float:
    try:
        return float(cell or "")
    except ValueError:
        return math.nan


def _is_number(cell: str | None) -> bool:
    return math.isfinite(_number_or_nan(cell))


def _numbers_first(label: str) -> tuple[float, str]:
    """A key that sorts numbers by their value, and words after them."""
    return float(label) if _is_number(label) else math.inf, label
