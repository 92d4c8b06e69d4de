"""Where a shard folder lives. Whatever the store, a file appears under its name whole or not at all."""

import contextlib
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from opt_prep.inputs.files import is_remote
from opt_prep.shards.layout import DRAFTS, STATE, unit_of_shard

_open_drafts: set[Path] = set()


def remove_open_drafts() -> None:
    """For a process that is about to exit without unwinding."""
    for path in list(_open_drafts):
        with contextlib.suppress(OSError):
            path.unlink()


class Draft:
    """A local file on its way to a store. Arrow writes to it as to any stream."""

    # Arrow closes its writer even after a failure, and must find the stream open.
    closed = False

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.digest = path, 0, hashlib.sha256()
        _open_drafts.add(path)
        self._stream = path.open("xb")

    def write(self, data: bytes) -> None:
        if not self._stream.closed:
            self._stream.write(data)
            self.digest.update(data)
            self.size += len(data)

    def seal(self) -> None:
        """Make the content durable. Some file systems report a full disk only now."""
        if not self._stream.closed:
            self._stream.flush()
            if self.size:
                os.fsync(self._stream.fileno())
            self._stream.close()

    def discard(self) -> None:
        for step in (self._stream.close, self.path.unlink):
            with contextlib.suppress(OSError):
                step()
        _open_drafts.discard(self.path)


class Store(ABC):
    """Names are relative to the folder, with forward slashes. A store can be pickled."""

    # As the user gave it.
    location: str

    def locate(self, name: str) -> str:
        """The path or URL of a file, for messages and for other programs."""
        return f"{self.location.rstrip('/')}/{name}"

    @abstractmethod
    def entries(self, folder: str = "") -> dict[str, int]:
        """The names directly inside a folder, with their sizes. Empty when it does not exist."""

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def open(self, name: str) -> contextlib.AbstractContextManager[BinaryIO]: ...

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def publish(self, draft: Draft, name: str) -> None:
        """Put the draft in place of whatever has that name."""

    @abstractmethod
    def create(self, name: str, content: bytes) -> None:
        """Write a file unless it exists. Of several that try at once, one wins."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Names that are already gone are no error."""

    def prepare(self) -> None:  # noqa: B027
        """Leave a trace by which a process on another machine can tell that it sees the same folder."""

    def is_prepared(self) -> bool:
        return True

    def read_many(self, names: Sequence[str]) -> list[bytes | None]:
        return [self.read(name) for name in names]

    def put(self, name: str, content: bytes) -> None:
        with self._drafted(content) as draft:
            self.publish(draft, name)

    def sha256(self, name: str) -> str | None:
        digest = hashlib.sha256()
        with contextlib.suppress(FileNotFoundError), self.open(name) as stream:
            while block := stream.read(4 << 20):
                digest.update(block)
            return digest.hexdigest()
        return None

    @contextlib.contextmanager
    def _drafted(self, content: bytes) -> Iterator[Draft]:
        draft = self.draft()
        try:
            draft.write(content)
            yield draft
        finally:
            draft.discard()


class LocalStore(Store):
    """A folder on a local or shared file system, where a rename is atomic."""

    def __init__(self, location: str) -> None:
        self.location, self.root = location, Path(location).absolute()

    def entries(self, folder: str = "") -> dict[str, int]:
        found = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.root / folder) as listing:
            for entry in listing:
                with contextlib.suppress(FileNotFoundError):
                    found[f"{folder}/{entry.name}".lstrip("/")] = entry.stat().st_size
        return found

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, name: str) -> BinaryIO:
        return (self.root / name).open("rb")

    def prepare(self) -> None:
        (self.root / DRAFTS).mkdir(parents=True, exist_ok=True)

    def is_prepared(self) -> bool:
        return (self.root / DRAFTS).is_dir()

    def draft(self) -> Draft:
        self.prepare()
        return Draft(self.root / DRAFTS / os.urandom(8).hex())

    def publish(self, draft: Draft, name: str) -> None:
        draft.seal()
        target = self.root / name
        target.parent.mkdir(exist_ok=True)
        draft.path.replace(target)
        # A lost record or mark costs only work. A lost shard could pass unseen beside `_SUCCESS`.
        if unit_of_shard(name):
            _sync_folder(target.parent)

    def create(self, name: str, content: bytes) -> None:
        with self._drafted(content) as draft:
            draft.seal()
            try:
                os.link(draft.path, self.root / name)
            except OSError:
                # Either another process won, or this file system has no hard links.
                if not (self.root / name).exists():
                    self.publish(draft, name)
            _sync_folder(self.root / STATE)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)


def open_store(location: str | os.PathLike[str]) -> Store:
    """A path, or the URL of any store that fsspec knows."""
    text = os.fspath(location).removeprefix("file://")
    if not is_remote(text):
        return LocalStore(text)
    from opt_prep.shards.remote import RemoteStore

    return RemoteStore(text)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the system allows that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
