"""JSON Lines, and JSON arrays of objects. Numbers reach the columns as they were written."""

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
from opt_prep.files.text_files import Frame, FramedTable, TextFile, after_bom
from opt_prep.files.values import joined, missing_document, not_a_document, sentence_lists

# Where the records of a JSON file begin and end, by line or by brackets alone.
#
# A parser would need a whole array in memory, and would fail all of it for one bad record.

_QUOTE, _BACKSLASH, _COMMA, _SPACE = b'"\\, '
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_BOM = np.uint64(int.from_bytes(b"\xef\xbb\xbf", "little"))


def find_records(data: Bytes, line_end: int, final: bool) -> tuple[Ints, Ints]:
    """Lines that are not blank; or with a `line_end` of 0, the values up to the end of the enclosing list."""
    starts, ends = np.empty((2, len(data) + 1), np.int64)
    count = _find_records(data, line_end, final, starts, ends)
    return starts[:count].copy(), ends[:count].copy()


def depths(frame: Frame) -> Ints:
    """How deep each record is nested."""
    found = np.empty(len(frame.starts), np.int64)
    _find_depths(frame, found)
    return found


@step
def _after_quotes(data: Bytes, start: int, end: int) -> int:
    """From an opening quote to just after the closing one; beyond `end` when there is none."""
    position = start
    while True:
        position = before = find_byte(data, position + 1, end, _QUOTE)
        while data[before - 1] == _BACKSLASH:
            before -= 1
        if position >= end or (position - before) % 2 == 0:
            return position + 1


