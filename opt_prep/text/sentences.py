"""The compiled sentence scanner, which splits documents into byte spans in linear time.

It jumps from one possible stop to the next, and asks `_read_stop` whether the sentence ends there. Every
rule looks only a bounded distance either way.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, hash_bytes, lowest_bit, previous
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import (
    APOSTROPHE,
    BLANK,
    CLOSE_BRACKET,
    CLOSE_PARENTHESIS,
    CLOSER,
    COLON,
    COMMA,
    DIGIT,
    DIGIT_0,
    DIGIT_9,
    DOT,
    FIRST_VISIBLE,
    FULL_STOP,
    HYPHEN,
    LAST_VISIBLE,
    LINE_FEED,
    LOWER,
    MARK,
    OPEN_BRACKET,
    OPENER,
    PARAGRAPH_SEPARATOR,
    RETURN,
    SEMICOLON,
    SMALL_A,
    SMALL_Z,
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

# A stretch of more characters than this without a boundary is cut at spaces.
LONGEST_SENTENCE = 1000
# Few texts have sentences of fewer bytes than this on average. It sizes the arrays for the results.
SHORT_SENTENCE = 32
# Thai ends a sentence with a space, but also sets spaces inside one. Its sentences need so many bytes.
_SHORTEST_THAI = 90
# The number of a footnote can follow a word of so many letters. "fig.3" has fewer.
_LETTERS_BEFORE_NOTE = 4
# The longest abbreviation or citation mark, in bytes.
_LONGEST_ABBREVIATION = 24

_ELLIPSIS = ord("…")
_WIDE_DOT = ord("．")
_CLOSING_GUILLEMET = ord("»")
_EN_DASH = ord("–")
_EM_DASH = ord("—")
_BULLET = ord("•")
_FIRST_VARIABLE = ord("x")
_LAST_VARIABLE = ord("y")
_EXCLAMATION_MARK = ord("!")
_QUESTION_MARK = ord("?")


class Sentences(NamedTuple):
    """Document d has the sentences `bounds[d]:bounds[d + 1]`, each the bytes `starts[i]:ends[i]`."""

    starts: Ints
    ends: Ints
    bounds: Ints


def scan_sentences(data: Bytes, offsets: Ints, language: Language) -> Sentences:
    """Split the documents `data[offsets[d]:offsets[d + 1]]`. No sentence starts or ends with a space."""

    def fill(room: int) -> tuple[Sentences, int]:
        sentences = Sentences(
            np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(len(offsets), np.int64)
        )
        _scan_documents(data, offsets, language, new_spelling(), sentences)
        return sentences, sentences.bounds[-1]

    sentences = arrays.with_room(fill, int(offsets[-1] - offsets[0]) // SHORT_SENTENCE + len(offsets))
    count = sentences.bounds[-1]
    return Sentences(sentences.starts[:count], sentences.ends[:count], sentences.bounds)


@kernel
def _scan_documents(
    data: Bytes, offsets: Ints, language: Language, spelling: Spelling, sentences: Sentences
) -> None:
    """Fill in the sentences of all documents. Those for which there is no room are only counted."""
    kinds = language.characters.kinds
    count = 0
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
            if count < len(sentences.starts):
                sentences.starts[count] = start
                sentences.ends[count] = trim_spaces(data, start, cut, kinds)
            count += 1
            start = skip_spaces(data, cut, end, kinds)
        sentences.bounds[document + 1] = count


@inlined
def _sentence_end(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """Return where the sentence that starts here ends, perhaps with trailing spaces."""
    kinds = language.characters.kinds
    position = start
    while True:
        position = _next_candidate(data, position, end, language.stop)
        if position == end:
            return end
        point, after = decode(data, position)
        kind = kinds[point]
        is_end = point == PARAGRAPH_SEPARATOR
        if point <= RETURN:
            after, is_end = _read_line_break(data, position, end, kinds)
        elif kind == STOP or kind == FULL_STOP:
            after, is_end = _read_stop(data, start, position, end, language, spelling)
        elif _is_thai(point) and after - start >= _SHORTEST_THAI:
            following = skip_spaces(data, after, end, kinds)
            is_end = after < following < end and _is_thai(decode(data, following)[0])
        if is_end:
            return after
        position = after


@inlined
def _next_candidate(data: Bytes, position: int, end: int, stop: int) -> int:
    """Find the next stop of any script, or the next line break that may be more than wrapping."""
    while position < end:
        wrapping = bytes_between(data, position, FIRST_VISIBLE, LAST_VISIBLE) >> ONE
        wrapping |= (
            bytes_between(data, position, RETURN, RETURN)
            & bytes_between(data, position, LINE_FEED, LINE_FEED) >> ONE
        )
        candidates = bytes_between(data, position, LINE_FEED, RETURN) & ~wrapping
        candidates |= bytes_between(data, position, DOT, DOT)
        candidates |= bytes_between(data, position, _EXCLAMATION_MARK, _EXCLAMATION_MARK)
        candidates |= bytes_between(data, position, _QUESTION_MARK, _QUESTION_MARK)
        candidates |= bytes_between(data, position, stop, stop)
        # These are the first bytes of the stops outside ASCII.
        candidates |= bytes_between(data, position, 0xCD, 0xCD)
        candidates |= bytes_between(data, position, 0xD6, 0xE3)
        candidates |= bytes_between(data, position, 0xEF, 0xEF)
        if candidates:
            return min(position + lowest_bit(candidates), end)
        position += BLOCK
    return end


@inlined
def _read_line_break(data: Bytes, position: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Pass the spaces from a line break on, and say if the sentence ends, as at a blank line or a bullet."""
    after = skip_spaces(data, position, end, kinds)
    if (
        after == end
        or count_line_ends(data, position, after) > 1
        or _has_paragraph_mark(data, position, after)
    ):
        return after, True
    return after, decode(data, after)[0] == _BULLET


