"""JSON Lines, and JSON arrays of objects. Numbers reach the columns as they were written.

The records are found by their line ends or brackets alone, and then parsed one by one. A parser would need a
whole array in memory, and would fail all of it for one bad record.
"""

import codecs
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import find_byte, load_up_to_eight
from opt_prep.base.errors import InputError
from opt_prep.base.kernels import kernel, step
from opt_prep.base.read_options import ReadOptions
from opt_prep.files.content import HEAD_BYTES
from opt_prep.files.table import (
    CHUNK_BYTES,
    START,
    Chunk,
    ColumnRequest,
    Faults,
    HeaderTest,
    OpenColumnNames,
    RawRows,
    plain_name,
)
from opt_prep.files.text_files import RecordBlock, TextFile, TextFileTable, after_bom
from opt_prep.files.values import joined, missing_document, not_a_document, sentence_lists

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COMMA = ord(",")
_SPACE = ord(" ")
_OPEN_LIST = ord("[")
_CLOSE_LIST = ord("]")
_OPEN_OBJECT = ord("{")
_CLOSE_OBJECT = ord("}")
_BOM = np.uint64(int.from_bytes(b"\xef\xbb\xbf", "little"))

_ARRAY = re.compile(rb"\s*\[(?=\s*[{\]]|\s*\Z)")
# An object that holds some plain values and then the records.
_WRAPPED_ARRAY = re.compile(
    rb'\s*\{(\s*"[^"]*"\s*:\s*("[^"]*"|[\w.+-]+)\s*,)*\s*"(?P<key>data|pairs|rows|records|items|examples)"\s*:\s*\[(?=\s*\{)'
)
_INDENTED_OBJECT = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
# What may follow the last record, outside an array and in one.
_PLAIN_ENDING = re.compile(rb"[\0- ,]*")
_ARRAY_ENDING = re.compile(rb"[\0- ,]*\][\0- ]*")
_CUT_OR_JOINED = "the file may be cut short, or two files joined"

# A record's values are checked, but stay as they were written until a column asks for them.
_Record = dict[str, msgspec.Raw]
_parse_record = msgspec.json.Decoder(_Record).decode
_parse_string = msgspec.json.Decoder(str).decode
_parse_value = msgspec.json.Decoder(float_hook=str).decode
_parse_strings = msgspec.json.Decoder(list[str]).decode

# The names of the columns are taken from about so much of a file.
_SAMPLED_RECORDS = 8
_SAMPLED_BYTES = 1 << 20
_LONGEST_SAMPLED_CELL = 1024
_NULL = msgspec.Raw(b"null")
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN')
# Its group is an escaped backslash or a whole surrogate pair. Any other match is half of a pair.
_ESCAPE_OR_HALF = re.compile(rb"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][\da-f]{2}")
# Longer whole numbers may not fit int64.
_SCALAR = re.compile(rb"(?P<boolean>true|false)|(?P<whole>[-\d]{1,18})|(?P<fraction>-?\d+[.eE].*)")
# The type of a kept column, by the kinds of values in it. Any other mixture is text.
_KEPT_TYPES = {
    (): pa.null(),
    ("boolean",): pa.bool_(),
    ("whole",): pa.int64(),
    ("fraction",): pa.float64(),
    ("fraction", "whole"): pa.float64(),
}


