"""The documents of some segments, numbered through them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Hashes, Ints, offsets_of
from opt_prep.documents.store import Document
from opt_prep.mining import postings
from opt_prep.mining.segments import Segment

# About so many postings are sorted at once.
_PARTITION_POSTINGS = 1 << 20


class Shelf(NamedTuple):
    """Segment s holds the documents `bounds[s]:bounds[s + 1]`."""

    segments: Sequence[Segment]
    bounds: Ints

    def text(self, document: int) -> Document:
        segment = int(np.searchsorted(self.bounds, document, "right")) - 1
        return self.segments[segment].text(document - int(self.bounds[segment]))


class Catalogue:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.ids: list[str] = []
        self.faults: dict[int, str] = {}
        counts, numbers = [], [np.empty((0, 4), np.uint64)]
        for segment in segments:
            listed = segment.documents()
            self.faults |= {len(self.ids) + at: each.fault for at, each in enumerate(listed) if each.fault}
            self.ids += [each.id for each in listed]
            counts.append(len(listed))
            numbers.append(
                np.array([(*each.hash, each.word_pairs, each.sentences) for each in listed], np.uint64)
            )
        table = np.concatenate(numbers)
        self.shelf, self.hashes = Shelf(segments, offsets_of(counts)), table[:, 0].copy()
        self.word_pairs, self.sentences = table[:, 2].astype(np.int64), table[:, 3].astype(np.int64)
        # For each document: the first with the same text, and how many such come before it.
        self.originals, self.earlier_copies = _find_copies(table[:, :2], self.sentences > 0)

    def distinct(self) -> int:
        """How many different documents have any text."""
        return int(((self.earlier_copies == 0) & (self.sentences > 0)).sum())

    def duplicates(self, first: int = 0) -> Iterator[Ints]:
        """The groups of equal documents that have a member from this number on."""
        copies = np.flatnonzero(self.earlier_copies)
        copies = copies[np.argsort(self.originals[copies], kind="stable")]
        for group in np.split(copies, np.flatnonzero(np.diff(self.originals[copies])) + 1):
            if len(group) and group[-1] >= first:
                yield np.append(self.originals[group[0]], group)

    def gather(self, buckets: range) -> tuple[Hashes, Ints]:
        """The features and places of these buckets' postings, sorted by feature and then by document."""
        parts = [segment.numbers(buckets.start, buckets.stop) for segment in self.shelf.segments]
        features = postings.features_of(np.concatenate(parts))
        places = np.concatenate(list(map(postings.places_of, parts, self.shelf.bounds.tolist())))
        order = _stable_order(features)
        return features[order], places[order]


def partitions(buckets: range, count: int) -> list[range]:
    """Runs of buckets, each of which holds a bearable part of so many postings."""
    parts = min(max(-(-count // _PARTITION_POSTINGS), 2), len(buckets))
    return [
        buckets[len(buckets) * part // parts : len(buckets) * (part + 1) // parts] for part in range(parts)
    ]


def _stable_order(features: Hashes) -> Ints:
    """Sorting numbers is much faster than `argsort`, so each carries its position where that fits."""
    if len(features) >> postings.PLACE_BITS:
        return np.argsort(features, kind="stable")
    keyed = features << np.uint64(postings.PLACE_BITS) | np.arange(len(features), dtype=np.uint64)
    keyed.sort()
    return postings.places_of(keyed)


def _find_copies(hashes: Hashes, filled: np.ndarray) -> tuple[Ints, Ints]:
    order = np.lexsort(hashes.T)
    opens = ~filled[order]
    opens[1:] |= (hashes[order[1:]] != hashes[order[:-1]]).any(axis=1)
    firsts = np.maximum.accumulate(np.arange(len(order)) * opens)
    originals, earlier = np.empty((2, len(order)), np.int64)
    originals[order], earlier[order] = order[firsts], np.arange(len(order)) - firsts
    return originals, earlier
