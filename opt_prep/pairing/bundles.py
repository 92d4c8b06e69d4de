"""Many small files as one input, so that they share chunks, units, shards and commits."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import LoadedPairs, PairBatch, Reject, joined_batches
from opt_prep.core.digests import digest
from opt_prep.formats.chunks import CHUNK_BYTES, START, USUAL_PACE, Chunk, Pace, Position
from opt_prep.pairing.files import FileInput
from opt_prep.pairing.input import PairInput

_FEWEST_FILES, _MOST_FILES, _MOST_JOINED = 32, 2000, 200


def bundled(inputs: Sequence[PairInput]) -> list[PairInput]:
    """Each long run of small files of one split becomes one input, or a few."""
    found: list[PairInput] = []
    for (_, is_small), run in itertools.groupby(inputs, lambda each: (each.split, each.is_small())):
        if len(own := list(run)) >= _FEWEST_FILES and is_small:
            own = [Bundle(list(_joining_alike(each))) for each in _runs(own, _MOST_FILES)]
        found += own
    return found


class Bundle(PairInput):
    """Its records are numbered through its members. A chunk holds their chunks, with their numbers."""

    def __init__(self, members: Sequence[PairInput]) -> None:
        self._files: list[PairInput] = [
            file for each in members for file in (each._files if isinstance(each, Bundle) else [each])
        ]
        first, others = self._files[0], f" and {len(self._files) - 1:,} more"
        super().__init__(first.location + others, first.name + others, first.split, first.options)
        self._members = members
        # The first record of each member that has been skimmed, and the end of the last.
        self._firsts = {0: 0}

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        """Offsets count members. It is small, so it is always read from its start."""
        parts, first, end, size = list[tuple[int, Chunk]](), 0, 0, 0
        for number, member in enumerate(self._members):
            for chunk in member.skim(START, pace):
                parts.append((number, chunk))
                end, size = end + chunk.count, size + int(chunk.sizes.sum())
            self._firsts[number + 1] = end
            if size >= CHUNK_BYTES or number + 1 == len(self._members):
                if end > max(first, start.record):
                    yield _joined(first, parts).between(max(start.record - first, 0), end - first)
                parts, first, size = [], end, 0

    def load(self, chunk: Chunk) -> LoadedPairs:
        batches, rejects, first = list[PairBatch](), list[Reject](), chunk.first - chunk.skipped
        for number, part in chunk.content:
            start, stop = max(chunk.first - first, 0), min(chunk.first + chunk.count - first, part.count)
            if start < stop:
                loaded, shift = self._members[number].load(part.between(start, stop)), first - part.first
                batches += (replace(each, records=each.records + shift) for each in loaded.batches)
                rejects += (replace(each, record=each.record + shift) for each in loaded.rejects)
            first += part.count
        return LoadedPairs(joined_batches(batches), rejects)

    def origin(self, record: int) -> tuple[PairInput, int]:
        # With Dask, another process has done the skimming.
        if len(self._firsts) == 1:
            list(self.skim(START, USUAL_PACE))
        number = bisect.bisect_right(range(len(self._firsts)), record, key=self._firsts.__getitem__) - 1
        return self._members[number].origin(record - self._firsts[number])

    def place(self, record: int) -> str:
        member, own = self.origin(record)
        return member.place(own)

    def fingerprint(self) -> str:
        return digest([(each.name, each.fingerprint()) for each in self._files])

    def size(self) -> int:
        return len(self._members)

    def tables(self) -> list[str]:
        return [table for each in self._files for table in each.tables()]

    def kept_fields(self) -> list[pa.Field]:
        return self._members[0].kept_fields()


class _AlikeFiles(Bundle):
    """Files with one model, which are skimmed and parsed as one table."""

    def __init__(self, model: FileInput, members: Sequence[Any]) -> None:
        super().__init__(members)
        self._whole, self._content = model.joined(members)

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        chunks = list(self._whole.skim(START, pace))
        offsets = np.concatenate([np.empty(0, np.int64), *(each.offsets for each in chunks)])
        self._firsts = dict(enumerate(np.searchsorted(offsets, [0, *self._content.ends]).tolist()))
        return iter(chunks)

    def load(self, chunk: Chunk) -> LoadedPairs:
        return self._whole.load(chunk, self)

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{each.name}:{own + 1}" for each, own in map(self.origin, records.tolist())])


def _joining_alike(files: Sequence[PairInput]) -> Iterator[PairInput]:
    for model, run in itertools.groupby(
        files, lambda each: each.model if isinstance(each, FileInput) else None
    ):
        yield from (_AlikeFiles(model, own) for own in _runs(list(run), _MOST_JOINED)) if model else run


def _runs(files: Sequence[PairInput], length: int) -> Iterator[Sequence[PairInput]]:
    return (files[start : start + length] for start in range(0, len(files), length))


def _joined(first: int, parts: list[tuple[int, Chunk]]) -> Chunk:
    numbers, chunks = zip(*parts, strict=True)
    blanks = [np.zeros(each.count, np.int64) if each.blanks is None else each.blanks for each in chunks]
    offsets, sizes = np.repeat(numbers, [each.count for each in chunks]), [each.sizes for each in chunks]
    return Chunk(first, offsets, np.concatenate(sizes), parts, blanks=np.concatenate(blanks))
