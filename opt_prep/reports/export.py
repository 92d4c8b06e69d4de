"""Shards as one flat, sorted table for people who screen documents."""

import contextlib
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from opt_prep.core.errors import InputError, OptPrepError
from opt_prep.core.options import PathName
from opt_prep.core.schema import SIDES, row_schema
from opt_prep.evaluation.measures import PAIR_COLUMNS, PAIR_SCORES
from opt_prep.formats.safe_csv import csv_line
from opt_prep.reports.options import ExportOptions
from opt_prep.shards.reading import read_shards

Row = dict[str, Any]

_STANDARD = frozenset(row_schema().names)
_TEXTS = [f"{side}_text" for side in SIDES]
_ALIGNMENT_INPUTS = ["alignments", *(f"{side}_{name}" for side in SIDES for name in ("indices", "sentences"))]
_ALIGNMENT_COLUMNS = [
    "similarity",
    "mass",
    *(f"{side}_sentence" for side in SIDES),
    *(f"{side}_{name}" for side in SIDES for name in ("index", "start", "end")),
]
_BATCH_ROWS = 128


class Export:
    """A folder's table. `lines` reads the shards; `count` then says how many rows it gave."""

    def __init__(self, folder: PathName, options: ExportOptions) -> None:
        self._folder, self._options = folder, options
        self._by_alignment = options.rows == "alignments"
        self._key = "score" if options.sort == "input" else options.sort
        first = next(read_shards(folder, options.split, batch_size=1), None)
        present = (first.schema if first else row_schema()).names
        self._check_columns(present)
        own = _ALIGNMENT_COLUMNS if self._by_alignment else [name for name in _TEXTS if name in present]
        self._kept = {
            name: f"kept_{name}" if name in own else name for name in present if name not in _STANDARD
        }
        leading = [name for name in (*PAIR_COLUMNS, *PAIR_SCORES) if name in present]
        self._columns = [*leading, *own, *self._kept.values()]
        self.count = 0

    def lines(self) -> Iterator[str]:
        options = self._options
        if options.output_format != "jsonl":
            yield "\ufeff" * bool(options.bom) + csv_line(self._columns)
        keyed = (
            (0.0 if options.sort == "input" else row[self._key], self._line(row))
            for row in self._rows()
            if options.min_score is None or row[self._key] >= options.min_score
        )
        for line in _highest_first(keyed, options.top):
            self.count += 1
            yield line

    def _check_columns(self, present: list[str]) -> None:
        needed = list(_ALIGNMENT_INPUTS) if self._by_alignment else []
        if self._key in _STANDARD and (self._options.sort != "input" or self._options.min_score is not None):
            needed.append(self._key)
        if missing := [name for name in needed if name not in present]:
            raise InputError(f"{self._folder} was written without {', '.join(missing)}; see its --columns")

    def _rows(self) -> Iterator[Row]:
        for batch in read_shards(self._folder, self._options.split, batch_size=_BATCH_ROWS):
            for pair in batch.to_pylist():
                pair |= {name: _short(pair[name]) for name in PAIR_SCORES if name in pair}
                pair |= {new: pair[old] for old, new in self._kept.items()}
                yield from _alignment_rows(pair) if self._by_alignment else [pair]

    def _line(self, row: Row) -> str:
        cells = [_plain(row[name]) for name in self._columns]
        if self._options.output_format != "jsonl":
            return csv_line(_to_json(cell) if isinstance(cell, list | dict) else cell for cell in cells)
        return _to_json(dict(zip(self._columns, cells, strict=True))) + "\n"


def _alignment_rows(pair: Row) -> Iterator[Row]:
    for alignment in pair["alignments"]:
        row = {**pair, "similarity": _short(alignment["similarity"]), "mass": _short(alignment["mass"])}
        for side in SIDES:
            place, spans = pair[f"{side}_indices"].index(alignment[side]), pair.get(f"{side}_spans")
            row[f"{side}_index"], row[f"{side}_sentence"] = alignment[side], pair[f"{side}_sentences"][place]
            row |= {f"{side}_{edge}": spans[place][edge] if spans else None for edge in ("start", "end")}
        yield row


def _highest_first(keyed: Iterable[tuple[float, str]], top: int | None) -> Iterator[str]:
    """A stable sort in a temporary SQLite database, which spills to disk and leaves no file behind."""
    try:
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE lines (key REAL, line TEXT)")
            # Rows are read in input order; the index holds only the keys, so no text is sorted.
            database.executemany("INSERT INTO lines VALUES (?, ?)", keyed)
            database.execute("CREATE INDEX by_key ON lines (key DESC)")
            query = "SELECT line FROM lines ORDER BY key DESC, rowid LIMIT ?"
            for (line,) in database.execute(query, [min(top or -1, 2**62)]):
                yield line
    except sqlite3.Error as error:
        raise OptPrepError(
            f"sorting failed ({error}); set TMPDIR to a folder with room for the table"
        ) from None


def _short(value: float | None) -> float | None:
    """A float32 without the digits that widening it made up. `--min-score` compares what the cell shows."""
    return None if value is None else float(f"{value:.6g}")


def _plain(value: Any) -> Any:
    """Any Arrow value as one that JSON has."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
