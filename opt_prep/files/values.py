"""What the cells of a table mean, in whichever type or spelling a file has them.

Raw columns become documents, labels, sentence numbers and kept columns. A cell that does not fit becomes a
fault of its row, and never an exception. Cells may also hold lists and objects, such as the turns of a chat,
and a CSV file or a sheet may spell those out as text.
"""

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
from opt_prep.base.schema import LABEL_TYPES
from opt_prep.files.table import ColumnNames, Faults, RawRows
from opt_prep.files.text_files import is_utf8

_LARGEST_GOLD = 2**31 - 1
# Sentence numbers as a cell spells them, such as `[0, 4]` or `0;4`.
_GOLD_TEXT = re.compile(r"[\[(]?[\d\s,;]*[\])]?")

# A turn of a chat, or a part of one, has its text under one of the first keys, and says whose it is.
TEXT_KEYS = ("content", "value", "text")
_ROLE_KEYS = ("role", "from", "type")
_ROLES = ("system", "developer", "user", "human", "assistant", "gpt", "model", "tool", "text")

# A cell of a CSV file or a sheet may spell a list of sentences, as JSON or as Python prints it.
_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_STRINGS = re.compile(_STRING)
# NumPy prints no commas between the items.
_LIST = re.compile(rf"\s*\[(?:\s*+{_STRING}\s*+,?)*+\s*\]\s*")
_OPENING = re.compile(rb"\s*\[")
# The first cell may be cut short.
_BEGINNING = re.compile(rf"\s*\[\s*(\]\s*\Z|{_STRING}\s*(\]\s*\Z|,?\s*([\"']|\Z))|(?!{_STRING})[\"'])")

