"""Reads document files: one of any kind to its text, whether it lies in a folder or in a zip archive.

An archive counts as a folder. A member's location is that of the archive, a slash, and the member's name.
"""

import contextlib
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError
from opt_prep.base.options import listed
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import Recent
from opt_prep.corpus.document import Document, Text, as_columns
from opt_prep.corpus.extraction.kinds import (
    BINARY_KINDS,
    EMPTY_RECEIPT,
    PLAIN_SUFFIXES,
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    declared_encoding,
    extractor_version,
    kind_of,
    typed_into_receipt,
)
from opt_prep.files import access, locations, text_files
from opt_prep.files.backends import Entry, SpillFile
from opt_prep.files.content import HEAD_BYTES, FileContent, compression_of, read
from opt_prep.files.formats import foreign_kind
from opt_prep.files.locations import AllowedPaths
from opt_prep.files.table import Faults, too_large
from opt_prep.files.text_files import is_utf8

# So much is kept of the files that were used last, which many pairs may name.
CACHE_BYTES = 64 << 20
# Asking a remote store for each size would take as long as reading the files.
_ASSUMED_REMOTE_BYTES = 64 << 10
# A byte to extract counts as so many of plain text, so that a few such files are spread over all threads.
_EXTRACTION_WEIGHT = 8
# A file of this size is below any limit that a user can set.
_SMALL_BYTES = 1 << 20
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*")

# Students hand in archives, which the course site puts into one of its own.
_DEEPEST_ARCHIVE = 3
# No documents shrink more. Beyond the limit on one file, an archive that claims to is refused.
_MOST_SHRINKING = 100
_ARCHIVE_END = re.compile(r"(?i)\.zip(?=/)")
_UTF8_FLAG = 0x800
_UNICODE_PATH_FIELD = 0x7075
# Windows writes names in the code page that DOS had in the user's country.
_CODE_PAGES = "cp437 cp737 cp850 cp852 cp857 cp862 cp866 cp874 cp932 cp949 big5 gb18030".split()
# Before a suffix, a backslash is the second byte of a character whose code page was mistaken.
_HALF_CHARACTER = re.compile(r"(?<=[^\0-\x7f])\\(?=\.\w+$)")
_log = logging.getLogger(__name__)


class DocumentReader:
    """Threads may share one. It logs each encoding other than UTF-8 when it first meets it."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._encodings_seen = {text_files.UTF8, options.encoding}
        self._limits = ExtractionLimits(options.max_pages, options.max_record_mb, options.max_extract_seconds)

    def read(self, location: str) -> DocumentText:
        """Raises `InputError` with the file's name and the cause."""
        try:
            return self._extract(location)
        except ExtractionError as error:
            raise InputError(f"{location} {error}") from None

    def _extract(self, location: str) -> DocumentText:
        served_type, charset = access.declared_type(location, self._options.max_record_mb << 20)
        data = _read_whole(location, self._options.max_record_mb)
        kind = kind_of(location, data, served_type)
        if kind not in ("pdf", "rtf"):
            _refuse_foreign(data)
        if kind == "html":
            data = self._decoded(location, data, charset or declared_encoding(data), "replace")
        elif kind not in BINARY_KINDS:
            data = self._decoded(location, data, charset, "strict")
        if kind is None:
            typed = typed_into_receipt(location, data)
            if typed is None:
                return DocumentText(data)
            return DocumentText(typed, notes=() if typed else (EMPTY_RECEIPT,))
        from opt_prep.corpus.extraction.running import extract_text

        extracted = extract_text(kind, data, self._limits)
        for note in extracted.notes:
            _log.warning("%s %s", locations.as_unicode(location), note)
        return extracted

    def _decoded(self, location: str, data: bytes, declared: str | None, errors: str) -> bytes:
        try:
            text, encoding = text_files.decode_document(data, declared or self._options.encoding, errors)
        except ValueError as error:
            raise InputError(f"{location} {error}") from None
        if encoding not in self._encodings_seen:
            self._encodings_seen.add(encoding)
            _log.info("%s: encoding %s. Further documents in it are not listed.", location, encoding)
        return text


