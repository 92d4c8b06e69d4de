"""Files that are still being written, under a name that no reader looks for."""

import contextlib
import hashlib
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

_open_drafts: set[Path] = set()
# Re-entrant, since a signal's handler may run in the thread that holds it.
_opening = threading.RLock()


def remove_open_drafts() -> None:
    """For a process that is about to exit without unwinding. Its other threads can open no more."""
    _opening.acquire()
    for path in list(_open_drafts):
        with contextlib.suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextlib.contextmanager
def passing_folder(path: Path, mode: int = 0o777) -> Iterator[None]:
    """A new folder that is gone after the block, also when a signal ends the process."""
    with _opening:
        path.mkdir(mode, parents=True)
        _open_drafts.add(path)
    try:
        yield
    finally:
        shutil.rmtree(path, ignore_errors=True)
        _open_drafts.discard(path)


class Draft:
    """A new local file on its way to its final name. Arrow writes to it as to any stream."""

    # Arrow closes its writer even after a failure, and must find the stream open.
    closed = False

    def __init__(self, folder: Path) -> None:
        self.path, self.size, self.digest = folder / f".opt-prep-{os.urandom(8).hex()}", 0, hashlib.sha256()
        with _opening:
            _open_drafts.add(self.path)
            self._stream = self.path.open("xb")

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def write(self, data: bytes | memoryview) -> None:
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
