"""From the files, folders, globs, tables and indexes that a user names to a `Corpus` of their documents."""

import collections
import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from opt_prep.base.errors import InputError
from opt_prep.base.messages import without_password
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.document import UNREAD, Document, Text, as_texts
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES, PLAIN_SUFFIXES, UNREAD_SUFFIXES
from opt_prep.corpus.in_memory import NamedTable
from opt_prep.corpus.index import KeptIndex, is_index, real_path
from opt_prep.corpus.reading import (
    DocumentReader,
    anchored_at,
    fetch_columns,
    fingerprint_files,
    is_archive,
    members,
    outermost,
    weighted_size,
)
from opt_prep.files import access, locations, values
from opt_prep.files.arrow_tables import MemoryTable
from opt_prep.files.backends import Entry
from opt_prep.files.content import FileContent
from opt_prep.files.formats import format_named_by, open_table
from opt_prep.files.table import START, ColumnNames, ColumnRequest, Faults, HeaderTest, RawRows, Table

# The usual names of a table's columns.
IDS = ("id", "doc_id", "document_id", "paper_id")
TEXTS = ("text", "sentences", "content", "contents", "body", "document", "doc", "abstract")
# What Hugging Face's libraries keep beside the data.
METADATA = ("dataset_dict.json", "dataset_info.json", "dataset_infos.json", "state.json")
# Files that say what a folder of data is.
_DESCRIPTIONS = ("readme", "license", "licence", "copying", "notice", "citation", "changelog")
_TAKEN_SUFFIXES = (*DOCUMENT_SUFFIXES, *UNREAD_SUFFIXES, ".zip", "")
_SAMPLED_ROWS = 100
_LONGEST_COLUMN_NAME = 200
_SHOWN_ID_CHARACTERS = 80
_log = logging.getLogger(__name__)


class Place(NamedTuple):
    """A document file, a table, or the folder of an index. The user reached it by the name `collection`."""

    location: str
    # None for what has no size or time: a page on the web, or a table in memory.
    entry: Entry | None
    collection: str

    @property
    def is_index(self) -> bool:
        return bool(self.entry and self.entry.is_folder)

    @property
    def is_plain(self) -> bool:
        """Whether its text needs neither a download nor extraction."""
        return locations.suffix_of(self.location) in PLAIN_SUFFIXES and not locations.is_remote(self.location)

    @property
    def size(self) -> int:
        return weighted_size(self.location, (self.entry and self.entry.size) or 0)


def open_corpus(given: Sequence[str], options: ReadOptions) -> Corpus:
    """The documents of these files, folders, globs, tables and indexes."""
    return list_inputs(given, options).read()


def list_inputs(given: Sequence[str], options: ReadOptions) -> "DocumentInputs":
    return inputs_at(list(list_given(given, options, every_table=False)), options)


def inputs_at(places: Sequence[Place], options: ReadOptions) -> "DocumentInputs":
    return DocumentInputs(
        files=[place for place in places if not is_table(place, options)],
        tables=[place for place in places if is_table(place, options)],
        options=options,
    )


@dataclass(frozen=True)
class DocumentInputs:
    """Where some documents lie. Indexes count among the `files`."""

    files: Sequence[Place]
    tables: Sequence[Place]
    options: ReadOptions
    # Whether pairs name the documents by id, so that an id must mean one document in all the tables.
    is_looked_up: bool = False
    # The folder from which relative paths start, unless that is the working directory.
    base: str = ""

    def __getstate__(self) -> dict[str, Any]:
        """Another process has its own working directory."""
        return vars(self) | {"base": locations.anchored(self.base)}

    def read(self) -> Corpus:
        """Tables are read at once, and each file when its text is asked for."""
        corpus = Corpus(make_again=self.read)
        corpus.locations = list(self.locations())
        corpus.is_plain = all(place.is_plain for place in self.files)
        filler = _CorpusFiller(self)
        for place in self.files:
            if place.is_index:
                filler.add_index(corpus, place)
            else:
                filler.add_file(corpus, place)
        for place in self.tables:
            filler.add_table(corpus, place)
        return corpus

    def locations(self) -> Iterator[str]:
        """Every file, archive, table and index that is read."""
        return (outermost(place.location) for place in (*self.files, *self.tables))

    def table_files(self) -> list[str]:
        return [place.location for place in self.tables if not isinstance(place.location, NamedTable)]

    def fingerprint(self) -> str:
        """It changes when a document does."""
        on_the_web = [place.location for place in self.files if not place.entry]
        entries = access.look_up_many(on_the_web, self.options.max_record_mb << 20)
        files = [(location, entries[location]) for location in on_the_web]
        files += [(place.location, place.entry) for place in self.files]
        tables = [(location, table_content(location).fingerprint()) for location in self.table_files()]
        tables += [(place.location, None) for place in self.tables if isinstance(place.location, NamedTable)]
        return fingerprint_files(files, tables)


