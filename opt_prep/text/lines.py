"""Which line breaks end a sentence. Wrapped prose has none that do; lists, headings and tables have many.

A break that ends a sentence is called hard. The first lines of a document show whether it is wrapped and
at what width, and each break is then judged by that layout and by the lines on both sides of it.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, find_byte, low_bits, lowest_bit, previous
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import (
    BLANK,
    CLOSE_PARENTHESIS,
    CLOSER,
    COLON,
    COMMA,
    DIGIT,
    DIGIT_0,
    DIGIT_9,
    DOT,
    FULL_STOP,
    HASH,
    LINE_FEED,
    LOWER,
    OPEN_PARENTHESIS,
    RETURN,
    SMALL_A,
    SMALL_Z,
    STOP,
    TAB,
    UNSPACED,
    Spelling,
    count_line_ends,
    kind_at,
    new_spelling,
    skip_spaces,
    trim_spaces,
)
from opt_prep.text.language import DANGLING, Language, roles_before
from opt_prep.text.sentences import SHORT_SENTENCE

# So many lines at the start of a document decide for all of it.
_SAMPLED_LINES = 32
# So many lines that go on in the next can end the sample early.
_ENOUGH_LINES = 4
# Text is wrapped if this share of the lines inside paragraphs go on in the next.
_WRAPPED_SHARE = 0.5
# With this share, it is wrapped at no clear width.
_IRREGULAR_SHARE = 0.25
# A document ends its sentences with stops if this share of its lines have one.
_LEAST_WITH_STOPS = 0.15
# A line under this share of the width was ended on purpose.
_SHORT_SHARE = 0.7
# No text is wrapped at fewer bytes than this, unless its words show it.
_NARROWEST_WRAP = 28
# In bytes.
_LONGEST_HEADING = 80
# Hardly any abbreviation has so many letters in lower case.
_PLAIN_WORD = 4
# The width of a document whose layout has not been needed yet.
_NOT_JUDGED = -1

_BAR = ord("|")
_BULLETS = tuple(map(ord, "-*+–—◦▪●○■‣·"))


class LineBlocks(NamedTuple):
    """No sentence crosses one of the `offsets`. Document d has the blocks `bounds[d]:bounds[d + 1]`."""

    offsets: Ints
    bounds: Ints


class _Line(NamedTuple):
    """A line is `start:end`, without its spaces. The next begins at `rest`."""

    start: int
    end: int
    rest: int
    ends_paragraph: bool


class _LineLayout(NamedTuple):
    """How a document uses its line breaks."""

    # The usual bytes of a line that goes on in the next; 0 when it is not wrapped.
    width: int
    # False when lines stop in mid-sentence at no clear width. Only lists and headings are then trusted.
    is_regular: bool


def find_blocks(data: Bytes, offsets: Ints, language: Language, lines: str) -> LineBlocks:
    """Cut the documents at their hard line breaks. `lines` is auto, wrap or break."""
    if lines == "wrap":
        return LineBlocks(offsets, np.arange(len(offsets)))

    def fill(room: int) -> tuple[LineBlocks, int]:
        blocks = LineBlocks(np.empty(room + 1, np.int64), np.zeros_like(offsets))
        _cut_documents(data, offsets, language, new_spelling(), lines == "break", blocks)
        return blocks, blocks.bounds[-1]

    blocks = arrays.with_room(fill, int(offsets[-1] - offsets[0]) // SHORT_SENTENCE + len(offsets))
    return LineBlocks(blocks.offsets[: blocks.bounds[-1] + 1], blocks.bounds)


@kernel
def _cut_documents(
    data: Bytes, offsets: Ints, language: Language, spelling: Spelling, all_are_hard: bool, blocks: LineBlocks
) -> None:
    """Fill in the blocks of all documents. Those for which there is no room are only counted."""
    kinds = language.characters.kinds
    count = 0
    last_slot = len(blocks.offsets) - 1
    blocks.offsets[0] = offsets[0]
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        layout = _LineLayout(_NOT_JUDGED, False)
        first = block = start = skip_spaces(data, offsets[document], end, kinds)
        while start < end:
            searched = start
            if not (all_are_hard or _is_heading_or_row(data, start, end)):
                start, searched = _skip_wrapped_lines(data, start, end)
            line = _read_line(data, start, searched, end, kinds)
            start = line.rest
            if line.ends_paragraph or (not all_are_hard and _ends_plainly(data, line)):
                block = start
                continue
            if layout.width == _NOT_JUDGED:
                layout = _judge_layout(data, first, end, language, spelling)
            if all_are_hard or _is_hard(data, line, block, end, layout, language, spelling):
                count += 1
                blocks.offsets[min(count, last_slot)] = block = start
        count += 1
        blocks.offsets[min(count, last_slot)] = end
        blocks.bounds[document + 1] = count


@step
def _judge_layout(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> _LineLayout:
    """Find out from the first lines whether a document is wrapped, and at what width.

    An inner line is one that more of its paragraph follows. An open line plainly goes on in the next. A
    fragment holds the end of one sentence and stops in the middle of another.
    """
    kinds = language.characters.kinds
    lines = inner_lines = lines_with_stop = fragments = 0
    open_lines = open_bytes = 0
    long_lines = long_bytes = 0
    while (
        start < end
        and lines < _SAMPLED_LINES
        and open_lines < max(_ENOUGH_LINES, _WRAPPED_SHARE * inner_lines)
    ):
        line = _read_line(data, start, start, end, kinds)
        size = line.end - line.start
        start = line.rest
        lines += 1
        is_ended = _ends_in_stop(data, line, kinds)
        has_stop_inside = _has_inner_stop(data, line, kinds)
        lines_with_stop += is_ended or has_stop_inside
        if line.ends_paragraph or _is_list_item(data, start, end) or _is_heading_or_row(data, start, end):
            continue
        inner_lines += 1
        fragments += has_stop_inside and not is_ended
        if kind_at(data, start, kinds)[0] == LOWER or _dangles(data, line, language, spelling):
            open_lines += 1
            open_bytes += size
        elif size >= _NARROWEST_WRAP and not is_ended:
            # A heading is much shorter than the line after it.
            is_long = size >= _SHORT_SHARE * (_read_line(data, start, start, end, kinds).end - start)
            long_lines += is_long
            long_bytes += size * is_long
    uses_stops = lines_with_stop >= _LEAST_WITH_STOPS * lines
    if open_lines and open_lines >= _WRAPPED_SHARE * inner_lines:
        return _LineLayout(open_bytes // open_lines, True)
    # Where sentences have stops, a long line without one has been wrapped too, in any script.
    if uses_stops:
        open_lines += long_lines
        open_bytes += long_bytes
    if open_lines and open_lines >= _IRREGULAR_SHARE * inner_lines:
        return _LineLayout(open_bytes // open_lines, False)
    return _LineLayout(0, not (uses_stops and fragments))


@inlined
def _is_hard(
    data: Bytes,
    line: _Line,
    block: int,
    end: int,
    layout: _LineLayout,
    language: Language,
    spelling: Spelling,
) -> bool:
    """Whether the break after a line ends a sentence. `block` is the last hard break or blank line."""
    kinds = language.characters.kinds
    if (
        _is_heading_or_row(data, line.start, end)
        or _is_heading_or_row(data, line.rest, end)
        or _is_tabbed_row(data, line, end, kinds)
    ):
        return True
    is_short = not layout.width or _is_short(data, line, end, layout.width, kinds)
    if _is_list_item(data, line.rest, end):
        # In wrapped prose, a dash or a number may come first on a line by chance.
        return is_short or data[line.end - 1] == COLON or _is_list_item(data, block, end)
    if not is_short or kind_at(data, line.rest, kinds)[0] == LOWER or data[line.end - 1] == COMMA:
        return False
    if layout.width and _dangles(data, line, language, spelling):
        return False
    if _ends_in_stop(data, line, kinds):
        return not layout.width and kind_at(data, line.rest, kinds)[0] != DIGIT
    if _is_list_item(data, line.start, end) or (layout.is_regular and not layout.width):
        return True
    return _stands_alone(data, line, block, kinds) and (
        layout.is_regular or _prose_follows(data, line, end, layout.width, kinds)
    )


@inlined
def _skip_wrapped_lines(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Pass the lines that a word in lower case follows, as most do in wrapped prose.

    Returns the start of the next other line, and a place at or before its end.
    """
    for position in range(start, end, BLOCK - 3):
        feeds = bytes_between(data, position, LINE_FEED, LINE_FEED)
        # A letter before a parenthesis numbers an item, as in `b)`.
        before_parenthesis = bytes_between(data, position, CLOSE_PARENTHESIS, CLOSE_PARENTHESIS) >> ONE
        words = bytes_between(data, position, SMALL_A, SMALL_Z) & ~before_parenthesis
        wrapping = feeds & words >> ONE & low_bits(end - 1 - position)
        before_wrapping = wrapping >> ONE & ~feeds
        other_breaks = bytes_between(data, position, LINE_FEED, RETURN) & ~(wrapping | before_wrapping)
        other_breaks &= low_bits(min(BLOCK - 3, end - position))
        wrapping &= low_bits(min(lowest_bit(other_breaks), BLOCK - 3))
        while wrapping:
            start = position + lowest_bit(wrapping) + 1
            wrapping &= wrapping - ONE
        if other_breaks:
            return start, position + lowest_bit(other_breaks)
    return start, end


