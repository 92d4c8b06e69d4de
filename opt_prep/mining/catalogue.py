"""What a search knows of its corpus: which documents are versions or copies of others, and their postings.

A document's *place* is its file, or its table and id. A later text in the same place replaces it if that has
enough of its words. An unrelated text there, such as next week's row with the same id, is another document.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Flags, Hashes, Ints, offsets_of
from opt_prep.corpus.corpus import EARLIER_TEXT, Corpus
from opt_prep.corpus.document import Document
from opt_prep.corpus.index import WORD_PAIRS, Segment, real_path
from opt_prep.files import locations
from opt_prep.mining.segments import PLACE_BITS, documents_of, features_of, places_of

# A new version has at least this share of the old one's pairs of words.
_LEAST_KEPT_SHARE = 0.5
# Two documents' numbers are packed into one, with so many bits each.
_NUMBER_BITS = 32
# About so many postings are sorted at once.
_PARTITION_POSTINGS = 1 << 20


class _PlaceKeys(NamedTuple):
    """Hashes of a document's place, which hold within one process."""

    as_recorded: int
    # If it has moved together with its index.
    as_moved: int
    # Index format 1 knew a row only by its id and its text.
    as_in_format_1: int


_KEYS_OF_FORMAT_2 = _PlaceKeys._fields.index("as_in_format_1")
# The columns that the work on whole arrays needs.
_COLUMNS = np.dtype(
    [
        ("hash", np.uint64, 2),
        ("word_pairs", np.int64),
        ("sentences", np.int64),
        # False for a vacant row, and for what an index could not read.
        ("is_there", np.bool_),
        ("has_origin", np.bool_),
        ("place_keys", np.uint64, len(_PlaceKeys._fields)),
    ]
)


