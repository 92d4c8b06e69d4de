"""Characters: what kind each one is, and how a word is folded to one spelling.

The tables are built from Python's own Unicode data. The compiled steps read UTF-8 bytes with their help.
"""

import bisect
import sys
import unicodedata
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Int32s, Ints, offsets_of
from opt_prep.base.bits import count_code_points, decode, encode, hash_bytes, previous
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.conventions import conventions_of

# The kinds of characters. The order matters: kinds from MARK up belong to words.
OTHER = 0
SPACE = 1
STOP = 2  # It ends a sentence before a space.
FULL_STOP = 3  # It ends a sentence wherever it stands, as in Chinese.
CLOSER = 4  # A closing bracket or quote.
OPENER = 5  # An opening bracket or quote.
MARK = 6  # An accent or an invisible character.
DIGIT = 7
UPPER = 8
LOWER = 9
UNCASED = 10  # A letter of a script without capitals.
UNSPACED = 11  # A letter of a script without spaces.

# Single characters that the scanners compare bytes with.
TAB = ord("\t")
LINE_FEED = ord("\n")
FORM_FEED = ord("\f")
RETURN = ord("\r")
BLANK = ord(" ")
FIRST_VISIBLE = ord("!")
LAST_VISIBLE = ord("~")
DIGIT_0 = ord("0")
DIGIT_9 = ord("9")
CAPITAL_A = ord("A")
CAPITAL_Z = ord("Z")
SMALL_A = ord("a")
SMALL_Z = ord("z")
DOT = ord(".")
COMMA = ord(",")
COLON = ord(":")
SEMICOLON = ord(";")
HYPHEN = ord("-")
APOSTROPHE = ord("'")
HASH = ord("#")
OPEN_PARENTHESIS = ord("(")
CLOSE_PARENTHESIS = ord(")")
OPEN_BRACKET = ord("[")
CLOSE_BRACKET = ord("]")
PARAGRAPH_SEPARATOR = 0x2029

# The planes above hold no letters.
_TABLE_SIZE = 0x40000
# Tag characters and more variation selectors, all invisible.
_INVISIBLE_PLANE = 14
# A longer word is known by its first so many folded characters.
_LONGEST_WORD = 64
_FIRST_COMBINING_MARK = 0x300
_DOT_ABOVE = 0x307
_DOTLESS_I = 0x131
_SMALL_I = ord("i")

_STOPS = ".!?…‼⁇⁈⁉؟۔։\u037e"
_FULL_STOPS = "。！？｡．।॥።፧။។།"
_QUOTES = "\"'"
# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9D),
    (0x20000, 0x3FFFF),
)
_UNSPACED_EDGES = [edge for low, high in _UNSPACED for edge in (low, high + 1)]
# Inside a word these change nothing: the soft hyphen, joiners, fillers, direction marks, invisible operators
# and variation selectors.
_INVISIBLE = {0xAD, 0x34F, 0x61C, 0x115F, 0x1160, 0x180E, 0x3164, 0xFFA0, *range(0x200C, 0x2010)}
_INVISIBLE |= {*range(0x202A, 0x202F), *range(0x2060, 0x2070), *range(0xFE00, 0xFE10)}


class Characters(NamedTuple):
    """Tables by code point. A folded character is lower-case and fully decomposed."""

    kinds: Bytes
    combining_classes: Bytes
    # Code point p folds to `folds[fold_bounds[p]:fold_bounds[p + 1]]`.
    fold_bounds: Int32s
    folds: Int32s
    # Sorted `base << 21 | mark`, and the character that each composes to.
    composable: Ints
    composed: Int32s


class Spelling(NamedTuple):
    """Scratch space for one word, as code points and as UTF-8."""

    points: Int32s
    letters: Bytes


def new_spelling() -> Spelling:
    return Spelling(np.zeros(_LONGEST_WORD, np.int32), np.zeros(8 * _LONGEST_WORD, np.uint8))


def build_characters(lang: str) -> Characters:
    """Build the tables for one language. This looks at every code point, so callers keep the result."""
    conventions = conventions_of(lang)
    characters = list(map(chr, range(_TABLE_SIZE)))
    kinds = [_kind(character) for character in characters]
    kinds[ord(conventions.stop)] = STOP
    respelled = str.maketrans(conventions.respelled)
    folds = [
        _folded_character(character, conventions.dotless_i).translate(respelled) if kind >= MARK else ""
        for character, kind in zip(characters, kinds, strict=True)
    ]
    compositions = sorted(filter(None, map(_composition, characters)))
    return Characters(
        kinds=np.array(kinds, np.uint8),
        combining_classes=np.array(list(map(unicodedata.combining, characters)), np.uint8),
        fold_bounds=offsets_of(list(map(len, folds))).astype(np.int32),
        folds=np.frombuffer("".join(folds).encode(f"utf-32-{sys.byteorder[0]}e"), np.int32).copy(),
        composable=np.array([key for key, _ in compositions], np.int64),
        composed=np.array([point for _, point in compositions], np.int32),
    )