class JsonTable(TextFileTable):
    def __init__(
        self, text: TextFile, head: bytes, options: ReadOptions, is_header: HeaderTest, named_lines: bool
    ) -> None:
        super().__init__(text, options)
        self.shape = _find_shape(head, named_lines, is_header)
        self._is_header = is_header
        self.body = self.shape.body
        if self.shape.key:
            self.notes.append(f"records under {self.shape.key!r}")
        self._first_row: dict[str, object] = {}
        self._sample_names()

    def columns(self) -> OpenColumnNames:
        return OpenColumnNames(self.names, self._has_key)

    def first_row(self, names: Sequence[str]) -> list[object]:
        return [self._first_row.get(name) for name in names]

    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        return find_records(data, self.shape.line_end, final)

    def check_ending(self, rest: bytes) -> None:
        cause = self.shape.fault_in(rest, self._is_header)
        if cause:
            raise InputError(f"{self.text.content.label}: {cause}")

    def split(self, block: RecordBlock, request: ColumnRequest, faults: Faults) -> RawRows:
        records = self._parse(block, faults)
        rows = RawRows(len(records), {}, faults)
        keys = _keys(records)
        for name in request.names:
            spellings = _spellings(name, keys)
            for fallback in request.fallbacks.get(name, ()):
                spellings += _spellings(fallback, keys)
            if not spellings:
                rows.columns[name] = pa.nulls(rows.count, pa.large_string())
                continue
            values = _values(records, spellings)
            strings = _strings(values)
            rows.columns[name] = joined(strings or [_as_text(bytes(value)) for value in values])
            if name in request.documents and not strings:
                rows.lists[name] = _sentence_lists(list(map(bytes, values)), name, faults)
        for name in request.documents:
            faults.add(~arrays.validity(rows.columns[name]), missing_document(name))
        return rows

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        """A fraction comes as the text that spells it."""
        faults = Faults()
        records = self._parse(self.readable_block(chunk, faults), faults)
        keys = _keys(records)
        columns: dict[str, list[Any]] = {name: [] for name in request.names}
        for name, cells in columns.items():
            for row, value in enumerate(_values(records, _spellings(name, keys))):
                try:
                    cells.append(_parse_value(value))
                except (msgspec.DecodeError, RecursionError) as error:
                    faults.setdefault(row, f"{name!r} cannot be read: {error}")
                    cells.append(None)
        return columns, faults

    def all_names(self) -> list[str]:
        names: dict[str, None] = {}
        for _, records in self._records(CHUNK_BYTES):
            names |= dict.fromkeys(_keys(records))
        return list(names)

    def column_type(self, name: str) -> pa.DataType | None:
        """Numbers and booleans keep their type, which takes a pass over the file or a pipe's start."""
        kinds: set[str] = set()
        has_records = False
        has_column = False
        for _, records in self._records(CHUNK_BYTES):
            spellings = _spellings(name, _keys(records))
            kinds |= {_kind(bytes(value)) for value in _values(records, spellings) if value != _NULL}
            has_records = True
            has_column |= bool(spellings)
            is_text = tuple(sorted(kinds)) not in _KEPT_TYPES
            if is_text or (has_column and self.text.content.is_pipe):
                break
        if has_records and not has_column:
            return None
        return _KEPT_TYPES.get(tuple(sorted(kinds)), pa.string())

    def _parse(self, block: RecordBlock, faults: Faults) -> list[_Record]:
        """Parse each record of a block. A faulty one comes back empty."""
        limit = self.options.max_json_depth
        too_deep = f"it is nested more than {limit} levels deep; --max-json-depth raises the limit"
        faults.add(depths(block) > limit, too_deep)
        data = block.data.data
        records = []
        for row, (start, end) in enumerate(zip(block.starts.tolist(), block.ends.tolist(), strict=True)):
            try:
                records.append({} if row in faults else _record(data[start:end]))
            except (msgspec.DecodeError, RecursionError) as error:
                faults[row] = _cause(error)
                records.append({})
        return records

    def _has_key(self, name: str) -> bool:
        """Read on until a record has this key, and tell whether any does."""
        return any(_spellings(name, _keys(records)) for _, records in self._records(CHUNK_BYTES))

    def _records(self, block_bytes: int) -> Iterator[tuple[int, list[_Record]]]:
        """Yield the size and the parsed records of each block, from the start of the file."""
        for _, block in self.blocks(START, block_bytes):
            if len(block.starts):
                yield len(block.data), self._parse(self.text.in_utf8(block, Faults()), Faults())

    def _sample_names(self) -> None:
        """Take the names of the columns, and the first row, from the first records."""
        count = 0
        size = 0
        for block_size, records in self._records(HEAD_BYTES):
            self.names = list(dict.fromkeys([*self.names, *_keys(records)]))
            if not count:
                self._first_row = _short_strings(records[0])
            count += len(records)
            size += block_size
            if count >= _SAMPLED_RECORDS or size >= _SAMPLED_BYTES:
                break
        if not self.names:
            # No record so far is an object. Each will be rejected with its own cause.
            options = self.options
            self.names = [options.source_col or "source", options.target_col or "target"]
            self.names += [name for name in (options.label_col, options.id_col) if name]


