"""A batch of pairs of documents, which is what readers hand to the engine."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Floats, Hashes, Ints


class Background:
    """What a collection says about the chance that two of its documents match by accident.

    This class is for pairs that stand by themselves, and `mine` has a subclass for its collection. Its
    methods know a pair by its record number.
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
        _, offsets = self.content()
        return np.diff(offsets)

    def _map(self, change: Callable[[pa.Array], pa.Array]) -> Documents:
        return Documents(**{name: change(column) for name, column in self._columns().items()})

    def _columns(self) -> dict[str, pa.Array]:
        """The columns that it has, by name."""
        return {name: column for name, column in vars(self).items() if column is not None}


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
    # The input's columns that `--keep` names.
    kept: dict[str, pa.Array] = field(default_factory=dict)
    # Labels that only `evaluate` reads, as the input has them: `gold_links`, and a PAN pair's `kind`.
    annotations: dict[str, pa.Array] = field(default_factory=dict)
    # The language of all its sources and that of all its targets, once the batch is split by language.
    languages: tuple[str, str] | None = None
    background: Background = field(default_factory=Background)

    def __len__(self) -> int:
        return len(self.records)

    def take(self, positions: Ints) -> PairBatch:
        def pick(column: pa.Array) -> pa.Array:
            return arrays.take(column, positions)

        return replace(
            self,
            records=self.records[positions],
            ids=pick(self.ids),
            labels=pick(self.labels),
            source=self.source._map(pick),
            target=self.target._map(pick),
            kept={name: pick(column) for name, column in self.kept.items()},
            annotations={name: pick(column) for name, column in self.annotations.items()},
        )


@dataclass(frozen=True)
class Reject:
    """A record that gave no row."""

    record: int
    cause: str


class LoadedPairs(NamedTuple):
    """What some consecutive records gave. Each is in one of the batches, in order, or among the rejects."""

    batches: list[PairBatch]
    rejects: list[Reject]


def joined_batches(batches: Iterable[PairBatch]) -> list[PairBatch]:
    """Join each run of batches whose columns have the same names and types into one batch."""
    return [_joined(list(run)) for _, run in itertools.groupby(batches, _column_types)]


def _column_types(batch: PairBatch) -> object:
    groups = (batch.source._columns(), batch.target._columns(), batch.kept, batch.annotations)
    types = [{name: column.type for name, column in columns.items()} for columns in groups]
    return batch.ids.type, batch.labels.type, types


def _joined(batches: list[PairBatch]) -> PairBatch:
    return PairBatch(
        records=np.concatenate([batch.records for batch in batches]),
        ids=pa.concat_arrays([batch.ids for batch in batches]),
        labels=pa.concat_arrays([batch.labels for batch in batches]),
        source=Documents(**_joined_columns([batch.source._columns() for batch in batches])),
        target=Documents(**_joined_columns([batch.target._columns() for batch in batches])),
        split=batches[0].split,
        kept=_joined_columns([batch.kept for batch in batches]),
        annotations=_joined_columns([batch.annotations for batch in batches]),
    )


def _joined_columns(parts: list[dict[str, pa.Array]]) -> dict[str, pa.Array]:
    return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}
