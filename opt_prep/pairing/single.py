"""One pair of Python values as a batch."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import Documents, PairBatch
from opt_prep.core.errors import InputError
from opt_prep.formats.values import not_a_document


def single_pair(source: str | Iterable[str], target: str | Iterable[str]) -> PairBatch:
    """Two texts, or lists of sentences."""
    sides = Documents(_document(source, "source")), Documents(_document(target, "target"))
    return PairBatch(np.zeros(1, np.int64), arrays.strings(["pair:1"]), pa.nulls(1, pa.int64()), *sides)


def _document(value: object, side: str) -> pa.Array:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    parts: list[Any] = list(value) if is_list else [value]  # type: ignore[call-overload]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(not_a_document(side))
    try:
        texts = arrays.strings(parts, large=True)
    except UnicodeEncodeError:
        raise InputError(f"{side!r} holds half of a surrogate pair, which is no character") from None
    return arrays.lists(texts, np.array([0, len(parts)])) if is_list else texts
