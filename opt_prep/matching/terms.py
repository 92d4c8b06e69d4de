"""Each pair's own vocabulary: its distinct words, numbered in the order that they first appear."""

import math
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Floats, Hashes, Indices, Int32s, Ints
from opt_prep.base.bits import mix
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import MARK, UNSPACED, Characters, fold, kind_at, new_spelling
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import TINY, Words


class SideTerms(NamedTuple):
    """`bounds` gives each pair's sentences, and `term_bounds` each sentence's distinct `terms`."""

    bounds: Ints
    term_bounds: Ints
    terms: Indices
    # By term: in how many of this side's sentences it stands, and how often in all.
    spread: Indices
    counts: Indices


class Terms(NamedTuple):
    """Pair p has the terms `bounds[p]:bounds[p + 1]`. Term 0 belongs to no pair."""

    source: SideTerms
    target: SideTerms
    bounds: Ints
    word_ids: Hashes

    def side(self, index: int) -> SideTerms:
        return self.target if index else self.source


def index_terms(source: Scanned, target: Scanned) -> Terms:
    room = len(source.words.ids) + len(target.words.ids) + 2
    sides = [
        SideTerms(
            side.sentences.bounds,
            np.zeros(len(side.words.bounds), np.int64),
            np.empty(len(side.words.ids) + 1, np.uint32),
            np.zeros(room, np.uint32),
            np.zeros(room, np.uint32),
        )
        for side in (source, target)
    ]
    terms = Terms(sides[0], sides[1], np.ones(len(source.offsets), np.int64), np.empty(room, np.uint64))
    words = sum(np.diff(side.words.bounds[side.sentences.bounds]) for side in (source, target))
    table = np.zeros(4 << int(np.max(words)).bit_length(), np.uint32)
    terms.word_ids[0] = 0
    _index_pairs(source.words, target.words, table, np.zeros(room, np.uint32), terms)
    return terms._replace(word_ids=terms.word_ids[: terms.bounds[-1]])


@inlined
def find_or_add(
    word: np.uint64, table: Indices, word_ids: Hashes, first: int, size: int
) -> tuple[np.uint32, int]:
    """A word's term and the new number of terms. Entries below `first` are stale, and so free."""
    mask = np.uint64(len(table) - 1)
    slot = word & mask
    while (table[slot] >= first) & (word_ids[table[slot]] != word):
        slot = (slot + np.uint64(1)) & mask
    # No branch: whether a word is new cannot be predicted.
    new = table[slot] < first
    term = np.uint32(size if new else table[slot])
    table[slot] = term
    word_ids[term] = word
    return term, size + new


@step
def _index_side(
    words: Words,
    pair: int,
    table: Indices,
    word_ids: Hashes,
    last_seen: Indices,
    first: int,
    size: int,
    side: SideTerms,
) -> int:
    for sentence in range(side.bounds[pair], side.bounds[pair + 1]):
        kept, stamp = np.uint64(side.term_bounds[sentence]), np.uint32(sentence + 1)
        for word in words.ids[words.bounds[sentence] : words.bounds[sentence + 1]]:
            term, size = find_or_add(word, table, word_ids, first, size)
            fresh = np.uint32(last_seen[term] != stamp)
            last_seen[term] = stamp
            side.counts[term] += np.uint32(1)
            side.spread[term] += fresh
            side.terms[kept] = term
            kept += fresh
        side.term_bounds[sentence + 1] = kept
    return size


@kernel
def _index_pairs(source: Words, target: Words, table: Indices, last_seen: Indices, terms: Terms) -> None:
    for pair in range(len(terms.bounds) - 1):
        first = terms.bounds[pair]
        size = _index_side(source, pair, table, terms.word_ids, last_seen, first, first, terms.source)
        last_seen[first:size] = 0
        size = _index_side(target, pair, table, terms.word_ids, last_seen, first, size, terms.target)
        terms.bounds[pair + 1] = size


# What is summed over a pair's terms: their weights, and its whole-document cosine.

_FEW = 8
_LOG_COUNTS = np.concatenate([[0.0], 1 + np.log(np.arange(1, 256))])


def rarity_weights(terms: Terms) -> Floats:
    """For a word in a of M and b of N sentences: `ln(1 + (M/a + N/b) / 2)`, over the pair's mean, squared.

    On a side that lacks the word, it counts as standing in one sentence.
    """
    weights = np.zeros(terms.bounds[-1])
    _fill_rarities(terms, np.empty(_FEW * _FEW), weights)
    return weights


def sentence_weights(side: SideTerms, weights: Floats) -> Floats:
    totals = np.empty(len(side.term_bounds) - 1)
    _sum_by_sentence(side, weights, totals)
    return totals


