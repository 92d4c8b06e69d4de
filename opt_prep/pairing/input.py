"""What every input of pairs offers, whether it is a table, a corpus or two folders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import LoadedPairs
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats.chunks import START, Chunk, Position


@dataclass
class PairInput(ABC):
    """One input file or corpus folder. It can be pickled, and holds nothing open.

    Reading has two steps. One thread runs through `chunks`, which only finds where records begin and end.
    Any thread may then `load` a chunk, which parses and checks them.
    """

    # Where it is, for opening and for messages.
    location: str
    # Its name relative to what the user gave, for ids.
    name: str
    split: str | None
    options: ReadOptions

    @abstractmethod
    def skim(self, start: Position) -> Iterator[Chunk]:
        """The records from a position on, in chunks of any size."""

    @abstractmethod
    def load(self, chunk: Chunk) -> LoadedPairs: ...

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        """As `skim`, in a size that suits a thread. No chunk crosses a multiple of `unit_size` records."""
        return (chunk for found in self.skim(start) for chunk in found.cut(unit_size))

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Changes when the content does. None for a stream, which can be read only once."""

    def size(self) -> int | None:
        """The value that `Position.offset` runs up to, where that is known."""
        return None

    def kept_fields(self) -> list[pa.Field]:
        """The columns that it carries into the shards."""
        return []

    def place(self, record: int) -> str:
        return f"{self.location}, row {record + 1}"

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{self.name}:{record + 1}" for record in records.tolist()])
