"""The quick ways to split words, which take many at a time. Each stops at what it cannot be sure of."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import BLOCK, ONE, ZERO, hash_bytes, low_bits, mix
from opt_prep.jit.decorators import inlined, int64
from opt_prep.jit.intrinsics import compare_block, load_eight, lowest_bit
from opt_prep.text.characters import MARK, OTHER, UNSPACED
from opt_prep.text.spans import kind_at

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
