"""A pile of documents as a user names it: files, folders, globs, and tables of ids and texts."""

import collections
import functools
import logging
from collections.abc import Iterable, Iterator, Sequence

from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES, PLAIN_SUFFIXES, extractor_version
from opt_prep.documents.folder import weighted_size
from opt_prep.documents.reading import DocumentReader
from opt_prep.documents.store import Document, DocumentStore
from opt_prep.documents.table import open_documents
from opt_prep.formats.detection import format_named_by
from opt_prep.storage import files, locations
from opt_prep.storage.backend import Entry

_log = logging.getLogger(__name__)
# Documents too, though none that can be read. They become bad rows, and are not passed over.
_REFUSED_SUFFIXES = (".doc", ".rtf", ".odt")
_TAKEN_SUFFIXES = (*DOCUMENT_SUFFIXES, *_REFUSED_SUFFIXES, "")
_Listed = tuple[str, Entry | None]


class DocumentCollection(DocumentStore):
    """A file's name is its path as the user spelled it, and a table's documents keep their ids."""

    def __init__(self, given: Sequence[str], options: ReadOptions) -> None:
        if not given:
            raise UsageError("give at least one document, folder or table of documents")
        found = [each for location in given for each in _expand(location)]
        self.locations, self._options, self._folder = [each for each, _ in found], options, ""
        self.tables = [each for each in self.locations if format_named_by(each)]
        tables = set(self.tables)
        self._paths = {
            locations.as_unicode(each): (each, entry)
            for each, entry in _distinct(found)
            if each not in tables
        }
        for name in self._paths.keys() & (self._table.names() if self._table else ()):
            raise InputError(
                f"{name} is both a file and an id in {', '.join(self.tables)}; leave one of them out"
            )

    def part(self, names: Iterable[str]) -> "DocumentCollection":
        """One that reads these documents, and is small enough to be sent to another machine."""
        part = object.__new__(DocumentCollection)
        part._options, part._folder, part.tables = self._options, self._folder, self.tables
        part._paths = {name: self._paths[name] for name in names if name in self._paths}
        return part

    def __getstate__(self) -> dict[str, object]:
        """Another process has its own working directory, and opens the stores for itself."""
        anchored = {
            "_folder": locations.anchored(self._folder),
            "tables": list(map(locations.anchored, self.tables)),
        }
        return {"_options": self._options, "_paths": self._paths, **anchored}

    def names(self) -> list[str]:
        return [*self._paths, *(self._table.names() if self._table else ())]

    def get(self, name: str) -> Document:
        if name in self._paths or not self._table:
            return self._reader.read(self._location(name)).text
        return self._table.get(name)

    def size(self, name: str) -> int:
        if name not in self._paths:
            return self._table.size(name) if self._table else 0
        entry = self._paths[name][1]
        return weighted_size(name, (entry.size or 0) if entry else 0)

    def version(self, name: str) -> str:
        """Changes when the document does. A file is not read for it."""
        if name not in self._paths:
            return digest([self.get(name)])
        entry = self._paths[name][1]
        return f"{entry.size} {entry.version}" if entry else ""

    def fingerprint(self, names: Iterable[str]) -> str:
        versions = ((name, self.version(name) if name in self._paths else "") for name in names)
        is_plain = all(locations.suffix_of(name) in PLAIN_SUFFIXES for name in self._paths)
        return digest(
            [*versions, self._table and self._table.fingerprint(()), is_plain or extractor_version()]
        )

    def _location(self, name: str) -> str:
        location = locations.join(self._folder, self._paths[name][0] if name in self._paths else name)
        return f"./{location}" if location == locations.STDIN else location

    @functools.cached_property
    def _reader(self) -> DocumentReader:
        return DocumentReader(self._options)

    @functools.cached_property
    def _table(self) -> DocumentStore | None:
        return open_documents(self.tables, self._options) if self.tables else None


def _expand(location: str) -> list[_Listed]:
    """A file that is named by itself is always taken. Of a folder or glob, only the documents are."""
    if locations.is_web(location):
        return [(location, None)]
    if (entry := files.look_up(location)) and not entry.is_folder:
        return [(location, entry)]
    matches = {location: entry} if entry else files.look_up_many(files.expand(location))
    if not matches:
        raise InputError(f"{location} does not exist; check the path")
    found: list[_Listed] = []
    for match, at in matches.items():
        inside = files.walk(match) if at and at.is_folder else None
        found += [(locations.join(match, name), each) for name, each in inside] if inside else [(match, at)]
    taken = [each for each in found if locations.suffix_of(each[0]) in _TAKEN_SUFFIXES]
    # Tables in a folder are more often pairs or results than documents.
    taken = taken or [each for each in found if not entry and format_named_by(each[0])]
    if others := collections.Counter(locations.suffix_of(each) for each, _ in set(found) - set(taken)):
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(others.items()))
        _log.info("%s: passed over files that are not documents (%s)", location, listed)
    if not taken:
        raise InputError(f"{location} holds no documents ({', '.join(DOCUMENT_SUFFIXES)})")
    return taken


def _distinct(found: list[_Listed]) -> Iterator[_Listed]:
    """Two names of one file have one size and time, so only such files are asked who they are."""
    seen, alike = set(), collections.Counter(entry for _, entry in found)
    for location, entry in found:
        if (identity := (alike[entry] > 1 and files.identity(location)) or location) in seen:
            _log.warning("%s is given twice, and is read once", location)
        else:
            seen.add(identity)
            yield location, entry
