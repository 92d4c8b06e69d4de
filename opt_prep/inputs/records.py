"""Records that are Python objects, as batches."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import Documents, PairBatch, Reject
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES, SPAN
from opt_prep.inputs.source import Loaded, Source


@dataclass(frozen=True)
class Document:
    text: str | list[str]
    id: str | None = None
    gold: list[int] | None = None
    passages: list[tuple[int, int]] | None = None


@dataclass(frozen=True)
class Pair:
    record: int
    id: str | None
    label: int | None
    source: Document
    target: Document


def pair_from_fields(record: int, fields: object) -> Pair | Reject:
    """Check a record whose keys are the shard schema's words."""
    try:
        if not isinstance(fields, Mapping):
            raise ValueError("it is not an object with 'source' and 'target'")
        label = fields.get("label")
        if label is not None and not (isinstance(label, int) and abs(label) < 2**63):
            raise ValueError(f"the label {label!r:.40} is not a whole number")
        return Pair(record, _id(fields.get("id")), label, *(_document(fields, side) for side in SIDES))
    except ValueError as error:
        return Reject(record, str(error))


def to_batches(source: Source, items: Sequence[Pair | Reject]) -> Loaded:
    """One batch for each run of pairs whose sides have the same shapes."""
    loaded: list[PairBatch | Reject] = [item for item in items if isinstance(item, Reject)]
    pairs = (item for item in items if isinstance(item, Pair))
    for _, run in itertools.groupby(pairs, lambda pair: (type(pair.source.text), type(pair.target.text))):
        loaded.append(_batch(list(run), source.name, source.split or "train"))
    return loaded


def single_pair(source: str | Sequence[str], target: str | Sequence[str]) -> PairBatch:
    """Two texts, or lists of sentences, as a batch."""
    sides = (
        list(side) if isinstance(side, Sequence) and not isinstance(side, str) else side
        for side in (source, target)
    )
    pair = pair_from_fields(0, dict(zip(SIDES, sides, strict=True)))
    if isinstance(pair, Reject):
        raise InputError(pair.cause)
    return _batch([pair], "pair", "train")


def _id(value: object) -> str | None:
    return None if value is None else str(value)


def _document(fields: Mapping[str, Any], side: str) -> Document:
    text, gold = fields.get(side), fields.get(f"{side}_gold")
    if text is None:
        raise ValueError(f"it has no '{side}'; each row needs 'source' and 'target'")
    try:
        ("".join(text) if isinstance(text, list) else text).encode()
    except (TypeError, AttributeError):
        raise ValueError(f"'{side}' must be a text or a list of sentences") from None
    except UnicodeEncodeError:
        raise ValueError(f"'{side}' holds half of a surrogate pair, which is no character") from None
    if gold is not None and not (
        isinstance(gold, list) and all(type(n) is int and abs(n) < 2**31 for n in gold)
    ):
        raise ValueError(f"'{side}_gold' must be a list of sentence numbers")
    return Document(text, _id(fields.get(f"{side}_id")), gold and sorted(set(gold)))


def _batch(pairs: list[Pair], name: str, split: str) -> PairBatch:
    records = np.array([pair.record for pair in pairs], np.int64)
    ids = arrays.strings([f"{name}:{pair.record + 1}" if pair.id is None else pair.id for pair in pairs])
    labels = [pair.label for pair in pairs]
    return PairBatch(
        records,
        ids,
        arrays.numbers(np.array([label or 0 for label in labels], np.int64), arrays.present(labels)),
        _documents([pair.source for pair in pairs]),
        _documents([pair.target for pair in pairs]),
        split,
    )


def _documents(documents: list[Document]) -> Documents:
    texts: list[Any] = [document.text for document in documents]
    is_list = isinstance(texts[0], list)
    return Documents(
        pa.array(texts, pa.list_(pa.large_string())) if is_list else arrays.strings(texts, large=True),
        arrays.strings([document.id for document in documents]),
        _int_lists([document.gold for document in documents], spans=False),
        _int_lists([document.passages for document in documents], spans=True),
    )


def _int_lists(lists: list[Any], spans: bool) -> pa.Array | None:
    given = arrays.present(lists)
    if not given.any():
        return None
    flat = np.array([item for items in lists for item in items or ()], np.int32)
    values = (
        arrays.structs(SPAN, *map(arrays.numbers, flat.reshape(-1, 2).T)) if spans else arrays.numbers(flat)
    )
    return arrays.lists(values, arrays.offsets_of([len(items or ()) for items in lists]), given)
