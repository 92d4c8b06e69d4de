"""What two documents share, word by word: the word, and its pairs with the next two words."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Hashes, Indices, Ints
from opt_prep.jit.bits import mix
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.similarity.terms import find_or_add
from opt_prep.text.scanned import Scanned

# A pair of words lies at most so far apart. Their order does not matter.
REACH = 2
# What a pair counts for when one word stands between its two.
_SKIP_CREDIT = 0.4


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
    most = int(np.max(np.diff(sides[0].bounds) + np.diff(sides[1].bounds)))
    table = np.zeros(4 << most.bit_length(), np.uint32)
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
    features, end = side.features, side.bounds[pair + 1]
    for word in range(side.bounds[pair], end):
        features[word, 0] *= np.uint32(other_counts[features[word, 0]] > 0)
    for word in range(side.bounds[pair], end):
        own = features[word, 0]
        for distance in range(1, min(REACH + 1, end - word) if own else 0):
            other = features[word + distance, 0]
            if other and other != own:
                feature, size = find_or_add(mix(keys[own] + keys[other]), table, keys, first, size)
                features[word, distance] = feature
                side.counts[feature] += np.uint32(1)
    return size


@kernel
def _index_pairs(
    source_ids: Hashes,
    target_ids: Hashes,
    table: Indices,
    keys: Hashes,
    source: WordSequence,
    target: WordSequence,
) -> int:
    size = 1
    for pair in range(len(source.bounds) - 1):
        first = size
        size = _number_words(source_ids, pair, table, keys, first, size, source)
        size = _number_words(target_ids, pair, table, keys, first, size, target)
        # The words' entries are not needed again, so the table counts as empty.
        first = size
        size = _number_word_pairs(target.counts, pair, table, keys, first, size, source)
        size = _number_word_pairs(source.counts, pair, table, keys, first, size, target)
    return size
