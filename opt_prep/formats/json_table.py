"""JSON Lines, and JSON arrays of objects. Numbers reach the columns as they were written."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats import json_fields
from opt_prep.formats.chunks import CHUNK_BYTES, START
from opt_prep.formats.columns import OpenColumnNames, plain_name
from opt_prep.formats.framing import FramedTable
from opt_prep.formats.json_fields import Members
from opt_prep.formats.json_shape import find_shape
from opt_prep.formats.json_syntax import BOOLEAN, FRACTION, LIST, NULL, OBJECT, STRING, WHOLE
from opt_prep.formats.table import ColumnRequest, Faults, HeaderTest, RawRows
from opt_prep.formats.text_file import Frame, TextFile
from opt_prep.formats.values import missing_document, not_a_document
from opt_prep.storage.content import HEAD_BYTES

_SAMPLED_RECORDS, _SAMPLED_BYTES = 8, 1 << 20
_BAD_ESCAPE = "holds half of a surrogate pair, which is no character"
_KEPT_TYPES = {
    (BOOLEAN,): pa.bool_(),
    (WHOLE,): pa.int64(),
    (FRACTION,): pa.float64(),
    (WHOLE, FRACTION): pa.float64(),
}
# Longer whole numbers may not fit int64.
_LONGEST_WHOLE = 18


class JsonTable(FramedTable):
    def __init__(
        self, text: TextFile, head: bytes, options: ReadOptions, is_header: HeaderTest, named_lines: bool
    ) -> None:
        super().__init__(text, options)
        self._shape, self._is_header = find_shape(head, named_lines, is_header), is_header
        self.body = self._shape.body
        if self._shape.key:
            self.notes.append(f"records under {self._shape.key!r}")
        self._first_row: dict[str, object] = {}
        self._sample_names()

    def columns(self) -> OpenColumnNames:
        return OpenColumnNames(self.names, self._has_key)

    def first_row(self, names: Sequence[str]) -> list[object]:
        return [self._first_row.get(name) for name in names]

    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        return json_fields.find_records(data, self._shape.line_end, final)

    def check_ending(self, rest: bytes) -> None:
        if cause := self._shape.fault_in(rest, self._is_header):
            raise InputError(f"{self.text.content.label}: {cause}")

    def split(self, frame: Frame, request: ColumnRequest, faults: Faults) -> RawRows:
        members = json_fields.split(frame, OBJECT)
        deepest = self.options.max_json_depth
        for row in np.flatnonzero(members.depths == 0).tolist():
            faults.setdefault(row, _malformed(frame.record(row), deepest))
        faults.add(members.depths > deepest, _too_deep(deepest))
        rows, keys = RawRows(len(frame.starts), {}, faults), _keys(frame, members)
        for name in request.names:
            spellings = (*reversed(request.fallbacks.get(name, ())), name)
            if not (hashes := [code for each in spellings for code in _spellings(each, keys)]):
                rows.columns[name] = pa.nulls(rows.count, pa.large_string())
                continue
            values, kinds = _values(frame, members, hashes, name, faults)
            data, offsets, bad = json_fields.texts(values)
            faults.add(bad, f"{name!r} {_BAD_ESCAPE}")
            rows.columns[name] = arrays.text(data, offsets, kinds != NULL, large=True)
            if name in request.documents:
                faults.add((kinds != NULL) & (kinds != STRING) & (kinds != LIST), not_a_document(name))
                if (kinds == LIST).any():
                    rows.lists[name] = _sentence_lists(values, kinds == LIST, name, faults)
        for name in request.documents:
            faults.add(~arrays.validity(rows.columns[name]), missing_document(name))
        return rows

    def column_type(self, name: str) -> pa.DataType | None:
        """Numbers and booleans keep their type, which takes a pass over the file or a pipe's start."""
        seen: set[int] = set()
        found, is_empty = False, True
        for frame, members in self._objects(CHUNK_BYTES):
            hashes = _spellings(name, _keys(frame, members))
            values, kinds = _values(frame, members, hashes, name, Faults())
            kinds[(kinds == WHOLE) & (values.ends - values.starts > _LONGEST_WHOLE)] = STRING
            seen, found = seen | set(kinds.tolist()) - {NULL}, found or bool(hashes)
            is_empty = False
            if (found and self.text.content.is_pipe) or (seen and tuple(sorted(seen)) not in _KEPT_TYPES):
                break
        if not (found or is_empty):
            return None
        return _KEPT_TYPES.get(tuple(sorted(seen)), pa.string() if seen else pa.null())

    def _has_key(self, name: str) -> bool:
        """Reads on until a record has it."""
        return any(_spellings(name, _keys(*found)) for found in self._objects(CHUNK_BYTES))

    def _objects(self, block_bytes: int) -> Iterator[tuple[Frame, Members]]:
        for _, raw in self.frames(START, block_bytes):
            if len(raw.starts):
                frame = self.text.in_utf8(raw, Faults())
                yield frame, json_fields.split(frame, OBJECT)

    def _sample_names(self) -> None:
        records = size = 0
        for frame, members in self._objects(HEAD_BYTES):
            keys = _keys(frame, members)
            self.names = list(dict.fromkeys([*self.names, *keys.values()]))
            for member in range(0 if records else members.bounds[1]):
                start, end = members.starts[member], members.ends[member]
                if members.kinds[member] == STRING and end - start < 1024:
                    self._first_row[keys[members.hashes[member]]] = _string_at(frame.data, start)
            records, size = records + len(frame.starts), size + len(frame.data)
            if records >= _SAMPLED_RECORDS or size >= _SAMPLED_BYTES:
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


