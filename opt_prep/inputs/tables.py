"""Arrow tables in memory."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from opt_prep.inputs.records import pair_from_fields, to_batches
from opt_prep.inputs.source import CHUNK_BYTES, START, Chunk, Loaded, Position, Source, room_in_unit


@dataclass
class TableSource(Source):
    table: pa.Table

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        rows, record = max(CHUNK_BYTES * len(self.table) // max(self.table.nbytes, 1), 1), start.record
        while record < len(self.table):
            part = self.table.slice(record, min(rows, room_in_unit(record, unit_size)))
            yield Chunk(Position(record, record), len(part), functools.partial(self._load, record, part))
            record += len(part)

    def fingerprint(self) -> None:
        return None

    def _load(self, first: int, part: pa.Table) -> Loaded:
        return to_batches(self, [pair_from_fields(*item) for item in enumerate(part.to_pylist(), first)])
