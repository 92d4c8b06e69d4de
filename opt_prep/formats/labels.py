"""Labels, however a spreadsheet or a program spelled them."""

import math
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.schema import LABEL_TYPES
from opt_prep.formats.table import Faults
from opt_prep.formats.values import as_text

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
