"""Compiled splitting of one sentence into words.

A word is a run of letters and digits; in scripts without spaces, two neighbouring characters.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, low_bits, mix
from opt_prep.jit.decorators import inlined, step
from opt_prep.jit.intrinsics import load_eight, lowest_bit
from opt_prep.text.characters import MARK, UNSPACED
from opt_prep.text.folding import Spelling, word_key
from opt_prep.text.language import Language
from opt_prep.text.spans import kind_at

# Setting this bit lowers an ASCII letter and leaves a digit as it is.
_LOWER_CASE = np.uint64(0x2020202020202020)
# By a word's length: which of its first eight bytes belong to it, and which of the next eight.
_HEAD_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(17)], np.uint64)
_TAIL_MASKS = np.array([(1 << 8 * max(size - 8, 0)) - 1 for size in range(17)], np.uint64)


class Tokens(NamedTuple):
    """Scratch space for one sentence: each word's bytes, and the hash of its folded spelling."""

    starts: Ints
    ends: Ints
    keys: Hashes


@inlined
def _short_ascii_key(data: Bytes, start: int, size: int) -> np.uint64:
    """`word_key` for up to 16 ASCII letters and digits, from two loads."""
    head = (load_eight(data, start) | _LOWER_CASE) & _HEAD_MASKS[np.uint64(size)]
    tail = (load_eight(data, start + 8) | _LOWER_CASE) & _TAIL_MASKS[np.uint64(size)]
    return mix(mix(tail) ^ head)


@inlined
def _split_ascii(data: Bytes, position: int, end: int, tokens: Tokens, count: int) -> tuple[int, int]:
    """Take the short ASCII words among the next 64 bytes. Returns the position reached, and the count."""
    inside = low_bits(end - position)
    letters = bytes_between(data, position, 97, 122) | bytes_between(data, position, 65, 90)
    letters = (letters | bytes_between(data, position, 48, 57)) & inside
    plain = lowest_bit(bytes_between(data, position, 0x80, 0xFF) & inside)
    firsts = letters & ~(letters << ONE)
    afters = ~letters & (letters << ONE) & low_bits(plain)
    while afters:
        first, after = position + lowest_bit(firsts), position + lowest_bit(afters)
        if after - first > 16:
            break
        index = np.uint64(count)
        tokens.starts[index], tokens.ends[index] = first, after
        tokens.keys[index] = _short_ascii_key(data, first, after - first)
        count += 1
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
def split_words(
    data: Bytes, position: int, end: int, language: Language, spelling: Spelling, tokens: Tokens
) -> int:
    """Fill `tokens`, and return their number."""
    # The ASCII path loads a block and one word beyond it, and takes I for the capital of i.
    last_block = -1 if language.dotless_i else len(data) - BLOCK - 16
    count, paired = 0, False
    while position < end:
        reached = position
        if position <= last_block and data[position] < 0x80:
            reached, count = _split_ascii(data, position, end, tokens, count)
        if reached == position:
            after, reached, paired = _next_word(data, position, end, language.characters.kinds, paired)
            if after > position:
                tokens.starts[count], tokens.ends[count] = position, after
                tokens.keys[count] = word_key(data, position, after, language.characters, spelling)
                count += 1
        position = reached
    return count
