"""Documents that are files."""

import collections
import contextlib
import os
import threading
from collections.abc import Iterable, Sequence

import pyarrow as pa

from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction.kinds import PLAIN_SUFFIXES, extractor_version, kind_of
from opt_prep.documents.reading import DocumentReader
from opt_prep.documents.store import DocumentStore
from opt_prep.formats.table import Faults
from opt_prep.storage import files, locations

CACHE_BYTES = 64 << 20
# Asking a store for each size would take as long as reading the files.
_ASSUMED_REMOTE_BYTES = 64 << 10
# What an entry costs beside its text.
_ENTRY_BYTES = 256
# A byte to extract counts as so many of plain text, so that a few such files are spread over all threads.
_EXTRACTION_WEIGHT = 8


class DocumentFiles(DocumentStore):
    """The files named relative to a folder. The most recently used stay in memory, up to `CACHE_BYTES`."""

    def __init__(self, folder: str, options: ReadOptions) -> None:
        self._folder, self._reader = folder, DocumentReader(options)
        # A text, or why there is none: a file that takes minutes to fail must not do so for every pair.
        self._cache: collections.OrderedDict[str, bytes | str] = collections.OrderedDict()
        self._cached_bytes, self._changed = 0, threading.Condition()
        self._being_read: set[str] = set()

    def names(self) -> list[str]:
        return [name for name, _ in files.walk(self._folder or ".")]

    def get(self, name: str) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: name not in self._being_read)
            if (found := self._cache.get(name)) is None:
                self._being_read.add(name)
            else:
                self._cache.move_to_end(name)
        if isinstance(found := self._read(name) if found is None else found, str):
            raise InputError(found)
        return found

    def fetch(self, names: Sequence[str | None], faults: Faults) -> tuple[pa.Array, pa.Array | None]:
        """Threads that need the same files first extract those that no other has begun."""
        for name in dict.fromkeys(name for row, name in enumerate(names) if name and row not in faults):
            if name not in self._being_read and name not in self._cache and kind_of(name):
                with contextlib.suppress(InputError):
                    self.get(name)
        return super().fetch(names, faults)

    def size(self, name: str) -> int:
        if isinstance(cached := self._cache.get(name), bytes):
            return len(cached)
        location = self.location(name)
        try:
            return weighted_size(
                name, _ASSUMED_REMOTE_BYTES if locations.is_remote(location) else os.path.getsize(location)
            )
        except (OSError, ValueError):
            return 0

    def location(self, name: str) -> str:
        """A table may come from Windows, and its cells may have stray spaces."""
        exact, tidied = (
            locations.join(self._folder, each) for each in (name, name.strip().replace("\\", "/"))
        )
        location = exact if exact == tidied or os.path.exists(exact) else tidied
        return os.path.join(".", location) if location == locations.STDIN else location

    def fingerprint(self, names: Iterable[str]) -> str:
        named = {name: self.location(name) for name in names}
        entries = files.look_up_many(named.values())
        is_plain = all(locations.suffix_of(name) in PLAIN_SUFFIXES for name in named)
        versions = ((name, entries[location]) for name, location in named.items())
        return digest([*versions, *([] if is_plain else [extractor_version()])])

    def _read(self, name: str) -> bytes | str:
        found: bytes | str | None = None
        try:
            found = self._reader.read(self.location(name)).text
        except InputError as error:
            found = str(error)
        finally:
            with self._changed:
                self._being_read.discard(name)
                self._changed.notify_all()
                if found is not None:
                    self._keep(name, found)
        return found

    def _keep(self, name: str, found: bytes | str) -> None:
        self._cache[name] = found
        self._cached_bytes += len(found) + _ENTRY_BYTES
        while self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1]) + _ENTRY_BYTES


def weighted_size(name: str, size: int) -> int:
    """The bytes of plain text that would take about as long as this file."""
    return size * _EXTRACTION_WEIGHT if kind_of(name) else size
