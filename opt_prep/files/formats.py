"""Open a file as the table of its format, or two text files as a table that pairs their lines."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np

from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import INPUT_FORMATS, ReadOptions
from opt_prep.base.schema import SIDES
from opt_prep.files import access, locations
from opt_prep.files.arrow_tables import ARROW_FILE_MAGIC, IpcTable, ParquetTable
from opt_prep.files.content import HEAD_BYTES, FileContent
from opt_prep.files.table import START, Chunk, ColumnRequest, Faults, HeaderTest, Position, RawRows, Table
from opt_prep.files.text_files import UTF8, RecordBlock, TextFile, TextFileTable, after_bom, is_blank, is_utf8
from opt_prep.files.values import joined

_log = logging.getLogger(__name__)
_SUFFIXES = {
    **{f".{name}": name for name in INPUT_FORMATS},
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
    ".feather": "arrow",
    ".arrows": "arrow",
    ".xlsm": "xlsx",
}
_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[{\]])')
_MAGIC = {b"PAR1": "parquet", ARROW_FILE_MAGIC: "arrow", b"\xff\xff\xff\xff": "arrow", b"PK\x03\x04": "xlsx"}
_IF_DOCUMENT = ". If it is one document, name it in a table of pairs"
_FOREIGN = {
    b"%PDF-": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file",
    b"{\\rtf": "an RTF file",
}


def open_table(content: FileContent, options: ReadOptions, is_header: HeaderTest) -> Table:
    """Open a table. The options decide its format, or else its first bytes, its name or its server."""
    head = content.probe()
    _refuse_foreign(content.label, head)
    by_magic = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)
    served, charset = access.declared_type(content.location)
    if served == ".html" and head.lstrip().startswith(b"<") and not options.input_format:
        raise InputError(
            f"{content.label} is a web page, such as one for logging in; give the file's own URL"
        )
    name = options.input_format or by_magic or format_named_by(content.location) or _SUFFIXES.get(served)
    if name in _MAGIC.values() and name != by_magic:
        raise InputError(
            f"{content.label} does not begin as {name} files do; check it, or give --input-format"
        )
    if name == "parquet":
        return ParquetTable(content, options)
    if name == "arrow":
        return IpcTable(content, head, options)
    if name == "xlsx":
        from opt_prep.files.sheet_table import SheetTable

        return SheetTable(content, options, is_header)
    # A server's charset is not believed against bytes that are clearly UTF-8.
    is_clearly_utf8 = not head.isascii() and is_utf8(head, whole=False)
    text = TextFile(content, head, options.encoding or (None if is_clearly_utf8 else charset))
    if options.encoding and text.encoding != UTF8 and is_clearly_utf8:
        _log.warning(
            "%s looks like UTF-8, but is read as %s, as --encoding says", content.label, text.encoding
        )
    head = text.head(head)
    if is_blank(head):
        _log.warning("%s is empty", content.label)
    looks_like_json = _JSON_START.match(head, after_bom(head))
    # An empty file has no records in any format, and JSON asks for no header.
    # Both readers are imported only now, since they load Numba.
    if name in ("json", "jsonl") or is_blank(head) or (looks_like_json and not options.input_format):
        from opt_prep.files.json_table import JsonTable

        return JsonTable(text, head, options, is_header, name == "jsonl")
    from opt_prep.files.csv_table import CsvTable

    return CsvTable(text, head, options, is_header, "\t" if name == "tsv" else ",")


def format_named_by(location: str) -> str | None:
    return _SUFFIXES.get(locations.suffix_of(location))


def foreign_kind(head: bytes) -> str | None:
    """Name the kind of a file that people take for text or a table, but that is neither."""
    return next((kind for magic, kind in _FOREIGN.items() if head.startswith(magic)), None)


class LinePairTable(Table):
    """Two text files whose lines are paired, as in parallel corpora.

    Its offsets are line numbers, so a later start passes over the lines before it.
    """

    def __init__(self, contents: Sequence[FileContent], options: ReadOptions) -> None:
        super().__init__()
        self._files = [_Lines(content, options) for content in contents]
        self.names = list(SIDES)
        self.notes = list(dict.fromkeys(note for file in self._files for note in file.notes))

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        source_chunks = self._files[0].find_chunks(request, START)
        target_chunks = self._files[1].find_chunks(request, START)
        source = next(source_chunks, None)
        target = next(target_chunks, None)
        done = 0
        while source and target:
            count = min(source.count, target.count)
            if done + count > start.record:
                sizes = source.sizes[:count] + target.sizes[:count]
                chunk = Chunk.numbered(done, sizes, (source.between(0, count), target.between(0, count)))
                yield chunk.between(max(start.record - done, 0), count)
            source = _after(count, source, source_chunks)
            target = _after(count, target, target_chunks)
            done += count
        if source or target:
            source_lines = done + _count_lines(source, source_chunks)
            target_lines = done + _count_lines(target, target_chunks)
            source_label, target_label = (file.text.content.label for file in self._files)
            raise InputError(
                "--line-pairs needs the same number of lines in both files, "
                f"but {source_label} has {source_lines:,} and {target_label} has {target_lines:,}"
            )

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = RawRows(chunk.count, {})
        for side, file, lines in zip(SIDES, self._files, chunk.content, strict=True):
            side_rows = file.parse(lines.between(chunk.part.start, chunk.part.stop), ColumnRequest((side,)))
            rows.columns |= side_rows.columns
            for row, cause in side_rows.faults.items():
                rows.faults.setdefault(row, f"in {file.text.content.label}, {cause}")
        return rows

    def first_row(self, names: Sequence[str]) -> list[object]:
        return []

    def size(self) -> None:
        return None


def _refuse_foreign(label: str, head: bytes) -> None:
    kind = foreign_kind(head)
    if kind:
        raise InputError(f"{label} is {kind}; save it as one of {', '.join(INPUT_FORMATS)}{_IF_DOCUMENT}")


class _Lines(TextFileTable):
    """Every line is a record, an empty one too. A record includes its line ending."""

    def __init__(self, content: FileContent, options: ReadOptions) -> None:
        raw = content.probe()
        _refuse_foreign(content.label, raw)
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

    def split(self, block: RecordBlock, request: ColumnRequest, faults: Faults) -> RawRows:
        lines = [block.record(row).rstrip(b"\r\n") for row in range(len(block.starts))]
        return RawRows(len(lines), {request.names[0]: joined(lines)}, faults)

    def first_row(self, names: Sequence[str]) -> list[object]:
        return []


def _after(count: int, chunk: Chunk, later: Iterator[Chunk]) -> Chunk | None:
    """Return what is left of a chunk after so many lines, or else the next chunk."""
    return chunk.between(count, chunk.count) if chunk.count > count else next(later, None)


def _count_lines(current: Chunk | None, later: Iterator[Chunk]) -> int:
    return (current.count if current else 0) + sum(chunk.count for chunk in later)
