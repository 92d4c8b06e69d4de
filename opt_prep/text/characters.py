"""Unicode tables for the scanners, built from Python's own Unicode data."""

import bisect
import sys
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Int32s, Ints, offsets_of
from opt_prep.base.bits import count_code_points, decode, encode, hash_bytes, previous
from opt_prep.base.kernels import inlined, int64, kernel, step

# What a language does differently from the others, as data. Its stop words are spaCy's.


@dataclass(frozen=True)
class Conventions:
    """Lists of words are strings with spaces between the words."""

    # An ASCII mark that ends a sentence only in this language.
    stop: str = "."
    # Whether "3rd" is written "3."
    dotted_ordinals: bool = False
    # Whether the lower case of I is ı.
    dotless_i: bool = False
    # Whether "? she asked" follows speech without a closing quote.
    bare_dialogue: bool = False
    # Beside spaCy's. A word in lower case counts with a capital too.
    abbreviations: str = ""
    # What is left of a contraction once its apostrophe has split it.
    leftovers: str = ""
    # Words that seldom end a sentence, so that a line which ends in one goes on in the next.
    dangling: str = ""
    # Characters that writers may leave out, and letters that they write in two ways.
    respelled: dict[str, str] = field(default_factory=dict)
    # For a language without a stemmer: endings to cut off, by the letters that they can follow.
    endings: dict[str, str] = field(default_factory=dict)


def _span(low: int, high: int) -> str:
    return "".join(map(chr, range(low, high + 1)))


_ARABIC_VOWELS = dict.fromkeys(_span(0x64B, 0x652) + "\u0640\u0670", "")
_HEBREW_VOWELS = dict.fromkeys(_span(0x591, 0x5BD) + "\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7", "")
_KOREAN_VOWELS, _KOREAN_FINALS = _span(0x1161, 0x1175), _span(0x11A8, 0x11C2)
_ORDINALS = Conventions(dotted_ordinals=True)

CONVENTIONS = {
    **dict.fromkeys(
        ("cs", "da", "et", "fi", "hr", "hu", "is", "lb", "lv", "nb", "sk", "sl", "sr"), _ORDINALS
    ),
    # The bar is typed for the danda.
    **dict.fromkeys(("bn", "hi", "mr", "ne", "sa"), Conventions(stop="|")),
    **dict.fromkeys(("fa", "ur"), Conventions(respelled=_ARABIC_VOWELS | {"ي": "ی", "ى": "ی", "ك": "ک"})),
    "ar": Conventions(respelled=_ARABIC_VOWELS),
    "az": Conventions(dotless_i=True),
    "de": Conventions(
        dotted_ordinals=True,
        dangling="am das dem den der des die ein eine einem einen einer eines "
        "für im in mit oder und vom von zum zur",
    ),
    "el": Conventions(stop=";"),
    "en": Conventions(
        abbreviations="approx assn ave blvd capt cmdr col dept dr eqn eqs esp etc figs hon incl jr lt mr mrs "
        "prof resp sgt sr st supt univ viz "
        # Those of legal citations.
        "Admin Ann App Bankr Cal Cir Civ Cong Const Crim Ct Dist Ed Evid Fed Proc Pub Reg Regs Rev Rptr Sess "
        "Stat Sup Super Supp Tex Wis amend cert cl seq",
        leftovers="ain aren couldn didn doesn don hadn hasn haven isn "
        "mustn needn shan shouldn wasn weren won wouldn",
        dangling="a an and are as at between but by for from in into is its of on or "
        "than that the their to was were with",
    ),
    "es": Conventions(dangling="a al con de del el en la las los o para por que un una y"),
    "fr": Conventions(
        bare_dialogue=True, dangling="à au aux avec dans de des du en et la le les ou par pour que un une"
    ),
    "he": Conventions(respelled=_HEBREW_VOWELS),
    "hy": Conventions(stop=":"),
    "ko": Conventions(
        endings={
            _KOREAN_VOWELS: "가 는 를 와 로 로서 로써 로부터",
            _KOREAN_FINALS: "이 은 을 과 으로 으로서 으로써 으로부터 이다",
            "\u11af": "로 로서 로써",
            _KOREAN_VOWELS + _KOREAN_FINALS: "의 에 에서 에게 한테 께서 도 만 까지 부터 보다 처럼 마다 들",
        }
    ),
    "pt": Conventions(dangling="a ao as com da das de do dos e em na no o os ou para por que um uma"),
    "tr": Conventions(dotted_ordinals=True, dotless_i=True),
}


def conventions_of(lang: str) -> Conventions:
    return CONVENTIONS.get(lang, Conventions())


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


# Compiled steps along a span of text, by the kinds of its characters.


@inlined
def kind_at(data: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """The kind of the character that starts here, and where the next one starts."""
    point, after = decode(data, position)
    return (
        int64(kinds[point]) if point < len(kinds) else MARK if point >> 16 == INVISIBLE_PLANE else OTHER
    ), after


@inlined
def skip_spaces(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != SPACE:
            break
        position = after
    return position


@inlined
def trim_spaces(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """The end of a span without its trailing spaces."""
    while end > start and kind_at(data, previous(data, end), kinds)[0] == SPACE:
        end = previous(data, end)
    return end


@inlined
def count_line_ends(data: Bytes, start: int, end: int) -> int:
    """LF, CRLF and CR each count once."""
    count = 0
    for index in range(start, end):
        lone_return = data[index] == 13 and (index + 1 == end or data[index + 1] != 10)
        count += data[index] == 10 or lone_return
    return count


@kernel
def to_code_points(data: Bytes, origins: Ints, bounds: Ints, starts: Ints, ends: Ints) -> None:
    """Turn each document's ascending byte spans into code points from the document's start, in place."""
    for document in range(len(bounds) - 1):
        position, count = origins[document], 0
        for span in range(bounds[document], bounds[document + 1]):
            start, end = starts[span], ends[span]
            starts[span] = count + count_code_points(data, position, start)
            count = starts[span] + count_code_points(data, start, end)
            ends[span] = count
            position = end


# Compiled spelling of one word: the same bytes for every letter case and Unicode normal form.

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
