"""Temporary files whose failure says what to do."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import Any

from opt_prep.core.errors import OptPrepError


@contextlib.contextmanager
def using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OptPrepError(
            f"cannot write to the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Make room there, or set TMPDIR to another folder"
        ) from None


class SpillFile(io.RawIOBase):
    """Stays in memory up to a size, and then moves to the temporary folder.

    It is unbuffered, so a full disk shows in `write` and never later, when the file is closed.
    """

    def __init__(self, memory_bytes: int = 32 << 20) -> None:
        self._file: Any = io.BytesIO()
        self._room: int | None = memory_bytes

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)

    def write(self, data: Any) -> int:
        """Appends, wherever the position was."""
        with using_temporary_folder():
            if self._room is not None and self._file.seek(0, io.SEEK_END) + len(data) > self._room:
                kept, self._file, self._room = self._file, tempfile.TemporaryFile(buffering=0), None  # noqa: SIM115
                self._append(kept.getbuffer())
            self._append(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _append(self, data: Any) -> None:
        self._file.seek(0, io.SEEK_END)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
