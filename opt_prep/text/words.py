"""The compiled word scanner, which turns sentences into word ids.

A token is a run of letters and digits or, in scripts without spaces, two neighbouring characters. A word
is a token that is no stop word. Its id is a hash of its folded stem, so it is the same in every batch,
thread and process. Stemming is slow, so a memo keeps the id of each spelling that has been seen.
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
    CAPITAL_A,
    CAPITAL_Z,
    DIGIT_0,
    DIGIT_9,
    MARK,
    OTHER,
    SMALL_A,
    SMALL_Z,
    UNSPACED,
    Spelling,
    compose,
    fold,
    kind_at,
    new_spelling,
    spell,
)
from opt_prep.text.language import ENDING, LEFTOVER, STOP_WORD, Language, StemmerCalls, roles_of

# This bit is set in the id of a stem of one or two bytes.
TINY = np.uint64(1 << 63)
# This one is set in the memo for a word such as "t", which is dropped from "don't" and kept on its own.
_IS_LEFTOVER = np.uint64(1 << 62)
# Setting this bit lowers an ASCII letter and leaves a digit as it is.
LOWER_CASE = np.uint64(0x2020202020202020)
# Sets the hash of a word as written apart from that of a folded spelling.
_AS_WRITTEN = np.uint64(0x452821E638D01377)

# The bytes of the longest tokens whose keys need no loop, in ASCII and in other text.
_LONGEST_ASCII = 16
_LONGEST_WIDE = 32
# The quick ways to split may load so many bytes past a position.
REACH = BLOCK + _LONGEST_WIDE
# `_MASKS[part, size]` keeps, of the bytes `8 * part` to `8 * part + 7`, those inside a token of this size.
_MASKS = np.array(
    [[(1 << 8 * min(max(size - 8 * part, 0), 8)) - 1 for size in range(64)] for part in range(4)], np.uint64
)

# Prose has under a quarter of the words that its bytes would allow. Room for more is made when it is needed.
_USUAL_SPARSENESS = 4
# About so many tokens are split before any is looked up.
_GROUP_SIZE = 512
# With this size, all tokens are split first, and so all are left for the caller.
_ONE_GROUP = 1 << 62


class Words(NamedTuple):
    """Sentence i has the words `ids[bounds[i]:bounds[i + 1]]`."""

    ids: Hashes
    bounds: Ints


class Tokens(NamedTuple):
    """The byte span and the key of each token.

    The key is the token's `word_key` where that is quick to find, and else its `written_key`. Once the tokens
    have been looked up, it is the word's id.
    """

    starts: Ints
    ends: Ints
    keys: Hashes


class Lexicon(NamedTuple):
    """All that one thread needs to turn a spelling into an id. The id of a stop word is 0."""

    language: Language
    drop_stop_words: bool
    cut_endings: bool
    stemmer: StemmerCalls
    memo: Hashes
    spelling: Spelling


def new_memo(slots: int = 1 << 20) -> Hashes:
    """Make a table of ids by key, for one set of rules. `slots` is a power of two.

    A new entry overwrites an old one, so the table never grows. Threads share it without a lock: a slot holds
    (key ^ id, id), so a half-written one matches no key.
    """
    return np.zeros((slots, 2), np.uint64)


def new_lexicon(
    language: Language, drop_stop_words: bool, stemmer: StemmerCalls, memo: Hashes, cut_endings: bool = False
) -> Lexicon:
    return Lexicon(language, drop_stop_words, cut_endings, stemmer, memo, new_spelling())


def scan_words(data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon) -> Words:
    """Return the word ids of the sentences `data[starts[i]:ends[i]]`."""
    return _scan(data, starts, ends, lexicon, _GROUP_SIZE, True)[0]


def place_words(data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon) -> tuple[Words, Ints, Ints]:
    """Return the word ids of the sentences, and the byte start and end of each word."""
    words, tokens = _scan(data, starts, ends, lexicon, _ONE_GROUP, True)
    word_tokens = np.flatnonzero(tokens.keys)
    return words, tokens.starts[word_tokens], tokens.ends[word_tokens]


def find_words(sentence: Bytes, lexicon: Lexicon) -> tuple[Ints, Ints, Hashes]:
    """Return the byte starts, byte ends and ids of one sentence's words."""
    words, starts, ends = place_words(sentence, np.zeros(1, np.int64), np.full(1, len(sentence)), lexicon)
    return starts, ends, words.ids


