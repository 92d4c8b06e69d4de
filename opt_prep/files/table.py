"""The interface that every format of table has.

A table is read in two steps. One thread finds where the records are, and hands them on in chunks. Any
thread can then parse a chunk into `RawRows`, which are Arrow columns under the table's own names.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.errors import InputError

# About how much text a chunk holds.
CHUNK_BYTES = 3 << 20

# How many column names a message lists, and how much of each.
_SHOWN_NAMES = 30
_SHOWN_CHARACTERS = 40

# Tells a header from the titles and notes above it.
HeaderTest = Callable[[Sequence[str]], bool]


class Position(NamedTuple):
    """A record's number from 0, and whatever its reader needs to start there, such as a byte offset."""

    record: int = 0
    offset: int = 0


START = Position()


@dataclass(frozen=True)
class Chunk:
    """Consecutive records that have been found but not parsed. Only the reader that made it can parse it."""

    # The number of its first record.
    first: int
    # For each record: the `Position.offset` from which its reader can start there, and its bytes of text.
    offsets: Ints
    sizes: Ints
    # What was read, such as bytes or an Arrow batch. Chunks that were cut from one share it.
    content: Any = None
    # How many records of `content` come before this chunk's.
    skipped: int = 0
    # Where the documents are looked up, when the records only name them.
    documents: Any = None
    # For each record: how many rows of empty cells were passed over next to it. None for none.
    blanks: Ints | None = None

    @classmethod
    def numbered(cls, first: int, sizes: Ints, content: Any = None, documents: Any = None) -> Chunk:
        """Make a chunk for a reader whose offsets are record numbers."""
        return cls(first, first + np.arange(len(sizes)), sizes, content, documents=documents)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def position(self) -> Position:
        return Position(self.first, int(self.offsets[0]))

    @property
    def records(self) -> Ints:
        return np.arange(self.first, self.first + self.count)

    @property
    def part(self) -> slice:
        """The slice of `content` that holds this chunk's records."""
        return slice(self.skipped, self.skipped + self.count)

    def between(self, start: int, stop: int) -> Chunk:
        """Return some of the records, counted from this chunk's first."""
        return replace(
            self,
            first=self.first + start,
            offsets=self.offsets[start:stop],
            sizes=self.sizes[start:stop],
            skipped=self.skipped + start,
            blanks=None if self.blanks is None else self.blanks[start:stop],
        )

    def cut(self, unit_size: int, scale: int = 1) -> Iterator[Chunk]:
        """Chunks of about `scale` times `CHUNK_BYTES`. None crosses a multiple of `unit_size` records."""
        ends = arrays.offsets_of(self.sizes)
        size = CHUNK_BYTES * scale
        start = 0
        while start < self.count:
            stop = min(start + unit_size - (self.first + start) % unit_size, self.count)
            if ends[stop] - ends[start] > size * 3 // 2:
                stop = min(int(np.searchsorted(ends, ends[start] + size)), stop)
            yield self.between(start, stop)
            start = stop


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read."""

    names: tuple[str, ...]
    # Those among them that hold documents. They come back as valid UTF-8: texts, or lists of sentences.
    documents: tuple[str, ...] = ()
    # In a table of pairs: the columns that hold or name the source and the target, and that of the id.
    sides: tuple[str, ...] = ()
    id: str | None = None
    # Other names that a column may have in later records of a table without a header, the best first.
    fallbacks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # How many times `CHUNK_BYTES` a chunk holds.
    scale: int = 1


class Faults(dict[int, str]):
    """Why rows are rejected, by their index. The first cause found stands."""

    def add(self, rows: Flags | Ints, cause: str) -> None:
        """Reject rows, which are given as a mask or as indices."""
        indices = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        for row in indices.tolist():
            self.setdefault(row, cause)


@dataclass
class RawRows:
    """Consecutive records as Arrow columns under the table's own names, the faulty records included."""

    count: int
    columns: dict[str, pa.Array]
    faults: Faults = field(default_factory=Faults)
    # For a column whose cells differ in shape: those that are lists of sentences, and null for the others.
    lists: dict[str, pa.Array] = field(default_factory=dict)
    # For a column whose texts had marks in them: the places that those labelled.
    gold_spans: dict[str, pa.Array] = field(default_factory=dict)


