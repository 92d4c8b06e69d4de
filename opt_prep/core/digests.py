"""The one hash for keys and names, which is the same in every process. Stored folders hold its values."""

import hashlib
from collections.abc import Iterable


def digest(items: Iterable[object]) -> str:
    """SHA-256 of bytes as they are, and of all else as Python writes it."""
    state = hashlib.sha256()
    for item in items:
        state.update(item if isinstance(item, bytes) else ascii(item).encode())
    return state.hexdigest()
