"""Inputs through the engine: the part of a run that is the same wherever its rows go."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import listed
from opt_prep.base.resources import available_cores, chained, ordered_map
from opt_prep.base.schema import METADATA_KEY, SIDES, optional_fields, row_schema
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.locations import anchored
from opt_prep.files.table import START, USUAL_PACE, Chunk, Pace, Position
from opt_prep.matching.engine import Engine
from opt_prep.runs.description import Unit
from opt_prep.runs.options import DEFAULT_SHARD_SIZE

# What a run, or any part of one, has done.

# A rough size for 512 tokens of English: no tokenizer is loaded to count them.
_WINDOW_BYTES = 2300


@dataclass(frozen=True)
class Counts:
    """`records` always equals `rows + rejected + left_out`. Sizes are in bytes of UTF-8."""

    records: int = 0
    rows: int = 0
    rejected: int = 0
    text_read: int = 0
    text_kept: int = 0
    not_converged: int = 0
    empty_documents: int = 0
    overflowing: int = 0
    # Rows of empty cells, which are no records.
    blank_rows: int = 0
    # Pairs below `--min-score`, or in which `mine` found no passage.
    left_out: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(Counts)))


def count_rows(batch: PairBatch, rows: pa.RecordBatch) -> Counts:
    kept = np.diff(arrays.offsets_in(rows["source_text"]) + arrays.offsets_in(rows["target_text"]))
    read, converged = batch.source.sizes() + batch.target.sizes(), rows["converged"]
    return Counts(
        records=len(rows),
        rows=len(rows),
        text_read=int(read.sum()),
        # The spaces that join the kept sentences need not have been in the input.
        text_kept=int(np.minimum(kept, read).sum()),
        not_converged=len(rows) - converged.null_count - int(arrays.true_in(converged).sum()),
        empty_documents=sum(
            int((arrays.values_of(rows[f"{side}_count"], np.int32) == 0).sum()) for side in SIDES
        ),
        overflowing=int((kept > _WINDOW_BYTES).sum()),
    )


@dataclass(frozen=True)
class Summary(Counts):
    """The counts of a run's units, those that earlier runs had finished included."""

    # How many of `rows` were there already.
    resumed_rows: int = 0
    # False when other ranks still have work to do.
    finished: bool = True


# Inputs as batches of pairs, for the commands that read pairs without selecting from them.

_log = logging.getLogger(__name__)


class BadRecordError(InputError):
    """A record that `--on-error skip` would have passed over."""


def check_rejects(pair_input: PairInput, rejects: Sequence[Reject]) -> None:
    """A bad record stops the run, unless its input says to skip."""
    if rejects and pair_input.options.on_error == "fail":
        raise BadRecordError(f"{pair_input.place(rejects[0].record)}: {rejects[0].cause}")


def log_rejects(pair_input: PairInput, rejects: Iterable[Reject]) -> None:
    for reject in rejects:
        _log.warning("skipped %s: %s", pair_input.place(reject.record), reject.cause)


def checked_batches(inputs: Sequence[PairInput], jobs: int | None) -> Iterator[PairBatch]:
    """In order. Skipped records are logged."""
    chunks = ((each, chunk) for each in inputs for chunk in each.chunks(DEFAULT_SHARD_SIZE))
    for pair_input, loaded in ordered_map(_load, chunks, jobs):
        check_rejects(pair_input, loaded.rejects)
        log_rejects(pair_input, loaded.rejects)
        yield from loaded.batches


def _load(item: tuple[PairInput, Chunk]) -> tuple[PairInput, LoadedPairs]:
    return item[0], item[0].load_what_fits(item[1])


_SMALL_CHUNK_BYTES = 32 << 10


@dataclass(frozen=True)
class ChunkResult:
    """What one chunk gave."""

    unit: Unit
    position: Position
    rows: list[pa.RecordBatch]
    rejects: list[Reject]
    counts: Counts
    # The record of each row.
    records: list[int]


class _Selected(NamedTuple):
    rows: list[pa.RecordBatch]
    records: Ints
    counts: Counts


def pace_for(jobs: int | None) -> Pace:
    # Asking for the granted cores imports joblib, which a small machine can spare.
    few = Pace.for_threads(os.cpu_count() or 1) == USUAL_PACE
    return Pace.for_threads(jobs or (1 if few else available_cores()))


