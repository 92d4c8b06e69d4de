"""What is kept on disk for a model: its files, and the sentence vectors that it has computed.

A model is a folder, or a name on the Hugging Face hub, and is used at one revision.
"""

import functools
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

from opt_prep.base.cache import digest, user_folder
from opt_prep.base.errors import OptPrepError, require

Vectors = NDArray[np.float32]

# Old SQLite versions allow 999 parameters in a query.
_KEYS_PER_QUERY = 900
# A stopped run loses the work on no more sentences.
_SENTENCES_PER_COMMIT = 1024
# The files that decide the revision of a folder.
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin")


@functools.lru_cache(maxsize=8)
def revision_of(name: str) -> str:
    """Return the commit of a model on the hub, as it was first downloaded, or a hash of a folder's files."""
    if not Path(name).is_dir():
        return model_file(name, "config.json").parent.name
    hashes = []
    paths = [path for path in Path(name).rglob("*") if path.suffix in _MODEL_SUFFIXES]
    for path in sorted(paths):
        with path.open("rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)[:40]


def is_downloaded(name: str) -> bool:
    """Return whether the revision of a model on the hub is known without the network."""
    require("meaning", "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "config.json"), str)


def model_file(name: str, file: str, revision: str | None = None) -> Path:
    """Return the path of a file that the model must have. In a folder, it may lie at any depth."""
    path = optional_file(name, file, revision)
    if path is None and Path(name).is_dir():
        path = min(Path(name).rglob(file), key=lambda inner: len(inner.parts), default=None)
    if path is None:
        raise OptPrepError(f"--encoder {name} has no {file}; save the model with sentence-transformers")
    return path


def optional_file(name: str, file: str, revision: str | None) -> Path | None:
    """Return the path of a model's file, or None if it has none. The hub's are downloaded on first use."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    require("meaning", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        if cached is None:
            cached = hf_hub_download(name, file, revision=revision)
    except Exception as error:  # The hub and its HTTP client each raise their own.
        is_absent = isinstance(error, errors.EntryNotFoundError)
        if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        raise unloadable(name, error) from None
    # The cache also remembers that a file does not exist.
    return Path(cached) if isinstance(cached, str) else None


def unloadable(name: str, error: Exception) -> OptPrepError:
    """Return the error to raise for a model that does not load."""
    cause = str(error).partition("\n")[0]
    if Path(name).is_dir():
        return OptPrepError(f"--encoder {name} is not a model that loads: {cause}")
    return OptPrepError(
        f"cannot get the model {name}: {cause} "
        "Without a network, download the model elsewhere, and give its folder as --encoder."
    )


def users_file(model: str) -> Path:
    """Return the path of a model's vector cache, in the user's cache folder."""
    return Path(os.environ.get("OPT_PREP_CACHE") or user_folder()) / "vectors" / f"{model}.sqlite"


class VectorCache:
    """Sentence vectors on disk, so that each is computed once for all threads, processes and runs.

    `path` must belong to this `compute` alone. Each machine has a file of its own beside it, since SQLite's
    locks are not safe on a network file system. The file holds hashes of sentences, and none of their text.

    Threads take turns to compute. Where two processes compute a vector, both use the one stored first.
    """

    def __init__(self, path: Path, compute: Callable[[Sequence[str]], Vectors]) -> None:
        self._path = path.with_stem(f"{path.stem}-{digest([socket.gethostname()])[:12]}")
        self._compute = compute
        self._turn = threading.Lock()

    def vectors(self, sentences: Sequence[str]) -> Vectors:
        """Return one row for each sentence. There must be at least one sentence."""
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in sentences]
        try:
            with closing(self._connect()) as database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")
                stored = self._fill(database, dict(zip(keys, sentences, strict=True)))
        except (sqlite3.Error, OSError) as error:
            raise OptPrepError(
                f"cannot use the sentence vector cache {self._path}: {error}. Delete that file, "
                "or name another folder in OPT_PREP_CACHE or, for training, in --cache-dir"
            ) from error
        return np.frombuffer(b"".join(stored[key] for key in keys), np.float32).reshape(len(keys), -1)

    def _connect(self) -> sqlite3.Connection:
        """Open the database. Where the cache is read-only, open one in memory, so that nothing is kept."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
        is_writable = os.access(self._path.parent, os.W_OK)
        return sqlite3.connect(self._path if is_writable else ":memory:", timeout=600)

    def _fill(self, database: sqlite3.Connection, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        """Return the bytes of the vector for each key. Those that are missing are computed and stored."""
        stored = _look_up(database, list(texts))
        # By length, so that little work goes on padding.
        missing = sorted((key for key in texts if key not in stored), key=lambda key: len(texts[key]))
        for start in range(0, len(missing), _SENTENCES_PER_COMMIT):
            chunk = missing[start : start + _SENTENCES_PER_COMMIT]
            with self._turn:
                # Another thread may have computed some of them meanwhile.
                stored |= _look_up(database, chunk)
                new_keys = [key for key in chunk if key not in stored]
                if not new_keys:
                    continue
                vectors = self._compute([texts[key] for key in new_keys]).astype(np.float32)
                rows = [(key, vector.tobytes()) for key, vector in zip(new_keys, vectors, strict=True)]
                with database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                stored |= _look_up(database, new_keys)
        return stored


def _look_up(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    stored: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        chunk = keys[start : start + _KEYS_PER_QUERY]
        marks = ",".join("?" * len(chunk))
        stored.update(database.execute(f"SELECT key, data FROM vectors WHERE key IN ({marks})", chunk))
    return stored
