"""Which line breaks end a sentence. Wrapped prose has none that do; lists, headings and tables have many."""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, find_byte, low_bits, lowest_bit, previous
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import (
    CLOSER,
    DIGIT,
    FULL_STOP,
    LOWER,
    STOP,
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

# Compiled reading of one line: where it ends, and what its first and last characters say.

_TAB, _LINE_FEED, _RETURN, _SPACE, _HASH, _BAR, _DOT, _OPEN, _CLOSE = b"\t\n\r #|.()"
_BULLETS = tuple(map(ord, "-*+–—◦▪●○■‣·"))


class Line(NamedTuple):
    """A line is `start:end`, without its spaces. The next begins at `rest`."""

    start: int
    end: int
    rest: int
    ends_paragraph: bool


@inlined
def read_line(data: Bytes, start: int, position: int, end: int, kinds: Bytes) -> Line:
    """The search for its end begins at `position`."""
    while position < end:
        found = bytes_between(data, position, _LINE_FEED, _RETURN)
        if found:
            position += lowest_bit(found)
            break
        position += BLOCK
    position = min(position, end)
    if position + 1 < end and data[position - 1] > _SPACE and _SPACE < data[position + 1] < 0x7F:
        return Line(start, position, position + 1, False)
    rest = skip_spaces(data, position, end, kinds)
    return Line(
        start,
        trim_spaces(data, start, position, kinds),
        rest,
        rest == end or count_line_ends(data, position, rest) > 1,
    )


@inlined
def ends_in_stop(data: Bytes, line: Line, kinds: Bytes) -> bool:
    last = previous(data, line.end)
    while last > max(line.start, line.end - 8) and kind_at(data, last, kinds)[0] == CLOSER:
        last = previous(data, last)
    kind = kind_at(data, last, kinds)[0]
    return kind == STOP or kind == FULL_STOP


@inlined
def is_item(data: Bytes, start: int, end: int) -> bool:
    """Whether a bullet, or a number such as `2.`, `b)` or `(iv)`, begins this line."""
    point, after = decode(data, start)
    if point not in _BULLETS:
        first = after = start + (point == _OPEN)
        while after < min(end, first + 3) and (48 <= data[after] <= 57 or 97 <= data[after] <= 122):
            after += 1
        if (
            after == first
            or after == end
            or not (data[after] == _CLOSE or (data[after] == _DOT and data[first] <= 57))
        ):
            return False
        if data[first] > 57 and after > first + 1 and point != _OPEN:
            return False
        after += 1
    return after < end and (data[after] == _SPACE or data[after] == _TAB)


@inlined
def is_marked(data: Bytes, start: int, end: int) -> bool:
    """Whether a line begins as a heading or a table's row does in Markdown."""
    if data[start] == _HASH:
        return start + 1 < end and (data[start + 1] == _HASH or data[start + 1] == _SPACE)
    return data[start] == _BAR


@inlined
def is_tabbed_row(data: Bytes, line: Line, end: int, kinds: Bytes) -> bool:
    """Whether it and the next line both have cells between tabs."""
    if find_byte(data, line.start, line.end, _TAB) == line.end:
        return False
    following = read_line(data, line.rest, line.rest, end, kinds)
    return find_byte(data, following.start, following.end, _TAB) < following.end


@inlined
def has_inner_stop(data: Bytes, line: Line, kinds: Bytes) -> bool:
    """Whether a sentence seems to end before the line does."""
    for position in range(line.start, line.end, BLOCK - 1):
        found = (
            bytes_between(data, position, _DOT, _DOT) & bytes_between(data, position, _SPACE, _SPACE) >> ONE
        )
        if found & low_bits(line.end - 1 - position):
            return True
        found = bytes_between(data, position, 0xE0, 0xE3) & low_bits(line.end - 4 - position)
        while found:
            if kind_at(data, position + lowest_bit(found), kinds)[0] == FULL_STOP:
                return True
            found &= found - ONE
    return False


_LINES_LINE_FEED, _LINES_RETURN, _LINES_SPACE, _COMMA, _COLON, _LINES_CLOSE, _LINES_DOT = b"\n\r ,:)."
# A document's first lines decide for all of it. These are shares of them.
_SAMPLED_LINES, _FEW, _SOME, _MOST = 32, 0.15, 0.25, 0.5
_ENOUGH_LINES = 4
# In bytes. No text is wrapped at fewer than the first, unless its words show it.
_NARROWEST, _LONGEST_HEADING = 28, 80
# Letters in lower case that hardly any abbreviation has.
_PLAIN_WORD = 4
# A line under this share of the width was ended on purpose.
_SHORT_SHARE = 0.7


class LineBlocks(NamedTuple):
    """No sentence crosses one of the `offsets`. Document d has the blocks `bounds[d]:bounds[d + 1]`."""

    offsets: Ints
    bounds: Ints


class _Habit(NamedTuple):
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


@inlined
def _dangles(data: Bytes, line: Line, language: Language, spelling: Spelling) -> bool:
    """Whether it ends as no sentence does: in a comma, or in a word such as "the"."""
    last = data[line.end - 1]
    return last == _COMMA or (
        last > 96 and roles_before(data, line.start, line.end, language, spelling) & DANGLING != 0
    )


@step
def _judge_document(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> _Habit:
    kinds = language.characters.kinds
    lines = inner = stopped = fragments = open_lines = open_bytes = long_lines = long_bytes = 0
    while start < end and lines < _SAMPLED_LINES and open_lines < max(_ENOUGH_LINES, _MOST * inner):
        line = read_line(data, start, start, end, kinds)
        size, start, lines = line.end - line.start, line.rest, lines + 1
        is_ended, is_parted = ends_in_stop(data, line, kinds), has_inner_stop(data, line, kinds)
        stopped += is_ended or is_parted
        if line.ends_paragraph or is_item(data, start, end) or is_marked(data, start, end):
            continue
        inner, fragments = inner + 1, fragments + (is_parted and not is_ended)
        if kind_at(data, start, kinds)[0] == LOWER or _dangles(data, line, language, spelling):
            open_lines, open_bytes = open_lines + 1, open_bytes + size
        elif size >= _NARROWEST and not is_ended:
            # A heading is much shorter than the line after it.
            is_long = size >= _SHORT_SHARE * (read_line(data, start, start, end, kinds).end - start)
            long_lines, long_bytes = long_lines + is_long, long_bytes + size * is_long
    uses_stops = stopped >= _FEW * lines
    if open_lines and open_lines >= _MOST * inner:
        return _Habit(open_bytes // open_lines, True)
    # Where sentences have stops, a long line without one has been wrapped too, in any script.
    if uses_stops:
        open_lines, open_bytes = open_lines + long_lines, open_bytes + long_bytes
    if open_lines and open_lines >= _SOME * inner:
        return _Habit(open_bytes // open_lines, False)
    return _Habit(0, not (uses_stops and fragments))


@inlined
def _is_short(data: Bytes, line: Line, end: int, width: int, kinds: Bytes) -> bool:
    """Whether the next line's first word would have fitted on it with ease."""
    room = int(_SHORT_SHARE * width) - (line.end - line.start)
    if room <= 0 or kind_at(data, line.rest, kinds)[0] == UNSPACED:
        return room > 0
    word_end, limit = line.rest, min(end, line.rest + room)
    while word_end < limit and data[word_end] > _LINES_SPACE:
        word_end += 1
    return word_end < line.rest + room


@step
def _stands_alone(data: Bytes, line: Line, block: int, kinds: Bytes) -> bool:
    """Whether it could be a heading: it holds no part of another sentence."""
    if (
        line.end - line.start > _LONGEST_HEADING
        or data[line.end - 1] == _COLON
        or has_inner_stop(data, line, kinds)
    ):
        return False
    before = trim_spaces(data, block, line.start, kinds)
    is_first = before == block or ends_in_stop(data, Line(block, before, line.start, False), kinds)
    return is_first and kind_at(data, line.start, kinds)[0] != LOWER


@step
def _prose_follows(data: Bytes, line: Line, end: int, width: int, kinds: Bytes) -> bool:
    following = read_line(data, line.rest, line.rest, end, kinds)
    is_full = 0 < _SHORT_SHARE * width <= following.end - following.start
    return is_full or ends_in_stop(data, following, kinds)


@inlined
def _is_hard(
    data: Bytes, line: Line, block: int, end: int, habit: _Habit, language: Language, spelling: Spelling
) -> bool:
    """`block` is where the last hard break or blank line was."""
    kinds = language.characters.kinds
    if (
        is_marked(data, line.start, end)
        or is_marked(data, line.rest, end)
        or is_tabbed_row(data, line, end, kinds)
    ):
        return True
    is_short = not habit.width or _is_short(data, line, end, habit.width, kinds)
    if is_item(data, line.rest, end):
        # In wrapped prose, a dash or a number may come first on a line by chance.
        return is_short or data[line.end - 1] == _COLON or is_item(data, block, end)
    if not is_short or kind_at(data, line.rest, kinds)[0] == LOWER or data[line.end - 1] == _COMMA:
        return False
    if habit.width and _dangles(data, line, language, spelling):
        return False
    if ends_in_stop(data, line, kinds):
        return not habit.width and kind_at(data, line.rest, kinds)[0] != DIGIT
    if is_item(data, line.start, end) or (habit.is_regular and not habit.width):
        return True
    return _stands_alone(data, line, block, kinds) and (
        habit.is_regular or _prose_follows(data, line, end, habit.width, kinds)
    )


@inlined
def _next_line_of_note(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Pass the lines that a word in lower case follows, as most do in wrapped prose.

    Returns the start of the next other line, and a place at or before its end.
    """
    for position in range(start, end, BLOCK - 3):
        feeds = bytes_between(data, position, _LINES_LINE_FEED, _LINES_LINE_FEED)
        words = bytes_between(data, position, 97, 122) & ~(
            bytes_between(data, position, _LINES_CLOSE, _LINES_CLOSE) >> ONE
        )
        passed = feeds & words >> ONE & low_bits(end - 1 - position)
        found = bytes_between(data, position, _LINES_LINE_FEED, _LINES_RETURN) & ~(
            passed | passed >> ONE & ~feeds
        )
        found &= low_bits(min(BLOCK - 3, end - position))
        passed &= low_bits(min(lowest_bit(found), BLOCK - 3))
        while passed:
            start = position + lowest_bit(passed) + 1
            passed &= passed - ONE
        if found:
            return start, position + lowest_bit(found)
    return start, end


@inlined
def _ends_plainly(data: Bytes, line: Line) -> bool:
    """Whether a long word and a full stop end it. The sentence then ends there in any case."""
    dot = line.end - 1
    if dot - line.start < _PLAIN_WORD or data[dot] != _LINES_DOT:
        return False
    return bytes_between(data, dot - _PLAIN_WORD, 97, 122) & low_bits(_PLAIN_WORD) == low_bits(_PLAIN_WORD)


@kernel
def _cut_documents(
    data: Bytes, offsets: Ints, language: Language, spelling: Spelling, always: bool, blocks: LineBlocks
) -> None:
    kinds, count, last = language.characters.kinds, 0, len(blocks.offsets) - 1
    blocks.offsets[0] = offsets[0]
    for document in range(len(offsets) - 1):
        end, habit = offsets[document + 1], _Habit(-1, False)
        first = block = start = skip_spaces(data, offsets[document], end, kinds)
        while start < end:
            searched = start
            if not (always or is_marked(data, start, end)):
                start, searched = _next_line_of_note(data, start, end)
            line = read_line(data, start, searched, end, kinds)
            start = line.rest
            if line.ends_paragraph or (not always and _ends_plainly(data, line)):
                block = start
                continue
            if habit.width < 0:
                habit = _judge_document(data, first, end, language, spelling)
            if always or _is_hard(data, line, block, end, habit, language, spelling):
                count += 1
                blocks.offsets[min(count, last)] = block = start
        count += 1
        blocks.offsets[min(count, last)], blocks.bounds[document + 1] = end, count