def document_cosines(terms: Terms) -> Floats:
    """The cosine between the two documents' vectors of `1 + ln(count)`."""
    cosines = np.empty(len(terms.bounds) - 1)
    _fill_cosines(terms, cosines)
    return cosines


@inlined
def _rarity(height: int, width: int, in_source: int, in_target: int) -> float:
    return math.log(1.0 + (height / max(in_source, 1) + width / max(in_target, 1)) / 2.0)


@kernel
def _fill_rarities(terms: Terms, known: Floats, weights: Floats) -> None:
    source, target = terms.source, terms.target
    for pair in range(len(terms.bounds) - 1):
        first, last = np.uint64(terms.bounds[pair]), np.uint64(terms.bounds[pair + 1])
        height, width = (
            source.bounds[pair + 1] - source.bounds[pair],
            target.bounds[pair + 1] - target.bounds[pair],
        )
        known[:] = 0.0
        total = 0.0
        for term in range(first, last):
            # Nearly all words stand in few sentences, so their logarithms repeat.
            in_source, in_target = max(source.spread[term], 1), max(target.spread[term], 1)
            slot = in_source * _FEW + in_target if max(in_source, in_target) < _FEW else 0
            if slot == 0 or known[slot] == 0.0:
                known[slot] = _rarity(height, width, in_source, in_target)
            weights[term] = known[slot]
            total += known[slot]
        scale = (last - first) / total
        for term in range(first, last):
            weights[term] = (weights[term] * scale) * (weights[term] * scale)


@kernel
def _sum_by_sentence(side: SideTerms, weights: Floats, totals: Floats) -> None:
    for sentence in range(len(totals)):
        total = 0.0
        for term in side.terms[side.term_bounds[sentence] : side.term_bounds[sentence + 1]]:
            total += weights[term]
        totals[sentence] = total


@inlined
def _log_count(count: int) -> float:
    return _LOG_COUNTS[count] if count < len(_LOG_COUNTS) else 1.0 + math.log(count)


@kernel
def _fill_cosines(terms: Terms, cosines: Floats) -> None:
    for pair in range(len(cosines)):
        product = source_square = target_square = 0.0
        for term in range(np.uint64(terms.bounds[pair]), np.uint64(terms.bounds[pair + 1])):
            source, target = _log_count(terms.source.counts[term]), _log_count(terms.target.counts[term])
            product += source * target
            source_square += source * source
            target_square += target * target
        cosines[pair] = product / math.sqrt(source_square * target_square) if product else 0.0


# Sentences as overlapping runs of four letters, which survive inflection and compounding.

# The last four letters share one number.
_LETTER_BITS = np.uint64(16)
_BLANK = 32


def scan_grams(data: Bytes, starts: Ints, ends: Ints, characters: Characters) -> Words:
    """Letters are folded, and one blank parts two words. A Chinese character counts as two letters."""
    grams = Words(np.empty(int((ends - starts + 1).sum()), np.uint64), np.zeros(len(starts) + 1, np.int64))
    _scan_sentences(data, starts, ends, characters, new_spelling().points, grams)
    return Words(grams.ids[: grams.bounds[-1]], grams.bounds)


@inlined
def _push(window: np.uint64, point: int) -> np.uint64:
    return window << _LETTER_BITS | np.uint64((point ^ point >> 16) & 0xFFFF)


@inlined
def _emit(window: np.uint64, ids: Hashes, count: int, always: bool) -> int:
    """Only a full window, unless the sentence has no other."""
    if always or window >> np.uint64(48):
        ids[count] = mix(window) & ~TINY
        return count + 1
    return count


@step
def _scan_sentence(
    data: Bytes, position: int, end: int, characters: Characters, points: Int32s, ids: Hashes, first: int
) -> int:
    window, in_word, count = np.uint64(_BLANK), False, first
    while position < end:
        kind, after = kind_at(data, position, characters.kinds)
        letters = fold(data, position, after, characters, points) if kind >= MARK else 0
        for point in points[:letters]:
            window = _push(_push(window, point) if kind == UNSPACED else window, point)
        if kind < MARK and in_word:
            window = _push(window, _BLANK)
        if letters or (kind < MARK and in_word):
            count, in_word = _emit(window, ids, count, False), letters > 0
        position = after
    if in_word:
        return _emit(_push(window, _BLANK), ids, count, True)
    return _emit(window, ids, count, True) if count == first and window != _BLANK else count


@kernel
def _scan_sentences(
    data: Bytes, starts: Ints, ends: Ints, characters: Characters, points: Int32s, grams: Words
) -> None:
    for sentence in range(len(starts)):
        grams.bounds[sentence + 1] = _scan_sentence(
            data, starts[sentence], ends[sentence], characters, points, grams.ids, grams.bounds[sentence]
        )
