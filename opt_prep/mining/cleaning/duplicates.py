"""Near duplicates: which documents are worth comparing, and which of several near copies stays.

`find_pairs` chooses candidates by the features that they share. Each feature of a document votes for a few
other documents at most, so the time is that of one sort. `DuplicateFinder` then compares the candidates.
"""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.resources import ordered_map
from opt_prep.base.settings import Settings
from opt_prep.mining.cleaning.loss import Cover, Difference, OneSide, find_differences
from opt_prep.mining.cleaning.words import phrase_hashes, split_words, with_markup_as_text
from opt_prep.mining.options import CleaningOptions
from opt_prep.mining.segments import in_segments

# A rare feature has at most so many holders, and each votes for all the others.
# The holders of any other feature vote only for its first holder.
_RARE_HOLDERS = 5
# A candidate has so much of a document's features, for each unit of `--threshold`.
_VOTES_BY_THRESHOLD = 0.25
# A document has a template when so much of its features are common.
_TEMPLATE_SHARE = 0.15
# A template is learnt from at most so many of the documents that have it.
_WITNESSES = 12
# The defaults of `--top` and `--min-docs`.
_USUAL_TOP = 8
_USUAL_MIN_DOCS = 6

# Documents that have one of a document's templates. What most of them share is that template.
Witnesses = tuple[int, ...]

_BATCH_BYTES = 1 << 20
# A document whose like does not stay is compared with so many of the kept ones that stand in for that.
_MOST_STAND_INS = 8
_CACHED_TEMPLATES = 256

Pair = tuple[int, int]


class DuplicateCandidates(NamedTuple):
    """`pairs[n]` is an earlier and a later document. They are in the order of the later ones."""

    pairs: Ints
    witnesses: dict[int, list[Witnesses]]


class _SharedFeatures(NamedTuple):
    """An entry for each holder of each feature that has several, by feature and then by document."""

    documents: Ints
    # Of its feature: the first entry, and the number of holders.
    firsts: Ints
    holders: Ints


class Duplicate(NamedTuple):
    kept: int
    cover: Cover


class _Compared(NamedTuple):
    """`covers` go by a document and the one that might stay for it. None means too great a loss."""

    covers: dict[Pair, Cover | None]
    # The pairs of which one has enough words in the other.
    alike: list[Pair]


def find_pairs(
    features: Hashes, bounds: Ints, takes_part: Flags, options: CleaningOptions
) -> DuplicateCandidates:
    """Choose the pairs to compare, given the features and bounds of `sample_features`."""
    sizes = np.diff(bounds)
    shared = _shared_features(features, sizes, takes_part)
    least_share = _VOTES_BY_THRESHOLD * options.threshold
    pairs = np.concatenate(
        [
            _with_equal_words(features, bounds, takes_part),
            _by_rare_features(shared, sizes, least_share, options.top or _USUAL_TOP),
            _by_other_features(shared, sizes, least_share),
        ]
    )
    later_first, _ = _counted(pairs.max(axis=1), pairs.min(axis=1))
    pairs = later_first[:, ::-1]
    if options.keep_common:
        return DuplicateCandidates(pairs, {})
    is_paired = np.zeros(len(sizes), np.bool_)
    is_paired[pairs] = True
    return DuplicateCandidates(
        pairs, _witnesses(shared, sizes, is_paired, options.min_docs or _USUAL_MIN_DOCS)
    )


