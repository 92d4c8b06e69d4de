"""A text file in any encoding, as UTF-8."""

import codecs
import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.formats import encodings
from opt_prep.formats.table import Faults
from opt_prep.storage.content import HEAD_BYTES, FileContent, read, skip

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
        found = encodings.encoding_of(head, given, whole=len(head) < HEAD_BYTES)
        by_record = not given and len(bytes(range(256)).decode(found, "replace")) == 256
        self.encoding = encodings.UTF8 if by_record else found
        # The encoding of records that are not UTF-8.
        self.code_page = found if by_record else encodings.UTF8
        # While all is ASCII, the first other bytes decide. They are looked for only once a row is not UTF-8.
        self._is_undecided = not given and found == encodings.UTF8 and head.isascii() and not content.is_pipe

    def notes(self) -> list[str]:
        return [f"encoding {name}" for name in (self.encoding, self.code_page) if name != encodings.UTF8]

    def head(self, raw: bytes) -> bytes:
        if self.encoding == encodings.UTF8:
            return raw
        with self.open(0) as stream:
            return read(stream, HEAD_BYTES)

    def size(self) -> int | None:
        return self.content.size() if self.encoding == encodings.UTF8 else None

    @contextlib.contextmanager
    def open(self, offset: int) -> Iterator[Any]:
        with self.content.open(offset if self.encoding == encodings.UTF8 else 0) as stream:
            if self.encoding != encodings.UTF8:
                stream = encodings.Transcoder(stream, self.encoding)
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
                records[row] = record if encodings.is_utf8(record) else record.decode(self.code_page).encode()
            except UnicodeError:
                records[row] = b""
                expected = self.code_page if self.encoding == encodings.UTF8 else self.encoding
                faults.setdefault(row, f"it {encodings.not_in(expected)}")
        offsets = arrays.offsets_of(list(map(len, records)))
        return Frame(arrays.read_only(b"".join(records)), offsets[:-1], offsets[1:])

    def _decide(self) -> None:
        with self.content.open() as stream:
            while (data := read(stream, HEAD_BYTES)) and data.isascii():
                pass
            rest = read(stream, HEAD_BYTES)
        found = encodings.encoding_of(data + rest, whole=len(rest) < HEAD_BYTES)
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