@inlined
def _read_line(data: Bytes, start: int, position: int, end: int, kinds: Bytes) -> _Line:
    """Read the line that begins at `start`. The search for its end begins at `position`."""
    while position < end:
        breaks = bytes_between(data, position, LINE_FEED, RETURN)
        if breaks:
            position += lowest_bit(breaks)
            break
        position += BLOCK
    position = min(position, end)
    if position + 1 < end and data[position - 1] > BLANK and BLANK < data[position + 1] < 0x7F:
        return _Line(start, position, position + 1, False)
    rest = skip_spaces(data, position, end, kinds)
    return _Line(
        start,
        trim_spaces(data, start, position, kinds),
        rest,
        rest == end or count_line_ends(data, position, rest) > 1,
    )


@inlined
def _dangles(data: Bytes, line: _Line, language: Language, spelling: Spelling) -> bool:
    """Whether a line ends as no sentence does: in a comma, or in a word such as "the"."""
    last = data[line.end - 1]
    return last == COMMA or (
        last >= SMALL_A and roles_before(data, line.start, line.end, language, spelling) & DANGLING != 0
    )


@inlined
def _is_short(data: Bytes, line: _Line, end: int, width: int, kinds: Bytes) -> bool:
    """Whether the first word of the next line would have fitted on this one with ease."""
    room = int(_SHORT_SHARE * width) - (line.end - line.start)
    if room <= 0 or kind_at(data, line.rest, kinds)[0] == UNSPACED:
        return room > 0
    word_end = line.rest
    limit = min(end, line.rest + room)
    while word_end < limit and data[word_end] > BLANK:
        word_end += 1
    return word_end < line.rest + room


