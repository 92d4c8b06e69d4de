"""The compiled word scanner: sentences to word ids.

An id is a hash of the word's folded stem, so it is the same in every batch, thread and process.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import ONE, ZERO, hash_bytes
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.jit.intrinsics import call_stemmer, prefetch
from opt_prep.jit.utf8 import decode, previous
from opt_prep.text.folding import Spelling, compose, fold, new_spelling, spell
from opt_prep.text.language import Language
from opt_prep.text.stemming import StemmerCalls
from opt_prep.text.token_blocks import Tokens
from opt_prep.text.tokens import split_words
from opt_prep.text.vocabulary import ENDING, LEFTOVER, STOP_WORD, roles_of

# Set in the id of a stem of one or two bytes.
TINY = np.uint64(1 << 63)
# Set in the memo for a word such as "t", which is dropped from "don't" and kept on its own.
_LEFTOVER = np.uint64(1 << 62)
# About so many words are split before any is looked up, and the memo is asked for them so far ahead.
_GROUP, _ALL, _AHEAD = 512, 1 << 62, np.uint64(24)


class Words(NamedTuple):
    """Sentence i has the words `ids[bounds[i]:bounds[i + 1]]`."""

    ids: Hashes
    bounds: Ints


class Lexicon(NamedTuple):
    """One thread's way from a spelling to an id. A stop word's id is 0."""

    language: Language
    drop_stop_words: bool
    cut_endings: bool
    stemmer: StemmerCalls
    memo: Hashes
    spelling: Spelling


def new_memo(slots: int = 1 << 20) -> Hashes:
    """Ids by key, for one set of rules. `slots` is a power of two; a newcomer overwrites, so it never grows.

    Threads share it without a lock. A slot holds (key ^ id, id), so a half-written one matches no key.
    """
    return np.zeros((slots, 2), np.uint64)


def new_lexicon(
    language: Language, drop_stop_words: bool, stemmer: StemmerCalls, memo: Hashes, cut_endings: bool = False
) -> Lexicon:
    return Lexicon(language, drop_stop_words, cut_endings, stemmer, memo, new_spelling())


def scan_words(data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon) -> Words:
    return _scan(data, starts, ends, lexicon, _GROUP, True)[0]


def place_words(data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon) -> tuple[Words, Ints, Ints]:
    """As `scan_words`, with each word's byte start and end."""
    words, tokens = _scan(data, starts, ends, lexicon, _ALL, True)
    counted = np.flatnonzero(tokens.keys)
    return words, tokens.starts[counted], tokens.ends[counted]


def find_words(sentence: Bytes, lexicon: Lexicon) -> tuple[Ints, Ints, Hashes]:
    """The byte starts, byte ends and ids of one sentence's words."""
    words, starts, ends = place_words(sentence, np.zeros(1, np.int64), np.full(1, len(sentence)), lexicon)
    return starts, ends, words.ids


def split_tokens(data: Bytes, starts: Ints, ends: Ints, language: Language) -> tuple[Tokens, Ints]:
    """All words as they are written, and their bounds by sentence."""
    unused = new_lexicon(language, False, StemmerCalls(), new_memo(1))
    words, tokens = _scan(data, starts, ends, unused, _ALL, False)
    return tokens, words.bounds


def _scan(
    data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon, group: int, identify: bool
) -> tuple[Words, Tokens]:
    """The tokens are those of the last group. One kernel serves all callers, as it is slow to compile."""
    # A word takes two bytes with its separator. Pages that are never written cost nothing.
    most = (ends - starts) // 2 + 1
    room = min(most.sum(), most.max(initial=0) + group)
    tokens = Tokens(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.uint64))
    words = Words(np.empty(most.sum() * identify, np.uint64), np.zeros(len(starts) + 1, np.int64))
    found = _scan_sentences(data, starts, ends, lexicon, group, identify, tokens, words)
    return Words(words.ids[: words.bounds[-1]], words.bounds), Tokens._make(each[:found] for each in tokens)


@step
def _without_endings(letters: Bytes, size: int, language: Language) -> int:
    """Cut the longest ending until none is left, since Korean particles can follow each other."""
    position = 0
    while position < size:
        after = decode(letters, position)[1]
        if roles_of(language.known_words, hash_bytes(letters, position, size)) & ENDING:
            size, after = after, 0
        position = after
    return size


