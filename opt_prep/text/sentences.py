"""The compiled sentence scanner: documents to byte spans, in linear time."""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, hash_bytes, lowest_bit, previous
from opt_prep.base.kernels import inlined, kernel, step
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
    Spelling,
    count_line_ends,
    kind_at,
    new_spelling,
    skip_spaces,
    trim_spaces,
    word_key,
)
from opt_prep.text.language import ABBREVIATION, BEFORE_NUMBER, LEAD_IN, STOP_WORD, Language, roles_of
from opt_prep.text.words import word_end

# Compiled rules for whether a mark ends a sentence. Each looks a bounded distance either way.

_DOT, _ELLIPSIS, _WIDE_DOT = ord("."), ord("…"), ord("．")
_OPEN_BRACKET, _CLOSE_BRACKET = ord("["), ord("]")
_COMMA, _SEMICOLON, _COLON, _HYPHEN = ord(","), ord(";"), ord(":"), ord("-")
_SPACE, _APOSTROPHE, _CLOSING_GUILLEMET, _EN_DASH, _EM_DASH = map(ord, " '»–—")
_FIRST_VARIABLE, _LAST_VARIABLE, _CLOSE = b"xy)"
# Letters of a word that a footnote's number can follow. "fig.3" has fewer.
_SHORTEST_NOTED = 4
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
        # A mark after a stop is an invisible one, such as for the direction of writing.
        if not (closes or kind == STOP or kind == FULL_STOP or kind == MARK):
            after = _skip_citation(data, position, end) if data[position] == _OPEN_BRACKET else position
            if after == position:
                break
        position = after
    return position


@inlined
def _token_before(data: Bytes, start: int, dot: int, kinds: Bytes) -> tuple[int, int, int, bool]:
    """The letters, digits and inner dots before a dot: (start, longest part, digits, has an inner dot)."""
    position, digits, dotted = dot, 0, False
    # Most are plain letters, which need no decoding.
    while position > max(start, dot - _REACH) and 97 <= data[position - 1] <= 122:
        position -= 1
    longest = part = dot - position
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


