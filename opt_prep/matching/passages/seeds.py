"""Where to start looking for passages.

The stems of a pair are numbered, and so are the pairs of stems that stand close together. A seed is a stem
that both sides have, with more shared stems around it.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Hashes, Indices, Ints
from opt_prep.base.bits import ZERO, mix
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


class _Numbering(NamedTuple):
    """The hash table of one pair of documents, the key of each number, and room for a list of words."""

    table: Indices
    keys: Hashes
    words: Indices


def index_features(source: Scanned, target: Scanned) -> tuple[WordSequence, WordSequence]:
    room = (REACH + 1) * (len(source.words.ids) + len(target.words.ids)) + 2
    sides = _empty_sequence(source, room), _empty_sequence(target, room)
    word_counts = np.diff(sides[0].bounds) + np.diff(sides[1].bounds)
    numbering = _Numbering(
        new_table(word_counts), np.empty(room, np.uint64), np.empty(word_counts.max() + 1, np.uint32)
    )
    size = _index_pairs(source.words.ids, target.words.ids, numbering, *sides)
    first, second = (side._replace(counts=side.counts[:size]) for side in sides)
    return first, second


def _empty_sequence(side: Scanned, room: int) -> WordSequence:
    words = side.words
    opens = np.zeros(len(words.ids) + 1, np.bool_)
    opens[words.bounds] = True
    # The spare rows are what the first word finds when it looks back.
    features = np.zeros((len(words.ids) + REACH, REACH + 1), np.uint32)
    return WordSequence(words.bounds[side.sentences.bounds], features, np.empty(room, np.uint32), opens)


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
    ids: Hashes, pair: int, numbering: _Numbering, first: int, size: int, side: WordSequence
) -> int:
    for word in range(np.uint64(side.bounds[pair]), np.uint64(side.bounds[pair + 1])):
        feature, size = find_or_add(ids[word], numbering.table, numbering.keys, first, size)
        side.features[word, 0] = feature
        side.counts[feature] += np.uint32(1)
    return size


@step
def _drop_unshared(other_counts: Indices, pair: int, side: WordSequence) -> None:
    for word in range(np.uint64(side.bounds[pair]), np.uint64(side.bounds[pair + 1])):
        side.features[word, 0] *= min(other_counts[side.features[word, 0]], np.uint32(1))


@step
def _number_word_pairs(
    distance: int, pair: int, numbering: _Numbering, first: int, size: int, side: WordSequence
) -> int:
    features = side.features
    # Few words begin a pair of shared stems. A branch on that could not be predicted, so they are listed.
    count = ZERO
    for word in range(side.bounds[pair], side.bounds[pair + 1] - distance):
        stem = features[np.uint64(word), 0]
        neighbour = features[np.uint64(word + distance), 0]
        numbering.words[count] = word
        count += np.uint64((stem != 0) & (neighbour != 0) & (neighbour != stem))
    for word in numbering.words[:count]:
        key = mix(numbering.keys[features[word, 0]] + numbering.keys[features[word + distance, 0]])
        feature, size = find_or_add(key, numbering.table, numbering.keys, first, size)
        features[word, distance] = feature
        side.counts[feature] += np.uint32(1)
    return size


@kernel
def _index_pairs(
    source_ids: Hashes, target_ids: Hashes, room: _Numbering, source: WordSequence, target: WordSequence
) -> int:
    source.counts[0] = 0
    target.counts[0] = 0
    size = 1
    for pair in range(len(source.bounds) - 1):
        words = source.bounds[pair + 1] - source.bounds[pair] + target.bounds[pair + 1] - target.bounds[pair]
        numbering = _Numbering(room.table[: slots_for(words)], room.keys, room.words)
        first = size
        source.counts[first : first + (REACH + 1) * words] = 0
        target.counts[first : first + (REACH + 1) * words] = 0
        size = _number_words(source_ids, pair, numbering, first, size, source)
        size = _number_words(target_ids, pair, numbering, first, size, target)
        _drop_unshared(target.counts, pair, source)
        _drop_unshared(source.counts, pair, target)
        # The words' entries are not needed again, so the table counts as empty.
        first = size
        for distance in range(1, REACH + 1):
            size = _number_word_pairs(distance, pair, numbering, first, size, source)
            size = _number_word_pairs(distance, pair, numbering, first, size, target)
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
    """By seed, in the order of the source: its word, its best partner, their equal words, and its worth."""

    words: Ints
    partners: Ints
    lengths: Ints
    worths: Floats


def find_seeds(source: WordSequence, target: WordSequence, pairs: Ints) -> Seeds:
    """The seeds of these pairs. Of a run of equal stems, only the last is one."""
    most = len(source.features)
    room = len(source.counts)
    places = _Places(np.zeros(room, np.uint32), np.empty(REACH * len(target.features), np.uint32))
    words, partners, lengths = np.empty((3, most), np.int64)
    offers = _Offers(words, partners, lengths, np.empty(most))
    count = _make_offers(source, target, pairs, places, np.zeros(room, np.uint32), offers)
    seeds, bounds = rank(offers.worths[:count], np.searchsorted(words[:count], source.bounds), None)
    return Seeds(words[seeds], partners[seeds], lengths[seeds], bounds)


@step
def _chain_places(features: Indices, first: int, end: int, places: _Places) -> None:
    for word in range(end - 1, first - 1, -1):
        for distance in range(1, REACH + 1):
            feature = features[np.uint64(word), distance]
            place = np.uint64(REACH * word + distance)
            places.following[place] = places.first[feature]
            places.first[feature] = place
    # The words that begin no pair were chained too, which is quicker than to test each.
    places.first[0] = 0


@inlined
def _has_place(features: Indices, word: int, places: _Places) -> bool:
    """Whether the target has any of the pairs that this word begins."""
    any_place = np.uint32(0)
    for distance in range(1, REACH + 1):
        any_place |= places.first[features[np.uint64(word), distance]]
    return any_place != 0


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
) -> int:
    count = 0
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
                count -= 1
                length += 1
                partner += 1
                worth += 1
            elif _has_place(source.features, word, places):
                partner, worth = _best_place(source, target, pair, word, places, stamps)
                length = int64(worth >= needed)
            else:
                length = 0
            if length:
                offers.words[count] = word
                offers.partners[count] = partner
                offers.lengths[count] = length
                offers.worths[count] = worth + 1
                count += 1
    return count
