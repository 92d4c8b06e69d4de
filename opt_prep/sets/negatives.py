"""Negative pairs that differ from the positive ones in nothing but being no match.

The positives' targets are dealt out again among their sources. So each document is in as many negatives as
positives, on the same side, and a source gets targets of about the lengths that it had.
"""

import collections
from collections.abc import Iterable

import numpy as np

from opt_prep.core.arrays import Ints
from opt_prep.sets.pool import DocumentPool

# Targets are grouped by length into at most so many bands, of at least so many different ones.
_MOST_BANDS, _TARGETS_A_BAND = 16, 24
# One shared pair of words makes a hard candidate, and from the second score on it has a passage anyway.
_HARD_SCORES = 0.4, 20.0
# A neighbour by meaning comes with its cosine less 1. A cosine of 1 counts as this score.
_COSINE_SCORE = 8.0
_HARD_ROUNDS, _RANDOM_ROUNDS, _SHUFFLES = 4, 10, 6

Pair = tuple[int, int]


class NegativeDraw:
    """For one split. `copies` gives each document's group of near copies.

    `barred` holds the pairs of groups that may not be drawn, and grows with each one that is.
    """

    def __init__(
        self,
        pool: DocumentPool,
        positives: Ints,
        each: int,
        copies: Ints,
        barred: set[frozenset[int]],
        rng: np.random.Generator,
    ) -> None:
        self._pool, self._copies, self._barred, self._rng = pool, copies.tolist(), barred, rng
        self._members, targets = np.unique(positives), np.unique(positives[:, 1])
        by_length = targets[np.argsort(np.take(pool.sizes, targets), kind="stable")]
        count = min(max(len(targets) // _TARGETS_A_BAND, 1), _MOST_BANDS)
        self._bands = {
            target: place * count // len(targets) for place, target in enumerate(by_length.tolist())
        }
        # What is still to be dealt: each source's places by band, and each target's.
        self._places = collections.Counter(
            [(source, self._bands[target]) for source, target in positives.tolist()] * each
        )
        self._stock = collections.Counter(positives[:, 1].tolist() * each)
        self.wanted = len(positives) * each

    def hard(self, count: int) -> list[Pair]:
        """Up to so many of the pairs that the index ranks highest."""
        if not count:
            return []
        first, second, scores = self._pool.candidates(self._members, _HARD_SCORES[0])
        scores = np.where(scores < 0, _COSINE_SCORE * (scores + 1), scores)
        sources, targets, scores = np.append(first, second), np.append(second, first), np.tile(scores, 2)
        order = np.lexsort((self._rng.random(len(scores)), -scores))
        order = order[scores[order] < _HARD_SCORES[1]]
        found: list[Pair] = []
        for _ in range(_HARD_ROUNDS):
            offers = zip(sources[order].tolist(), targets[order].tolist(), strict=True)
            found += self._checked(self._take(offers, count - len(found)))
        return found

    def random(self) -> list[Pair]:
        """All that is left, as far as it can be dealt."""
        found: list[Pair] = []
        best = found
        for _ in range(_RANDOM_ROUNDS):
            found = found + self._checked(
                [pair for _ in range(_SHUFFLES) for pair in self._take(self._shuffled())]
            )
            best = max(best, found, key=len)
            if not (left := self._stock.total()):
                break
            # What is left fits nothing that is left, so as many pairs are undone to give it partners.
            found = [found[at] for at in self._rng.permutation(len(found))]
            for source, target in found[:left]:
                self._barred.remove(frozenset((self._copies[source], self._copies[target])))
                self._move(source, target, 1)
            found = found[left:]
        return best

    def _shuffled(self) -> Iterable[Pair]:
        """A band has as many places as targets, so sorting both by band pairs them within it."""
        places, stock = list(self._places.elements()), list(self._stock.elements())
        self._rng.shuffle(stock)
        order = self._rng.permutation(len(places))
        places.sort(key=lambda place: place[1])
        stock.sort(key=self._bands.__getitem__)
        return ((places[at][0], stock[at]) for at in order.tolist())

    def _take(self, offers: Iterable[Pair], most: float = np.inf) -> list[Pair]:
        taken: list[Pair] = []
        for source, target in offers:
            if len(taken) >= most:
                break
            if self._stock[target] and self._places[source, self._bands[target]]:
                groups = frozenset((self._copies[source], self._copies[target]))
                if len(groups) == 2 and groups not in self._barred:
                    self._barred.add(groups)
                    self._move(source, target, -1)
                    taken.append((source, target))
        return taken

    def _checked(self, pairs: list[Pair]) -> list[Pair]:
        """A pair that shares a passage stays barred, and gives its documents back."""
        sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        sharing = self._pool.share_a_passage(sources, targets)
        for at in np.flatnonzero(sharing):
            self._move(*pairs[at], 1)
        return [pair for pair, shares in zip(pairs, sharing, strict=True) if not shares]

    def _move(self, source: int, target: int, step: int) -> None:
        self._places[source, self._bands[target]] += step
        self._stock[target] += step
