"""Which encoding bytes are in.

Unicode encodings prove themselves. Of the others only cp1252 is ever assumed, and only for bytes that read as
Western text: a statistical guess among code pages would misread short files silently.
"""

import codecs
import io
import re
from typing import Any

from opt_prep.formats.code_pages import likely_encodings
from opt_prep.storage.content import read

UTF8, WESTERN = "utf-8", "cp1252"

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: UTF8,
}
# UTF-8 that no cp1252 text holds by chance, as it does hold `ß“` and `é »`.
_CLEARLY_UTF8 = re.compile(
    rb"[\xc2-\xc5][\x80-\xbf]|[\xe2\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}"
    rb"|(?:[\xc6-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){2}"
)
# What other code pages, and damaged UTF-8, look like when they are read as cp1252.
_FOREIGN = re.compile(
    r"[À-ÿ]{4,}|\b[À-ÿ]{2,}\b"  # Cyrillic, Greek, Hebrew, Arabic
    r"|[À-ÿ][¡-¨¬¯±µ¶¸¼-¿ƒ†‡ˆ‰˜]|[ƒ‚][^\0-\x7f]|ƒ"  # East Asian
    r"|[a-z][À-ÖØ-ÞŠŽŒŸ]|\b[ÒÓ][A-Z][a-z]|[ÃÂ](?![A-Za-z])|â€"  # Mac Roman, damaged UTF-8
    r"|[^\W\d][¡-ª¬¯±-³¶¸-º¼-¿‚„†‡ˆ‰˜™][^\W\d]"  # a sign inside a word: Polish, DOS
    r"|[ýþðÿÝÞÐšž]|ì[^\W\d]|øí|õ(?!e)"  # Turkish, Czech, Hungarian
)
_FOREIGN_SHARE = 0.05
# So many such characters show that one row is in another code page than its file's start.
_CLEARLY_FOREIGN = 8
_UNDECODABLE = "opt-prep-undecodable"
# A lone surrogate is not valid UTF-8, so only the row that holds it is rejected.
codecs.register_error(_UNDECODABLE, lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


def evident_encoding(head: bytes, given: str | None) -> str | None:
    """The encoding by the byte order mark, the user's word, or the zero bytes of UTF-16 without a mark."""
    for mark, name in _BOMS.items():
        if head.startswith(mark):
            return name
    if given not in (None, "utf-16"):
        return "utf-32-le" if given == "utf-32" else given
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    if given or (max(even, odd) > min(len(head), 4096) / 16 + 1 and max(even, odd) > 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    try:
        codecs.utf_8_decode(data, "strict", whole)
    except UnicodeDecodeError:
        return False
    return True


def is_clearly_utf8(head: bytes) -> bool:
    return is_utf8(head, whole=False) and bool(_CLEARLY_UTF8.search(head))


def reads_as_western(data: bytes) -> bool:
    """Whether bytes that are not UTF-8 make sense as cp1252."""
    try:
        text = data.decode(WESTERN)
    except UnicodeDecodeError:
        return False
    accented, foreign = _count_letters(text)
    return not _CLEARLY_UTF8.search(data) and foreign <= _FOREIGN_SHARE * accented


def western_row(row: bytes) -> bytes | None:
    """A row of a cp1252 file as UTF-8. Files get joined, so a row that is plainly UTF-8 stays as it is.

    None for a row that is in neither.
    """
    if row.isascii() or _CLEARLY_UTF8.search(row):
        return row if is_utf8(row) else None
    try:
        text = row.decode(WESTERN)
    except UnicodeDecodeError:
        return None
    accented, foreign = _count_letters(text)
    return None if foreign >= max(_CLEARLY_FOREIGN, accented / 2) else text.encode()


def _count_letters(text: str) -> tuple[int, int]:
    """How many characters lie beyond ASCII, and how many stand in runs that no Western text has."""
    return len(text) - len(text.encode("ascii", "ignore")), sum(map(len, _FOREIGN.findall(text)))


def decode_document(data: bytes, given: str | None) -> tuple[bytes, str]:
    """A whole file as UTF-8 without a byte order mark, and its encoding. Raises ValueError with the cause.

    Folders mix encodings, so a file that is valid UTF-8 beyond ASCII is read as such whatever was given.
    """
    encoding = evident_encoding(data, given)
    could_be_utf8 = encoding in (None, UTF8) or not (encoding.startswith("utf") or data.isascii())
    if could_be_utf8 and (data.isascii() or is_utf8(data)):
        return data.removeprefix(codecs.BOM_UTF8), UTF8
    if encoding is None and not reads_as_western(data):
        raise ValueError(not_in(UTF8, data))
    encoding = encoding or WESTERN
    try:
        return data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8), encoding
    except UnicodeError:
        raise ValueError(not_in(encoding, data)) from None


def not_in(encoding: str, data: bytes) -> str:
    """Why these bytes cannot be read, to follow their name."""
    if encoding != UTF8:
        return f"holds bytes that are not {encoding}; name its encoding with --encoding"
    readings = " or ".join(f"{name} ({sample!r})" for name, sample in likely_encodings(data))
    return "is not UTF-8; name its encoding with --encoding" + (
        f". It could be {readings}" if readings else ""
    )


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