def _keys(frame: Frame, members: Members) -> dict[int, str]:
    """The distinct keys by their hashes, in the order in which they appear."""
    firsts = np.sort(np.unique(members.hashes, return_index=True)[1])
    return {int(members.hashes[first]): _string_at(frame.data, members.keys[first]) for first in firsts}


def _string_at(data: Bytes, start: int) -> str:
    written = data[start : start + 1024].tobytes().decode(errors="replace")
    try:
        return json.JSONDecoder(strict=False).raw_decode(written)[0]
    except ValueError:
        return written[1:40]


def _spellings(name: str, keys: dict[int, str]) -> list[int]:
    """The hashes of the keys that mean this column: in other spellings first, and last in its own."""
    alike = [code for code, key in keys.items() if plain_name(key) == plain_name(name)]
    return sorted(alike, key=lambda code: keys[code] == name)


def _values(
    frame: Frame, members: Members, hashes: list[int], name: str, faults: Faults
) -> tuple[Frame, Ints]:
    """One column's value in each record, and its kind. Of several keys, the last in `hashes` counts."""
    starts, ends, kinds = np.zeros((3, len(frame.starts)), np.int64)
    for code in hashes:
        chosen = np.flatnonzero(members.hashes == code)
        rows = np.searchsorted(members.bounds, chosen, "right") - 1
        faults.add(rows[1:][np.diff(rows) == 0], f"it has {name!r} twice")
        starts[rows], ends[rows], kinds[rows] = (
            members.starts[chosen],
            members.ends[chosen],
            members.kinds[chosen],
        )
    return Frame(frame.data, starts, np.where(kinds == NULL, starts, ends)), kinds


def _sentence_lists(values: Frame, is_list: arrays.Flags, name: str, faults: Faults) -> pa.Array:
    items = json_fields.split(values, LIST)
    data, offsets, bad = json_fields.texts(Frame(values.data, items.starts, items.ends))
    rows = np.repeat(np.arange(len(is_list)), np.diff(items.bounds))
    faults.add(rows[items.kinds != STRING], not_a_document(name))
    faults.add(rows[bad], f"{name!r} {_BAD_ESCAPE}")
    return arrays.lists(arrays.text(data, offsets, large=True), items.bounds, is_list)


def _too_deep(limit: int) -> str:
    return f"it is nested more than {limit} levels deep; --max-json-depth raises the limit"


def _malformed(record: bytes, deepest: int) -> str:
    """Python's parser has the words for what is wrong."""
    if re.match(rb"(\s*\[){%d}" % min(deepest + 1, 1000), record):
        return _too_deep(deepest)
    try:
        json.loads(record.decode(), parse_int=float)
    except RecursionError:
        return _too_deep(deepest)
    except ValueError as error:
        where = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"  # type: ignore[attr-defined]
        return f"it is not valid JSON ({where}); write one object on each line, or an array of objects"
    if record.startswith(b"{"):
        return "it is not valid JSON: Infinity is no JSON number"
    return 'it is not a JSON object; write each pair as {"source": ..., "target": ...}'
