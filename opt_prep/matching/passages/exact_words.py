"""A text's words as a reader compares them: nothing is dropped or stemmed, and only letter case is ignored.

A number keeps its minus sign and its decimals. A sign such as + or % is a word, and so is each character of a
script without spaces. Other punctuation is no part of any word.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.bits import ZERO, decode, mix
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import DIGIT, MARK, UNSPACED, Characters, kind_at, search_sorted

_SIGNS = np.array(sorted(map(ord, "+<=>%‰$€£¥₹±×÷≤≥≠≈")), np.int64)
_OPERATORS = np.array(sorted(map(ord, "*/&|^~")), np.int64)
_BANG = ord("!")
_EQUALS = ord("=")
_BRACKET = ord("(")
_HYPHEN = ord("-")
_EN_DASH = ord("–")
_MINUS = ord("−")
_POINT = ord(".")
_COMMA = ord(",")
_BASE = np.uint64(0x100000001B3)


class ExactWords(NamedTuple):
    """Stretch s has the words `bounds[s]:bounds[s + 1]`. Equal words have equal keys. Spans are in bytes."""

    keys: Hashes
    starts: Ints
    ends: Ints
    bounds: Ints


def exact_words(
    data: Bytes, starts: Ints, ends: Ints, characters: Characters, with_operators: bool = False
) -> ExactWords:
    """The words of each stretch `data[starts[s]:ends[s]]` of a cleaned text.

    `with_operators` makes words of the signs of formulas and programs too, as in `a * b`, `-x` and `!done`.
    """
    # Pages that are never written cost nothing.
    room = int((ends - starts).sum())
    words = ExactWords(
        keys=np.empty(room, np.uint64),
        starts=np.empty(room, np.int64),
        ends=np.empty(room, np.int64),
        bounds=np.zeros(len(starts) + 1, np.int64),
    )
    _split_stretches(
        data, np.ascontiguousarray(starts), np.ascontiguousarray(ends), characters, with_operators, words
    )
    count = words.bounds[-1]
    return ExactWords(words.keys[:count], words.starts[:count], words.ends[:count], words.bounds)


@inlined
def _is_digit(data: Bytes, position: int, end: int, characters: Characters) -> bool:
    return position < end and kind_at(data, position, characters.kinds)[0] == DIGIT


@inlined
def _is_operator(data: Bytes, position: int, end: int, touches_word: bool, characters: Characters) -> bool:
    """A hyphen or an exclamation mark is one only where it negates what follows."""
    if data[position] != _BANG and data[position] != _HYPHEN:
        return search_sorted(_OPERATORS, int64(data[position])) >= 0
    if position + 1 == end:
        return False
    following = data[position + 1]
    is_operand = following == _BRACKET or kind_at(data, position + 1, characters.kinds)[0] > MARK
    return following == _EQUALS or (is_operand and not touches_word)


@inlined
def _with_character(key: np.uint64, point: int, characters: Characters) -> np.uint64:
    if point < len(characters.kinds):
        for index in range(characters.fold_bounds[point], characters.fold_bounds[point + 1]):
            key = key * _BASE + np.uint64(characters.folds[index])
    return key


@inlined
def _read_word(
    data: Bytes, position: int, end: int, characters: Characters, key: np.uint64
) -> tuple[np.uint64, int]:
    """Adds the word that starts here to the key. Returns that, and the end of the word."""
    is_unspaced = kind_at(data, position, characters.kinds)[0] == UNSPACED
    start = position
    last_kind = MARK
    while position < end:
        point, after = decode(data, position)
        kind = kind_at(data, position, characters.kinds)[0]
        if kind < MARK:
            is_separator = last_kind == DIGIT and (point == _POINT or point == _COMMA)
            if not (is_separator and _is_digit(data, after, end, characters)):
                break
            key = key * _BASE + np.uint64(point)
        elif position > start and kind != MARK and (is_unspaced or kind == UNSPACED):
            break
        else:
            key = _with_character(key, point, characters)
        last_kind = kind
        position = after
    return key, position


@step
def _split_stretch(
    data: Bytes,
    position: int,
    end: int,
    characters: Characters,
    with_operators: bool,
    words: ExactWords,
    count: int,
) -> int:
    last_end = -1
    while position < end:
        point, after = decode(data, position)
        is_dash = point == _HYPHEN or point == _EN_DASH or point == _MINUS
        # A dash that touches the word before it joins the two, as in "1914-18".
        is_minus = is_dash and last_end != position and _is_digit(data, after, end, characters)
        if is_minus:
            key, after = _read_word(data, after, end, characters, np.uint64(_HYPHEN))
        elif kind_at(data, position, characters.kinds)[0] > MARK:
            key, after = _read_word(data, position, end, characters, ZERO)
        elif (point > 32 and search_sorted(_SIGNS, point) >= 0) or (
            point > 32
            and with_operators
            and _is_operator(data, position, end, last_end == position, characters)
        ):
            key = np.uint64(point)
        else:
            position = after
            continue
        words.keys[count] = mix(key)
        words.starts[count] = position
        words.ends[count] = after
        count += 1
        if is_minus or kind_at(data, position, characters.kinds)[0] > MARK:
            last_end = after
        position = after
    return count


@kernel
def _split_stretches(
    data: Bytes, starts: Ints, ends: Ints, characters: Characters, with_operators: bool, words: ExactWords
) -> None:
    for stretch in range(len(starts)):
        count = words.bounds[stretch]
        words.bounds[stretch + 1] = _split_stretch(
            data, starts[stretch], ends[stretch], characters, with_operators, words, count
        )