class DocumentFolder:
    """A folder whose files some pairs name by their paths. It keeps the texts that were used last.

    If it is `confined`, a path must lie in the folder or in one of `--allow-paths`. Threads may share it: of
    those that want one file, one reads it and the others wait.
    """

    def __init__(self, folder: str, options: ReadOptions, *, confined: bool = False) -> None:
        self._folder = folder
        self._options = options
        self._allowed = AllowedPaths([folder, *listed(options.allow_paths)]) if confined else None
        # The folder from which a relative `folder` starts, unless that is the working directory.
        self._base = ""
        self._start_reading()

    def __getstate__(self) -> tuple[Any, ...]:
        """Another process has its own working directory."""
        return self._folder, self._options, self._allowed, locations.anchored(self._base)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._folder, self._options, self._allowed, self._base = state
        self._start_reading()

    def read(self, name: str) -> Document:
        """A file that cannot be read comes with its `fault`. That is kept, as failing may take minutes."""
        with self._changed:
            self._changed.wait_for(lambda: name not in self._being_read)
            document = self._recent.get(name)
            if document is not None:
                return document
            self._being_read.add(name)
        try:
            document = self._read_anew(name)
            return self._recent.put(name, document, len(document.fault or document.text))
        finally:
            with self._changed:
                self._being_read.discard(name)
                self._changed.notify_all()

    def get(self, name: str) -> Text:
        document = self.read(name)
        if document.fault:
            raise InputError(document.fault)
        return document.text

    def fetch(self, names: Sequence[str | None], faults: Faults) -> tuple[pa.Array, pa.Array | None]:
        # Threads that need the same files first extract those that no other has begun, and only then wait.
        for row, name in enumerate(names):
            if name is None or row in faults or name in self._being_read or name in self._recent:
                continue
            if kind_of(name):
                self.read(name)
        return fetch_columns(self.get, names, faults)

    def size(self, name: str) -> int:
        """The bytes of plain text that would take about as long as this document, or 0 if it is not there."""
        document = self._recent.get(name)
        if document is not None and not document.fault:
            return len(document.text)
        try:
            location = self.location(name)
            size = _ASSUMED_REMOTE_BYTES if locations.is_remote(location) else os.path.getsize(location)
        except (OSError, ValueError):
            return 0
        return weighted_size(name, size)

    def location(self, name: str) -> str:
        """Raises `InputError` for a path that is not allowed."""
        location = locations.join(self._folder, name)
        # A table may come from Windows, and its cells may have stray spaces.
        tidied = locations.join(self._folder, name.strip().replace("\\", "/"))
        if location != tidied and not os.path.exists(location):
            location = tidied
        location = anchored_at(self._base, location)
        return self._allowed.check(location, name) if self._allowed else location

    def allowed(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Those of these files that may be read, each with its location."""
        for name in dict.fromkeys(names):
            with contextlib.suppress(InputError):
                yield name, self.location(name)

    def fingerprint(self, names: Iterable[str]) -> str:
        """It changes when one of these documents does."""
        location_of = dict(self.allowed(names))
        entries = access.look_up_many(location_of.values(), self._options.max_record_mb << 20)
        return fingerprint_files([(name, entries[location]) for name, location in location_of.items()])

    def _start_reading(self) -> None:
        self._reader = DocumentReader(self._options)
        self._recent = Recent[Document](CACHE_BYTES)
        self._being_read: set[str] = set()
        self._changed = threading.Condition()

    def _read_anew(self, name: str) -> Document:
        try:
            extracted = self._reader.read(self.location(name))
        except InputError as error:
            return Document(name, fault=str(error))
        return Document(name, text=extracted.text, page_starts=extracted.page_starts, notes=extracted.notes)


def read_document(location: str, options: ReadOptions | None = None) -> str:
    return DocumentReader(options or ReadOptions()).read(location).text.decode()


def fetch_columns(
    text_of: Callable[[str], Text], names: Sequence[str | None], faults: Faults
) -> tuple[pa.Array, pa.Array | None]:
    """The texts that some rows name, as `as_columns` gives them. A row that has or gets a fault has none."""
    texts: list[Text] = [b""] * len(names)
    for row, name in enumerate(names):
        if name is None or row in faults:
            continue
        try:
            texts[row] = text_of(name)
        except InputError as error:
            faults[row] = str(error)
    return as_columns(texts)


def fingerprint_files(files: Sequence[tuple[str, Entry | None]], tables: Sequence[object] = ()) -> str:
    """It changes with a file's size or time, with a table, and with the way in which text is extracted."""
    parts = [*files, *tables]
    if any(locations.suffix_of(name) not in PLAIN_SUFFIXES for name, _ in files):
        parts.append(extractor_version())
    return digest(parts)


def weighted_size(name: str, size: int) -> int:
    """The bytes of plain text that would take about as long as this file."""
    return size * _EXTRACTION_WEIGHT if kind_of(name) else size


def anchored_at(base: str, location: str) -> str:
    """A file that happens to have the name of standard input is still a file."""
    if not base and location == locations.STDIN:
        base = "."
    return locations.join(base, location)


def is_archive(location: str) -> bool:
    # fsspec opens a chain such as `zip://a.txt::a.zip` by itself.
    if "::" in location or not location.lower().endswith(".zip"):
        return False
    return len(_ARCHIVE_END.findall(location)) < _DEEPEST_ARCHIVE


def members(location: str, limit_mb: int) -> Iterator[tuple[str, Entry]]:
    """The visible files of an archive at any depth, by their locations."""
    for name, member in sorted(_open_archive(location, limit_mb).members.items()):
        if not any(map(locations.is_hidden, name.split("/"))):
            yield f"{location}/{name}", Entry(False, member.file_size, str(member.CRC))


def outermost(location: str) -> str:
    """The archive on disk that holds a member. Any other location stays as it is."""
    for suffix in _ARCHIVE_END.finditer(location):
        archive = location[: suffix.end()]
        entry = access.look_up(archive)
        if entry and not entry.is_folder:
            return archive
    return location


def read_member(location: str, limit_mb: int) -> bytes | None:
    """The bytes of a member of an archive, or None if the location lies in no archive."""
    if locations.is_web(location):
        return None
    on_disk = outermost(location)
    if on_disk == location:
        return None
    for suffix in _ARCHIVE_END.finditer(location, len(on_disk) - len(".zip")):
        archive = _open_archive(location[: suffix.end()], limit_mb)
        member = archive.members.get(location[suffix.end() + 1 :])
        if member is None:
            continue
        if member.file_size > limit_mb << 20:
            raise InputError(too_large(location, limit_mb))
        with access.reading(location):
            return archive.file.read(member)
    raise InputError(f"{location} does not exist; check the path")


def _refuse_foreign(data: bytes) -> None:
    kind = foreign_kind(data)
    if kind and _ENCRYPTED_OFFICE in data:
        raise ExtractionError("is encrypted; save a copy without a password")
    if kind:
        raise ExtractionError(f"is {kind}; save it as .docx or as plain text")
    if _IMAGE.match(data):
        raise ExtractionError("is an image; if it is a scanned page, run OCR on it first")


def _read_whole(location: str, limit_mb: int) -> bytes:
    """A file's bytes, decompressed."""
    if is_archive(location):
        # This raises why the archive was not taken as a folder, if it can.
        list(members(location, limit_mb))
    small = access.read_small(location, _SMALL_BYTES)
    if small is not None and not compression_of(small):
        return small
    member = read_member(location, limit_mb)
    if member is not None:
        return member
    content = FileContent(location)
    parts = [content.probe()]
    size = len(parts[0])
    if size == HEAD_BYTES:
        with content.open(size) as stream:
            while size <= limit_mb << 20 and parts[-1]:
                parts.append(read(stream, _SMALL_BYTES))
                size += len(parts[-1])
    if size > limit_mb << 20:
        raise InputError(too_large(location, limit_mb))
    return b"".join(parts)


class _Archive(NamedTuple):
    file: zipfile.ZipFile
    # The files in it, by the names that their locations end with.
    members: dict[str, zipfile.ZipInfo]


def _open_archive(location: str, limit_mb: int) -> _Archive:
    version = access.look_up(outermost(location))
    return _cached_archive(locations.anchored(location), limit_mb, version, os.getpid())


@functools.lru_cache(maxsize=_DEEPEST_ARCHIVE + 1)
def _cached_archive(location: str, limit_mb: int, version: Entry | None, process: int) -> _Archive:
    """A changed file is opened anew. So is any in a forked process, which would share its parent's offset."""
    with access.reading(location):
        file = _open_zip(location, limit_mb)
    listing = file.infolist()
    packed_size = sum(member.compress_size for member in listing)
    unpacked_size = sum(member.file_size for member in listing)
    if unpacked_size > max(limit_mb << 20, _MOST_SHRINKING * packed_size):
        raise InputError(too_large(f"{location}, once it is unpacked,", limit_mb))
    by_name: dict[str, zipfile.ZipInfo] = {}
    for member, written_name in zip(listing, _names_of(listing), strict=True):
        parts = re.split(r"[/\\]", _HALF_CHARACTER.sub("_", written_name))
        is_folder = not parts[-1]
        if is_folder:
            continue
        name = "/".join(part for part in parts if part not in ("", ".", ".."))
        if name in by_name:
            name = f"{len(by_name)}/{name}"
        by_name[name] = member
    return _Archive(file, by_name)


def _open_zip(location: str, limit_mb: int) -> zipfile.ZipFile:
    inside_another = read_member(location, limit_mb)
    if inside_another is not None:
        return zipfile.ZipFile(io.BytesIO(inside_another))
    if not locations.is_remote(location):
        return zipfile.ZipFile(location)
    copy = SpillFile()
    with FileContent(location).open() as stream:
        shutil.copyfileobj(stream, copy)
    return zipfile.ZipFile(copy)


def _names_of(listing: Sequence[zipfile.ZipInfo]) -> list[str]:
    """The names that are not in Unicode share one code page, which is told from all of them together."""
    names = [_stored_name(member) for member in listing]
    undecoded = [name for name in names if isinstance(name, bytes)]
    code_page = "cp437"
    if undecoded:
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
