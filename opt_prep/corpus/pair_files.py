"""Inputs of pairs that are files or pipes, and bundles, which read many small files as one input."""

import bisect
import functools
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.batch import LoadedPairs, joined_batches
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SPLITS
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES, kind_of
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.pair_tables import TableInput
from opt_prep.corpus.reading import DocumentFolder
from opt_prep.corpus.roles import PATHS, TEXTS, names_documents
from opt_prep.files import access, locations, values
from opt_prep.files.content import HEAD_BYTES, FileContent
from opt_prep.files.formats import LinePairTable, open_table
from opt_prep.files.table import CHUNK_BYTES, START, Chunk, Position, RawRows

# The folder that `opt-prep pairs` writes has a manifest, a table of ids for each split, and their documents.
SET_FORMAT_VERSION = 1
SET_MANIFEST = "opt-prep-pairs.json"
SPLIT_FILES = {split: f"{split}.parquet" for split in SPLITS}
DOCUMENT_FILES = ("documents.parquet", "documents.jsonl")

# A shorter run of small files is not bundled, and a longer one makes several bundles.
_FEWEST_FILES = 32
_MOST_FILES = 2000

_ANY_SUFFIX = "|".join(map(re.escape, DOCUMENT_SUFFIXES))
_DOCUMENT_FILE = re.compile(rf"[^\n]{{1,250}}(?i:{_ANY_SUFFIX})")
_SHORTEST_SUFFIX = len(".md")
_LONGEST_SUFFIX = len(".xhtml")


class FileInput(TableInput):
    """A table in any of the formats, or two files of lines. Paths in it are relative to its folder."""

    def __init__(
        self, location: str, name: str, split: str | None, options: ReadOptions, targets: str | None = None
    ) -> None:
        """With `targets`, the lines of that file are paired with those of this one."""
        self._contents = [FileContent(location)]
        if targets is None:
            is_header = functools.partial(names_documents, options=options)
            table = open_table(self._contents[0], options, is_header)
        else:
            self._contents.append(FileContent(targets))
            table = LinePairTable(self._contents, options)
        label = " and ".join(content.label for content in self._contents)
        folder = "" if self._contents[0].is_pipe else locations.parent(location)
        super().__init__(label, name, split, options, table, folder)
        if self._roles.holds == TEXTS and self._are_files(self._table.first_row(self._roles.documents)):
            self._roles = replace(self._roles, holds=PATHS)

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        for content in self._contents:
            content.stop_keeping()
        return super().find_chunks(start, scale)

    def fingerprint(self) -> str | None:
        parts = [content.fingerprint() for content in self._contents]
        if None in parts:
            return None
        # Both sides may have the same tables, which then count once.
        for tables in dict.fromkeys(self._document_tables):
            parts += [FileContent(table).fingerprint() for table in tables]
        if self._roles.holds == PATHS:
            parts.append(self._files().fingerprint(self._named_files()))
        return parts[0] if len(parts) == 1 else digest(parts)

    def tables(self) -> list[str]:
        return [*(content.location for content in self._contents), *itertools.chain(*self._document_tables)]

    def is_small(self) -> bool:
        if len(self._contents) > 1 or self._contents[0].is_pipe or self._roles.holds != TEXTS:
            return False
        entry = access.look_up(self._contents[0].location)
        return entry is not None and entry.size is not None and entry.size < HEAD_BYTES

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
        """Sentences on what was detected that the user would not take for granted."""
        roles = self._roles
        notes = list(self._table.notes_on(self._request()))
        source, target = roles.documents
        columns = {"source": source, "target": target, "label": roles.label, "id": roles.id}
        renamed = [f"{role} {name!r}" for role, name in columns.items() if name not in (role, None)]
        if renamed:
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

    def _check_texts(self, rows: RawRows) -> None:
        """The first row held texts. A later one that names two files must not pass for two short texts."""
        columns = [rows.columns[name] for name in self._roles.documents]
        if not all(values.is_bytes(column.type) for column in columns):
            return
        suspect_rows = np.flatnonzero(_have_suffixes(columns[0]) & _have_suffixes(columns[1]))
        for row in suspect_rows.tolist():
            if row in rows.faults:
                continue
            cells = [column[row].as_py() for column in columns]
            if self._are_files(cells, must_exist=True):
                rows.faults[row] = (
                    "it names two files, but the first row holds texts; "
                    "call columns of files source_path and target_path"
                )

    def _named_files(self) -> Iterator[str]:
        for chunk in self._table.find_chunks(self._request(), START):
            for pair in zip(*self._references(chunk), strict=True):
                yield from filter(None, pair)

    def _are_files(self, cells: Sequence[object], must_exist: bool = False) -> bool:
        """Return whether two cells name files. Unless they `must_exist`, only one with spaces must."""
        names = [cell.strip() for cell in cells if isinstance(cell, str)]
        if len(names) != 2 or not all(map(_looks_like_a_file, names)):
            return False
        folder = DocumentFolder(self._folder, self.options)
        return all(os.path.isfile(folder.location(name)) for name in names if must_exist or " " in name)


class _FileChunk(NamedTuple):
    """A chunk of one of a bundle's files. Its records are numbered within that file."""

    file: int
    chunk: Chunk


