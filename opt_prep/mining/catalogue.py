"""The documents of some segments, numbered through them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.arrays import Flags, Hashes, Ints, offsets_of
from opt_prep.documents.document import Text
from opt_prep.documents.index import EARLIER_TEXT, WORD_PAIRS, Segment, real_path
from opt_prep.documents.spilled import SpilledList
from opt_prep.mining import postings
from opt_prep.mining.versions import PlaceKeys, last_in_place, last_versions, next_versions, place_keys

# About so many postings are sorted at once.
_PARTITION_POSTINGS = 1 << 20
_DOCUMENT = np.dtype(
    [
        ("hash", np.uint64, 2),
        ("word_pairs", np.int64),
        ("sentences", np.int64),
        # False for a vacant place, and for what an index could not read.
        ("is_there", np.bool_),
        ("has_origin", np.bool_),
        ("place_keys", np.uint64, len(PlaceKeys._fields)),
    ]
)


class Catalogue:
    """Segment s holds the documents `bounds[s]:bounds[s + 1]`.

    The first `library` segments are one part, and the others a second. A later version of a document replaces
    an earlier one only within its part.
    """

    def __init__(self, segments: Sequence[Segment], library: int = 0) -> None:
        self.segments = segments
        self.ids = SpilledList[str]()
        self.faults: dict[int, str] = {}
        self.languages: set[str] = set()
        tables = [self._read(segment) for segment in segments]
        self.bounds = offsets_of([len(table) for table in tables])
        table = np.concatenate([np.empty(0, _DOCUMENT), *tables])
        numbers = np.arange(len(table))
        end = self.bounds[library]
        self.hashes = table["hash"].copy()
        self.word_pairs = table["word_pairs"].copy()

        keys = table["place_keys"]
        has_origin = table["has_origin"]
        # For each document, the last one in its place. Documents in one place are never paired.
        self.identities = last_in_place(keys[:, :2], has_origin)
        # The same within its part.
        self.places = np.append(
            last_in_place(keys[:end], has_origin[:end]), end + last_in_place(keys[end:], has_origin[end:])
        )
        # For each document, its last version.
        self.successors = self.last_versions_in(self.places)
        self.current = table["is_there"] & (self.successors == numbers)
        self.sentences = table["sentences"] * self.current

        has_text = self.sentences > 0
        self.originals, self.earlier_copies = find_copies(self.hashes, has_text)
        # As `originals`, within each document's part; and whether it is that first one.
        rivals, _ = find_copies(self.hashes, has_text & (numbers >= end))
        self.first_equals = np.where(numbers < end, self.originals, rivals)
        self.is_distinct = (self.first_equals == numbers) & has_text

    def _read(self, segment: Segment) -> NDArray[Any]:
        here = real_path(segment.store.location)
        is_of_index = segment.home is not None
        rows = []
        for listed in segment.documents():
            if listed.fault and not is_of_index:
                self.faults[len(self.ids)] = listed.fault
            self.ids.append(listed.id)
            self.languages.add(listed.lang or "")
            is_there = bool(listed.id) and not (listed.fault and is_of_index)
            keys = place_keys(listed, segment.home, here)
            rows.append(
                (listed.hash, listed.word_pairs, listed.sentences, is_there, bool(listed.origin), keys)
            )
        return np.array(rows, _DOCUMENT)

    def last_versions_in(self, groups: Ints) -> Ints:
        """Each document's last version in its group, which goes by the number of its last document."""
        # A text without pairs of words has nothing that could be lost.
        is_settled = (self.hashes[groups] == self.hashes).all(axis=1) | (self.word_pairs == 0)
        if is_settled.all():
            return last_versions(groups)
        is_compared = ~is_settled
        is_compared[groups[~is_settled]] = True
        parts = (
            self.gather(buckets, is_compared)
            for buckets in partitions(WORD_PAIRS, int(self.word_pairs[is_compared].sum()))
        )
        holders = ((features, postings.documents_of(places)) for features, places in parts)
        return last_versions(np.where(is_settled, groups, next_versions(holders, groups, self.word_pairs)))

    def text(self, document: int) -> Text:
        segment = int(np.searchsorted(self.bounds, document, "right")) - 1
        return self.segments[segment].text(document - int(self.bounds[segment]))

    def names(self, documents: Ints) -> list[str]:
        return list(map(functools.cache(self.name), documents.tolist()))

    def name(self, document: int) -> str:
        """What results call it. A text that has lost its place to another must not be taken for that one."""
        suffix = "" if self.places[document] == document else EARLIER_TEXT
        return self.ids[document] + suffix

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

    def gather(self, buckets: range, wanted: Flags | None = None) -> tuple[Hashes, Ints]:
        """The features and places of these buckets' postings, sorted by feature and then by document.

        Those of all documents, or of the `wanted` ones.
        """
        parts = []
        firsts = []
        for segment, (first, end) in zip(
            self.segments, itertools.pairwise(self.bounds.tolist()), strict=True
        ):
            if wanted is not None and not wanted[first:end].any():
                continue
            part = segment.numbers(buckets.start, buckets.stop)
            if wanted is not None:
                part = part[wanted[postings.documents_of(postings.places_of(part, first))]]
            parts.append(part)
            firsts.append(first)
        features = postings.features_of(np.concatenate(parts))
        places = np.concatenate(list(map(postings.places_of, parts, firsts)))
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
