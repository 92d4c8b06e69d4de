"""Text files as chunks of whole records. Only the boundaries are found here; threads parse the rest."""

import functools
import os
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.inputs.source import CHUNK_BYTES, START, Chunk, Loaded, Position, Source, room_in_unit

_BOM = b"\xef\xbb\xbf"


class Frame(NamedTuple):
    """Record `first + i` is the bytes `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints
    first: int


class FramedSource(Source):
    @abstractmethod
    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        """The starts and ends of the whole records. The last may lack a line break only when `final`."""

    @abstractmethod
    def parse(self, frame: Frame) -> Loaded: ...

    def fingerprint(self) -> str:
        status = os.stat(self.location)
        return f"{status.st_size} {status.st_mtime_ns}"

    def size(self) -> int:
        return os.path.getsize(self.location)

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        record = start.record
        for data, offset, starts, ends in self._blocks(start.offset):
            done = 0
            while done < len(starts):
                part = slice(done, done + room_in_unit(record, unit_size))
                frame = Frame(data, starts[part], ends[part], record)
                position = Position(record, offset + int(starts[done]))
                yield Chunk(position, len(frame.starts), functools.partial(self.parse, frame))
                done += len(frame.starts)
                record += len(frame.starts)

    def _blocks(self, offset: int) -> Iterator[tuple[Bytes, int, Ints, Ints]]:
        with open(self.location, "rb") as stream:
            if offset == 0 and stream.read(len(_BOM)) == _BOM:
                offset = len(_BOM)
            stream.seek(offset)
            rest, final = arrays.read_only(b""), False
            while not final:
                # A record longer than a block doubles the next one, which keeps the time linear.
                block = np.empty(len(rest) + max(CHUNK_BYTES, len(rest)), np.uint8)
                block[: len(rest)] = rest
                filled = len(rest) + stream.readinto(block[len(rest) :].data)
                data, final = arrays.read_only(block[:filled]), filled < len(block)
                starts, ends = self.find_records(data, final)
                yield data, offset, starts, ends
                used = int(ends[-1]) if len(ends) else 0
                rest, offset = data[used:], offset + used
