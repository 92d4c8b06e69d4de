"""What every input of pairs offers, whether it is a table, a corpus or two folders."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import LoadedPairs, Reject
from opt_prep.core.errors import MORE_MEMORY
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats.chunks import START, USUAL_PACE, Chunk, Pace, Position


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
    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        """The records from a position on, in chunks of any size."""

    @abstractmethod
    def load(self, chunk: Chunk) -> LoadedPairs: ...

    def load_what_fits(self, chunk: Chunk) -> LoadedPairs:
        """As `load`, but a record that does not fit in memory is rejected."""
        try:
            return self.load(chunk)
        except MemoryError:
            if chunk.count == 1:
                cause = f"it does not fit in memory; {MORE_MEMORY}, or a lower --max-record-mb"
                return LoadedPairs([], [Reject(chunk.first, cause)])
        parts = list(map(self.load_what_fits, chunk.cut(1)))
        return LoadedPairs(
            [each for part in parts for each in part.batches],
            [each for part in parts for each in part.rejects],
        )

    def chunks(self, unit_size: int, start: Position = START, pace: Pace = USUAL_PACE) -> Iterator[Chunk]:
        """As `skim`, in a size that suits a thread. No chunk crosses a multiple of `unit_size` records."""
        return (chunk for found in self.skim(start, pace) for chunk in found.cut(unit_size, pace))

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Changes when the content does. None for a stream, which can be read only once."""

    def paths(self) -> Iterator[str]:
        """Every file that it reads. Finding those that a table names takes a pass over the table."""
        yield from self.tables()

    def tables(self) -> list[str]:
        """The files that it reads as tables."""
        return []

    def document_folders(self) -> list[str]:
        """The folders that its documents' ids are relative to, when those are the names of files."""
        return []

    def extracts(self) -> bool:
        """Whether its documents are files that may need an extractor."""
        return bool(self.document_folders())

    def size(self) -> int | None:
        """The value that `Position.offset` runs up to, where that is known."""
        return None

    def is_small(self) -> bool:
        """Whether it is one small file, which holds its documents itself."""
        return False

    def shares_reading(self) -> bool:
        """Whether it has work for several readers by itself."""
        return False

    def column_names(self) -> list[str]:
        return []

    def kept_fields(self) -> list[pa.Field]:
        """The columns that it carries into the shards."""
        return []

    def unread_labels(self) -> str | None:
        """For an input without labels: a column that looks like them."""
        return None

    def read_splits(self) -> None:  # noqa: B027
        """From now on, give a column that says each row's split as the annotation `split`."""

    def origin(self, record: int) -> tuple["PairInput", int]:
        """The input that holds a record, and its number there."""
        return self, record

    def place(self, record: int) -> str:
        return f"{self.location}, row {self.row_number(record)}"

    def row_number(self, record: int) -> int:
        return record + 1

    def row_ids(self, records: Ints) -> pa.Array:
        return arrays.strings([f"{self.name}:{record + 1}" for record in records.tolist()])


def paths_of(inputs: Iterable[PairInput]) -> Iterator[str]:
    return (path for pair_input in inputs for path in pair_input.paths())
