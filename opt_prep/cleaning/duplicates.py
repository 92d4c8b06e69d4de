"""Compares the candidates, and chooses which of several near copies stays."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.cleaning.candidates import DuplicateCandidates, Witnesses
from opt_prep.cleaning.differences import Difference, find_differences
from opt_prep.cleaning.loss import Cover, OneSide
from opt_prep.cleaning.words import phrase_hashes, split_words, with_markup_as_text
from opt_prep.core.arrays import Hashes, Ints
from opt_prep.core.settings import Settings
from opt_prep.core.threads import ordered_map
from opt_prep.mining.segments import in_segments

_BATCH_BYTES = 1 << 20
# A document whose like does not stay is compared with so many of the kept ones that stand in for that.
_MOST_STAND_INS = 8
_CACHED_TEMPLATES = 256

Pair = tuple[int, int]


class Duplicate(NamedTuple):
    kept: int
    cover: Cover


class _Compared(NamedTuple):
    """By a document and the one that might stay for it: None if that would lose too much."""

    covers: dict[Pair, Cover | None]
    # The pairs of which one has enough words in the other.
    alike: list[Pair]


class DuplicateFinder:
    """`text_of` gives any document that is in a pair or is a witness, and `sizes` has their bytes."""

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
        """In input order, but a document that lies within another comes after all others."""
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
        """Those within a larger one, their near copies, and those that only a later one can stand for."""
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
        """Those that most of these documents have, in ascending order."""
        worded = split_words(list(map(self._text_of, witnesses)), self._settings)
        by_witness = [
            np.unique(phrase_hashes(worded.words.keys[slice(*worded.span(witness))]))
            for witness in range(len(witnesses))
        ]
        phrases, holders = np.unique(np.concatenate(by_witness), return_counts=True)
        return phrases[2 * holders > len(witnesses)]


def _few(stand_ins: list[int]) -> list[int]:
    """The first, and the latest."""
    return (
        stand_ins if len(stand_ins) <= _MOST_STAND_INS else [stand_ins[0], *stand_ins[1 - _MOST_STAND_INS :]]
    )
