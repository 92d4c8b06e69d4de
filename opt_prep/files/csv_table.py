"""CSV and TSV files: their dialect and header are detected from their first bytes."""

import csv
import functools
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.base.bits import BLOCK, bytes_between, copy_bytes, find_byte, lowest_bit
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.base.read_options import ReadOptions
from opt_prep.files.content import HEAD_BYTES
from opt_prep.files.grid import SEARCHED_ROWS, Grid, Header, find_header, likely_header, unrecognised_header
from opt_prep.files.table import Chunk, ColumnRequest, Faults, HeaderTest, Position, RawRows
from opt_prep.files.text_files import Frame, FramedTable, TextFile, WrongGuessError, after_bom
from opt_prep.files.values import begins_as_list

# A compiled CSV parser.
#
# Arrow's reader fails on a row larger than its block, can lose a byte at a block's edge, and can neither skim
# for record boundaries nor go on after bad bytes.

_LINE_FEED, _RETURN, _SPACE, _TAB = 10, 13, 32, 9
_SHORT_RECORD = 64
QUOTE, NO_QUOTE = ord('"'), -1
# In place of a record's number of fields.
UNCLOSED_QUOTE, TEXT_AFTER_QUOTE = -1, -2


class Dialect(NamedTuple):
    delimiter: int
    quote: int = QUOTE
    # Whether the spaces around a field are layout rather than content.
    padded: bool = False


class Fields(NamedTuple):
    """`starts[c, r]:ends[c, r]` is column c of record r, with its quotes.

    `counts[r]` is how many fields the record has, and `filled[r]` how many without the empty ones at its end.
    """

    starts: Ints
    ends: Ints
    counts: Ints
    filled: Ints


