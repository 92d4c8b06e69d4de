"""Each pair's own vocabulary: its distinct words, numbered in the order that they first appear."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Hashes, Indices, Ints
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import Words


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
