"""Raw columns of any Arrow type as what a batch holds. A cell that does not fit becomes its row's fault."""

import ast
import contextlib
import itertools
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.base.bits import count_code_points, find_byte
from opt_prep.base.kernels import kernel
from opt_prep.base.schema import LABEL_TYPES, SPAN
from opt_prep.files.table import ColumnNames, Faults, RawRows
from opt_prep.files.text_files import is_utf8

# Arrow stores the same values in several ways. The readers work on the classic one, with offsets.


def classic_type(kind: pa.DataType) -> pa.DataType:
    """The type without views or run-end encoding, at any depth."""
    if kind in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if kind == pa.string_view() else pa.large_binary()
    if pa.types.is_run_end_encoded(kind):
        return classic_type(kind.value_type)
    if _is_list_view(kind) or _has_items(kind):
        items = classic_type(kind.value_type)
        return kind if _has_items(kind) and items == kind.value_type else pa.large_list(items)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, classic_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(classic_type(field.type)) for field in kind])
    return kind


def as_classic(column: pa.Array) -> pa.Array:
    """The column in its `classic_type`. Arrow's own casts do not cover every nesting of these."""
    kind = column.type
    if kind == (wanted := classic_type(kind)):
        return column
    import pyarrow.compute as pc

    if pa.types.is_run_end_encoded(kind):
        return as_classic(column.values).take(_run_numbers(column))
    if _is_list_view(kind) or _has_items(kind):
        offsets = arrays.offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
        return pa.LargeListArray.from_arrays(offsets, as_classic(column.flatten()), mask=column.is_null())
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(
            column.indices, as_classic(column.dictionary), ordered=kind.ordered
        )
    if pa.types.is_struct(kind):
        members = list(map(as_classic, column.flatten()))
        return pa.StructArray.from_arrays(members, fields=list(wanted), mask=column.is_null())
    return column.cast(wanted)


def _run_numbers(column: pa.Array) -> np.ndarray:
    return np.searchsorted(column.run_ends.to_numpy(), column.offset + np.arange(len(column)), "right")


