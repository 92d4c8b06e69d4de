"""Sentence vectors on disk, so that each is computed once for all threads, processes and runs of a machine.

Each machine has a database of its own, since SQLite's locks are not safe between the clients of a network
file system.
"""

import hashlib
import os
import socket
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.digests import digest
from opt_prep.core.errors import OptPrepError
from opt_prep.storage.cache import user_folder

Vectors = NDArray[np.float32]
_KEYS_PER_QUERY = 900  # old SQLite versions allow 999 parameters
# A stopped run loses the work on no more sentences.
_SENTENCES_PER_COMMIT = 1024


def users_file(model: str) -> Path:
    return Path(os.environ.get("OPT_PREP_CACHE") or user_folder()) / "vectors" / f"{model}.sqlite"


class VectorCache:
    """`path` must belong to this `compute` alone, and gets a mark of the machine in its name.

    The file holds hashes of sentences, and none of their text.

    Threads take turns to compute. Where two processes compute a vector, both use the one stored first.
    """

    def __init__(self, path: Path, compute: Callable[[Sequence[str]], Vectors]) -> None:
        self._path = path.with_stem(f"{path.stem}-{digest([socket.gethostname()])[:12]}")
        self._compute = compute
        self._turn = threading.Lock()

    def vectors(self, sentences: Sequence[str]) -> Vectors:
        """One row for each sentence, of which there is at least one."""
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in sentences]
        try:
            with closing(self._connect()) as database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")
                found = self._fill(database, dict(zip(keys, sentences, strict=True)))
        except (sqlite3.Error, OSError) as error:
            raise OptPrepError(
                f"cannot use the sentence vector cache {self._path}: {error}. Delete that file, "
                "or name another folder in OPT_PREP_CACHE or, for training, in --cache-dir"
            ) from error
        return np.frombuffer(b"".join(found[key] for key in keys), np.float32).reshape(len(keys), -1)

    def _connect(self) -> sqlite3.Connection:
        """In a read-only cache nothing is kept."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
        is_writable = os.access(self._path.parent, os.W_OK)
        return sqlite3.connect(self._path if is_writable else ":memory:", timeout=600)

    def _fill(self, database: sqlite3.Connection, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        found = _look_up(database, list(texts))
        # By length, so that little work goes on padding.
        missing = sorted((key for key in texts if key not in found), key=lambda key: len(texts[key]))
        for start in range(0, len(missing), _SENTENCES_PER_COMMIT):
            some = missing[start : start + _SENTENCES_PER_COMMIT]
            with self._turn:
                found |= _look_up(database, some)
                if new := [key for key in some if key not in found]:
                    rows = map(
                        np.ndarray.tobytes, self._compute([texts[key] for key in new]).astype(np.float32)
                    )
                    with database:
                        database.executemany(
                            "INSERT OR IGNORE INTO vectors VALUES (?, ?)", zip(new, rows, strict=True)
                        )
                    found |= _look_up(database, new)
        return found


def _look_up(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        marks = ",".join("?" * len(some))
        found.update(database.execute(f"SELECT key, data FROM vectors WHERE key IN ({marks})", some))
    return found
