"""What readers hand to the selection stages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Floats, Hashes, Ints

# What a collection says about the chance of a match between two of its documents.


class Background:
    """This one is for pairs that stand by themselves. `mine` has one for its collection.

    Pairs go by their records.
    """

    # A passage with fewer words is left out.
    least_words = 0

    def holders(self, word_pairs: Hashes) -> Ints:
        """How many documents have each pair of neighbouring stems, given as the sum of their ids."""
        return np.full(len(word_pairs), 2)

    def searched(self, records: Ints) -> Ints:
        """Among how many documents each pair was found."""
        return np.full(len(records), 2)

    def are_peers(self, records: Ints) -> Flags:
        """Whether each pair was found within one pile, such as a class, whose documents share a subject."""
        return np.zeros(len(records), np.bool_)

    def margins(self, records: Ints) -> Floats | None:
        """How much nearer in meaning the two documents of each pair are than their next neighbours."""
        return None


@dataclass(frozen=True)
class Documents:
    """One side of a batch of pairs."""

    # Valid UTF-8 without nulls: strings, or lists of sentences.
    text: pa.Array
    # Strings. A missing id becomes a hash of the text.
    ids: pa.Array | None = None
    # Labelled sentence numbers: list<int32>.
    gold: pa.Array | None = None
    # Labelled passages in code points: list<SPAN>. An empty one marks the next visible character.
    gold_spans: pa.Array | None = None

    def content(self) -> tuple[Bytes, Ints]:
        """All the text, and where each document begins in it and the last one ends."""
        offsets = arrays.offsets_in(self.text)
        if pa.types.is_list(self.text.type) or pa.types.is_large_list(self.text.type):
            return arrays.bytes_in(self.text.values), arrays.offsets_in(self.text.values)[offsets]
        return arrays.bytes_in(self.text), offsets

    def sizes(self) -> Ints:
        """The bytes of each document's text."""
        return np.diff(self.content()[1])

    def _map(self, change: Callable[[pa.Array], pa.Array]) -> Documents:
        columns = (self.ids, self.gold, self.gold_spans)
        return Documents(change(self.text), *(None if each is None else change(each) for each in columns))


@dataclass(frozen=True)
class PairBatch:
    """Consecutive pairs of one input."""

    # Each pair's record number in its input, from 0.
    records: Ints
    ids: pa.Array
    labels: pa.Array
    source: Documents
    target: Documents
    split: str = "train"
    kept: dict[str, pa.Array] = field(default_factory=dict)
    # Labels that only `evaluate` reads, as the input has them: `gold_links`, and a PAN pair's `kind`.
    annotations: dict[str, pa.Array] = field(default_factory=dict)
    # Of all its sources and all its targets, once they are known to be alike.
    languages: tuple[str, str] | None = None
    background: Background = field(default_factory=Background)

    def __len__(self) -> int:
        return len(self.records)

    def take(self, positions: Ints) -> PairBatch:
        def pick(column: pa.Array) -> pa.Array:
            return arrays.take(column, positions)

        kept, annotations = (
            {name: pick(column) for name, column in columns.items()}
            for columns in (self.kept, self.annotations)
        )
        return replace(
            self,
            records=self.records[positions],
            ids=pick(self.ids),
            labels=pick(self.labels),
            source=self.source._map(pick),
            target=self.target._map(pick),
            kept=kept,
            annotations=annotations,
        )


def joined_batches(batches: Iterable[PairBatch]) -> list[PairBatch]:
    """Each run of batches whose columns have the same types becomes one."""

    def shape(batch: PairBatch) -> object:
        return [*batch.annotations, *(each is not None and each.type for each in _columns(batch))]

    found = []
    for _, run in itertools.groupby(batches, shape):
        first, *_ = own = list(run)
        ids, labels, *rest = (
            None if parts[0] is None else pa.concat_arrays(parts)
            for parts in zip(*map(_columns, own), strict=True)
        )
        columns = iter(rest)
        source, target = (Documents(*itertools.islice(columns, len(fields(Documents)))) for _ in range(2))
        kept, annotations = (
            dict(zip(names, columns, strict=False)) for names in (first.kept, first.annotations)
        )
        records = np.concatenate([each.records for each in own])
        found.append(PairBatch(records, ids, labels, source, target, first.split, kept, annotations))
    return found


def _columns(batch: PairBatch) -> list[pa.Array | None]:
    sides = (*vars(batch.source).values(), *vars(batch.target).values())
    return [batch.ids, batch.labels, *sides, *batch.kept.values(), *batch.annotations.values()]


@dataclass(frozen=True)
class Reject:
    """A record that gave no row."""

    record: int
    cause: str


class LoadedPairs(NamedTuple):
    """What some consecutive records gave. Each is in one of the batches, in order, or among the rejects."""

    batches: list[PairBatch]
    rejects: list[Reject]
