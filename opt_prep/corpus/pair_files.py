"""The folder that `opt-prep pairs` writes: a table of ids for each split, and one of their documents."""

import bisect
import copy
import functools
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject, joined_batches
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES, kind_of
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.pair_tables import TableInput
from opt_prep.corpus.reading import DocumentFolder
from opt_prep.corpus.roles import PATHS, TEXTS, names_documents
from opt_prep.files import access, locations, values
from opt_prep.files.content import HEAD_BYTES, FileContent, JoinedContent
from opt_prep.files.formats import LinePairTable, open_table
from opt_prep.files.table import CHUNK_BYTES, START, USUAL_PACE, Chunk, Pace, Position, RawRows
from opt_prep.files.text_files import FramedTable

# Inputs of pairs that are files or pipes.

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
        data = access.read_small(location, HEAD_BYTES)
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
            not (others or content.is_pipe)
            and self._roles.holds == TEXTS
            and access.look_up(content.location)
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
        store = DocumentFolder(self._folder, self.options)
        return all((" " not in name and not sure) or os.path.isfile(store.location(name)) for name in names)


def _have_suffixes(column: pa.Array) -> arrays.Flags:
    """Which cells have a point shortly before their end, as a file's name does and a sentence seldom."""
    offsets, data = arrays.offsets_in(column), arrays.bytes_in(column)
    found = np.zeros(len(column), np.bool_)
    long_enough = np.flatnonzero(np.diff(offsets) >= len("a.md"))
    for back in range(3, _LONGEST_SUFFIX + 1):
        found[long_enough] |= data[np.maximum(offsets[long_enough + 1] - back, 0)] == ord(".")
    return found


# Many small files as one input, so that they share chunks, units, shards and commits.

_FEWEST_FILES, _MOST_FILES, _MOST_JOINED = 32, 2000, 200


def bundled(inputs: Sequence[PairInput]) -> list[PairInput]:
    """Each long run of small files of one split becomes one input, or a few."""
    found: list[PairInput] = []
    for (_, is_small), run in itertools.groupby(inputs, lambda each: (each.split, each.is_small())):
        if len(own := list(run)) >= _FEWEST_FILES and is_small:
            own = [Bundle(list(_joining_alike(each))) for each in _runs(own, _MOST_FILES)]
        found += own
    return found


class Bundle(PairInput):
    """Its records are numbered through its members. A chunk holds their chunks, with their numbers."""

    def __init__(self, members: Sequence[PairInput]) -> None:
        self._files: list[PairInput] = [
            file for each in members for file in (each._files if isinstance(each, Bundle) else [each])
        ]
        first, others = self._files[0], f" and {len(self._files) - 1:,} more"
        super().__init__(first.location + others, first.name + others, first.split, first.options)
        self._members = members
        # The first record of each member that has been skimmed, and the end of the last.
        self._firsts = {0: 0}

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        """Offsets count members. It is small, so it is always read from its start."""
        parts, first, end, size = list[tuple[int, Chunk]](), 0, 0, 0
        for number, member in enumerate(self._members):
            for chunk in member.skim(START, pace):
                parts.append((number, chunk))
                end, size = end + chunk.count, size + int(chunk.sizes.sum())
            self._firsts[number + 1] = end
            if size >= CHUNK_BYTES or number + 1 == len(self._members):
                if end > max(first, start.record):
                    yield _joined(first, parts).between(max(start.record - first, 0), end - first)
                parts, first, size = [], end, 0

    def load(self, chunk: Chunk) -> LoadedPairs:
        batches, rejects, first = list[PairBatch](), list[Reject](), chunk.first - chunk.skipped
        for number, part in chunk.content:
            start, stop = max(chunk.first - first, 0), min(chunk.first + chunk.count - first, part.count)
            if start < stop:
                loaded, shift = self._members[number].load(part.between(start, stop)), first - part.first
                batches += (replace(each, records=each.records + shift) for each in loaded.batches)
                rejects += (replace(each, record=each.record + shift) for each in loaded.rejects)
            first += part.count
        return LoadedPairs(joined_batches(batches), rejects)

    def origin(self, record: int) -> tuple[PairInput, int]:
        # With Dask, another process has done the skimming.
        if len(self._firsts) == 1:
            list(self.skim(START, USUAL_PACE))
        number = bisect.bisect_right(range(len(self._firsts)), record, key=self._firsts.__getitem__) - 1
        return self._members[number].origin(record - self._firsts[number])

    def place(self, record: int) -> str:
        member, own = self.origin(record)
        return member.place(own)

    def fingerprint(self) -> str:
        return digest([(each.name, each.fingerprint()) for each in self._files])

    def size(self) -> int:
        return len(self._members)

    def tables(self) -> list[str]:
        return [table for each in self._files for table in each.tables()]

    def kept_fields(self) -> list[pa.Field]:
        return self._members[0].kept_fields()


class _AlikeFiles(Bundle):
    """Files with one model, which are skimmed and parsed as one table."""

    def __init__(self, model: FileInput, members: Sequence[Any]) -> None:
        super().__init__(members)
        self._whole, self._content = model.joined(members)

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        chunks = list(self._whole.skim(START, pace))
        offsets = np.concatenate([np.empty(0, np.int64), *(each.offsets for each in chunks)])
        self._firsts = dict(enumerate(np.searchsorted(offsets, [0, *self._content.ends]).tolist()))
        return iter(chunks)

    def load(self, chunk: Chunk) -> LoadedPairs:
        return self._whole.load(chunk, self)

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{each.name}:{own + 1}" for each, own in map(self.origin, records.tolist())])


def _joining_alike(files: Sequence[PairInput]) -> Iterator[PairInput]:
    for model, run in itertools.groupby(
        files, lambda each: each.model if isinstance(each, FileInput) else None
    ):
        yield from (_AlikeFiles(model, own) for own in _runs(list(run), _MOST_JOINED)) if model else run


def _runs(files: Sequence[PairInput], length: int) -> Iterator[Sequence[PairInput]]:
    return (files[start : start + length] for start in range(0, len(files), length))


def _joined(first: int, parts: list[tuple[int, Chunk]]) -> Chunk:
    numbers, chunks = zip(*parts, strict=True)
    blanks = [np.zeros(each.count, np.int64) if each.blanks is None else each.blanks for each in chunks]
    offsets, sizes = np.repeat(numbers, [each.count for each in chunks]), [each.sizes for each in chunks]
    return Chunk(first, offsets, np.concatenate(sizes), parts, blanks=np.concatenate(blanks))


SET_FORMAT_VERSION = 1
SET_MANIFEST = "opt-prep-pairs.json"
SPLIT_FILES = {split: f"{split}.parquet" for split in SPLITS}
DOCUMENT_FILES = ("documents.parquet", "documents.jsonl")


def with_own_documents(location: str, options: ReadOptions) -> ReadOptions:
    """A table of such a folder needs no `--docs`."""
    if locations.is_web(location) or locations.base_name(location) not in SPLIT_FILES.values():
        return options
    folder = locations.parent(location)
    if access.look_up(manifest := locations.join(folder, SET_MANIFEST)) is None:
        return options
    with access.reading(manifest):
        stored = json.loads(access.read_bytes(manifest))
        if stored["format_version"] != SET_FORMAT_VERSION:
            raise InputError(f"{manifest} has format version {stored['format_version']}; upgrade opt-prep")
        documents = DOCUMENT_FILES[DOCUMENT_FILES.index(stored["documents_file"])]
    return replace(options, docs=locations.join(folder, documents), source_docs=None, target_docs=None)