class Bundle(PairInput):
    """Many small files as one input, so that they share chunks, units, shards and commits.

    Its records are numbered through all files. The content of one of its chunks is a list of `_FileChunk`,
    and a record's offset is the number of its file.
    """

    def __init__(self, files: Sequence[PairInput]) -> None:
        first = files[0]
        others = f" and {len(files) - 1:,} more"
        super().__init__(first.location + others, first.name + others, first.split, first.options)
        self._files = files
        # For each file that has been read so far, the number of the record after its last.
        self._ends: list[int] = []

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        # The files are small, so they are always read from the first, and early records are dropped.
        for chunk in self._all_chunks(scale):
            early = max(start.record - chunk.first, 0)
            if early < chunk.count:
                yield chunk.between(early, chunk.count)

    def load(self, chunk: Chunk) -> LoadedPairs:
        batches = []
        rejects = []
        # The chunk may have been cut, so it may want only some records of its parts.
        part_first = chunk.first - chunk.skipped
        for file, part in chunk.content:
            start = max(chunk.first - part_first, 0)
            stop = min(chunk.first + chunk.count - part_first, part.count)
            if start < stop:
                loaded = self._files[file].load(part.between(start, stop))
                # This turns a record's number in its file into its number in the bundle.
                shift = part_first - part.first
                batches += [replace(batch, records=batch.records + shift) for batch in loaded.batches]
                rejects += [replace(reject, record=reject.record + shift) for reject in loaded.rejects]
            part_first += part.count
        return LoadedPairs(joined_batches(batches), rejects)

    def origin(self, record: int) -> tuple[PairInput, int]:
        if not self._ends or record >= self._ends[-1]:
            # Another process has read the files, so their records are counted here.
            for _ in self._all_chunks(scale=1):
                pass
        file = bisect.bisect_right(self._ends, record)
        first = self._ends[file - 1] if file else 0
        return self._files[file], record - first

    def place(self, record: int) -> str:
        file, record_in_file = self.origin(record)
        return file.place(record_in_file)

    def fingerprint(self) -> str:
        return digest([(file.name, file.fingerprint()) for file in self._files])

    def size(self) -> int:
        return len(self._files)

    def tables(self) -> list[str]:
        return [table for file in self._files for table in file.tables()]

    def kept_fields(self) -> list[pa.Field]:
        return self._files[0].kept_fields()

    def _all_chunks(self, scale: int) -> Iterator[Chunk]:
        """Gather whole files into chunks of the usual size, and note where each file ends."""
        parts = []
        part_bytes = 0
        first = 0
        end = 0
        for number, file in enumerate(self._files):
            for chunk in file.find_chunks(START, scale):
                parts.append(_FileChunk(number, chunk))
                part_bytes += int(chunk.sizes.sum())
                end += chunk.count
            # An assignment, since the files may be read again, even by two threads at once.
            self._ends[number : number + 1] = [end]
            if part_bytes >= CHUNK_BYTES:
                yield _joined(first, parts)
                parts = []
                part_bytes = 0
                first = end
        if parts:
            yield _joined(first, parts)


def bundled(inputs: Sequence[PairInput]) -> list[PairInput]:
    """Return the inputs with bundles in place of each long run of small files of one split."""
    result: list[PairInput] = []
    for (_, is_small), group in itertools.groupby(inputs, lambda file: (file.split, file.is_small())):
        run = list(group)
        if is_small and len(run) >= _FEWEST_FILES:
            result += [Bundle(run[start : start + _MOST_FILES]) for start in range(0, len(run), _MOST_FILES)]
        else:
            result += run
    return result


def with_own_documents(location: str, options: ReadOptions) -> ReadOptions:
    """Return the options to read a file with. A table that `opt-prep pairs` wrote needs no `--docs`."""
    if locations.is_web(location) or locations.base_name(location) not in SPLIT_FILES.values():
        return options
    folder = locations.parent(location)
    manifest = locations.join(folder, SET_MANIFEST)
    if access.look_up(manifest) is None:
        return options
    with access.reading(manifest):
        stored = json.loads(access.read_bytes(manifest))
        if stored["format_version"] != SET_FORMAT_VERSION:
            raise InputError(f"{manifest} has format version {stored['format_version']}; upgrade opt-prep")
        # Any other name raises here, so that a manifest cannot point outside its folder.
        documents = DOCUMENT_FILES[DOCUMENT_FILES.index(stored["documents_file"])]
    return replace(options, docs=locations.join(folder, documents), source_docs=None, target_docs=None)


def _joined(first: int, parts: list[_FileChunk]) -> Chunk:
    """Make one chunk of a bundle, whose first record has the number `first`."""
    offsets = []
    sizes = []
    blanks = []
    for file, chunk in parts:
        offsets.append(np.full(chunk.count, file))
        sizes.append(chunk.sizes)
        blanks.append(np.zeros(chunk.count, np.int64) if chunk.blanks is None else chunk.blanks)
    return Chunk(first, np.concatenate(offsets), np.concatenate(sizes), parts, blanks=np.concatenate(blanks))


def _looks_like_a_file(name: str) -> bool:
    if not _DOCUMENT_FILE.fullmatch(name):
        return False
    # A table may hold the addresses of pages as its texts. Only a column called a path is fetched.
    return not (locations.is_remote(name) and kind_of(name) in ("pdf", "docx", "html"))


def _have_suffixes(column: pa.Array) -> arrays.Flags:
    """Return which cells have a point shortly before their end, as file names do and sentences seldom."""
    offsets = arrays.offsets_in(column)
    data = arrays.bytes_in(column)
    long_enough = np.flatnonzero(np.diff(offsets) > _SHORTEST_SUFFIX)
    ends = offsets[long_enough + 1]
    has_suffix = np.zeros(len(column), np.bool_)
    for length in range(_SHORTEST_SUFFIX, _LONGEST_SUFFIX + 1):
        has_suffix[long_enough] |= data[np.maximum(ends - length, 0)] == ord(".")
    return has_suffix