# Spreadsheets write booleans in their own language.
_TRUE = ("true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина")
_FALSE = ("false", "no", "falsch", "faux", "falso", "onwaar", "ложь")
_TRUTH_VALUES = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
_NO_LABEL = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_NUMBER = re.compile(r"[+-]?(\d{1,400}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class FieldPath(NamedTuple):
    """A column, and the keys that lead into its cells. A number picks one element of a list, from 0."""

    column: str
    keys: tuple[str, ...] = ()

    def name(self) -> str:
        return ".".join([self.column, *self.keys])

    def inside(self, cell: Any) -> Any:
        """Return what the keys lead to in this cell, or None if it lacks them."""
        for key in self.keys:
            cell = _value_under(key, cell)
        return cell


def as_classic(column: pa.Array) -> pa.Array:
    """Store a column in the classic way, with offsets, which is the one that the readers work on.

    Arrow also has views and run-end encoding, and its own casts do not cover every nesting of these.
    """
    kind = column.type
    wanted = _classic_type(kind)
    if kind == wanted:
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


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of the values, whichever way they are stored."""
    kind = _classic_type(kind)
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    return pa.string() if kind == pa.large_string() else kind


def missing_document(name: str) -> str:
    return f'{name!r} is missing; a document with no text is written as ""'


def not_a_document(name: str) -> str:
    return f"{name!r} must be a text or a list of sentences"


def as_text(column: pa.Array, name: str, faults: Faults, *, empty_is_null: bool = False) -> pa.Array:
    """Convert any column to `pa.string()`, with buffers of its own size."""
    if not is_bytes(column.type):
        try:
            column = column.cast(pa.large_string())
        except pa.ArrowException:
            column = arrays.strings([spell(value) for value in column.to_pylist()])
    column = _valid_utf8(column, np.arange(len(column)), name, faults)
    offsets = arrays.offsets_in(column)
    valid = arrays.validity(column)
    if empty_is_null:
        valid = valid & (np.diff(offsets) > 0)
    return arrays.text(arrays.bytes_in(column)[offsets[0] : offsets[-1]], offsets - offsets[0], valid)


def as_documents(column: pa.Array, name: str, faults: Faults) -> pa.Array:
    """Convert a column to strings or lists of strings, without copying them."""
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
    """Convert lists, or texts that spell them, to sorted and distinct sentence numbers."""
    if column.null_count == len(column):
        return None
    if not is_list(column.type):
        column = as_text(column, name, faults, empty_is_null=True)
    cells = column.to_pylist()
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and _GOLD_TEXT.fullmatch(cell.strip()):
            cell = [int(number[:20]) for number in re.findall(r"\d+", cell)]
        fits = isinstance(cell, list) and all(_is_sentence_number(number) for number in cell)
        if cell is not None and not fits:
            faults.setdefault(row, f"{name!r} must be a list of sentence numbers, counted from 0")
        cells[row] = sorted(set(cell)) if fits else None
    return int_lists(cells)


def as_kept(column: pa.Array, field: pa.Field, faults: Faults) -> pa.Array:
    """Convert a column of `--keep` to the type of its field in the output."""
    if field.type == pa.string():
        return as_text(column, field.name, faults)
    converted = _cast(column, field.type)
    if converted is not None:
        return converted
    # Some cell does not fit, so each is tried by itself.
    cells = []
    for row in range(len(column)):
        cell = _cast(column.slice(row, 1), field.type)
        if cell is None:
            cause = f"{field.name!r} is not of the type {field.type}, as it is in the first rows"
            faults.setdefault(row, cause)
            cell = pa.nulls(1, field.type)
        cells.append(cell)
    return pa.concat_arrays(cells)


def int_lists(lists: Sequence[Sequence[Any] | None]) -> pa.Array:
    flat = np.array([item for items in lists for item in items or ()], np.int32)
    offsets = arrays.offsets_of([len(items or ()) for items in lists])
    return arrays.lists(arrays.numbers(flat), offsets, arrays.present(lists))


def joined(texts: Sequence[bytes | None]) -> pa.Array:
    """Make one array of texts that are UTF-8 already."""
    valid = arrays.present(texts) if None in texts else None
    filled: Any = texts if valid is None else [text or b"" for text in texts]
    return arrays.text(b"".join(filled), arrays.offsets_of(list(map(len, filled))), valid, large=True)


def sentence_lists(documents: Sequence[list[bytes] | None]) -> pa.Array:
    sentences = joined([sentence for document in documents for sentence in document or ()])
    offsets = arrays.offsets_of([len(document or ()) for document in documents])
    return arrays.lists(sentences, offsets, arrays.present(documents))


def spell(value: object) -> str | None:
    """Write any value as text, and lists and objects as JSON."""
    if value is None:
        return None
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def field_path(columns: ColumnNames, name: str, option: str) -> FieldPath:
    """Look up what an option names: a column, its number from 1, or a dotted path such as `meta.title`."""
    if columns.has(name):
        return FieldPath(columns.require(name, option))
    if name.isdecimal() and 0 < int(name) <= len(columns.names):
        return FieldPath(columns.names[int(name) - 1])
    column, *keys = name.split(".")
    return FieldPath(columns.require(column, option), tuple(keys))


def role_of(turn: dict[str, Any]) -> str | None:
    """Return whose turn of a chat this is, or None for any other object."""
    return next((turn[key] for key in _ROLE_KEYS if turn.get(key) in _ROLES), None)


def texts_in(value: Any) -> list[str]:
    """List the texts of a value, in order. A list of sentences is one, and a chat has one for each turn."""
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


def begins_as_list(cell: object) -> bool:
    return isinstance(cell, str) and bool(_BEGINNING.match(cell))


def spelled_value(cell: str) -> Any:
    """Return the list or object that a cell spells, if it has some text, and otherwise the cell."""
    if not cell.startswith(("[", "{")) or not _STRINGS.search(cell):
        return cell
    sentences = _sentences(cell)
    if sentences:
        return [sentence.decode() for sentence in sentences]
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            return value if isinstance(value, list | dict) and texts_in(value) else cell
    return cell


def read_lists(rows: RawRows, name: str, among_texts: bool) -> None:
    """Put the cells of a column that spell lists of sentences into `rows.lists`.

    Any other cell stays a text. If the column is `among_texts`, so do `["Quote"]` and `[]`.
    """
    column = rows.columns[name]
    offsets = arrays.offsets_in(column)
    data = arrays.bytes_in(column)
    filled = np.flatnonzero(np.diff(offsets))
    first_bytes = data[offsets[filled]]
    may_be_list = (first_bytes == ord("[")) | (first_bytes <= ord(" "))
    lists: list[list[bytes] | None] = [None] * rows.count
    for row in filled[may_be_list].tolist():
        if _OPENING.match(data.data, offsets[row]):
            sentences = _sentences(column[row].as_py())
            lists[row] = None if among_texts and len(sentences or ()) < 2 else sentences
    if lists.count(None) < rows.count:
        rows.lists[name] = sentence_lists(lists)


def read_labels(column: pa.Array, label_type: str, name: str, faults: Faults) -> pa.Array:
    """Convert a column of any type to labels, however they are spelled. An empty cell is no label."""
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
    # Most labels are single digits, which need no loop.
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
    """Tell whether a cell spells a number or a truth value, or says that there is none."""
    return not isinstance(_meaning(text[:40], whole=False), str)


def _classic_type(kind: pa.DataType) -> pa.DataType:
    """Return the type without views or run-end encoding, at any depth."""
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    if pa.types.is_run_end_encoded(kind):
        return _classic_type(kind.value_type)
    if _is_list_view(kind) or _has_items(kind):
        items = _classic_type(kind.value_type)
        return kind if _has_items(kind) and items == kind.value_type else pa.large_list(items)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _classic_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_classic_type(field.type)) for field in kind])
    return kind


def _run_numbers(column: pa.Array) -> np.ndarray:
    return np.searchsorted(column.run_ends.to_numpy(), column.offset + np.arange(len(column)), "right")


def _is_list_view(kind: pa.DataType) -> bool:
    return pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def _has_items(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Return the column in another type, or None if Arrow cannot convert it."""
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        return column.cast(kind)
    except pa.ArrowException:
        return None


def _is_sentence_number(value: object) -> bool:
    return (
        isinstance(value, int | float)
        and type(value) is not bool
        and 0 <= value <= _LARGEST_GOLD
        and value % 1 == 0
    )


def _valid_utf8(column: pa.Array, rows: arrays.Ints, name: str, faults: Faults) -> pa.Array:
    """Convert strings or bytes to valid strings. If cell i is bad, the row `rows[i]` is rejected."""
    offsets = arrays.offsets_in(column)
    data = arrays.bytes_in(column)
    valid = arrays.validity(column)
    texts = arrays.text(data, offsets, valid, large=True)
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        cells = [data[start:end].tobytes() for start, end in itertools.pairwise(offsets)]
        good = np.array([is_utf8(cell) for cell in cells], np.bool_)
        faults.add(rows[~good & valid], f"{name!r} is not valid UTF-8")
        return joined([cell if keep else None for cell, keep in zip(cells, good & valid, strict=True)])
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


def _meaning(text: str, whole: bool) -> int | float | str | None:
    """Return a label's value, None for no label, or a text that says why it is rejected."""
    plain = text.strip().lower().replace("−", "-")
    if plain in _NO_LABEL or plain in _TRUTH_VALUES:
        return _TRUTH_VALUES.get(plain)
    shown = f"the label {text[:40]!r}"
    if not _NUMBER.fullmatch(plain):
        return f"{shown} is not a number; --label-type string keeps it as text"
    if _THOUSANDS.fullmatch(plain):
        return (
            f"{shown} could have a decimal comma or a thousands separator; write it with a point or without"
        )
    number = Decimal(plain.replace(",", "."))
    fits = abs(number) < 2**63 if whole else math.isfinite(number)
    if not fits:
        return f"{shown} is too large; --label-type string keeps it as text"
    if whole and number != int(number):
        return f"{shown} is not a whole number; --label-type float allows it"
    return int(number) if whole else float(number)
