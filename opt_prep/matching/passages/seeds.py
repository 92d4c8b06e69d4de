"""Where to start looking: a source word and its like in the target, with shared words around both."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Indices, Ints
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.matching.ranking import rank
from opt_prep.similarity.sequences import REACH, WordSequence

# Words on each side of a seed that may support it.
_AROUND = 4
_LEAST_SUPPORT = 3
# A pair of words is tried at no more places in the target, so that repetitive text stays fast.
_MOST_PLACES = 4


class Seeds(NamedTuple):
    """Pair p has the seeds `bounds[p]:bounds[p + 1]`, best first. Each ends `lengths` equal words."""

    sources: Ints
    targets: Ints
    lengths: Ints
    bounds: Ints


class _Places(NamedTuple):
    """Chains of the target's word pairs. Place `REACH * word + distance` is the pair; 0 ends a chain."""

    first: Indices
    following: Indices


class _Offers(NamedTuple):
    """By source word: its best partner, the equal words that end there, and what that is worth."""

    partners: Ints
    lengths: Ints
    worths: Floats


def find_seeds(source: WordSequence, target: WordSequence, pairs: Ints) -> Seeds:
    words, room = len(source.features), len(source.counts)
    places = _Places(np.zeros(room, np.uint32), np.empty(REACH * len(target.features), np.uint32))
    offers = _Offers(np.zeros(words, np.int64), np.zeros(words, np.int64), np.zeros(words))
    _make_offers(source, target, pairs, places, np.zeros(room, np.uint32), offers)
    found = np.flatnonzero(offers.worths)
    order = rank(offers.worths[found], np.searchsorted(found, source.bounds), None)
    found = found[order.sentences]
    return Seeds(found, offers.partners[found], offers.lengths[found], order.bounds)


@step
def _chain_places(features: Indices, first: int, end: int, places: _Places) -> None:
    for word in range(end - 1, first - 1, -1):
        for distance in range(1, REACH + 1):
            feature, place = features[word, distance], REACH * word + distance
            if feature:
                places.following[place] = places.first[feature]
                places.first[feature] = place


@inlined
def _stamp_around(side: WordSequence, pair: int, word: int, stamps: Indices) -> None:
    for near in range(max(word - _AROUND, side.bounds[pair]), min(word + _AROUND + 1, side.bounds[pair + 1])):
        stamps[side.features[near, 0]] = word + 1
    stamps[0] = stamps[side.features[word, 0]] = 0


@inlined
def _support(side: WordSequence, pair: int, word: int, stamps: Indices, stamp: int) -> int:
    count = 0
    for near in range(max(word - _AROUND, side.bounds[pair]), min(word + _AROUND + 1, side.bounds[pair + 1])):
        count += stamps[side.features[near, 0]] == stamp
    return count


@step
def _best_place(
    source: WordSequence, target: WordSequence, pair: int, word: int, places: _Places, stamps: Indices
) -> tuple[int, int]:
    """The best supported of the target's words that share a pair with this one, and that support."""
    best, most = 0, -1
    for distance in range(1, REACH + 1):
        place, tried = int64(places.first[source.features[word, distance]]), 0
        while place and tried < _MOST_PLACES:
            if most < 0:
                _stamp_around(source, pair, word, stamps)
            partner = (place - 1) // REACH
            if target.features[partner, 0] != source.features[word, 0]:
                partner += place - REACH * partner
            support = _support(target, pair, partner, stamps, word + 1)
            if support > most:
                best, most = partner, support
            place, tried = int64(places.following[place]), tried + 1
    return best, most


@kernel
def _make_offers(
    source: WordSequence,
    target: WordSequence,
    pairs: Ints,
    places: _Places,
    stamps: Indices,
    offers: _Offers,
) -> None:
    for pair in pairs:
        _chain_places(target.features, target.bounds[pair], target.bounds[pair + 1], places)
        # A document that is shorter than a seed can still be copied whole.
        shorter = min(
            source.bounds[pair + 1] - source.bounds[pair], target.bounds[pair + 1] - target.bounds[pair]
        )
        needed, length, partner, worth = min(_LEAST_SUPPORT, shorter - 1), 0, 0, 0
        for word in range(source.bounds[pair], source.bounds[pair + 1]):
            own = source.features[word, 0]
            if (
                length
                and own
                and partner + 1 < target.bounds[pair + 1]
                and target.features[partner + 1, 0] == own
            ):
                offers.worths[word - 1] = 0.0
                length, partner, worth = length + 1, partner + 1, worth + 1
            else:
                partner, worth = _best_place(source, target, pair, word, places, stamps) if own else (0, -1)
                length = int64(worth >= max(needed, 0))
            if length:
                offers.partners[word], offers.lengths[word], offers.worths[word] = partner, length, worth + 1
