"""Files that only save time: compiled code and word tables. Any of them may be missing or damaged.

Numba compiles on one thread, so a first run lets a second process warm the cache with the kernels that it
needs later.
"""

import atexit
import contextlib
import hashlib
import os
import subprocess
import zlib
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from opt_prep.base.resources import python_command

_CHECKSUM_BYTES = 4
# The module and function that the second process is to run. Empty once it has started.
_warming: list[tuple[str, str]] = []


def digest(items: Iterable[object]) -> str:
    """Hash bytes as they are, and anything else as Python writes it.

    This is the one hash for keys and names. Stored folders hold its values, so it must never change.
    """
    state = hashlib.sha256()
    for item in items:
        state.update(item if isinstance(item, bytes) else ascii(item).encode())
    return state.hexdigest()


def user_folder() -> Path:
    return Path(platformdirs.user_cache_dir("opt-prep", appauthor=False))


def load(name: str, key: object) -> bytes | None:
    """What `store` kept under this name and key, if it is there and whole."""
    try:
        content = _path(name, key).read_bytes()
    except OSError:
        return None
    checksum = content[:_CHECKSUM_BYTES]
    payload = content[_CHECKSUM_BYTES:]
    return payload if payload and checksum == _checksum(payload) else None


def store(name: str, key: object, payload: bytes) -> None:
    """Keep the payload if there is anywhere to. Jobs may race: each renames a whole file into place."""
    with contextlib.suppress(OSError):
        path = _path(name, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(_checksum(payload) + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def is_writable() -> bool:
    store("probe", None, b"written")
    return load("probe", None) is not None


def allow_warming(module: str, function: str) -> None:
    """Name what a second process is to run, should a kernel be missing from the cache."""
    _warming[:] = [(module, function)]


def expect_kernels(module: str) -> None:
    """Start the second process now, if this run will need a module whose kernels were never compiled."""
    if not _has_any(module):
        start_warming()


def start_warming() -> None:
    """Start the second process, if one is allowed. It ends with this one."""
    nowhere = subprocess.DEVNULL
    # The list is empty if warming is not allowed, or if another thread has just started it.
    with contextlib.suppress(IndexError, OSError):
        command = python_command(*_warming.pop())
        process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(process.wait)
        atexit.register(process.kill)


def _has_any(prefix: str) -> bool:
    """Whether something has been stored under a name that begins so."""
    with contextlib.suppress(OSError):
        return any(_path(prefix, None).parent.glob(f"{prefix}*"))
    return False


def _path(name: str, key: object) -> Path:
    # Never a shared temporary folder: whoever can write compiled code here can run it.
    chosen = os.environ.get("OPT_PREP_CACHE") or os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen) if chosen else user_folder() / "compiled"
    if not chosen and not folder.is_absolute():
        raise OSError("there is no home folder")
    return folder / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.bin"


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES, "little")