class Job:
    """Some inputs and the settings to select with. It turns their chunks into rows, on many threads."""

    def __init__(
        self,
        inputs: Sequence[PairInput],
        settings: Settings,
        shard_size: int = DEFAULT_SHARD_SIZE,
        engine: Engine | None = None,
        min_score: float | None = None,
        needs_passage: bool = False,
    ) -> None:
        """`engine` is one that was made from these settings before, to save making it again."""
        self.inputs, self.shard_size, self.min_score = inputs, shard_size, min_score
        self.needs_passage, self._one_at_a_time = needs_passage, threading.Lock()
        self.engine = engine or Engine(settings)
        self.also_read = [anchored(each) for each in listed(settings.ignore)]
        if settings.ranker and os.path.isfile(settings.ranker):
            self.also_read.append(anchored(os.fspath(settings.ranker)))
        self.description = self.engine.description()
        asked, kept = optional_fields(settings), inputs[0].kept_fields()
        for name in {field.name for field in asked} & {field.name.lower() for field in kept}:
            raise UsageError(
                f"--keep {name}: these shards have a column of that name; rename it in the input"
            )
        shape = row_schema(inputs[0].options.label_type, [*asked, *kept])
        self.schema = shape.with_metadata({METADATA_KEY: json.dumps(self.description)})

    def chunks(self, jobs: int | None, files: Sequence[int] | None = None) -> Iterator[tuple[Unit, Chunk]]:
        """Those of the inputs with these numbers; of all by default."""
        files = range(len(self.inputs)) if files is None else files
        return self.read(
            lambda file, pace: self.inputs[file].chunks(self.shard_size, START, pace), files, jobs
        )

    def read(
        self, skim: Callable[[int, Pace], Iterator[Chunk]], files: Sequence[int], jobs: int | None
    ) -> Iterator[tuple[Unit, Chunk]]:
        """What `skim` gives for each of these inputs, in order, at the pace for so many threads."""
        pace, settings = pace_for(jobs), self.engine.settings
        # Larger chunks save time in Python. Links and vectors would lose it again, and need much memory.
        if not (settings.links or "models" in self.description):
            pace = pace._replace(scale=max(pace.scale, 2))
        # Readers within readers would hold too much.
        alone = (
            pace.readers == 1 or len(files) == 1 or any(self.inputs[file].shares_reading() for file in files)
        )

        def of_file(file: int) -> Iterator[tuple[Unit, Chunk]]:
            for chunk in skim(file, pace):
                yield Unit(file, chunk.first // self.shard_size), chunk

        return self.engine.times.of_each("skim", chained(map(of_file, files), 1 if alone else pace.readers))

    def results(
        self, jobs: int | None, chunks: Iterable[tuple[Unit, Chunk]] | None = None
    ) -> Generator[ChunkResult, None, None]:
        """Select from these chunks (all by default), in order."""
        return ordered_map(self.select, self.chunks(jobs) if chunks is None else chunks, jobs, ahead=2)

    def rows(self, jobs: int | None = None) -> Iterator[pa.RecordBatch]:
        """All rows in order. Skipped records are logged."""
        for result in self.results(jobs):
            self.log_rejects(result.unit, result.rejects)
            yield from result.rows

    def log_rejects(self, unit: Unit, rejects: Iterable[Reject]) -> None:
        log_rejects(self.inputs[unit.file], rejects)

    def check_rejects(self, unit: Unit, rejects: Sequence[Reject]) -> None:
        check_rejects(self.inputs[unit.file], rejects)

    def select(self, item: tuple[Unit, Chunk]) -> ChunkResult:
        """All the work that one thread does on one chunk."""
        unit, chunk = item
        # A small chunk is nearly all Python, in which threads only get in each other's way.
        is_small = chunk.documents is None and chunk.sizes.sum() < _SMALL_CHUNK_BYTES
        with self._one_at_a_time if is_small else contextlib.nullcontext():
            return self._select(unit, chunk)

    def _select(self, unit: Unit, chunk: Chunk) -> ChunkResult:
        with self.engine.times.stage("parse"):
            loaded = self.inputs[unit.file].load_what_fits(chunk)
        selected, rejects = self.engine.in_parts(self._select_batch, loaded)
        self.check_rejects(unit, rejects)
        blanks = 0 if chunk.blanks is None else int(chunk.blanks.sum())
        counts = sum(
            (part.counts for part in selected),
            Counts(records=len(rejects), rejected=len(rejects), blank_rows=blanks),
        )
        if counts.records != chunk.count:
            raise AssertionError(f"{chunk.count} records gave {counts.records} rows and rejects")
        records = [record for part in selected for record in part.records.tolist()]
        rows = [each for part in selected for each in part.rows]
        if records != sorted(records):
            rows = [arrays.take(pa.concat_batches(rows), np.argsort(records))]
        return ChunkResult(unit, chunk.position, rows, rejects, counts, sorted(records))

    def _select_batch(self, batch: PairBatch) -> _Selected:
        given = len(batch)
        batch = self.engine.with_passages(batch) if self.needs_passage else batch
        if not len(batch):
            return _Selected([], batch.records, Counts(records=given, left_out=given))
        rows = self.engine.select(batch, self.schema)
        if self.min_score is not None:
            scores = arrays.values_of(rows["score"], np.float32).astype(np.float64)
            positions = np.flatnonzero(scores >= self.min_score)
            batch, rows = batch.take(positions), rows.take(arrays.numbers(positions))
        left_out = Counts(records=given - len(batch), left_out=given - len(batch))
        return _Selected([rows], batch.records, count_rows(batch, rows) + left_out)
