"""Text files as frames of whole records in UTF-8. Only the bounds are found here; threads parse the rest."""

import codecs
import contextlib
import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats import encodings
from opt_prep.formats.chunks import CHUNK_BYTES, START, Chunk, Position
from opt_prep.formats.table import ColumnRequest, Faults, RawRows, Table, too_large
from opt_prep.storage.content import HEAD_BYTES, FileContent, fill, read, skip

_log = logging.getLogger(__name__)
# To skip a record that is too large, its end must be found. The search gives up here.
_LONGEST_SKIPPED = 512 << 20


class Frame(NamedTuple):
    """Record i is the bytes `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    def record(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()


class TextFile:
    """A file's bytes with its encoding. UTF-8 and detected cp1252 are passed on as they are."""

    def __init__(self, content: FileContent, head: bytes, given: str | None) -> None:
        self.content = content
        evident = encodings.evident_encoding(head, given)
        self.encoding = evident or encodings.UTF8
        self.is_western = not evident and _is_western(head)
        # While all is ASCII, the first other bytes decide. They are looked for only once a row is not UTF-8.
        self._turns_western = None if not evident and head.isascii() and not content.is_pipe else False

    def notes(self) -> list[str]:
        name = encodings.WESTERN if self.is_western else self.encoding
        return [] if name == encodings.UTF8 else [f"encoding {name}"]

    def head(self, raw: bytes) -> bytes:
        if self.encoding == encodings.UTF8:
            return raw
        with self.open(0) as stream:
            return read(stream, HEAD_BYTES)

    def size(self) -> int | None:
        return self.content.size() if self.encoding == encodings.UTF8 else None

    @contextlib.contextmanager
    def open(self, offset: int) -> Iterator[Any]:
        with self.content.open(offset if self.encoding == encodings.UTF8 else 0) as stream:
            if self.encoding != encodings.UTF8:
                stream = encodings.Transcoder(stream, self.encoding)
                skip(stream, offset)
            yield stream

    def in_utf8(self, frame: Frame, faults: Faults) -> Frame:
        """The same records in valid UTF-8. One that cannot be decoded is a fault, and becomes empty."""
        if not self.is_western and _is_valid(frame):
            return frame
        records = [self._record_in_utf8(frame.record(index)) for index in range(len(frame.starts))]
        faults.add(~arrays.present(records), f"it {encodings.not_in(self.encoding)}")
        offsets = arrays.offsets_of([len(record or b"") for record in records])
        return Frame(arrays.read_only(b"".join(filter(None, records))), offsets[:-1], offsets[1:])

    def _record_in_utf8(self, record: bytes) -> bytes | None:
        if not self.is_western and encodings.is_utf8(record):
            return record
        return encodings.western_row(record) if self.is_western or self._is_western_later() else None

    def _is_western_later(self) -> bool:
        if self._turns_western is None:
            with self.content.open() as stream:
                while (data := read(stream, HEAD_BYTES)) and data.isascii():
                    pass
                verdict = _is_western(data + read(stream, HEAD_BYTES))
            if verdict and self._turns_western is None:
                _log.info("%s: encoding %s", self.content.label, encodings.WESTERN)
            self._turns_western = verdict
        return self._turns_western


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

    def size(self) -> int | None:
        return self.text.size()

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        for position, frame in self.frames(start, CHUNK_BYTES):
            yield Chunk(position.record, position.offset + frame.starts, frame.ends - frame.starts, frame)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        starts, ends, faults = chunk.content.starts[chunk.part], chunk.content.ends[chunk.part], Faults()
        large = ends - starts > self.options.max_record_mb << 20
        faults.add(large, too_large("it", self.options.max_record_mb))
        frame = Frame(chunk.content.data, starts, np.where(large, starts, ends))
        return self.split(self.text.in_utf8(frame, faults), request, faults)

    def frames(self, start: Position, block_bytes: int) -> Iterator[tuple[Position, Frame]]:
        """Each frame, with its first record's number and the offset of its data."""
        record, offset = start.record, max(start.offset, self.body)
        with self.text.open(offset) as stream:
            rest, final = arrays.read_only(b""), False
            while not final:
                self._check_unfinished(record, len(rest))
                # A record longer than a block doubles the next one, which keeps the time linear.
                block = np.empty(len(rest) + max(block_bytes, len(rest)), np.uint8)
                block[: len(rest)] = rest
                filled = len(rest) + fill(stream, block[len(rest) :].data)
                data, final = arrays.read_only(block[:filled]), filled < len(block)
                starts, ends = self.find_records(data, final)
                used = int(ends[-1]) if len(ends) else 0
                if len(starts):
                    yield Position(record, offset), Frame(data, starts, ends)
                rest, offset, record = data[used:], offset + used, record + len(starts)
        self.check_ending(rest.tobytes())

    def locate(self, record: int) -> str | None:
        if self.text.content.is_pipe:
            return None
        for position, frame in self.frames(START, CHUNK_BYTES):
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


def after_bom(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def is_blank(head: bytes) -> bool:
    return len(head) < HEAD_BYTES and not re.search(rb"\S", head[after_bom(head) :])


def _is_western(sample: bytes) -> bool:
    return not encodings.is_utf8(sample, whole=len(sample) < HEAD_BYTES) and encodings.reads_as_western(
        sample
    )


def _is_valid(frame: Frame) -> bool:
    try:
        arrays.text(frame.data, np.array([frame.starts[0], frame.ends[-1]]), large=True).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
