"""CSV and TSV files: their dialect and header are detected from their first bytes."""

import csv
import functools
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats import csv_fields
from opt_prep.formats.chunks import Chunk, Position
from opt_prep.formats.csv_fields import NO_QUOTE, QUOTE, Dialect
from opt_prep.formats.framing import FramedTable
from opt_prep.formats.grid import Grid
from opt_prep.formats.headers import SEARCHED_ROWS, Header, find_header, likely_header, unrecognised_header
from opt_prep.formats.list_cells import begins_as_list
from opt_prep.formats.quoting import Quoting, guess_quoting, well_quoted
from opt_prep.formats.table import ColumnRequest, Faults, HeaderTest, RawRows
from opt_prep.formats.text_file import Frame, TextFile, after_bom
from opt_prep.storage.content import HEAD_BYTES

_DELIMITERS = ",\t;|"
_LIST_CELL = re.compile(rb"""\[\s*["'\]]""")
_QUOTE_FAULTS = {
    csv_fields.UNCLOSED_QUOTE: "a quote is never closed; the file may be cut short",
    csv_fields.TEXT_AFTER_QUOTE: 'text follows a closing quote; write a quote inside a field as ""',
}


class _Sample(NamedTuple):
    """The first rows that are not blank, as one delimiter splits them, and where each ends."""

    delimiter: str
    padded: bool
    rows: list[list[str]]
    ends: list[int]


