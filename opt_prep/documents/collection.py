"""A pile of documents as a user names it: files, folders, globs, and tables of ids and texts."""

import collections
import logging
from collections.abc import Iterable, Iterator, Sequence

from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.documents.folder import DocumentFiles
from opt_prep.documents.store import Document, DocumentStore, digest
from opt_prep.documents.table import open_documents
from opt_prep.formats.detection import format_named_by
from opt_prep.storage import files, locations

_log = logging.getLogger(__name__)
# Documents too, though none that can be read. They become bad rows, and are not passed over.
_REFUSED_SUFFIXES = (".doc", ".rtf", ".odt")


class DocumentCollection(DocumentStore):
    """A file's name is its path as the user spelled it, and a table's documents keep their ids."""

    def __init__(self, given: Sequence[str], options: ReadOptions) -> None:
        if not given:
            raise UsageError("give at least one document, folder or table of documents")
        found = [each for location in given for each in _expand(location)]
        tables = [each for each in found if format_named_by(each)]
        self._files, self._table = (
            DocumentFiles("", options),
            open_documents(tables, options) if tables else None,
        )
        self._paths = {
            locations.as_unicode(each): each for each in _distinct(found) if not format_named_by(each)
        }
        self._ids = self._table.names() if self._table else []
        for name in self._paths.keys() & self._ids:
            raise InputError(f"{name} is both a file and an id in {', '.join(tables)}; leave one of them out")
        self.locations = found

    def names(self) -> list[str]:
        return [*self._paths, *self._ids]

    def get(self, name: str) -> Document:
        store, own = self._place(name)
        return store.get(own)

    def size(self, name: str) -> int:
        store, own = self._place(name)
        return store.size(own)

    def fingerprint(self, names: Iterable[str]) -> str:
        paths = [self._paths[name] for name in names if name in self._paths]
        return digest([self._files.fingerprint(paths), self._table and self._table.fingerprint(())])

    def _place(self, name: str) -> tuple[DocumentStore, str]:
        return (
            (self._table, name)
            if self._table and name not in self._paths
            else (self._files, self._paths.get(name, name))
        )


def _expand(location: str) -> list[str]:
    """A file that is named by itself is always taken. Of a folder or glob, only the documents are."""
    if locations.is_web(location):
        return [location]
    if (entry := files.look_up(location)) and not entry.is_folder:
        return [location]
    matches = {location: entry} if entry else files.look_up_many(files.expand(location))
    if not matches:
        raise InputError(f"{location} does not exist; check the path")
    found = []
    for match, at in matches.items():
        found += (
            [locations.join(match, name) for name, _ in files.walk(match)] if at and at.is_folder else [match]
        )
    taken = [
        each for each in found if locations.suffix_of(each) in (*DOCUMENT_SUFFIXES, *_REFUSED_SUFFIXES, "")
    ]
    # Tables in a folder are more often pairs or results than documents.
    taken = taken or [each for each in found if not entry and format_named_by(each)]
    if others := collections.Counter(locations.suffix_of(each) for each in set(found) - set(taken)):
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(others.items()))
        _log.info("%s: passed over files that are not documents (%s)", location, listed)
    if not taken:
        raise InputError(f"{location} holds no documents ({', '.join(DOCUMENT_SUFFIXES)})")
    return taken


def _distinct(found: list[str]) -> Iterator[str]:
    seen = set()
    for location in found:
        if (identity := files.identity(location) or location) in seen:
            _log.warning("%s is given twice, and is read once", location)
        else:
            seen.add(identity)
            yield location
