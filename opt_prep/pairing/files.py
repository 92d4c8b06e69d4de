"""Inputs of pairs that are files or pipes."""

import copy
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.digests import digest
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES, kind_of
from opt_prep.documents.store import DocumentStore
from opt_prep.formats import values
from opt_prep.formats.chunks import START, Chunk, Pace, Position
from opt_prep.formats.detection import open_table
from opt_prep.formats.framing import FramedTable
from opt_prep.formats.line_table import LinePairTable
from opt_prep.formats.table import RawRows
from opt_prep.pairing.roles import PATHS, TEXTS, names_documents
from opt_prep.pairing.tables import TableInput
from opt_prep.storage import files, locations
from opt_prep.storage.content import HEAD_BYTES, FileContent, JoinedContent

_SUFFIX = rf"\.(?i:{'|'.join(re.escape(each[1:]) for each in DOCUMENT_SUFFIXES)})"
_DOCUMENT_FILE, _DOCUMENT_SUFFIX = re.compile(rf"[^\n]{{1,250}}{_SUFFIX}"), re.compile(_SUFFIX.encode())
_LONGEST_SUFFIX = len(".xhtml")


class FileInput(TableInput):
    """A table in any of the formats, or two files of lines. Paths in it are relative to its folder."""

    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, targets: str | None = None
    ) -> None:
        """With `targets`, the lines of that file are paired with those of this one."""
        self._contents = [FileContent(each) for each in (location, targets) if each is not None]
        if targets is None:
            table = open_table(
                self._contents[0], options, functools.partial(names_documents, options=options)
            )
        else:
            table = LinePairTable(self._contents, options)
        label = " and ".join(content.label for content in self._contents)
        folder = "" if self._contents[0].is_pipe else locations.parent(location)
        super().__init__(label, name, split, options, table, folder)
        if self._roles.holds == TEXTS and self._are_files(self._table.first_row(self._roles.documents)):
            self._roles = replace(self._roles, holds=PATHS)
        # For a small file that was not examined itself: the one that it is like.
        self.model: FileInput | None = None

    def model_for(self, location: str, name: str) -> "FileInput | None":
        """The input of another file, if that is small and so like this one that it need not be examined."""
        table = self._table
        if not isinstance(table, FramedTable) or locations.suffix_of(location) != self._suffix_if_small:
            return None
        data = files.read_small(location, HEAD_BYTES)
        if not data or _DOCUMENT_SUFFIX.search(data) or not table.holds_for(data):
            return None
        return self._over(FileContent(location), name)

    def joined(self, others: Sequence["FileInput"]) -> tuple["FileInput", JoinedContent]:
        """One input of all those whose model this is."""
        assert isinstance(self._table, FramedTable)
        content = JoinedContent([each.tables()[0] for each in others], self._table.body)
        return self._over(content, self.name), content

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        for content in self._contents:
            content.stop_keeping()
        return super().skim(start, pace)

    def fingerprint(self) -> str | None:
        parts = [content.fingerprint() for content in self._contents]
        if None in parts:
            return None
        parts += [
            FileContent(each).fingerprint() for side in dict.fromkeys(self._document_tables) for each in side
        ]
        if self._roles.holds == PATHS:
            parts.append(self._files().fingerprint(self._named_files()))
        return parts[0] if len(parts) == 1 else digest(parts)

    def tables(self) -> list[str]:
        return [content.location for content in self._contents] + [
            each for side in self._document_tables for each in side
        ]

    def is_small(self) -> bool:
        content, *others = self._contents
        if self.model:
            return True
        entry = (
            not (others or content.is_pipe) and self._roles.holds == TEXTS and files.look_up(content.location)
        )
        return bool(entry and entry.size is not None and entry.size < HEAD_BYTES)

    def document_folders(self) -> list[str]:
        return [self._folder] if self._roles.holds == PATHS else []

    def paths(self) -> Iterator[str]:
        yield from self.tables()
        if self._roles.holds == PATHS:
            yield from (location for _, location in self._files().allowed(self._named_files()))

    def place(self, record: int) -> str:
        # Finding the line reads the file again, which only the one row that stops a run is worth.
        shown = self._table.locate(record) if self.options.on_error == "fail" else None
        return super().place(record) + (f" ({shown})" if shown else "")

    @functools.cached_property
    def notes(self) -> list[str]:
        """What was detected that the user would not take for granted."""
        roles, notes = self._roles, list(self._table.notes_on(self._request()))
        parts = {**dict(zip(SIDES, roles.documents, strict=True)), "label": roles.label, "id": roles.id}
        if renamed := [f"{role} {name!r}" for role, name in parts.items() if name not in (role, None)]:
            notes.append(", ".join(renamed))
        if roles.holds == PATHS:
            notes.append(f"documents are files in {locations.parent(self.location) or '.'}")
        if self._table.columns().has("split") and not self.split:
            notes.append(
                "only audit reads the column 'split'; other commands take a split from a file's name"
            )
        unused = [name for name in self._table.names if name and name not in roles.names()]
        if unused and roles.label not in self._table.names and self.options.label_col is None:
            notes.append(f"no labels (--label-col names their column; not used: {', '.join(unused[:8])})")
        return notes

    @functools.cached_property
    def _suffix_if_small(self) -> str | None:
        return locations.suffix_of(self.location) if self.is_small() else None

    def _over(self, content: FileContent, name: str) -> "FileInput":
        assert isinstance(self._table, FramedTable)
        other = copy.copy(self)
        other.location, other.name, other.model = content.label, name, self
        other._contents, other._table = [content], self._table.over(content)
        return other

    def _check_texts(self, rows: RawRows) -> None:
        """The first row held texts. A later one that names two files must not pass for two short texts."""
        columns = [rows.columns[name] for name in self._roles.documents]
        if not all(values.is_bytes(column.type) for column in columns):
            return
        for row in np.flatnonzero(_have_suffixes(columns[0]) & _have_suffixes(columns[1])).tolist():
            if row not in rows.faults and self._are_files(
                [column[row].as_py() for column in columns], sure=True
            ):
                rows.faults[row] = (
                    "it names two files, but the first row holds texts; "
                    "call columns of files source_path and target_path"
                )

    def _named_files(self) -> Iterator[str]:
        for chunk in self._table.skim(self._request(), START):
            yield from (name for pair in zip(*self._references(chunk), strict=True) for name in pair if name)

    def _are_files(self, cells: Sequence[object], sure: bool = False) -> bool:
        """Whether two cells name documents. Unless `sure`, a name without spaces need not exist."""
        names = [
            cell.strip() for cell in cells if isinstance(cell, str) and _DOCUMENT_FILE.fullmatch(cell.strip())
        ]
        # A table may hold the addresses of pages as its texts. Only a column called a path is fetched.
        names = [
            name
            for name in names
            if not (locations.is_remote(name) and kind_of(name) in ("pdf", "docx", "html"))
        ]
        if len(names) != 2:
            return False
        store = DocumentStore((), self.options, self._folder)
        return all((" " not in name and not sure) or os.path.isfile(store.location(name)) for name in names)


def _have_suffixes(column: pa.Array) -> arrays.Flags:
    """Which cells have a point shortly before their end, as a file's name does and a sentence seldom."""
    offsets, data = arrays.offsets_in(column), arrays.bytes_in(column)
    found = np.zeros(len(column), np.bool_)
    long_enough = np.flatnonzero(np.diff(offsets) >= len("a.md"))
    for back in range(3, _LONGEST_SUFFIX + 1):
        found[long_enough] |= data[np.maximum(offsets[long_enough + 1] - back, 0)] == ord(".")
    return found
