"""Hashes that are the same in every process, for names on disk and repeatable samples."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from opt_prep.storage import files


def digest(value: object) -> str:
    """A short name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: str) -> str:
    state = hashlib.sha256()
    with files.reading(path), files.backend_of(path).open(path) as file:
        while block := file.read(4 << 20):
            state.update(block)
    return state.hexdigest()


def text_hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """One evenly spread number for each text."""
    packed = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(packed, dtype="<u8")
