"""Each pair's own vocabulary, and the weights of its words.

A term is one distinct word of one pair. Terms are numbered through the batch, in the order that they first
appear, so that anything about a word can be kept in a plain array.
"""

import math
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Hashes, Indices, Ints
from opt_prep.base.bits import ZERO
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import Words

# The rarity of a word that stands in fewer sentences than this, on both sides, is computed once for a pair.
_FEW = 8
# The table of a source that meets known documents has room for so many more words.
_SPARE_WORDS = 512
# `1 + ln(count)` for small counts, and 0 for none.
_LOG_COUNTS = np.concatenate([[0.0], 1 + np.log(np.arange(1, 256))])


class SideTerms(NamedTuple):
    """The terms of one side of a batch.

    Pair p has the sentences `bounds[p]:bounds[p + 1]`, and sentence s has the distinct terms
    `terms[term_bounds[s]:term_bounds[s + 1]]`.
    """

    bounds: Ints
    term_bounds: Ints
    terms: Indices
    # For each sentence, a hash of its set of words: the sum of their ids.
    signatures: Hashes
    # For each term, the number of this side's sentences that hold it.
    spread: Indices
    # For each term, how often it stands on this side.
    counts: Indices


class Terms(NamedTuple):
    """Pair p has the terms `bounds[p]:bounds[p + 1]`. Term 0 belongs to no pair."""

    source: SideTerms
    target: SideTerms
    bounds: Ints
    word_ids: Hashes

    def side(self, index: int) -> SideTerms:
        return self.target if index else self.source


class DocumentTerms(NamedTuple):
    """Like `Terms`, for documents that are in no pair yet. Document d has `bounds[d]:bounds[d + 1]`."""

    side: SideTerms
    bounds: Ints
    word_ids: Hashes


class _Scratch(NamedTuple):
    table: Indices
    # The latest sentence of each term of one pair.
    last_seen: Indices


def index_terms(source: Scanned, target: Scanned) -> Terms:
    """Number the distinct words of each pair, and list those of each sentence."""
    room = len(source.words.ids) + len(target.words.ids) + 2
    terms = _empty_terms(source, target, room)
    word_counts = _word_counts(source) + _word_counts(target)
    _index_pairs(source.words, target.words, word_counts, _new_scratch(word_counts), terms)
    return _trimmed(terms)


def index_documents(documents: Scanned) -> DocumentTerms:
    """Number the distinct words of each document, once for all the pairs that it will be in."""
    room = len(documents.words.ids) + 2
    side = _empty_side(documents, room)
    bounds = np.ones(len(documents.offsets), np.int64)
    word_ids = np.zeros(room, np.uint64)
    word_counts = _word_counts(documents)
    terms = DocumentTerms(side, bounds, word_ids)
    _index_documents(documents.words, word_counts, _new_scratch(word_counts), terms)
    # These are kept for long, so the room that was not needed is given back.
    size = bounds[-1]
    side = side._replace(
        terms=side.terms[: side.term_bounds[-1]].copy(),
        spread=side.spread[:size].copy(),
        counts=side.counts[:size].copy(),
    )
    return DocumentTerms(side, bounds, word_ids[:size].copy())


def index_against(source: Scanned, target: Scanned, known: DocumentTerms, documents: Ints) -> Terms:
    """Return what `index_terms` does, where the targets are these documents of `known`.

    It takes one step for each distinct word of a target, in a table of only the source's words.
    """
    target_terms = np.diff(known.bounds)[documents]
    room = len(source.words.ids) + int(target_terms.sum()) + 2
    terms = _empty_terms(source, target, room)
    # Nearly all look-ups fail, and do so at once in a table that is nearly empty.
    scratch = _new_scratch(_word_counts(source) + _SPARE_WORDS)
    renumbering = np.empty(target_terms.max(), np.uint32)
    word_counts = _word_counts(source) + target_terms
    _index_against(source.words, known, documents, word_counts, scratch, renumbering, terms)
    return _trimmed(terms)


def rarity_weights(terms: Terms) -> Floats:
    """Weigh each term by how rare it is in its pair.

    A word in a of the M source sentences and b of the N target sentences has the rarity
    `ln(1 + (M/a + N/b) / 2)`. Its weight is the square of that rarity over the pair's mean rarity.
    On a side that lacks the word, it counts as standing in one sentence.
    """
    weights = np.zeros(terms.bounds[-1])
    _fill_rarities(terms, np.empty(_FEW * _FEW), weights)
    return weights


def sentence_weights(side: SideTerms, weights: Floats) -> Floats:
    """Return the sum of the weights of each sentence's terms."""
    totals = np.empty(len(side.term_bounds) - 1)
    _sum_by_sentence(side, weights, totals)
    return totals


def document_cosines(terms: Terms) -> Floats:
    """Return, for each pair, the cosine between the two documents' vectors of `1 + ln(count)`."""
    cosines = np.empty(len(terms.bounds) - 1)
    _fill_cosines(terms, cosines)
    return cosines


