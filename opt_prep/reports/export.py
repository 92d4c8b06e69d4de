"""Shards as one flat, sorted table for people who screen documents."""

import contextlib
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.errors import InputError, OptPrepError
from opt_prep.core.options import PathName, listed
from opt_prep.core.schema import MATCHED, SIDES, optional_fields, row_schema
from opt_prep.evaluation.measures import PAIR_COLUMNS, PAIR_SCORES
from opt_prep.formats.safe_csv import csv_line
from opt_prep.reports.export_rows import GIVEN, NEEDED, LinkRows, Row, alignment_rows, passage_rows, short
from opt_prep.reports.options import ExportOptions
from opt_prep.shards.columns import require_columns
from opt_prep.shards.reading import open_shards, read_shards

if TYPE_CHECKING:
    from opt_prep.shards.originals import Originals

_STANDARD = frozenset(row_schema().names)
_TEXTS = [f"{side}_text" for side in SIDES]
_BATCH_ROWS = 512


class Export:
    """A folder's table. `lines` reads the shards; `count` then says how many rows it gave."""

    def __init__(self, folder: PathName, options: ExportOptions) -> None:
        self._folder, self._options = folder, options
        self._key = "score" if options.sort == "input" else options.sort
        first = next(read_shards(folder, options.split, batch_size=1), None)
        self._settings = open_shards(folder).settings
        optional = optional_fields(self._settings)
        present = (first.schema if first else row_schema(kept=optional)).names
        ours = _STANDARD | {field.name for field in optional}
        self._check_columns([name for name in present if name in ours])
        own = GIVEN.get(options.rows) or [name for name in _TEXTS if name in present]
        self._kept = {name: f"kept_{name}" if name in own else name for name in present if name not in ours}
        self._scores = [name for name in (*PAIR_SCORES, *MATCHED) if name in present and name in ours]
        leading = [name for name in PAIR_COLUMNS if name in present]
        self._columns = [*leading, *self._scores, *own, *self._kept.values()]
        needed = {*leading, *self._scores, *self._kept, *NEEDED.get(options.rows, own)}
        needed |= {f"{side}_spans" for side in SIDES if options.rows == "alignments"}
        self._read = [name for name in present if name in needed] or None
        self._originals = self._open_originals() if options.rows in ("passages", "links") else None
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
        needed = list(NEEDED.get(self._options.rows, ()))
        if self._key != "similarity" and (
            self._options.sort != "input" or self._options.min_score is not None
        ):
            needed.append(self._key)
        require_columns(self._folder, self._settings, needed, present)

    def _open_originals(self) -> "Originals":
        from opt_prep.corpus.originals import open_originals

        with self._advising():
            return open_originals(self._folder, listed(self._options.inputs))

    @contextlib.contextmanager
    def _advising(self) -> Iterator[None]:
        from opt_prep.shards.originals import OriginalsError

        try:
            yield
        except OriginalsError as error:
            raise InputError(
                f"{error}. Shards hold only where {self._options.rows} lie, not their texts; "
                "name the run's inputs with --inputs"
            ) from None

    def _rows(self) -> Iterator[Row]:
        rows, split = self._options.rows, self._options.split
        if self._originals:
            expand = LinkRows(self._settings) if rows == "links" else passage_rows
            with self._advising():
                for batch, originals in self._originals.beside_rows(split):
                    yield from expand(self._pairs(batch), originals)
            return
        least = self._least()
        for batch in read_shards(self._folder, split, columns=self._read, batch_size=_BATCH_ROWS):
            if least is not None:
                batch = batch.take(
                    arrays.numbers(np.flatnonzero(arrays.values_of(batch[self._key], np.float32) >= least))
                )
            for pair in self._pairs(batch):
                yield from alignment_rows(pair) if rows == "alignments" else [pair]

    def _least(self) -> float | None:
        """A value that no row among the top ones is below, so that the others need not become Python's."""
        options = self._options
        if not options.top or options.rows != "pairs" or options.sort == "input":
            return None
        best = np.empty(0, np.float32)
        for batch in read_shards(self._folder, options.split, columns=[self._key], batch_size=1 << 16):
            best = np.sort(np.append(best, arrays.values_of(batch[self._key], np.float32)))[
                -min(options.top, 2**62) :
            ]
        # Rows are sorted by their rounded values, so one a little lower may tie.
        return float(best[0] - 1e-5 * abs(best[0])) if len(best) else None

    def _pairs(self, batch: pa.RecordBatch) -> list[Row]:
        return [
            pair
            | {name: short(pair[name]) for name in self._scores}
            | {new: pair[old] for old, new in self._kept.items()}
            for pair in batch.to_pylist()
        ]

    def _line(self, row: Row) -> str:
        cells = [_plain(row[name]) for name in self._columns]
        if self._options.output_format != "jsonl":
            return csv_line(_to_json(cell) if isinstance(cell, list | dict) else cell for cell in cells)
        return _to_json(dict(zip(self._columns, cells, strict=True))) + "\n"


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
