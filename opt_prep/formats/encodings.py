"""Bytes to UTF-8. What is not UTF-8 already is in the encoding that the user names, or that chardet finds."""

import codecs
import io
import re
from typing import Any

from opt_prep.storage.content import read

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