def find_records(data: Bytes, line_end: int, final: bool) -> tuple[Ints, Ints]:
    """Return the starts and ends of the lines that are not blank.

    With a `line_end` of 0, the records are instead the values up to the end of the enclosing list.
    """
    starts, ends = np.empty((2, len(data) + 1), np.int64)
    count = _find_records(data, line_end, final, starts, ends)
    return starts[:count].copy(), ends[:count].copy()


def depths(block: RecordBlock) -> Ints:
    """Return how deep each record is nested."""
    deepest = np.empty(len(block.starts), np.int64)
    _find_depths(block, deepest)
    return deepest


class _Shape(NamedTuple):
    """How a file holds its records: one on each line, in an array, or in an array inside an object."""

    # Where the records begin.
    body: int
    # The byte that ends a record; 0 when its brackets do.
    line_end: int = 0
    in_array: bool = False
    # For an array inside an object: its key, and the object up to the array's opening bracket.
    key: str | None = None
    opening: bytes = b""

    def fault_in(self, rest: bytes, names_records: HeaderTest) -> str | None:
        """Say why records would be lost, judged by what follows the last one. None means that all is well."""
        rest = rest.replace(codecs.BOM_UTF8, b"")
        if not self.in_array:
            return None if _PLAIN_ENDING.fullmatch(rest) else f"a bracket closes no array; {_CUT_OR_JOINED}"
        if b"]" not in rest:
            return f"the array is never closed; {_CUT_OR_JOINED}"
        if not self.key:
            if _ARRAY_ENDING.fullmatch(rest):
                return None
            return f"more follows the array of records; {_CUT_OR_JOINED}"
        # This is the object around the array, with the records taken out.
        wrapper, more_follows = _first_object(self.opening + rest.lstrip(b" \t\r\n,"))
        if (
            wrapper is None
            or more_follows
            or names_records(list(wrapper))
            or any(map(_is_array_of_objects, wrapper.values()))
        ):
            advice = "If each line is a record, give --input-format jsonl"
            return f"more follows the records under {self.key!r}; {_CUT_OR_JOINED}. {advice}"
        return None


def _find_shape(head: bytes, named_lines: bool, names_records: HeaderTest) -> _Shape:
    """`named_lines` says that the file is JSON Lines by its name, so its first object wraps nothing."""
    start = after_bom(head)
    wrapped = None if named_lines else _WRAPPED_ARRAY.match(head, start)
    if wrapped and not _is_record(head[start:], wrapped[0], names_records):
        return _Shape(wrapped.end(), in_array=True, key=wrapped["key"].decode(), opening=wrapped[0])
    array = _ARRAY.match(head, start)
    if array:
        return _Shape(array.end(), in_array=True)
    if _INDENTED_OBJECT.match(head, start):
        return _Shape(start)
    has_only_returns = b"\n" not in head and b"}\r{" in head
    return _Shape(start, line_end=ord("\r" if has_only_returns else "\n"))


def _is_record(head: bytes, opening: bytes, names_records: HeaderTest) -> bool:
    """Tell whether the first object, which has a list of objects, is itself a record and no wrapper."""
    first = _first_object(head)[0] or _first_object(opening + b"]}")[0]
    return names_records(list(first or ()))


def _first_object(data: bytes) -> tuple[dict[str, object] | None, bool]:
    """Return the object that the bytes begin with, if it is whole, and whether anything follows it."""
    text = data.decode(errors="replace").strip(" \t\r\n\0\x1a")
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None, False
    return value, end < len(text)


def _is_array_of_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _record(written: memoryview) -> _Record:
    try:
        return _parse_record(written)
    except msgspec.DecodeError:
        # Python writes NaN for a missing value, and a text that was cut short may end in half an emoji.
        mended = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", written)
        return _parse_record(_ESCAPE_OR_HALF.sub(lambda match: match[1] or rb"\ufffd", mended))


