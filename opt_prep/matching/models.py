"""A model's files, from a folder or from the Hugging Face hub, at one revision."""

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

# Sentence vectors on disk, so that each is computed once for all threads, processes and runs of a machine.
#
# Each machine has a database of its own, since SQLite's locks are not safe between the clients of a network
# file system.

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


@functools.lru_cache(maxsize=8)
def revision_of(name: str) -> str:
    """The commit on the hub, which stays the one in the cache; or a hash of a folder's files."""
    if not Path(name).is_dir():
        return model_file(name, "config.json").parent.name
    hashes = []
    for path in sorted(
        path for path in Path(name).rglob("*") if path.suffix in (".json", ".safetensors", ".bin")
    ):
        with path.open("rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)[:40]


def is_downloaded(name: str) -> bool:
    """Whether the revision of a model on the hub is known without the network."""
    require("meaning", "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "config.json"), str)


def model_file(name: str, file: str, revision: str | None = None) -> Path:
    """In a folder, it may lie at any depth."""
    path = optional_file(name, file, revision)
    if path is None and Path(name).is_dir():
        path = min(Path(name).rglob(file), key=lambda inner: len(inner.parts), default=None)
    if path is None:
        raise OptPrepError(f"--encoder {name} has no {file}; save the model with sentence-transformers")
    return path


def optional_file(name: str, file: str, revision: str | None) -> Path | None:
    """None if the model has no such file. One on the hub is downloaded on first use, with a progress bar."""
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
    cause = str(error).partition("\n")[0]
    if Path(name).is_dir():
        return OptPrepError(f"--encoder {name} is not a model that loads: {cause}")
    return OptPrepError(
        f"cannot get the model {name}: {cause} "
        "Without a network, download the model elsewhere, and give its folder as --encoder."
    )
