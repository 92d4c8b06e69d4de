"""From what a user names to documents: the files of folders and globs, and the rows of tables."""

import collections
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.document import Text, as_texts
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.documents.index import is_index
from opt_prep.formats import values
from opt_prep.formats.chunks import START
from opt_prep.formats.columns import ColumnNames
from opt_prep.formats.detection import format_named_by, open_table
from opt_prep.formats.table import ColumnRequest
from opt_prep.storage import files, locations
from opt_prep.storage.backend import Entry
from opt_prep.storage.content import FileContent

_log = logging.getLogger(__name__)
# Documents too, though none that can be read. They become bad rows, and are not passed over.
_REFUSED_SUFFIXES = (".doc", ".rtf", ".odt")
_TAKEN_SUFFIXES = (*DOCUMENT_SUFFIXES, *_REFUSED_SUFFIXES, "")
_IDS = ("id", "doc_id", "document_id", "paper_id")
_TEXTS = ("text", "sentences", "content", "contents", "body", "document", "doc", "abstract")


class Place(NamedTuple):
    """A document file, a table, or the folder of an index, with the name that the user reached it by."""

    location: str
    entry: Entry | None
    collection: str


def places_of(given: Sequence[str]) -> Iterator[Place]:
    """Each once. Two names of one file have one size and time, so only such files are asked who they are."""
    found = [Place(*each, location) for location in given for each in _expand(location)]
    seen, alike = set(), collections.Counter(each.entry for each in found)
    for place in found:
        if (
            identity := (alike[place.entry] > 1 and files.identity(place.location)) or place.location
        ) in seen:
            _log.warning("%s is given twice, and is read once", place.location)
        else:
            seen.add(identity)
            yield place


def table_rows(location: str, options: ReadOptions) -> Iterator[tuple[str, Text] | InputError]:
    """Each row's id and text, or what is wrong with it."""
    content = FileContent(location)
    table = open_table(content, options, _is_header)
    columns = table.columns()
    id_name, text_name = columns.find(*_IDS), columns.find(*_TEXTS)
    if id_name is None or text_name is None:
        raise InputError(
            f"{content.label}: a table of documents needs the columns 'id' and 'text'. {columns.listed()}"
        )
    _log.info("%s: %s", content.label, "; ".join([*table.notes, f"id {id_name!r}, text {text_name!r}"]))
    request = ColumnRequest((id_name, text_name), (text_name,))
    for chunk in table.skim(request, START):
        rows = table.parse(chunk, request)
        ids = values.as_text(rows.columns[id_name], id_name, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(ids), f"{id_name!r} is missing")
        texts = as_texts(rows.columns[text_name])
        lists = as_texts(rows.lists[text_name]) if text_name in rows.lists else [None] * rows.count
        for row, name in enumerate(ids.to_pylist()):
            if row in rows.faults:
                yield InputError(f"{content.label}, row {chunk.first + row + 1}: {rows.faults[row]}")
            else:
                yield name, texts[row] if lists[row] is None else lists[row]


def holds_documents(location: str, options: ReadOptions) -> bool:
    """Whether a table has columns of ids and texts."""
    try:
        return _is_header(open_table(FileContent(location), options, _is_header).names)
    except InputError:
        return False


def _is_header(names: Sequence[str]) -> bool:
    columns = ColumnNames([name for name in names if len(name) < 200])
    return any(map(columns.has, _IDS)) and any(map(columns.has, _TEXTS))


def _expand(location: str) -> list[tuple[str, Entry | None]]:
    """A file that is named by itself is always taken. Of a folder or glob, only the documents are."""
    if locations.is_web(location):
        return [(location, None)]
    if (entry := files.look_up(location)) and (not entry.is_folder or is_index(location)):
        return [(location, entry)]
    matches = {location: entry} if entry else files.look_up_many(files.expand(location))
    if not matches:
        raise InputError(f"{location} does not exist; check the path")
    found: list[tuple[str, Entry | None]] = []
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
