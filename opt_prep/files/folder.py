"""The folder that a run writes to, on a disk or in a remote store.

`FolderStore` makes each file appear whole or not at all. On top of it, `Claim` decides whether a command may
resume the work that it finds there, and `BucketFile` stores data of which a reader needs only a part.
"""

import contextlib
import hashlib
import itertools
import os
import posixpath
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from opt_prep.base.arrays import Hashes, Ints
from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.resources import ordered_map
from opt_prep.files import locations
from opt_prep.files.access import STATE_FOLDER, backend_of, walk
from opt_prep.files.backends import Draft

DRAFTS = f"{STATE_FOLDER}/drafts"

START_OVER = "Give --overwrite to start again, or choose another --out."
_MOST_CHANGES_NAMED = 8
# A run's description ends with a token that is unique to it, within this many bytes.
_TOKEN_BYTES = 256

_NUMBER = np.dtype("<u8")
# A bucket file begins with one number, and then has two for each boundary.
_COUNT_BYTES = _NUMBER.itemsize
_BOUNDARY_BYTES = 2 * _NUMBER.itemsize
_WRITE_BYTES = 4 << 20


class FolderStore:
    """A path, or the URL of any store that fsspec knows. It can be pickled.

    Names are relative to the folder, with forward slashes.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location).removeprefix("file://")
        self._backend = backend_of(self.location)
        self._root = locations.anchored(self.location or ".")
        self._staging = self._path(DRAFTS)

    def locate(self, name: str) -> str:
        """Return the path or URL of a file, spelled as the user spelled the folder's."""
        scheme, path, chain = locations.split_url(self.location)
        return f"{scheme}{path.rstrip('/')}/{name}{chain}"

    def entries(self, folder: str = "") -> dict[str, int]:
        """Return the names directly inside a folder, with their sizes. A missing folder has none."""
        with contextlib.suppress(FileNotFoundError), self._failures():
            children = self._backend.children(self._path(folder))
            return {posixpath.join(folder, name): entry.size or 0 for name, entry in children.items()}
        return {}

    def all_files(self, folder: str) -> list[str]:
        """Return the files at any depth of a folder, by their names relative to it."""
        return [name for name, _ in walk(self._path(folder))] if self.exists(folder) else []

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it does not exist."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._failures():
            return self._backend.read(self._path(name))
        return None

    def read_range(self, name: str, start: int, end: int) -> bytes:
        with self._failures():
            return self._backend.read_range(self._path(name), start, end) if end > start else b""

    def exists(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._failures():
            return bool(self._backend.look_up(self._path(name)))
        return False

    def read_many(self, names: Sequence[str]) -> list[bytes | None]:
        return list(ordered_map(self.read, names, self._backend.readers))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        with self._failures(), self._backend.open(self._path(name)) as stream:
            yield stream

    def sha256(self, name: str) -> str | None:
        with contextlib.suppress(FileNotFoundError), self.open(name) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        return None

    def draft(self) -> Draft:
        return self._backend.draft(self._staging)

    def publish(self, draft: Draft, name: str) -> None:
        """Put the draft in place of whatever has that name, so that it survives a power cut."""
        with self._failures():
            self._backend.publish(draft, self._path(name), self._staging)
            self._backend.sync(self._path(posixpath.dirname(name)))

    def put(self, name: str, content: bytes) -> None:
        """Write a small file whose loss in a power cut would cost only work."""
        with self.draft() as draft:
            draft.write(content)
            with self._failures():
                self._backend.publish(draft, self._path(name), self._staging)

    def create(self, name: str, content: bytes) -> None:
        """Write a file unless it exists. Of several processes that try at once, one wins."""
        with self.draft() as draft:
            draft.write(content)
            with self._failures():
                self._backend.create(draft, self._path(name), self._staging)
                self._backend.sync(self._path(posixpath.dirname(name)))

    def remove(self, names: Iterable[str]) -> None:
        """Names that are already gone are no error."""
        for name in names:
            with contextlib.suppress(FileNotFoundError), self._failures():
                self._backend.remove(self._path(name))

    def prepare(self) -> None:
        """Leave a trace by which a process on another machine can tell that it sees the same folder."""
        self.draft().discard()

    def is_prepared(self) -> bool:
        return locations.is_remote(self._root) or os.path.isdir(self._staging)

    def _path(self, name: str) -> str:
        return locations.join(self._root, name) if name else self._root

    def _failures(self) -> contextlib.AbstractContextManager[None]:
        return self._backend.failures(self.location)


class OtherRunError(OptPrepError):
    """A folder holds work that this command cannot keep."""


class Claim:
    """A command's right to write to a folder, and the one way in which runs resume.

    A run's description is written once, under `name`, by whoever comes first. A later command whose
    description would give the same work keeps the files that are there, and makes the missing ones.
    `changes` takes a stored description, and says why its work would differ from that of `description`.
    """

    def __init__(
        self, store: FolderStore, name: str, description: bytes, changes: Callable[[bytes], list[str]]
    ) -> None:
        self._store = store
        self._name = name
        self._description = description
        self._changes = changes
        # The stored description, once it has been accepted.
        self.held: bytes | None = None

    def check(self) -> bool:
        """Tell whether the folder holds this run already, and raise if it holds another. It only reads."""
        stored = self._store.read(self._name)
        if stored is None:
            return False
        if stored != self.held:
            changes = self._changes(stored)
            if changes:
                raise refusal_to_resume(self._store, changes)
        self.held = stored
        return True

    def hold(self) -> None:
        """Claim the folder, or check that no other command has taken it since."""
        if self.held and self._still_ours(self.held):
            return
        if not self.held and not self._store.exists(self._name):
            self._store.create(self._name, self._description)
        if not self.check():
            raise OptPrepError(f"{self._store.location} was removed or overwritten during this run")

    def _still_ours(self, held: bytes) -> bool:
        """A description may list every input, so only its end is read, where its token stands."""
        start = max(len(held) - _TOKEN_BYTES, 0)
        with contextlib.suppress(FileNotFoundError):
            return self._store.read_range(self._name, start, len(held) + 1) == held[start:]
        return False


def refusal_to_resume(store: FolderStore, changes: list[str]) -> OtherRunError:
    more = len(changes) - _MOST_CHANGES_NAMED
    if more > 0:
        changes = [*changes[:_MOST_CHANGES_NAMED], f"and {more:,} more changes"]
    head = f"{store.location} holds another run, which this one cannot resume:"
    return OtherRunError(head, *(f"  {change}" for change in changes), START_OVER)


class DamagedFileError(InputError):
    """A file of the index, or of a mining run, is missing or does not match its checksums."""


@dataclass(frozen=True)
class BucketFile:
    """A file of numbered buckets, any range of which can be read and checked by itself.

    It holds the number of buckets, then a pair of numbers for each boundary, and then the data. A pair is
    the boundary's offset in the data, and the CRC-32 of the data up to there. All numbers are little-endian
    and have 64 bits.
    """

    store: FolderStore
    name: str

    def exists(self) -> bool:
        return self.store.exists(self.name)

    def write(self, buckets: Sequence[Any]) -> None:
        """Write the whole file. Each bucket is bytes, or an array of bytes."""
        size = 0
        checksum = 0
        boundaries = [(size, checksum)]
        for bucket in buckets:
            size += len(bucket)
            checksum = zlib.crc32(bucket, checksum)
            boundaries.append((size, checksum))
        # Buckets are joined, since thousands of small writes would each let go of the interpreter's lock.
        at_once = max(len(buckets) * _WRITE_BYTES // (size + 1), 1)
        try:
            with self.store.draft() as draft:
                draft.write(np.append(len(buckets), boundaries).astype(_NUMBER).tobytes())
                for start in range(0, len(buckets), at_once):
                    draft.write(b"".join(buckets[start : start + at_once]))
                self.store.publish(draft, self.name)
        except OSError as error:
            raise OptPrepError(
                f"cannot write to {self.store.location}: {error.strerror or error}. "
                "Finished work is kept: once that is fixed, run the same command again."
            ) from error

    def read(self, first: int, end: int | None = None) -> bytes:
        """Read one bucket, or the buckets from `first` up to `end` in one piece."""
        end = first + 1 if end is None else end
        # Damaged numbers can fail in any of these ways before the checksum is compared.
        with contextlib.suppress(FileNotFoundError, ValueError, IndexError, OverflowError, MemoryError):
            count = int(self._numbers_between(0, _COUNT_BYTES)[0])
            data_start = _boundary_position(count + 1)
            boundaries = self._boundaries(first, end)
            start, checksum_before = boundaries[0].tolist()
            stop, checksum_after = boundaries[end - first].tolist()
            data = self.store.read_range(self.name, data_start + start, data_start + stop)
            if len(data) == stop - start and zlib.crc32(data, checksum_before) == checksum_after:
                return data
        raise DamagedFileError(f"{self.store.locate(self.name)} is missing or damaged")

    def read_each(self, first: int, end: int) -> list[bytes]:
        """Read the buckets from `first` up to `end`, each by itself."""
        data = self.read(first, end)
        offsets, _ = self._boundaries(first, end).T
        return [data[start:stop] for start, stop in itertools.pairwise((offsets - offsets[0]).tolist())]

    def numbers(self, first: int, end: int | None = None) -> Hashes:
        """Read buckets that were made by `as_buckets`, as one array."""
        return np.frombuffer(self.read(first, end), _NUMBER)

    def _boundaries(self, first: int, last: int) -> Hashes:
        """Return a row of offset and checksum for each boundary from `first` through `last`."""
        return self._numbers_between(_boundary_position(first), _boundary_position(last + 1)).reshape(-1, 2)

    def _numbers_between(self, start: int, end: int) -> Hashes:
        return np.frombuffer(self.store.read_range(self.name, start, end), _NUMBER)


def as_buckets(numbers: Hashes, bounds: Ints) -> list[memoryview]:
    """Cut an array into buckets for a `BucketFile`. Bucket i holds `numbers[bounds[i]:bounds[i + 1]]`."""
    data = np.ascontiguousarray(numbers, _NUMBER).view(np.uint8).data
    offsets = (_NUMBER.itemsize * bounds).tolist()
    return [data[start:end] for start, end in itertools.pairwise(offsets)]


def _boundary_position(boundary: int) -> int:
    return _COUNT_BYTES + _BOUNDARY_BYTES * boundary
