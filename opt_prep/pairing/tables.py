"""Tables of pairs as inputs: a file in any format, or an Arrow table in memory."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import LoadedPairs
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES
from opt_prep.documents.folder import DocumentFiles
from opt_prep.documents.store import DocumentStore, digest
from opt_prep.documents.table import open_documents
from opt_prep.formats import values
from opt_prep.formats.arrow_tables import MemoryTable
from opt_prep.formats.chunks import START, Chunk, Position
from opt_prep.formats.detection import open_table
from opt_prep.formats.table import ColumnRequest, RawRows, Table
from opt_prep.pairing.batches import to_batches
from opt_prep.pairing.input import PairInput
from opt_prep.pairing.roles import PATHS, TEXTS, ColumnRoles, find_roles, names_documents
from opt_prep.storage import locations
from opt_prep.storage.content import FileContent

_TEXT_FILE = re.compile(r"[^\n]{1,250}\.(txt|md|text)", re.IGNORECASE)


class _PairTable(PairInput):
    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, table: Table, folder: str
    ) -> None:
        """Paths in the table are relative to `folder`."""
        super().__init__(location, name, split, options)
        self._table, self._folder = table, locations.anchored(folder)
        self._docs = options.docs and locations.anchored(os.fspath(options.docs))
        try:
            self._roles = find_roles(table.columns(), options)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        # Other inputs of the run may widen these types.
        self.kept = [self._kept_field(name, column) for name, column in self._roles.kept.items()]

    def kept_fields(self) -> list[pa.Field]:
        return self.kept

    def size(self) -> int | None:
        return self._table.size()

    def skim(self, start: Position) -> Iterator[Chunk]:
        store = self._store()
        for chunk in self._table.skim(self._request(), start):
            if store:
                named = np.array([sum(map(store.size, pair)) for pair in self._references(chunk)], np.int64)
                chunk = replace(chunk, sizes=chunk.sizes + named, documents=store)
            yield chunk

    def load(self, chunk: Chunk) -> LoadedPairs:
        rows = self._table.parse(chunk, self._request())
        roles = _look_up(rows, self._roles, chunk.documents) if chunk.documents else self._roles
        return to_batches(self, chunk.records, rows, roles)

    def _request(self) -> ColumnRequest:
        roles = self._roles
        return ColumnRequest(
            roles.names(), roles.documents if roles.holds == TEXTS else (), roles.documents, roles.id
        )

    def _kept_field(self, name: str, column: str) -> pa.Field:
        if (kind := self._table.column_type(column)) is None:
            listed = self._table.columns().listed()
            raise InputError(f"{self.location}: there is no column {name!r} for --keep. {listed}")
        return pa.field(name, kind)

    def _store(self) -> DocumentStore | None:
        if self._roles.holds == TEXTS:
            return None
        return (
            open_documents(self._docs, self.options)
            if self._docs
            else DocumentFiles(self._folder, self.options)
        )

    def _references(self, chunk: Chunk) -> Iterator[tuple[str, ...]]:
        """The names of the documents of each row that is sound so far."""
        rows = self._table.parse(chunk, self._request())
        columns = [values.as_text(rows.columns[name], name, rows.faults) for name in self._roles.documents]
        for row, pair in enumerate(zip(*(column.to_pylist() for column in columns), strict=True)):
            yield () if row in rows.faults else tuple(filter(None, pair))


class TableInput(_PairTable):
    """An Arrow table in memory. Paths in it are relative to the working directory."""

    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, table: pa.Table
    ) -> None:
        super().__init__(location, name, split, options, MemoryTable(table, options), "")

    def fingerprint(self) -> None:
        return None


class FileInput(_PairTable):
    """A file or pipe in any of the formats. Paths in it are relative to its folder."""

    def __init__(self, location: str, name: str, split: str | None, options: ReadOptions) -> None:
        self._content = content = FileContent(location)
        table = open_table(content, options, functools.partial(names_documents, options=options))
        folder = "" if content.is_pipe else locations.parent(location)
        super().__init__(content.label, name, split, options, table, folder)
        if self._roles.holds == TEXTS and self._names_files():
            self._roles = replace(self._roles, holds=PATHS)

    def skim(self, start: Position) -> Iterator[Chunk]:
        self._content.stop_keeping()
        return super().skim(start)

    def fingerprint(self) -> str | None:
        own = self._content.fingerprint()
        if own is None or self._roles.holds == TEXTS:
            return own
        if self._docs:
            return digest([own, FileContent(self._docs).fingerprint()])
        chunks = self._table.skim(self._request(), START)
        names = (name for chunk in chunks for pair in self._references(chunk) for name in pair)
        return digest([own, DocumentFiles(self._folder, self.options).fingerprint(names)])

    def place(self, record: int) -> str:
        # Finding the line reads the file again, which only the one row that stops a run is worth.
        shown = self._table.locate(record) if self.options.on_error == "fail" else None
        return super().place(record) + (f" ({shown})" if shown else "")

    def notes(self) -> list[str]:
        """What was detected that the user would not take for granted."""
        roles, notes = self._roles, list(self._table.notes_on(self._request()))
        parts = {**dict(zip(SIDES, roles.documents, strict=True)), "label": roles.label, "id": roles.id}
        if renamed := [f"{role} {name!r}" for role, name in parts.items() if name not in (role, None)]:
            notes.append(", ".join(renamed))
        if roles.holds == PATHS:
            notes.append(f"documents are files in {locations.parent(self.location) or '.'}")
        unused = [name for name in self._table.names if name and name not in roles.names()]
        if unused and roles.label not in self._table.names and self.options.label_col is None:
            notes.append(f"no labels (--label-col names their column; not used: {', '.join(unused[:8])})")
        return notes

    def _names_files(self) -> bool:
        """Whether the document columns hold names of text files, whatever those columns are called."""
        cells = self._table.first_row(self._roles.documents)
        names = [
            cell.strip() for cell in cells if isinstance(cell, str) and _TEXT_FILE.fullmatch(cell.strip())
        ]
        store = DocumentFiles(self._folder, self.options)
        return len(names) == 2 and all(
            " " not in name or os.path.isfile(store.location(name)) for name in names
        )


def _look_up(rows: RawRows, roles: ColumnRoles, store: DocumentStore) -> ColumnRoles:
    """Add the named documents to the rows, as columns that no input can have."""
    added, added_ids = (tuple(f"\0{side}{suffix}" for side in SIDES) for suffix in ("", "_id"))
    for name, given, column in zip(roles.documents, roles.document_ids, added, strict=True):
        names = values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(names), f"{name!r} is missing or empty, so it names no document")
        rows.columns[column], lists = store.fetch(names.to_pylist(), rows.faults)
        if lists is not None:
            rows.lists[column] = lists
        if given and rows.columns[given].null_count < rows.count:
            names = values.as_text(rows.columns[given], given, rows.faults, empty_is_null=True).fill_null(
                names
            )
        rows.columns[f"{column}_id"] = names
    return replace(roles, documents=added, document_ids=added_ids)
