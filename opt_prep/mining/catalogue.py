"""The documents of some segments, numbered through them."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Flags, Hashes, Ints, offsets_of
from opt_prep.corpus.document import Text
from opt_prep.corpus.index import EARLIER_TEXT, WORD_PAIRS, Listed, Segment, real_path
from opt_prep.corpus.store import SpilledList
from opt_prep.files import locations
from opt_prep.mining import segments as postings

# Which documents are versions of one document.
#
# A *place* is a file, or a table and an id. A text is replaced by a later one in its place that has enough of
# it. An unrelated text in its place, such as next week's row with the same id, is another document.

# A new version has at least this share of the old one's pairs of words.
_LEAST_KEPT_SHARE = 0.5
_NUMBER_BITS = 32


class PlaceKeys(NamedTuple):
    """Hashes of a document's place, which hold within one process."""

    as_recorded: int
    # If it has moved together with its index.
    as_moved: int
    # Format 1 knew a row only by its id and its text.
    as_in_format_1: int


def place_keys(listed: Listed, home: str | None, here: str) -> PlaceKeys:
    """Its index lay at `home` when it was added, and lies `here` now."""
    by_content = _key(listed.id, *listed.hash)
    if listed.origin is None:
        key = _key(real_path(listed.id), "") if is_file(listed) else by_content
        return PlaceKeys(key, key, key)
    row = "" if is_file(listed) else listed.id
    return PlaceKeys(_key(listed.origin, row), _key(moved_path(listed.origin, home, here), row), by_content)


def is_file(listed: Listed) -> bool:
    """A file's version is its size, a space and its time."""
    return " " in listed.version


def moved_path(origin: str, home: str | None, here: str) -> str:
    """Where a file or table lies if it has moved together with its index, from `home` to `here`."""
    if not home or home == here or any(map(locations.is_remote, (home, here, origin))):
        return origin
    return os.path.normpath(os.path.join(here, os.path.relpath(origin, home)))


def last_in_place(keys: Hashes, has_origin: Flags) -> Ints:
    """For each document, the last one with an origin that claims its place; or itself, if that is later.

    A row of `keys` is a document's `PlaceKeys`, or their first two. It claims all, and is sought by two.
    """
    numbers = np.arange(len(keys))
    if not has_origin.any():
        return numbers
    claims = keys[has_origin].ravel()
    claimants = np.repeat(numbers[has_origin], keys.shape[1])
    order = np.argsort(claims, kind="stable")
    sought = keys[:, :2]
    last_claims = order[np.searchsorted(claims, sought, "right", order) - 1]
    later = np.where(claims[last_claims] == sought, claimants[last_claims], 0)
    return np.maximum(later.max(axis=1), numbers)


def next_versions(parts: Iterable[tuple[Hashes, Ints]], groups: Ints, sizes: Ints) -> Ints:
    """For each document, the later one of its group that has enough of its features; or itself.

    Each of `parts` gives some features, and for each the document that has it. `sizes` counts the features of
    each document. A feature counts only for the next document that has it, so the work is linear.
    """
    pairs = [np.empty(0, np.int64)]
    counts = [np.empty(0, np.int64)]
    for features, documents in parts:
        order = np.lexsort((documents, groups[documents], features))
        features = features[order]
        earlier = documents[order[:-1]]
        later = documents[order[1:]]
        is_passed_on = (features[:-1] == features[1:]) & (groups[earlier] == groups[later])
        part_pairs, part_counts = np.unique(
            (earlier << _NUMBER_BITS | later)[is_passed_on], return_counts=True
        )
        pairs.append(part_pairs)
        counts.append(part_counts)
    distinct, positions = np.unique(np.concatenate(pairs), return_inverse=True)
    shared = np.bincount(positions, np.concatenate(counts), len(distinct))
    earlier, later = np.divmod(distinct, 1 << _NUMBER_BITS)
    is_enough = shared >= _LEAST_KEPT_SHARE * sizes[earlier]
    versions = np.arange(len(groups))
    np.maximum.at(versions, earlier[is_enough], later[is_enough])
    return versions


def last_versions(versions: Ints) -> Ints:
    """Follows each document's next version to the end."""
    while not np.array_equal(versions[versions], versions):
        versions = versions[versions]
    return versions


def _key(*parts: object) -> int:
    return hash(parts) % 2**64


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
