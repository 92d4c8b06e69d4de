"""The one store of documents, whether they are files, rows of tables, or kept in an index."""

import array
import contextlib
import functools
import logging
import os
import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError
from opt_prep.base.options import listed
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.document import Document, Text, as_columns, as_text
from opt_prep.corpus.extraction.kinds import PLAIN_SUFFIXES, UNREAD_SUFFIXES, extractor_version, kind_of
from opt_prep.corpus.in_memory import NamedTable
from opt_prep.corpus.index import EARLIER_TEXT, KeptIndex, Segment, real_path
from opt_prep.corpus.listing import Place, TableRow, is_table, places_of, table_rows
from opt_prep.corpus.reading import DocumentReader, RecentFiles, outermost
from opt_prep.files import access, locations
from opt_prep.files.backends import SpillFile, using_temporary_folder
from opt_prep.files.content import FileContent, read
from opt_prep.files.locations import Fence
from opt_prep.files.table import Faults

# A list, and a look-up of its items by id, that are too large for memory.

_Item = TypeVar("_Item")
_MEMORY_BYTES = 4 << 20


class SpilledList(Generic[_Item]):
    """Memory holds its first items, and eight bytes for each other. Threads may read it at once."""

    def __init__(self) -> None:
        self._first: list[_Item] = []
        self._room = _MEMORY_BYTES
        self._file, self._ends, self._lock = SpillFile(0), array.array("q", [0]), threading.Lock()

    def __len__(self) -> int:
        return len(self._first) + len(self._ends) - 1

    def __getitem__(self, number: int) -> _Item:
        if number < len(self._first):
            return self._first[number]
        number -= len(self._first)
        with self._lock:
            self._file.seek(self._ends[number])
            stored = read(self._file, self._ends[number + 1] - self._ends[number])
        return pickle.loads(stored)

    def append(self, item: _Item) -> None:
        stored = pickle.dumps(item)
        self._room -= len(stored)
        if self._room >= 0:
            self._first.append(item)
        else:
            self._ends.append(self._ends[-1] + self._file.write(stored))