class DuplicateFinder:
    """Compares the candidates, and decides which documents go for which.

    `text_of` gives any document that is in a pair or is a witness, and `sizes` has their bytes.
    """

    def __init__(
        self,
        candidates: DuplicateCandidates,
        text_of: Callable[[int], bytes],
        sizes: Ints,
        settings: Settings,
        threshold: float,
    ) -> None:
        self._candidates = candidates
        self._text_of = text_of
        self._sizes = sizes
        self._settings = with_markup_as_text(settings)
        self._threshold = threshold
        self._covers: dict[Pair, Cover | None] = {}
        self._template = functools.lru_cache(_CACHED_TEMPLATES)(self._shared_phrases)

    def find(self, jobs: int | None) -> dict[int, Duplicate]:
        alike: dict[int, list[int]] = collections.defaultdict(list)
        for compared in ordered_map(self._compare, self._batches(), jobs):
            self._covers |= compared.covers
            for earlier, later in compared.alike:
                alike[earlier].append(later)
                alike[later].append(earlier)
        return self._choose(alike)

    def _batches(self) -> Iterator[list[Pair]]:
        """The pairs of one long document come together, so that it is split into words seldom."""
        pairs = self._candidates.pairs
        sizes = self._sizes[pairs]
        longer = pairs[np.arange(len(pairs)), sizes.argmax(axis=1)]
        order = np.argsort(longer, kind="stable")
        is_first_use = np.diff(longer[order], prepend=-1) != 0
        weights = sizes.min(axis=1)[order] + is_first_use * sizes.max(axis=1)[order]
        return in_segments(
            zip(map(tuple, pairs[order].tolist()), weights.tolist(), strict=True), _BATCH_BYTES
        )

    def _choose(self, alike: dict[int, list[int]]) -> dict[int, Duplicate]:
        """Decide the documents in input order, except that those which lie within another come last."""
        parts = self._parts()
        largest_first = sorted(parts, key=lambda document: (-self._sizes[document], document))
        duplicates: dict[int, Duplicate] = {}
        kept: set[int] = set()
        # The members of a large group are paired only with its first, which may not stay. For such a
        # document, these are the kept ones like it.
        stand_ins: dict[int, list[int]] = collections.defaultdict(list)
        for document in [*sorted(alike.keys() - parts), *largest_first]:
            absent = [other for other in alike[document] if other not in kept]
            duplicate = self._best(document, [other for other in alike[document] if other in kept])
            if not duplicate:
                others = {other for like in absent for other in _few(stand_ins[like])}
                duplicate = self._best(document, _few(sorted(others)))
            if duplicate:
                duplicates[document] = duplicate
                stand_ins[document].insert(0, duplicate.kept)
            else:
                kept.add(document)
                for like in absent:
                    stand_ins[like].append(document)
        return duplicates

    def _parts(self) -> set[int]:
        """The documents within a larger one, their near copies, and those that only a later one covers."""
        covers = {pair: cover for pair, cover in self._covers.items() if cover}
        within = {document for (document, _), cover in covers.items() if cover.kind == "part"}
        copies = {
            document
            for (document, other), cover in covers.items()
            if other in within and (other, document) not in covers
        }
        stand_for_others = {other for document, other in covers if other < document}
        before_theirs = {document for document, other in covers if other > document} - stand_for_others
        return within | copies | before_theirs

    def _best(self, document: int, others: list[int]) -> Duplicate | None:
        new_pairs = [(document, other) for other in others if (document, other) not in self._covers]
        for pair, difference in zip(new_pairs, self._differences(new_pairs), strict=True):
            self._covers[pair] = self._cover(document, difference, 0)
        covers = {other: self._covers[document, other] for other in others}
        duplicates = [Duplicate(other, cover) for other, cover in covers.items() if cover]
        return max(duplicates, key=lambda duplicate: (duplicate.cover.share, -duplicate.kept), default=None)

    def _compare(self, pairs: list[Pair]) -> _Compared:
        """The earlier of a pair is judged only if it may be a part, or the later one cannot go for it."""
        compared = _Compared({}, [])
        for (earlier, later), difference in zip(pairs, self._differences(pairs), strict=True):
            if max(difference.shares) >= self._threshold:
                compared.alike.append((earlier, later))
                compared.covers[later, earlier] = self._cover(later, difference, 1)
                if difference.is_part(0) or not compared.covers[later, earlier]:
                    compared.covers[earlier, later] = self._cover(earlier, difference, 0)
        return compared

    def _differences(self, pairs: Sequence[Pair]) -> list[Difference]:
        if not pairs:
            return []
        documents = sorted({document for pair in pairs for document in pair})
        places = {document: place for place, document in enumerate(documents)}
        worded = split_words(list(map(self._text_of, documents)), self._settings)
        return list(find_differences(worded, [(places[first], places[second]) for first, second in pairs]))

    def _cover(self, document: int, difference: Difference, side: int) -> Cover | None:
        if difference.shares[side] < self._threshold:
            return None
        seen = OneSide(difference, side, self._threshold)
        witnesses = self._candidates.witnesses.get(document)
        if witnesses and len(difference.gaps.starts):
            template = np.sort(np.concatenate(list(map(self._template, witnesses))), kind="stable")
            if not seen.loses_little_beside(template):
                return None
        return seen.cover() if seen.loses_little() else None

    def _shared_phrases(self, witnesses: Witnesses) -> Hashes:
        """The phrases that most of these documents have, in ascending order."""
        worded = split_words(list(map(self._text_of, witnesses)), self._settings)
        by_witness = [
            np.unique(phrase_hashes(worded.words.keys[slice(*worded.span(witness))]))
            for witness in range(len(witnesses))
        ]
        phrases, holders = np.unique(np.concatenate(by_witness), return_counts=True)
        return phrases[2 * holders > len(witnesses)]