@step
def _stands_alone(data: Bytes, line: _Line, block: int, kinds: Bytes) -> bool:
    """Whether a line could be a heading, because it holds no part of another sentence."""
    if (
        line.end - line.start > _LONGEST_HEADING
        or data[line.end - 1] == COLON
        or _has_inner_stop(data, line, kinds)
    ):
        return False
    before = trim_spaces(data, block, line.start, kinds)
    is_first = before == block or _ends_in_stop(data, _Line(block, before, line.start, False), kinds)
    return is_first and kind_at(data, line.start, kinds)[0] != LOWER


@step
def _prose_follows(data: Bytes, line: _Line, end: int, width: int, kinds: Bytes) -> bool:
    """Whether the next line is of full width or ends in a stop."""
    following = _read_line(data, line.rest, line.rest, end, kinds)
    is_full = 0 < _SHORT_SHARE * width <= following.end - following.start
    return is_full or _ends_in_stop(data, following, kinds)


@inlined
def _ends_plainly(data: Bytes, line: _Line) -> bool:
    """Whether a long word and a full stop end the line. The sentence then ends there in any case."""
    dot = line.end - 1
    if dot - line.start < _PLAIN_WORD or data[dot] != DOT:
        return False
    return bytes_between(data, dot - _PLAIN_WORD, SMALL_A, SMALL_Z) & low_bits(_PLAIN_WORD) == low_bits(
        _PLAIN_WORD
    )


@inlined
def _ends_in_stop(data: Bytes, line: _Line, kinds: Bytes) -> bool:
    """Whether a line ends in a stop, perhaps with closing quotes or brackets after it."""
    last = previous(data, line.end)
    while last > max(line.start, line.end - 8) and kind_at(data, last, kinds)[0] == CLOSER:
        last = previous(data, last)
    kind = kind_at(data, last, kinds)[0]
    return kind == STOP or kind == FULL_STOP


@inlined
def _has_inner_stop(data: Bytes, line: _Line, kinds: Bytes) -> bool:
    """Whether a sentence seems to end before the line does."""
    for position in range(line.start, line.end, BLOCK - 1):
        before_blank = bytes_between(data, position, BLANK, BLANK) >> ONE
        dots = bytes_between(data, position, DOT, DOT) & before_blank
        if dots & low_bits(line.end - 1 - position):
            return True
        # A stop that needs no space after it begins with one of these bytes.
        leads = bytes_between(data, position, 0xE0, 0xE3) & low_bits(line.end - 4 - position)
        while leads:
            if kind_at(data, position + lowest_bit(leads), kinds)[0] == FULL_STOP:
                return True
            leads &= leads - ONE
    return False


@inlined
def _is_list_item(data: Bytes, start: int, end: int) -> bool:
    """Whether a bullet, or a number such as `2.`, `b)` or `(iv)`, begins this line."""
    point, after = decode(data, start)
    if point not in _BULLETS:
        first = after = start + (point == OPEN_PARENTHESIS)
        while after < min(end, first + 3) and (
            DIGIT_0 <= data[after] <= DIGIT_9 or SMALL_A <= data[after] <= SMALL_Z
        ):
            after += 1
        if (
            after == first
            or after == end
            or not (data[after] == CLOSE_PARENTHESIS or (data[after] == DOT and data[first] <= DIGIT_9))
        ):
            return False
        if data[first] > DIGIT_9 and after > first + 1 and point != OPEN_PARENTHESIS:
            return False
        after += 1
    return after < end and (data[after] == BLANK or data[after] == TAB)


@inlined
def _is_heading_or_row(data: Bytes, start: int, end: int) -> bool:
    """Whether a line begins as a heading or a table's row does in Markdown."""
    if data[start] == HASH:
        return start + 1 < end and (data[start + 1] == HASH or data[start + 1] == BLANK)
    return data[start] == _BAR


@inlined
def _is_tabbed_row(data: Bytes, line: _Line, end: int, kinds: Bytes) -> bool:
    """Whether this line and the next both have cells between tabs."""
    if find_byte(data, line.start, line.end, TAB) == line.end:
        return False
    following = _read_line(data, line.rest, line.rest, end, kinds)
    return find_byte(data, following.start, following.end, TAB) < following.end
