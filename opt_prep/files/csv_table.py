"""CSV and TSV files. Their dialect and header are detected from their first bytes.

The parser is our own. Arrow's fails on a row larger than its block, can lose a byte at a block's edge, and
can neither find the records without parsing them nor go on after bad bytes.
"""

import codecs
import csv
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
from opt_prep.files.text_files import RecordBlock, TextFile, TextFileTable, WrongGuessError, after_bom

_LINE_FEED = ord("\n")
_RETURN = ord("\r")
_SPACE = ord(" ")
_TAB = ord("\t")
# Room is first made for records of so many bytes.
_SHORT_RECORD = 64
QUOTE = ord('"')
NO_QUOTE = -1
# These faults stand in place of a record's number of fields.
UNCLOSED_QUOTE = -1
TEXT_AFTER_QUOTE = -2

# These patterns tell whether quotes enclose the fields of a TSV file. Many such files never quote.
# A quoted field. The sample may end inside the last one.
_QUOTED_FIELD = re.compile(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)')
# A quoted field with a doubled quote inside.
_ESCAPED_FIELD = re.compile(rb'(?<![^\t\r\n])"[^"\t]*+(?:""[^"\t]*+)++"(?![^\t\r\n])')
# A field that opens a quote and does not close it.
_OPEN_FIELD = re.compile(rb'(?<![^\t])"(?:[^"\t]++|"")*+(?![^\t])')
# A quote inside a field that does not begin with one.
_BARE_QUOTE = re.compile(rb'(?<![^\t\r\n])[^"\t\r\n][^"\t\r\n]*+"')
_QUOTING_ADVICE = "give --quoting none if its quotes are text, or --quoting double if they enclose fields"

_DELIMITERS = ",\t;|"
# Excel may name the delimiter in a first line such as `sep=;`.
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]+')
_LONGEST_PLAUSIBLE_NAME = 39
_QUOTE_FAULTS = {
    UNCLOSED_QUOTE: "a quote is never closed; the file may be cut short",
    TEXT_AFTER_QUOTE: 'text follows a closing quote; write a quote inside a field as ""',
}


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


class _Sample(NamedTuple):
    """The first rows that are not blank, as one delimiter splits them, and where each ends."""

    delimiter: str
    padded: bool
    rows: list[list[str]]
    ends: list[int]


class _Quoting(NamedTuple):
    """Whether quotes enclose fields (`QUOTE`) or are text (`NO_QUOTE`)."""

    quote: int
    # False while no record has shown that the other reading is wrong.
    is_sure: bool = True

    def check(self, block: RecordBlock, fields: Fields, misfits: Flags, width: int) -> None:
        """Raise `WrongGuessError` at a record that speaks for the other reading. `fields` has all columns."""
        if self.is_sure or not len(block.data):
            return
        first_bytes = block.data[np.minimum(fields.starts, len(block.data) - 1)]
        opens_with_quote = (first_bytes == QUOTE) & (fields.ends > fields.starts)
        for row in np.flatnonzero(opens_with_quote.any(axis=0) | misfits).tolist():
            record = block.record(row)
            if self.quote == QUOTE:
                is_wrong = _is_several_rows(record, width)
                cause = "a quote joins it with the lines after it, each of which could be a row"
            else:
                is_wrong = bool(
                    _ESCAPED_FIELD.search(record) or (misfits[row] and _OPEN_FIELD.search(record))
                )
                cause = "it seems to have a quoted field, unlike the rows before it"
            if is_wrong:
                raise WrongGuessError(row, f"{cause}; {_QUOTING_ADVICE}")


