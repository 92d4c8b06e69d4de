"""Sources through the engine: the part of a run that is the same wherever its rows go."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from opt_prep.core.batch import Reject
from opt_prep.core.errors import InputError
from opt_prep.core.schema import METADATA_KEY, row_schema
from opt_prep.core.settings import Settings
from opt_prep.execution.counts import Counts, count_rows
from opt_prep.execution.options import DEFAULT_SHARD_SIZE
from opt_prep.execution.threads import ordered_map
from opt_prep.inputs.source import Chunk, Position, Source
from opt_prep.selection.comparison import Comparison
from opt_prep.selection.engine import Engine
from opt_prep.shards.layout import Unit

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class BadRecordError(InputError):
    """A record that `--on-error skip` would have passed over."""


@dataclass(frozen=True)
class Piece:
    """What one chunk gave."""

    unit: Unit
    position: Position
    rows: list[pa.RecordBatch]
    rejects: list[Reject]
    counts: Counts


class Job:
    def __init__(
        self,
        sources: Sequence[Source],
        settings: Settings,
        shard_size: int = DEFAULT_SHARD_SIZE,
        engine: Engine | None = None,
    ) -> None:
        """`engine` is one that was made from these settings before, to save making it again."""
        self.sources, self.shard_size = sources, shard_size
        self.engine = engine or Engine(settings)
        self.description = self.engine.description()
        shape = row_schema(sources[0].options.label_type, sources[0].kept_fields())
        self.schema = shape.with_metadata({METADATA_KEY: json.dumps(self.description)})

    def chunks(self, files: Iterable[int] | None = None) -> Iterator[tuple[Unit, Chunk]]:
        """Those of the sources with these numbers; of all by default."""
        for file in range(len(self.sources)) if files is None else files:
            for chunk in self.sources[file].chunks(self.shard_size):
                yield Unit(file, chunk.position.record // self.shard_size), chunk

    def pieces(self, jobs: int | None, chunks: Iterable[tuple[Unit, Chunk]] | None = None) -> Iterator[Piece]:
        """Select from these chunks (all by default), in order."""
        return ordered_map(self._select, self.chunks() if chunks is None else chunks, jobs)

    def rows(self, jobs: int | None = None) -> Iterator[pa.RecordBatch]:
        """All rows in order. Skipped records are logged."""
        for piece in self.pieces(jobs):
            self.log_rejects(piece.unit, piece.rejects)
            yield from piece.rows

    def log_rejects(self, unit: Unit, rejects: Iterable[Reject]) -> None:
        for reject in rejects:
            _log.warning("skipped %s: %s", self.sources[unit.file].place(reject.record), reject.cause)

    def compare(
        self, unit: Unit, chunk: Chunk, use: Callable[[Comparison], _Result]
    ) -> tuple[list[_Result], list[Reject]]:
        """Pass a chunk's pairs to `use`. A bad record stops the run unless its source says to skip."""
        with self.engine.times.stage("parse"):
            loaded = chunk.load()
        results: list[_Result] = []
        rejects: list[Reject] = []
        for item in loaded:
            for outcome in [item] if isinstance(item, Reject) else self.engine.apply(item, use):
                (rejects if isinstance(outcome, Reject) else results).append(outcome)  # type: ignore[arg-type]
        rejects.sort(key=lambda reject: reject.record)
        source = self.sources[unit.file]
        if rejects and source.options.on_error == "fail":
            raise BadRecordError(f"{source.place(rejects[0].record)}: {rejects[0].cause}")
        return results, rejects

    def _select(self, item: tuple[Unit, Chunk]) -> Piece:
        unit, chunk = item
        results, rejects = self.compare(unit, chunk, self._rows_and_counts)
        counts = sum((counts for _, counts in results), Counts(records=len(rejects), rejected=len(rejects)))
        if counts.records != chunk.count:
            raise AssertionError(f"{chunk.count} records gave {counts.records} rows and rejects")
        return Piece(unit, chunk.position, [rows for rows, _ in results], rejects, counts)

    def _rows_and_counts(self, comparison: Comparison) -> tuple[pa.RecordBatch, Counts]:
        rows = self.engine.rows(comparison, self.schema)
        return rows, count_rows(comparison, rows)
