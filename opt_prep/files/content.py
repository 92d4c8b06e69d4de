"""The bytes of one input, whether it is compressed, remote or a pipe."""

import contextlib
import hashlib
import io
import itertools
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from opt_prep.base.errors import InputError
from opt_prep.base.messages import without_password
from opt_prep.files import access, locations
from opt_prep.files.backends import SpillFile

# Compressed streams, known by their first bytes.

_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz"}
# pzstd begins with a frame that holds no data. bzip2 has a block, or for an empty stream the end.
_MAGIC |= {b"\x50\x2a\x4d\x18": "zstd"}
_MAGIC |= {b"BZh%d%s" % (level, block): "bzip2" for level in range(1, 10) for block in (b"1AY", b"\x17rE")}
_MAGICS = tuple(_MAGIC)
_READ_BYTES = 1 << 18


def compression_of(head: bytes) -> str | None:
    if not head.startswith(_MAGICS):
        return None
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def decompressed(stream: Any, compression: str) -> Any:
    """A stream with `readinto`, which raises on any damage that the format can show."""
    if compression == "zstd":
        return pa.CompressedInputStream(stream, "zstd")
    if compression == "gzip":
        import gzip

        return gzip.open(stream)
    import bz2
    import lzma

    return _JoinedStreams(stream, bz2.BZ2Decompressor if compression == "bzip2" else lzma.LZMADecompressor)


def compressed(blocks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    if compression == "zstd":
        # Frames may follow each other.
        yield from (pa.compress(block, "zstd", asbytes=True) for block in blocks)
        return
    import bz2
    import lzma
    import zlib

    kinds: dict[str, Any] = {
        "gzip": lambda: zlib.compressobj(wbits=31),
        "bzip2": bz2.BZ2Compressor,
        "xz": lzma.LZMACompressor,
    }
    compressor = kinds[compression]()
    yield from map(compressor.compress, blocks)
    yield compressor.flush()


class _JoinedStreams(io.RawIOBase):
    """Python's own readers take a damaged later stream for trailing rubbish, and end without a word."""

    def __init__(self, stream: Any, new_decompressor: Callable[[], Any]) -> None:
        self._stream, self._new_decompressor = stream, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(buffer):
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._after_padding(self._decompressor.unused_data)):
                    break
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._stream.read(_READ_BYTES)):
                raise EOFError("the compressed data is cut short")
            if data := self._decompressor.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _after_padding(self, packed: bytes) -> bytes:
        """Zero bytes may stand between streams and after the last."""
        while not packed.lstrip(b"\0"):
            if not (packed := self._stream.read(_READ_BYTES)):
                break
        return packed.lstrip(b"\0")


# How much of a file decides its format, encoding and columns.
HEAD_BYTES = 64 << 10
# A file up to this size is known by its content, so a copy of it counts as the same input.
_HASHED_BYTES = 4 << 20