def _is_list_view(kind: pa.DataType) -> bool:
    return pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def _has_items(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


_LARGEST_GOLD = 2**31 - 1
_GOLD_TEXT = re.compile(r"[\[(]?[\d\s,;]*[\])]?")


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without its way of storage."""
    if pa.types.is_dictionary(kind := classic_type(kind)):
        return plain_type(kind.value_type)
    return pa.string() if kind == pa.large_string() else kind


def missing_document(name: str) -> str:
    return f'{name!r} is missing; a document with no text is written as ""'


def not_a_document(name: str) -> str:
    return f"{name!r} must be a text or a list of sentences"


def as_text(column: pa.Array, name: str, faults: Faults, *, empty_is_null: bool = False) -> pa.Array:
    """Any column as `pa.string()`, with buffers of its own size."""
    if not is_bytes(column.type):
        try:
            column = column.cast(pa.large_string())
        except pa.ArrowException:
            column = arrays.strings([spell(value) for value in column.to_pylist()])
    column = _valid_utf8(column, np.arange(len(column)), name, faults)
    offsets, valid = arrays.offsets_in(column), arrays.validity(column)
    valid = valid & (np.diff(offsets) > 0) if empty_is_null else valid
    return arrays.text(arrays.bytes_in(column)[offsets[0] : offsets[-1]], offsets - offsets[0], valid)


def as_documents(column: pa.Array, name: str, faults: Faults) -> pa.Array:
    """Strings or lists of strings, without copying them."""
    kind = column.type
    if pa.types.is_fixed_size_list(kind) or (is_list(kind) and not is_bytes(kind.value_type)):
        if plain_type(kind.value_type) in (pa.string(), pa.null()):
            column = column.cast(pa.list_(pa.large_string()))
    elif not is_bytes(kind) and plain_type(kind) == pa.string():
        column = column.cast(pa.large_string())
    # Only now, since a dictionary may hold a null as one of its values.
    faults.add(~arrays.validity(column), missing_document(name))
    if is_bytes(column.type):
        return _valid_utf8(column, np.arange(len(column)), name, faults)
    if not (is_list(column.type) and is_bytes(column.type.value_type)):
        faults.add(np.arange(len(column)), f"{not_a_document(name)}, but its type is {kind}")
        return arrays.repeated("", len(column))
    bounds = arrays.offsets_in(column)
    sentences = column.values.slice(bounds[0], bounds[-1] - bounds[0])
    rows = np.repeat(np.arange(len(column)), np.diff(bounds))
    faults.add(rows[~arrays.validity(sentences)], f"a sentence of {name!r} is missing")
    return arrays.lists(_valid_utf8(sentences, rows, name, faults), bounds - bounds[0])


def as_gold(column: pa.Array, name: str, faults: Faults) -> pa.Array | None:
    """Sentence numbers, sorted and distinct, from lists or from texts such as `[0, 4]` and `0;4`."""
    if column.null_count == len(column):
        return None
    cells = (
        column if is_list(column.type) else as_text(column, name, faults, empty_is_null=True)
    ).to_pylist()
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and _GOLD_TEXT.fullmatch(cell.strip()):
            cell = [int(number[:20]) for number in re.findall(r"\d+", cell)]
        fits = isinstance(cell, list) and all(_is_sentence_number(number) for number in cell)
        if cell is not None and not fits:
            faults.setdefault(row, f"{name!r} must be a list of sentence numbers, counted from 0")
        cells[row] = sorted(set(cell)) if fits else None
    return int_lists(cells)


def as_kept(column: pa.Array, field: pa.Field, faults: Faults) -> pa.Array:
    if field.type == pa.string():
        return as_text(column, field.name, faults)
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException:
        if len(column) == 1:
            faults.setdefault(
                0, f"{field.name!r} is not of the type {field.type}, as it is in the first rows"
            )
            return pa.nulls(1, field.type)
    parts = []
    for row in range(len(column)):
        parts.append(as_kept(column.slice(row, 1), field, own := Faults()))
        faults.add(np.array([row] * len(own), np.int64), own.get(0, ""))
    return pa.concat_arrays(parts)


def int_lists(lists: Sequence[Sequence[Any] | None]) -> pa.Array:
    flat = np.array([item for items in lists for item in items or ()], np.int32)
    offsets = arrays.offsets_of([len(items or ()) for items in lists])
    return arrays.lists(arrays.numbers(flat), offsets, arrays.present(lists))


def joined(texts: Sequence[bytes | None]) -> pa.Array:
    """Texts that are UTF-8 already, as one array."""
    valid = arrays.present(texts) if None in texts else None
    filled: Any = texts if valid is None else [text or b"" for text in texts]
    return arrays.text(b"".join(filled), arrays.offsets_of(list(map(len, filled))), valid, large=True)


def sentence_lists(lists: Sequence[list[bytes] | None]) -> pa.Array:
    sentences = joined([sentence for each in lists for sentence in each or ()])
    return arrays.lists(
        sentences, arrays.offsets_of([len(each or ()) for each in lists]), arrays.present(lists)
    )


def _is_sentence_number(value: object) -> bool:
    return (
        isinstance(value, int | float)
        and type(value) is not bool
        and 0 <= value <= _LARGEST_GOLD
        and value % 1 == 0
    )


def spell(value: object) -> str | None:
    if value is None or not isinstance(value, list | dict):
        return None if value is None else str(value)
    return json.dumps(value, default=str, ensure_ascii=False)


def _valid_utf8(column: pa.Array, rows: arrays.Ints, name: str, faults: Faults) -> pa.Array:
    """Strings or bytes as valid strings. Cell i belongs to `rows[i]`."""
    offsets, data, valid = arrays.offsets_in(column), arrays.bytes_in(column), arrays.validity(column)
    texts = arrays.text(data, offsets, valid, large=True)
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        cells = [data[start:end].tobytes() for start, end in itertools.pairwise(offsets)]
        good = np.array([is_utf8(cell) for cell in cells], np.bool_)
        faults.add(rows[~good & valid], f"{name!r} is not valid UTF-8")
        return joined([cell if keep else None for cell, keep in zip(cells, good & valid, strict=True)])
    return texts


# Cells that hold lists and objects, such as the turns of a chat.

# A turn of a chat, or a part of one, has its text under one of the first keys, and says whose it is.
TEXT_KEYS = ("content", "value", "text")
_ROLE_KEYS = ("role", "from", "type")
_ROLES = ("system", "developer", "user", "human", "assistant", "gpt", "model", "tool", "text")


class FieldPath(NamedTuple):
    """A column, and the keys that lead into its cells. A number picks one element of a list, from 0."""

    column: str
    keys: tuple[str, ...] = ()

    def name(self) -> str:
        return ".".join([self.column, *self.keys])

    def inside(self, cell: Any) -> Any:
        """None if the cell lacks it."""
        for key in self.keys:
            cell = _value_under(key, cell)
        return cell


def field_path(columns: ColumnNames, name: str, option: str) -> FieldPath:
    """`name` is that of a column, its number from 1, or a dotted path such as `meta.title`."""
    if columns.has(name):
        return FieldPath(columns.require(name, option))
    if name.isdecimal() and 0 < int(name) <= len(columns.names):
        return FieldPath(columns.names[int(name) - 1])
    column, *keys = name.split(".")
    return FieldPath(columns.require(column, option), tuple(keys))


def role_of(turn: dict[str, Any]) -> str | None:
    """None for an object that is no turn of a chat."""
    return next((turn[key] for key in _ROLE_KEYS if turn.get(key) in _ROLES), None)


def texts_in(value: Any) -> list[str]:
    """All that a value says, in order. A list of sentences is one text, and a chat has one for each turn."""
    if value is None:
        return []
    if isinstance(value, bytes):
        return [value.decode()]
    if isinstance(value, list) and all(isinstance(element, str) for element in value):
        return ["\n\n".join(value)]
    if isinstance(value, list | tuple):
        return [text for element in value for text in texts_in(element)]
    if not isinstance(value, dict):
        return [str(value)]
    texts = []
    for key, inner in value.items():
        if key in TEXT_KEYS:
            texts += texts_in(inner)
        elif not (key in _ROLE_KEYS and inner in _ROLES):
            texts += [f"{key}: {text}" for text in texts_in(inner)]
    return texts


def _value_under(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return value.get(key)
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    # Objects keep the texts of a list apart, as they were.
    inner = [_value_under(key, element) for element in value]
    return [{"text": element} for element in inner if element is not None] or None


# Sentence lists in the cells of a CSV file or a sheet, written as JSON or as Python prints them.

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_STRINGS = re.compile(_STRING)
# NumPy prints no commas between the items.
_LIST = re.compile(rf"\s*\[(?:\s*+{_STRING}\s*+,?)*+\s*\]\s*")
_OPENING = re.compile(rb"\s*\[")
# The first cell may be cut short.
_BEGINNING = re.compile(rf"\s*\[\s*(\]\s*\Z|{_STRING}\s*(\]\s*\Z|,?\s*([\"']|\Z))|(?!{_STRING})[\"'])")


def begins_as_list(cell: object) -> bool:
    return isinstance(cell, str) and bool(_BEGINNING.match(cell))


def spelled_value(cell: str) -> Any:
    """The list or object with some text that a cell spells, or else the cell."""
    if not cell.startswith(("[", "{")) or not _STRINGS.search(cell):
        return cell
    if sentences := _sentences(cell):
        return [sentence.decode() for sentence in sentences]
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            return value if isinstance(value, list | dict) and texts_in(value) else cell
    return cell


def read_lists(rows: RawRows, name: str, among_texts: bool) -> None:
    """A cell that is not a list of strings stays a text. So does `["Quote"]` or `[]` among texts."""
    column = rows.columns[name]
    offsets, data = arrays.offsets_in(column), arrays.bytes_in(column)
    filled = np.flatnonzero(np.diff(offsets))
    firsts = data[offsets[filled]]
    lists: list[list[bytes] | None] = [None] * rows.count
    for row in filled[(firsts == ord("[")) | (firsts <= ord(" "))].tolist():
        if _OPENING.match(data.data, offsets[row]):
            sentences = _sentences(column[row].as_py())
            lists[row] = None if among_texts and len(sentences or ()) < 2 else sentences
    if lists.count(None) < rows.count:
        rows.lists[name] = sentence_lists(lists)


def _sentences(cell: str) -> list[bytes] | None:
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [_unquote(written).encode() for written in _STRINGS.findall(cell)]
    except (ValueError, SyntaxError):
        return None


def _unquote(written: str) -> str:
    if "\\" not in written:
        return written[1:-1]
    try:
        return json.loads(written)
    except ValueError:
        return ast.literal_eval(written)


# Labels, however a spreadsheet or a program spelled them.

# Spreadsheets write booleans in their own language.
_TRUE = ("true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина")
_FALSE = ("false", "no", "falsch", "faux", "falso", "onwaar", "ложь")
_WORDS = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_NUMBER = re.compile(r"[+-]?(\d{1,400}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_labels(column: pa.Array, label_type: str, name: str, faults: Faults) -> pa.Array:
    """A column of any type as labels. An empty cell is no label."""
    whole = label_type == "int"
    if column.type == LABEL_TYPES[label_type] == pa.int64():
        return column
    if column.type == LABEL_TYPES[label_type] == pa.float64():
        numbers = arrays.values_of(column, np.float64)
        if not np.isinf(numbers).any():
            return arrays.numbers(numbers, arrays.validity(column) & ~np.isnan(numbers))
    texts = as_text(column, name, faults, empty_is_null=True)
    if label_type == "string":
        return texts
    dtype = np.int64 if whole else np.float64
    if (np.diff(arrays.offsets_in(texts)) == 1).all():
        digits = arrays.bytes_in(texts) - np.uint8(ord("0"))
        if (digits <= 9).all():
            return arrays.numbers(digits.astype(dtype))
    written = texts.to_pylist()
    meanings = {text: _meaning(text or "", whole) for text in set(written)}
    values = [meanings[text] for text in written]
    for row, value in enumerate(values):
        if isinstance(value, str):
            faults.setdefault(row, value)
            values[row] = None
    return arrays.numbers(np.array([value or 0 for value in values], dtype), arrays.present(values))


def is_binary_label(text: str) -> bool:
    return _meaning(text[:40], whole=True) in (0, 1)


def is_number(text: str) -> bool:
    """Whether it spells a number or a truth value, or says that there is none."""
    return not isinstance(_meaning(text[:40], whole=False), str)


def _meaning(text: str, whole: bool) -> int | float | str | None:
    """A label's value, None for no label, or the cause of its rejection."""
    plain = text.strip().lower().replace("−", "-")
    if plain in _MISSING or plain in _WORDS:
        return _WORDS.get(plain)
    shown = f"the label {text[:40]!r}"
    if not _NUMBER.fullmatch(plain):
        return f"{shown} is not a number; --label-type string keeps it as text"
    if _THOUSANDS.fullmatch(plain):
        return (
            f"{shown} could have a decimal comma or a thousands separator; write it with a point or without"
        )
    number = Decimal(plain.replace(",", "."))
    if not (abs(number) < 2**63 if whole else math.isfinite(number)):
        return f"{shown} is too large; --label-type string keeps it as text"
    if whole and number != int(number):
        return f"{shown} is not a whole number; --label-type float allows it"
    return int(number) if whole else float(number)


# The CDA benchmark's `\x01` marks, each of which labels the sentence of the next visible character.

_MARK, _SPACE = 1, 32


def take_marks(texts: pa.Array, positive: Flags) -> tuple[pa.Array, pa.Array]:
    """The texts with spaces for marks, and the marks of positive pairs as empty passages."""
    offsets = arrays.offsets_in(texts)
    data, offsets = arrays.bytes_in(texts)[offsets[0] : offsets[-1]].copy(), offsets - offsets[0]
    places, bounds = np.empty(len(data), np.int32), np.zeros(len(offsets), np.int64)
    _take_marks(data, offsets, positive, places, bounds)
    found = arrays.numbers(places[: bounds[-1]].copy())
    passages = arrays.lists(arrays.structs(SPAN, found, found), bounds, np.diff(bounds) > 0)
    return arrays.text(data, offsets, large=True), passages


@kernel
def _take_marks(data: Bytes, offsets: Ints, positive: Flags, places: np.ndarray, bounds: Ints) -> None:
    count = 0
    for document in range(len(offsets) - 1):
        counted, place, end = offsets[document], 0, offsets[document + 1]
        mark = find_byte(data, counted, end, _MARK)
        while mark < end:
            data[mark] = _SPACE
            if positive[document]:
                place += count_code_points(data, counted, mark)
                places[count], counted = place, mark
                count += 1
            mark = find_byte(data, mark, end, _MARK)
        bounds[document + 1] = count
