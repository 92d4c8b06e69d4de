"""The portions in which records travel from the thread that finds them to the threads that parse them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints

# About how much text a chunk holds.
CHUNK_BYTES = 4 << 20


class Position(NamedTuple):
    """A record's number from 0, and whatever its reader needs to start there, such as a byte offset."""

    record: int = 0
    offset: int = 0


START = Position()


class Pace(NamedTuple):
    """How to read so that a number of selecting threads stay busy. It never changes a record."""

    # How many times `CHUNK_BYTES` a chunk holds. Python's work on a chunk, which threads cannot share, hardly
    # depends on its size.
    scale: int = 1
    readers: int = 1

    @classmethod
    def for_threads(cls, threads: int) -> Pace:
        return cls(min(max(threads // 4, 1), 4), min(max(threads // 4, 1), 8))


USUAL_PACE = Pace()


@dataclass(frozen=True)
class Chunk:
    """Consecutive records that have been found but not parsed. Only the reader that made it can parse it."""

    # The number of its first record.
    first: int
    # For each record: the `Position.offset` from which its reader can start there, and its bytes of text.
    offsets: Ints
    sizes: Ints
    # What was read, such as bytes or an Arrow batch. Chunks that were cut from one share it.
    content: Any = None
    # How many records of `content` come before this chunk's.
    skipped: int = 0
    # Where the documents are looked up, when the records only name them.
    documents: Any = None
    # For each record: how many rows of empty cells were passed over next to it. None for none.
    blanks: Ints | None = None

    @classmethod
    def numbered(cls, first: int, sizes: Ints, content: Any = None, documents: Any = None) -> Chunk:
        """For a reader whose offsets are record numbers."""
        return cls(first, first + np.arange(len(sizes)), sizes, content, 0, documents)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def position(self) -> Position:
        return Position(self.first, int(self.offsets[0]))

    @property
    def records(self) -> Ints:
        return np.arange(self.first, self.first + self.count)

    @property
    def part(self) -> slice:
        """Its records among those of `content`."""
        return slice(self.skipped, self.skipped + self.count)

    def between(self, start: int, stop: int) -> Chunk:
        """Some of its records, counted from its own first."""
        return replace(
            self,
            first=self.first + start,
            offsets=self.offsets[start:stop],
            sizes=self.sizes[start:stop],
            skipped=self.skipped + start,
            blanks=None if self.blanks is None else self.blanks[start:stop],
        )

    def cut(self, unit_size: int, pace: Pace = USUAL_PACE) -> Iterator[Chunk]:
        """Chunks of about the pace's size, none of which crosses a multiple of `unit_size` records."""
        ends, start, size = arrays.offsets_of(self.sizes), 0, CHUNK_BYTES * pace.scale
        while start < self.count:
            stop = min(start + unit_size - (self.first + start) % unit_size, self.count)
            if ends[stop] - ends[start] > size * 3 // 2:
                stop = min(int(np.searchsorted(ends, ends[start] + size)), stop)
            yield self.between(start, stop)
            start = stop