@inlined
def _has_paragraph_mark(data: Bytes, start: int, end: int) -> bool:
    while start < end:
        point, start = decode(data, start)
        if point == PARAGRAPH_SEPARATOR:
            return True
    return False


@inlined
def _is_thai(point: int) -> bool:
    return 0x0E01 <= point <= 0x0E4E


@step
def _piece_end(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """Return where to cut an overlong sentence: at a space if there is one, never before an accent."""
    position = start
    cut = start
    length = 0
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind == SPACE:
            cut = position
        # CRLF counts as LF does, so that line endings move no cut.
        length += data[position] != RETURN
        if length > LONGEST_SENTENCE and (kind != MARK or length > 2 * LONGEST_SENTENCE):
            return cut if cut > start else position
        position = after
    return end


@inlined
def _read_stop(
    data: Bytes, start: int, position: int, end: int, language: Language, spelling: Spelling
) -> tuple[int, bool]:
    """Decide whether the stop at `position` ends the sentence that began at `start`.

    Returns the place after the stop and all that belongs to it, such as closing quotes, and the decision.
    """
    kinds = language.characters.kinds
    point, after_mark = decode(data, position)
    needs_space = kinds[point] == STOP
    after = _skip_ending(data, after_mark, end, kinds, needs_space)
    following = skip_spaces(data, after, end, kinds)
    if following == end:
        return after, True
    next_kind = kind_at(data, following, kinds)[0]
    if not needs_space:
        return after, not (point == _WIDE_DOT and next_kind == DIGIT)
    if following == after:
        if next_kind == UPPER and after == after_mark:
            return after, _lacks_its_space(data, start, position, following, end, language, spelling)
        if next_kind == DIGIT and point == DOT and after == after_mark:
            after = _skip_note_number(data, start, position, end, kinds)
            return after, after > after_mark
        # Chinese and Japanese are often typed with ASCII marks and no space.
        return after, point != DOT and point != _ELLIPSIS and next_kind == UNSPACED
    next_point = decode(data, following)[0]
    if next_point == COMMA or next_point == SEMICOLON or next_point == COLON or next_kind == STOP:
        return after, False
    closed = _after_spaced_quote(data, following, end, kinds) if next_kind == CLOSER else following
    if closed > following:
        goes_on = closed < end and (data[closed] == COMMA or kind_at(data, closed, kinds)[0] == STOP)
        return closed, not (goes_on or (point != DOT and _speaker_follows(data, closed, end, kinds, False)))
    if point != DOT and _speaker_follows(data, following, end, kinds, not language.bare_dialogue):
        return after, False
    trailing_off = point == _ELLIPSIS or (point == DOT and data[after_mark] == DOT)
    if trailing_off:
        return after, next_kind == UPPER
    if next_kind == LOWER and kind_at(data, previous(data, after), kinds)[0] != STOP:
        return after, False  # "Why?" she asked.
    return after, point != DOT or _dot_ends(data, start, position, following, end, language, spelling)


@inlined
def _skip_ending(data: Bytes, position: int, end: int, kinds: Bytes, needs_space: bool) -> int:
    """Pass the marks that end a sentence together, with the quotes, brackets and citations after them."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        # German closes a quotation with the mark that opens one in English.
        closes = kind == CLOSER or (needs_space and kind == OPENER and after - position > 1)
        # A mark after a stop is an invisible one, such as for the direction of writing.
        if not (closes or kind == STOP or kind == FULL_STOP or kind == MARK):
            after = _skip_citation(data, position, end) if data[position] == OPEN_BRACKET else position
            if after == position:
                break
        position = after
    return position


@step
def _skip_citation(data: Bytes, position: int, end: int) -> int:
    """Pass a mark such as [4] or [2, 7] from its bracket."""
    for index in range(position + 1, min(end, position + _LONGEST_ABBREVIATION)):
        byte = data[index]
        if byte == CLOSE_BRACKET:
            return index + 1
        if not (DIGIT_0 <= byte <= DIGIT_9 or byte == COMMA or byte == HYPHEN or byte == BLANK):
            break
    return position


@inlined
def _dot_ends(
    data: Bytes, start: int, dot: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether a sentence ends at one dot that spaces and then the character at `following` come after."""
    kinds = language.characters.kinds
    token, longest_part, digits, has_inner_dot = _token_before(data, start, dot, kinds)
    if token == dot:
        return not _is_spaced_abbreviation(data, start, dot, following, end, language, spelling)
    if digits:
        if token == start and longest_part <= 2:  # The number of a list item or a heading.
            return False
        shortened = language.dotted_ordinals and longest_part <= 2
    else:
        shortened = longest_part == 1 or (has_inner_dot and longest_part <= 2)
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
def _token_before(data: Bytes, start: int, dot: int, kinds: Bytes) -> tuple[int, int, int, bool]:
    """Read the letters, digits and inner dots before a dot, such as `e.g` or `3`.

    Returns where they start, the length of the longest part between dots, the number of digits, and whether
    there is an inner dot.
    """
    position = dot
    digits = 0
    has_inner_dot = False
    # Most are plain letters, which need no decoding.
    while position > max(start, dot - _LONGEST_ABBREVIATION) and SMALL_A <= data[position - 1] <= SMALL_Z:
        position -= 1
    longest_part = part = dot - position
    while position > start and dot - position < _LONGEST_ABBREVIATION:
        before = previous(data, position)
        kind = kind_at(data, before, kinds)[0]
        if data[before] == DOT and part and before > start and data[before - 1] >= DIGIT_0:
            part = 0
            has_inner_dot = True
        elif kind < MARK:
            break
        elif kind != MARK:
            part += 1
            digits += kind == DIGIT
            longest_part = max(longest_part, part)
        position = before
    return position, longest_part, digits, has_inner_dot


@step
def _opens_sentence(data: Bytes, position: int, end: int, language: Language, spelling: Spelling) -> bool:
    """Whether a capitalised stop word, such as "The", stands here. An initial does not count."""
    kinds = language.characters.kinds
    if kind_at(data, position, kinds)[0] != UPPER:
        return False
    after = word_end(data, position, min(end, position + _LONGEST_ABBREVIATION), kinds)
    if after < end and data[after] == DOT:
        return False
    key = word_key(data, position, after, language.characters, spelling)
    return roles_of(language.known_words, key) & STOP_WORD != 0


@step
def _is_spaced_abbreviation(
    data: Bytes, start: int, dot: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether an abbreviation has a space before its dot, as in the tokenised `et al . ( 2015 )`."""
    if dot == start or data[dot - 1] != BLANK:
        return False
    kinds = language.characters.kinds
    token, longest_part, digits, has_inner_dot = _token_before(data, start, dot - 1, kinds)
    if digits or token == dot - 1:
        return False
    roles = roles_of(language.known_words, word_key(data, token, dot - 1, language.characters, spelling))
    if roles & LEAD_IN or (roles & BEFORE_NUMBER and kind_at(data, following, kinds)[0] == DIGIT):
        return True
    is_listed = roles_of(language.known_words, hash_bytes(data, token, dot - 1)) & ABBREVIATION != 0
    shortened = longest_part <= 2 if has_inner_dot else is_listed and longest_part > 1
    return shortened and not _opens_sentence(data, following, end, language, spelling)


@step
def _lacks_its_space(
    data: Bytes, start: int, mark: int, following: int, end: int, language: Language, spelling: Spelling
) -> bool:
    """Whether `winter.The` is two sentences. `Mr.Lee`, `java.util.List` and `os.Open(` are not."""
    kinds = language.characters.kinds
    token, longest_part, digits, has_inner_dot = _token_before(data, start, mark, kinds)
    after = word_end(data, following, min(end, following + _LONGEST_ABBREVIATION), kinds)
    if (
        has_inner_dot
        or longest_part < 2
        or after == end
        or (token > start and data[token - 1] > BLANK and data[token - 1] != HYPHEN)
    ):
        return False
    if not (data[after] <= BLANK or data[after] == COMMA or data[after] == APOSTROPHE):
        return False
    if roles_of(language.known_words, hash_bytes(data, token, mark)) & ABBREVIATION:
        return False
    second = kind_at(data, following, kinds)[1]
    if second < after and kind_at(data, second, kinds)[0] != LOWER:
        return False
    is_plain_word = (
        not digits and longest_part > 2 and second < after and kind_at(data, token, kinds)[0] == LOWER
    )
    return is_plain_word or _opens_sentence(data, following, end, language, spelling)


@step
def _after_spaced_quote(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Pass a closing quote that has a space before it, as in French or the tokenised `''`, if any."""
    point, after = decode(data, position)
    if point == APOSTROPHE and after < end and data[after] == APOSTROPHE:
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
        position = skip_spaces(data, after, end, kinds)
        needs_dash = False
    return not needs_dash and position < end and kind_at(data, position, kinds)[0] == LOWER


@inlined
def _is_variable(data: Bytes, letter: int, following: int, kinds: Bytes) -> bool:
    """Whether a letter that abbreviates little ends its sentence, as in `the answer y. Unlike`."""
    is_name = _FIRST_VARIABLE <= data[letter] <= _LAST_VARIABLE
    return is_name and data[letter - 1] == BLANK and kind_at(data, following, kinds)[0] == UPPER


@step
def _skip_note_number(data: Bytes, start: int, dot: int, end: int, kinds: Bytes) -> int:
    """Pass the number of a footnote, as in `measure.3 The`. Without one, stay just after the dot."""
    after = dot + 1
    while after < min(end, dot + 3) and DIGIT_0 <= data[after] <= DIGIT_9:
        after += 1
    if after + 1 >= end or data[after] > BLANK or dot - start < _LETTERS_BEFORE_NOTE:
        return dot + 1
    following = skip_spaces(data, after, end, kinds)
    is_word = (
        data[dot - 1] == CLOSE_PARENTHESIS
        or lowest_bit(~bytes_between(data, dot - _LETTERS_BEFORE_NOTE, SMALL_A, SMALL_Z))
        >= _LETTERS_BEFORE_NOTE
    )
    return after if is_word and following < end and kind_at(data, following, kinds)[0] == UPPER else dot + 1
