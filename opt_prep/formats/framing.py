"""Text files as frames of whole records in UTF-8. Only the bounds are found here; threads parse the rest."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats.chunks import CHUNK_BYTES, START, Chunk, Pace, Position
from opt_prep.formats.encodings import UTF8, is_utf8
from opt_prep.formats.table import ColumnRequest, Faults, RawRows, Table, too_large
from opt_prep.formats.text_file import Frame, TextFile
from opt_prep.storage.content import HEAD_BYTES, FileContent, fill, read

# To skip a record that is too large, its end must be found. The search gives up here.
_LONGEST_SKIPPED = 512 << 20


class WrongGuessError(Exception):
    """A record contradicts what the file's start suggested. Skipping it would not make the others right."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class FramedTable(Table):
    """A table in a text file. Offsets count its bytes in UTF-8."""

    def __init__(self, text: TextFile, options: ReadOptions) -> None:
        super().__init__()
        self.text, self.options = text, options
        self.notes += text.notes()
        # Where the records begin.
        self.body = 0

    @abstractmethod
    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        """The starts and ends of the whole records. The last may lack its ending only when `final`."""

    @abstractmethod
    def split(self, frame: Frame, request: ColumnRequest, faults: Faults) -> RawRows:
        """Records in valid UTF-8 as columns."""

    def check_ending(self, rest: bytes) -> None:
        """Raise if what follows the last record shows that records are missing."""

    def _is_like(self, data: bytes) -> bool:
        """As `holds_for`, of a file in UTF-8."""
        return False

    def holds_for(self, data: bytes) -> bool:
        """Whether all that it has detected holds for this whole file too, which ends after a record."""
        is_plain = self.text.encoding == self.text.code_page == UTF8 and b"\0" not in data and is_utf8(data)
        return is_plain and self._is_like(data)

    def over(self, content: FileContent) -> Self:
        """The table of a file that it `holds_for`."""
        table = copy.copy(self)
        table.text = TextFile(content, b"", UTF8)
        return table

    def size(self) -> int | None:
        return self.text.size()

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        for position, frame in self.frames_at(request.pace, start):
            if len(frame.starts):
                yield self.chunk_of(position, frame)

    def chunk_of(self, position: Position, frame: Frame) -> Chunk:
        return Chunk(position.record, position.offset + frame.starts, frame.ends - frame.starts, frame)

    def readable_frame(self, chunk: Chunk, faults: Faults) -> Frame:
        """Its records in valid UTF-8. One that is too large, or cannot be decoded, is empty."""
        starts = chunk.content.starts[chunk.part]
        ends = chunk.content.ends[chunk.part]
        is_large = ends - starts > self.options.max_record_mb << 20
        faults.add(is_large, too_large("it", self.options.max_record_mb))
        return self.text.in_utf8(Frame(chunk.content.data, starts, np.where(is_large, starts, ends)), faults)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        faults = Faults()
        try:
            return self.split(self.readable_frame(chunk, faults), request, faults)
        except WrongGuessError as error:
            place = f"{self.text.content.label}, row {chunk.first + error.row + 1}"
            raise InputError(f"{place}: {error}") from None

    def frames_at(self, pace: Pace, start: Position) -> Iterator[tuple[Position, Frame]]:
        return self.frames(start, CHUNK_BYTES * pace.scale)

    def frames(self, start: Position, block_bytes: int | None = None) -> Iterator[tuple[Position, Frame]]:
        """Each frame, with its first record's number and its data's offset. Only the last may be empty."""
        record, offset = start.record, max(start.offset, self.body)
        with self.text.open(offset) as stream:
            rest, final = arrays.read_only(b""), False
            while not final:
                self._check_unfinished(record, len(rest))
                # A record longer than a block doubles the next one, which keeps the time linear.
                data, final = _next_block(stream, rest, max(block_bytes or CHUNK_BYTES, len(rest)))
                starts, ends = self.find_records(data, final)
                used = int(ends[-1]) if len(ends) else 0
                if len(starts) or final:
                    yield Position(record, offset), Frame(data if final else data[:used], starts, ends)
                rest, offset, record = data[used:], offset + used, record + len(starts)
        self.check_ending(rest.tobytes())

    def locate(self, record: int) -> str | None:
        if self.text.content.is_pipe:
            return None
        for position, frame in self.frames(START):
            if record < position.record + len(frame.starts):
                line = self._line_at(position.offset + int(frame.starts[record - position.record]))
                return None if line == record + 1 else f"line {line}"
        return None

    def _line_at(self, offset: int) -> int:
        feeds = returns = 0
        with self.text.open(0) as stream:
            while offset and (data := read(stream, min(offset, CHUNK_BYTES))):
                feeds, returns, offset = feeds + data.count(10), returns + data.count(13), offset - len(data)
        return (feeds or returns) + 1

    def _check_unfinished(self, record: int, size: int) -> None:
        # A little slack, for the blank lines before a record.
        limit = (self.options.max_record_mb << 20) + HEAD_BYTES
        if size > (limit if self.options.on_error == "fail" else max(limit, _LONGEST_SKIPPED)):
            cause = too_large("it", self.options.max_record_mb)
            raise InputError(f"{self.text.content.label}, row {record + 1}: {cause}. Is a quote left open?")


def _next_block(stream: Any, rest: Bytes, size: int) -> tuple[Bytes, bool]:
    """`rest` and so many more bytes, and whether the stream has ended."""
    # A small file must not hold on to a whole block.
    if len(head := read(stream, min(size, HEAD_BYTES))) < min(size, HEAD_BYTES):
        return arrays.read_only(rest.tobytes() + head), True
    block, known = np.empty(len(rest) + size, np.uint8), len(rest) + len(head)
    block[: len(rest)], block[len(rest) : known] = rest, arrays.read_only(head)
    filled = known + fill(stream, block[known:].data)
    return arrays.read_only(block[:filled]), filled < len(block)
