"""Sentences as overlapping runs of four letters, which survive inflection and compounding."""

import numpy as np

from opt_prep.core.arrays import Bytes, Hashes, Int32s, Ints
from opt_prep.jit.bits import mix
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.text.characters import MARK, UNSPACED, Characters
from opt_prep.text.folding import fold, new_spelling
from opt_prep.text.spans import kind_at
from opt_prep.text.words import TINY, Words

# The last four letters share one number.
_LETTER_BITS = np.uint64(16)
_BLANK = 32


def scan_grams(data: Bytes, starts: Ints, ends: Ints, characters: Characters) -> Words:
    """Letters are folded, and one blank parts two words. A Chinese character counts as two letters."""
    grams = Words(np.empty(int((ends - starts + 1).sum()), np.uint64), np.zeros(len(starts) + 1, np.int64))
    _scan_sentences(data, starts, ends, characters, new_spelling().points, grams)
    return Words(grams.ids[: grams.bounds[-1]], grams.bounds)


@inlined
def _push(window: np.uint64, point: int) -> np.uint64:
    return window << _LETTER_BITS | np.uint64((point ^ point >> 16) & 0xFFFF)


@inlined
def _emit(window: np.uint64, ids: Hashes, count: int, always: bool) -> int:
    """Only a full window, unless the sentence has no other."""
    if always or window >> np.uint64(48):
        ids[count] = mix(window) & ~TINY
        return count + 1
    return count


@step
def _scan_sentence(
    data: Bytes, position: int, end: int, characters: Characters, points: Int32s, ids: Hashes, first: int
) -> int:
    window, in_word, count = np.uint64(_BLANK), False, first
    while position < end:
        kind, after = kind_at(data, position, characters.kinds)
        letters = fold(data, position, after, characters, points) if kind >= MARK else 0
        for point in points[:letters]:
            window = _push(_push(window, point) if kind == UNSPACED else window, point)
        if kind < MARK and in_word:
            window = _push(window, _BLANK)
        if letters or (kind < MARK and in_word):
            count, in_word = _emit(window, ids, count, False), letters > 0
        position = after
    if in_word:
        return _emit(_push(window, _BLANK), ids, count, True)
    return _emit(window, ids, count, True) if count == first and window != _BLANK else count


@kernel
def _scan_sentences(
    data: Bytes, starts: Ints, ends: Ints, characters: Characters, points: Int32s, grams: Words
) -> None:
    for sentence in range(len(starts)):
        grams.bounds[sentence + 1] = _scan_sentence(
            data, starts[sentence], ends[sentence], characters, points, grams.ids, grams.bounds[sentence]
        )