def find_records(data: Bytes, dialect: Dialect, final: bool) -> tuple[Ints, Ints]:
    """A line with nothing but delimiters and spaces is no record."""

    def fill(room: int) -> tuple[tuple[Ints, Ints], int]:
        starts, ends = np.empty((2, room), np.int64)
        count = _find_records(data, dialect, final, starts, ends)
        return (starts[:count], ends[:count]), count

    return arrays.with_room(fill, len(data) // _SHORT_RECORD + 1)


def split_fields(frame: Frame, dialect: Dialect, columns: int) -> Fields:
    """The first `columns` fields of each record. Missing and malformed ones are empty."""
    starts, ends = np.zeros((2, columns, len(frame.starts)), np.int64)
    fields = Fields(starts, ends, *np.empty((2, len(frame.starts)), np.int64))
    _split_records(frame, dialect, fields)
    return fields


def unquote(data: Bytes, starts: Ints, ends: Ints, dialect: Dialect) -> tuple[Bytes, Ints]:
    """The values of fields, as bytes and offsets."""
    out, offsets = np.empty(int((ends - starts).sum()), np.uint8), np.zeros(len(starts) + 1, np.int64)
    _copy_values(Frame(data, starts, ends), dialect.quote, out, offsets)
    return out[: offsets[-1]], offsets


@step
def _closing_quote(data: Bytes, position: int, end: int) -> int:
    """From inside a quoted field: where its closing quote stands, or `end`."""
    while True:
        position = find_byte(data, position, end, QUOTE)
        if position + 1 >= end or data[position + 1] != QUOTE:
            return position
        position += 2


@inlined
def _separator(data: Bytes, position: int, end: int, delimiter: int) -> int:
    while position < end:
        found = bytes_between(data, position, delimiter, delimiter)
        found |= bytes_between(data, position, _LINE_FEED, _LINE_FEED)
        found |= bytes_between(data, position, _RETURN, _RETURN)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _field(data: Bytes, start: int, end: int, dialect: Dialect) -> tuple[int, int, int, int]:
    """The field that starts here: its first and last bound, its separator's place, and its fault or 0.

    A quote counts only at a field's start.
    """
    while dialect.padded and start < end and data[start] == _SPACE:
        start += 1
    quoted = start < end and data[start] == dialect.quote
    closed = _closing_quote(data, start + 1, end) + 1 if quoted else start
    if closed > end:
        return start, start, end, UNCLOSED_QUOTE
    after = stop = _separator(data, closed, end, dialect.delimiter)
    while (quoted or dialect.padded) and stop > closed and data[stop - 1] == _SPACE:
        stop -= 1
    if quoted and stop > closed:
        return start, start, after, TEXT_AFTER_QUOTE
    return start, stop, after, 0


@step
def _is_blank(data: Bytes, start: int, end: int, delimiter: int) -> bool:
    while start < end and (data[start] == delimiter or data[start] == _SPACE or data[start] == _TAB):
        start += 1
    return start == end


@kernel
def _find_records(data: Bytes, dialect: Dialect, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
    while start < end:
        position = _field(data, start, end, dialect)[2]
        while position < end and data[position] == dialect.delimiter:
            position = _field(data, position + 1, end, dialect)[2]
        if (position < end or final) and not _is_blank(data, start, position, dialect.delimiter):
            if count < len(starts):
                starts[count], ends[count] = start, position
            count += 1
        start = position + 1
    return count


@kernel
def _split_records(frame: Frame, dialect: Dialect, fields: Fields) -> None:
    for record in range(len(frame.starts)):
        position, end, count, filled, fault = frame.starts[record], frame.ends[record], 0, 0, 0
        while position <= end and not fault:
            start, stop, after, fault = _field(frame.data, position, end, dialect)
            if count < len(fields.starts):
                fields.starts[count, record], fields.ends[count, record] = start, stop
            position, count = after + 1, count + 1
            filled = count if stop > start else filled
        fields.counts[record], fields.filled[record] = fault if fault else count, filled


@kernel
def _copy_values(fields: Frame, quote: int, out: Bytes, offsets: Ints) -> None:
    data, size = fields.data, 0
    for field in range(len(fields.starts)):
        position, end = fields.starts[field], fields.ends[field]
        quoted = position < end and data[position] == quote
        position, end = position + quoted, end - quoted
        while position < end:
            # Copy through the first quote of a doubled one, and skip the second.
            after = min(find_byte(data, position, end, QUOTE) + 1, end) if quoted else end
            copy_bytes(out, size, data, position, after - position)
            size += after - position
            position = after + 1
        offsets[field + 1] = size


# Whether quotes enclose the fields of a TSV file. Many never quote, so that a leading quote is text.

# Takes the delimiter, and what else than its closing quote may end it.
_QUOTED = rb'(?<![^%(delimiter)b\r\n])"(?:[^"]++|"")*+(?:"(?![^%(delimiter)b\r\n])%(or)b)'
# The sample may end inside the last one.
_QUOTED_FIELD = re.compile(_QUOTED % {b"delimiter": rb"\t", b"or": rb"|\Z"})
_ESCAPED_FIELD = re.compile(rb'(?<![^\t\r\n])"[^"\t]*+(?:""[^"\t]*+)++"(?![^\t\r\n])')
_OPEN_FIELD = re.compile(rb'(?<![^\t])"(?:[^"\t]++|"")*+(?![^\t])')
_BARE_QUOTE = re.compile(rb'(?<![^\t\r\n])[^"\t\r\n][^"\t\r\n]*+"')
_ADVICE = "give --quoting none if its quotes are text, or --quoting double if they enclose fields"


class Quoting(NamedTuple):
    quote: int
    # False while no record has shown that the other reading is wrong.
    is_sure: bool = True

    def check(self, frame: Frame, fields: Fields, misfits: Flags, width: int) -> None:
        """Raise `WrongGuessError` at a record that speaks for the other reading. `fields` has all columns."""
        if self.is_sure or not len(frame.data):
            return
        opens = (frame.data[np.minimum(fields.starts, len(frame.data) - 1)] == QUOTE) & (
            fields.ends > fields.starts
        )
        for row in np.flatnonzero(opens.any(axis=0) | misfits).tolist():
            record = frame.record(row)
            if self.quote == QUOTE and _is_several_rows(record, width):
                raise WrongGuessError(
                    row, f"a quote joins it with the lines after it, each of which could be a row; {_ADVICE}"
                )
            if self.quote == NO_QUOTE and (
                _ESCAPED_FIELD.search(record) or (misfits[row] and _OPEN_FIELD.search(record))
            ):
                raise WrongGuessError(
                    row, f"it seems to have a quoted field, unlike the rows before it; {_ADVICE}"
                )


def guess_quoting(body: bytes, count_misfits: Callable[[int], int]) -> Quoting:
    """From a file's first records, and how many of them have a wrong number of fields under each quote."""
    if b'"' not in body:
        return Quoting(QUOTE, is_sure=False)
    as_text, as_quotes = count_misfits(NO_QUOTE), count_misfits(QUOTE)
    if as_text != as_quotes:
        return Quoting(NO_QUOTE if as_text < as_quotes else QUOTE)
    if _ESCAPED_FIELD.search(body):
        return Quoting(QUOTE)
    # A writer that quotes would have quoted a field with a quote inside.
    is_bare = _BARE_QUOTE.search(_QUOTED_FIELD.sub(b"", body)) and not as_text
    return Quoting(NO_QUOTE if is_bare else QUOTE, is_sure=False)


@functools.cache
def well_quoted(delimiter: int) -> re.Pattern[bytes]:
    """Records in which every quote belongs to a quoted field."""
    field = _QUOTED % {b"delimiter": re.escape(bytes([delimiter])), b"or": b""}
    return re.compile(rb'(?:[^"]++|%b)*+' % field)


def _is_several_rows(record: bytes, width: int) -> bool:
    lines = [line for line in record.splitlines() if line.strip()]
    return len(lines) > 1 and 2 * sum(line.count(b"\t") + 1 >= width for line in lines) > len(lines)


_DELIMITERS = ",\t;|"
_LIST_CELL = re.compile(rb"""\[\s*["'\]]""")
_QUOTE_FAULTS = {
    UNCLOSED_QUOTE: "a quote is never closed; the file may be cut short",
    TEXT_AFTER_QUOTE: 'text follows a closing quote; write a quote inside a field as ""',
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
        return find_records(data, self.dialect, final)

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
        fields = split_fields(
            frame, self.dialect, max(places.values()) + 1 if self._quoting.is_sure else len(self.names)
        )
        misfits = self._misfits(fields)
        self._quoting.check(frame, fields, misfits, self._fewest)
        for row in np.flatnonzero(misfits).tolist():
            faults.setdefault(row, self._misfit_cause(int(fields.counts[row]), frame.record(row)))
        columns = {
            name: arrays.text(
                *unquote(frame.data, fields.starts[place], fields.ends[place], self.dialect),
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

    def _misfits(self, fields: Fields) -> arrays.Flags:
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
        frame = Frame(data, *find_records(data, dialect, self.body + len(body) < HEAD_BYTES))
        return int(self._misfits(split_fields(frame, dialect, 1)).sum())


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
