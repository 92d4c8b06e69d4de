"""Compiled spelling of one word: the same bytes for every letter case and Unicode normal form."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Int32s, Ints
from opt_prep.jit.bits import hash_bytes
from opt_prep.jit.decorators import inlined, int64, step
from opt_prep.jit.utf8 import decode, encode
from opt_prep.text.characters import Characters

# Longer words are told apart by this many folded characters.
LONGEST_WORD = 64
_DOT_ABOVE, _DOTLESS_I, _SMALL_I = 0x307, 0x131, ord("i")


class Spelling(NamedTuple):
    """Scratch space for one word, as code points and as UTF-8."""

    points: Int32s
    letters: Bytes


def new_spelling() -> Spelling:
    return Spelling(np.zeros(LONGEST_WORD, np.int32), np.zeros(8 * LONGEST_WORD, np.uint8))


@inlined
def _append_in_order(points: Int32s, count: int, point: int, classes: Bytes) -> int:
    """Append a code point, keeping combining marks in Unicode's canonical order."""
    if point == _DOT_ABOVE and count and (points[count - 1] == _SMALL_I or points[count - 1] == _DOTLESS_I):
        points[count - 1] = _SMALL_I
        return count
    slot = count
    while slot and 0 < classes[point] < classes[points[slot - 1]]:
        points[slot] = points[slot - 1]
        slot -= 1
    points[slot] = point
    return count + 1


@inlined
def fold(data: Bytes, start: int, end: int, characters: Characters, points: Int32s) -> int:
    """Write a word's folded code points, and return their number."""
    count = 0
    while start < end:
        point, start = decode(data, start)
        if point >= len(characters.kinds):
            continue
        for index in range(characters.fold_bounds[point], characters.fold_bounds[point + 1]):
            if count == LONGEST_WORD:
                return count
            count = _append_in_order(points, count, characters.folds[index], characters.combining_classes)
    return count


@step
def search_sorted(ascending: Ints, value: int) -> int:
    """Where a value stands in a sorted array; -1 when it does not."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < len(ascending) and ascending[low] == value else -1


@step
def compose(points: Int32s, count: int, characters: Characters) -> int:
    """Join letters and their accents again, as stemmers expect. Returns the new length."""
    kept = min(count, 1)
    for index in range(1, count):
        found = -1
        if points[index] >= 0x300:
            found = search_sorted(characters.composable, int64(points[kept - 1]) << 21 | points[index])
        if found >= 0:
            points[kept - 1] = characters.composed[found]
        else:
            points[kept] = points[index]
            kept += 1
    return kept


@step
def spell(spelling: Spelling, count: int) -> int:
    """Write the code points as UTF-8, and return the number of bytes."""
    size = 0
    for index in range(count):
        size = encode(int64(spelling.points[index]), spelling.letters, size)
    return size


@step
def word_key(data: Bytes, start: int, end: int, characters: Characters, spelling: Spelling) -> np.uint64:
    """The hash of a word's folded spelling."""
    size = spell(spelling, fold(data, start, end, characters, spelling.points))
    return hash_bytes(spelling.letters, 0, size)
