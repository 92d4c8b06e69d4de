"""The tables of documents that pairs name by id, which a process keeps open."""

import functools
import threading

from opt_prep.core.options import Paths, listed
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.store import DocumentStore
from opt_prep.storage.content import FileContent

_opening = threading.Lock()


def open_documents(tables: Paths, options: ReadOptions) -> DocumentStore:
    """A process reads each side's tables once for all of its inputs."""
    versions = tuple((each, FileContent(each).fingerprint()) for each in listed(tables))
    with _opening:
        return _open_tables(versions, _for_tables(options))


def _for_tables(options: ReadOptions) -> ReadOptions:
    """The other options describe the table of pairs."""
    shared = ("encoding", "on_error", "max_record_mb", "max_json_depth")
    return ReadOptions(**{name: getattr(options, name) for name in shared})


@functools.lru_cache(maxsize=2)
def _open_tables(versions: tuple[tuple[str, str | None], ...], options: ReadOptions) -> DocumentStore:
    return DocumentStore((), options, tables=[location for location, _ in versions])