class CsvTable(TextFileTable, Grid):
    """A CSV or TSV file. `usual` is the delimiter that the file's name suggests."""

    def __init__(
        self, text: TextFile, head: bytes, options: ReadOptions, is_header: HeaderTest, usual: str
    ) -> None:
        super().__init__(text, options)
        start = after_bom(head)
        delimiters = usual + _DELIMITERS.replace(usual, "")
        sep_line = _SEP_LINE.match(head, start)
        if sep_line:
            start = sep_line.end()
            delimiters = sep_line[1].decode()

        sample, header = self._find_header(head, start, options.delimiter or delimiters, is_header)
        header.check(text.content.label)
        self.header = header
        self.names = header.names
        self.body = sample.ends[header.rows - 1] if header.rows and sample.rows else start
        records = sample.rows[header.rows :]
        self._first_row = dict(zip(self.names, records[0], strict=False)) if records else {}

        has_spaced_header = 0 < header.rows <= len(sample.rows) and _is_spaced(sample.rows[header.rows - 1])
        self.dialect = Dialect(ord(sample.delimiter), QUOTE, sample.padded or has_spaced_header)
        self._has_tabs = sample.delimiter == "\t"
        self._fewest, self._most = self._field_counts()
        self._quoting = self._detect_quoting(head[self.body :])
        if self._quoting.quote == NO_QUOTE:
            self.dialect = self.dialect._replace(quote=NO_QUOTE)
            self.notes.append("quotes are text")
        if sample.delimiter != usual:
            self.notes.append(f"delimiter {sample.delimiter!r}")
        self.notes += header.notes()

    def first_row(self, names: Sequence[str]) -> list[object]:
        return [self._first_row.get(name) for name in names]

    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        return find_records(data, self.dialect, final)

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        """Blank rows count with the record before them, so each chunk waits for the next block."""
        waiting = None
        waiting_blanks = np.zeros(1, np.int64)
        for position, block in self.blocks_for(request, start):
            blanks = self._count_blanks(block)
            if waiting:
                waiting_blanks[-1] += blanks[0]
                yield replace(waiting, blanks=waiting_blanks)
            elif len(block.starts):
                # Those before the first record count with it.
                blanks[1] += blanks[0]
            waiting = self.chunk_of(position, block)
            waiting_blanks = blanks[1:]
        if waiting and waiting.count:
            yield replace(waiting, blanks=waiting_blanks)

    def _count_blanks(self, block: RecordBlock) -> Ints:
        """Count the rows of empty cells before each record, and after the last."""
        gap_starts = np.append(0, block.ends)
        gap_ends = np.append(block.starts, len(block.data))
        counts = np.zeros(len(gap_starts), np.int64)
        may_hold_rows = gap_ends - gap_starts > len(b"\r\n")
        may_hold_rows[[0, -1]] = True
        for gap in np.flatnonzero(may_hold_rows).tolist():
            lines = block.data[gap_starts[gap] : gap_ends[gap]].tobytes().splitlines()
            counts[gap] = sum(self.dialect.delimiter in line for line in lines)
        return counts

    def split(self, block: RecordBlock, request: ColumnRequest, faults: Faults) -> RawRows:
        places = {name: self.names.index(name) for name in request.names}
        width = max(places.values()) + 1 if self._quoting.is_sure else len(self.names)
        fields = split_fields(block, self.dialect, width)
        misfits = self._misfits(fields)
        self._quoting.check(block, fields, misfits, self._fewest)
        for row in np.flatnonzero(misfits).tolist():
            faults.setdefault(row, self._misfit_cause(int(fields.counts[row]), block.record(row)))
        columns = {}
        for name, place in places.items():
            data, offsets = unquote(block.data, fields.starts[place], fields.ends[place], self.dialect)
            columns[name] = arrays.text(data, offsets, large=True)
        rows = RawRows(len(block.starts), columns, faults)
        if self.header.rows and not self.header.used:
            _reject_repeated_headers(rows)
        return self.interpret(rows, request)

    def _field_counts(self) -> tuple[int, float]:
        """Return the fewest fields that a record may have, and the most that are not empty."""
        if self.header.used and self._has_tabs:
            # Such files often have remarks after some rows. With commas, those could be a text's own.
            return self.header.used, math.inf
        # Spreadsheets add empty fields at the ends of rows, the header's too.
        last_named = max((number for number, name in enumerate(self.names, 1) if name), default=0)
        return last_named, len(self.names)

    def _misfits(self, fields: Fields) -> Flags:
        """Flag the records that are malformed or have a wrong number of fields."""
        return (fields.counts < self._fewest) | (fields.filled > self._most)

    def _misfit_cause(self, count: int, record: bytes) -> str:
        width = len(self.names)
        expected = f"the header has {width}" if self.header.rows else f"{width} are expected"
        if self.header.is_cda:
            expected += " (label,source,target)"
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
        """Take the first delimiter that shows a known header, or else the most plausible one."""
        samples = []
        for delimiter in delimiters:
            sample = self._sample(head, start, delimiter)
            samples.append(sample)
            is_cut = len(head) >= HEAD_BYTES and sample.ends[-1:] == [len(head)]
            header = find_header(sample.rows, test, self.options, is_cut)
            if header:
                return sample, header
        sample = max(samples, key=_plausibility)
        return sample, unrecognised_header(sample.rows, test, self.options)

    def _sample(self, head: bytes, start: int, delimiter: str, padded: bool = False) -> _Sample:
        # In Latin-1, positions count bytes.
        lines = io.StringIO(head.decode("latin-1"), newline="")
        lines.seek(start)
        quoting = csv.QUOTE_NONE if self.options.quoting == "none" else csv.QUOTE_MINIMAL
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, quoting=quoting)  # type: ignore[arg-type]
        filled_rows = (row for row in reader if "".join(row).strip())
        rows = []
        ends = []
        for row in itertools.islice(filled_rows, SEARCHED_ROWS):
            rows.append([cell.encode("latin-1").decode(self.text.code_page, "replace") for cell in row])
            ends.append(lines.tell())
        # A file that was typed as `1, "a, b", c` has its quotes behind spaces.
        split_rows = [row for row in rows if len(row) > 1]
        has_hidden_quotes = any(cell.startswith(' "') for row in split_rows for cell in row)
        if has_hidden_quotes and not padded and _is_spaced(split_rows[0]):
            return self._sample(head, start, delimiter, padded=True)
        return _Sample(delimiter, padded, rows, ends)

    def _detect_quoting(self, body: bytes) -> _Quoting:
        if self.options.quoting or not self._has_tabs:
            return _Quoting(NO_QUOTE if self.options.quoting == "none" else QUOTE)
        return _guess_quoting(body, lambda quote: self._count_misfits(body, quote))

    def _count_misfits(self, body: bytes, quote: int) -> int:
        data = arrays.read_only(body)
        dialect = self.dialect._replace(quote=quote)
        is_whole_file = self.body + len(body) < HEAD_BYTES
        starts, ends = find_records(data, dialect, is_whole_file)
        fields = split_fields(RecordBlock(data, starts, ends), dialect, 1)
        return int(self._misfits(fields).sum())


