"""The files that `clean` is given, and the text of each of their documents.

Unlike a `Corpus`, which reads its tables whole and in one thread, it reads them by chunks on all cores and
ranks. A table needs no ids here, and a row's text may come from several columns or from a chat.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.document import UNREAD
from opt_prep.corpus.extraction.kinds import PLAIN_SUFFIXES, UNREAD_SUFFIXES
from opt_prep.corpus.in_memory import NamedTable
from opt_prep.corpus.listing import (
    IDS,
    TEXTS,
    Place,
    inputs_at,
    is_table,
    list_given,
    open_documents_table,
)
from opt_prep.corpus.reading import DocumentReader, read_member
from opt_prep.files import access, locations
from opt_prep.files.grid import any_columns
from opt_prep.files.table import START, Chunk, ColumnNames, ColumnRequest, Table
from opt_prep.files.values import FieldPath, field_path, missing_document, not_a_document, spell, texts_in

_log = logging.getLogger(__name__)
_TEXT_COLUMNS = (*TEXTS, "messages", "conversations", "conversation")
# It stands between the columns of a row, and between the turns of a chat.
FIELD_END = "\n\x1e\n"
_MOST_ROWS = 1 << 15


class CorpusFile(NamedTuple):
    """A document file or a table."""

    location: str
    # Its path as the user spelled it.
    label: str
    # Its path in kept/ and removed/.
    name: str
    size: int
    is_table: bool


class CorpusDocument(NamedTuple):
    id: str
    text: bytes
    # Why it could not be read at all.
    fault: str | None = None
    # For a file whose text is not all that it holds, such as a scan: a hash of its bytes.
    unread: str | None = None


def list_corpus(places: Sequence[Place], reading: ReadOptions) -> list[CorpusFile]:
    if not places:
        raise UsageError("give at least one document, folder or table of documents")
    names = _output_names(places)
    if len(set(names)) < len(names):
        raise UsageError("two inputs would have one name in --out; clean them into two folders")
    corpus = []
    for place, name in zip(places, names, strict=True):
        if place.is_index:
            raise UsageError(f"{place.location} is an index; give it as --against")
        is_in_memory = isinstance(place.location, NamedTable)
        corpus.append(
            CorpusFile(
                location=place.location if is_in_memory else locations.anchored(place.location),
                label=locations.as_unicode(str(place.location)),
                name=name,
                size=place.size,
                is_table=is_table(place, reading),
            )
        )
    return corpus


def list_places(given: Sequence[str], reading: ReadOptions) -> list[Place]:
    return list(list_given(given, reading, every_table=True))


def fingerprint_of(places: Sequence[Place], reading: ReadOptions) -> str:
    """Changes when a file does, or the text that would be extracted from it."""
    return inputs_at(places, reading).fingerprint()


def needs_extractor(places: Sequence[Place], reading: ReadOptions) -> bool:
    documents = (place for place in places if not is_table(place, reading))
    return any(locations.suffix_of(place.location) not in PLAIN_SUFFIXES for place in documents)


def open_with_columns(
    location: str, reading: ReadOptions, named: Sequence[str], usual: Sequence[str]
) -> Table:
    """Opens a table whose header row has all the `named` columns or, if none is named, a `usual` one."""

    def is_header(cells: Sequence[str]) -> bool:
        columns = ColumnNames(cells)
        if named:
            return all(columns.has(name) or columns.has(name.partition(".")[0]) for name in named)
        return any(map(columns.has, usual))

    has_names = not any(map(str.isdecimal, named)) if named else bool(usual)
    return open_documents_table(location, reading, is_header if has_names else any_columns)


class CorpusTable:
    """A table whose rows are documents. Threads may read its chunks at once."""

    def __init__(self, file: CorpusFile, reading: ReadOptions, text_columns: Sequence[str]) -> None:
        self.table = open_with_columns(file.location, reading, text_columns, _TEXT_COLUMNS)
        self._label = file.label
        try:
            self._id_column = self.table.columns().find(*IDS)
            self._fields = self._find_fields(text_columns)
        except InputError as error:
            # An empty shard has no columns.
            if next(self.table.find_chunks(ColumnRequest(tuple(self.table.names)), START), None):
                raise InputError(f"{file.label}: {error}") from None
            self._id_column = None
            self._fields = []
        names = [self._id_column, *(field.column for field in self._fields)]
        self._request = ColumnRequest(tuple(dict.fromkeys(filter(None, names))))

    def say_what_is_read(self) -> None:
        if not self._fields:
            return
        columns = [f"id {self._id_column!r}"] if self._id_column else []
        columns.append(f"text {', '.join(repr(field.name()) for field in self._fields)}")
        _log.info("%s: %s", self._label, "; ".join([*self.table.notes, ", ".join(columns)]))

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self.table.find_chunks(self._request, START):
            yield from chunk.cut(_MOST_ROWS)

    def documents(self, chunk: Chunk) -> list[CorpusDocument]:
        columns, faults = self.table.cells(chunk, self._request)
        ids = columns[self._id_column] if self._id_column else [None] * chunk.count
        values = [map(field.inside, columns[field.column]) for field in self._fields]
        base_name = locations.base_name(self._label)
        documents = []
        for row, (given_id, *cells) in enumerate(zip(ids, *values, strict=True)):
            number = chunk.first + row + 1
            name = spell(given_id) or f"{base_name}:{number}"
            document = (
                CorpusDocument(name, b"", faults[row]) if row in faults else self._read_row(name, cells)
            )
            if document.fault:
                document = document._replace(fault=f"{self._label}, row {number}: {document.fault}")
            documents.append(document)
        return documents

    def _find_fields(self, text_columns: Sequence[str]) -> list[FieldPath]:
        columns = self.table.columns()
        if text_columns:
            return [field_path(columns, name, "--text-col") for name in text_columns]
        usual = columns.find(*_TEXT_COLUMNS)
        if usual:
            return [FieldPath(usual)]
        raise InputError(
            f"a table of documents needs a column of text; name it with --text-col. {columns.listed()}"
        )

    def _read_row(self, name: str, cells: list[Any]) -> CorpusDocument:
        if all(cell is None for cell in cells):
            return CorpusDocument(name, b"", missing_document(self._fields[0].name()))
        if not any(isinstance(cell, str | bytes | list | dict) for cell in cells):
            return CorpusDocument(name, b"", not_a_document(self._fields[0].name()))
        try:
            return CorpusDocument(name, _joined_fields(cells).encode())
        except (InputError, UnicodeError) as error:
            return CorpusDocument(name, b"", str(error))


def read_file(file: CorpusFile, reader: DocumentReader, reading: ReadOptions) -> CorpusDocument:
    suffix = locations.suffix_of(file.location)
    try:
        if suffix in UNREAD_SUFFIXES:
            _log.warning("%s %s", file.label, UNREAD)
            return CorpusDocument(file.label, b"", unread=digest([file_bytes(file, reading)]))
        extracted = reader.read(file.location)
        is_without_text = suffix not in PLAIN_SUFFIXES and not extracted.text.strip()
        if is_without_text and not extracted.notes:
            _log.warning("%s has no text", file.label)
        if extracted.notes or is_without_text:
            return CorpusDocument(file.label, extracted.text, unread=digest([file_bytes(file, reading)]))
    except InputError as error:
        return CorpusDocument(file.label, b"", str(error).replace(file.location, file.label, 1))
    return CorpusDocument(file.label, extracted.text)


def file_bytes(file: CorpusFile, reading: ReadOptions) -> bytes:
    member = read_member(file.location, reading.max_record_mb)
    return access.read_bytes(file.location) if member is None else member


def _joined_fields(cells: list[Any]) -> str:
    if len(cells) == 1 and isinstance(cells[0], str):
        return cells[0]
    texts = []
    for cell in cells:
        texts += texts_in(cell) or [""]
    return FIELD_END.join(texts)


def _output_names(places: Sequence[Place]) -> list[str]:
    """Each input's path from the folder that holds them all. A table in memory becomes Parquet."""
    stored = [place.location for place in places if not isinstance(place.location, NamedTable)]
    paths = {location: locations.normalised(location) for location in stored}
    shared = locations.shared_folder(list(paths.values()))

    def name_of(location: str) -> str:
        if isinstance(location, NamedTable):
            return f"{location}.parquet"
        return locations.relative(paths[location], shared) if shared else locations.base_name(paths[location])

    return [name_of(place.location) for place in places]
