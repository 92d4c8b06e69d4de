"""Text files in any encoding, read as whole records in UTF-8.

`TextFile` finds a file's encoding and decodes it. `TextFileTable`, the base of the CSV and JSON readers,
reads it in blocks that end after a record.
"""

import codecs
import contextlib
import io
import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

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
    Position,
    RawRows,
    Table,
    too_large,
)

UTF8 = "utf-8"
# The mark of UTF-32 begins with that of UTF-16, so it comes first.
_BYTE_ORDER_MARKS = {
    "\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", UTF8)
}
# The middle of a long run of ASCII tells chardet nothing, and would crowd out the bytes that do.
_LONG_ASCII = re.compile(rb"([\x01-\x7f]{50})[\x01-\x7f]+([\x01-\x7f]{50})")
# Hardly any file is in these, but Western text can pass for them.
_DISUSED = tuple(f"iso8859-{part}" for part in (3, 4, 10, 14))
_UNDECODABLE = "opt-prep-undecodable"
# A lone surrogate is not valid UTF-8, so only the row that holds it is rejected.
codecs.register_error(_UNDECODABLE, lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]

_log = logging.getLogger(__name__)

# To skip a record that is too large, its end must be found. The search gives up here.
_LONGEST_SKIPPED = 512 << 20


class RecordBlock(NamedTuple):
    """Some bytes of a file, and the whole records in them. Record i is `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    def record(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()


class WrongGuessError(Exception):
    """A record contradicts what the file's start suggested. Skipping it would not make the others right."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class TextFile:
    """A file's bytes with its encoding.

    Files get joined, so under a guessed code page of single bytes a record that is valid UTF-8 stays as it
    is. Such a file is passed on unchanged and decoded by `in_utf8`, and any other is decoded as it is read.
    """

    def __init__(self, content: FileContent, head: bytes, given: str | None) -> None:
        self.content = content
        encoding = encoding_of(head, given, whole=len(head) < HEAD_BYTES)
        by_record = not given and _has_single_bytes(encoding)
        self.encoding = UTF8 if by_record else encoding
        # The encoding of records that are not UTF-8.
        self.code_page = encoding if by_record else UTF8
        # While all is ASCII, the first other bytes decide. They are looked for only once a row is not UTF-8.
        self._is_undecided = not given and encoding == UTF8 and head.isascii() and not content.is_pipe

    def notes(self) -> list[str]:
        return [f"encoding {name}" for name in (self.encoding, self.code_page) if name != UTF8]

    def head(self, raw: bytes) -> bytes:
        """Return the file's start as `open` gives it. `raw` is its start before decoding."""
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
                stream = _Transcoder(stream, self.encoding)
                skip(stream, offset)
            yield stream

    def in_utf8(self, block: RecordBlock, faults: Faults) -> RecordBlock:
        """Return the records in valid UTF-8. One that cannot be decoded is a fault, and becomes empty."""
        if not len(block.starts) or _is_valid(block):
            return block
        if self._is_undecided:
            self._decide()
        records = [block.record(row) for row in range(len(block.starts))]
        for row, record in enumerate(records):
            try:
                records[row] = record if is_utf8(record) else record.decode(self.code_page).encode()
            except UnicodeError:
                records[row] = b""
                expected = self.code_page if self.encoding == UTF8 else self.encoding
                faults.setdefault(row, f"it {not_in(expected)}")
        offsets = arrays.offsets_of(list(map(len, records)))
        return RecordBlock(arrays.read_only(b"".join(records)), offsets[:-1], offsets[1:])

    def _decide(self) -> None:
        """Guess the code page from the first part of the file that is not ASCII."""
        with self.content.open() as stream:
            data = read(stream, HEAD_BYTES)
            while data and data.isascii():
                data = read(stream, HEAD_BYTES)
            rest = read(stream, HEAD_BYTES)
        encoding = encoding_of(data + rest, whole=len(rest) < HEAD_BYTES)
        if self._is_undecided and not encoding.startswith("utf"):
            self.code_page = encoding
            _log.info("%s: encoding %s", self.content.label, encoding)
        self._is_undecided = False


