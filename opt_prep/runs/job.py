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
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import METADATA_KEY, SIDES, optional_fields, row_schema
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.locations import anchored
from opt_prep.files.table import START, Chunk, Position
from opt_prep.matching.engine import Engine
from opt_prep.runs.description import Unit
from opt_prep.runs.options import DEFAULT_SHARD_SIZE

_log = logging.getLogger(__name__)
# A rough size for 512 tokens of English: no tokenizer is loaded to count them.
_WINDOW_BYTES = 2300
_SMALL_CHUNK_BYTES = 32 << 10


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
        names = [count.name for count in fields(Counts)]
        return Counts(**{name: getattr(self, name) + getattr(other, name) for name in names})


@dataclass(frozen=True)
class Summary(Counts):
    """The counts of a run's units, those that earlier runs had finished included."""

    # How many of `rows` were there already.
    resumed_rows: int = 0
    # False when other ranks still have work to do.
    finished: bool = True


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


class BadRecordError(InputError):
    """A record that `--on-error skip` would have passed over."""


class _Selected(NamedTuple):
    rows: list[pa.RecordBatch]
    records: Ints
    counts: Counts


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
        """`engine` is one that was made from these settings before, to save making it again.

        `mine` sets `needs_passage`, which leaves out each pair that has no passage.
        """
        self.inputs = inputs
        self.shard_size = shard_size
        self.min_score = min_score
        self.needs_passage = needs_passage
        self.engine = engine or Engine(settings)
        # The files that the settings name.
        self.also_read = [anchored(path) for path in listed(settings.ignore)]
        if settings.ranker and os.path.isfile(settings.ranker):
            self.also_read.append(anchored(os.fspath(settings.ranker)))
        self.description = self.engine.description()
        metadata = {METADATA_KEY: json.dumps(self.description)}
        self.schema = _schema_for(inputs[0], settings).with_metadata(metadata)
        self._one_at_a_time = threading.Lock()

    def chunks(self) -> Iterator[tuple[Unit, Chunk]]:
        """Yields the chunks of all inputs in order, each with its unit."""
        return self.in_units(self.chunks_of, range(len(self.inputs)))

    def chunks_of(self, file: int, start: Position = START) -> Iterator[Chunk]:
        """Yields the chunks of the input with this number. None lies across two units."""
        # Larger chunks save time in Python. Links and vectors would lose it again, and need much memory.
        needs_much_memory = self.engine.settings.links or "models" in self.description
        scale = 1 if needs_much_memory else 2
        return self.inputs[file].chunks(self.shard_size, start, scale)

    def in_units(
        self, chunks_of: Callable[[int], Iterator[Chunk]], files: Iterable[int]
    ) -> Iterator[tuple[Unit, Chunk]]:
        """Yields what `chunks_of` gives for each of these inputs, and the unit of each chunk."""
        for file in files:
            for chunk in self.engine.times.of_each("read", chunks_of(file)):
                yield Unit(file, chunk.first // self.shard_size), chunk

    def results(
        self, jobs: int | None, chunks: Iterable[tuple[Unit, Chunk]] | None = None
    ) -> Generator[ChunkResult, None, None]:
        """Selects from these chunks (all by default) on `jobs` threads, and yields the results in order."""
        return ordered_map(self.select, self.chunks() if chunks is None else chunks, jobs, ahead=1.5)

    def rows(self, jobs: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yields all rows in order. Skipped records are logged."""
        for result in self.results(jobs):
            self.log_rejects(result.unit, result.rejects)
            yield from result.rows

    def log_rejects(self, unit: Unit, rejects: Iterable[Reject]) -> None:
        _log_rejects(self.inputs[unit.file], rejects)

    def check_rejects(self, unit: Unit, rejects: Sequence[Reject]) -> None:
        _check_rejects(self.inputs[unit.file], rejects)

    def select(self, item: tuple[Unit, Chunk]) -> ChunkResult:
        """Does all the work on one chunk, from parsing to rows, on the caller's thread."""
        unit, chunk = item
        # A small chunk is nearly all Python, in which threads only get in each other's way.
        is_small = chunk.documents is None and chunk.sizes.sum() < _SMALL_CHUNK_BYTES
        with self._one_at_a_time if is_small else contextlib.nullcontext():
            return self._select(unit, chunk)

    def _select(self, unit: Unit, chunk: Chunk) -> ChunkResult:
        with self.engine.times.stage("parse"):
            loaded = self.inputs[unit.file].load_what_fits(chunk)
        parts, rejects = self.engine.in_parts(self._select_batch, loaded)
        self.check_rejects(unit, rejects)
        blank_rows = 0 if chunk.blanks is None else int(chunk.blanks.sum())
        counts = Counts(records=len(rejects), rejected=len(rejects), blank_rows=blank_rows)
        records = []
        rows = []
        for part in parts:
            counts += part.counts
            records += part.records.tolist()
            rows += part.rows
        if counts.records != chunk.count:
            raise AssertionError(f"{chunk.count} records gave {counts.records} rows and rejects")
        # Dividing by language may have changed the order.
        if records != sorted(records):
            rows = [arrays.take(pa.concat_batches(rows), np.argsort(records))]
        return ChunkResult(unit, chunk.position, rows, rejects, counts, sorted(records))

    def _select_batch(self, batch: PairBatch) -> _Selected:
        """Makes the rows of a batch, less those that `needs_passage` or `min_score` leave out."""
        pair_count = len(batch)
        if self.needs_passage:
            batch = self.engine.with_passages(batch)
        if not len(batch):
            return _Selected([], batch.records, Counts(records=pair_count, left_out=pair_count))
        rows = self.engine.select(batch, self.schema)
        if self.min_score is not None:
            scores = arrays.values_of(rows["score"], np.float32).astype(np.float64)
            positions = np.flatnonzero(scores >= self.min_score)
            batch = batch.take(positions)
            rows = rows.take(arrays.numbers(positions))
        left_out = pair_count - len(batch)
        counts = _count_rows(batch, rows) + Counts(records=left_out, left_out=left_out)
        return _Selected([rows], batch.records, counts)


def checked_batches(inputs: Sequence[PairInput], jobs: int | None) -> Iterator[PairBatch]:
    """Yields the inputs' pairs in order, for a command that does not select. Skipped records are logged."""

    def load(item: tuple[PairInput, Chunk]) -> tuple[PairInput, LoadedPairs]:
        pair_input, chunk = item
        return pair_input, pair_input.load_what_fits(chunk)

    chunks = ((pair_input, chunk) for pair_input in inputs for chunk in pair_input.chunks(DEFAULT_SHARD_SIZE))
    for pair_input, loaded in ordered_map(load, chunks, jobs):
        _check_rejects(pair_input, loaded.rejects)
        _log_rejects(pair_input, loaded.rejects)
        yield from loaded.batches


def skip_warning(pair_input: PairInput, reject: Reject) -> str:
    return f"skipped {pair_input.place(reject.record)}: {reject.cause}"


def _check_rejects(pair_input: PairInput, rejects: Sequence[Reject]) -> None:
    """A bad record stops the run, unless its input says to skip."""
    if rejects and pair_input.options.on_error == "fail":
        raise BadRecordError(f"{pair_input.place(rejects[0].record)}: {rejects[0].cause}")


def _log_rejects(pair_input: PairInput, rejects: Iterable[Reject]) -> None:
    for reject in rejects:
        _log.warning("%s", skip_warning(pair_input, reject))


def _schema_for(pair_input: PairInput, settings: Settings) -> pa.Schema:
    asked_for = optional_fields(settings)
    kept = pair_input.kept_fields()
    clashes = {field.name for field in asked_for} & {field.name.lower() for field in kept}
    if clashes:
        raise UsageError(
            f"--keep {min(clashes)}: these shards have a column of that name; rename it in the input"
        )
    return row_schema(pair_input.options.label_type, [*asked_for, *kept])


def _count_rows(batch: PairBatch, rows: pa.RecordBatch) -> Counts:
    bytes_read = batch.source.sizes() + batch.target.sizes()
    bytes_kept = np.diff(arrays.offsets_in(rows["source_text"]) + arrays.offsets_in(rows["target_text"]))
    converged = rows["converged"]
    sentence_counts = [arrays.values_of(rows[f"{side}_count"], np.int32) for side in SIDES]
    return Counts(
        records=len(rows),
        rows=len(rows),
        text_read=int(bytes_read.sum()),
        # The spaces that join the kept sentences need not have been in the input.
        text_kept=int(np.minimum(bytes_kept, bytes_read).sum()),
        not_converged=len(rows) - converged.null_count - int(arrays.true_in(converged).sum()),
        empty_documents=sum(int((counts == 0).sum()) for counts in sentence_counts),
        overflowing=int((bytes_kept > _WINDOW_BYTES).sum()),
    )
