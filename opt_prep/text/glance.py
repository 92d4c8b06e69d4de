"""Tells plain English by its stop words. The detector takes longer than all the rest of a short pair."""

import numpy as np

from opt_prep.core.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, load_up_to_eight, low_bits, mix
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import count_bits, lowest_bit
from opt_prep.text.token_blocks import LOWER_CASE
from opt_prep.text.vocabulary import STOP_WORD, roles_of

SAMPLES, _FEWEST_WORDS = 3, 6
# English prose is half English stop words, and no other language an eighth.
# Each glance has its bytes a sample, and the share and further number of stop words that make English.
_GLANCES = (80, 0.33, 0), (600, 0.12, 10)


def glance(data: Bytes, offsets: Ints, english_words: Hashes) -> tuple[Flags, Flags]:
    """Which documents are too short to tell, and which are plainly English."""
    is_short, is_english = np.zeros((2, len(offsets) - 1), np.bool_)
    _glance_at_all(data, offsets, english_words, is_short, is_english)
    return is_short, is_english


@inlined
def _letters(data: Bytes, position: int) -> np.uint64:
    """Roughly: what is not ASCII counts too, except for the quotes and dashes that begin with 0xE2."""
    marks = bytes_between(data, position, 0xE2, 0xE2)
    found = bytes_between(data, position, 0x80, 0xFF) & ~(marks | marks << ONE | marks << ONE << ONE)
    found |= bytes_between(data, position, 97, 122) | bytes_between(data, position, 65, 90)
    return found | bytes_between(data, position, 48, 57)


@step
def _count_words(data: Bytes, position: int, end: int, known: Hashes) -> tuple[int, int]:
    """All words, and the short stop words. Each character of Thai, Han or kana is about a word."""
    words = stop_words = 0
    while position < end:
        letters = _letters(data, position) & low_bits(end - position)
        firsts, afters = letters & ~(letters << ONE), ~letters & letters << ONE
        while afters:
            first = lowest_bit(firsts)
            size = lowest_bit(afters) - first
            key = mix(load_up_to_eight(data, position + first, size) | LOWER_CASE & low_bits(8 * size))
            words, stop_words = words + 1, stop_words + (roles_of(known, key) & STOP_WORD) * (size <= 8)
            firsts, afters = firsts & firsts - ONE, afters & afters - ONE
        # A word that reaches the end of the block begins the next one.
        passed = lowest_bit(firsts) or BLOCK
        unspaced = bytes_between(data, position, 0xE3, 0xE9) | bytes_between(data, position, 0xE0, 0xE1)
        words += count_bits(unspaced & low_bits(min(passed, end - position)))
        position += passed
    return words, stop_words


@kernel
def _glance_at_all(data: Bytes, offsets: Ints, known: Hashes, is_short: Flags, is_english: Flags) -> None:
    for document in range(len(is_short)):
        start, size = offsets[document], offsets[document + 1] - offsets[document]
        for most, least, spare in _GLANCES:
            words = stop_words = 0
            # A short text is one sample. In a longer one, each is the middle of an equal part.
            parts = SAMPLES if size > SAMPLES * most else 1
            for part in range(parts):
                length = most if parts > 1 else size
                first = start + size * (2 * part + 1) // (2 * parts) - length // 2
                counts = _count_words(data, first, first + length, known)
                words, stop_words = words + counts[0], stop_words + counts[1]
            is_short[document] = words < _FEWEST_WORDS and size <= SAMPLES * _GLANCES[0][0]
            is_english[document] = words >= _FEWEST_WORDS and stop_words >= least * words + spare
            if is_english[document]:
                break