@step
def _value_end(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """Where the value that starts here ends, and how deep it is nested."""
    depth = deepest = 0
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
def _find_depths(frame: Frame, found: Ints) -> None:
    for index in range(len(found)):
        found[index] = _value_end(frame.data, frame.starts[index], frame.ends[index])[1]


@kernel
def _find_records(data: Bytes, line_end: int, final: bool, starts: Ints, ends: Ints) -> int:
    count, start, end = 0, 0, len(data)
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
            starts[count], ends[count] = start, stop
            count, start = count + 1, max(after, stop)
    return count


# How a JSON file holds its records: one on each line, in an array, or in an array inside an object.

_ARRAY = re.compile(rb"\s*\[(?=\s*[{\]]|\s*\Z)")
# An object that holds some plain values and then the records.
_WRAPPED_ARRAY = re.compile(
    rb'\s*\{(\s*"[^"]*"\s*:\s*("[^"]*"|[\w.+-]+)\s*,)*\s*"(data|pairs|rows|records|items|examples)"\s*:\s*\[(?=\s*\{)'
)
_INDENTED_OBJECT = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
_PLAIN_ENDING, _ARRAY_ENDING = re.compile(rb"[\0- ,]*"), re.compile(rb"[\0- ,]*\][\0- ]*")
_JOINED = "the file may be cut short, or two files joined"


class JsonShape(NamedTuple):
    # Where the records begin.
    body: int
    # The byte that ends a record; 0 when its brackets do.
    line_end: int = 0
    in_array: bool = False
    # For an array inside an object: its key, and the object up to the array's opening bracket.
    key: str | None = None
    opening: bytes = b""

    def fault_in(self, rest: bytes, names_records: HeaderTest) -> str | None:
        """Why records would be lost, judged by what follows the last one."""
        rest = rest.replace(codecs.BOM_UTF8, b"")
        if (self.in_array and b"]" not in rest) or not (self.in_array or _PLAIN_ENDING.fullmatch(rest)):
            return (
                f"the array is never closed; {_JOINED}"
                if self.in_array
                else f"a bracket closes no array; {_JOINED}"
            )
        if not self.key:
            return (
                None
                if not self.in_array or _ARRAY_ENDING.fullmatch(rest)
                else f"more follows the array of records; {_JOINED}"
            )
        wrapper, more = _first_object(self.opening + rest.lstrip(b" \t\r\n,"))
        if (
            wrapper is None
            or more
            or names_records(list(wrapper))
            or any(map(_is_array_of_objects, wrapper.values()))
        ):
            advice = "If each line is a record, give --input-format jsonl"
            return f"more follows the records under {self.key!r}; {_JOINED}. {advice}"
        return None


def find_shape(head: bytes, named_lines: bool, names_records: HeaderTest) -> JsonShape:
    """`named_lines` says that the file is JSON Lines by its name, so its first object wraps nothing."""
    start = after_bom(head)
    wrapped = None if named_lines else _WRAPPED_ARRAY.match(head, start)
    if wrapped and not _is_record(head[start:], wrapped[0], names_records):
        return JsonShape(wrapped.end(), 0, True, wrapped[3].decode(), wrapped[0])
    if array := _ARRAY.match(head, start):
        return JsonShape(array.end(), 0, True)
    if _INDENTED_OBJECT.match(head, start):
        return JsonShape(start)
    return JsonShape(start, ord("\r" if b"\n" not in head and b"}\r{" in head else "\n"))


def _is_record(head: bytes, opening: bytes, names_records: HeaderTest) -> bool:
    """Whether the first object, which has a list of objects, is itself a record and no wrapper."""
    first = _first_object(head)[0] or _first_object(opening + b"]}")[0]
    return names_records(list(first or ()))


def _first_object(data: bytes) -> tuple[dict[str, object] | None, bool]:
    """The object that the bytes begin with, if it is whole, and whether anything follows it."""
    text = data.decode(errors="replace").strip(" \t\r\n\0\x1a")
    try:
        found, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None, False
    return found, end < len(text)


def _is_array_of_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


# Its values are checked, but stay as they were written until a column asks for them.
Record = dict[str, msgspec.Raw]
_parse_record = msgspec.json.Decoder(Record).decode
_parse_string = msgspec.json.Decoder(str).decode
_parse_value = msgspec.json.Decoder(float_hook=str).decode
_parse_strings = msgspec.json.Decoder(list[str]).decode

_SAMPLED_RECORDS, _SAMPLED_BYTES, _LONGEST_SAMPLED_CELL = 8, 1 << 20, 1024
_NULL, _JSON_TABLE_QUOTE = msgspec.Raw(b"null"), ord('"')
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN')
_ESCAPE_OR_HALF = re.compile(rb"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][\da-f]{2}")
# Longer whole numbers may not fit int64.
_SCALAR = re.compile(rb"(?P<boolean>true|false)|(?P<whole>[-\d]{1,18})|(?P<fraction>-?\d+[.eE].*)")
_KEPT_TYPES = {
    (): pa.null(),
    ("boolean",): pa.bool_(),
    ("whole",): pa.int64(),
    ("fraction",): pa.float64(),
    ("fraction", "whole"): pa.float64(),
}


class JsonTable(FramedTable):
    def __init__(
        self, text: TextFile, head: bytes, options: ReadOptions, is_header: HeaderTest, named_lines: bool
    ) -> None:
        super().__init__(text, options)
        self.shape, self._is_header = find_shape(head, named_lines, is_header), is_header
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
        if cause := self.shape.fault_in(rest, self._is_header):
            raise InputError(f"{self.text.content.label}: {cause}")

    def split(self, frame: Frame, request: ColumnRequest, faults: Faults) -> RawRows:
        records = self._parse(frame, faults)
        rows, keys = RawRows(len(records), {}, faults), _keys(records)
        for name in request.names:
            names = (name, *request.fallbacks.get(name, ()))
            if not (spellings := [key for each in names for key in _spellings(each, keys)]):
                rows.columns[name] = pa.nulls(rows.count, pa.large_string())
                continue
            values = _values(records, spellings)
            strings = _strings(values)
            rows.columns[name] = joined(strings or list(map(_as_text, map(bytes, values))))
            if name in request.documents and not strings:
                rows.lists[name] = _sentence_lists(list(map(bytes, values)), name, faults)
        for name in request.documents:
            faults.add(~arrays.validity(rows.columns[name]), missing_document(name))
        return rows

    def cells(self, chunk: Chunk, request: ColumnRequest) -> tuple[dict[str, list[Any]], Faults]:
        """A fraction comes as the text that spells it."""
        faults = Faults()
        records = self._parse(self.readable_frame(chunk, faults), faults)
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
        keys = (key for _, records in self._records(CHUNK_BYTES) for key in _keys(records))
        return list(dict.fromkeys(keys))

    def column_type(self, name: str) -> pa.DataType | None:
        """Numbers and booleans keep their type, which takes a pass over the file or a pipe's start."""
        kinds: set[str] = set()
        found, is_empty = False, True
        for _, records in self._records(CHUNK_BYTES):
            spellings = _spellings(name, _keys(records))
            kinds |= {_kind(bytes(value)) for value in _values(records, spellings) if value != _NULL}
            found, is_empty = found or bool(spellings), False
            if (found and self.text.content.is_pipe) or tuple(sorted(kinds)) not in _KEPT_TYPES:
                break
        return _KEPT_TYPES.get(tuple(sorted(kinds)), pa.string()) if found or is_empty else None

    def _is_like(self, data: bytes) -> bool:
        """The types of kept columns are found for each file."""
        if self.options.keep or self.shape != JsonShape(0, ord("\n")):
            return False
        try:
            keys = _keys(list(map(_parse_record, data.strip().split(b"\n"))))
        except (msgspec.DecodeError, RecursionError):
            return False
        return keys == self.names and find_shape(data, False, self._is_header) == self.shape

    def _parse(self, frame: Frame, faults: Faults) -> list[Record]:
        """A faulty record is empty."""
        limit, data, records = self.options.max_json_depth, frame.data.data, []
        too_deep = f"it is nested more than {limit} levels deep; --max-json-depth raises the limit"
        faults.add(depths(frame) > limit, too_deep)
        for row, (start, end) in enumerate(zip(frame.starts.tolist(), frame.ends.tolist(), strict=True)):
            try:
                records.append({} if row in faults else _record(data[start:end]))
            except (msgspec.DecodeError, RecursionError) as error:
                faults[row] = _cause(error)
                records.append({})
        return records

    def _has_key(self, name: str) -> bool:
        """Reads on until a record has it."""
        return any(_spellings(name, _keys(records)) for _, records in self._records(CHUNK_BYTES))

    def _records(self, block_bytes: int) -> Iterator[tuple[int, list[Record]]]:
        """Each block's size and records."""
        for _, frame in self.frames(START, block_bytes):
            if len(frame.starts):
                yield len(frame.data), self._parse(self.text.in_utf8(frame, Faults()), Faults())

    def _sample_names(self) -> None:
        count = size = 0
        for block_size, records in self._records(HEAD_BYTES):
            self.names = list(dict.fromkeys([*self.names, *_keys(records)]))
            if not count:
                short = {key: bytes(v) for key, v in records[0].items() if len(v) < _LONGEST_SAMPLED_CELL}
                self._first_row = {
                    key: _parse_string(v) for key, v in short.items() if v[0] == _JSON_TABLE_QUOTE
                }
            count, size = count + len(records), size + block_size
            if count >= _SAMPLED_RECORDS or size >= _SAMPLED_BYTES:
                break
        if not self.names:
            # No record so far is an object. Each will be rejected with its own cause.
            options = self.options
            named = (
                options.source_col or "source",
                options.target_col or "target",
                options.label_col,
                options.id_col,
            )
            self.names = list(filter(None, named))


def _record(written: memoryview) -> Record:
    try:
        return _parse_record(written)
    except msgspec.DecodeError:
        # Python writes NaN for a missing value, and a text that was cut short may end in half an emoji.
        mended = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", written)
        return _parse_record(_ESCAPE_OR_HALF.sub(lambda found: found[1] or rb"\ufffd", mended))


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested more deeply than the JSON parser can follow"
    if isinstance(error, msgspec.ValidationError):
        return 'it is not a JSON object; write each pair as {"source": ..., "target": ...}'
    detail = str(error).removeprefix("JSON is malformed: ")
    return f"it is not valid JSON: {detail}; write one object on each line, or an array of objects"


def _keys(records: list[Record]) -> list[str]:
    """In the order in which they appear."""
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


def _spellings(name: str, keys: Iterable[str]) -> list[str]:
    """The keys that mean this column, its own spelling first."""
    return sorted((key for key in keys if plain_name(key) == plain_name(name)), key=lambda key: key != name)


def _values(records: list[Record], spellings: list[str]) -> list[msgspec.Raw]:
    """Of several keys in one record, the first in `spellings` counts."""
    values = [_NULL] * len(records)
    for key in reversed(spellings):
        values = list(map(dict.get, records, itertools.repeat(key), values))
    return values


def _strings(values: list[msgspec.Raw]) -> list[bytes] | None:
    """None unless all are strings."""
    try:
        return list(map(str.encode, map(_parse_string, values)))
    except msgspec.ValidationError:
        return None


def _as_text(value: bytes) -> bytes | None:
    """A string without its quotes and escapes; any other value as written."""
    return (
        _parse_string(value).encode()
        if value[0] == _JSON_TABLE_QUOTE
        else None
        if value == b"null"
        else value
    )


def _kind(value: bytes) -> str:
    return str(found.lastgroup) if (found := _SCALAR.fullmatch(value)) else "text"


def _sentence_lists(values: list[bytes], name: str, faults: Faults) -> pa.Array:
    lists: list[list[bytes] | None] = [None] * len(values)
    for row, value in enumerate(values):
        if value[0] != _JSON_TABLE_QUOTE and value != b"null":
            try:
                lists[row] = list(map(str.encode, _parse_strings(value)))
            except msgspec.ValidationError:
                faults.setdefault(row, not_a_document(name))
    return sentence_lists(lists)
