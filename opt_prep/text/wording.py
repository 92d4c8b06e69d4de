"""Sentences as they are worded: all their words, and which of them may be a name or a number."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import ONE, ZERO, mix
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.text.characters import DIGIT, UPPER, Characters
from opt_prep.text.folding import Spelling, new_spelling, word_key
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences
from opt_prep.text.spans import kind_at
from opt_prep.text.token_blocks import Tokens, written_key
from opt_prep.text.words import split_tokens

# What a word may be. Names and numbers are what changes from one copy of a template to the next.
PLAIN, NAME, NUMBER = range(3)
# A sentence needs so many plain words to be known without its names, and without its first word.
_LEAST_PLAIN, _PLENTY_PLAIN = 3, 8


class Wording(NamedTuple):
    """Sentence i has the words `bounds[i]:bounds[i + 1]`."""

    tokens: Tokens
    sorts: Bytes
    bounds: Ints


def scan_wording(data: Bytes, sentences: Sentences, language: Language) -> Wording:
    tokens, bounds = split_tokens(data, sentences.starts, sentences.ends, language)
    wording = Wording(tokens, np.empty(bounds[-1], np.uint8), bounds)
    _describe_words(data, language.characters, new_spelling(), tokens, wording.sorts)
    return wording


def sentence_patterns(wording: Wording) -> Hashes:
    """For each sentence, a hash that stays the same when a name or a date changes. 0 for mere numbers."""
    patterns = np.empty(len(wording.bounds) - 1, np.uint64)
    _hash_sentences(wording.tokens.keys, wording.sorts, wording.bounds, patterns)
    return patterns


@inlined
def chained(state: np.uint64, key: np.uint64) -> np.uint64:
    return mix(mix(state + ONE) ^ key)


@kernel
def _describe_words(
    data: Bytes, characters: Characters, spelling: Spelling, tokens: Tokens, sorts: Bytes
) -> None:
    """Fold each key that is not folded yet, and say of which sort each word is."""
    for word in range(len(sorts)):
        start, end = tokens.starts[word], tokens.ends[word]
        if tokens.keys[word] == written_key(data, start, end):
            tokens.keys[word] = word_key(data, start, end, characters, spelling)
        kind = kind_at(data, start, characters.kinds)[0]
        has_digit = kind == DIGIT or 48 <= data[end - 1] <= 57
        sorts[word] = NUMBER if has_digit else NAME if kind == UPPER else PLAIN


@step
def _pattern(keys: Hashes, sorts: Bytes) -> np.uint64:
    plain = numbers = 0
    for sort in sorts:
        plain, numbers = plain + (sort == PLAIN), numbers + (sort == NUMBER)
    if numbers == len(sorts):
        return ZERO
    # The first word has a capital anyway.
    opener = sorts[0] == NAME and plain < _PLENTY_PLAIN
    names_vary, state, in_gap = plain + opener >= _LEAST_PLAIN, ZERO, False
    for word in range(len(keys)):
        varies = sorts[word] == NUMBER or (sorts[word] == NAME and names_vary and not (opener and word == 0))
        if not (varies and in_gap):
            state = chained(state, ZERO if varies else keys[word])
        in_gap = varies
    return state


@kernel
def _hash_sentences(keys: Hashes, sorts: Bytes, bounds: Ints, patterns: Hashes) -> None:
    for sentence in range(len(patterns)):
        first, last = bounds[sentence], bounds[sentence + 1]
        patterns[sentence] = _pattern(keys[first:last], sorts[first:last])
