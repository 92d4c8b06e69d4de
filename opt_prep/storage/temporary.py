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


class SpillFile(tempfile.SpooledTemporaryFile[bytes]):
    """Stays in memory up to a size, and then moves to a file without a name in the temporary folder."""

    def __init__(self, memory_bytes: int = 32 << 20) -> None:
        super().__init__(max(memory_bytes, 1))

    def write(self, data: Any) -> int:
        """Appends, wherever the position was. A full disk shows here and never later."""
        with using_temporary_folder():
            self.seek(0, io.SEEK_END)
            super().write(data)
            self.flush()
        return len(data)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self.close()

    __del__ = __exit__
