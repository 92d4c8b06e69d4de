"""Files that only save time: compiled code and word tables. Any of them may be missing or damaged."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import platformdirs

# The one hash for keys and names, which is the same in every process. Stored folders hold its values.


def digest(items: Iterable[object]) -> str:
    """SHA-256 of bytes as they are, and of all else as Python writes it."""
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
    checksum, payload = content[:4], content[4:]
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


def has_any(prefix: str) -> bool:
    """Whether something has been stored under a name that begins so."""
    with contextlib.suppress(OSError):
        return any(_path(prefix, None).parent.glob(f"{prefix}*"))
    return False


def is_writable() -> bool:
    store("probe", None, b"written")
    return load("probe", None) is not None


def _path(name: str, key: object) -> Path:
    # Never a shared temporary folder: whoever can write compiled code here can run it.
    chosen = os.environ.get("OPT_PREP_CACHE") or os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen) if chosen else user_folder() / "compiled"
    if not chosen and not folder.is_absolute():
        raise OSError("there is no home folder")
    return folder / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.bin"


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")
