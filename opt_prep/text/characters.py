"""Unicode tables for the scanners, built from Python's own Unicode data."""

import bisect
import sys
import unicodedata
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Int32s, Ints, offsets_of
from opt_prep.text.conventions import Conventions

# What a character is. Kinds from MARK up belong to words.
OTHER, SPACE, STOP, FULL_STOP, CLOSER, OPENER, MARK, DIGIT, UPPER, LOWER, UNCASED, UNSPACED = range(12)
# The planes above hold no letters.
TABLE_SIZE = 0x40000
# Tag characters and more variation selectors, all invisible.
INVISIBLE_PLANE = 14

# These end a sentence before a space; FULL_STOP ends it wherever it stands.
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
    fold_bounds: Int32s
    folds: Int32s
    # Sorted `base << 21 | mark`, and the character that each composes to.
    composable: Ints
    composed: Int32s


def build(conventions: Conventions) -> Characters:
    characters = list(map(chr, range(TABLE_SIZE)))
    kinds = [_kind(character) for character in characters]
    kinds[ord(conventions.stop)] = STOP
    respelled = str.maketrans(conventions.respelled)
    folds = [
        _fold(character, conventions.dotless_i).translate(respelled) if kind >= MARK else ""
        for character, kind in zip(characters, kinds, strict=True)
    ]
    pairs = sorted(filter(None, map(_composition, characters)))
    return Characters(
        np.array(kinds, np.uint8),
        np.array(list(map(unicodedata.combining, characters)), np.uint8),
        offsets_of(list(map(len, folds))).astype(np.int32),
        np.frombuffer("".join(folds).encode(f"utf-32-{sys.byteorder[0]}e"), np.int32).copy(),
        np.array([key for key, _ in pairs], np.int64),
        np.array([point for _, point in pairs], np.int32),
    )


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


def _fold(character: str, dotless_i: bool) -> str:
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
    parts = unicodedata.decomposition(character).split()
    if len(parts) != 2 or parts[0].startswith("<") or not unicodedata.is_normalized("NFC", character):
        return None
    return int(parts[0], 16) << 21 | int(parts[1], 16), ord(character)