def _short_strings(record: _Record) -> dict[str, object]:
    return {
        key: _parse_string(value)
        for key, value in record.items()
        if len(value) < _LONGEST_SAMPLED_CELL and bytes(value)[0] == _QUOTE
    }


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested more deeply than the JSON parser can follow"
    if isinstance(error, msgspec.ValidationError):
        return 'it is not a JSON object; write each pair as {"source": ..., "target": ...}'
    detail = str(error).removeprefix("JSON is malformed: ")
    return f"it is not valid JSON: {detail}; write one object on each line, or an array of objects"


def _keys(records: list[_Record]) -> list[str]:
    """Return the keys of all records, in the order in which they appear."""
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


def _spellings(name: str, keys: Iterable[str]) -> list[str]:
    """Return the keys that mean this column. One that is spelled exactly like it comes first."""
    return sorted((key for key in keys if plain_name(key) == plain_name(name)), key=lambda key: key != name)


def _values(records: list[_Record], spellings: list[str]) -> list[msgspec.Raw]:
    """Return a column's value in each record. Of several keys, the first in `spellings` counts."""
    values = [_NULL] * len(records)
    for key in reversed(spellings):
        values = list(map(dict.get, records, itertools.repeat(key), values))
    return values


def _strings(values: list[msgspec.Raw]) -> list[bytes] | None:
    """Return the values as UTF-8 if all are strings, and otherwise None."""
    try:
        return list(map(str.encode, map(_parse_string, values)))
    except msgspec.ValidationError:
        return None


def _as_text(value: bytes) -> bytes | None:
    """Return a string without its quotes and escapes, and any other value as it is written."""
    if value[0] == _QUOTE:
        return _parse_string(value).encode()
    return None if value == b"null" else value


def _kind(value: bytes) -> str:
    scalar = _SCALAR.fullmatch(value)
    return str(scalar.lastgroup) if scalar else "text"


def _sentence_lists(values: list[bytes], name: str, faults: Faults) -> pa.Array:
    lists: list[list[bytes] | None] = [None] * len(values)
    for row, value in enumerate(values):
        if value[0] != _QUOTE and value != b"null":
            try:
                lists[row] = list(map(str.encode, _parse_strings(value)))
            except msgspec.ValidationError:
                faults.setdefault(row, not_a_document(name))
    return sentence_lists(lists)


@step
def _after_quotes(data: Bytes, start: int, end: int) -> int:
    """From an opening quote, go to just after the closing one. Without one, the result is beyond `end`."""
    position = start
    while True:
        position = find_byte(data, position + 1, end, _QUOTE)
        # A quote is escaped by an odd number of backslashes before it.
        before = position
        while data[before - 1] == _BACKSLASH:
            before -= 1
        if position >= end or (position - before) % 2 == 0:
            return position + 1


@step
def _value_end(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """Return where the value that starts here ends, and how deep it is nested."""
    depth = 0
    deepest = 0
    while position < end:
        byte = data[position]
        closes = byte == _CLOSE_LIST or byte == _CLOSE_OBJECT
        if depth == 0 and (closes or byte == _COMMA or byte <= _SPACE):
            return position, deepest
        position = _after_quotes(data, position, end) if byte == _QUOTE else position + 1
        depth += (byte == _OPEN_LIST or byte == _OPEN_OBJECT) - closes
        deepest = max(depth, deepest)
        if depth == 0 and (closes or byte == _QUOTE):
            return position, deepest
    return end + 1, deepest


@kernel
def _find_depths(block: RecordBlock, out: Ints) -> None:
    for index in range(len(out)):
        _, depth = _value_end(block.data, block.starts[index], block.ends[index])
        out[index] = depth


@kernel
def _find_records(data: Bytes, line_end: int, final: bool, starts: Ints, ends: Ints) -> int:
    count = 0
    start = 0
    end = len(data)
    while start < end and (line_end != 0 or data[start] != _CLOSE_LIST):
        if data[start] <= _SPACE or data[start] == _COMMA:
            start += 1
        elif load_up_to_eight(data, start, min(end - start, 3)) == _BOM:
            start += 3
        else:
            after = find_byte(data, start, end, line_end) if line_end else _value_end(data, start, end)[0]
            if after >= end and not final:
                break
            stop = min(max(after, start + 1), end)
            while data[stop - 1] <= _SPACE or data[stop - 1] == _COMMA:
                stop -= 1
            starts[count] = start
            ends[count] = stop
            count += 1
            start = max(after, stop)
    return count
