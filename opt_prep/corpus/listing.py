"""From what a user names to documents: the files of folders and globs, and the rows of tables."""

import collections
import contextlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.document import Text, as_texts
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES, UNREAD_SUFFIXES
from opt_prep.corpus.in_memory import NamedTable
from opt_prep.corpus.index import is_index
from opt_prep.corpus.reading import is_archive, members, outermost
from opt_prep.files import access, locations, values
from opt_prep.files.arrow_tables import MemoryTable
from opt_prep.files.backends import Entry
from opt_prep.files.content import FileContent
from opt_prep.files.formats import format_named_by, open_table
from opt_prep.files.table import START, ColumnNames, ColumnRequest, HeaderTest, RawRows, Table

_log = logging.getLogger(__name__)
_TAKEN_SUFFIXES = (*DOCUMENT_SUFFIXES, *UNREAD_SUFFIXES, ".zip", "")
# What Hugging Face's libraries keep beside the data.
METADATA = ("dataset_dict.json", "dataset_info.json", "dataset_infos.json", "state.json")
# Files that say what a folder of data is.
_DESCRIPTIONS = ("readme", "license", "licence", "copying", "notice", "citation", "changelog")
_SAMPLED_ROWS = 100
IDS = ("id", "doc_id", "document_id", "paper_id")
TEXTS = ("text", "sentences", "content", "contents", "body", "document", "doc", "abstract")


class Place(NamedTuple):
    """A document file, a table, or the folder of an index, with the name that the user reached it by."""

    location: str
    entry: Entry | None
    collection: str


class TableRow(NamedTuple):
    number: int
    id: str
    text: Text
    fault: str | None = None


def places_of(given: Sequence[str], options: ReadOptions, every_table: bool) -> Iterator[Place]:
    """Each once. Two names of one file have one size and time, so only such files are asked who they are."""
    found = [Place(*each, location) for location in given for each in _expand(location, options, every_table)]
    seen, alike = set(), collections.Counter(each.entry for each in found)
    for place in found:
        if (
            identity := (alike[place.entry] > 1 and access.identity(place.location)) or place.location
        ) in seen:
            _log.warning("%s is given twice, and is read once", place.location)
        else:
            seen.add(identity)
            yield place


def is_description(location: str) -> bool:
    return locations.base_name(location).lower().partition(".")[0] in _DESCRIPTIONS


def is_table(place: Place, options: ReadOptions) -> bool:
    is_named_alone = place.location == place.collection and not (place.entry and place.entry.is_folder)
    is_told = options.input_format and is_named_alone
    return bool(is_told or isinstance(place.location, NamedTable) or format_named_by(place.location))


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


def table_rows(location: str, label: str, options: ReadOptions) -> Iterator[TableRow]:
    table = open_documents_table(location, options, _has_ids_and_texts)
    try:
        id_name, text_name = _id_and_text_columns(table.columns())
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    _log.info("%s: %s", label, "; ".join([*table.notes, f"id {id_name!r}, text {text_name!r}"]))
    request = ColumnRequest((id_name, text_name), documents=(text_name,))
    for chunk in table.skim(request, START):
        raw = table.parse(chunk, request)
        ids = values.as_text(raw.columns[id_name], id_name, raw.faults, empty_is_null=True).to_pylist()
        for row, (given_id, text) in enumerate(zip(ids, _cells(raw, text_name), strict=True), chunk.first):
            fault = raw.faults.get(row - chunk.first)
            if given_id is None:
                fault = fault or f"{id_name!r} is missing"
            name = given_id or f"{locations.base_name(label)}:{row + 1}"
            if fault:
                yield TableRow(row, name, b"", f"{label}, row {row + 1}: {fault}")
            else:
                yield TableRow(row, name, text)


def _has_ids_and_texts(names: Sequence[str]) -> bool:
    columns = ColumnNames([name for name in names if len(name) < 200])
    return any(map(columns.has, TEXTS)) and any(map(columns.has, IDS))