def find_records(data: Bytes, dialect: Dialect, final: bool) -> tuple[Ints, Ints]:
    """Return the starts and ends of the whole records. A line of only delimiters and spaces is none."""

    def fill(room: int) -> tuple[tuple[Ints, Ints], int]:
        starts, ends = np.empty((2, room), np.int64)
        count = _find_records(data, dialect, final, starts, ends)
        return (starts[:count], ends[:count]), count

    return arrays.with_room(fill, len(data) // _SHORT_RECORD + 1)


def split_fields(block: RecordBlock, dialect: Dialect, columns: int) -> Fields:
    """Find the first `columns` fields of each record. Missing and malformed ones are empty."""
    starts, ends = np.zeros((2, columns, len(block.starts)), np.int64)
    counts, filled = np.empty((2, len(block.starts)), np.int64)
    fields = Fields(starts, ends, counts, filled)
    _split_records(block, dialect, fields)
    return fields


def unquote(data: Bytes, starts: Ints, ends: Ints, dialect: Dialect) -> tuple[Bytes, Ints]:
    """Return the values of fields without their quotes, as bytes and offsets."""
    out = np.empty(int((ends - starts).sum()), np.uint8)
    offsets = np.zeros(len(starts) + 1, np.int64)
    _copy_values(RecordBlock(data, starts, ends), dialect.quote, out, offsets)
    return out[: offsets[-1]], offsets


def _plausibility(sample: _Sample) -> tuple[bool, float, bool, int]:
    """Rank a delimiter. The real one splits all rows alike, which the commas inside texts do not."""
    names = likely_header(sample.rows).names
    share_alike = sum(len(row) == len(names) for row in sample.rows) / max(len(sample.rows), 1)
    short_names = sum(0 < len(name) <= _LONGEST_PLAUSIBLE_NAME for name in names)
    return len(names) > 1, share_alike, sample.delimiter != ",", short_names


def _is_spaced(row: list[str]) -> bool:
    """Tell whether a row has a space after each delimiter."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def _reject_repeated_headers(rows: RawRows) -> None:
    """Files that were joined end to end repeat their header."""
    suspects = np.ones(rows.count, np.bool_)
    for name, column in rows.columns.items():
        extra_bytes = np.diff(arrays.offsets_in(column)) - len(name.encode())
        suspects &= np.isin(extra_bytes, (0, len(codecs.BOM_UTF8)))
    for row in np.flatnonzero(suspects).tolist():
        if all(column[row].as_py().lstrip("\ufeff") == name for name, column in rows.columns.items()):
            rows.faults.setdefault(row, "it repeats the header; give the joined files one by one")


def _guess_quoting(body: bytes, count_misfits: Callable[[int], int]) -> _Quoting:
    """Guess the quoting of a TSV file from its first records.

    `count_misfits` says how many of them have a wrong number of fields, given `QUOTE` or `NO_QUOTE`.
    """
    if b'"' not in body:
        return _Quoting(QUOTE, is_sure=False)
    as_text = count_misfits(NO_QUOTE)
    as_quotes = count_misfits(QUOTE)
    if as_text != as_quotes:
        return _Quoting(NO_QUOTE if as_text < as_quotes else QUOTE)
    if _ESCAPED_FIELD.search(body):
        return _Quoting(QUOTE)
    # A writer that quotes would have quoted a field with a quote inside.
    is_bare = _BARE_QUOTE.search(_QUOTED_FIELD.sub(b"", body)) and not as_text
    return _Quoting(NO_QUOTE if is_bare else QUOTE, is_sure=False)


def _is_several_rows(record: bytes, width: int) -> bool:
    """Tell whether most of a record's lines have enough fields to be rows themselves."""
    lines = [line for line in record.splitlines() if line.strip()]
    full_lines = sum(line.count(b"\t") + 1 >= width for line in lines)
    return len(lines) > 1 and 2 * full_lines > len(lines)


@step
def _closing_quote(data: Bytes, position: int, end: int) -> int:
    """From inside a quoted field, find its closing quote. The result is `end` if there is none."""
    while True:
        position = find_byte(data, position, end, QUOTE)
        if position + 1 >= end or data[position + 1] != QUOTE:
            return position
        position += 2


@inlined
def _separator(data: Bytes, position: int, end: int, delimiter: int) -> int:
    """Find the next delimiter or line break, or else `end`."""
    while position < end:
        hits = bytes_between(data, position, delimiter, delimiter)
        hits |= bytes_between(data, position, _LINE_FEED, _LINE_FEED)
        hits |= bytes_between(data, position, _RETURN, _RETURN)
        if hits:
            return min(position + lowest_bit(hits), end)
        position += BLOCK
    return end


@step
def _field(data: Bytes, start: int, end: int, dialect: Dialect) -> tuple[int, int, int, int]:
    """Read the field that starts here. A quote counts only at a field's start.

    The result is the start and end of the field without its padding, the position of the separator after it,
    and its fault or 0.
    """
    while dialect.padded and start < end and data[start] == _SPACE:
        start += 1
    quoted = start < end and data[start] == dialect.quote
    closed = _closing_quote(data, start + 1, end) + 1 if quoted else start
    if closed > end:
        return start, start, end, UNCLOSED_QUOTE
    separator = _separator(data, closed, end, dialect.delimiter)
    stop = separator
    while (quoted or dialect.padded) and stop > closed and data[stop - 1] == _SPACE:
        stop -= 1
    if quoted and stop > closed:
        return start, start, separator, TEXT_AFTER_QUOTE
    return start, stop, separator, 0


@step
def _is_blank(data: Bytes, start: int, end: int, delimiter: int) -> bool:
    while start < end and (data[start] == delimiter or data[start] == _SPACE or data[start] == _TAB):
        start += 1
    return start == end


@kernel
def _find_records(data: Bytes, dialect: Dialect, final: bool, starts: Ints, ends: Ints) -> int:
    """Return the number of records, and fill in as many of them as there is room for."""
    count = 0
    start = 0
    end = len(data)
    while start < end:
        _, _, separator, _ = _field(data, start, end, dialect)
        while separator < end and data[separator] == dialect.delimiter:
            _, _, separator, _ = _field(data, separator + 1, end, dialect)
        if (separator < end or final) and not _is_blank(data, start, separator, dialect.delimiter):
            if count < len(starts):
                starts[count] = start
                ends[count] = separator
            count += 1
        start = separator + 1
    return count


@kernel
def _split_records(block: RecordBlock, dialect: Dialect, fields: Fields) -> None:
    for record in range(len(block.starts)):
        position = block.starts[record]
        end = block.ends[record]
        count = 0
        filled = 0
        fault = 0
        while position <= end and not fault:
            start, stop, separator, fault = _field(block.data, position, end, dialect)
            if count < len(fields.starts):
                fields.starts[count, record] = start
                fields.ends[count, record] = stop
            position = separator + 1
            count += 1
            filled = count if stop > start else filled
        fields.counts[record] = fault if fault else count
        fields.filled[record] = filled


@kernel
def _copy_values(fields: RecordBlock, quote: int, out: Bytes, offsets: Ints) -> None:
    data = fields.data
    size = 0
    for field in range(len(fields.starts)):
        position = fields.starts[field]
        end = fields.ends[field]
        quoted = position < end and data[position] == quote
        position += quoted
        end -= quoted
        while position < end:
            # Copy through the first quote of a doubled one, and skip the second.
            after = min(find_byte(data, position, end, QUOTE) + 1, end) if quoted else end
            copy_bytes(out, size, data, position, after - position)
            size += after - position
            position = after + 1
        offsets[field + 1] = size
