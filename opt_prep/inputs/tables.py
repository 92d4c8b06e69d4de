"""Tables of pairs as sources: a file in any format, or an Arrow table in memory."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.inputs import files, values
from opt_prep.inputs.arrow_tables import MemoryTable
from opt_prep.inputs.batches import to_batches
from opt_prep.inputs.content import Content
from opt_prep.inputs.document_table import open_documents
from opt_prep.inputs.documents import Library, TextFiles, digest, fetch
from opt_prep.inputs.formats import open_table
from opt_prep.inputs.layout import PATHS, TEXTS, Columns, Layout, find_layout, names_documents
from opt_prep.inputs.list_cells import begins_as_list, read_lists
from opt_prep.inputs.options import ReadOptions
from opt_prep.inputs.source import START, Chunk, Loaded, Position, Source, cut
from opt_prep.inputs.table import Block, Rows, Table, Wanted

_TEXT_FILE = re.compile(r"[^\n]{1,250}\.(txt|md|text)", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class _PairTable(Source):
    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, table: Table, folder: str
    ) -> None:
        """Paths in the table are relative to `folder`."""
        super().__init__(location, name, split, options)
        self._table, self._folder = table, files.anchored(folder)
        self._docs = options.docs and files.anchored(options.docs)
        try:
            self._layout = find_layout(table.names, options, table.open_ended)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        # The document columns whose cells spell out lists of sentences.
        self._list_columns: list[str] = []
        # Other inputs of the run may widen these types.
        self.kept = [self._kept_field(name, column) for name, column in self._layout.kept.items()]

    def kept_fields(self) -> list[pa.Field]:
        return self.kept

    def size(self) -> int | None:
        return self._table.size()

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        layout, library = self._layout, self._library()
        wanted = Wanted(layout.names(), () if library else layout.documents)
        for block in self._table.blocks(wanted, start):
            sizes = block.sizes
            if library:
                rows = block.read(slice(None))
                sizes = sizes + np.array(
                    [sum(map(library.size, pair)) for pair in self._references(rows)], np.int64
                )
            for part in cut(block.first, sizes, unit_size):
                position = Position(block.first + part.start, int(block.offsets[part.start]))
                yield Chunk(
                    position, part.stop - part.start, functools.partial(self._load, block, part, library)
                )

    def _kept_field(self, name: str, column: str) -> pa.Field:
        if (kind := self._table.column_type(column)) is None:
            listed = Columns(self._table.names).listed()
            raise InputError(f"{self.location}: there is no column {name!r} for --keep. {listed}")
        return pa.field(name, kind)

    def _library(self) -> Library | None:
        if self._layout.holds == TEXTS:
            return None
        return (
            open_documents(self._docs, self.options) if self._docs else TextFiles(self._folder, self.options)
        )

    def _references(self, rows: Rows) -> Iterator[tuple[str, ...]]:
        """The names of the documents of each row that is sound so far."""
        columns = [values.as_text(rows.columns[name], name, rows.faults) for name in self._layout.documents]
        for row, pair in enumerate(zip(*(column.to_pylist() for column in columns), strict=True)):
            yield () if row in rows.faults else tuple(filter(None, pair))

    def _load(self, block: Block, part: slice, library: Library | None) -> Loaded:
        rows, layout = block.read(part), self._layout
        if self._table.is_spreadsheet:
            _reject_totals(rows, layout)
        for name in self._list_columns:
            read_lists(rows, name)
        if library:
            layout = _look_up(rows, layout, library)
        return to_batches(self, block.first + part.start, rows, layout, self._table.is_cda)


class TableSource(_PairTable):
    """An Arrow table in memory. Paths in it are relative to the working directory."""

    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, table: pa.Table
    ) -> None:
        super().__init__(location, name, split, options, MemoryTable(table, options), "")

    def fingerprint(self) -> None:
        return None


class FileSource(_PairTable):
    def __init__(self, location: str, name: str, split: str | None, options: ReadOptions) -> None:
        self._content = content = Content(location)
        table = open_table(content, options, functools.partial(names_documents, options=options))
        folder = "" if content.is_pipe else files.parent(location)
        super().__init__(content.label, name, split, options, table, folder)
        if self._layout.holds == TEXTS and self._names_files():
            self._layout = replace(self._layout, holds=PATHS)
        elif self._layout.holds == TEXTS and table.is_spreadsheet:
            names = self._layout.documents
            self._list_columns = [name for name in names if any(map(begins_as_list, table.first_row([name])))]

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        self._content.stop_keeping()
        return super().chunks(unit_size, start)

    def fingerprint(self) -> str | None:
        own = self._content.fingerprint()
        if own is None or self._layout.holds == TEXTS:
            return own
        if self._docs:
            return digest([own, Content(self._docs).fingerprint()])
        library = TextFiles(self._folder, self.options)
        blocks = self._table.blocks(Wanted(self._layout.documents), START)
        names = (
            name for block in blocks for pair in self._references(block.read(slice(None))) for name in pair
        )
        return digest([own, library.fingerprint(names)])

    def place(self, record: int) -> str:
        # Finding the line reads the file again, which only the one row that stops a run is worth.
        shown = self._table.locate(record) if self.options.on_error == "fail" else None
        return super().place(record) + (f" ({shown})" if shown else "")

    def notes(self) -> list[str]:
        """What was detected that the user would not take for granted."""
        layout, notes = self._layout, list(self._table.notes)
        roles = {**dict(zip(SIDES, layout.documents, strict=True)), "label": layout.label, "id": layout.id}
        if renamed := [f"{role} {name!r}" for role, name in roles.items() if name not in (role, None)]:
            notes.append(", ".join(renamed))
        if layout.holds == PATHS:
            notes.append(f"documents are files in {files.parent(self.location) or '.'}")
        notes += [f"{name!r} holds lists of sentences" for name in self._list_columns]
        unused = [name for name in self._table.names if name and name not in layout.names()]
        if unused and layout.label not in self._table.names and self.options.label_col is None:
            notes.append(f"no labels (--label-col names their column; not used: {', '.join(unused[:8])})")
        return notes

    def _names_files(self) -> bool:
        """Whether the document columns hold names of text files, whatever those columns are called."""
        cells = self._table.first_row(self._layout.documents)
        names = [
            cell.strip() for cell in cells if isinstance(cell, str) and _TEXT_FILE.fullmatch(cell.strip())
        ]
        library = TextFiles(self._folder, self.options)
        return len(names) == 2 and all(
            " " not in name or os.path.isfile(library.location(name)) for name in names
        )


def _reject_totals(rows: Rows, layout: Layout) -> None:
    """A row with no target, and the word "total" for its source or id, would pass for a pair."""
    source, target = (rows.columns[name] for name in layout.documents)
    for row in np.flatnonzero(np.diff(arrays.offsets_in(target)) == 0).tolist():
        word = source[row].as_py() or (rows.columns[layout.id][row].as_py() if layout.id else "")
        if _TOTAL.fullmatch(word.strip()):
            rows.faults.setdefault(row, "it is a row of totals, not a pair; delete it")


def _look_up(rows: Rows, layout: Layout, library: Library) -> Layout:
    """Add the named documents to the rows, as columns that no input can have."""
    added, added_ids = (tuple(f"\0{side}{suffix}" for side in SIDES) for suffix in ("", "_id"))
    for name, given, column in zip(layout.documents, layout.document_ids, added, strict=True):
        names = values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(names), f"{name!r} is missing or empty, so it names no document")
        rows.columns[column], lists = fetch(library, names.to_pylist(), rows.faults)
        if lists is not None:
            rows.lists[column] = lists
        if given and rows.columns[given].null_count < rows.count:
            names = values.as_text(rows.columns[given], given, rows.faults, empty_is_null=True).fill_null(
                names
            )
        rows.columns[f"{column}_id"] = names
    return replace(layout, documents=added, document_ids=added_ids)