def _id_and_text_columns(columns: ColumnNames) -> tuple[str, str]:
    id_name = columns.find(*IDS)
    text_name = columns.find(*TEXTS)
    if not (id_name and text_name):
        raise InputError(f"a table of documents needs the columns 'id' and 'text'. {columns.listed()}")
    return id_name, text_name


def _cells(raw: RawRows, name: str) -> list[Any]:
    texts = as_texts(raw.columns[name])
    lists = as_texts(raw.lists[name]) if name in raw.lists else [None] * raw.count
    return [text if sentences is None else sentences for text, sentences in zip(texts, lists, strict=True)]


def holds_documents(location: str, options: ReadOptions) -> bool:
    """Whether a table has columns of ids and texts."""
    try:
        return _has_ids_and_texts(open_documents_table(location, options, _has_ids_and_texts).names)
    except InputError:
        return False


def _expand(location: str, options: ReadOptions, every_table: bool) -> list[tuple[str, Entry | None]]:
    """A file that is named by itself is always taken. Of a folder or glob, only the documents are."""
    if locations.is_web(location) or isinstance(location, NamedTable):
        return [(location, None)]
    if (entry := access.look_up(location)) and (
        is_index(location) if entry.is_folder else not is_archive(location)
    ):
        return [(location, entry)]
    matches = {location: entry} if entry else access.look_up_many(access.expand(location))
    if not matches:
        raise InputError(f"{location} does not exist; check the path")
    found: list[tuple[str, Entry | None]] = []
    for match, at in matches.items():
        inside = access.walk(match) if at and at.is_folder else None
        for each in (
            [(locations.join(match, name), each) for name, each in inside] if inside else [(match, at)]
        ):
            found += _unpacked(*each, options.max_record_mb)
    taken = [each for each in found if locations.suffix_of(each[0]) in _TAKEN_SUFFIXES]
    tables = {
        path: entry
        for path, entry in found
        if format_named_by(path) and locations.base_name(path) not in METADATA
    }
    document_files = [path for path, _ in taken]
    chosen = tables if every_table else _tables_of_documents(list(tables), document_files, options)
    taken += [(path, tables[path]) for path in chosen]
    if others := collections.Counter(locations.suffix_of(each) for each, _ in set(found) - set(taken)):
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(others.items()))
        _log.info("%s: passed over files that are not documents (%s)", location, listed)
    if not taken:
        raise InputError(f"{location} holds no documents ({', '.join(DOCUMENT_SUFFIXES)})")
    return taken


def _tables_of_documents(tables: list[str], document_files: list[str], options: ReadOptions) -> list[str]:
    """Of a folder's tables, which may as well hold marks, pairs or results."""
    names = {locations.base_name(path) for path in document_files}
    names = {name for name in names if not is_description(name)}
    chosen = [table for table in tables if holds_documents(table, options)]
    if names:
        return [table for table in chosen if not _is_extract_of(names, table, options)]
    # Only the tables can be meant. Reading one that will not do says what it lacks.
    suffixes = {locations.suffix_of(table) for table in chosen or tables}
    return [table for table in tables if locations.suffix_of(table) in suffixes]


def _is_extract_of(file_names: set[str], table: str, options: ReadOptions) -> bool:
    """What `extract` wrote beside its files would make each of them a copy of itself."""
    rows = itertools.islice(table_rows(table, table, options), _SAMPLED_ROWS)
    return any(locations.base_name(row.id) in file_names for row in rows)


def _unpacked(location: str, entry: Entry | None, limit_mb: int) -> list[tuple[str, Entry | None]]:
    """An archive that cannot be listed stays a file, which is refused when its turn comes."""
    with contextlib.suppress(InputError):
        if is_archive(location):
            return [inner for each in members(location, limit_mb) for inner in _unpacked(*each, limit_mb)]
    return [(location, entry)]
