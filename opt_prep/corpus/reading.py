"""One document file of any kind to its text."""

import functools
import io
import logging
import os
import re
import shutil
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence

from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import Recent
from opt_prep.corpus.document import Document
from opt_prep.corpus.extraction.kinds import (
    BINARY_KINDS,
    EMPTY_RECEIPT,
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    declared_encoding,
    kind_of,
    typed_into_receipt,
)
from opt_prep.files import access, locations, text_files
from opt_prep.files.backends import Entry, SpillFile
from opt_prep.files.content import HEAD_BYTES, FileContent, compression_of, read
from opt_prep.files.formats import foreign_kind
from opt_prep.files.table import too_large
from opt_prep.files.text_files import is_utf8

# A zip archive as a folder. A member's location is that of the archive, a slash, and its name.

# Students hand in archives, which the course site puts into one of its own.
_MOST_DEPTH = 3
# No documents shrink more. Beyond the limit on one file, an archive that claims to is refused.
_MOST_SHRINKING = 100
_ARCHIVE = re.compile(r"(?i)\.zip(?=/)")
_UTF8_FLAG = 0x800
_UNICODE_PATH_FIELD = 0x7075
# Windows writes names in the code page that DOS had in the user's country.
_CODE_PAGES = "cp437 cp737 cp850 cp852 cp857 cp862 cp866 cp874 cp932 cp949 big5 gb18030".split()
# Before a suffix, a backslash is the second byte of a character whose code page was mistaken.
_HALF_CHARACTER = re.compile(r"(?<=[^\0-\x7f])\\(?=\.\w+$)")


def is_archive(location: str) -> bool:
    """fsspec opens a chain such as `zip://a.txt::a.zip` by itself."""
    return (
        location.lower().endswith(".zip")
        and "::" not in location
        and len(_ARCHIVE.findall(location)) < _MOST_DEPTH
    )


def members(location: str, limit_mb: int) -> Iterator[tuple[str, Entry]]:
    """The visible files at any depth, by their locations."""
    for name, member in sorted(_open(location, limit_mb)[1].items()):
        if not any(map(locations.is_hidden, name.split("/"))):
            yield f"{location}/{name}", Entry(False, member.file_size, str(member.CRC))


def outermost(location: str) -> str:
    """The file that holds a member. Any other location stays as it is."""
    for found in _ARCHIVE.finditer(location):
        if (entry := access.look_up(location[: found.end()])) and not entry.is_folder:
            return location[: found.end()]
    return location


def read_member(location: str, limit_mb: int) -> bytes | None:
    """None for a location that lies in no archive."""
    if locations.is_web(location) or (first := len(outermost(location))) == len(location):
        return None
    for found in _ARCHIVE.finditer(location, first - len(".zip")):
        archive, named = _open(location[: found.end()], limit_mb)
        if member := named.get(location[found.end() + 1 :]):
            if member.file_size > limit_mb << 20:
                raise InputError(too_large(location, limit_mb))
            with access.reading(location):
                return archive.read(member)
    raise InputError(f"{location} does not exist; check the path")