class TextFileTable(Table):
    """A table in a text file. Offsets count its bytes in UTF-8."""

    def __init__(self, text: TextFile, options: ReadOptions) -> None:
        super().__init__()
        self.text = text
        self.options = options
        self.notes += text.notes()
        # Where the records begin.
        self.body = 0

    @abstractmethod
    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        """Return the starts and ends of the whole records. The last may lack its ending only when `final`."""

    @abstractmethod
    def split(self, block: RecordBlock, request: ColumnRequest, faults: Faults) -> RawRows:
        """Split records in valid UTF-8 into the requested columns."""

    def check_ending(self, rest: bytes) -> None:
        """Raise if what follows the last record shows that records are missing."""

    def size(self) -> int | None:
        return self.text.size()

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        for position, block in self.blocks_for(request, start):
            if len(block.starts):
                yield self.chunk_of(position, block)

    def chunk_of(self, position: Position, block: RecordBlock) -> Chunk:
        return Chunk(position.record, position.offset + block.starts, block.ends - block.starts, block)

    def readable_block(self, chunk: Chunk, faults: Faults) -> RecordBlock:
        """Return a chunk's records in valid UTF-8. One that is too large, or cannot be decoded, is empty."""
        starts = chunk.content.starts[chunk.part]
        ends = chunk.content.ends[chunk.part]
        is_large = ends - starts > self.options.max_record_mb << 20
        faults.add(is_large, too_large("it", self.options.max_record_mb))
        block = RecordBlock(chunk.content.data, starts, np.where(is_large, starts, ends))
        return self.text.in_utf8(block, faults)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        faults = Faults()
        try:
            return self.split(self.readable_block(chunk, faults), request, faults)
        except WrongGuessError as error:
            place = f"{self.text.content.label}, row {chunk.first + error.row + 1}"
            raise InputError(f"{place}: {error}") from None

    def blocks_for(self, request: ColumnRequest, start: Position) -> Iterator[tuple[Position, RecordBlock]]:
        """Yield `blocks` of the size that the request asks for."""
        return self.blocks(start, CHUNK_BYTES * request.scale)

    def blocks(
        self, start: Position, block_bytes: int | None = None
    ) -> Iterator[tuple[Position, RecordBlock]]:
        """Yield the file in blocks of whole records. Only the last block may have none.

        Each comes with the number of its first record and the offset of its data.
        """
        record = start.record
        offset = max(start.offset, self.body)
        # The start of a record that the last block cut off.
        rest = arrays.read_only(b"")
        final = False
        with self.text.open(offset) as stream:
            while not final:
                self._check_unfinished(record, len(rest))
                # A record longer than a block doubles the next one, which keeps the time linear.
                data, final = _next_block(stream, rest, max(block_bytes or CHUNK_BYTES, len(rest)))
                starts, ends = self.find_records(data, final)
                used = int(ends[-1]) if len(ends) else 0
                if len(starts) or final:
                    yield Position(record, offset), RecordBlock(data if final else data[:used], starts, ends)
                rest = data[used:]
                offset += used
                record += len(starts)
        self.check_ending(rest.tobytes())

    def locate(self, record: int) -> str | None:
        if self.text.content.is_pipe:
            return None
        for position, block in self.blocks(START):
            if record < position.record + len(block.starts):
                line = self._line_at(position.offset + int(block.starts[record - position.record]))
                return None if line == record + 1 else f"line {line}"
        return None

    def _line_at(self, offset: int) -> int:
        """Return the number of the line that holds this offset, counted from 1."""
        line_feeds = 0
        returns = 0
        with self.text.open(0) as stream:
            while offset:
                data = read(stream, min(offset, CHUNK_BYTES))
                if not data:
                    break
                line_feeds += data.count(b"\n")
                returns += data.count(b"\r")
                offset -= len(data)
        return (line_feeds or returns) + 1

    def _check_unfinished(self, record: int, size: int) -> None:
        """Raise if a record whose end has not been found is too large already."""
        # A little slack, for the blank lines before a record.
        limit = (self.options.max_record_mb << 20) + HEAD_BYTES
        if self.options.on_error != "fail":
            limit = max(limit, _LONGEST_SKIPPED)
        if size > limit:
            cause = too_large("it", self.options.max_record_mb)
            raise InputError(f"{self.text.content.label}, row {record + 1}: {cause}. Is a quote left open?")


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    """Tell whether the bytes are valid UTF-8. Unless they are `whole`, they may end inside a character."""
    try:
        codecs.utf_8_decode(data, "strict", whole)
    except UnicodeDecodeError:
        return False
    return True