class Table(ABC):
    """One file's records. It can be pickled, and holds nothing open."""

    def __init__(self) -> None:
        self.names: list[str] = []
        # What was detected that the user would not take for granted.
        self.notes: list[str] = []

    def columns(self) -> ColumnNames:
        return ColumnNames(self.names)

    @abstractmethod
    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        """Find the records from a position on, without parsing them."""

    @abstractmethod
    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        """Parse a chunk from `find_chunks`, or a part of one. Any thread may call this."""

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        """Parse a chunk into Python's values, by column. Cells may be lists and objects."""
        rows = self.parse(chunk, request)
        columns = {name: _as_python(column, name, rows.faults) for name, column in rows.columns.items()}
        return columns, rows.faults

    def all_names(self) -> list[str]:
        """Return the names with those that only later records have. This may take a pass over the file."""
        return self.names

    def may_hold_text(self, name: str) -> bool:
        return True

    def notes_on(self, request: ColumnRequest) -> list[str]:
        return self.notes

    @abstractmethod
    def first_row(self, names: Sequence[str]) -> list[object]:
        """Return these cells of the first record, or an empty list if they are costly to get."""

    @abstractmethod
    def size(self) -> int | None:
        """Return the value that offsets run up to, if it is known."""

    def column_type(self, name: str) -> pa.DataType | None:
        """Return the type that a kept column gets, or None if no record has that column."""
        return pa.string()

    def locate(self, record: int) -> str | None:
        """Say where an editor shows this record, if that is not its number. This may read the file again."""
        return None


class ColumnNames:
    """A table's column names, to look up in any spelling. Its errors do not name the file."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        # The names as spelled, by their plain forms.
        self.plain: dict[str, list[str]] = {}
        for name in names:
            self.plain.setdefault(plain_name(name), []).append(name)

    def has(self, name: str) -> bool:
        return plain_name(name) in self.plain

    def find(self, *choices: str) -> str | None:
        """Return the table's spelling of the first of these names that it has."""
        for choice in filter(self.has, choices):
            spellings = self.plain[plain_name(choice)]
            matches = [name for name in spellings if name == choice] or spellings
            if len(matches) > 1:
                raise InputError(
                    f"{len(matches)} columns are called {choice!r}; rename all but one. {self.listed()}"
                )
            return matches[0]
        return None

    def require(self, name: str, option: str) -> str:
        """Return the table's spelling of the column that an option names, or raise."""
        column = self.find(name)
        if column is None:
            raise InputError(f"there is no column {name!r} for {option}. {self.listed()}")
        return column

    def optional(self, *choices: str) -> str | None:
        """Return the name under which to ask for a column that records may lack."""
        return self.find(*choices)

    def listed(self) -> str:
        """List the columns for a message."""
        shown = []
        for name in self.names[:_SHOWN_NAMES]:
            is_long = len(name) > _SHOWN_CHARACTERS
            shown.append(repr(f"{name[:_SHOWN_CHARACTERS]}..." if is_long else name))
        if len(self.names) > _SHOWN_NAMES:
            shown.append("...")
        listed = f"Columns found: {', '.join(shown) or 'none'}"
        if "\ufffd" in listed:
            listed += " (this is not UTF-8; if it is text, give --encoding)"
        return listed


class OpenColumnNames(ColumnNames):
    """The names in the first records of a table whose later records may bring others."""

    def __init__(self, names: Sequence[str], comes_later: Callable[[str], bool]) -> None:
        super().__init__(names)
        self._comes_later = comes_later

    def require(self, name: str, option: str) -> str:
        return name if not self.has(name) and self._comes_later(name) else super().require(name, option)

    def optional(self, *choices: str) -> str:
        return self.find(*choices) or choices[0]


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Reduce a column's name to a form in which `Text 1`, `text_1` and `TEXT1` are equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def too_large(what: str, limit_mb: int) -> str:
    return f"{what} is over the limit of {limit_mb:,} MB; --max-record-mb raises it"


def _as_python(column: pa.Array, name: str, faults: Faults) -> list[Any]:
    cells = []
    for row, cell in enumerate(column):
        try:
            cells.append(cell.as_py())
        except (ValueError, OverflowError) as error:
            faults.setdefault(row, f"{name!r} cannot be read: {error}")
            cells.append(None)
    return cells
