"""The interface of every kind of storage, its local implementation, and the temporary files of both."""

import contextlib
import glob
import hashlib
import io
import os
import shutil
import stat
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from opt_prep.base.errors import OptPrepError

# The unfinished files and folders of this process, which are removed if a signal ends it.
_open_drafts: set[Path] = set()
# Re-entrant, since a signal's handler may run in the thread that holds it.
_opening = threading.RLock()


class Entry(NamedTuple):
    """What a store says about a path. `version` changes when a file is written."""

    is_folder: bool
    size: int | None
    version: str


class Draft:
    """A local file that is still being written, under a name that no reader looks for.

    Arrow writes to it as to any stream.
    """

    # Arrow closes its writer even after a failure, and must find the stream open.
    closed = False

    def __init__(self, folder: Path) -> None:
        self._digest: hashlib._Hash | None = None
        self.path = folder / f".opt-prep-{os.urandom(8).hex()}"
        self.size = 0
        with _opening:
            _open_drafts.add(self.path)
            self._stream = self.path.open("xb")

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def begin_checksum(self) -> None:
        """Hash all that is written from now on."""
        self._digest = hashlib.sha256()

    def checksum(self) -> str:
        assert self._digest
        return self._digest.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        if not self._stream.closed:
            self._stream.write(data)
            if self._digest:
                self._digest.update(data)
            self.size += len(data)

    def seal(self) -> None:
        """Make the content durable. Some file systems report a full disk only now."""
        if not self._stream.closed:
            self._stream.flush()
            if self.size:
                os.fsync(self._stream.fileno())
            self._stream.close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.close()
        with contextlib.suppress(OSError):
            self.path.unlink()
        _open_drafts.discard(self.path)


class Backend(ABC):
    """The calls that differ between a local disk and a store behind fsspec.

    They take whole paths or URLs, and raise `FileNotFoundError` for what is not there. `staging` is a folder
    on the same store, where a file can wait until it is whole.
    """

    # How many threads it pays to read small files with.
    readers = 1

    @abstractmethod
    def open(self, location: str) -> BinaryIO: ...

    def read(self, location: str) -> bytes:
        with self.open(location) as stream:
            return stream.read()

    def read_range(self, location: str, start: int, end: int) -> bytes:
        with self.open(location) as stream:
            stream.seek(start)
            return stream.read(end - start)

    @abstractmethod
    def look_up(self, location: str) -> Entry: ...

    @abstractmethod
    def children(self, folder: str) -> dict[str, Entry]:
        """Return a folder's entries by name. A file raises `NotADirectoryError`."""

    def names_in(self, folder: str) -> list[str]:
        return list(self.children(folder))

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def remove(self, location: str) -> None: ...

    @abstractmethod
    def draft(self, staging: str) -> Draft: ...

    @abstractmethod
    def publish(self, draft: Draft, location: str, staging: str) -> None:
        """Put the draft in place of whatever is there, in one step."""

    @abstractmethod
    def create(self, draft: Draft, location: str, staging: str) -> None:
        """Publish the draft unless the file exists. Of several processes that try at once, one wins."""

    def sync(self, folder: str) -> None:  # noqa: B027
        """Make what was published in this folder survive a power cut."""

    def failures(self, location: str) -> contextlib.AbstractContextManager[None]:
        """Inside this block, the backend's own kinds of exceptions become ours."""
        return contextlib.nullcontext()


class LocalBackend(Backend):
    """A local or shared file system, where a rename is atomic."""

    def open(self, location: str) -> BinaryIO:
        return open(location, "rb")

    def look_up(self, location: str) -> Entry:
        return _entry(os.stat(location))

    def children(self, folder: str) -> dict[str, Entry]:
        entries = {}
        with os.scandir(folder) as listing:
            for child in listing:
                try:
                    entries[child.name] = _entry(child.stat())
                except OSError:
                    # A broken link stays listed, and reading it says so. A file that has just gone does not.
                    if os.path.lexists(child):
                        entries[child.name] = Entry(False, None, "")
        return entries

    def names_in(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def remove(self, location: str) -> None:
        os.unlink(location)

    def draft(self, staging: str) -> Draft:
        os.makedirs(staging, exist_ok=True)
        return Draft(Path(staging))

    def publish(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        draft.path.replace(location)

    def create(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        Path(location).parent.mkdir(exist_ok=True)
        try:
            os.link(draft.path, location)
        except OSError:
            # Either another process won, or this file system has no hard links.
            if not os.path.exists(location):
                self.publish(draft, location, staging)

    def sync(self, folder: str) -> None:
        # Not every system lets a folder be opened.
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class SpillFile(tempfile.SpooledTemporaryFile[bytes]):
    """A temporary file that stays in memory up to a size, and then moves to the temporary folder."""

    def __init__(self, memory_bytes: int = 32 << 20) -> None:
        super().__init__(max(memory_bytes, 1))

    def write(self, data: Any) -> int:
        """Append the data, wherever the position was. A full disk shows here and never later."""
        with using_temporary_folder():
            self.seek(0, io.SEEK_END)
            super().write(data)
            self.flush()
        return len(data)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self.close()

    __del__ = __exit__


def remove_open_drafts() -> None:
    """Clean up before the process exits without unwinding. No other thread can open a draft afterwards."""
    _opening.acquire()
    for path in list(_open_drafts):
        with contextlib.suppress(OSError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


@contextlib.contextmanager
def scratch_folder(path: Path, mode: int = 0o777) -> Iterator[None]:
    """Make a folder that is removed after the block, also when a signal ends the process."""
    with _opening:
        path.mkdir(mode, parents=True)
        _open_drafts.add(path)
    try:
        yield
    finally:
        shutil.rmtree(path, ignore_errors=True)
        _open_drafts.discard(path)


@contextlib.contextmanager
def using_temporary_folder() -> Iterator[None]:
    """Turn a failure to write a temporary file into an error that says what to do."""
    try:
        yield
    except OSError as error:
        raise OptPrepError(
            f"cannot write to the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Make room there, or set TMPDIR to another folder"
        ) from None


def _entry(status: os.stat_result) -> Entry:
    return Entry(stat.S_ISDIR(status.st_mode), status.st_size, str(status.st_mtime_ns))