@inlined
def find_or_add(
    word: np.uint64, table: Indices, word_ids: Hashes, first: int, size: int
) -> tuple[np.uint32, int]:
    """Look a word up in a hash table of terms, and add it if it is new. Return its term and the new `size`.

    `size` is the number of terms so far. A slot with a term below `first` is an earlier pair's, and so free.
    """
    mask = np.uint64(len(table) - 1)
    slot = word & mask
    # Whether a word is new cannot be predicted, so no branch may depend on it. A free slot counts as holding
    # the next term, which already has this word.
    next_term = np.uint32(size)
    word_ids[next_term] = word
    while True:
        term = next_term if table[slot] < first else table[slot]
        if word_ids[term] == word:
            table[slot] = term
            return term, size + (term == next_term)
        slot = (slot + np.uint64(1)) & mask


def new_table(word_counts: Ints) -> Indices:
    """Return a hash table for the most of these words. Fewer take its start, which stays in the cache."""
    return np.zeros(slots_for(int(word_counts.max())), np.uint32)


@inlined
def slots_for(words: int) -> int:
    """Return the size of a hash table that these words fill to at most a quarter."""
    slots = 4
    while slots < 4 * words:
        slots *= 2
    return slots


def _word_counts(side: Scanned) -> Ints:
    return np.diff(side.words.bounds[side.sentences.bounds])


def _new_scratch(word_counts: Ints) -> _Scratch:
    return _Scratch(new_table(word_counts), np.empty(word_counts.max(), np.uint32))


def _trimmed(terms: Terms) -> Terms:
    """Cut off the room that no term has taken, which holds no valid numbers."""
    size = terms.bounds[-1]
    source, target = (
        side._replace(spread=side.spread[:size], counts=side.counts[:size])
        for side in (terms.source, terms.target)
    )
    return Terms(source, target, terms.bounds, terms.word_ids[:size])


def _empty_terms(source: Scanned, target: Scanned, room: int) -> Terms:
    terms = Terms(
        source=_empty_side(source, room),
        target=_empty_side(target, room),
        bounds=np.ones(len(source.offsets), np.int64),
        word_ids=np.empty(room, np.uint64),
    )
    terms.word_ids[0] = 0
    return terms


def _empty_side(side: Scanned, room: int) -> SideTerms:
    """Most of the room is never used, so the kernels clear it as they go."""
    empty = SideTerms(
        bounds=side.sentences.bounds,
        term_bounds=np.zeros(len(side.words.bounds), np.int64),
        terms=np.empty(len(side.words.ids) + 1, np.uint32),
        signatures=np.empty(len(side.words.bounds) - 1, np.uint64),
        spread=np.empty(room, np.uint32),
        counts=np.empty(room, np.uint32),
    )
    empty.spread[0] = 0
    empty.counts[0] = 0
    return empty


@step
def _clear(side: SideTerms, first: int, count: int) -> None:
    side.spread[first : first + count] = 0
    side.counts[first : first + count] = 0


@step
def _index_side(
    words: Words, pair: int, scratch: _Scratch, word_ids: Hashes, first: int, size: int, side: SideTerms
) -> int:
    """Index one document, and return the new `size`."""
    last_seen = scratch.last_seen
    last_seen[:] = 0
    for sentence in range(side.bounds[pair], side.bounds[pair + 1]):
        kept = np.uint64(side.term_bounds[sentence])
        sentence_mark = np.uint32(sentence + 1)
        signature = ZERO
        for word in words.ids[words.bounds[sentence] : words.bounds[sentence + 1]]:
            term, size = find_or_add(word, scratch.table, word_ids, first, size)
            term_in_pair = np.uint32(term - first)
            is_new_in_sentence = np.uint32(last_seen[term_in_pair] != sentence_mark)
            last_seen[term_in_pair] = sentence_mark
            side.counts[term] += np.uint32(1)
            side.spread[term] += is_new_in_sentence
            side.terms[kept] = term
            kept += is_new_in_sentence
            signature += word * is_new_in_sentence
        side.term_bounds[sentence + 1] = kept
        side.signatures[sentence] = signature
    return size


@inlined
def _part_of_scratch(scratch: _Scratch, words: int) -> _Scratch:
    return _Scratch(scratch.table[: slots_for(words)], scratch.last_seen[:words])


@kernel
def _index_pairs(
    source: Words, target: Words, word_counts: Ints, all_scratch: _Scratch, terms: Terms
) -> None:
    for pair, words in enumerate(word_counts):
        first = terms.bounds[pair]
        scratch = _part_of_scratch(all_scratch, words)
        _clear(terms.source, first, words)
        _clear(terms.target, first, words)
        size = _index_side(source, pair, scratch, terms.word_ids, first, first, terms.source)
        size = _index_side(target, pair, scratch, terms.word_ids, first, size, terms.target)
        terms.bounds[pair + 1] = size