class SpilledIds:
    """The numbers that each id has. Threads may share it."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def add(self, name: str, number: int) -> None:
        self._ask("INSERT INTO ids VALUES (?, ?)", name, number)

    def numbers(self, name: str) -> list[int]:
        """The highest first."""
        if self._database is None:
            return []
        found = self._ask("SELECT number FROM ids WHERE id = ? ORDER BY number DESC", name)
        return [number for (number,) in found]

    def _ask(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                self._database = self._database or self._connect()
                return self._database.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                with using_temporary_folder():
                    raise OSError(error) from None

    def _connect(self) -> sqlite3.Connection:
        """A database without a name is a temporary file, which is gone however the process ends."""
        database = sqlite3.connect("", check_same_thread=False)
        database.execute("PRAGMA cache_size = -32768")
        database.execute("CREATE TABLE ids (id TEXT, number INTEGER, PRIMARY KEY (id, number)) WITHOUT ROWID")
        weakref.finalize(self, database.close)
        return database


_log = logging.getLogger(__name__)
# Asking a store for each size would take as long as reading the files.
_ASSUMED_REMOTE_BYTES = 64 << 10
# A byte to extract counts as so many of plain text, so that a few such files are spread over all threads.
_EXTRACTION_WEIGHT = 8
UNREAD = "is in a format that cannot be read; save it as .docx, .pdf or .txt"


class Member(NamedTuple):
    """A document of a store. That of a file is not read yet, and that of an index has no text yet."""

    id: str
    # Its file, table or index. None for one that was added as a text.
    place: Place | None
    document: Document | None = None
    # In an index: the segment, and its number there.
    kept: tuple[Segment, int] | None = None
    # Why its row could not be read.
    fault: str | None = None
    # Its number in the store, where ids do not tell rows apart.
    row: int | None = None


class _Given(NamedTuple):
    files: list[Place]
    tables: list[Place]
    options: ReadOptions
    folder: str | None
    fence: Fence | None
    # Whether pairs look its documents up, so that an id must mean one document in all its tables.
    is_looked_up: bool
    base: str = ""


class DocumentStore:
    """Numbered documents, which can be looked up by id. A file's id is its path as the user spelled it.

    `given` names files, folders, globs, tables and indexes. `tables` are tables whatever their names. With
    `folder`, an id that none of them has is a path relative to that. Ids and the texts of tables wait in
    temporary files. Threads may share a store. One that is pickled reads its tables again.
    """

    def __init__(
        self,
        given: Sequence[str],
        options: ReadOptions,
        folder: str | None = None,
        tables: Sequence[str] = (),
        *,
        confined: bool = False,
    ) -> None:
        """If it is `confined`, such a path must lie in `folder` or in one of `--allow-paths`."""
        places = list(places_of(given, options, every_table=False))
        named = [each for each in places if is_table(each, options)]
        others = [each for each in places if not is_table(each, options)]
        named += (Place(each, None, each) for each in tables)
        fence = Fence([folder or "", *listed(options.allow_paths)]) if confined else None
        self._open(_Given(others, named, options, folder, fence, bool(tables)))

    def __getstate__(self) -> _Given:
        """Another process has its own working directory."""
        return self._given._replace(base=locations.anchored(self._given.base))

    def __setstate__(self, given: _Given) -> None:
        self._open(given)

    def __len__(self) -> int:
        return len(self.members)

    def locations(self) -> Iterator[str]:
        """Of every file, table and index."""
        return (outermost(each.location) for each in (*self._given.files, *self._given.tables))

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether no document has to be fetched or extracted."""
        places = (each.location for each in self._given.files)
        return all(
            locations.suffix_of(each) in PLAIN_SUFFIXES and not locations.is_remote(each) for each in places
        )

    def table_files(self) -> list[str]:
        return [each.location for each in self._given.tables if not isinstance(each.location, NamedTable)]

    def ids(self) -> Iterator[str]:
        return (self.members[number].id for number in range(len(self)))

    def add(self, member: Member, size: int) -> None:
        if member.row is None:
            self._ids.add(member.id, len(self))
        self.members.append(member)
        self.sizes.append(size)

    def load(self, member: Member) -> Document:
        """This and the three below raise `InputError` with the cause."""
        if member.fault:
            raise InputError(member.fault)
        if member.document is None:
            return self._read_file(self._anchored(member.place.location if member.place else member.id))
        return (
            member.document._replace(text=member.kept[0].text(member.kept[1]))
            if member.kept
            else member.document
        )

    def versions(self, name: str) -> Iterator[Document]:
        """All that have this id, the latest first. Only an index has several."""
        numbers = self._ids.numbers(name) or self._ids.numbers(name.removesuffix(EARLIER_TEXT).strip())
        yield from (self.load(self.members[number]) for number in numbers)
        if not numbers and self._folder is not None:
            yield self._recent.get(name)

    def read(self, name: str) -> Document:
        for document in self.versions(name):
            return document
        raise InputError(f"no document of {' or '.join(self.table_files())} has the id {name[:80]!r}")

    def get(self, name: str) -> Text:
        return self.read(name).text

    def fetch(self, names: Sequence[str | None], faults: Faults) -> tuple[pa.Array, pa.Array | None]:
        """As columns. None stands for a faulty row."""
        wanted = {row: name for row, name in enumerate(names) if name is not None and row not in faults}
        # Threads that need the same files first extract those that no other has begun.
        for name in dict.fromkeys(wanted.values()) if self._folder is not None else ():
            if name not in self._recent.being_read and name not in self._recent.held and kind_of(name):
                with contextlib.suppress(InputError):
                    self.get(name)
        found: list[Text] = [b""] * len(names)
        for row, name in wanted.items():
            try:
                found[row] = self.get(name)
            except InputError as error:
                faults[row] = str(error)
        return as_columns(found)

    def size(self, name: str) -> int:
        """The bytes of plain text that would take about as long as this document; 0 when it is not there."""
        if numbers := self._ids.numbers(name):
            return self.sizes[numbers[0]]
        if isinstance(held := self._recent.held.get(name), Document):
            return len(held.text)
        with contextlib.suppress(OSError, ValueError):
            if self._folder is not None:
                remote = locations.is_remote(location := self.location(name))
                return weighted_size(name, _ASSUMED_REMOTE_BYTES if remote else os.path.getsize(location))
        return 0

    def location(self, name: str) -> str:
        """Of a file in `folder`. A table may come from Windows, and its cells may have stray spaces."""
        exact, tidied = (
            locations.join(self._folder or "", each) for each in (name, name.strip().replace("\\", "/"))
        )
        location = self._anchored(exact if exact == tidied or os.path.exists(exact) else tidied)
        return self._given.fence.check(location, name) if self._given.fence else location

    def allowed(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Those of these files in `folder` that may be read, each with its location."""
        for name in dict.fromkeys(names):
            with contextlib.suppress(InputError):
                yield name, self.location(name)

    def origin(self, member: Member) -> str:
        """Its file or table, the same for all spellings."""
        found = self._real_place(member.place) if member.place else ""
        return found if member.row is None else f"{found}#{member.row}"

    def fingerprint(self, names: Iterable[str] = ()) -> str:
        """Changes when a document does that was given, or that is one of these in `folder`."""
        named = dict(self.allowed(names)) | {
            each.location: each.location for each in self._given.files if not each.entry
        }
        entries = access.look_up_many(named.values(), self._options.max_record_mb << 20)
        versions = [(name, entries[at]) for name, at in named.items()] + [
            each[:2] for each in self._given.files
        ]
        is_plain = all(locations.suffix_of(name) in PLAIN_SUFFIXES for name, _ in versions)
        tables = [(each, FileContent(each).fingerprint()) for each in self.table_files()]
        tables += (
            (each.location, None) for each in self._given.tables if isinstance(each.location, NamedTable)
        )
        return digest([*versions, *tables, *([] if is_plain else [extractor_version()])])

    def _open(self, given: _Given) -> None:
        self._given, self._options, self._folder = given, given.options, given.folder
        held = {each.location for each in given.tables if isinstance(each.location, NamedTable)}
        self._real_path = functools.lru_cache(1)(
            lambda at: at if at in held else real_path(self._anchored(at))
        )
        self._reader, self._ids = DocumentReader(given.options), SpilledIds()
        self._recent = RecentFiles(lambda name: self._read_file(self.location(name)))
        self.members, self.sizes = SpilledList[Member](), array.array("q")
        for place in given.files:
            if place.entry and place.entry.is_folder:
                self._add_index(place)
            elif (
                place.location != place.collection and locations.suffix_of(place.location) in UNREAD_SUFFIXES
            ):
                name = locations.as_unicode(place.location)
                _log.warning("%s %s", name, UNREAD)
                self.add(Member(name, place, Document(b"", notes=(UNREAD,))), 0)
            else:
                size = weighted_size(place.location, (place.entry and place.entry.size) or 0)
                self.add(Member(locations.as_unicode(place.location), place), size)
        for place in given.tables:
            self._add_table(place)

    def _real_place(self, place: Place) -> str:
        """The files that a folder lists share the search for its real path."""
        at = place.location
        if at == place.collection or locations.is_remote(at) or os.path.islink(self._anchored(at)):
            return self._real_path(at)
        return os.path.join(self._real_path(os.path.dirname(at)), os.path.basename(at))

    def _add_index(self, place: Place) -> None:
        for segment in KeptIndex(self._anchored(place.location)).segments():
            for number, each in enumerate(segment.documents()):
                if each.id and not each.fault:
                    document = Document(b"", each.page_starts, each.notes, each.lang)
                    self.add(Member(each.id, place, document, (segment, number)), each.length or 0)

    def _add_table(self, place: Place) -> None:
        given, first = self._given, len(self)
        # Members are pickled one by one, and a `NamedTable` would take all its rows along each time.
        named = Place(str(place.location), place.entry, str(place.collection))
        for row in table_rows(self._anchored(place.location), place.location, self._options):
            earlier = [] if row.fault else self._ids.numbers(row.id)
            if earlier and (given.is_looked_up or earlier[0] >= first):
                if self.load(self.members[earlier[0]]).text == row.text:
                    continue
                row = self._clash(place, row)
            if row.fault and self._options.on_error == "fail":
                raise InputError(f"{row.fault}. With --on-error skip, the other documents are used")
            if row.fault and given.is_looked_up:
                _log.warning("%s. The pairs that name it will be rejected.", row.fault)
            else:
                number = len(self) if row.fault else None
                self.add(
                    Member(row.id, named, Document(row.text), None, row.fault, number), len(as_text(row.text))
                )

    def _clash(self, place: Place, row: TableRow) -> TableRow:
        cause = f"{place.location}: two different documents have the id {row.id[:80]!r}"
        if self._given.is_looked_up:
            raise InputError(
                f"{cause}; if each side has ids of its own, give --source-docs and --target-docs"
            )
        return row._replace(id=f"{row.id} (row {row.number + 1})", fault=f"{cause}; give each its own")

    def _read_file(self, location: str) -> Document:
        return Document(*self._reader.read(location))

    def _anchored(self, location: str) -> str:
        if isinstance(location, NamedTable):
            return location
        return locations.join(self._given.base or ("." if location == locations.STDIN else ""), location)


def weighted_size(name: str, size: int) -> int:
    """The bytes of plain text that would take about as long as this file."""
    return size * _EXTRACTION_WEIGHT if kind_of(name) else size