def _shared_features(features: Hashes, sizes: Ints, takes_part: Flags) -> _SharedFeatures:
    # The high bits of a feature are mostly zero, since it is the least of its window. They make room.
    document_bits = np.uint64(len(sizes).bit_length())
    entries = features << document_bits
    entries |= np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    entries = entries[np.repeat(takes_part, sizes)]
    entries.sort()
    entries = entries[_differ_from_previous(entries)]
    opens_feature = _differ_from_previous(entries >> document_bits)
    is_shared = ~(opens_feature & np.append(opens_feature[1:], True))
    documents = (entries[is_shared] % (np.uint64(1) << document_bits)).astype(np.int64)
    firsts = np.flatnonzero(opens_feature[is_shared])
    holders = np.diff(firsts, append=len(documents))
    return _SharedFeatures(documents, np.repeat(firsts, holders), np.repeat(holders, holders))


def _differ_from_previous(values: np.ndarray) -> Flags:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs


def _with_equal_words(features: Hashes, bounds: Ints, takes_part: Flags) -> Ints:
    """Pair each document with the first that has the same words. Its first feature is their hash."""
    documents = np.flatnonzero(takes_part & (np.diff(bounds) > 0))
    _, firsts, groups = np.unique(features[bounds[documents]], return_index=True, return_inverse=True)
    pairs = np.stack([documents, documents[firsts[groups]]], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _by_rare_features(shared: _SharedFeatures, sizes: Ints, least_share: float, top: int) -> Ints:
    is_rare = shared.holders <= _RARE_HOLDERS
    rare_sizes = sizes - np.bincount(shared.documents[~is_rare], minlength=len(sizes))
    has_enough = np.bincount(shared.documents[is_rare], minlength=len(sizes)) >= least_share * rare_sizes
    entries = np.flatnonzero(is_rare & has_enough[shared.documents])
    vote_bounds = arrays.offsets_of(shared.holders[entries])
    owners = arrays.owners(vote_bounds)
    voters = entries[owners]
    named = shared.firsts[voters] + np.arange(len(voters)) - vote_bounds[owners]
    return _best(shared.documents[voters], shared.documents[named], least_share * rare_sizes, top)


def _by_other_features(shared: _SharedFeatures, sizes: Ints, least_share: float) -> Ints:
    """Pair each member of a large group with one other document, so that the work is not quadratic."""
    entries = np.flatnonzero(shared.holders > _RARE_HOLDERS)
    return _best(shared.documents[entries], shared.documents[shared.firsts[entries]], least_share * sizes, 1)


def _best(voters: Ints, named: Ints, least_votes: np.ndarray, top: int) -> Ints:
    """Pair each voter with the `top` others that it voted for most often."""
    pairs, votes = _counted(voters, named)
    is_strong = (votes >= least_votes[pairs[:, 0]]) & (pairs[:, 0] != pairs[:, 1])
    pairs = pairs[is_strong]
    pairs = pairs[np.lexsort((-votes[is_strong], pairs[:, 0]))]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return pairs[ranks < top]


def _counted(firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
    """The different pairs in ascending order, and how often each comes."""
    keys, counts = np.unique(firsts << 32 | seconds, return_counts=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), counts


def _witnesses(
    shared: _SharedFeatures, sizes: Ints, is_paired: Flags, min_docs: int
) -> dict[int, list[Witnesses]]:
    """A document may have several templates, so three of its common features each give witnesses."""
    entries = np.flatnonzero((shared.holders >= min_docs) & is_paired[shared.documents])
    entries = entries[np.argsort(shared.documents[entries] << 32 | shared.holders[entries], kind="stable")]
    counts = np.bincount(shared.documents[entries], minlength=len(sizes))
    documents = np.flatnonzero(counts > _TEMPLATE_SHARE * sizes)
    starts = arrays.offsets_of(counts)[documents]
    counts = counts[documents]
    chosen = shared.firsts[entries[np.stack([starts, starts + counts // 2, starts + counts - 1], axis=1)]]
    by_feature = {
        first: tuple(shared.documents[first : first + min(shared.holders[first], _WITNESSES)].tolist())
        for first in np.unique(chosen).tolist()
    }
    return {
        document: sorted({by_feature[first] for first in firsts})
        for document, firsts in zip(documents.tolist(), chosen.tolist(), strict=True)
    }


def _few(stand_ins: list[int]) -> list[int]:
    """Of too many stand-ins, the first and the latest."""
    if len(stand_ins) <= _MOST_STAND_INS:
        return stand_ins
    return [stand_ins[0], *stand_ins[-(_MOST_STAND_INS - 1) :]]