@kernel
def _index_documents(words: Words, word_counts: Ints, all_scratch: _Scratch, terms: DocumentTerms) -> None:
    for document, count in enumerate(word_counts):
        first = terms.bounds[document]
        scratch = _part_of_scratch(all_scratch, count)
        _clear(terms.side, first, count)
        size = _index_side(words, document, scratch, terms.word_ids, first, first, terms.side)
        terms.bounds[document + 1] = size


@step
def _merge_vocabulary(
    known: DocumentTerms,
    document: int,
    table: Indices,
    first: int,
    size: int,
    renumbering: Indices,
    terms: Terms,
) -> int:
    """Give a known document's words the terms of its pair, and return the new `size`.

    The table holds the source's terms, from `first` on. The new numbers are listed in `renumbering`.
    """
    mask = np.uint64(len(table) - 1)
    start = np.uint64(known.bounds[document])
    for old_term in range(start, np.uint64(known.bounds[document + 1])):
        word = known.word_ids[old_term]
        slot = word & mask
        while table[slot] >= first and terms.word_ids[table[slot]] != word:
            slot = (slot + np.uint64(1)) & mask
        is_new = table[slot] < first
        term = np.uint32(size if is_new else table[slot])
        size += is_new
        terms.word_ids[term] = word
        terms.target.spread[term] = known.side.spread[old_term]
        terms.target.counts[term] = known.side.counts[old_term]
        renumbering[old_term - start] = term
    return size


@step
def _renumber(known: DocumentTerms, document: int, renumbering: Indices, pair: int, side: SideTerms) -> None:
    """List the terms of a known document's sentences by their numbers in the pair."""
    old_bounds = known.side.term_bounds[known.side.bounds[document] : known.side.bounds[document + 1] + 1]
    new_bounds = side.term_bounds[side.bounds[pair] :]
    old_signatures = known.side.signatures[known.side.bounds[document] :]
    new_signatures = side.signatures[side.bounds[pair] :]
    shift = new_bounds[0] - old_bounds[0]
    for sentence in range(1, len(old_bounds)):
        new_bounds[sentence] = old_bounds[sentence] + shift
        new_signatures[sentence - 1] = old_signatures[sentence - 1]
    old_terms = known.side.terms[old_bounds[0] : old_bounds[-1]]
    new_terms = side.terms[new_bounds[0] :]
    first = np.uint32(known.bounds[document])
    for place in range(len(old_terms)):
        new_terms[place] = renumbering[old_terms[place] - first]


@kernel
def _index_against(
    source: Words,
    known: DocumentTerms,
    documents: Ints,
    word_counts: Ints,
    scratch: _Scratch,
    renumbering: Indices,
    terms: Terms,
) -> None:
    table = scratch.table
    for pair, document in enumerate(documents):
        first = terms.bounds[pair]
        _clear(terms.source, first, word_counts[pair])
        _clear(terms.target, first, word_counts[pair])
        size = _index_side(source, pair, scratch, terms.word_ids, first, first, terms.source)
        terms.bounds[pair + 1] = _merge_vocabulary(known, document, table, first, size, renumbering, terms)
        _renumber(known, document, renumbering, pair, terms.target)


@inlined
def _rarity(height: int, width: int, in_source: int, in_target: int) -> float:
    return math.log(1.0 + (height / max(in_source, 1) + width / max(in_target, 1)) / 2.0)


@kernel
def _fill_rarities(terms: Terms, rarity_cache: Floats, weights: Floats) -> None:
    source = terms.source
    target = terms.target
    for pair in range(len(terms.bounds) - 1):
        first = np.uint64(terms.bounds[pair])
        last = np.uint64(terms.bounds[pair + 1])
        height = source.bounds[pair + 1] - source.bounds[pair]
        width = target.bounds[pair + 1] - target.bounds[pair]
        rarity_cache[:] = 0.0
        total = 0.0
        for term in range(first, last):
            # Nearly all words stand in few sentences, so their logarithms repeat.
            in_source = max(source.spread[term], 1)
            in_target = max(target.spread[term], 1)
            slot = in_source * _FEW + in_target if max(in_source, in_target) < _FEW else 0
            if slot == 0 or rarity_cache[slot] == 0.0:
                rarity_cache[slot] = _rarity(height, width, in_source, in_target)
            weights[term] = rarity_cache[slot]
            total += rarity_cache[slot]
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
        product = 0.0
        source_square = 0.0
        target_square = 0.0
        for term in range(np.uint64(terms.bounds[pair]), np.uint64(terms.bounds[pair + 1])):
            source = _log_count(terms.source.counts[term])
            target = _log_count(terms.target.counts[term])
            product += source * target
            source_square += source * source
            target_square += target * target
        cosines[pair] = product / math.sqrt(source_square * target_square) if product else 0.0
