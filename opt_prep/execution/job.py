"""Inputs through the engine: the part of a run that is the same wherever its rows go."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from opt_prep.core.batch import PairBatch, Reject
from opt_prep.core.errors import InputError
from opt_prep.core.schema import METADATA_KEY, row_schema
from opt_prep.core.settings import Settings
from opt_prep.execution.counts import Counts, count_rows
from opt_prep.execution.options import DEFAULT_SHARD_SIZE
from opt_prep.execution.threads import ordered_map
from opt_prep.formats.chunks import Chunk, Position
from opt_prep.pairing.input import PairInput
from opt_prep.selection.engine import Engine, in_parts
from opt_prep.shards.layout import Unit

_log = logging.getLogger(__name__)


class BadRecordError(InputError):
    """A record that `--on-error skip` would have passed over."""


@dataclass(frozen=True)
class ChunkResult:
    """What one chunk gave."""

    unit: Unit
    position: Position
    rows: list[pa.RecordBatch]
    rejects: list[Reject]
    counts: Counts


class Job:
    """Some inputs and the settings to select with. It turns their chunks into rows, on many threads."""

    def __init__(
        self,
        inputs: Sequence[PairInput],
        settings: Settings,
        shard_size: int = DEFAULT_SHARD_SIZE,
        engine: Engine | None = None,
    ) -> None:
        """`engine` is one that was made from these settings before, to save making it again."""
        self.inputs, self.shard_size = inputs, shard_size
        self.engine = engine or Engine(settings)
        self.description = self.engine.description()
        shape = row_schema(inputs[0].options.label_type, inputs[0].kept_fields())
        self.schema = shape.with_metadata({METADATA_KEY: json.dumps(self.description)})

    def chunks(self, files: Iterable[int] | None = None) -> Iterator[tuple[Unit, Chunk]]:
        """Those of the inputs with these numbers; of all by default."""
        for file in range(len(self.inputs)) if files is None else files:
            for chunk in self.inputs[file].chunks(self.shard_size):
                yield Unit(file, chunk.first // self.shard_size), chunk

    def results(
        self, jobs: int | None, chunks: Iterable[tuple[Unit, Chunk]] | None = None
    ) -> Iterator[ChunkResult]:
        """Select from these chunks (all by default), in order."""
        return ordered_map(self.select, self.chunks() if chunks is None else chunks, jobs)

    def rows(self, jobs: int | None = None) -> Iterator[pa.RecordBatch]:
        """All rows in order. Skipped records are logged."""
        for result in self.results(jobs):
            self.log_rejects(result.unit, result.rejects)
            yield from result.rows

    def log_rejects(self, unit: Unit, rejects: Iterable[Reject]) -> None:
        for reject in rejects:
            _log.warning("skipped %s: %s", self.inputs[unit.file].place(reject.record), reject.cause)

    def check_rejects(self, unit: Unit, rejects: Sequence[Reject]) -> None:
        """A bad record stops the run, unless its input says to skip."""
        pair_input = self.inputs[unit.file]
        if rejects and pair_input.options.on_error == "fail":
            raise BadRecordError(f"{pair_input.place(rejects[0].record)}: {rejects[0].cause}")

    def select(self, item: tuple[Unit, Chunk]) -> ChunkResult:
        """All the work that one thread does on one chunk."""
        unit, chunk = item
        with self.engine.times.stage("parse"):
            loaded = self.inputs[unit.file].load_what_fits(chunk)
        selected, rejects = in_parts(self._select_batch, loaded)
        self.check_rejects(unit, rejects)
        blanks = 0 if chunk.blanks is None else int(chunk.blanks.sum())
        counts = sum(
            (counts for _, counts in selected),
            Counts(records=len(rejects), rejected=len(rejects), blank_rows=blanks),
        )
        if counts.records != chunk.count:
            raise AssertionError(f"{chunk.count} records gave {counts.records} rows and rejects")
        return ChunkResult(unit, chunk.position, [rows for rows, _ in selected], rejects, counts)

    def _select_batch(self, batch: PairBatch) -> tuple[pa.RecordBatch, Counts]:
        rows = self.engine.select(batch, self.schema)
        return rows, count_rows(batch, rows)
