"""The passes in their order."""

from collections.abc import Callable
from typing import Any

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.decorators import kernel
from opt_prep.text.cleaning.broken import find_broken, next_break
from opt_prep.text.cleaning.edits import Edited, edit, spans_before
from opt_prep.text.cleaning.html_names import html_names
from opt_prep.text.cleaning.invisible import find_invisible, next_invisible
from opt_prep.text.cleaning.look_alikes import DOUBLES, find_look_alikes, has_mixed_word
from opt_prep.text.cleaning.markup import find_markup, next_markup
from opt_prep.text.cleaning.xml_tags import new_closed_names
from opt_prep.text.folding import new_spelling
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences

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
