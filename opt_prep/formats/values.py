"""Raw columns of any Arrow type as what a batch holds. A cell that does not fit becomes its row's fault."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.formats.encodings import is_utf8
from opt_prep.formats.storage_types import classic_type
from opt_prep.formats.table import Faults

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