class CsvTable(FramedTable, Grid):
    def __init__(
        self, text: TextFile, head: bytes, options: ReadOptions, is_header: HeaderTest, usual: str
    ) -> None:
        """`usual` is the delimiter that the file's name suggests."""
        super().__init__(text, options)
        start, delimiters = after_bom(head), options.delimiter or usual + _DELIMITERS.replace(usual, "")
        if hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]+', head[start:]):
            start, delimiters = start + hint.end(), options.delimiter or hint[1].decode()
        sample, header = self._find_header(head, start, delimiters, is_header)
        header.check(text.content.label)
        self.names, self.header = header.names, header
        self.body = sample.ends[header.rows - 1] if header.rows and sample.rows else start
        spaced = 0 < header.rows <= len(sample.rows) and _is_spaced(sample.rows[header.rows - 1])
        self.dialect = Dialect(ord(sample.delimiter), QUOTE, sample.padded or spaced)
        self._opening = head[: self.body]
        self._has_tabs = sample.delimiter == "\t"
        self._fewest, self._most = self._field_counts()
        self._quoting = self._detect_quoting(head[self.body :])
        if self._quoting.quote == NO_QUOTE:
            self.dialect = self.dialect._replace(quote=NO_QUOTE)
            self.notes.append("quotes are text")
        if sample.delimiter != usual:
            self.notes.append(f"delimiter {sample.delimiter!r}")
        self.notes += header.notes()
        self._first_row = dict(zip(self.names, *sample.rows[header.rows :][:1] or [[]], strict=False))

    def first_row(self, names: Sequence[str]) -> list[object]:
        return [self._first_row.get(name) for name in names]

    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        return csv_fields.find_records(data, self.dialect, final)

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        """Blank rows count with the record before them, so each chunk waits for the next frame."""
        held, counts = None, np.zeros(1, np.int64)
        for position, frame in self.frames_at(request.pace, start):
            between = self._count_blanks(frame)
            if held:
                counts[-1] += between[0]
                yield replace(held, blanks=counts)
            elif len(frame.starts):
                between[1] += between[0]
            held, counts = self.chunk_of(position, frame), between[1:]
        if held and held.count:
            yield replace(held, blanks=counts)

    def _is_like(self, data: bytes) -> bool:
        """Lists, and quotes in a TSV file, are judged for each file."""
        if not (self._start and self._start.match(data)) or (b"[" in data and _LIST_CELL.search(data)):
            return False
        if self._has_tabs:
            return b'"' not in data and self.dialect.quote == QUOTE
        return b'"' not in data or bool(well_quoted(self.dialect.delimiter).fullmatch(data, self.body))

    @functools.cached_property
    def _start(self) -> re.Pattern[bytes] | None:
        """How a file that is like this one begins. None if no other can be taken on trust."""
        if self.header.used or self.dialect.padded or any(map(begins_as_list, self._first_row.values())):
            return None
        if self.header.is_cda:
            delimiter = re.escape(bytes([self.dialect.delimiter]))
            return re.compile(rb"%b[01]%b[^\d ]" % (re.escape(self._opening), delimiter))
        return re.compile(re.escape(self._opening)) if self._opening.endswith(b"\n") else None

    def _count_blanks(self, frame: Frame) -> Ints:
        """The rows of empty cells before each record, and after the last."""
        starts, ends = np.append(frame.starts, len(frame.data)), np.append(0, frame.ends)
        counts, may_hold_rows = np.zeros(len(starts), np.int64), starts - ends > len(b"\r\n")
        may_hold_rows[[0, -1]] = True
        for gap in np.flatnonzero(may_hold_rows).tolist():
            lines = frame.data[ends[gap] : starts[gap]].tobytes().splitlines()
            counts[gap] = sum(self.dialect.delimiter in line for line in lines)
        return counts

    def split(self, frame: Frame, request: ColumnRequest, faults: Faults) -> RawRows:
        places = {name: self.names.index(name) for name in request.names}
        fields = csv_fields.split_fields(
            frame, self.dialect, max(places.values()) + 1 if self._quoting.is_sure else len(self.names)
        )
        misfits = self._misfits(fields)
        self._quoting.check(frame, fields, misfits, self._fewest)
        for row in np.flatnonzero(misfits).tolist():
            faults.setdefault(row, self._misfit_cause(int(fields.counts[row]), frame.record(row)))
        columns = {
            name: arrays.text(
                *csv_fields.unquote(frame.data, fields.starts[place], fields.ends[place], self.dialect),
                large=True,
            )
            for name, place in places.items()
        }
        rows = RawRows(len(frame.starts), columns, faults)
        if self.header.rows and not self.header.used:
            _reject_repeated_headers(rows)
        return self.interpret(rows, request)

    def _field_counts(self) -> tuple[int, float]:
        """The fewest fields that a record may have, and the most that are not empty."""
        if self.header.used and self._has_tabs:
            # Such files often have remarks after some rows. With commas, those could be a text's own.
            return self.header.used, math.inf
        # Spreadsheets add empty fields at the ends of rows, the header's too.
        return max((index + 1 for index, name in enumerate(self.names) if name), default=0), len(self.names)

    def _misfits(self, fields: csv_fields.Fields) -> arrays.Flags:
        return (fields.counts < self._fewest) | (fields.filled > self._most)

    def _misfit_cause(self, count: int, record: bytes) -> str:
        expected = (
            f"the header has {len(self.names)}" if self.header.rows else f"{len(self.names)} are expected"
        )
        expected += " (label,source,target)" if self.header.is_cda else ""
        cause = _QUOTE_FAULTS.get(count) or (
            f"it has {count} field(s), but {expected}; "
            f"put quotes around a text that holds {chr(self.dialect.delimiter)!r} or a line break"
        )
        if self.dialect.quote == NO_QUOTE and b'"' in record:
            cause += ", and give --quoting double"
        elif count in _QUOTE_FAULTS:
            cause += ". If no field is quoted, give --quoting none"
        lines = len(record.splitlines())
        return cause + (f" (the row spans {lines:,} lines)" if lines > 1 else "")

    def _find_header(
        self, head: bytes, start: int, delimiters: str, test: HeaderTest
    ) -> tuple[_Sample, Header]:
        samples = []
        for delimiter in delimiters:
            samples.append(sample := self._sample(head, start, delimiter))
            cut = len(head) >= HEAD_BYTES and sample.ends[-1:] == [len(head)]
            if header := find_header(sample.rows, test, self.options, cut):
                return sample, header
        sample = max(samples, key=_plausibility)
        return sample, unrecognised_header(sample.rows, test, self.options)

    def _sample(self, head: bytes, start: int, delimiter: str, padded: bool = False) -> _Sample:
        # In Latin-1, positions count bytes.
        lines, sample = io.StringIO(head.decode("latin-1"), newline=""), _Sample(delimiter, padded, [], [])
        lines.seek(start)
        quoting = csv.QUOTE_NONE if self.options.quoting == "none" else csv.QUOTE_MINIMAL
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, quoting=quoting)  # type: ignore[arg-type]
        for row in itertools.islice(filter(lambda row: "".join(row).strip(), reader), SEARCHED_ROWS):
            sample.rows.append(
                [cell.encode("latin-1").decode(self.text.code_page, "replace") for cell in row]
            )
            sample.ends.append(lines.tell())
        # A file that was typed as `1, "a, b", c` has its quotes behind spaces.
        split = [row for row in sample.rows if len(row) > 1]
        hidden = any(cell.startswith(' "') for row in split for cell in row)
        if hidden and not padded and _is_spaced(split[0]):
            return self._sample(head, start, delimiter, padded=True)
        return sample

    def _detect_quoting(self, body: bytes) -> Quoting:
        if self.options.quoting or not self._has_tabs:
            return Quoting(NO_QUOTE if self.options.quoting == "none" else QUOTE)
        return guess_quoting(body, lambda quote: self._count_misfits(body, quote))

    def _count_misfits(self, body: bytes, quote: int) -> int:
        data, dialect = arrays.read_only(body), self.dialect._replace(quote=quote)
        frame = Frame(data, *csv_fields.find_records(data, dialect, self.body + len(body) < HEAD_BYTES))
        return int(self._misfits(csv_fields.split_fields(frame, dialect, 1)).sum())


def _plausibility(sample: _Sample) -> tuple[bool, float, bool, int]:
    """The real delimiter splits all rows alike. Commas in the texts split them too, but not alike."""
    names = likely_header(sample.rows).names
    alike = sum(len(row) == len(names) for row in sample.rows) / max(len(sample.rows), 1)
    return len(names) > 1, alike, sample.delimiter != ",", sum(0 < len(cell) < 40 for cell in names)


def _is_spaced(row: list[str]) -> bool:
    """Whether it has a space after each delimiter."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def _reject_repeated_headers(rows: RawRows) -> None:
    """Files that were joined end to end repeat their header."""
    suspects = np.ones(rows.count, np.bool_)
    for name, column in rows.columns.items():
        suspects &= np.isin(np.diff(arrays.offsets_in(column)) - len(name.encode()), (0, 3))
    for row in np.flatnonzero(suspects).tolist():
        if all(column[row].as_py().lstrip("\ufeff") == name for name, column in rows.columns.items()):
            rows.faults.setdefault(row, "it repeats the header; give the joined files one by one")
