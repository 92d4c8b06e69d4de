"""Shards as one flat, sorted table for people who screen documents."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Floats, Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import (
    LEAST_EVIDENCE,
    MATCHED,
    PAIR_COLUMNS,
    PAIR_SCORES,
    SIDES,
    optional_fields,
    row_schema,
)
from opt_prep.files.backends import SpillFile
from opt_prep.files.content import fill
from opt_prep.files.row_writer import csv_line, row_lines
from opt_prep.review.export_options import ExportOptions
from opt_prep.review.export_rows import GIVEN, NEEDED, LinkRows, Parts, alignment_rows, passage_rows, short
from opt_prep.runs.results import OWN_MATCHED, Results
from opt_prep.runs.shards import RowGroup, in_batches
from opt_prep.runs.texts import MissingTextsError

# A stable sort of more lines than memory holds. Only their keys and lengths stay in memory.

_BLOCK_BYTES = 16 << 20


class Run(NamedTuple):
    """Lines that are in order among themselves."""

    keys: Floats
    lines: pa.Array


def highest_first(keys: Floats, top: int | None = None) -> Ints:
    """Ties keep their order, and NaN comes last."""
    return np.argsort(-keys, kind="stable")[: top and min(top, len(keys))]


def merged(runs: Iterable[Run], top: int | None) -> Iterator[pa.Array]:
    """The first `top` lines of all runs, in blocks."""
    with SpillFile() as spill:
        keys, sizes = [np.empty(0)], [np.empty(0, np.int64)]
        for run in runs:
            keys.append(run.keys)
            sizes.append(np.diff(arrays.offsets_in(run.lines)))
            spill.write(arrays.content_of(run.lines))
        order, offsets = highest_first(np.concatenate(keys), top), arrays.offsets_of(np.concatenate(sizes))
        blocks = np.cumsum(offsets[order + 1] - offsets[order]) // _BLOCK_BYTES
        for wanted in filter(len, np.split(order, np.flatnonzero(np.diff(blocks)) + 1)):
            yield _read_lines(spill, offsets, wanted)


def _read_lines(spill: SpillFile, offsets: Ints, wanted: Ints) -> pa.Array:
    """Those from one run lie together, so each run takes one read."""
    stored, places = np.unique(wanted, return_inverse=True)
    bounds = arrays.offsets_of(offsets[stored + 1] - offsets[stored])
    data = np.empty(bounds[-1], np.uint8)
    firsts = np.flatnonzero(np.diff(stored, prepend=-2) != 1).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(stored)], strict=True):
        spill.seek(int(offsets[stored[first]]))
        fill(spill, data[bounds[first] : bounds[end]].data)
    return arrays.text(data, bounds, large=True).take(arrays.numbers(places))


_TOP_ROWS_A_RUN = 1024
_COUNTS = "counts for a document"
# Scores lie between 0 and 1, so with this a match that counts comes before all that do not.
_HEAD_START = 2.0
_TEXTS = [f"{side}_text" for side in SIDES]


class Export:
    """A folder's table. `lines` reads the shards; `count` then says how many rows it gave."""

    def __init__(self, results: Results, options: ExportOptions) -> None:
        self._results, self._options, shards = results, options, results.shards
        self._key = "score" if options.sort in (None, "input") else options.sort
        self._counting_first = options.sort is None and results.is_mined and "passages" in shards.schema.names
        if self._counting_first:
            shards.add_column(_COUNTS, arrays.numbers(results.coverer.counting_rows()))
        if results.has_originals() or (results.is_mined and options.sort == OWN_MATCHED):
            shards.add_column(OWN_MATCHED, results.pairs([OWN_MATCHED]).column(0).combine_chunks())
        shards.require(NEEDED.get(options.rows, ()))
        if self._key not in ("similarity", "evidence") and (
            options.sort != "input" or options.min_score is not None
        ):
            shards.require([self._key])
        present, ours = shards.schema.names, row_schema(kept=optional_fields(shards.settings)).names
        ours += [OWN_MATCHED, _COUNTS] if results.is_mined else []
        own = GIVEN.get(options.rows) or [name for name in _TEXTS if name in present]
        self._kept = {name: f"kept_{name}" if name in own else name for name in present if name not in ours}
        self._scores = [
            name for name in (*PAIR_SCORES, *MATCHED, OWN_MATCHED) if name in present and name in ours
        ]
        leading = [name for name in PAIR_COLUMNS if name in present]
        self._columns = [*leading, *self._scores, *own, *self._kept.values()]
        needed = {_COUNTS, *leading, *self._scores, *self._kept, *NEEDED.get(options.rows, own)}
        needed |= {f"{side}_spans" for side in SIDES if options.rows == "alignments"}
        self._read = [name for name in present if name in needed] or None
        self.count = 0

    def lines(self) -> Iterator[pa.Array]:
        """In blocks. Each line has its ending."""
        options = self._options
        runs = self._runs()
        if options.output_format != "jsonl":
            yield arrays.strings([("\ufeff" if options.bom else "") + csv_line(self._columns)])
        for lines in _cut_off(runs, options.top) if options.sort == "input" else merged(runs, options.top):
            self.count += len(lines)
            yield lines

    def blocks(self) -> Iterator[memoryview]:
        return map(arrays.content_of, self.lines())

    def _runs(self) -> Iterator[Run]:
        options, shards = self._options, self._results.shards
        if options.rows in ("passages", "links"):
            return self._runs_with_texts(
                LinkRows(shards.settings) if options.rows == "links" else passage_rows
            )
        groups = shards.row_groups(options.split)
        if options.top and options.rows == "pairs" and options.sort != "input":
            return self._top_runs(list(groups))
        return ordered_map(self._run_of_group, groups, None)

    def _runs_with_texts(self, expand: Callable[[pa.RecordBatch, PairBatch], Parts]) -> Iterator[Run]:
        try:
            batches = self._results.with_texts(self._options.split)
            yield from ordered_map(lambda each: self._run(each[0], expand(*each)), batches, None)
        except MissingTextsError as error:
            raise InputError(
                f"{error}. Shards hold only where {self._options.rows} lie, not their texts; "
                "name the run's inputs with --inputs"
            ) from None

    def _run_of_group(self, group: RowGroup) -> Run:
        rows = group.read(self._read)
        return self._run(rows, alignment_rows(rows) if self._options.rows == "alignments" else None)

    def _top_runs(self, groups: list[RowGroup]) -> Iterator[Run]:
        """The keys are read first, and then only the groups that hold one of the highest."""
        keys = ordered_map(self._keys_of_group, groups, None)
        best = np.sort(highest_first(np.concatenate([np.empty(0), *keys]), self._options.top))
        bounds = arrays.offsets_of([group.rows for group in groups])
        parts = zip(groups, np.split(best, np.searchsorted(best, bounds[1:])), bounds, strict=False)
        wanted = ((group, own - first) for group, own, first in parts if len(own))
        taken = ordered_map(lambda each: each[0].take(self._read, each[1]), wanted, None)
        return map(self._run, in_batches(taken, _TOP_ROWS_A_RUN))

    def _keys_of_group(self, group: RowGroup) -> Floats:
        rows = group.read([self._key, _COUNTS] if self._counting_first else [self._key])
        keys = _keys(short(rows[self._key]))
        return self._ranked(keys, rows, Parts(np.arange(len(rows)), {}))

    def _ranked(self, keys: Floats, rows: pa.RecordBatch, parts: Parts) -> Floats:
        """What the lines are sorted by. Those below --min-score come last."""
        if self._options.min_score is not None:
            keys = np.where(keys >= self._options.min_score, keys, np.nan)
        if not self._counting_first:
            return keys
        counts = arrays.true_in(rows[_COUNTS])[parts.pairs]
        if "evidence" in parts.columns:
            counts &= ~(_keys(parts.columns["evidence"]) < LEAST_EVIDENCE)
        return keys + _HEAD_START * counts

    def _run(self, rows: pa.RecordBatch, parts: Parts | None = None) -> Run:
        """The lines for these pairs, or for their parts."""
        options = self._options
        pairs, own = parts or Parts(np.arange(len(rows)), {})
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        columns |= {name: short(rows[name]) for name in self._scores}
        columns |= {new: rows[old] for old, new in self._kept.items()}
        if self._key in own:
            keys = _keys(own[self._key])
        else:
            keys = _keys(columns[self._key])[pairs] if self._key in self._scores else np.zeros(len(pairs))
        keys = self._ranked(keys, rows, Parts(pairs, own))
        order = np.arange(len(keys)) if options.sort == "input" else highest_first(keys, options.top)
        order = order if options.min_score is None else order[~np.isnan(keys[order])]
        of_parts, of_pairs = arrays.numbers(order), arrays.numbers(pairs[order])
        given = GIVEN.get(options.rows, ())
        table = [
            own[name].take(of_parts) if name in given else columns[name].take(of_pairs)
            for name in self._columns
        ]
        batch = pa.RecordBatch.from_arrays(table, self._columns)
        lines = row_lines(options.output_format or "csv", batch, ascii_json=False)
        return Run(keys[order], arrays.strings(lines, large=True))


