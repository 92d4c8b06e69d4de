"""What an evaluation knows of its pairs, in a few bytes for each."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Hashes, Int32s
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.evaluation.columns import StoredColumns

IDS = ("id", "source_id", "target_id")
# What a label is.
NO_LABEL, NEGATIVE, POSITIVE, OTHER_LABEL = range(-1, 3)
_CLASSES = {None: NO_LABEL, 0: NEGATIVE, 1: POSITIVE, "0": NEGATIVE, "1": POSITIVE}
_SORTED_AT_ONCE = 1 << 18


class Pairs:
    """Its columns are `class`, `is_test`, perhaps `kind`, and hashes of `id`, `source_id` and `target_id`."""

    def __init__(self) -> None:
        self.columns, self.count = StoredColumns(), 0
        # The number under which `kind` has each kind.
        self.kinds: dict[str | None, int] = {}

    def add(self, rows: pa.RecordBatch) -> None:
        self.columns.append({name: hashes_of(rows[name]) for name in IDS})
        self.columns.append({"class": classes_of(rows["label"]), "is_test": is_test(rows["split"])})
        self.count += len(rows)

    def add_kinds(self, kinds: pa.Array) -> None:
        self.columns.append({"kind": numbered(kinds, self.kinds)})

    def of_kinds(self) -> Iterator[tuple[str, Flags]]:
        """Each kind, in the order of their names, with its pairs."""
        for kind in sorted(filter(None, self.kinds)):
            yield kind, self.columns["kind"] == self.kinds[kind]


def classes_of(labels: pa.Array) -> np.ndarray:
    values, places = _distinct(labels)
    return np.array([_CLASSES.get(value, OTHER_LABEL) for value in values], np.int8)[places]


def is_test(splits: pa.Array) -> Flags:
    names, places = _distinct(splits)
    return np.array([name == "test" for name in names], np.bool_)[places]


def numbered(column: pa.Array, numbers: dict[Any, int]) -> Int32s:
    """Each value's number. Values that are new get the next ones."""
    values, places = _distinct(column)
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)[places]


def hashes_of(ids: pa.Array) -> Hashes:
    return fingerprints(arrays.bytes_in(ids), arrays.offsets_in(ids))[:, 0]


def first_places(hashes: Hashes) -> Int32s:
    """For each hash, where it first stands. They are sorted a share at a time, to save memory."""
    firsts, shares = np.empty(len(hashes), np.int32), min(len(hashes) // _SORTED_AT_ONCE + 1, 64)
    for share in range(shares):
        places = np.flatnonzero(hashes.view(np.uint8)[::8] % shares == share)
        _, first, inverse = np.unique(hashes[places], return_index=True, return_inverse=True)
        firsts[places] = places[first][inverse]
    return firsts


def in_order_of_appearance(firsts: Int32s) -> Int32s:
    """Numbers groups from 0, given the first row of each row's group."""
    is_first = np.zeros(len(firsts), np.bool_)
    is_first[firsts] = True
    return np.cumsum(is_first, dtype=np.int32)[firsts] - 1


def _distinct(column: pa.Array) -> tuple[Sequence[Any], Int32s]:
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), arrays.values_of(encoded.indices, np.int32)
