"""A file of numbered buckets, any run of which can be read and checked by itself.

It holds the number of buckets, then for each boundary its offset in the data and the CRC-32 of the data up to
there, and then the data. The numbers are little-endian and have 64 bits.
"""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opt_prep.core.arrays import Hashes, Ints
from opt_prep.core.errors import InputError, OptPrepError
from opt_prep.storage.folder import FolderStore

NUMBER = np.dtype("<u8")
_WRITE_BYTES = 4 << 20


class DamagedFileError(InputError):
    """A file of the index, or of a mining run, is missing or does not match its checksums."""


@dataclass(frozen=True)
class BucketFile:
    store: FolderStore
    name: str

    def exists(self) -> bool:
        return self.store.exists(self.name)

    def write(self, buckets: Sequence[Any]) -> None:
        """Each bucket is bytes, or an array of bytes."""
        boundaries = [(0, 0)]
        for bucket in buckets:
            boundaries.append((boundaries[-1][0] + len(bucket), zlib.crc32(bucket, boundaries[-1][1])))
        try:
            with self.store.draft() as draft:
                draft.write(np.append(len(buckets), boundaries).astype(NUMBER).tobytes())
                for start in range(0, len(buckets), step := _joined_at_once(len(buckets), boundaries[-1][0])):
                    draft.write(b"".join(buckets[start : start + step]))
                self.store.publish(draft, self.name)
        except OSError as error:
            raise OptPrepError(
                f"cannot write to {self.store.location}: {error.strerror or error}. "
                "Finished work is kept: once that is fixed, run the same command again."
            ) from error

    def read(self, first: int, end: int | None = None) -> bytes:
        """One bucket, or those up to `end` in one piece."""
        end = first + 1 if end is None else end
        try:
            head = np.frombuffer(self.store.read_range(self.name, 0, 8), NUMBER)
            entries = np.frombuffer(self.store.read_range(self.name, 8 + 16 * first, 24 + 16 * end), NUMBER)
            (start, before), (stop, after) = entries[:2].tolist(), entries[2 * (end - first) :].tolist()
            base = 24 + 16 * int(head[0])
            data = self.store.read_range(self.name, base + start, base + stop)
            if len(data) == stop - start and zlib.crc32(data, before) == after:
                return data
        except (FileNotFoundError, ValueError, IndexError, OverflowError, MemoryError):
            pass
        raise DamagedFileError(f"{self.store.locate(self.name)} is missing or damaged")

    def read_each(self, first: int, end: int) -> list[bytes]:
        data = self.read(first, end)
        edges = np.frombuffer(self.store.read_range(self.name, 8 + 16 * first, 24 + 16 * end), NUMBER)[::2]
        return [data[start:stop] for start, stop in itertools.pairwise((edges - edges[0]).tolist())]

    def numbers(self, first: int, end: int | None = None) -> Hashes:
        return np.frombuffer(self.read(first, end), NUMBER)


def _joined_at_once(buckets: int, size: int) -> int:
    """Thousands of small writes would each let go of the interpreter's lock."""
    return max(buckets * _WRITE_BYTES // (size + 1), 1)


def as_buckets(numbers: Hashes, bounds: Ints) -> list[memoryview]:
    data, edges = np.ascontiguousarray(numbers, NUMBER).view(np.uint8).data, (8 * bounds).tolist()
    return [data[start:end] for start, end in itertools.pairwise(edges)]