class DocumentExport(Export):
    """`--rows documents`, by their share that is `matched`."""

    def __init__(self, results: Results, options: ExportOptions) -> None:
        results.shards.require(["passages"])
        self._table, self._options, self.count = results.documents(), options, 0
        self._columns = self._table.column_names

    def _runs(self) -> Iterator[Run]:
        options = self._options
        for rows in self._table.to_batches(_TOP_ROWS_A_RUN):
            matched = _keys(rows["matched"])
            # Documents without a match that counts follow by their possible share.
            keys = np.where(matched == 0, _keys(rows["possible"]) - 1, matched)
            order = np.arange(len(keys)) if options.sort == "input" else highest_first(keys, options.top)
            order = order if options.min_score is None else order[matched[order] >= options.min_score]
            lines = row_lines(
                options.output_format or "csv", rows.take(arrays.numbers(order)), ascii_json=False
            )
            yield Run(keys[order], arrays.strings(lines, large=True))


def _keys(column: pa.Array) -> Floats:
    return np.where(arrays.validity(column), arrays.values_of(column, np.float64), np.nan)


def _cut_off(runs: Iterable[Run], top: int | None) -> Iterator[pa.Array]:
    room = min(top or sys.maxsize, sys.maxsize)
    for run in runs:
        yield run.lines[:room]
        if (room := room - len(run.lines)) <= 0:
            return