@inlined
def kind_at(data: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """Return the kind of the character that starts here, and where the next one starts."""
    point, after = decode(data, position)
    if point < len(kinds):
        kind = int64(kinds[point])
    elif point >> 16 == _INVISIBLE_PLANE:
        kind = MARK
    else:
        kind = OTHER
    return kind, after


@inlined
def skip_spaces(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Return the start of a span without its leading spaces."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != SPACE:
            break
        position = after
    return position


@inlined
def trim_spaces(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """Return the end of a span without its trailing spaces."""
    while end > start and kind_at(data, previous(data, end), kinds)[0] == SPACE:
        end = previous(data, end)
    return end


@inlined
def count_line_ends(data: Bytes, start: int, end: int) -> int:
    """Count the line ends in a span. LF, CRLF and CR each count once."""
    count = 0
    for index in range(start, end):
        lone_return = data[index] == RETURN and (index + 1 == end or data[index + 1] != LINE_FEED)
        count += data[index] == LINE_FEED or lone_return
    return count


@kernel
def to_code_points(data: Bytes, origins: Ints, bounds: Ints, starts: Ints, ends: Ints) -> None:
    """Turn byte spans into code points from the start of their document, in place.

    Document d begins at the byte `origins[d]`, and has the ascending spans `bounds[d]:bounds[d + 1]`.
    """
    for document in range(len(bounds) - 1):
        position = origins[document]
        count = 0
        for span in range(bounds[document], bounds[document + 1]):
            start = starts[span]
            end = ends[span]
            starts[span] = count + count_code_points(data, position, start)
            count = starts[span] + count_code_points(data, start, end)
            ends[span] = count
            position = end


@step
def word_key(data: Bytes, start: int, end: int, characters: Characters, spelling: Spelling) -> np.uint64:
    """Hash a word's folded spelling, which is the same for every letter case and Unicode normal form."""
    size = spell(spelling, fold(data, start, end, characters, spelling.points))
    return hash_bytes(spelling.letters, 0, size)


@inlined
def fold(data: Bytes, start: int, end: int, characters: Characters, points: Int32s) -> int:
    """Write a word's folded code points, and return their number."""
    count = 0
    while start < end:
        point, start = decode(data, start)
        if point >= len(characters.kinds):
            continue
        for index in range(characters.fold_bounds[point], characters.fold_bounds[point + 1]):
            if count == _LONGEST_WORD:
                return count
            count = _append_in_order(points, count, characters.folds[index], characters.combining_classes)
    return count


@step
def compose(points: Int32s, count: int, characters: Characters) -> int:
    """Join letters and their accents again, as stemmers expect. Returns the new length."""
    kept = min(count, 1)
    for index in range(1, count):
        entry = -1
        if points[index] >= _FIRST_COMBINING_MARK:
            entry = search_sorted(characters.composable, int64(points[kept - 1]) << 21 | points[index])
        if entry >= 0:
            points[kept - 1] = characters.composed[entry]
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
def search_sorted(ascending: Ints, value: int) -> int:
    """Return the index of a value in a sorted array, or -1 if it is not there."""
    low = 0
    high = len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < len(ascending) and ascending[low] == value else -1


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


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    point = ord(character)
    if category[0] == "M" or point in _INVISIBLE or character in "ﾞﾟ":
        return MARK
    if category == "Nd":
        return DIGIT
    if character in "ʼʹ":  # Letters by category, apostrophes by use.
        return OTHER
    if category[0] == "L" or category == "Nl":
        if bisect.bisect(_UNSPACED_EDGES, point) % 2:
            return UNSPACED
        return {"Lu": UPPER, "Lt": UPPER, "Ll": LOWER}.get(category, UNCASED)
    if category[0] == "Z" or category == "Cc" or character in "\ufeff\u200b":
        return SPACE
    if character in _STOPS:
        return STOP
    if character in _FULL_STOPS:
        return FULL_STOP
    if category in ("Pe", "Pf") or character in _QUOTES:
        return CLOSER
    return OPENER if category in ("Ps", "Pi") or character in "¿¡" else OTHER


def _folded_character(character: str, dotless_i: bool) -> str:
    if ord(character) in _INVISIBLE:
        return ""
    folded = unicodedata.normalize("NFKD", character)
    # Nearly all letters have neither case nor parts.
    if folded == character and unicodedata.category(character) == "Lo":
        return character
    folded = folded.replace("I", "ı") if dotless_i else folded.replace("ı", "i")
    folded = unicodedata.normalize("NFKD", folded.casefold())
    return "".join(part for part in folded if unicodedata.category(part)[0] in "LMN")


def _composition(character: str) -> tuple[int, int] | None:
    """For a letter with an accent, return the key of its two parts and its code point."""
    parts = unicodedata.decomposition(character).split()
    if len(parts) != 2 or parts[0].startswith("<") or not unicodedata.is_normalized("NFC", character):
        return None
    return int(parts[0], 16) << 21 | int(parts[1], 16), ord(character)
