"""Frozen sentence vectors on disk, so that each is computed once for all runs."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.errors import OptPrepError

Vectors = NDArray[np.float32]
_KEYS_PER_QUERY = 900  # old SQLite versions allow 999 parameters


def cached_vectors(
    path: Path, sentences: Sequence[str], compute: Callable[[Sequence[str]], Vectors]
) -> Vectors:
    """One row for each sentence. `path` must belong to this `compute` alone."""
    keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in sentences]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")
            found = _look_up(database, list(set(keys)))
            new = {key: text for key, text in zip(keys, sentences, strict=True) if key not in found}
            if new:
                vectors = compute(list(new.values()))
                rows = [(key, row.tobytes()) for key, row in zip(new, vectors, strict=True)]
                with database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                found.update(rows)
    except (sqlite3.Error, OSError) as error:
        raise OptPrepError(
            f"cannot use the sentence vector cache {path}: {error}. "
            "Delete that file, or name another --cache-dir"
        ) from error
    packed = b"".join(found[key] for key in keys)
    return np.frombuffer(packed, dtype=np.float32).reshape(len(keys), -1)


def _look_up(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        marks = ",".join("?" * len(some))
        found.update(database.execute(f"SELECT key, data FROM vectors WHERE key IN ({marks})", some))
    return found
