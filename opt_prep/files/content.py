"""The bytes of one input, whether it is compressed, remote or a pipe."""

import contextlib
import hashlib
import io
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from opt_prep.base.errors import InputError
from opt_prep.base.messages import without_password
from opt_prep.files import access, locations
from opt_prep.files.backends import SpillFile

# Compressed streams are known by their first bytes.
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    # pzstd begins with a frame that holds no data.
    b"\x50\x2a\x4d\x18": "zstd",
    b"\xfd7zXZ\0": "xz",
    # After its level, bzip2 has a block, or the end of an empty stream.
    **{b"BZh%d%s" % (level, block): "bzip2" for level in range(1, 10) for block in (b"1AY", b"\x17rE")},
}
_MAGICS = tuple(_MAGIC)
_READ_BYTES = 1 << 18

# How much of a file decides its format, encoding and columns.
HEAD_BYTES = 64 << 10
# A file up to this size is known by its content, so a copy of it counts as the same input.
_HASHED_BYTES = 4 << 20


class FileContent:
    """One file or pipe, which can be opened again and again. It holds no open file.

    Once `probe` has found a compression, everything that is read is decompressed.
    """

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
        """Find the compression, and return the first bytes after decompressing."""
        head = self.head()
        self.compression = compression_of(head)
        return self.head() if self.compression else head

    def head(self) -> bytes:
        with self.open() as stream:
            return read(stream, HEAD_BYTES)

    @contextlib.contextmanager
    def open(self, offset: int = 0) -> Iterator[Any]:
        """Give a stream with `readinto`. A failure inside the block is reported as a failure to read."""
        with access.reading(self.label), contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(
                self._pipe.replay() if self._pipe else access.backend_of(self.location).open(self.location)
            )
            if self.compression:
                stream = stack.enter_context(_decompressed(stream, self.compression))
            if self.can_seek():
                stream.seek(offset)
            else:
                skip(stream, offset)
            yield stream

    @contextlib.contextmanager
    def random_access(self) -> Iterator[Any]:
        """Give a file that can seek, which is a temporary copy if need be."""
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
        """Announce that the next reading is the last, so that a pipe need not keep what it gives."""
        if self._pipe:
            self._pipe.stop_keeping()

    def size(self) -> int | None:
        entry = None if self._pipe or self.compression else access.look_up(self.location)
        return entry.size if entry else None

    def fingerprint(self) -> str | None:
        """Return a text that changes when the file does. A pipe has none."""
        if self._pipe:
            return None
        data = access.read_small(self.location, HEAD_BYTES)
        entry = None if data else access.look_up(self.location)
        if entry and (entry.size is None or entry.size > _HASHED_BYTES):
            return f"{entry.size} {entry.version}"
        return hashlib.sha256(data or access.read_bytes(self.location)).hexdigest()

    def can_seek(self) -> bool:
        return not (self._pipe or self.compression)


class WholeReads(io.RawIOBase):
    """A stream whose reads are short only at its end. Arrow takes a pipe's short read for the end."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.reached_end = False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # In parts, since a damaged file may ask for more than memory holds.
        parts = []
        while size:
            part = read(self._stream, min(size, 64 << 20) if size > 0 else 1 << 20)
            if not part:
                break
            parts.append(part)
            size -= len(part)
        self.reached_end |= size > 0
        return b"".join(parts)


def compression_of(head: bytes) -> str | None:
    if not head.startswith(_MAGICS):
        return None
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def compressed(blocks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    if compression == "zstd":
        # Each block becomes a zstd frame, and frames may follow each other.
        for block in blocks:
            yield pa.compress(block, "zstd", asbytes=True)
        return
    import bz2
    import lzma
    import zlib

    compressor: Any
    if compression == "gzip":
        compressor = zlib.compressobj(wbits=31)
    elif compression == "bzip2":
        compressor = bz2.BZ2Compressor()
    else:
        compressor = lzma.LZMACompressor()
    yield from map(compressor.compress, blocks)
    yield compressor.flush()


def fill(stream: Any, buffer: memoryview) -> int:
    """Read until the buffer is full or the stream ends, and return the number of bytes."""
    filled = 0
    while filled < len(buffer):
        count = stream.readinto(buffer[filled:])
        if not count:
            break
        filled += count
    return filled


def read(stream: Any, size: int) -> bytes:
    """Read `size` bytes, or fewer only where the stream ends."""
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: fill(stream, buffer)])


def skip(stream: Any, count: int) -> None:
    """Pass over `count` bytes of a stream that cannot seek."""
    while count:
        passed = len(read(stream, min(count, 1 << 20)))
        if not passed:
            break
        count -= passed


def _decompressed(stream: Any, compression: str) -> Any:
    """Return a stream with `readinto`, which raises on any damage that the format can show."""
    if compression == "zstd":
        return pa.CompressedInputStream(stream, "zstd")
    if compression == "gzip":
        import gzip

        return gzip.open(stream)
    import bz2
    import lzma

    return _JoinedStreams(stream, bz2.BZ2Decompressor if compression == "bzip2" else lzma.LZMADecompressor)


class _JoinedStreams(io.RawIOBase):
    """A reader of bzip2 or xz streams that follow each other in one file.

    Python's own readers take a damaged later stream for trailing rubbish, and end without an error.
    """

    def __init__(self, stream: Any, new_decompressor: Callable[[], Any]) -> None:
        self._stream = stream
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(buffer):
            packed = b""
            if self._decompressor.eof:
                packed = self._after_padding(self._decompressor.unused_data)
                if not packed:
                    break
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                packed = self._stream.read(_READ_BYTES)
                if not packed:
                    raise EOFError("the compressed data is cut short")
            data = self._decompressor.decompress(packed, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _after_padding(self, packed: bytes) -> bytes:
        """Pass over the zero bytes that may stand between streams and after the last."""
        while not packed.lstrip(b"\0"):
            packed = self._stream.read(_READ_BYTES)
            if not packed:
                break
        return packed.lstrip(b"\0")


class _Pipe:
    """A pipe that keeps what detection has read, so that reading can start again from the first byte."""

    def __init__(self, location: str) -> None:
        if location == locations.STDIN:
            # Unbuffered, since a thread that waits inside a buffered read makes Python abort on exit.
            self.stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        else:
            self.stream = io.FileIO(location)
        self.kept = SpillFile()
        self.keeping = True
        # Whether bytes were read that are not kept.
        self.spent = False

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
    """A stream of what a pipe has kept, and then of the rest of the pipe."""

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pipe = self._pipe
        count = pipe.kept.readinto(buffer)
        if count:
            return count
        count = pipe.stream.readinto(buffer)
        if pipe.keeping:
            pipe.kept.write(buffer[:count])
        else:
            pipe.spent = True
        return count
