"""What every reader offers: its records as chunks that are cheap to find and that any thread can load."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import PairBatch, Reject
from opt_prep.inputs.options import ReadOptions

# About how much text a chunk holds.
CHUNK_BYTES = 4 << 20

Loaded = Sequence[PairBatch | Reject]


class Position(NamedTuple):
    """A record's number from 0, and whatever its reader needs to start there, such as a byte offset."""

    record: int = 0
    offset: int = 0


START = Position()


@dataclass(frozen=True)
class Chunk:
    """Consecutive records. `load` gives each of them once: in a batch, in order, or as a reject."""

    position: Position
    count: int
    load: Callable[[], Loaded]


@dataclass
class Source(ABC):
    """One input file or corpus folder. It can be pickled, and holds nothing open."""

    # Where it is, for opening and for messages.
    location: str
    # Its name relative to what the user gave, for ids.
    name: str
    split: str | None
    options: ReadOptions

    @abstractmethod
    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        """The records from a chunk's position on. No chunk crosses a multiple of `unit_size` records."""

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Changes when the content does. None for a stream, which can be read only once."""

    def size(self) -> int | None:
        """The value that `Position.offset` runs up to, where that is known."""
        return None

    def kept_fields(self) -> list[pa.Field]:
        """The columns that it carries into the shards."""
        return []

    def place(self, record: int) -> str:
        return f"{self.location}, row {record + 1}"

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{self.name}:{record + 1}" for record in records.tolist()])


def room_in_unit(record: int, unit_size: int) -> int:
    """How many records a chunk that starts here may hold."""
    return unit_size - record % unit_size


def cut(first: int, sizes: Ints, unit_size: int) -> Iterator[slice]:
    """Records of these sizes in bytes, numbered from `first`, as chunks."""
    ends, start = arrays.offsets_of(sizes), 0
    while start < len(sizes):
        stop = min(start + room_in_unit(first + start, unit_size), len(sizes))
        if ends[stop] - ends[start] > CHUNK_BYTES * 3 // 2:
            stop = min(int(np.searchsorted(ends, ends[start] + CHUNK_BYTES)), stop)
        yield slice(start, stop)
        start = stop