def encoding_of(data: bytes, given: str | None = None, *, whole: bool = True) -> str:
    """Return Python's name for the encoding of a file, or of its start if it is not `whole`.

    A byte order mark decides first, then `given`, then valid UTF-8, and last chardet.
    """
    for mark, name in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return name
    # "utf-16" leaves the order of the bytes open, so chardet must find that.
    if given not in (None, "utf-16"):
        return "utf-32-le" if given == "utf-32" else given
    if not given and is_utf8(data, whole=whole) and not _has_many_zeros(data):
        return UTF8
    import chardet

    # With the code pages of DOS among them, many short English texts from Windows are misread.
    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO | chardet.EncodingEra.LEGACY_MAC
    guess = chardet.detect(
        _LONG_ASCII.sub(rb"\1\2", data), encoding_era=eras, exclude_encodings=_DISUSED, prefer_superset=True
    )
    name = codecs.lookup(guess["encoding"] or UTF8).name
    if name.startswith("utf-16") or given:
        return "utf-16-be" if name == "utf-16-be" else "utf-16-le"
    return UTF8 if _is_damaged_utf8(data) else name


def decode_document(data: bytes, given: str | None, errors: str = "strict") -> tuple[bytes, str]:
    """Return a whole file as UTF-8 without a byte order mark, and the encoding that it had.

    Folders mix encodings, so a file that is valid UTF-8 beyond ASCII is read as such whatever was given. A
    file that cannot be decoded raises a `ValueError` with the cause.
    """
    if given and not data.isascii() and is_utf8(data):
        given = None
    encoding = encoding_of(data, given)
    if encoding == UTF8 and is_utf8(data):
        return data.removeprefix(codecs.BOM_UTF8), UTF8
    try:
        return data.decode(encoding, errors).encode().removeprefix(codecs.BOM_UTF8), encoding
    except UnicodeError:
        raise ValueError(not_in(encoding)) from None


def not_in(encoding: str) -> str:
    """Say why bytes cannot be decoded. The text follows the name of their file or row."""
    name = "UTF-8" if encoding == UTF8 else encoding
    return f"holds bytes that are not {name}; name its encoding with --encoding"


def after_bom(head: bytes) -> int:
    """Return the offset at which the text begins, after any byte order mark."""
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def is_blank(head: bytes) -> bool:
    """Tell whether the whole file that begins so is white space."""
    return len(head) < HEAD_BYTES and not re.search(rb"\S", head[after_bom(head) :])


def _has_many_zeros(data: bytes) -> bool:
    """UTF-16 without a mark may be valid UTF-8 too, but is told by its zero bytes."""
    start = data[:4096]
    return start.count(0) > len(start) / 16 + 1


def _is_damaged_utf8(data: bytes) -> bool:
    """A few stray bytes must be refused, and not turn all the sound letters into those of a code page."""
    sound = data.decode(errors="ignore")
    sound_bytes = len(sound.encode())
    beyond_ascii = sound_bytes - len(sound.encode("ascii", "ignore"))
    stray_bytes = len(data) - sound_bytes
    return beyond_ascii >= 2 * stray_bytes


class _Transcoder(io.RawIOBase):
    """A stream in any encoding, as UTF-8."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)(_UNDECODABLE)
        self._ready = memoryview(b"")
        self._ended = False

    def readinto(self, buffer: Any) -> int:
        while not self._ready and not self._ended:
            data = read(self._stream, 1 << 18)
            self._ended = not data
            self._ready = memoryview(self._decoder.decode(data, self._ended).encode(errors="surrogatepass"))
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        self._ready = self._ready[count:]
        return count


def _is_valid(block: RecordBlock) -> bool:
    try:
        arrays.text(block.data, np.array([block.starts[0], block.ends[-1]]), large=True).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _has_single_bytes(encoding: str) -> bool:
    return len(bytes(range(256)).decode(encoding, "replace")) == 256


def _next_block(stream: Any, rest: Bytes, size: int) -> tuple[Bytes, bool]:
    """Return `rest` with up to `size` more bytes, and whether the stream has ended."""
    # A little is read first, so that a small file does not hold on to a whole block.
    head_size = min(size, HEAD_BYTES)
    head = read(stream, head_size)
    if len(head) < head_size:
        return arrays.read_only(rest.tobytes() + head), True
    block = np.empty(len(rest) + size, np.uint8)
    known = len(rest) + len(head)
    block[: len(rest)] = rest
    block[len(rest) : known] = arrays.read_only(head)
    filled = known + fill(stream, block[known:].data)
    return arrays.read_only(block[:filled]), filled < len(block)
