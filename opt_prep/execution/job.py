"""Inputs through the engine: the part of a run that is the same wherever its rows go."""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import PairBatch, Reject
from opt_prep.core.errors import UsageError
from opt_prep.core.options import listed
from opt_prep.core.schema import METADATA_KEY, optional_fields, row_schema
from opt_prep.core.settings import Settings
from opt_prep.core.threads import available_cores, chained, ordered_map
from opt_prep.execution.counts import Counts, count_rows
from opt_prep.execution.loading import check_rejects, log_rejects
from opt_prep.execution.run_options import DEFAULT_SHARD_SIZE
from opt_prep.formats.chunks import START, USUAL_PACE, Chunk, Pace, Position
from opt_prep.matching.engine import Engine, in_parts
from opt_prep.pairing.input import PairInput
from opt_prep.shards.layout import Unit
from opt_prep.storage.locations import anchored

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
        selected, rejects = in_parts(self._select_batch, loaded)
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