class DocumentTables:
    """Tables whose documents some pairs name by id. `DocumentFolder` does the same for paths."""

    def __init__(self, tables: Sequence[str], options: ReadOptions) -> None:
        places = [Place(location, None, location) for location in tables]
        self._names = " or ".join(tables)
        self._corpus = DocumentInputs((), places, options, is_looked_up=True).read()

    def get(self, name: str) -> Text:
        document = next(self._corpus.versions(name), None)
        if document is None:
            raise InputError(f"no document of {self._names} has the id {name[:_SHOWN_ID_CHARACTERS]!r}")
        return document.text

    def fetch(self, names: Sequence[str | None], faults: Faults) -> tuple[pa.Array, pa.Array | None]:
        return fetch_columns(self.get, names, faults)

    def size(self, name: str) -> int:
        """The bytes of this document, or 0 if it is not there."""
        numbers = self._corpus.numbers_of(name)
        return self._corpus.sizes[numbers[0]] if numbers else 0


def list_given(given: Sequence[str], options: ReadOptions, every_table: bool) -> Iterator[Place]:
    """What these names mean, each once. `every_table` takes also tables that lack ids or texts."""
    places = [
        Place(location, entry, name)
        for name in given
        for location, entry in _expand(name, options, every_table)
    ]
    # Two names of one file have one size and time, so only files that agree in those are asked who they are.
    files_with_entry = collections.Counter(place.entry for place in places)
    seen = set()
    for place in places:
        may_be_twice = files_with_entry[place.entry] > 1
        identity = (may_be_twice and access.identity(place.location)) or place.location
        if identity in seen:
            _log.warning("%s is given twice, and is read once", place.location)
        else:
            seen.add(identity)
            yield place


def is_description(location: str) -> bool:
    return locations.base_name(location).lower().partition(".")[0] in _DESCRIPTIONS


def is_table(place: Place, options: ReadOptions) -> bool:
    is_named_alone = place.location == place.collection and not place.is_index
    if options.input_format and is_named_alone:
        return True
    return isinstance(place.location, NamedTable) or bool(format_named_by(place.location))


def holds_documents(location: str, options: ReadOptions) -> bool:
    """Whether a table has columns of ids and texts."""
    try:
        return _has_ids_and_texts(open_documents_table(location, options, _has_ids_and_texts).names)
    except InputError:
        return False


def open_documents_table(location: str, options: ReadOptions, is_header: HeaderTest) -> Table:
    if isinstance(location, NamedTable):
        return MemoryTable(location.table, options)
    return open_table(table_content(location), options, is_header)


def table_content(location: str) -> FileContent:
    if not locations.is_web(location) and outermost(location) != location:
        raise InputError(f"{location} is a table inside a zip archive; unpack the archive first")
    content = FileContent(location)
    if content.is_pipe:
        raise InputError("a table of documents cannot be a pipe; save it to a file first")
    return content


def refusal_of(fault: str) -> InputError:
    return InputError(f"{fault}. With --on-error skip, the other documents are used")


