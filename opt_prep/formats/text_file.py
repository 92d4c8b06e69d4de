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
    """A file's bytes with its encoding. UTF-8 and detected cp1252 are passed on as they are."""

    def __init__(self, content: FileContent, head: bytes, given: str | None) -> None:
        self.content = content
        evident = encodings.evident_encoding(head, given)
        self.encoding = evident or encodings.UTF8
        self.is_western = not evident and _is_western(head)
        # While all is ASCII, the first other bytes decide. They are looked for only once a row is not UTF-8.
        self._turns_western = None if not evident and head.isascii() and not content.is_pipe else False

    def notes(self) -> list[str]:
        name = encodings.WESTERN if self.is_western else self.encoding
        return [] if name == encodings.UTF8 else [f"encoding {name}"]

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
        if not len(frame.starts) or (not self.is_western and _is_valid(frame)):
            return frame
        records = [self._record_in_utf8(frame.record(index)) for index in range(len(frame.starts))]
        for row in np.flatnonzero(~arrays.present(records)).tolist():
            faults.setdefault(row, f"it {encodings.not_in(self.encoding, frame.record(row))}")
        offsets = arrays.offsets_of([len(record or b"") for record in records])
        return Frame(arrays.read_only(b"".join(filter(None, records))), offsets[:-1], offsets[1:])

    def _record_in_utf8(self, record: bytes) -> bytes | None:
        if not self.is_western and encodings.is_utf8(record):
            return record
        return encodings.western_row(record) if self.is_western or self._is_western_later() else None

    def _is_western_later(self) -> bool:
        if self._turns_western is None:
            with self.content.open() as stream:
                while (data := read(stream, HEAD_BYTES)) and data.isascii():
                    pass
                verdict = _is_western(data + read(stream, HEAD_BYTES))
            if verdict and self._turns_western is None:
                _log.info("%s: encoding %s", self.content.label, encodings.WESTERN)
            self._turns_western = verdict
        return self._turns_western


def after_bom(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def is_blank(head: bytes) -> bool:
    return len(head) < HEAD_BYTES and not re.search(rb"\S", head[after_bom(head) :])


def _is_western(sample: bytes) -> bool:
    return not encodings.is_utf8(sample, whole=len(sample) < HEAD_BYTES) and encodings.reads_as_western(
        sample
    )


def _is_valid(frame: Frame) -> bool:
    try:
        arrays.text(frame.data, np.array([frame.starts[0], frame.ends[-1]]), large=True).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