class Catalogue:
    """Makes one `corpus` of some segments, in which segment s has the documents `bounds[s]:bounds[s + 1]`.

    The first `library` segments are one part, and the others a second. A later version of a document replaces
    an earlier one only within its part. The other arrays have one item for each document.
    """

    def __init__(self, segments: Sequence[Segment], library: int = 0) -> None:
        self.segments = segments
        self.corpus = Corpus()
        # Why this run could not read some documents, by their numbers.
        self.faults: dict[int, str] = {}
        self.languages: set[str] = set()
        by_segment = [self._add_segment(segment) for segment in segments]
        self.bounds = offsets_of([len(columns) for columns in by_segment])
        columns = np.concatenate([np.empty(0, _COLUMNS), *by_segment])
        numbers = np.arange(len(columns))
        library_end = self.bounds[library]
        self.hashes = columns["hash"].copy()
        self.word_pairs = columns["word_pairs"].copy()

        keys = columns["place_keys"]
        has_origin = columns["has_origin"]
        # The last document in its place. Documents in one place are never paired.
        self.identities = _last_in_place(keys[:, :_KEYS_OF_FORMAT_2], has_origin)
        # The last document in its place and its part.
        self.places = np.append(
            _last_in_place(keys[:library_end], has_origin[:library_end]),
            library_end + _last_in_place(keys[library_end:], has_origin[library_end:]),
        )
        # Its last version, and whether it is that itself.
        self.successors = self.last_versions_in(self.places)
        self.current = columns["is_there"] & (self.successors == numbers)
        self.sentences = columns["sentences"] * self.current

        has_text = self.sentences > 0
        # The first document with the same text, and how many such come before it.
        self.originals, self.earlier_copies = find_copies(self.hashes, has_text)
        # The first document with the same text in its part, and whether it is that itself.
        firsts_after_library, _ = find_copies(self.hashes, has_text & (numbers >= library_end))
        self.first_equals = np.where(numbers < library_end, self.originals, firsts_after_library)
        self.is_distinct = (self.first_equals == numbers) & has_text

    def name(self, document: int) -> str:
        """What results call it. A text that has lost its place to another must not be taken for that one."""
        suffix = "" if self.places[document] == document else EARLIER_TEXT
        return self.corpus[document].id + suffix

    def names(self, documents: Ints) -> list[str]:
        return list(map(functools.cache(self.name), documents.tolist()))

    def distinct(self) -> int:
        """How many different documents have any text."""
        return int(self.is_distinct.sum())

    def duplicates(self, first: int = 0) -> Iterator[Ints]:
        """The groups of equal documents that have a member from this number on."""
        copies = np.flatnonzero(self.earlier_copies)
        copies = copies[np.argsort(self.originals[copies], kind="stable")]
        group_starts = np.flatnonzero(np.diff(self.originals[copies])) + 1
        for group in np.split(copies, group_starts):
            if len(group) and group[-1] >= first:
                yield np.append(self.originals[group[0]], group)

    def spans(self) -> Iterator[tuple[Segment, int, int]]:
        """Each segment, with the number of its first document and the number after its last."""
        for segment, (first, end) in zip(
            self.segments, itertools.pairwise(self.bounds.tolist()), strict=True
        ):
            yield segment, first, end

    def gather(self, buckets: range, wanted: Flags | None = None) -> tuple[Hashes, Ints]:
        """The postings in these buckets, of all documents or of the `wanted` ones.

        Returns their features, and their documents and blocks as `places_of` packs them. They are sorted by
        feature and then by document.
        """
        parts = []
        firsts = []
        for segment, first, end in self.spans():
            if wanted is not None and not wanted[first:end].any():
                continue
            postings = segment.numbers(buckets.start, buckets.stop)
            if wanted is not None:
                postings = postings[wanted[documents_of(places_of(postings, first))]]
            parts.append(postings)
            firsts.append(first)
        features = features_of(np.concatenate(parts))
        places = np.concatenate(list(map(places_of, parts, firsts)))
        order = _stable_order(features)
        return features[order], places[order]

    def last_versions_in(self, groups: Ints) -> Ints:
        """Each document's last version within its group. A group goes by the number of its last document."""
        # A text without pairs of words has nothing that could be lost.
        is_settled = (self.hashes[groups] == self.hashes).all(axis=1) | (self.word_pairs == 0)
        if is_settled.all():
            return _follow_to_end(groups)
        is_compared = ~is_settled
        is_compared[groups[~is_settled]] = True
        bucket_ranges = partitions(WORD_PAIRS, int(self.word_pairs[is_compared].sum()))
        postings = (self.gather(buckets, is_compared) for buckets in bucket_ranges)
        next_versions = _next_versions(postings, groups, self.word_pairs)
        return _follow_to_end(np.where(is_settled, groups, next_versions))

    def _add_segment(self, segment: Segment) -> NDArray[Any]:
        """Adds its documents to the corpus, and returns their `_COLUMNS`."""
        here = real_path(segment.store.location)
        is_of_index = segment.home is not None
        reader = segment.reader(len(self.corpus))
        rows = []
        for document in segment.documents():
            number = self.corpus.add(document, reader)
            if document.fault and not is_of_index:
                self.faults[number] = document.fault
            self.languages.add(document.lang or "")
            is_there = bool(document.id) and not (document.fault and is_of_index)
            has_origin = bool(document.origin)
            keys = _place_keys(document, segment.home, here)
            rows.append((document.hash, document.word_pairs, document.sentences, is_there, has_origin, keys))
        return np.array(rows, _COLUMNS)


