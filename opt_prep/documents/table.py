"""The table of `--docs`. Its texts wait in a temporary file, so memory holds only an index of the ids."""

import functools
import logging
import pickle
import threading
from collections.abc import Iterable, Sequence

from opt_prep.core import arrays
from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError
from opt_prep.core.options import Paths, listed
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.store import Document, DocumentStore, as_documents
from opt_prep.formats import values
from opt_prep.formats.chunks import START
from opt_prep.formats.columns import ColumnNames
from opt_prep.formats.detection import open_table
from opt_prep.formats.table import ColumnRequest, RawRows
from opt_prep.storage.content import FileContent, read
from opt_prep.storage.temporary import SpillFile

_log = logging.getLogger(__name__)
_IDS = ("id", "doc_id", "document_id", "paper_id")
_TEXTS = ("text", "sentences", "content", "contents", "body", "document", "doc", "abstract")
_OWN_IDS = "; if each side has ids of its own, give --source-docs and --target-docs"
_MEMORY_BYTES = 4 << 20
_opening = threading.Lock()


class DocumentTable(DocumentStore):
    """The rows of one or more tables with an id column and a text column."""

    def __init__(self, tables: tuple[str, ...], fingerprint: tuple[str, ...], options: ReadOptions) -> None:
        self._tables, self._fingerprint, self._options = tables, fingerprint, options
        self._places: dict[str, tuple[int, int]] = {}
        self._file, self._lock = SpillFile(_MEMORY_BYTES), threading.Lock()
        for location in tables:
            self._load(location)

    def names(self) -> list[str]:
        return list(self._places)

    def fingerprint(self, names: Iterable[str]) -> str:
        return digest(self._fingerprint)

    def get(self, name: str) -> Document:
        if (place := self._places.get(name) or self._places.get(name.strip())) is None:
            raise InputError(f"no document of {' or '.join(self._tables)} has the id {name[:80]!r}")
        with self._lock:
            self._file.seek(place[0])
            stored = read(self._file, place[1])
        return pickle.loads(stored)

    def size(self, name: str) -> int:
        return self._places.get(name, (0, 0))[1]

    def _load(self, location: str) -> None:
        content = FileContent(location)
        table = open_table(content, self._options, _is_header)
        columns = table.columns()
        id_name, text_name = columns.find(*_IDS), columns.find(*_TEXTS)
        if id_name is None or text_name is None:
            raise InputError(f"{content.label}: --docs needs the columns 'id' and 'text'. {columns.listed()}")
        _log.info("%s: %s", content.label, "; ".join([*table.notes, f"id {id_name!r}, text {text_name!r}"]))
        request = ColumnRequest((id_name, text_name), (text_name,))
        for chunk in table.skim(request, START):
            rows = table.parse(chunk, request)
            self._add(rows, id_name, text_name, location)
            for row, cause in sorted(rows.faults.items()):
                message = f"{content.label}, row {chunk.first + row + 1}: {cause}"
                if self._options.on_error == "fail":
                    raise InputError(message)
                _log.warning("%s. The pairs that name it will be rejected.", message)

    def _add(self, rows: RawRows, id_name: str, text_name: str, location: str) -> None:
        ids = values.as_text(rows.columns[id_name], id_name, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(ids), f"{id_name!r} is missing")
        documents = as_documents(rows.columns[text_name])
        lists = as_documents(rows.lists[text_name]) if text_name in rows.lists else [None] * rows.count
        for row, name in enumerate(ids.to_pylist()):
            document = documents[row] if lists[row] is None else lists[row]
            if row in rows.faults:
                continue
            if name not in self._places:
                self._places[name] = self._file.seek(0, 2), self._file.write(pickle.dumps(document))
            elif self.get(name) != document:
                raise InputError(f"{location}: two different documents have the id {name[:80]!r}{_OWN_IDS}")


def open_documents(tables: Paths, options: ReadOptions) -> DocumentTable:
    """A process reads each side's tables once for all of its inputs."""
    fingerprints = tuple(FileContent(location).fingerprint() for location in listed(tables))
    if None in fingerprints:
        raise InputError("--docs cannot be a pipe; save the table to a file first")
    # The other options describe the table of pairs.
    shared = {
        name: getattr(options, name) for name in ("encoding", "on_error", "max_record_mb", "max_json_depth")
    }
    with _opening:
        return _open(tuple(listed(tables)), fingerprints, ReadOptions(**shared))


_open = functools.lru_cache(maxsize=2)(DocumentTable)


def holds_documents(location: str, options: ReadOptions) -> bool:
    """Whether a table has the columns of `--docs`."""
    try:
        return _is_header(open_table(FileContent(location), options, _is_header).names)
    except InputError:
        return False


def _is_header(names: Sequence[str]) -> bool:
    columns = ColumnNames([name for name in names if len(name) < 200])
    return any(map(columns.has, _IDS)) and any(map(columns.has, _TEXTS))
