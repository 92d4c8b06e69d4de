"""Compiled rules for whether a mark ends a sentence. Each looks a bounded distance either way."""

from opt_prep.core.arrays import Bytes
from opt_prep.jit.bits import hash_bytes
from opt_prep.jit.decorators import inlined, step
from opt_prep.jit.utf8 import decode, previous
from opt_prep.text.characters import (
    CLOSER,
    DIGIT,
    FULL_STOP,
    LOWER,
    MARK,
    OPENER,
    SPACE,
    STOP,
    UNSPACED,
    UPPER,
)
from opt_prep.text.folding import Spelling, word_key
from opt_prep.text.language import Language
from opt_prep.text.spans import kind_at, skip_spaces
from opt_prep.text.tokens import word_end
from opt_prep.text.vocabulary import ABBREVIATION, BEFORE_NUMBER, LEAD_IN, STOP_WORD, roles_of

_DOT, _ELLIPSIS, _WIDE_DOT = ord("."), ord("…"), ord("．")
_OPEN_BRACKET, _CLOSE_BRACKET = ord("["), ord("]")
_COMMA, _SEMICOLON, _COLON, _HYPHEN = ord(","), ord(";"), ord(":"), ord("-")
_CLOSING_GUILLEMET = ord("»")
# The longest abbreviation or citation mark, in bytes.
_REACH = 24


@step
def _skip_citation(data: Bytes, position: int, end: int) -> int:
    """Pass a mark such as [4] or [2, 7] from its bracket."""
    for index in range(position + 1, min(end, position + _REACH)):
        byte = data[index]
        if byte == _CLOSE_BRACKET:
            return index + 1
        if not (48 <= byte <= 57 or byte == _COMMA or byte == _HYPHEN or byte == 32):
            break
    return position


@inlined
def _skip_ending(data: Bytes, position: int, end: int, kinds: Bytes, spaced: bool) -> int:
    """Pass the marks that end a sentence together, with the quotes, brackets and citations after them."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        # German closes a quotation with the mark that opens one in English.
        closes = kind == CLOSER or (spaced and kind == OPENER and after - position > 1)
        if not (closes or kind == STOP or kind == FULL_STOP):
            after = _skip_citation(data, position, end) if data[position] == _OPEN_BRACKET else position
            if after == position:
                break
        position = after
    return position


@inlined
def _token_before(data: Bytes, start: int, dot: int, kinds: Bytes) -> tuple[int, int, int, bool]:
    """The letters, digits and inner dots before a dot: (start, longest part, digits, has an inner dot)."""
    position, longest, part, digits, dotted = dot, 0, 0, 0, False
    while position > start and dot - position < _REACH:
        before = previous(data, position)
        kind = kind_at(data, before, kinds)[0]
        if data[before] == _DOT and part and before > start and data[before - 1] > 47:
            part, dotted = 0, True
        elif kind < MARK:
            break
        elif kind != MARK:
            part += 1
            digits += kind == DIGIT
            longest = max(longest, part)
        position = before
    return position, longest, digits, dotted


@step
def _opens_sentence(data: Bytes, position: int, end: int, language: Language, spelling: Spelling) -> bool:
    """Whether a capitalised stop word, such as "The", stands here. An initial does not count."""
    kinds = language.characters.kinds
    if kind_at(data, position, kinds)[0] != UPPER:
        return False
    after = word_end(data, position, min(end, position + _REACH), kinds)
    if after < end and data[after] == _DOT:
        return False
    key = word_key(data, position, after, language.characters, spelling)
    return roles_of(language.known_words, key) & STOP_WORD != 0


@inlined
def _dot_ends(
    data: Bytes, start: int, dot: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether one dot, then spaces, then the character at `following`, is a boundary."""
    kinds = language.characters.kinds
    token, longest, digits, dotted = _token_before(data, start, dot, kinds)
    if token == dot:
        return True
    if digits:
        if token == start and longest <= 2:  # The number of a list item or a heading.
            return False
        shortened = language.dotted_ordinals and longest <= 2
    else:
        shortened = longest == 1 or (dotted and longest <= 2)
    shortened = shortened or roles_of(language.known_words, hash_bytes(data, token, dot)) & ABBREVIATION != 0
    if dot - token <= 4:
        next_kind = kind_at(data, following, kinds)[0]
        if shortened or next_kind != UPPER:
            roles = roles_of(language.known_words, word_key(data, token, dot, language.characters, spelling))
            numbered = next_kind == DIGIT or next_kind == OPENER
            if roles & LEAD_IN or (numbered and roles & BEFORE_NUMBER):
                return False
    return not shortened or _opens_sentence(data, following, end, language, spelling)


@inlined
def read_stop(
    data: Bytes, start: int, position: int, end: int, language: Language, spelling: Spelling
) -> tuple[int, bool]:
    """For a mark in the sentence that began at `start`: where its ending ends, and if the sentence does."""
    kinds = language.characters.kinds
    point, after_mark = decode(data, position)
    spaced = kinds[point] == STOP
    after = _skip_ending(data, after_mark, end, kinds, spaced)
    following = skip_spaces(data, after, end, kinds)
    if following == end:
        return after, True
    next_kind = kind_at(data, following, kinds)[0]
    if not spaced:
        return after, not (point == _WIDE_DOT and next_kind == DIGIT)
    if following == after:
        # Chinese and Japanese are often typed with ASCII marks and no space.
        return after, point != _DOT and point != _ELLIPSIS and next_kind == UNSPACED
    next_point, after_next = decode(data, following)
    if next_point == _COMMA or next_point == _SEMICOLON or next_point == _COLON or next_kind == STOP:
        return after, False
    if next_point == _CLOSING_GUILLEMET and (
        after_next == end or kind_at(data, after_next, kinds)[0] == SPACE
    ):
        return after_next, True  # French sets a space before it.
    trailing_off = point == _ELLIPSIS or (point == _DOT and data[after_mark] == _DOT)
    if trailing_off:
        return after, next_kind == UPPER
    if next_kind == LOWER and kind_at(data, previous(data, after), kinds)[0] != STOP:
        return after, False  # "Why?" she asked.
    return after, point != _DOT or _dot_ends(data, start, position, following, end, language, spelling)