class FileContent:
    """One file or pipe, opened as often as needed and always under its compression. It holds no open file."""

    def __init__(self, location: str) -> None:
        self.location = locations.anchored(location)
        self.label = "standard input" if location == locations.STDIN else without_password(location)
        self.compression: str | None = None
        self._pipe = None
        if access.is_pipe(location):
            with access.reading(self.label):
                self._pipe = _Pipe(location)

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    def probe(self) -> bytes:
        """Find the compression, and return the first bytes under it."""
        head = self.head()
        self.compression = compression_of(head)
        return self.head() if self.compression else head

    def head(self) -> bytes:
        with self.open() as stream:
            return read(stream, HEAD_BYTES)

    @contextlib.contextmanager
    def open(self, offset: int = 0) -> Iterator[Any]:
        """A stream with `readinto`. A failure inside the block is reported as a failure to read."""
        with access.reading(self.label), contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(
                self._pipe.replay() if self._pipe else access.backend_of(self.location).open(self.location)
            )
            if self.compression:
                stream = stack.enter_context(decompressed(stream, self.compression))
            if self.can_seek():
                stream.seek(offset)
            else:
                skip(stream, offset)
            yield stream

    @contextlib.contextmanager
    def random_access(self) -> Iterator[Any]:
        """A file that can seek, if need be a temporary copy."""
        if self._pipe and not self.compression:
            with access.reading(self.label):
                yield self._pipe.whole()
            return
        with self.open() as stream:
            if self.can_seek():
                yield stream
                return
            with SpillFile() as copy:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield copy

    def stop_keeping(self) -> None:
        """The next reading is the last, so a pipe need not keep what it gives."""
        if self._pipe:
            self._pipe.stop_keeping()

    def size(self) -> int | None:
        entry = None if self._pipe or self.compression else access.look_up(self.location)
        return entry.size if entry else None

    def fingerprint(self) -> str | None:
        if self._pipe:
            return None
        data = access.read_small(self.location, HEAD_BYTES)
        entry = None if data else access.look_up(self.location)
        if entry and (entry.size is None or entry.size > _HASHED_BYTES):
            return f"{entry.size} {entry.version}"
        return hashlib.sha256(data or access.read_bytes(self.location)).hexdigest()

    def can_seek(self) -> bool:
        return not (self._pipe or self.compression)


class JoinedContent(FileContent):
    """Small plain files, each on new lines. All begin with the same `opening` bytes, which come only once."""

    def __init__(self, joined: Sequence[str], opening: int) -> None:
        super().__init__(joined[0])
        self._files, self._opening = joined, opening
        # Where each file ended when they were last opened.
        self.ends: list[int] = []

    @contextlib.contextmanager
    def open(self, offset: int = 0) -> Iterator[Any]:
        first, *others = map(access.read_bytes, self._files)
        parts = [first + b"\n", *(each[self._opening :] + b"\n" for each in others)]
        self.ends = list(itertools.accumulate(map(len, parts)))
        yield io.BytesIO(b"".join(parts)[offset:])


def fill(stream: Any, buffer: memoryview) -> int:
    """Read until the buffer is full or the stream ends."""
    filled = 0
    while filled < len(buffer) and (count := stream.readinto(buffer[filled:])):
        filled += count
    return filled


def read(stream: Any, size: int) -> bytes:
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: fill(stream, buffer)])


def skip(stream: Any, count: int) -> None:
    while count and (passed := len(read(stream, min(count, 1 << 20)))):
        count -= passed


class _Pipe:
    """Keeps what detection has read, so that reading can start again from the first byte."""

    def __init__(self, location: str) -> None:
        if location == locations.STDIN:
            # Unbuffered, since a thread that waits inside a buffered read makes Python abort on exit.
            self.stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        else:
            self.stream = io.FileIO(location)
        self.kept = SpillFile()
        self.keeping, self.spent = True, False

    def stop_keeping(self) -> None:
        self.keeping = False

    def replay(self) -> io.RawIOBase:
        if self.spent:
            raise InputError("a pipe can be read only once; save it to a file first")
        self.kept.seek(0)
        return _Replay(self)

    def whole(self) -> Any:
        shutil.copyfileobj(self.stream, self.kept)
        self.kept.seek(0)
        return self.kept


class _Replay(io.RawIOBase):
    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pipe = self._pipe
        if count := pipe.kept.readinto(buffer):
            return count
        count = pipe.stream.readinto(buffer)
        if pipe.keeping:
            pipe.kept.write(buffer[:count])
        else:
            pipe.spent = True
        return count


class WholeReads(io.RawIOBase):
    """Arrow takes a short read, which pipes give, for the end of the file."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.reached_end = stream, False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # In parts, since a damaged file may ask for more than memory holds.
        parts = []
        while size and (part := read(self._stream, min(size, 64 << 20) if size > 0 else 1 << 20)):
            parts.append(part)
            size -= len(part)
        self.reached_end |= size > 0
        return b"".join(parts)