@step
def _is_spaced_abbreviation(
    data: Bytes, start: int, dot: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Tokenised text has a space before every dot, as in `et al . ( 2015 )` and `fig . 3`."""
    if dot == start or data[dot - 1] != _SPACE:
        return False
    kinds = language.characters.kinds
    token, longest, digits, dotted = _token_before(data, start, dot - 1, kinds)
    if digits or token == dot - 1:
        return False
    roles = roles_of(language.known_words, word_key(data, token, dot - 1, language.characters, spelling))
    if roles & LEAD_IN or (roles & BEFORE_NUMBER and kind_at(data, following, kinds)[0] == DIGIT):
        return True
    is_listed = roles_of(language.known_words, hash_bytes(data, token, dot - 1)) & ABBREVIATION != 0
    shortened = longest <= 2 if dotted else is_listed and longest > 1
    return shortened and not _opens_sentence(data, following, end, language, spelling)


@step
def _lacks_its_space(
    data: Bytes, start: int, mark: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether `winter.The` is two sentences. `Mr.Lee`, `java.util.List` and `os.Open(` are not."""
    kinds = language.characters.kinds
    token, longest, digits, dotted = _token_before(data, start, mark, kinds)
    after = word_end(data, following, min(end, following + _REACH), kinds)
    if (
        dotted
        or longest < 2
        or after == end
        or (token > start and data[token - 1] > _SPACE and data[token - 1] != _HYPHEN)
    ):
        return False
    if not (data[after] <= _SPACE or data[after] == _COMMA or data[after] == _APOSTROPHE):
        return False
    if roles_of(language.known_words, hash_bytes(data, token, mark)) & ABBREVIATION:
        return False
    second = kind_at(data, following, kinds)[1]
    if second < after and kind_at(data, second, kinds)[0] != LOWER:
        return False
    is_plain_word = not digits and longest > 2 and second < after and kind_at(data, token, kinds)[0] == LOWER
    return is_plain_word or _opens_sentence(data, following, end, language, spelling)


@step
def _after_spaced_quote(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """French sets a space before its closing quote, and tokenised text before `''`. Else the same place."""
    point, after = decode(data, position)
    if point == _APOSTROPHE and after < end and data[after] == _APOSTROPHE:
        after += 1
    elif point != _CLOSING_GUILLEMET:
        return position
    return after if after == end or kind_at(data, after, kinds)[0] < MARK else position


@step
def _speaker_follows(data: Bytes, position: int, end: int, kinds: Bytes, needs_dash: bool) -> bool:
    """Whether words in lower case follow, as in `? — she asked`."""
    position = skip_spaces(data, position, end, kinds)
    if position == end:
        return False
    point, after = decode(data, position)
    if point == _EN_DASH or point == _EM_DASH:
        position, needs_dash = skip_spaces(data, after, end, kinds), False
    return not needs_dash and position < end and kind_at(data, position, kinds)[0] == LOWER


@inlined
def _is_variable(data: Bytes, letter: int, following: int, kinds: Bytes) -> bool:
    """Whether a letter that abbreviates little ends its sentence, as in `the answer y. Unlike`."""
    is_name = _FIRST_VARIABLE <= data[letter] <= _LAST_VARIABLE
    return is_name and data[letter - 1] == _SPACE and kind_at(data, following, kinds)[0] == UPPER


@step
def _skip_note_number(data: Bytes, start: int, dot: int, end: int, kinds: Bytes) -> int:
    """Pass the number of a footnote, as in `measure.3 The`. Else stay just after the dot."""
    after = dot + 1
    while after < min(end, dot + 3) and 48 <= data[after] <= 57:
        after += 1
    if after + 1 >= end or data[after] > _SPACE or dot - start < _SHORTEST_NOTED:
        return dot + 1
    following = skip_spaces(data, after, end, kinds)
    is_word = (
        data[dot - 1] == _CLOSE
        or lowest_bit(~bytes_between(data, dot - _SHORTEST_NOTED, 97, 122)) >= _SHORTEST_NOTED
    )
    return after if is_word and following < end and kind_at(data, following, kinds)[0] == UPPER else dot + 1


@inlined
def _dot_ends(
    data: Bytes, start: int, dot: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether one dot, then spaces, then the character at `following`, is a boundary."""
    kinds = language.characters.kinds
    token, longest, digits, dotted = _token_before(data, start, dot, kinds)
    if token == dot:
        return not _is_spaced_abbreviation(data, start, dot, following, end, language, spelling)
    if digits:
        if token == start and longest <= 2:  # The number of a list item or a heading.
            return False
        shortened = language.dotted_ordinals and longest <= 2
    else:
        shortened = longest == 1 or (dotted and longest <= 2)
        if token > start and dot == token + 1 and _is_variable(data, token, following, kinds):
            return True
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
        if next_kind == UPPER and after == after_mark:
            return after, _lacks_its_space(data, start, position, following, end, language, spelling)
        if next_kind == DIGIT and point == _DOT and after == after_mark:
            after = _skip_note_number(data, start, position, end, kinds)
            return after, after > after_mark
        # Chinese and Japanese are often typed with ASCII marks and no space.
        return after, point != _DOT and point != _ELLIPSIS and next_kind == UNSPACED
    next_point = decode(data, following)[0]
    if next_point == _COMMA or next_point == _SEMICOLON or next_point == _COLON or next_kind == STOP:
        return after, False
    closed = _after_spaced_quote(data, following, end, kinds) if next_kind == CLOSER else following
    if closed > following:
        goes_on = closed < end and (data[closed] == _COMMA or kind_at(data, closed, kinds)[0] == STOP)
        return closed, not (goes_on or (point != _DOT and _speaker_follows(data, closed, end, kinds, False)))
    if point != _DOT and _speaker_follows(data, following, end, kinds, not language.bare_dialogue):
        return after, False
    trailing_off = point == _ELLIPSIS or (point == _DOT and data[after_mark] == _DOT)
    if trailing_off:
        return after, next_kind == UPPER
    if next_kind == LOWER and kind_at(data, previous(data, after), kinds)[0] != STOP:
        return after, False  # "Why?" she asked.
    return after, point != _DOT or _dot_ends(data, start, position, following, end, language, spelling)


# In characters. Longer stretches without a boundary are cut at spaces.
LONGEST_SENTENCE = 1000
# In bytes. Few texts have shorter sentences on average.
SHORT_SENTENCE = 32
# Thai ends a sentence with a space, but also sets spaces inside one. In bytes, three a character.
_SHORTEST_THAI = 90
_RETURN, _PARAGRAPH, _BULLET = 13, 0x2029, ord("•")


class Sentences(NamedTuple):
    """Document d has the sentences `bounds[d]:bounds[d + 1]`, each the bytes `starts[i]:ends[i]`."""

    starts: Ints
    ends: Ints
    bounds: Ints


def scan_sentences(data: Bytes, offsets: Ints, language: Language) -> Sentences:
    """Split the documents `data[offsets[d]:offsets[d + 1]]`. No sentence starts or ends with a space."""

    def fill(room: int) -> tuple[Sentences, int]:
        found = Sentences(
            np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(len(offsets), np.int64)
        )
        _scan_documents(data, offsets, language, new_spelling(), found)
        return found, found.bounds[-1]

    found = arrays.with_room(fill, int(offsets[-1] - offsets[0]) // SHORT_SENTENCE + len(offsets))
    count = found.bounds[-1]
    return Sentences(found.starts[:count], found.ends[:count], found.bounds)


@inlined
def _next_candidate(data: Bytes, position: int, end: int, stop: int) -> int:
    """The next ASCII stop, line break that may be more than wrapping, or possible stop of another script."""
    while position < end:
        wrapping = bytes_between(data, position, 33, 126) >> ONE
        wrapping |= bytes_between(data, position, 13, 13) & bytes_between(data, position, 10, 10) >> ONE
        found = bytes_between(data, position, 10, 13) & ~wrapping | bytes_between(data, position, 46, 46)
        found |= bytes_between(data, position, 33, 33) | bytes_between(data, position, 63, 63)
        found |= bytes_between(data, position, 0xD6, 0xE3) | bytes_between(data, position, 0xEF, 0xEF)
        found |= bytes_between(data, position, stop, stop) | bytes_between(data, position, 0xCD, 0xCD)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@inlined
def _has_paragraph_mark(data: Bytes, start: int, end: int) -> bool:
    while start < end:
        point, start = decode(data, start)
        if point == _PARAGRAPH:
            return True
    return False


@inlined
def _read_line_break(data: Bytes, position: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Pass the spaces from a line break on. A blank line or a bullet ends a sentence; wrapping does not."""
    after = skip_spaces(data, position, end, kinds)
    if (
        after == end
        or count_line_ends(data, position, after) > 1
        or _has_paragraph_mark(data, position, after)
    ):
        return after, True
    return after, decode(data, after)[0] == _BULLET


@inlined
def _is_thai(point: int) -> bool:
    return 0x0E01 <= point <= 0x0E4E


@inlined
def _sentence_end(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """Where the sentence that starts here ends, perhaps with spaces."""
    kinds, position = language.characters.kinds, start
    while True:
        position = _next_candidate(data, position, end, language.stop)
        if position == end:
            return end
        point, after = decode(data, position)
        kind, ends = kinds[point], point == _PARAGRAPH
        if point <= _RETURN:
            after, ends = _read_line_break(data, position, end, kinds)
        elif kind == STOP or kind == FULL_STOP:
            after, ends = read_stop(data, start, position, end, language, spelling)
        elif _is_thai(point) and after - start >= _SHORTEST_THAI:
            following = skip_spaces(data, after, end, kinds)
            ends = after < following < end and _is_thai(decode(data, following)[0])
        if ends:
            return after
        position = after


@step
def _piece_end(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """The end of the longest allowed piece: at a space if there is one, never before a combining mark."""
    position, cut, length = start, start, 0
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind == SPACE:
            cut = position
        # CRLF counts as LF does, so that line endings move no cut.
        length += data[position] != _RETURN
        if length > LONGEST_SENTENCE and (kind != MARK or length > 2 * LONGEST_SENTENCE):
            return cut if cut > start else position
        position = after
    return end


@kernel
def _scan_documents(
    data: Bytes, offsets: Ints, language: Language, spelling: Spelling, found: Sentences
) -> None:
    kinds, count = language.characters.kinds, 0
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        start = skip_spaces(data, offsets[document], end, kinds)
        sentence_end = start
        while start < end:
            if start >= sentence_end:
                sentence_end = _sentence_end(data, start, end, language, spelling)
            cut = sentence_end
            if cut - start > LONGEST_SENTENCE:
                cut = _piece_end(data, start, cut, kinds)
            if count < len(found.starts):
                found.starts[count], found.ends[count] = start, trim_spaces(data, start, cut, kinds)
            count += 1
            start = skip_spaces(data, cut, end, kinds)
        found.bounds[document + 1] = count
