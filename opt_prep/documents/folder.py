"""Documents that are files."""

import collections
import logging
import os
import threading
from collections.abc import Iterable

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.store import DocumentStore, digest
from opt_prep.formats import encodings
from opt_prep.formats.detection import foreign_kind
from opt_prep.formats.table import too_large
from opt_prep.storage import files, locations
from opt_prep.storage.content import HEAD_BYTES, FileContent, read

_log = logging.getLogger(__name__)
CACHE_BYTES = 64 << 20
# Asking a store for each size would take as long as reading the files.
_ASSUMED_REMOTE_BYTES = 64 << 10
# What an entry costs beside its text.
_ENTRY_BYTES = 256


class DocumentFiles(DocumentStore):
    """The files named relative to a folder. The most recently used stay in memory, up to `CACHE_BYTES`."""

    def __init__(self, folder: str, options: ReadOptions) -> None:
        self._folder, self._options = folder, options
        self._cache: collections.OrderedDict[str, bytes] = collections.OrderedDict()
        self._cached_bytes, self._lock = 0, threading.Lock()
        self._encodings_seen = {encodings.UTF8, options.encoding}

    def names(self) -> list[str]:
        return [name for name, _ in files.walk(self._folder or ".")]

    def get(self, name: str) -> bytes:
        with self._lock:
            if name in self._cache:
                self._cache.move_to_end(name)
                return self._cache[name]
        text = self.read(self.location(name))
        with self._lock:
            if name not in self._cache:
                self._cache[name] = text
                self._cached_bytes += len(text) + _ENTRY_BYTES
            while self._cached_bytes > CACHE_BYTES:
                self._cached_bytes -= len(self._cache.popitem(last=False)[1]) + _ENTRY_BYTES
        return text

    def size(self, name: str) -> int:
        if (cached := self._cache.get(name)) is not None:
            return len(cached)
        location = self.location(name)
        try:
            return _ASSUMED_REMOTE_BYTES if locations.is_remote(location) else os.path.getsize(location)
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
        return digest((name, entries[location]) for name, location in named.items())

    def read(self, location: str) -> bytes:
        data = read_whole(location, self._options.max_record_mb)
        if kind := foreign_kind(data) or (
            data.startswith(b"PK\x03\x04") and "an Office file or a zip archive"
        ):
            raise InputError(f"{location} is {kind}; save its text as a plain text file")
        try:
            text, encoding = encodings.decode_document(data, self._options.encoding)
        except ValueError as error:
            raise InputError(f"{location} {error}") from None
        if encoding not in self._encodings_seen:
            self._encodings_seen.add(encoding)
            _log.info("%s: encoding %s. Further documents in it are not listed.", location, encoding)
        return text


def read_document(location: str, options: ReadOptions | None = None) -> str:
    """One text file, read as the documents of a table are. Raises `InputError`."""
    return DocumentFiles("", options or ReadOptions()).read(location).decode()


def read_whole(location: str, limit_mb: int) -> bytes:
    """A file's bytes, decompressed."""
    content, limit = FileContent(location), limit_mb << 20
    data = content.probe()
    if len(data) == HEAD_BYTES:
        parts = [data]
        with content.open(len(data)) as stream:
            while sum(map(len, parts)) <= limit and (part := read(stream, 1 << 20)):
                parts.append(part)
        data = b"".join(parts)
    if len(data) > limit:
        raise InputError(too_large(location, limit_mb))
    return data