def split_tokens(data: Bytes, starts: Ints, ends: Ints, language: Language) -> tuple[Tokens, Ints]:
    """Return all tokens, stop words included and nothing stemmed, and their bounds by sentence."""
    lexicon = new_lexicon(language, False, StemmerCalls(), new_memo(1))
    words, tokens = _scan(data, starts, ends, lexicon, _ONE_GROUP, False)
    return tokens, words.bounds


@inlined
def written_key(data: Bytes, start: int, end: int) -> np.uint64:
    """Hash a token just as it is written."""
    return hash_bytes(data, start, end) ^ _AS_WRITTEN


def _scan(
    data: Bytes, starts: Ints, ends: Ints, lexicon: Lexicon, group_size: int, identify: bool
) -> tuple[Words, Tokens]:
    """Return the words, and the tokens of the last group. Without `identify`, tokens are only split.

    One kernel serves all callers, because it is slow to compile.
    """
    # A token takes two bytes with its separator.
    most = (ends - starts) // 2 + 1
    room = min(most.sum(), most.max(initial=0) + group_size)
    tokens = Tokens(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.uint64))
    bounds = np.zeros(len(starts) + 1, np.int64)
    ids = np.empty((most.sum() // _USUAL_SPARSENESS + room) * identify, np.uint64)
    done, count = _scan_sentences(
        data, starts, ends, lexicon, group_size, identify, tokens, Words(ids, bounds)
    )
    if done < len(starts):
        more_ids = np.empty(bounds[done] + most[done:].sum(), np.uint64)
        more_ids[: bounds[done]] = ids[: bounds[done]]
        ids = more_ids
        rest = Words(ids, bounds[done:])
        _, count = _scan_sentences(
            data, starts[done:], ends[done:], lexicon, group_size, identify, tokens, rest
        )
    return Words(ids[: bounds[-1]], bounds), Tokens._make(column[:count] for column in tokens)


@kernel
def _scan_sentences(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    lexicon: Lexicon,
    group_size: int,
    identify: bool,
    tokens: Tokens,
    words: Words,
) -> tuple[int, int]:
    """Split and look up a group of sentences at a time, for as long as their words have room.

    Return the number of sentences that are done, and that of the tokens in the last group.
    """
    first = 0
    token_count = 0
    while first < len(starts):
        # For now, `bounds` says where each sentence's tokens end.
        last = first
        token_count = 0
        while last < len(starts) and token_count < group_size:
            earlier_count = token_count
            token_count = _split_sentence(
                data, starts[last], ends[last], lexicon.language, tokens, token_count
            )
            _fetch_slots(lexicon.memo, tokens.keys[earlier_count:token_count])
            last += 1
            words.bounds[last] = token_count
        if identify:
            if words.bounds[first] + token_count > len(words.ids):
                break
            _look_up_all(data, tokens, token_count, lexicon)
            _keep_words(data, starts[first:last], ends[first:last], tokens, words.ids, words.bounds[first:])
        first = last
    return first, token_count


# From a sentence to its tokens.


@inlined
def _split_sentence(
    data: Bytes, position: int, end: int, language: Language, tokens: Tokens, count: int
) -> int:
    """Append the tokens of a sentence to the `count` that are there, and return the new count.

    Two quick ways take many tokens at a time, and stop at what they cannot be sure of. `_next_word` then goes
    on by single characters.
    """
    kinds = language.characters.kinds
    paired = False
    while position < end:
        reached = position
        if position <= len(data) - REACH and not paired:
            reached, count = _split_unspaced(data, position, end, kinds, tokens, count)
            if reached == position:
                reached, count = _split_block(data, position, end, kinds, language.dotless_i, tokens, count)
        if reached == position:
            after, reached, paired = _next_word(data, position, end, kinds, paired)
            if after > position:
                count = _add_token(tokens, count, position, after, written_key(data, position, after))
        position = reached
    return count


@inlined
def _split_block(
    data: Bytes, position: int, end: int, kinds: Bytes, dotless_i: bool, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Take the short words among the next 64 bytes. Returns the position reached, and the count."""
    inside = low_bits(end - position)
    wide, marks, sure_length = _wide_letters(
        data, position, compare_block(data, position, 0xC0, 0xFF) & inside, kinds
    )
    letters = compare_block(data, position, SMALL_A, SMALL_Z) | compare_block(
        data, position, CAPITAL_A, CAPITAL_Z
    )
    letters = (letters | compare_block(data, position, DIGIT_0, DIGIT_9) | wide) & inside
    firsts = letters & ~(letters << ONE)
    # A mark does not begin a word.
    sure_length = min(sure_length, lowest_bit(firsts & marks))
    afters = ~letters & (letters << ONE) & low_bits(sure_length)
    is_ascii = not (wide or dotless_i)
    while afters:
        first = position + lowest_bit(firsts)
        after = position + lowest_bit(afters)
        if after - first > (_LONGEST_ASCII if is_ascii else _LONGEST_WIDE):
            break
        if is_ascii:
            count = _add_token(tokens, count, first, after, _short_ascii_key(data, first, after - first))
        else:
            count = _add_token(tokens, count, first, after, _short_written_key(data, first, after - first))
        firsts &= firsts - ONE
        afters &= afters - ONE
    return position + min(lowest_bit(firsts), sure_length), count


@inlined
def _wide_letters(
    data: Bytes, position: int, leads: np.uint64, kinds: Bytes
) -> tuple[np.uint64, np.uint64, int]:
    """Read the characters outside ASCII, which begin at the bits of `leads`.

    Returns a bit for each byte of a letter, a bit for each mark, and for how many bytes these hold.
    """
    # All of Latin Extended-A and basic Cyrillic are letters, so their first byte tells.
    sure = leads & (compare_block(data, position, 0xC4, 0xC5) | compare_block(data, position, 0xD0, 0xD1))
    letters = sure | sure << ONE
    marks = ZERO
    others = leads & ~sure
    while others:
        offset = lowest_bit(others)
        kind, after = kind_at(data, position + offset, kinds)
        if kind == UNSPACED or after > position + BLOCK:
            return letters, marks, offset
        if kind >= MARK:
            letters |= low_bits(after - position - offset) << np.uint64(offset)
        marks |= np.uint64(kind == MARK) << np.uint64(offset)
        others &= others - ONE
    return letters, marks, BLOCK


@inlined
def _split_unspaced(
    data: Bytes, start: int, end: int, kinds: Bytes, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Take a whole run of Han or kana, or nothing. Returns the position reached, and the count."""
    after = start + 3
    new_count = count
    limit = min(end, len(data) - _LONGEST_WIDE)
    if _kind_of_three(data, start, kinds) != UNSPACED:
        return start, count
    while after < limit and _kind_of_three(data, after, kinds) == UNSPACED:
        new_count = _add_token(
            tokens, new_count, after - 3, after + 3, _short_written_key(data, after - 3, 6)
        )
        after += 3
    kind, beyond = kind_at(data, after, kinds) if after < end else (OTHER, after)
    if kind == MARK or kind == UNSPACED:
        return start, count
    if new_count == count:
        new_count = _add_token(tokens, new_count, start, after, _short_written_key(data, start, 3))
    # Most runs end at a comma, with the next run just behind it.
    return (beyond if kind < MARK else after), new_count


@inlined
def _kind_of_three(data: Bytes, position: int, kinds: Bytes) -> int:
    """Return the kind of a character of three bytes, or -1 for one of another length."""
    three = int64(load_eight(data, position))
    point = (three & 0x0F) << 12 | (three >> 2 & 0xFC0) | (three >> 16 & 0x3F)
    return int64(kinds[np.uint64(point)]) if three & 0xF0 == 0xE0 else -1


@step
def _next_word(data: Bytes, position: int, end: int, kinds: Bytes, paired: bool) -> tuple[int, int, bool]:
    """Read on from one character. Return the end of the token there, where to go on, and `paired` there.

    `paired` says that the character has been the second half of a bigram. No token starts here if the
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


@step
def word_end(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Return where a run of letters, digits and their marks ends, in a script with spaces."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind < MARK or kind == UNSPACED:
            break
        position = after
    return position


@step
def _skip_marks(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != MARK:
            break
        position = after
    return position


@inlined
def _add_token(tokens: Tokens, count: int, start: int, end: int, key: np.uint64) -> int:
    index = np.uint64(count)
    tokens.starts[index] = start
    tokens.ends[index] = end
    tokens.keys[index] = key
    return count + 1


@inlined
def _short_ascii_key(data: Bytes, start: int, size: int) -> np.uint64:
    """Compute the `word_key` of a short ASCII token without a loop."""
    return mix(
        mix(_eight_bytes(data, start, size, 1, LOWER_CASE)) ^ _eight_bytes(data, start, size, 0, LOWER_CASE)
    )


@inlined
def _short_written_key(data: Bytes, start: int, size: int) -> np.uint64:
    """Compute the `written_key` of a short token without a loop."""
    key = mix(mix(_eight_bytes(data, start, size, 3, ZERO)) ^ _eight_bytes(data, start, size, 2, ZERO))
    key = mix(key ^ _eight_bytes(data, start, size, 1, ZERO))
    return mix(key ^ _eight_bytes(data, start, size, 0, ZERO)) ^ _AS_WRITTEN


@inlined
def _eight_bytes(data: Bytes, start: int, size: int, part: int, lowering: np.uint64) -> np.uint64:
    """Load the first, second, third or fourth eight bytes of a token, with zeros past its end."""
    return (load_eight(data, start + 8 * part) | lowering) & _MASKS[np.uint64(part), np.uint64(size)]


# From tokens to ids.


@inlined
def _fetch_slots(memo: Hashes, keys: Hashes) -> None:
    """The memo is too large for the processor's cache. These slots arrive while the next tokens are split."""
    mask = np.uint64(len(memo) - 1)
    for key in keys:
        prefetch(memo, (key & mask) << ONE)


@inlined
def _look_up_all(data: Bytes, tokens: Tokens, count: int, lexicon: Lexicon) -> None:
    """Replace the key of each token by its id, from the memo where possible."""
    memo = lexicon.memo
    keys = tokens.keys
    mask = np.uint64(len(lexicon.memo) - 1)
    for index in range(np.uint64(count)):
        key = keys[index]
        word = memo[key & mask, 1]
        if memo[key & mask, 0] ^ word != key:
            word = _identify(data, tokens.starts[index], tokens.ends[index], lexicon)
            memo[key & mask, 0] = key ^ word
            memo[key & mask, 1] = word
        keys[index] = word


@step
def _identify(data: Bytes, start: int, end: int, lexicon: Lexicon) -> np.uint64:
    """Fold and stem a token that is not in the memo, and return its id."""
    language = lexicon.language
    spelling = lexicon.spelling
    calls = lexicon.stemmer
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
    word = hash_bytes(spelling.letters, 0, size) & ~(TINY | _IS_LEFTOVER)
    return word | (TINY if size <= 2 else ZERO) | (_IS_LEFTOVER if roles & LEFTOVER else ZERO)


@step
def _without_endings(letters: Bytes, size: int, language: Language) -> int:
    """Cut the longest ending until none is left, since Korean particles can follow each other."""
    position = 0
    while position < size:
        after = decode(letters, position)[1]
        if roles_of(language.known_words, hash_bytes(letters, position, size)) & ENDING:
            size = after
            after = 0
        position = after
    return size


@inlined
def _keep_words(data: Bytes, starts: Ints, ends: Ints, tokens: Tokens, ids: Hashes, bounds: Ints) -> None:
    """Append the ids of all tokens but the stop words, and turn `bounds` from tokens into words."""
    count = np.uint64(bounds[0])
    index = ZERO
    for sentence in range(len(starts)):
        end = np.uint64(bounds[sentence + 1])
        while index < end:
            word = _id_in_sentence(data, starts[sentence], ends[sentence], tokens, index)
            ids[count] = tokens.keys[index] = word
            # No branch: whether the next word is a stop word cannot be predicted.
            count += np.uint64(word != ZERO)
            index += ONE
        bounds[sentence + 1] = int64(count)


@inlined
def _id_in_sentence(data: Bytes, start: int, end: int, tokens: Tokens, index: np.uint64) -> np.uint64:
    """Return the id of a token that has been looked up, or 0 for a part of a contraction."""
    word = tokens.keys[index]
    if word & _IS_LEFTOVER:
        dropped = _beside_apostrophe(data, tokens.starts[index], tokens.ends[index], start, end)
        return ZERO if dropped else word ^ _IS_LEFTOVER
    return word


@step
def _beside_apostrophe(data: Bytes, start: int, end: int, sentence_start: int, sentence_end: int) -> bool:
    if start > sentence_start and _is_apostrophe(data, previous(data, start)):
        return True
    return end < sentence_end and _is_apostrophe(data, end)


@step
def _is_apostrophe(data: Bytes, position: int) -> bool:
    point = decode(data, position)[0]
    return point == 0x27 or point == 0x2018 or point == 0x2019 or point == 0x2BC
