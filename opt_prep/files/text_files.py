"""Text files in any encoding, as whole records in UTF-8."""

import codecs
import contextlib
import copy
import io
import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.files.content import HEAD_BYTES, FileContent, fill, read, skip
from opt_prep.files.table import (
    CHUNK_BYTES,
    START,
    Chunk,
    ColumnRequest,
    Faults,
    Pace,
    Position,
    RawRows,
    Table,
    too_large,
)

# Bytes to UTF-8. What is not UTF-8 already is in the encoding that the user names, or that chardet finds.

UTF8 = "utf-8"
_MARKS = {"\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", UTF8)}
# The middle of a long run of ASCII tells chardet nothing, and would crowd out the bytes that do.
_LONG_ASCII = re.compile(rb"([\x01-\x7f]{50})[\x01-\x7f]+([\x01-\x7f]{50})")
# Hardly any file is in these, but Western text can pass for them.
_DISUSED = tuple(f"iso8859-{part}" for part in (3, 4, 10, 14))
_UNDECODABLE = "opt-prep-undecodable"
# A lone surrogate is not valid UTF-8, so only the row that holds it is rejected.
codecs.register_error(_UNDECODABLE, lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    try:
        codecs.utf_8_decode(data, "strict", whole)
    except UnicodeDecodeError:
        return False
    return True


def encoding_of(data: bytes, given: str | None = None, *, whole: bool = True) -> str:
    """Python's name for it. Only a byte order mark outranks `given`."""
    if marked := next((name for mark, name in _MARKS.items() if data.startswith(mark)), None):
        return marked
    if given not in (None, "utf-16"):
        return "utf-32-le" if given == "utf-32" else given
    # UTF-16 without a mark may be valid UTF-8 too, with many zero bytes.
    if not given and is_utf8(data, whole=whole) and data.count(0, 0, 4096) <= min(len(data), 4096) / 16 + 1:
        return UTF8
    import chardet

    # With the code pages of DOS among them, many short English texts from Windows are misread.
    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO | chardet.EncodingEra.LEGACY_MAC
    found = chardet.detect(
        _LONG_ASCII.sub(rb"\1\2", data), encoding_era=eras, exclude_encodings=_DISUSED, prefer_superset=True
    )
    name = codecs.lookup(found["encoding"] or UTF8).name
    if name.startswith("utf-16") or given:
        return "utf-16-be" if name == "utf-16-be" else "utf-16-le"
    return UTF8 if _is_damaged_utf8(data) else name


def decode_document(data: bytes, given: str | None, errors: str = "strict") -> tuple[bytes, str]:
    """A whole file as UTF-8 without a byte order mark, and its encoding. Raises ValueError with the cause.

    Folders mix encodings, so a file that is valid UTF-8 beyond ASCII is read as such whatever was given.
    """
    encoding = encoding_of(data, None if given and not data.isascii() and is_utf8(data) else given)
    if encoding == UTF8 and is_utf8(data):
        return data.removeprefix(codecs.BOM_UTF8), UTF8
    try:
        return data.decode(encoding, errors).encode().removeprefix(codecs.BOM_UTF8), encoding
    except UnicodeError:
        raise ValueError(not_in(encoding)) from None


def not_in(encoding: str) -> str:
    """Why bytes cannot be read, to follow their name."""
    name = "UTF-8" if encoding == UTF8 else encoding
    return f"holds bytes that are not {name}; name its encoding with --encoding"


def _is_damaged_utf8(data: bytes) -> bool:
    """A few stray bytes must be refused, and not turn all the sound letters into those of a code page."""
    sound = data.decode(errors="ignore")
    sound_bytes = len(sound.encode())
    return sound_bytes - len(sound.encode("ascii", "ignore")) >= 2 * (len(data) - sound_bytes)


class Transcoder(io.RawIOBase):
    """A stream in any encoding, as UTF-8."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._stream, self._decoder = stream, codecs.getincrementaldecoder(encoding)(_UNDECODABLE)
        self._ready, self._ended = memoryview(b""), False

    def readinto(self, buffer: Any) -> int:
        while not self._ready and not self._ended:
            data = read(self._stream, 1 << 18)
            self._ended = not data
            self._ready = memoryview(self._decoder.decode(data, self._ended).encode(errors="surrogatepass"))
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count


# A text file in any encoding, as UTF-8.

_log = logging.getLogger(__name__)


class Frame(NamedTuple):
    """Record i is the bytes `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    def record(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()


class TextFile:
    """A file's bytes with its encoding.

    Files get joined, so under a guessed code page of single bytes a record that is valid UTF-8 stays as it
    is. Such a file is passed on unchanged and decoded by `in_utf8`, and any other is decoded as it is read.
    """

    def __init__(self, content: FileContent, head: bytes, given: str | None) -> None:
        self.content = content
        found = encoding_of(head, given, whole=len(head) < HEAD_BYTES)
        by_record = not given and len(bytes(range(256)).decode(found, "replace")) == 256
        self.encoding = UTF8 if by_record else found
        # The encoding of records that are not UTF-8.
        self.code_page = found if by_record else UTF8
        # While all is ASCII, the first other bytes decide. They are looked for only once a row is not UTF-8.
        self._is_undecided = not given and found == UTF8 and head.isascii() and not content.is_pipe

    def notes(self) -> list[str]:
        return [f"encoding {name}" for name in (self.encoding, self.code_page) if name != UTF8]

    def head(self, raw: bytes) -> bytes:
        if self.encoding == UTF8:
            return raw
        with self.open(0) as stream:
            return read(stream, HEAD_BYTES)

    def size(self) -> int | None:
        return self.content.size() if self.encoding == UTF8 else None

    @contextlib.contextmanager
    def open(self, offset: int) -> Iterator[Any]:
        with self.content.open(offset if self.encoding == UTF8 else 0) as stream:
            if self.encoding != UTF8:
                stream = Transcoder(stream, self.encoding)
                skip(stream, offset)
            yield stream

    def in_utf8(self, frame: Frame, faults: Faults) -> Frame:
        """The same records in valid UTF-8. One that cannot be decoded is a fault, and becomes empty."""
        if not len(frame.starts) or _is_valid(frame):
            return frame
        if self._is_undecided:
            self._decide()
        records = [frame.record(row) for row in range(len(frame.starts))]
        for row, record in enumerate(records):
            try:
                records[row] = record if is_utf8(record) else record.decode(self.code_page).encode()
            except UnicodeError:
                records[row] = b""
                expected = self.code_page if self.encoding == UTF8 else self.encoding
                faults.setdefault(row, f"it {not_in(expected)}")
        offsets = arrays.offsets_of(list(map(len, records)))
        return Frame(arrays.read_only(b"".join(records)), offsets[:-1], offsets[1:])

    def _decide(self) -> None:
        with self.content.open() as stream:
            while (data := read(stream, HEAD_BYTES)) and data.isascii():
                pass
            rest = read(stream, HEAD_BYTES)
        found = encoding_of(data + rest, whole=len(rest) < HEAD_BYTES)
        if self._is_undecided and not found.startswith("utf"):
            self.code_page = found
            _log.info("%s: encoding %s", self.content.label, found)
        self._is_undecided = False


def after_bom(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def is_blank(head: bytes) -> bool:
    return len(head) < HEAD_BYTES and not re.search(rb"\S", head[after_bom(head) :])


def _is_valid(frame: Frame) -> bool:
    try:
        arrays.text(frame.data, np.array([frame.starts[0], frame.ends[-1]]), large=True).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


# Text files as frames of whole records in UTF-8. Only the bounds are found here; threads parse the rest.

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
