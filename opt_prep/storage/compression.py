"""Compressed streams, known by their first bytes."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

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