@step
def _identify(data: Bytes, start: int, end: int, lexicon: Lexicon) -> np.uint64:
    """The id of a word that is not in the memo."""
    language, spelling, calls = lexicon.language, lexicon.spelling, lexicon.stemmer
    count = fold(data, start, end, language.characters, spelling.points)
    key = hash_bytes(spelling.letters, 0, spell(spelling, count))
    roles = roles_of(language.known_words, key) if lexicon.drop_stop_words else 0
    if roles & STOP_WORD:
        return ZERO
    size = spell(spelling, compose(spelling.points, count, language.characters))
    if lexicon.cut_endings:
        size = _without_endings(spelling.letters, size, language)
    if calls.stem:
        stem, length = call_stemmer(calls.stem, calls.length, calls.state, spelling.letters, size)
        if 0 < length <= len(spelling.letters):
            size = length
            for index in range(length):
                spelling.letters[index] = stem[index]
    word = hash_bytes(spelling.letters, 0, size) & ~(TINY | _LEFTOVER)
    return word | (TINY if size <= 2 else ZERO) | (_LEFTOVER if roles & LEFTOVER else ZERO)


@step
def _is_apostrophe(data: Bytes, position: int) -> bool:
    point = decode(data, position)[0]
    return point == 0x27 or point == 0x2018 or point == 0x2019 or point == 0x2BC


@inlined
def _look_up_all(data: Bytes, tokens: Tokens, count: int, lexicon: Lexicon) -> None:
    """Replace each key by what the memo has for it."""
    memo, keys, mask = lexicon.memo, tokens.keys, np.uint64(len(lexicon.memo) - 1)
    for index in range(np.uint64(count)):
        # The memo is too large for the processor's cache.
        prefetch(memo, (keys[min(index + _AHEAD, np.uint64(count - 1))] & mask) << ONE)
        key = keys[index]
        word = memo[key & mask, 1]
        if memo[key & mask, 0] ^ word != key:
            word = _identify(data, tokens.starts[index], tokens.ends[index], lexicon)
            memo[key & mask, 0], memo[key & mask, 1] = key ^ word, word
        keys[index] = word


@step
def _beside_apostrophe(data: Bytes, start: int, end: int, sentence_start: int, sentence_end: int) -> bool:
    if start > sentence_start and _is_apostrophe(data, previous(data, start)):
        return True
    return end < sentence_end and _is_apostrophe(data, end)


@inlined
def _in_sentence(data: Bytes, start: int, end: int, tokens: Tokens, index: np.uint64) -> np.uint64:
    """The id of a token of the sentence `start:end`, once it has been looked up."""
    word = tokens.keys[index]
    if word & _LEFTOVER:
        dropped = _beside_apostrophe(data, tokens.starts[index], tokens.ends[index], start, end)
        return ZERO if dropped else word ^ _LEFTOVER
    return word


@kernel
def _scan_sentences(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    lexicon: Lexicon,
    group: int,
    identify: bool,
    tokens: Tokens,
    words: Words,
) -> int:
    first = found = 0
    while first < len(starts):
        # For now, `bounds` says where each sentence's tokens end.
        last, found = first, 0
        while last < len(starts) and found < group:
            found = split_words(data, starts[last], ends[last], lexicon.language, tokens, found)
            last += 1
            words.bounds[last] = found
        if identify:
            _look_up_all(data, tokens, found, lexicon)
            _keep_words(data, starts[first:last], ends[first:last], tokens, words.ids, words.bounds[first:])
        first = last
    return found


@inlined
def _keep_words(data: Bytes, starts: Ints, ends: Ints, tokens: Tokens, ids: Hashes, bounds: Ints) -> None:
    count, index = np.uint64(bounds[0]), ZERO
    for sentence in range(len(starts)):
        end = np.uint64(bounds[sentence + 1])
        while index < end:
            word = _in_sentence(data, starts[sentence], ends[sentence], tokens, index)
            ids[count] = tokens.keys[index] = word
            # No branch: whether the next word is a stop word cannot be predicted.
            count += np.uint64(word != ZERO)
            index += ONE
        bounds[sentence + 1] = int64(count)
