"""Where to start looking for passages.

The stems of a pair are numbered, and so are the pairs of stems that stand close together. A seed is a stem
that both sides have, with more shared stems around it.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Hashes, Indices, Ints
from opt_prep.base.bits import mix
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.matching.comparison import rank
from opt_prep.matching.terms import find_or_add, new_table, slots_for
from opt_prep.text.scanned import Scanned

# A pair of words lies at most so far apart. Their order does not matter.
REACH = 2
# What a pair counts for when one word stands between its two.
_SKIP_CREDIT = 0.4

# Words on each side of a seed that may support it.
_AROUND = 4
_LEAST_SUPPORT = 3
# A pair of words is tried at no more places in the target, so that repetitive text stays fast.
_MOST_PLACES = 4


class WordSequence(NamedTuple):
    """One side of a batch. Document d has the words `bounds[d]:bounds[d + 1]`.

    `features[i, 0]` numbers word i, and `features[i, n]` its pair with word i + n. No two pairs of documents
    share a number, and it is 0 where the other document lacks a word. `counts` is by number.
    """

    bounds: Ints
    features: Indices
    counts: Indices
    # Whether a sentence begins with this word, and so ends before it.
    opens: Flags


def index_features(source: Scanned, target: Scanned) -> tuple[WordSequence, WordSequence]:
    room = (REACH + 1) * (len(source.words.ids) + len(target.words.ids)) + 2
    sides = _empty_sequence(source, room), _empty_sequence(target, room)
    table = new_table(np.diff(sides[0].bounds) + np.diff(sides[1].bounds))
    size = _index_pairs(source.words.ids, target.words.ids, table, np.empty(room, np.uint64), *sides)
    first, second = (side._replace(counts=side.counts[:size]) for side in sides)
    return first, second


def _empty_sequence(side: Scanned, room: int) -> WordSequence:
    words = side.words
    opens = np.zeros(len(words.ids) + 1, np.bool_)
    opens[words.bounds] = True
    # The spare rows are what the first word finds when it looks back.
    features = np.zeros((len(words.ids) + REACH, REACH + 1), np.uint32)
    return WordSequence(words.bounds[side.sentences.bounds], features, np.zeros(room, np.uint32), opens)


@inlined
def neighbour_credit(features: Indices, word: int, counts: Indices) -> float:
    """From 0 to 1: how many of a word's pairs with its neighbours are among those counted."""
    beside = (counts[features[word, 1]] > 0) + (counts[features[word - 1, 1]] > 0)
    skipping = (counts[features[word, 2]] > 0) + (counts[features[word - 2, 2]] > 0)
    return min((beside + _SKIP_CREDIT * skipping) / 2.0, 1.0)


@step
def count_features(features: Indices, start: int, end: int, counts: Indices) -> None:
    for word in range(start, end):
        for distance in range(REACH + 1):
            counts[features[word, distance]] += np.uint32(1)
    counts[0] = 0


@step
def clear_counts(features: Indices, start: int, end: int, counts: Indices) -> None:
    for word in range(start, end):
        for distance in range(REACH + 1):
            counts[features[word, distance]] = 0


@step
def _number_words(
    ids: Hashes, pair: int, table: Indices, keys: Hashes, first: int, size: int, side: WordSequence
) -> int:
    for word in range(side.bounds[pair], side.bounds[pair + 1]):
        feature, size = find_or_add(ids[word], table, keys, first, size)
        side.features[word, 0] = feature
        side.counts[feature] += np.uint32(1)
    return size


@step
def _number_word_pairs(
    other_counts: Indices, pair: int, table: Indices, keys: Hashes, first: int, size: int, side: WordSequence
) -> int:
    features = side.features
    end = side.bounds[pair + 1]
    for word in range(side.bounds[pair], end):
        features[word, 0] *= np.uint32(other_counts[features[word, 0]] > 0)
    for word in range(side.bounds[pair], end):
        stem = features[word, 0]
        for distance in range(1, min(REACH + 1, end - word) if stem else 0):
            neighbour = features[word + distance, 0]
            if neighbour and neighbour != stem:
                feature, size = find_or_add(mix(keys[stem] + keys[neighbour]), table, keys, first, size)
                features[word, distance] = feature
                side.counts[feature] += np.uint32(1)
    return size


@kernel
def _index_pairs(
    source_ids: Hashes,
    target_ids: Hashes,
    whole_table: Indices,
    keys: Hashes,
    source: WordSequence,
    target: WordSequence,
) -> int:
    size = 1
    for pair in range(len(source.bounds) - 1):
        source_words = source.bounds[pair + 1] - source.bounds[pair]
        target_words = target.bounds[pair + 1] - target.bounds[pair]
        table = whole_table[: slots_for(source_words + target_words)]
        first = size
        size = _number_words(source_ids, pair, table, keys, first, size, source)
        size = _number_words(target_ids, pair, table, keys, first, size, target)
        # The words' entries are not needed again, so the table counts as empty.
        first = size
        size = _number_word_pairs(target.counts, pair, table, keys, first, size, source)
        size = _number_word_pairs(source.counts, pair, table, keys, first, size, target)
    return size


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
    """The seeds of these pairs. Of a run of equal stems, only the last is one."""
    words = len(source.features)
    room = len(source.counts)
    places = _Places(np.zeros(room, np.uint32), np.empty(REACH * len(target.features), np.uint32))
    offers = _Offers(np.zeros(words, np.int64), np.zeros(words, np.int64), np.zeros(words))
    _make_offers(source, target, pairs, places, np.zeros(room, np.uint32), offers)
    seeds = np.flatnonzero(offers.worths)
    order = rank(offers.worths[seeds], np.searchsorted(seeds, source.bounds), None)
    seeds = seeds[order.sentences]
    return Seeds(seeds, offers.partners[seeds], offers.lengths[seeds], order.bounds)


@step
def _chain_places(features: Indices, first: int, end: int, places: _Places) -> None:
    for word in range(end - 1, first - 1, -1):
        for distance in range(1, REACH + 1):
            feature = features[word, distance]
            place = REACH * word + distance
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
    best = 0
    most = -1
    for distance in range(1, REACH + 1):
        place = int64(places.first[source.features[word, distance]])
        tried = 0
        while place and tried < _MOST_PLACES:
            if most < 0:
                _stamp_around(source, pair, word, stamps)
            partner = (place - 1) // REACH
            if target.features[partner, 0] != source.features[word, 0]:
                partner += place - REACH * partner
            support = _support(target, pair, partner, stamps, word + 1)
            if support > most:
                best = partner
                most = support
            place = int64(places.following[place])
            tried += 1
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
        needed = min(_LEAST_SUPPORT, shorter - 1)
        length = 0
        partner = 0
        worth = 0
        for word in range(source.bounds[pair], source.bounds[pair + 1]):
            stem = source.features[word, 0]
            if (
                length
                and stem
                and partner + 1 < target.bounds[pair + 1]
                and target.features[partner + 1, 0] == stem
            ):
                offers.worths[word - 1] = 0.0
                length += 1
                partner += 1
                worth += 1
            else:
                partner, worth = _best_place(source, target, pair, word, places, stamps) if stem else (0, -1)
                length = int64(worth >= max(needed, 0))
            if length:
                offers.partners[word] = partner
                offers.lengths[word] = length
                offers.worths[word] = worth + 1