class _CorpusFiller:
    """Adds the documents of each kind of place to a corpus, and later reads those that are files."""

    def __init__(self, inputs: DocumentInputs) -> None:
        self._inputs = inputs
        self._reader = DocumentReader(inputs.options)
        # The files of one folder follow each other, and share the search for its real path.
        self._real_path = functools.lru_cache(1)(real_path)

    def add_file(self, corpus: Corpus, place: Place) -> None:
        document = self._describe(Document(locations.as_unicode(place.location)), place)
        is_named_alone = place.location == place.collection
        if not is_named_alone and locations.suffix_of(place.location) in UNREAD_SUFFIXES:
            _log.warning("%s %s", document.id, UNREAD)
            corpus.add(document._replace(notes=(UNREAD,)))
        else:
            version = f"{place.entry.size} {place.entry.version}" if place.entry else ""
            document = document._replace(version=version, location=self._anchored(place))
            corpus.add(document, self._read_file, place.size)

    def add_index(self, corpus: Corpus, place: Place) -> None:
        index = self._describe(Document(""), place)
        for segment in KeptIndex(self._anchored(place)).segments():
            reader = None
            for position, document in enumerate(segment.documents()):
                if not document.id or document.fault:
                    # The numbers of the following documents no longer run parallel to their positions.
                    reader = None
                    continue
                reader = reader or segment.reader(len(corpus) - position)
                corpus.add(
                    document._replace(version="", origin=index.origin, collection=index.collection), reader
                )

    def add_table(self, corpus: Corpus, place: Place) -> None:
        is_looked_up = self._inputs.is_looked_up
        table = self._describe(Document(""), place)
        first = len(corpus)
        rows = _table_rows(self._anchored(place), place.location, self._inputs.options)
        for row, document in enumerate(rows, 1):
            namesakes = [] if document.fault else corpus.numbers_of(document.id)
            if namesakes and (is_looked_up or namesakes[0] >= first):
                if corpus.text(namesakes[0]) == document.text:
                    continue
                document = self._with_clashing_id(document, place, row)
            if not document.fault:
                corpus.add(document._replace(origin=table.origin, collection=table.collection))
            elif self._inputs.options.on_error == "fail":
                raise refusal_of(document.fault)
            elif is_looked_up:
                _log.warning("%s. The pairs that name it will be rejected.", document.fault)
            else:
                # Its id may be that of another row, so its number must tell its place.
                origin = f"{table.origin}#{len(corpus)}"
                corpus.add(document._replace(origin=origin, collection=table.collection))

    def _with_clashing_id(self, document: Document, table: Place, row: int) -> Document:
        shown_id = document.id[:_SHOWN_ID_CHARACTERS]
        cause = f"{table.location}: two different documents have the id {shown_id!r}"
        if self._inputs.is_looked_up:
            raise InputError(
                f"{cause}; if each side has ids of its own, give --source-docs and --target-docs"
            )
        return Document(f"{document.id} (row {row})", fault=f"{cause}; give each its own")

    def _read_file(self, number: int, document: Document) -> Document:
        try:
            extracted = self._reader.read(document.location)
        except InputError as error:
            return document._replace(fault=str(error))
        return document._replace(
            text=extracted.text, page_starts=extracted.page_starts, notes=extracted.notes
        )

    def _describe(self, document: Document, place: Place) -> Document:
        # A `NamedTable` that is not made a plain string would take its whole table along into each row.
        collection = without_password(str(place.collection))
        return document._replace(origin=self._origin(place), collection=collection)

    def _origin(self, place: Place) -> str:
        if isinstance(place.location, NamedTable):
            return str(place.location)
        location = self._anchored(place)
        if place.location == place.collection or locations.is_remote(location) or os.path.islink(location):
            return real_path(location)
        folder, name = os.path.split(location)
        return os.path.join(self._real_path(folder), name)

    def _anchored(self, place: Place) -> str:
        if isinstance(place.location, NamedTable):
            return place.location
        return anchored_at(self._inputs.base, place.location)


def _table_rows(location: str, label: str, options: ReadOptions) -> Iterator[Document]:
    """One document for each row, with its text or its fault. Messages call the table `label`."""
    table = open_documents_table(location, options, _has_ids_and_texts)
    try:
        id_column, text_column = _id_and_text_columns(table.columns())
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    _log.info("%s: %s", label, "; ".join([*table.notes, f"id {id_column!r}, text {text_column!r}"]))
    request = ColumnRequest((id_column, text_column), documents=(text_column,))
    for chunk in table.find_chunks(request, START):
        rows = table.parse(chunk, request)
        ids = values.as_text(rows.columns[id_column], id_column, rows.faults, empty_is_null=True).to_pylist()
        texts = _texts_in(rows, text_column)
        for position, (given_id, text) in enumerate(zip(ids, texts, strict=True)):
            row = chunk.first + position + 1
            fault = rows.faults.get(position)
            if given_id is None:
                fault = fault or f"{id_column!r} is missing"
            name = given_id or f"{locations.base_name(label)}:{row}"
            if fault:
                yield Document(name, fault=f"{label}, row {row}: {fault}")
            else:
                yield Document(name, text=text)


