"""The documents of some segments, numbered through them."""

import functools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from opt_prep.core.arrays import Flags, Hashes, Ints, offsets_of
from opt_prep.documents.document import Text
from opt_prep.documents.index import Listed, Segment, real_path
from opt_prep.documents.spilled import SpilledList
from opt_prep.mining import postings
from opt_prep.storage import locations

# About so many postings are sorted at once.
_PARTITION_POSTINGS = 1 << 20


class Catalogue:
    """Segment s holds the documents `bounds[s]:bounds[s + 1]`.

    A later version of a document replaces an earlier one: in the first `library` segments, and in the others.
    """

    def __init__(self, segments: Sequence[Segment], library: int = 0) -> None:
        self.segments, self.ids = segments, SpilledList[str]()
        self.faults: dict[int, str] = {}
        self.languages: set[str] = set()
        rows = [np.empty((0, 9), np.uint64)]
        for segment in segments:
            here, own = real_path(segment.store.location), []
            for each in segment.documents():
                if each.fault and segment.home is None:
                    self.faults[len(self.ids)] = each.fault
                self.ids.append(each.id)
                self.languages.add(each.lang or "")
                is_there = bool(each.id) and not (each.fault and segment.home is not None)
                keys = (hash(key) % 2**64 for key in _keys(each, segment.home, here))
                own.append((*each.hash, each.word_pairs, each.sentences, is_there, bool(each.origin), *keys))
            rows.append(np.array(own, np.uint64))
        self.bounds, table = offsets_of(list(map(len, rows[1:]))), np.concatenate(rows)
        end, placed = self.bounds[library], table[:, 5] > 0
        # For each document: the last that is a version of it, and that in its own part.
        self.identities = _latest(table[:, 6:8], placed)
        self.successors = np.append(
            _latest(table[:end, 6:], placed[:end]), end + _latest(table[end:, 6:], placed[end:])
        )
        self.current = (table[:, 4] > 0) & (self.successors == np.arange(len(table)))
        self.hashes, self.word_pairs = table[:, :2].copy(), table[:, 2].astype(np.int64)
        self.sentences = table[:, 3].astype(np.int64) * self.current
        self.originals, self.earlier_copies = find_copies(self.hashes, self.sentences > 0)
        # The same within its own part, and whether it is that first one.
        numbers = np.arange(len(table))
        rivals = find_copies(self.hashes, (self.sentences > 0) & (numbers >= end))[0]
        self.first_equals = np.where(numbers < end, self.originals, rivals)
        self.is_distinct = (self.first_equals == numbers) & (self.sentences > 0)

    def text(self, document: int) -> Text:
        segment = int(np.searchsorted(self.bounds, document, "right")) - 1
        return self.segments[segment].text(document - int(self.bounds[segment]))

    def names(self, documents: Ints) -> list[str]:
        return list(map(functools.cache(self.ids.__getitem__), documents.tolist()))

    def distinct(self) -> int:
        """How many different documents have any text."""
        return int(self.is_distinct.sum())

    def duplicates(self, first: int = 0) -> Iterator[Ints]:
        """The groups of equal documents that have a member from this number on."""
        copies = np.flatnonzero(self.earlier_copies)
        copies = copies[np.argsort(self.originals[copies], kind="stable")]
        for group in np.split(copies, np.flatnonzero(np.diff(self.originals[copies])) + 1):
            if len(group) and group[-1] >= first:
                yield np.append(self.originals[group[0]], group)

    def gather(self, buckets: range) -> tuple[Hashes, Ints]:
        """The features and places of these buckets' postings, sorted by feature and then by document."""
        parts = [segment.numbers(buckets.start, buckets.stop) for segment in self.segments]
        features = postings.features_of(np.concatenate(parts))
        places = np.concatenate(list(map(postings.places_of, parts, self.bounds.tolist())))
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


def find_copies(hashes: Hashes, filled: Flags) -> tuple[Ints, Ints]:
    """For each `filled` document: the first with the same text, and how many such come before it."""
    order = np.lexsort((*hashes.T, ~filled))
    opens = ~filled[order]
    opens[1:] |= (hashes[order[1:]] != hashes[order[:-1]]).any(axis=1)
    firsts = np.maximum.accumulate(np.arange(len(order)) * opens)
    originals, earlier = np.empty((2, len(order)), np.int64)
    originals[order], earlier[order] = order[firsts], np.arange(len(order)) - firsts
    return originals, earlier


def _keys(listed: Listed, home: str | None, here: str) -> tuple[object, object, object]:
    """A document by its place, by its place if it has moved with its index, and as format 1 knew it."""
    by_content = listed.id, *listed.hash
    if listed.origin is None:
        key = (real_path(listed.id), "") if " " in listed.version else by_content
        return key, key, key
    row, moved = "" if listed.version else listed.id, listed.origin
    if home and home != here and not any(map(locations.is_remote, (home, here, moved))):
        moved = os.path.normpath(os.path.join(here, os.path.relpath(moved, home)))
    return (listed.origin, row), (moved, row), by_content


def _latest(keys: Hashes, placed: Flags) -> Ints:
    """For each document, the last `placed` one that has either of its first two keys, unless it is later."""
    own = np.arange(len(keys))
    if not placed.any():
        return own
    order = np.argsort(claimed := keys[placed].ravel(), kind="stable")
    found = order[np.searchsorted(claimed, keys[:, :2], "right", order) - 1]
    later = np.where(claimed[found] == keys[:, :2], own[placed][found // keys.shape[1]], 0)
    return np.maximum(later.max(axis=1), own)
