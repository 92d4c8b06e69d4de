"""Two text files whose lines are paired, as in parallel corpora."""

from collections.abc import Iterator, Sequence

import numpy as np

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES
from opt_prep.formats.chunks import START, Chunk, Position
from opt_prep.formats.detection import refuse_foreign
from opt_prep.formats.framing import FramedTable
from opt_prep.formats.table import ColumnRequest, Faults, RawRows, Table
from opt_prep.formats.text_file import Frame, TextFile, after_bom
from opt_prep.formats.values import joined
from opt_prep.storage.content import HEAD_BYTES, FileContent


class _Lines(FramedTable):
    """Every line is a record, an empty one too. A record includes its line ending."""

    def __init__(self, content: FileContent, options: ReadOptions) -> None:
        refuse_foreign(content.label, raw := content.probe())
        super().__init__(TextFile(content, raw, options.encoding), options)
        head = self.text.head(raw)
        self.body = after_bom(head)
        # A lone carriage return is part of a line, unless the file has no other line ends.
        only_returns = b"\n" not in head and head.count(b"\r") > (len(head) >= HEAD_BYTES)
        self._line_end = ord("\r" if only_returns else "\n")

    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        ends = np.flatnonzero(data == self._line_end) + 1
        if final and len(data) > ends.max(initial=0):
            ends = np.append(ends, len(data))
        return np.append(0, ends)[:-1], ends

    def split(self, frame: Frame, request: ColumnRequest, faults: Faults) -> RawRows:
        lines = [frame.record(row).rstrip(b"\r\n") for row in range(len(frame.starts))]
        return RawRows(len(lines), {request.names[0]: joined(lines)}, faults)

    def first_row(self, names: Sequence[str]) -> list[object]:
        return []


class LinePairTable(Table):
    """Offsets are line numbers, so a later start passes over the lines before it."""

    def __init__(self, contents: Sequence[FileContent], options: ReadOptions) -> None:
        super().__init__()
        self._files = [_Lines(content, options) for content in contents]
        self.names = list(SIDES)
        self.notes = list(dict.fromkeys(note for file in self._files for note in file.notes))

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        streams = [file.skim(request, START) for file in self._files]
        (source, target), done = (next(stream, None) for stream in streams), 0
        while source and target:
            count = min(source.count, target.count)
            both = source.between(0, count), target.between(0, count)
            if done + count > start.record:
                chunk = Chunk.numbered(done, both[0].sizes + both[1].sizes, both)
                yield chunk.between(max(start.record - done, 0), count)
            source, target = (
                each.between(count, each.count) if each.count > count else next(stream, None)
                for each, stream in zip((source, target), streams, strict=True)
            )
            done += count
        if rest := source or target:
            longer = done + rest.count + sum(chunk.count for stream in streams for chunk in stream)
            counts = (longer, done) if source else (done, longer)
            lengths = (
                f"{file.text.content.label} has {count:,}"
                for file, count in zip(self._files, counts, strict=True)
            )
            raise InputError(
                f"--line-pairs needs the same number of lines in both files, but {' and '.join(lengths)}"
            )

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = RawRows(chunk.count, {})
        for side, file, lines in zip(SIDES, self._files, chunk.content, strict=True):
            own = file.parse(lines.between(chunk.part.start, chunk.part.stop), ColumnRequest((side,)))
            rows.columns |= own.columns
            for row, cause in own.faults.items():
                rows.faults.setdefault(row, f"in {file.text.content.label}, {cause}")
        return rows

    def first_row(self, names: Sequence[str]) -> list[object]:
        return []

    def size(self) -> None:
        return None