def _has_ids_and_texts(names: Sequence[str]) -> bool:
    columns = ColumnNames([name for name in names if len(name) < _LONGEST_COLUMN_NAME])
    return any(map(columns.has, TEXTS)) and any(map(columns.has, IDS))


def _id_and_text_columns(columns: ColumnNames) -> tuple[str, str]:
    id_column = columns.find(*IDS)
    text_column = columns.find(*TEXTS)
    if not (id_column and text_column):
        raise InputError(f"a table of documents needs the columns 'id' and 'text'. {columns.listed()}")
    return id_column, text_column


def _texts_in(rows: RawRows, column: str) -> list[Any]:
    texts = as_texts(rows.columns[column])
    if column not in rows.lists:
        return texts
    lists = as_texts(rows.lists[column])
    return [text if sentences is None else sentences for text, sentences in zip(texts, lists, strict=True)]


def _expand(name: str, options: ReadOptions, every_table: bool) -> list[tuple[str, Entry | None]]:
    """A file that is named by itself is always taken. Of a folder, archive or glob, only documents are."""
    if locations.is_web(name) or isinstance(name, NamedTable):
        return [(name, None)]
    entry = access.look_up(name)
    if entry:
        stands_alone = is_index(name) if entry.is_folder else not is_archive(name)
        if stands_alone:
            return [(name, entry)]
    matches = {name: entry} if entry else access.look_up_many(access.expand(name))
    if not matches:
        raise InputError(f"{name} does not exist; check the path")
    files = []
    for match, match_entry in matches.items():
        files += _files_in(match, match_entry, options.max_record_mb)
    return _documents_among(files, name, options, every_table)


def _files_in(location: str, entry: Entry | None, limit_mb: int) -> list[tuple[str, Entry | None]]:
    """The files of a folder at any depth, or the file itself, with the members in place of each archive."""
    if not (entry and entry.is_folder):
        return _unpacked(location, entry, limit_mb)
    files = []
    for name, file_entry in access.walk(location):
        files += _unpacked(locations.join(location, name), file_entry, limit_mb)
    return files


def _unpacked(location: str, entry: Entry | None, limit_mb: int) -> list[tuple[str, Entry | None]]:
    # An archive that cannot be listed stays a file, which is refused when its turn comes.
    with contextlib.suppress(InputError):
        if is_archive(location):
            files = []
            for member, member_entry in members(location, limit_mb):
                files += _unpacked(member, member_entry, limit_mb)
            return files
    return [(location, entry)]


def _documents_among(
    files: list[tuple[str, Entry | None]], name: str, options: ReadOptions, every_table: bool
) -> list[tuple[str, Entry | None]]:
    """The document files, and then the tables of documents, among the files that `name` stands for."""
    taken = [(path, entry) for path, entry in files if locations.suffix_of(path) in _TAKEN_SUFFIXES]
    tables = {
        path: entry
        for path, entry in files
        if format_named_by(path) and locations.base_name(path) not in METADATA
    }
    chosen = list(tables)
    if not every_table:
        chosen = _tables_of_documents(chosen, [path for path, _ in taken], options)
    taken += [(path, tables[path]) for path in chosen]
    passed_over = collections.Counter(locations.suffix_of(path) for path, _ in set(files) - set(taken))
    if passed_over:
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(passed_over.items()))
        _log.info("%s: passed over files that are not documents (%s)", name, counts)
    if not taken:
        raise InputError(f"{name} holds no documents ({', '.join(DOCUMENT_SUFFIXES)})")
    return taken


def _tables_of_documents(tables: list[str], document_files: list[str], options: ReadOptions) -> list[str]:
    """Chooses among a folder's tables, which may as well hold marks, pairs or results."""
    file_names = {locations.base_name(path) for path in document_files if not is_description(path)}
    chosen = [table for table in tables if holds_documents(table, options)]
    if file_names:
        return [table for table in chosen if not _is_extract_of(file_names, table, options)]
    # Only the tables can be meant. Reading one that will not do says what it lacks.
    suffixes = {locations.suffix_of(table) for table in chosen or tables}
    return [table for table in tables if locations.suffix_of(table) in suffixes]


def _is_extract_of(file_names: set[str], table: str, options: ReadOptions) -> bool:
    """What `extract` wrote beside its files would make each of them a copy of itself."""
    rows = itertools.islice(_table_rows(table, table, options), _SAMPLED_ROWS)
    return any(locations.base_name(row.id) in file_names for row in rows)
