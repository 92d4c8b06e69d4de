"""What every format is turned into: blocks of records, read as raw columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags, Ints
from opt_prep.inputs.source import Position

# Tells a header from the titles and notes above it.
HeaderTest = Callable[[Sequence[str]], bool]


class Faults(dict[int, str]):
    """Why rows are rejected, by their index. The first cause found stands."""

    def add(self, rows: Flags | Ints, cause: str) -> None:
        for row in (np.flatnonzero(rows) if rows.dtype == np.bool_ else rows).tolist():
            self.setdefault(row, cause)


@dataclass(frozen=True)
class Wanted:
    """The columns to read, and those among them that hold documents."""

    names: tuple[str, ...]
    documents: tuple[str, ...] = ()


@dataclass
class Rows:
    """Consecutive records, the faulty ones included."""

    count: int
    columns: dict[str, pa.Array]
    faults: Faults = field(default_factory=Faults)
    # For a column whose cells differ in shape: those that are lists of sentences, and null for the others.
    lists: dict[str, pa.Array] = field(default_factory=dict)
    # Whether the reader has already checked that all text is valid UTF-8.
    is_utf8: bool = False


@dataclass(frozen=True)
class Block:
    """Records that have been found but not parsed. Any thread may `read` a slice of them."""

    first: int
    # For each record, the `Position.offset` from which its table can start there.
    offsets: Ints
    sizes: Ints
    read: Callable[[slice], Rows]


class Table(ABC):
    """One file's records. It can be pickled, and holds nothing open."""

    def __init__(self) -> None:
        self.names: list[str] = []
        # What was detected that the user would not take for granted.
        self.notes: list[str] = []
        # Whether later records may bring columns that are not in `names`.
        self.open_ended = False
        # Whether it has the form of the CDA benchmark: no header, labels 0 and 1, marks in the source.
        self.is_cda = False
        # Whether its cells have no types, and a row of sums may stand below the data.
        self.is_spreadsheet = False

    @abstractmethod
    def blocks(self, wanted: Wanted, start: Position) -> Iterator[Block]: ...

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


def too_large(what: str, limit_mb: int) -> str:
    return f"{what} is over the limit of {limit_mb:,} MB; --max-record-mb raises it"