def _open(location: str, limit_mb: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    return _opened(locations.anchored(location), limit_mb, access.look_up(outermost(location)), os.getpid())


@functools.lru_cache(maxsize=_MOST_DEPTH + 1)
def _opened(
    location: str, limit_mb: int, version: Entry | None, process: int
) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """A changed file is opened anew. So is any in a forked process, which would share its parent's offset."""
    with access.reading(location):
        if (inner := read_member(location, limit_mb)) is not None:
            archive = zipfile.ZipFile(io.BytesIO(inner))
        elif locations.is_remote(location):
            with FileContent(location).open() as stream:
                shutil.copyfileobj(stream, copy := SpillFile())
            archive = zipfile.ZipFile(copy)
        else:
            archive = zipfile.ZipFile(location)
    packed, unpacked = (
        sum(getattr(each, size) for each in archive.infolist()) for size in ("compress_size", "file_size")
    )
    if unpacked > max(limit_mb << 20, _MOST_SHRINKING * packed):
        raise InputError(too_large(f"{location}, once it is unpacked,", limit_mb))
    named: dict[str, zipfile.ZipInfo] = {}
    for member, written in zip(archive.infolist(), _names_of(archive.infolist()), strict=True):
        parts = re.split(r"[/\\]", _HALF_CHARACTER.sub("_", written))
        if parts[-1]:
            name = "/".join(part for part in parts if part not in ("", ".", ".."))
            named[name if name not in named else f"{len(named)}/{name}"] = member
    return archive, named


def _names_of(listed: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Those that are not in Unicode share one code page, which is told from all of them together."""
    names = [_stored_name(member) for member in listed]
    code_page = "cp437"
    if undecoded := [name for name in names if isinstance(name, bytes)]:
        import chardet

        guess = chardet.detect(
            b"\n".join(undecoded), include_encodings=_CODE_PAGES, no_match_encoding="cp437"
        )
        code_page = guess["encoding"] or code_page
    return [name.decode(code_page, "replace") if isinstance(name, bytes) else name for name in names]


def _stored_name(member: zipfile.ZipInfo) -> str | bytes:
    """Bytes where the archive does not say how to read them. `filename` differs among versions of Python."""
    if member.flag_bits & _UTF8_FLAG:
        return member.orig_filename
    stored = member.orig_filename.encode("cp437")
    fields = member.extra
    while len(fields) >= 4:
        kind, size = struct.unpack_from("<HH", fields)
        content = fields[4 : 4 + size]
        # The checksum shows that no program has renamed the member and left this field as it was.
        if kind == _UNICODE_PATH_FIELD and content[:5] == struct.pack("<BL", 1, zlib.crc32(stored)):
            stored = content[5:] or stored
            break
        fields = fields[4 + size :]
    # macOS writes UTF-8 without saying so.
    return stored.decode() if is_utf8(stored) else stored


_log = logging.getLogger(__name__)
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
# No limit is lower.
_SMALL_BYTES = 1 << 20
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*")


class DocumentReader:
    """Threads may share one. It says once which other encodings than UTF-8 it meets."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._encodings_seen = options, {text_files.UTF8, options.encoding}
        self._limits = ExtractionLimits(options.max_pages, options.max_record_mb, options.max_extract_seconds)

    def read(self, location: str) -> DocumentText:
        """Raises `InputError` with the file's name and the cause."""
        served, charset = access.declared_type(location, self._options.max_record_mb << 20)
        data = _read_whole(location, self._options.max_record_mb)
        kind = kind_of(location, data, served)
        try:
            if kind not in ("pdf", "rtf"):
                _refuse_foreign(data)
            if kind == "html":
                data = self._decoded(location, data, charset or declared_encoding(data), "replace")
            elif kind not in BINARY_KINDS:
                data = self._decoded(location, data, charset, "strict")
            typed = typed_into_receipt(location, data) if kind is None else None
            if typed is not None:
                return DocumentText(typed, notes=() if typed else (EMPTY_RECEIPT,))
            if kind is None:
                return DocumentText(data)
            from opt_prep.corpus.extraction.workers import extract_text

            found = extract_text(kind, data, self._limits)
        except ExtractionError as error:
            raise InputError(f"{location} {error}") from None
        for note in found.notes:
            _log.warning("%s %s", locations.as_unicode(location), note)
        return found

    def _decoded(self, location: str, data: bytes, declared: str | None, errors: str) -> bytes:
        try:
            text, encoding = text_files.decode_document(data, declared or self._options.encoding, errors)
        except ValueError as error:
            raise InputError(f"{location} {error}") from None
        if encoding not in self._encodings_seen:
            self._encodings_seen.add(encoding)
            _log.info("%s: encoding %s. Further documents in it are not listed.", location, encoding)
        return text


def read_document(location: str, options: ReadOptions | None = None) -> str:
    return DocumentReader(options or ReadOptions()).read(location).text.decode()


def _refuse_foreign(data: bytes) -> None:
    if kind := foreign_kind(data):
        if _ENCRYPTED_OFFICE in data:
            raise ExtractionError("is encrypted; save a copy without a password")
        raise ExtractionError(f"is {kind}; save it as .docx or as plain text")
    if _IMAGE.match(data):
        raise ExtractionError("is an image; if it is a scanned page, run OCR on it first")


def _read_whole(location: str, limit_mb: int) -> bytes:
    """A file's bytes, decompressed."""
    if is_archive(location):
        # It raises why the archive was not taken as a folder, if it can.
        list(members(location, limit_mb))
    if (small := access.read_small(location, _SMALL_BYTES)) is not None and not compression_of(small):
        return small
    if (member := read_member(location, limit_mb)) is not None:
        return member
    content, limit = FileContent(location), limit_mb << 20
    data = content.probe()
    if len(data) == HEAD_BYTES:
        parts = [data]
        with content.open(len(data)) as stream:
            while sum(map(len, parts)) <= limit and (part := read(stream, 1 << 20)):
                parts.append(part)
        data = b"".join(parts)
    if len(data) > limit:
        raise InputError(too_large(location, limit_mb))
    return data


# The document files that were used last, which many pairs may name.

CACHE_BYTES = 64 << 20


class RecentFiles:
    """Holds up to `CACHE_BYTES`. Of the threads that want one file, one reads it."""

    def __init__(self, read: Callable[[str], Document]) -> None:
        self._read, self._changed = read, threading.Condition()
        # A document, or why there is none: a file that takes minutes to fail must not do so for every pair.
        self.held = Recent[Document | str](CACHE_BYTES)
        self.being_read: set[str] = set()

    def get(self, name: str) -> Document:
        with self._changed:
            self._changed.wait_for(lambda: name not in self.being_read)
            if (found := self.held.get(name)) is None:
                self.being_read.add(name)
        if isinstance(found := found or self._read_and_keep(name), str):
            raise InputError(found)
        return found

    def _read_and_keep(self, name: str) -> Document | str:
        found: Document | str | None = None
        try:
            found = self._read(name)
        except InputError as error:
            found = str(error)
        finally:
            with self._changed:
                self.being_read.discard(name)
                self._changed.notify_all()
                if found is not None:
                    self.held.put(name, found, len(found if isinstance(found, str) else found.text))
        return found
