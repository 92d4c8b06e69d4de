"""The compiled word scanner: sentences to word ids.

An id is a hash of the word's folded stem, so it is the same in every batch, thread and process.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.bits import (
    BLOCK,
    ONE,
    ZERO,
    call_stemmer,
    compare_block,
    decode,
    hash_bytes,
    load_eight,
    low_bits,
    lowest_bit,
    mix,
    prefetch,
    previous,
)
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import (
    MARK,
    OTHER,
    UNSPACED,
    Spelling,
    compose,
    fold,
    kind_at,
    new_spelling,
    spell,
)
from opt_prep.text.language import ENDING, LEFTOVER, STOP_WORD, Language, StemmerCalls, roles_of

# The quick ways to split words, which take many at a time. Each stops at what it cannot be sure of.

# In bytes: the longest words that have a quick key, and how far past a position these steps may load.
_LONGEST_ASCII, _LONGEST_WIDE = 16, 32
REACH = BLOCK + _LONGEST_WIDE
# Setting this bit lowers an ASCII letter and leaves a digit as it is.
LOWER_CASE = np.uint64(0x2020202020202020)
# `_MASKS[part, size]` has those of a word's first, second, third or fourth eight bytes that belong to it.
_MASKS = np.array(
    [[(1 << 8 * min(max(size - 8 * part, 0), 8)) - 1 for size in range(64)] for part in range(4)], np.uint64
)
# Sets the hash of a word as written apart from that of a folded spelling.
_AS_WRITTEN = np.uint64(0x452821E638D01377)


class Tokens(NamedTuple):
    """Scratch space for one sentence: each word's bytes, and a key.

    The key is the word's `word_key` where that is quick to find, and else its `written_key`.
    """

    starts: Ints
    ends: Ints
    keys: Hashes


@inlined
def add_token(tokens: Tokens, count: int, start: int, end: int, key: np.uint64) -> int:
    index = np.uint64(count)
    tokens.starts[index], tokens.ends[index], tokens.keys[index] = start, end, key
    return count + 1


@inlined
def written_key(data: Bytes, start: int, end: int) -> np.uint64:
    return hash_bytes(data, start, end) ^ _AS_WRITTEN


@inlined
def _part(data: Bytes, start: int, size: int, part: int, lowering: np.uint64) -> np.uint64:
    return (load_eight(data, start + 8 * part) | lowering) & _MASKS[np.uint64(part), np.uint64(size)]


@inlined
def _short_ascii_key(data: Bytes, start: int, size: int) -> np.uint64:
    """`word_key` without a loop."""
    return mix(mix(_part(data, start, size, 1, LOWER_CASE)) ^ _part(data, start, size, 0, LOWER_CASE))


@inlined
def _short_written_key(data: Bytes, start: int, size: int) -> np.uint64:
    """`written_key` without a loop."""
    key = mix(mix(_part(data, start, size, 3, ZERO)) ^ _part(data, start, size, 2, ZERO))
    key = mix(key ^ _part(data, start, size, 1, ZERO))
    return mix(key ^ _part(data, start, size, 0, ZERO)) ^ _AS_WRITTEN


@inlined
def _wide_letters(
    data: Bytes, position: int, leads: np.uint64, kinds: Bytes
) -> tuple[np.uint64, np.uint64, int]:
    """Of the characters that begin at `leads`: the letters' bytes, the marks, and how far they go."""
    # All of Latin Extended-A and basic Cyrillic are letters, so their first byte tells.
    sure = leads & (compare_block(data, position, 0xC4, 0xC5) | compare_block(data, position, 0xD0, 0xD1))
    letters, marks, others = sure | sure << ONE, ZERO, leads & ~sure
    while others:
        offset = lowest_bit(others)
        kind, after = kind_at(data, position + offset, kinds)
        if kind == UNSPACED or after > position + BLOCK:
            return letters, marks, offset
        letters |= low_bits(after - position - offset) << np.uint64(offset) if kind >= MARK else ZERO
        marks |= np.uint64(kind == MARK) << np.uint64(offset)
        others &= others - ONE
    return letters, marks, BLOCK


@inlined
def split_block(
    data: Bytes, position: int, end: int, kinds: Bytes, dotless_i: bool, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Take the short words among the next 64 bytes. Returns the position reached, and the count."""
    inside = low_bits(end - position)
    wide, marks, known = _wide_letters(
        data, position, compare_block(data, position, 0xC0, 0xFF) & inside, kinds
    )
    letters = compare_block(data, position, 97, 122) | compare_block(data, position, 65, 90)
    letters = (letters | compare_block(data, position, 48, 57) | wide) & inside
    firsts = letters & ~(letters << ONE)
    # A mark does not begin a word.
    known = min(known, lowest_bit(firsts & marks))
    afters = ~letters & (letters << ONE) & low_bits(known)
    is_ascii = not (wide or dotless_i)
    while afters:
        first, after = position + lowest_bit(firsts), position + lowest_bit(afters)
        if after - first > (_LONGEST_ASCII if is_ascii else _LONGEST_WIDE):
            break
        if is_ascii:
            count = add_token(tokens, count, first, after, _short_ascii_key(data, first, after - first))
        else:
            count = add_token(tokens, count, first, after, _short_written_key(data, first, after - first))
        firsts &= firsts - ONE
        afters &= afters - ONE
    return position + min(lowest_bit(firsts), known), count


@inlined
def _kind_of_three(data: Bytes, position: int, kinds: Bytes) -> int:
    """The kind of a character of three bytes; -1 for any other."""
    three = int64(load_eight(data, position))
    point = (three & 0x0F) << 12 | (three >> 2 & 0xFC0) | (three >> 16 & 0x3F)
    return int64(kinds[np.uint64(point)]) if three & 0xF0 == 0xE0 else -1


@inlined
def split_unspaced(
    data: Bytes, start: int, end: int, kinds: Bytes, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Take a whole run of Han or kana, or nothing. Returns the position reached, and the count."""
    after, taken, limit = start + 3, count, min(end, len(data) - _LONGEST_WIDE)
    if _kind_of_three(data, start, kinds) != UNSPACED:
        return start, count
    while after < limit and _kind_of_three(data, after, kinds) == UNSPACED:
        taken = add_token(tokens, taken, after - 3, after + 3, _short_written_key(data, after - 3, 6))
        after += 3
    kind, beyond = kind_at(data, after, kinds) if after < end else (OTHER, after)
    if kind == MARK or kind == UNSPACED:
        return start, count
    if taken == count:
        taken = add_token(tokens, taken, start, after, _short_written_key(data, start, 3))
    # Most runs end at a comma, with the next run just behind it.
    return (beyond if kind < MARK else after), taken


# Compiled splitting of one sentence into words.
#
# A word is a run of letters and digits; in scripts without spaces, two neighbouring characters.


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
def _next_word(data: Bytes, position: int, end: int, kinds: Bytes, paired: bool) -> tuple[int, int, bool]:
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


@inlined
def split_words(data: Bytes, position: int, end: int, language: Language, tokens: Tokens, count: int) -> int:
    """Add to the `count` tokens that are there, and return the new count."""
    kinds, paired = language.characters.kinds, False
    while position < end:
        reached = position
        if position <= len(data) - REACH and not paired:
            reached, count = split_unspaced(data, position, end, kinds, tokens, count)
            if reached == position:
                reached, count = split_block(data, position, end, kinds, language.dotless_i, tokens, count)
        if reached == position:
            after, reached, paired = _next_word(data, position, end, kinds, paired)
            if after > position:
                count = add_token(tokens, count, position, after, written_key(data, position, after))
        position = reached
    return count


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
