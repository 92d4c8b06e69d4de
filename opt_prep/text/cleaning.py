"""Cleaning removes what would hide the words of a text, and remembers how to find the original places.

There are four passes, each a kernel that lists edits:

1. `_find_invisible`: characters of no width, which are a disguise inside a word and spaces between words.
2. `find_markup`, which has a module of its own.
3. `_find_look_alikes`: letters swapped for those of another script, such as a Cyrillic о in English.
4. `_find_broken`: words broken by the end of a line, and sentences broken by the end of a page.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Int32s, Ints, offsets_of, read_only, take_runs
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, find_byte, low_bits, lowest_bit, previous
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import (
    BLANK,
    CAPITAL_A,
    CAPITAL_Z,
    COMMA,
    DIGIT,
    DIGIT_0,
    DIGIT_9,
    FIRST_VISIBLE,
    FORM_FEED,
    HYPHEN,
    LOWER,
    MARK,
    SMALL_A,
    SMALL_Z,
    SPACE,
    UNCASED,
    UNSPACED,
    UPPER,
    Spelling,
    count_line_ends,
    kind_at,
    new_spelling,
    skip_spaces,
    trim_spaces,
)
from opt_prep.text.edits import NOTHING, Edited, Edits, add_edit, edit, edits_of, spans_before
from opt_prep.text.language import DANGLING, STOP_WORD, Language, roles_after, roles_before
from opt_prep.text.markup import find_markup, html_names, new_closed_names, next_markup
from opt_prep.text.sentences import Sentences

# The passes.
_INVISIBLE, _MARKUP, _LOOK_ALIKES, _BROKEN = range(4)

_ZERO_WIDTH_SPACE = 0x200B
_BYTE_ORDER_MARK = 0xFEFF
# Pieces between invisible characters are no words if they have fewer letters than this on average.
_SHORTEST_MEAN_PIECE = 3
# Few words have as many letters as the first of these, and hardly any has more than the second.
_LONG_WORD = 12
_LONGEST_WORD = 20

# The code points of Latin, Greek and Cyrillic. A set of scripts has one bit for each.
_SCRIPT_RANGES = (((0x41, 0x5A), (0x61, 0x7A), (0xC0, 0x24F)), ((0x370, 0x3FF),), ((0x400, 0x52F),))
_LATIN = 0
_GREEK = 1
_CYRILLIC = 2
_SCRIPTS = len(_SCRIPT_RANGES)
_SCRIPTS_END = 0x530
# Each group looks alike. Of several from one script, the first is the usual letter.
_LOOK_ALIKE_GROUPS = (
    "aαа cϲс dԁ eе hһ iιі jϳј kκк lӏ oοо pρр qԛ sѕ uυ vνѵ wԝ xχх yγуү ëё ïϊї "
    "AΑА BΒВ CϹС EΕЕ HΗН IΙІӀ JͿЈ KΚК MΜМ NΝ OΟО PΡР QԚ SЅ TΤТ WԜ XΧХ YΥУҮ ZΖ ËЁ ÏΪЇ"
)
# A document is in one script alone if that has this share of the letters without a look-alike.
_MAIN_SCRIPT_SHARE = 0.9
# A document is disguised if this share of its words mix scripts.
_DISGUISED_SHARE = 0.02

_SOFT_HYPHEN = 0xAD
_UNICODE_HYPHEN = 0x2010
_LONGEST_PAGE_NUMBER = 4


class CleanText:
    """A batch of texts in three states: as given, as shown in shards (`shown`), and as scanned (`data`).

    The shown text lacks only the zero-width spaces inside words. A clean batch is never copied.
    """

    def __init__(self, data: Bytes, offsets: Ints, language: Language, markup: bool, any_xml: bool) -> None:
        """`markup` removes that of HTML and Markdown, and `any_xml` then also removes other tags."""
        self.data = data
        self.offsets = offsets
        kinds = language.characters.kinds

        self._to_given: list[Edited] = []
        if self._may_need(_INVISIBLE):
            self._to_given += self._run(_find_invisible, kinds)
        self.shown = self.data
        self.shown_offsets = self.offsets

        self._to_shown: list[Edited] = []
        if markup and self._may_need(_MARKUP):
            self._to_shown += self._run(find_markup, kinds, html_names(), any_xml, new_closed_names())
        # An entity may have stood for an invisible character.
        if self._to_shown and self._may_need(_INVISIBLE):
            self._to_shown += self._run(_find_invisible, kinds)
        if self._may_need(_LOOK_ALIKES):
            self._to_shown += self._run(_find_look_alikes, kinds, _look_alikes())
        if self._may_need(_BROKEN):
            self._to_shown += self._run(_find_broken, language, new_spelling())

    def in_shown(self, spans: Sentences) -> Sentences:
        """Map ascending spans of the scanned text to the shown text."""
        return _undo(self._to_shown, spans)

    def in_given(self, spans: Sentences) -> Sentences:
        """Map ascending spans of the shown text to the text as given."""
        return _undo(self._to_given, spans)

    def take(self, texts: Ints) -> "CleanText":
        """Return these texts as a batch of their own."""
        taken = copy.copy(self)
        taken.data = read_only(take_runs(self.data, self.offsets, texts))
        taken.offsets = offsets_of(np.diff(self.offsets)[texts])
        taken.shown = read_only(take_runs(self.shown, self.shown_offsets, texts))
        taken.shown_offsets = offsets_of(np.diff(self.shown_offsets)[texts])
        taken._to_given = [edits_of(edited, texts) for edited in self._to_given]
        taken._to_shown = [edits_of(edited, texts) for edited in self._to_shown]
        return taken

    def _may_need(self, repair: int) -> bool:
        """Whether a pass has anything to look at. One that has not is not even compiled."""
        return _has_candidate(self.data, self.offsets[0], self.offsets[-1], repair)

    def _run(self, find: Callable[..., None], *tables: Any) -> list[Edited]:
        """Apply one pass, and return its record in a list, which is empty if nothing changed."""
        edited = edit(find, self.data, self.offsets, *tables)
        if edited is None:
            return []
        self.data = edited.data
        self.offsets = edited.offsets
        # The way back needs no text, so that of an earlier pass can be freed.
        return [edited._replace(data=read_only(b""))]


def _undo(passes: list[Edited], spans: Sentences) -> Sentences:
    for edited in reversed(passes):
        spans = spans_before(edited, spans)
    return spans


@kernel
def _has_candidate(data: Bytes, start: int, end: int, repair: int) -> bool:
    if repair == _INVISIBLE:
        return _next_invisible(data, start, end) < end
    if repair == _MARKUP:
        return next_markup(data, start, end) < end
    if repair == _LOOK_ALIKES:
        return _has_mixed_word(data, start, end)
    return _next_break(data, start, end) < end


# Characters of no width.


@kernel
def _find_invisible(data: Bytes, offsets: Ints, kinds: Bytes, edits: Edits) -> None:
    """Turn invisible characters into spaces where they separate words, and remove those inside a word."""
    count = 0
    for document in range(len(offsets) - 1):
        start = offsets[document]
        end = offsets[document + 1]
        has_spaces = find_byte(data, start, end, BLANK) < end
        position = _next_invisible(data, start, end)
        while position < end:
            point, after = decode(data, position)
            if _may_separate(point):
                first, after = _run_around(data, position, start, end, kinds)
                separates = _holds_words(data, first, after, kinds, has_spaces)
                count = _edit_run(data, first, after, kinds, separates, edits, count)
            position = _next_invisible(data, after, end)
        edits.bounds[document + 1] = count


@inlined
def _next_invisible(data: Bytes, position: int, end: int) -> int:
    """Find the next character that may be invisible, by its first byte."""
    while position < end:
        candidates = bytes_between(data, position, 0xE1, 0xEF)
        if candidates:
            # Quotes and dashes begin alike, and are told by their third byte.
            punctuation = bytes_between(data, position, 0x90, 0x9F) >> ONE >> ONE
            candidates &= ~bytes_between(data, position, 0xE3, 0xEE) & ~punctuation
            # Chinese commas, and other wide forms.
            candidates &= ~(bytes_between(data, position, 0xBC, 0xBD) >> ONE)
        if candidates:
            return min(position + lowest_bit(candidates), end)
        position += BLOCK
    return end


@inlined
def _may_separate(point: int) -> bool:
    """Whether this invisible character can part words. Joiners and the soft hyphen never do."""
    is_direction = 0x200E <= point <= 0x200F or 0x202A <= point <= 0x202E or 0x2066 <= point <= 0x2069
    is_space = point == _ZERO_WIDTH_SPACE or point == _BYTE_ORDER_MARK or point == 0x180E
    return is_direction or is_space or 0x2061 <= point <= 0x2064


@step
def _run_around(data: Bytes, position: int, start: int, end: int, kinds: Bytes) -> tuple[int, int]:
    """Return the stretch around a position that lies between two visible spaces."""
    first = last = position
    while first > start and not _is_visible_space(data, previous(data, first), kinds):
        first = previous(data, first)
    while last < end and not _is_visible_space(data, last, kinds):
        last = decode(data, last)[1]
    return first, last


@inlined
def _is_visible_space(data: Bytes, position: int, kinds: Bytes) -> bool:
    return kind_at(data, position, kinds)[0] == SPACE and not _may_separate(decode(data, position)[0])


@step
def _holds_words(data: Bytes, position: int, end: int, kinds: Bytes, has_spaces: bool) -> bool:
    """Whether the invisible characters of a stretch cut it into words, and not into parts of one word."""
    letters = 0
    pieces = 0
    in_piece = False
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind == UNSPACED:
            return False
        if _may_separate(decode(data, position)[0]):
            in_piece = False
        elif kind > MARK:
            letters += 1
            pieces += not in_piece
            in_piece = True
        position = after
    if pieces < 2 or letters < _SHORTEST_MEAN_PIECE * pieces:
        return False
    if pieces == 2:
        return letters > _LONGEST_WORD
    return (
        letters > _LONGEST_WORD
        or not has_spaces
        or letters >= max(_LONG_WORD, (_SHORTEST_MEAN_PIECE + 1) * pieces)
    )


@step
def _edit_run(
    data: Bytes, position: int, end: int, kinds: Bytes, separates: bool, edits: Edits, count: int
) -> int:
    """List the edits for the invisible characters of one stretch, and return the new count."""
    before = SPACE
    while position < end:
        point, after = decode(data, position)
        if not _may_separate(point):
            before = kind_at(data, position, kinds)[0]
        elif separates or (before == LOWER and after < end and kind_at(data, after, kinds)[0] == UPPER):
            count = add_edit(edits, count, position, after, BLANK, False)
        elif point == _ZERO_WIDTH_SPACE or point == _BYTE_ORDER_MARK:
            # The others are marks, which a word passes over, and which may matter to how it is shown.
            count = add_edit(edits, count, position, after, NOTHING, False)
        position = after
    return count


# Letters that look like those of another script.


class _LookAlikes(NamedTuple):
    """Tables by code point."""

    # The bit of the letter's script.
    scripts: Bytes
    # Its look-alike in each script, or 0.
    doubles: Int32s


@functools.cache
def _look_alikes() -> _LookAlikes:
    tables = _LookAlikes(np.zeros(_SCRIPTS_END, np.uint8), np.zeros((_SCRIPTS_END, _SCRIPTS), np.int32))
    for script, ranges in enumerate(_SCRIPT_RANGES):
        for low, high in ranges:
            tables.scripts[low : high + 1] = 1 << script
    for group in _LOOK_ALIKE_GROUPS.split():
        points = list(map(ord, group))
        for point in reversed(points):
            tables.doubles[points, int(tables.scripts[point]).bit_length() - 1] = point
    return tables


@kernel
def _find_look_alikes(data: Bytes, offsets: Ints, kinds: Bytes, tables: _LookAlikes, edits: Edits) -> None:
    """Respell words in the script that they are meant in. A document with no mixed word stays as it is."""
    count = 0
    for document in range(len(offsets) - 1):
        position = offsets[document]
        end = offsets[document + 1]
        if _has_mixed_word(data, position, end):
            main_script, is_dominant = _main_script(data, position, end, tables)
            is_disguised = is_dominant and _is_disguised(data, position, end, kinds, tables)
            while position < end:
                after, used, possible = _read_word(data, position, end, kinds, tables)
                script = _meant_script(used, possible, main_script, is_disguised)
                if script >= 0:
                    count = _respell(data, position, after, script, tables, edits, count)
                position = after if after > position else decode(data, position)[1]
        edits.bounds[document + 1] = count


@step
def _has_mixed_word(data: Bytes, start: int, end: int) -> bool:
    """Whether an ASCII letter touches a Greek or Cyrillic one. Blocks overlap, so no two are parted."""
    for position in range(start, end, BLOCK - 2):
        inside = low_bits(end - position)
        leads = bytes_between(data, position, 0xCD, 0xD4) & inside
        if leads:
            latin = bytes_between(data, position, SMALL_A, SMALL_Z)
            latin |= bytes_between(data, position, CAPITAL_A, CAPITAL_Z)
            latin &= inside
            if leads & (latin << ONE | latin >> ONE >> ONE):
                return True
    return False


@inlined
def _possible_scripts(point: int, tables: _LookAlikes) -> int:
    """Return the set of scripts in which a letter could stand. Any other character could stand in all."""
    if point >= _SCRIPTS_END or not tables.scripts[point]:
        return (1 << _SCRIPTS) - 1
    scripts = int64(tables.scripts[point])
    for script in range(_SCRIPTS):
        scripts |= (tables.doubles[point, script] != 0) << script
    return scripts


@step
def _main_script(data: Bytes, position: int, end: int, tables: _LookAlikes) -> tuple[int, bool]:
    """Return the script with the most letters that have no look-alike, and whether it has nearly all."""
    latin = greek = cyrillic = 0
    while position < end:
        point, position = decode(data, position)
        scripts = _possible_scripts(point, tables)
        latin += scripts == 1 << _LATIN
        greek += scripts == 1 << _GREEK
        cyrillic += scripts == 1 << _CYRILLIC
    most = max(latin, greek, cyrillic)
    script = _LATIN if most == latin else _GREEK if most == greek else _CYRILLIC
    return script, most >= _MAIN_SCRIPT_SHARE * (latin + greek + cyrillic)


@step
def _read_word(
    data: Bytes, position: int, end: int, kinds: Bytes, tables: _LookAlikes
) -> tuple[int, int, int]:
    """Return where a word ends, the scripts that it uses, and those in which all of it could be written."""
    used = 0
    possible = (1 << _SCRIPTS) - 1
    while position < end and kind_at(data, position, kinds)[0] >= MARK:
        point, position = decode(data, position)
        used |= tables.scripts[point] if point < _SCRIPTS_END else 0
        possible &= _possible_scripts(point, tables)
    return position, used, possible


@step
def _is_disguised(data: Bytes, position: int, end: int, kinds: Bytes, tables: _LookAlikes) -> bool:
    """Whether too many words hold look-alikes from another script for these to be slips."""
    words = mixed = 0
    while position < end:
        after, used, possible = _read_word(data, position, end, kinds, tables)
        is_mixed = used & (used - 1) != 0
        words += used != 0
        mixed += is_mixed and possible != 0
        position = after if after > position else decode(data, position)[1]
    return mixed >= _DISGUISED_SHARE * words


@inlined
def _meant_script(used: int, possible: int, main_script: int, is_disguised: bool) -> int:
    """Return the script to respell a word in, or -1 to leave it.

    A word in a single script is respelled only in a disguised document.
    """
    is_mixed = used & (used - 1) != 0
    if possible >> main_script & 1 and (is_mixed or is_disguised):
        return main_script
    for script in range(_SCRIPTS if is_mixed else 0):
        if (possible & used) >> script & 1:
            return script
    return -1


@step
def _respell(
    data: Bytes, position: int, end: int, script: int, tables: _LookAlikes, edits: Edits, count: int
) -> int:
    while position < end:
        point, after = decode(data, position)
        if point < _SCRIPTS_END and tables.scripts[point] and tables.scripts[point] != 1 << script:
            count = add_edit(edits, count, position, after, int64(tables.doubles[point, script]), False)
        position = after
    return count


# Broken words and sentences.


@kernel
def _find_broken(data: Bytes, offsets: Ints, language: Language, spelling: Spelling, edits: Edits) -> None:
    """Join the parts of a hyphenated word, and those of a sentence that the next page continues."""
    kinds = language.characters.kinds
    count = 0
    for document in range(len(offsets) - 1):
        # Nothing before `start` is looked at again, so edits cannot overlap.
        start = offsets[document]
        end = offsets[document + 1]
        position = _next_break(data, start, end)
        while position < end:
            after = position + 1
            if data[position] == FORM_FEED:
                last = _before_page_break(data, position, start, end, kinds)
                after = max(_after_page_break(data, last, end, kinds), after)
                if (
                    start < last
                    and after < end
                    and _sentence_goes_on(data, last, after, start, language, spelling)
                ):
                    count = add_edit(edits, count, last, after, BLANK, False)
                start = after
            elif (
                position > start and data[position - 1] >= CAPITAL_A and after < end and data[after] <= BLANK
            ):
                hyphen = previous(data, after)
                rest = _word_goes_on(data, hyphen, start, end, language, spelling)
                if rest >= 0:
                    count = add_edit(edits, count, hyphen, rest, NOTHING, False)
                    start = after = rest
            position = _next_break(data, after, end)
        edits.bounds[document + 1] = count


@inlined
def _next_break(data: Bytes, position: int, end: int) -> int:
    """Find the next form feed, or the last byte of what may be a hyphen before a space."""
    while position < end:
        # The soft hyphen ends in 0xAD, and Unicode's hyphen in 0x90.
        candidates = bytes_between(data, position, HYPHEN, HYPHEN) | bytes_between(data, position, 0xAD, 0xAD)
        candidates |= bytes_between(data, position, 0x90, 0x90)
        candidates &= ~(bytes_between(data, position, FIRST_VISIBLE, 0xFF) >> ONE)
        candidates |= bytes_between(data, position, FORM_FEED, FORM_FEED)
        if candidates:
            return min(position + lowest_bit(candidates), end)
        position += BLOCK
    return end


@step
def _word_goes_on(
    data: Bytes, hyphen: int, start: int, end: int, language: Language, spelling: Spelling
) -> int:
    """Return where the word that ends in this hyphen goes on, or -1 if it does not."""
    kinds = language.characters.kinds
    point, after = decode(data, hyphen)
    if not (point == HYPHEN or point == _SOFT_HYPHEN or point == _UNICODE_HYPHEN) or hyphen == start:
        return -1
    page_end = _after_page_break(data, after, end, kinds)
    rest = max(skip_spaces(data, after, end, kinds), page_end)
    if rest == after or rest == end:
        return -1
    kind_before = kind_at(data, previous(data, hyphen), kinds)[0]
    kind_after = kind_at(data, rest, kinds)[0]
    line_ends = 1 if page_end > after else count_line_ends(data, after, rest)
    if line_ends > 1 or kind_before < MARK or kind_before == DIGIT or kind_before == UNSPACED:
        return -1
    if line_ends == 1 or point == _SOFT_HYPHEN:
        goes_on = kind_after == LOWER or kind_after == UNCASED or kind_before == kind_after == UPPER
        return rest if goes_on else -1
    # Text whose line ends became spaces, but not "pre- and post-war".
    is_word = kind_after != LOWER or roles_after(data, rest, end, language, spelling) & STOP_WORD
    return -1 if is_word or kind_before == UPPER else rest


@step
def _sentence_goes_on(
    data: Bytes, last: int, rest: int, start: int, language: Language, spelling: Spelling
) -> bool:
    """Whether the sentence that stops at `last` on one page goes on at `rest` on the next."""
    kinds = language.characters.kinds
    if data[last - 1] == COMMA or roles_before(data, start, last, language, spelling) & DANGLING:
        return True
    return kind_at(data, previous(data, last), kinds)[0] >= MARK and kind_at(data, rest, kinds)[0] >= LOWER


@step
def _after_page_break(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Pass spaces that hold a form feed, with a page number on a line of its own among them.

    Without a form feed, return the same position.
    """
    after = number_end = skip_spaces(data, position, end, kinds)
    while number_end < min(end, after + _LONGEST_PAGE_NUMBER) and DIGIT_0 <= data[number_end] <= DIGIT_9:
        number_end += 1
    beyond = skip_spaces(data, number_end, end, kinds)
    if (
        number_end > after
        and count_line_ends(data, position, after)
        and count_line_ends(data, number_end, beyond)
    ):
        after = beyond
    for index in range(position, after):
        if data[index] == FORM_FEED:
            return after
    return position


@step
def _before_page_break(data: Bytes, feed: int, start: int, end: int, kinds: Bytes) -> int:
    """Return where the last line of text on a page ends, before its page number."""
    last = number = trim_spaces(data, start, feed, kinds)
    while number > max(start, last - _LONGEST_PAGE_NUMBER) and DIGIT_0 <= data[number - 1] <= DIGIT_9:
        number -= 1
    earlier = trim_spaces(data, start, number, kinds)
    return earlier if number < last and _after_page_break(data, earlier, end, kinds) > feed else last
