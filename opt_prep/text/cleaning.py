"""The passes in their order."""

from collections.abc import Callable
from typing import Any

from opt_prep.base.arrays import Bytes, Ints
from opt_prep.base.bits import BLOCK, ONE, bytes_between, decode, lowest_bit, previous
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import (
    DIGIT,
    LOWER,
    MARK,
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
from opt_prep.text.language import DANGLING, STOP_WORD, Language, roles_after, roles_before
from opt_prep.text.markup import find_markup, html_names, new_closed_names, next_markup
from opt_prep.text.repairs import (
    DOUBLES,
    NOTHING,
    Edited,
    Edits,
    add_edit,
    edit,
    find_invisible,
    find_look_alikes,
    has_mixed_word,
    next_invisible,
    spans_before,
)
from opt_prep.text.sentences import Sentences

# Words that a line's end has broken, and sentences that a page's end has.

_HYPHEN, _COMMA, _SPACE, _FORM_FEED = b"-, \f"
_SOFT_HYPHEN, _UNICODE_HYPHEN = 0xAD, 0x2010
_LONGEST_PAGE_NUMBER = 4


@inlined
def next_break(data: Bytes, position: int, end: int) -> int:
    """The next form feed, or last byte of what may be a hyphen before a space."""
    while position < end:
        found = bytes_between(data, position, _HYPHEN, _HYPHEN) | bytes_between(data, position, 0xAD, 0xAD)
        found |= bytes_between(data, position, 0x90, 0x90)
        found &= ~(bytes_between(data, position, 33, 255) >> ONE)
        found |= bytes_between(data, position, _FORM_FEED, _FORM_FEED)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _after_page_break(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Pass spaces that hold a form feed, and a page number on a line of its own among them. Else stay."""
    after = number_end = skip_spaces(data, position, end, kinds)
    while number_end < min(end, after + _LONGEST_PAGE_NUMBER) and 48 <= data[number_end] <= 57:
        number_end += 1
    beyond = skip_spaces(data, number_end, end, kinds)
    if (
        number_end > after
        and count_line_ends(data, position, after)
        and count_line_ends(data, number_end, beyond)
    ):
        after = beyond
    for index in range(position, after):
        if data[index] == _FORM_FEED:
            return after
    return position


@step
def _word_goes_on(
    data: Bytes, hyphen: int, start: int, end: int, language: Language, spelling: Spelling
) -> int:
    """Where the word that ends in this hyphen goes on; -1 when it does not."""
    kinds = language.characters.kinds
    point, after = decode(data, hyphen)
    if not (point == _HYPHEN or point == _SOFT_HYPHEN or point == _UNICODE_HYPHEN) or hyphen == start:
        return -1
    page_end = _after_page_break(data, after, end, kinds)
    rest = max(skip_spaces(data, after, end, kinds), page_end)
    if rest == after or rest == end:
        return -1
    first, second = kind_at(data, previous(data, hyphen), kinds)[0], kind_at(data, rest, kinds)[0]
    line_ends = 1 if page_end > after else count_line_ends(data, after, rest)
    if line_ends > 1 or first < MARK or first == DIGIT or first == UNSPACED:
        return -1
    if line_ends == 1 or point == _SOFT_HYPHEN:
        return rest if second == LOWER or second == UNCASED or first == second == UPPER else -1
    # Text whose line ends became spaces, but not "pre- and post-war".
    is_word = second != LOWER or roles_after(data, rest, end, language, spelling) & STOP_WORD
    return -1 if is_word or first == UPPER else rest


@step
def _before_page_break(data: Bytes, feed: int, start: int, end: int, kinds: Bytes) -> int:
    """Where the last line of text on the page ends."""
    last = number = trim_spaces(data, start, feed, kinds)
    while number > max(start, last - _LONGEST_PAGE_NUMBER) and 48 <= data[number - 1] <= 57:
        number -= 1
    earlier = trim_spaces(data, start, number, kinds)
    return earlier if number < last and _after_page_break(data, earlier, end, kinds) > feed else last


@step
def _sentence_goes_on(
    data: Bytes, last: int, rest: int, start: int, language: Language, spelling: Spelling
) -> bool:
    kinds = language.characters.kinds
    if data[last - 1] == _COMMA or roles_before(data, start, last, language, spelling) & DANGLING:
        return True
    return kind_at(data, previous(data, last), kinds)[0] >= MARK and kind_at(data, rest, kinds)[0] >= LOWER


@kernel
def find_broken(data: Bytes, offsets: Ints, language: Language, spelling: Spelling, edits: Edits) -> None:
    kinds, count = language.characters.kinds, 0
    for document in range(len(offsets) - 1):
        # Nothing before `start` is looked at again, so edits cannot overlap.
        start, end = offsets[document], offsets[document + 1]
        position = next_break(data, start, end)
        while position < end:
            after = position + 1
            if data[position] == _FORM_FEED:
                last = _before_page_break(data, position, start, end, kinds)
                after = max(_after_page_break(data, last, end, kinds), after)
                if (
                    start < last
                    and after < end
                    and _sentence_goes_on(data, last, after, start, language, spelling)
                ):
                    count = add_edit(edits, count, last, after, _SPACE, False)
                start = after
            elif position > start and data[position - 1] > 64 and after < end and data[after] <= _SPACE:
                hyphen = previous(data, after)
                rest = _word_goes_on(data, hyphen, start, end, language, spelling)
                if rest >= 0:
                    count = add_edit(edits, count, hyphen, rest, NOTHING, False)
                    start = after = rest
            position = next_break(data, after, end)
        edits.bounds[document + 1] = count


_INVISIBLE, _MARKUP, _LOOK_ALIKES, _BROKEN = range(4)


class CleanText:
    """A batch of texts in three states: as given, as shown in shards, and as scanned.

    The shown text lacks only the zero-width spaces inside words. A clean batch is never copied.
    """

    def __init__(self, data: Bytes, offsets: Ints, language: Language, markup: bool, any_xml: bool) -> None:
        """With `any_xml`, the markup is not only that of HTML and Markdown."""
        self.data, self.offsets, kinds = data, offsets, language.characters.kinds
        self._to_given = self._run(find_invisible, kinds) if self._may_need(_INVISIBLE) else []
        self.shown, self.shown_offsets, self._to_shown = self.data, self.offsets, list[Edited]()
        if markup and self._may_need(_MARKUP):
            self._to_shown += self._run(find_markup, kinds, html_names(), any_xml, new_closed_names())
        # An entity may have stood for an invisible character.
        if self._to_shown and self._may_need(_INVISIBLE):
            self._to_shown += self._run(find_invisible, kinds)
        if self._may_need(_LOOK_ALIKES):
            self._to_shown += self._run(find_look_alikes, kinds, DOUBLES)
        if self._may_need(_BROKEN):
            self._to_shown += self._run(find_broken, language, new_spelling())

    def in_shown(self, spans: Sentences) -> Sentences:
        """From ascending spans of the scanned text."""
        return _undo(self._to_shown, spans)

    def in_given(self, spans: Sentences) -> Sentences:
        """From ascending spans of the shown text."""
        return _undo(self._to_given, spans)

    def _may_need(self, repair: int) -> bool:
        """A pass that has nothing to look at is not even compiled."""
        return _has_candidate(self.data, self.offsets[0], self.offsets[-1], repair)

    def _run(self, find: Callable[..., None], *tables: Any) -> list[Edited]:
        if (edited := edit(find, self.data, self.offsets, *tables)) is None:
            return []
        self.data, self.offsets = edited.data, edited.offsets
        return [edited]


@kernel
def _has_candidate(data: Bytes, start: int, end: int, repair: int) -> bool:
    if repair == _INVISIBLE:
        return next_invisible(data, start, end) < end
    if repair == _MARKUP:
        return next_markup(data, start, end) < end
    return has_mixed_word(data, start, end) if repair == _LOOK_ALIKES else next_break(data, start, end) < end


def _undo(passes: list[Edited], spans: Sentences) -> Sentences:
    for edited in reversed(passes):
        spans = spans_before(edited, spans)
    return spans