def partitions(buckets: range, postings: int) -> list[range]:
    """Cuts buckets that hold so many postings into ranges that can each be sorted in memory."""
    needed = -(-postings // _PARTITION_POSTINGS)
    count = min(max(needed, 2), len(buckets))
    edges = [len(buckets) * part // count for part in range(count + 1)]
    return [buckets[start:end] for start, end in itertools.pairwise(edges)]


def find_copies(hashes: Hashes, has_text: Flags) -> tuple[Ints, Ints]:
    """For each document with a text: the first with the same text, and how many such come before it."""
    order = np.lexsort((*hashes.T, ~has_text))
    positions = np.arange(len(order))
    opens_group = ~has_text[order]
    opens_group[1:] |= (hashes[order[1:]] != hashes[order[:-1]]).any(axis=1)
    group_starts = np.maximum.accumulate(positions * opens_group)
    originals = np.empty(len(order), np.int64)
    originals[order] = order[group_starts]
    earlier_copies = np.empty(len(order), np.int64)
    earlier_copies[order] = positions - group_starts
    return originals, earlier_copies


def is_file(document: Document) -> bool:
    """A file's version is its size, a space and its time."""
    return " " in document.version


def moved_path(origin: str, home: str | None, here: str) -> str:
    """Where a file or table lies if it has moved together with its index, from `home` to `here`."""
    if not home or home == here or any(map(locations.is_remote, (home, here, origin))):
        return origin
    return os.path.normpath(os.path.join(here, os.path.relpath(origin, home)))


def _place_keys(document: Document, home: str | None, here: str) -> _PlaceKeys:
    """Its index lay at `home` when it was added, and lies `here` now."""
    by_content = _key(document.id, *document.hash)
    if document.origin is None:
        key = _key(real_path(document.id), "") if is_file(document) else by_content
        return _PlaceKeys(key, key, key)
    row_id = "" if is_file(document) else document.id
    return _PlaceKeys(
        as_recorded=_key(document.origin, row_id),
        as_moved=_key(moved_path(document.origin, home, here), row_id),
        as_in_format_1=by_content,
    )


def _key(*parts: object) -> int:
    return hash(parts) % 2**64


def _last_in_place(keys: Hashes, has_origin: Flags) -> Ints:
    """For each document, the last one with an origin that claims its place, or itself if that is later.

    A row of `keys` is a document's `_PlaceKeys`, or their first two. It claims all, and is sought by two.
    """
    numbers = np.arange(len(keys))
    if not has_origin.any():
        return numbers
    claims = keys[has_origin].ravel()
    claimants = np.repeat(numbers[has_origin], keys.shape[1])
    order = np.argsort(claims, kind="stable")
    sought = keys[:, :_KEYS_OF_FORMAT_2]
    last_claims = order[np.searchsorted(claims, sought, "right", order) - 1]
    last_claimants = np.where(claims[last_claims] == sought, claimants[last_claims], 0)
    return np.maximum(last_claimants.max(axis=1), numbers)


def _next_versions(postings: Iterable[tuple[Hashes, Ints]], groups: Ints, sizes: Ints) -> Ints:
    """For each document, the later one of its group that has enough of its features, or else itself.

    `postings` come in parts, as `Catalogue.gather` gives them. `sizes` counts the features of each document.
    A feature counts only for the next document that has it, so the work is linear.
    """
    pairs = [np.empty(0, np.int64)]
    counts = [np.empty(0, np.int64)]
    for features, places in postings:
        documents = documents_of(places)
        order = np.lexsort((documents, groups[documents], features))
        features = features[order]
        earlier = documents[order[:-1]]
        later = documents[order[1:]]
        is_passed_on = (features[:-1] == features[1:]) & (groups[earlier] == groups[later])
        packed = earlier << _NUMBER_BITS | later
        part_pairs, part_counts = np.unique(packed[is_passed_on], return_counts=True)
        pairs.append(part_pairs)
        counts.append(part_counts)
    distinct_pairs, positions = np.unique(np.concatenate(pairs), return_inverse=True)
    shared = np.bincount(positions, np.concatenate(counts), len(distinct_pairs))
    earlier, later = np.divmod(distinct_pairs, 1 << _NUMBER_BITS)
    is_enough = shared >= _LEAST_KEPT_SHARE * sizes[earlier]
    versions = np.arange(len(groups))
    np.maximum.at(versions, earlier[is_enough], later[is_enough])
    return versions


def _follow_to_end(versions: Ints) -> Ints:
    """From each document's next version to its last."""
    while not np.array_equal(versions[versions], versions):
        versions = versions[versions]
    return versions


def _stable_order(features: Hashes) -> Ints:
    """Sorting numbers is much faster than `argsort`, so each feature carries its position where that fits."""
    if len(features) >> PLACE_BITS:
        return np.argsort(features, kind="stable")
    keyed = features << np.uint64(PLACE_BITS) | np.arange(len(features), dtype=np.uint64)
    keyed.sort()
    return places_of(keyed)
