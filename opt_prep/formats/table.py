"""What every format is turned into: chunks of records, parsed into raw columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags, Ints
from opt_prep.formats.chunks import USUAL_PACE, Chunk, Pace, Position
from opt_prep.formats.columns import ColumnNames

# Tells a header from the titles and notes above it.
HeaderTest = Callable[[Sequence[str]], bool]


class Faults(dict[int, str]):
    """Why rows are rejected, by their index. The first cause found stands."""

    def add(self, rows: Flags | Ints, cause: str) -> None:
        for row in (np.flatnonzero(rows) if rows.dtype == np.bool_ else rows).tolist():
            self.setdefault(row, cause)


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
    pace: Pace = USUAL_PACE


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
    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        """Find the records from a position on, without parsing them."""

    @abstractmethod
    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        """Any thread may call this, with a chunk from `skim` or a part of one."""

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        """By column, the cells as Python's values, with their lists and objects."""
        rows = self.parse(chunk, request)
        columns = {name: _as_python(column, name, rows.faults) for name, column in rows.columns.items()}
        return columns, rows.faults

    def all_names(self) -> list[str]:
        """With those that only later records have, which may take a pass over the file."""
        return self.names

    def may_hold_text(self, name: str) -> bool:
        return True

    def shares_reading(self) -> bool:
        """Whether it has work for several readers by itself."""
        return False

    def notes_on(self, request: ColumnRequest) -> list[str]:
        return self.notes

    @abstractmethod
    def first_row(self, names: Sequence[str]) -> list[object]:
        """These cells of the first record, as far as they are cheap to get; else nothing."""

    @abstractmethod
    def size(self) -> int | None:
        """The value that offsets run up to."""

    def column_type(self, name: str) -> pa.DataType | None:
        """The type that a kept column gets. None when no record has that column."""
        return pa.string()

    def locate(self, record: int) -> str | None:
        """Where an editor shows this record, when that is not its number. It may read the file again."""
        return None


def _as_python(column: pa.Array, name: str, faults: Faults) -> list[Any]:
    cells = []
    for row, cell in enumerate(column):
        try:
            cells.append(cell.as_py())
        except (ValueError, OverflowError) as error:
            faults.setdefault(row, f"{name!r} cannot be read: {error}")
            cells.append(None)
    return cells


def too_large(what: str, limit_mb: int) -> str:
    return f"{what} is over the limit of {limit_mb:,} MB; --max-record-mb raises it"
