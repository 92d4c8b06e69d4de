"""The passes in their order."""

from collections.abc import Callable
from typing import Any

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.text.cleaning.broken import find_broken
from opt_prep.text.cleaning.edits import Edited, edit, spans_before
from opt_prep.text.cleaning.html_names import html_names
from opt_prep.text.cleaning.invisible import find_invisible
from opt_prep.text.cleaning.look_alikes import DOUBLES, find_look_alikes
from opt_prep.text.cleaning.markup import find_markup
from opt_prep.text.folding import new_spelling
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences


class CleanText:
    """A batch of texts in three states: as given, as shown in shards, and as scanned.

    The shown text lacks only the zero-width spaces inside words. A clean batch is never copied.
    """

    def __init__(self, data: Bytes, offsets: Ints, language: Language, markup: bool) -> None:
        self.data, self.offsets, kinds = data, offsets, language.characters.kinds
        self._to_given = self._run(find_invisible, kinds)
        self.shown, self.shown_offsets = self.data, self.offsets
        self._to_shown = self._run(find_markup, kinds, html_names()) if markup else []
        # An entity may have stood for an invisible character.
        self._to_shown += self._run(find_invisible, kinds) if self._to_shown else []
        self._to_shown += self._run(find_look_alikes, kinds, DOUBLES)
        self._to_shown += self._run(find_broken, language, new_spelling())

    def in_shown(self, spans: Sentences) -> Sentences:
        """From ascending spans of the scanned text."""
        return _undo(self._to_shown, spans)

    def in_given(self, spans: Sentences) -> Sentences:
        """From ascending spans of the shown text."""
        return _undo(self._to_given, spans)

    def _run(self, find: Callable[..., None], *tables: Any) -> list[Edited]:
        if not len(self.data) or (edited := edit(find, self.data, self.offsets, *tables)) is None:
            return []
        self.data, self.offsets = edited.data, edited.offsets
        return [edited]


def _undo(passes: list[Edited], spans: Sentences) -> Sentences:
    for edited in reversed(passes):
        spans = spans_before(edited, spans)
    return spans
