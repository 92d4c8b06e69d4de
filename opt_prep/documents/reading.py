"""One document file of any kind to its text."""

import logging
import re

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.archives import is_archive, members, read_member
from opt_prep.documents.extraction.kinds import (
    BINARY_KINDS,
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    kind_of,
)
from opt_prep.documents.extraction.labels import declared_encoding
from opt_prep.documents.extraction.receipts import EMPTY_RECEIPT, typed_into_receipt
from opt_prep.formats import encodings
from opt_prep.formats.detection import foreign_kind
from opt_prep.formats.table import too_large
from opt_prep.storage import files, locations
from opt_prep.storage.compression import compression_of
from opt_prep.storage.content import HEAD_BYTES, FileContent, read

_log = logging.getLogger(__name__)
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
# No limit is lower.
_SMALL_BYTES = 1 << 20
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*")


class DocumentReader:
    """Threads may share one. It says once which other encodings than UTF-8 it meets."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._encodings_seen = options, {encodings.UTF8, options.encoding}
        self._limits = ExtractionLimits(options.max_pages, options.max_record_mb, options.max_extract_seconds)

    def read(self, location: str) -> DocumentText:
        """Raises `InputError` with the file's name and the cause."""
        served, charset = files.declared_type(location, self._options.max_record_mb << 20)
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
            from opt_prep.documents.extraction.workers import extract_text

            found = extract_text(kind, data, self._limits)
        except ExtractionError as error:
            raise InputError(f"{location} {error}") from None
        for note in found.notes:
            _log.warning("%s %s", locations.as_unicode(location), note)
        return found

    def _decoded(self, location: str, data: bytes, declared: str | None, errors: str) -> bytes:
        try:
            text, encoding = encodings.decode_document(data, declared or self._options.encoding, errors)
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
    if (small := files.read_small(location, _SMALL_BYTES)) is not None and not compression_of(small):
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
