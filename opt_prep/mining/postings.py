"""What the index knows of a document: its features, and the patterns of its sentences.

A feature is a pair of neighbouring stems, or a phrase. Stems follow the document's language, and so miss a
copy in a document of another one. A phrase is a few words as they are written, and is the same anywhere.

A posting is one number. From the top: 40 bits of a feature's hash, 12 for the document within its segment,
and 12 for the block of words where the feature first stands there.
"""

import numpy as np

from opt_prep.core.arrays import Flags, Hashes, Ints
from opt_prep.jit.bits import ZERO, mix
from opt_prep.jit.decorators import kernel, step
from opt_prep.text.scanned import Scanned
from opt_prep.text.wording import Wording, chained

DOCUMENT_BITS = BLOCK_BITS = 12
PLACE_BITS = DOCUMENT_BITS + BLOCK_BITS
_BLOCK_WORDS, _LAST_BLOCK = 32, (1 << BLOCK_BITS) - 1
_HASH = np.uint64(2**64 - 2**PLACE_BITS)
# The words of a phrase. Its hash decides whether it is among the one in so many that are kept.
_PHRASE_WORDS = 4
_PHRASE_SAMPLING = np.uint64(4)


def word_pair_postings(scanned: Scanned) -> Hashes:
    """Sorted. The order of a pair's two words does not matter."""
    postings = np.empty(len(scanned.words.ids), np.uint64)
    count = _list_word_pairs(scanned.words.ids, scanned.words.bounds[scanned.sentences.bounds], postings)
    return _first_in_each_document(postings[:count])


def phrase_postings(scanned: Scanned, wording: Wording, chosen: Flags) -> Hashes:
    """Sorted. Those of the chosen sentences, whose blocks are counted in stems, as those of the pairs are."""
    postings = np.empty(wording.bounds[-1], np.uint64)
    count = _list_phrases(
        wording.tokens.keys, wording.bounds, scanned.words.bounds, scanned.sentences.bounds, chosen, postings
    )
    return _first_in_each_document(postings[:count])


def pattern_postings(patterns: Hashes, documents: Ints, sizes: Ints) -> Hashes:
    """Sorted. Takes each sentence's pattern, document and bytes, which stand in place of its block."""
    postings = patterns & _HASH | (documents << BLOCK_BITS | sizes.clip(0, _LAST_BLOCK)).astype(np.uint64)
    return _first_in_each_document(postings[patterns != 0])


def features_of(postings: Hashes) -> Hashes:
    return postings >> np.uint64(PLACE_BITS)


def features_of_sums(sums: Hashes) -> Hashes:
    """The features of pairs of stems, each given as the sum of its two ids."""
    hashes = np.empty_like(sums)
    _mix_all(sums, hashes)
    return features_of(hashes)


def documents_of(places: Ints) -> Ints:
    return places >> BLOCK_BITS


def sizes_of(places: Ints) -> Ints:
    """Of the sentences of patterns. In index format 1 all count the same."""
    return np.maximum(places & _LAST_BLOCK, 1)


def renumbered(postings: Hashes, documents: Ints) -> Hashes:
    """With `documents[d]` in place of each document d."""
    own = documents_of(places_of(postings))
    return postings ^ ((own ^ documents[own]) << BLOCK_BITS).astype(np.uint64)


def places_of(postings: Hashes, first_document: int = 0) -> Ints:
    """Document and block in one number, with the documents counted from this one."""
    return (postings & ~_HASH).view(np.int64) + (first_document << BLOCK_BITS)


def _first_in_each_document(postings: Hashes) -> Hashes:
    postings.sort()
    owners, firsts = postings >> np.uint64(BLOCK_BITS), np.ones(len(postings), np.bool_)
    np.not_equal(owners[1:], owners[:-1], out=firsts[1:])
    return postings[firsts]


@kernel
def _list_word_pairs(words: Hashes, bounds: Ints, postings: Hashes) -> int:
    count = 0
    for document in range(len(bounds) - 1):
        for word in range(bounds[document], bounds[document + 1] - 1):
            # The blocks of a very long document start again from 0, which only blurs where a match is.
            block = (word - bounds[document]) // _BLOCK_WORDS % (1 << BLOCK_BITS)
            postings[count] = mix(words[word] + words[word + 1]) & _HASH | np.uint64(
                document << BLOCK_BITS | block
            )
            count += 1
    return count


@step
def _phrase_hash(tokens: Hashes, first: int) -> np.uint64:
    state = ZERO
    for token in range(first, first + _PHRASE_WORDS):
        state = chained(state, tokens[token])
    return state


@kernel
def _list_phrases(
    tokens: Hashes, token_bounds: Ints, stem_bounds: Ints, documents: Ints, chosen: Flags, postings: Hashes
) -> int:
    count = 0
    for document in range(len(documents) - 1):
        for sentence in range(documents[document], documents[document + 1]):
            if not chosen[sentence]:
                continue
            length = token_bounds[sentence + 1] - token_bounds[sentence]
            stems = stem_bounds[sentence + 1] - stem_bounds[sentence]
            stems_before = stem_bounds[sentence] - stem_bounds[documents[document]]
            for place in range(length - _PHRASE_WORDS + 1):
                phrase = _phrase_hash(tokens, token_bounds[sentence] + place)
                if phrase % _PHRASE_SAMPLING == ZERO:
                    block = (stems_before + place * stems // length) // _BLOCK_WORDS % (1 << BLOCK_BITS)
                    postings[count] = phrase & _HASH | np.uint64(document << BLOCK_BITS | block)
                    count += 1
    return count


@kernel
def _mix_all(numbers: Hashes, mixed: Hashes) -> None:
    for index in range(len(numbers)):
        mixed[index] = mix(numbers[index])
