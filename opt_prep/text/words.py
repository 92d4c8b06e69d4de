"""The compiled word scanner: sentences to word ids.

A word is a run of letters and digits; in scripts without spaces, two neighbouring characters. Its id is a
hash of its folded stem, so it is the same in every batch, thread and process.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.core.bits import BLOCK, ONE, ZERO, bytes_between, hash_bytes, low_bits, mix
from opt_prep.core.compiled import inlined, kernel, step
from opt_prep.core.intrinsics import call_stemmer, load_eight, lowest_bit
from opt_prep.text.characters import MARK, UNSPACED
from opt_prep.text.folding import Spelling, compose, fold, new_spelling, search, spell, word_key
from opt_prep.text.language import Language
from opt_prep.text.stemming import StemmerCalls
from opt_prep.text.utf8 import decode, kind_at, previous

# Set in the id of a stem of one or two bytes.
TINY = np.uint64(1 << 63)
# Set in the memo for a word such as "t", which is dropped from "don't" and kept on its own.
_LEFTOVER = np.uint64(1 << 62)
_MEMO_SLOTS = 1 << 19
# Setting this bit lowers an ASCII letter and leaves a digit as it is.
_LOWER_CASE = np.uint64(0x2020202020202020)


class Words(NamedTuple):
    """Sentence i has the words `ids[bounds[i]:bounds[i + 1]]`."""

    ids: Hashes
    bounds: Ints


class _Limits(NamedTuple):
    """The bytes of one sentence."""

    start: int
    end: int


class Lexicon(NamedTuple):
    """One thread's way from a spelling to an id. A stop word's id is 0.

    `memo` holds a (key, id) in each slot and a newcomer overwrites it, so it never grows.
    """

    language: Language
    drop_stop_words: bool
    stemmer: StemmerCalls
    memo: Hashes
    spelling: Spelling


def new_lexicon(
    language: Language, drop_stop_words: bool, stemmer: StemmerCalls, memo_slots: int = _MEMO_SLOTS
) -> Lexicon:
    """`memo_slots` is a power of two."""
    return Lexicon(language, drop_stop_words, stemmer, np.zeros((memo_slots, 2), np.uint64), new_spelling())


def scan_words(data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon) -> Words:
    # A word takes two bytes with its separator. Pages that are never written cost nothing.
    room = int((ends - starts).sum()) // 2 + len(starts) + 1
    ids, bounds = np.empty(room, np.uint64), np.zeros(len(starts) + 1, np.int64)
    _scan_sentences(data, starts, ends, lexicon, ids, bounds)
    return Words(ids[: bounds[-1]], bounds)


@step
def _identify(data: Bytes, start: int, end: int, key: np.uint64, lexicon: Lexicon) -> np.uint64:
    """The id of a word that is not in the memo."""
    language, spelling, calls = lexicon.language, lexicon.spelling, lexicon.stemmer
    if lexicon.drop_stop_words and search(language.stop_words, key) >= 0:
        return ZERO
    count = fold(data, start, end, language.characters, spelling.points)
    size = spell(spelling, compose(spelling.points, count, language.characters))
    if calls.stem:
        stem, length = call_stemmer(calls.stem, calls.length, calls.state, spelling.letters, size)
        if 0 < length <= len(spelling.letters):
            size = length
            for index in range(length):
                spelling.letters[index] = stem[index]
    word = hash_bytes(spelling.letters, 0, size) & ~(TINY | _LEFTOVER)
    leftover = lexicon.drop_stop_words and search(language.leftovers, key) >= 0
    return word | (TINY if size <= 2 else ZERO) | (_LEFTOVER if leftover else ZERO)


@step
def _is_apostrophe(data: Bytes, position: int) -> bool:
    point = decode(data, position)[0]
    return point == 0x27 or point == 0x2018 or point == 0x2019 or point == 0x2BC


@inlined
def _emit(
    data: Bytes,
    sentence: _Limits,
    start: int,
    end: int,
    key: np.uint64,
    lexicon: Lexicon,
    ids: Hashes,
    count: int,
) -> int:
    """Append a word unless it is a stop word, and return the new count."""
    memo, slot = lexicon.memo, key & np.uint64(len(lexicon.memo) - 1)
    if memo[slot, 0] != key:
        memo[slot, 1] = _identify(data, start, end, key, lexicon)
        memo[slot, 0] = key
    word = memo[slot, 1]
    if word & _LEFTOVER:
        after_one = start > sentence.start and _is_apostrophe(data, previous(data, start))
        word = ZERO if after_one or (end < sentence.end and _is_apostrophe(data, end)) else word ^ _LEFTOVER
    # No branch: whether the next word is a stop word cannot be predicted.
    ids[np.uint64(count)] = word
    return count + (word != ZERO)


@step
def _emit_folded(
    data: Bytes, sentence: _Limits, start: int, end: int, lexicon: Lexicon, ids: Hashes, count: int
) -> int:
    key = word_key(data, start, end, lexicon.language.characters, lexicon.spelling)
    return _emit(data, sentence, start, end, key, lexicon, ids, count)


@inlined
def _short_ascii_key(data: Bytes, start: int, size: int) -> np.uint64:
    """`word_key` for up to 16 ASCII letters and digits, from two loads."""
    head = (load_eight(data, start) | _LOWER_CASE) & low_bits(8 * size)
    tail = (load_eight(data, start + 8) | _LOWER_CASE) & low_bits(8 * size - 64)
    return mix(mix(tail) ^ head)


@inlined
def _scan_ascii(
    data: Bytes, sentence: _Limits, position: int, lexicon: Lexicon, ids: Hashes, count: int
) -> tuple[int, int]:
    """Take the short ASCII words among the next 64 bytes. Returns the position reached, and the count."""
    inside = low_bits(sentence.end - position)
    wide = bytes_between(data, position, 0x80, 0xFF) & inside
    letters = bytes_between(data, position, 97, 122) | bytes_between(data, position, 65, 90)
    letters = (letters | bytes_between(data, position, 48, 57)) & inside
    plain = lowest_bit(wide)
    firsts = letters & ~(letters << ONE)
    afters = ~letters & (letters << ONE) & low_bits(plain)
    while afters:
        first, after = position + lowest_bit(firsts), position + lowest_bit(afters)
        if after - first > 16:
            break
        count = _emit(
            data, sentence, first, after, _short_ascii_key(data, first, after - first), lexicon, ids, count
        )
        firsts &= firsts - ONE
        afters &= afters - ONE
    return position + min(lowest_bit(firsts), plain), count


@step
def _skip_marks(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != MARK:
            break
        position = after
    return position


@step
def word_end(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Where a run of letters, digits and their marks ends, in a script with spaces."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind < MARK or kind == UNSPACED:
            break
        position = after
    return position


@step
def next_word(data: Bytes, position: int, end: int, kinds: Bytes, paired: bool) -> tuple[int, int, bool]:
    """Read from one character: (the end of the word that starts there, where to go on, `paired` there).

    `paired` says that the character has been the second half of a bigram. No word starts when the
    returned end is `position`.
    """
    kind, after = kind_at(data, position, kinds)
    if kind <= MARK:
        return position, after, False
    if kind != UNSPACED:
        after = word_end(data, after, end, kinds)
        return after, after, False
    second = _skip_marks(data, after, end, kinds)
    if second < end:
        kind, after = kind_at(data, second, kinds)
        if kind == UNSPACED:
            return _skip_marks(data, after, end, kinds), second, True
    return (position if paired else second), second, False


@kernel
def _scan_sentences(
    data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon, ids: Hashes, bounds: Ints
) -> None:
    count = 0
    # The ASCII path loads a block and one word beyond it, and takes I for the capital of i.
    last_block = -1 if lexicon.language.dotless_i else len(data) - BLOCK - 16
    for sentence in range(len(starts)):
        position, end, paired = starts[sentence], ends[sentence], False
        limits = _Limits(position, end)
        while position < end:
            reached = position
            if position <= last_block and data[position] < 0x80:
                reached, count = _scan_ascii(data, limits, position, lexicon, ids, count)
            if reached == position:
                after, reached, paired = next_word(
                    data, position, end, lexicon.language.characters.kinds, paired
                )
                if after > position:
                    count = _emit_folded(data, limits, position, after, lexicon, ids, count)
            position = reached
        bounds[sentence + 1] = count
