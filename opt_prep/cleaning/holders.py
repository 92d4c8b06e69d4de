"""Finds the items that documents hold: letter for letter, with their options, or with some words changed."""

import collections
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opt_prep.cleaning.edited import EditedSearch
from opt_prep.cleaning.letters import FEWEST_LETTERS, LetterMatch, find_letters, letter_table
from opt_prep.cleaning.loss import EXCERPT_CHARACTERS
from opt_prep.cleaning.reworded import RewordedSearch
from opt_prep.cleaning.sought import FEWEST_WORDS, HeldItem, SoughtItems, count_words
from opt_prep.cleaning.words import split_words
from opt_prep.core.settings import Settings
from opt_prep.core.wording import shortened

_OPTIONS_SHARE = 0.75
# Labels and markup may stand between a question and its options, up to about so many bytes for each.
_BYTES_BETWEEN_OPTIONS = 100
_WORD = re.compile(r"[a-z\d]+|[^\W_]")


class _Pattern(NamedTuple):
    """Letters that show an item, perhaps only if its question and options stand around them."""

    item: int
    text: str
    needs_options: bool


class ItemSearch:
    """Threads may share it, and it can be pickled."""

    def __init__(self, sought: SoughtItems, settings: Settings) -> None:
        self._sought = sought
        self._settings = settings
        self._patterns = list(_patterns(sought))
        self._letters = letter_table([pattern.text.encode() for pattern in self._patterns], settings)
        self._edited = EditedSearch(sought)
        self._reworded = None if settings.meaning == "off" else RewordedSearch(sought, settings)

    def held_in(self, texts: Sequence[bytes]) -> list[HeldItem]:
        held: dict[tuple[int, int], HeldItem] = {}
        for match in find_letters(texts, self._letters, self._settings):
            pattern = self._patterns[match.number]
            key = match.document, pattern.item
            excerpt = None if key in held else self._excerpt(match, pattern)
            if excerpt:
                held[key] = HeldItem(*key, "exact", 1.0, excerpt)
        for edited in self._edited.held_in(split_words(texts, self._settings), set(held)):
            held[edited.text, edited.item] = edited
        for reworded in self._reworded.held_in(texts) if self._reworded else ():
            as_held = HeldItem(
                reworded.text, reworded.item, "reworded", round(reworded.cosine, 4), reworded.excerpt
            )
            held.setdefault((reworded.text, reworded.item), as_held)
        return [
            held[key]._replace(excerpt=shortened(held[key].excerpt, EXCERPT_CHARACTERS))
            for key in sorted(held)
        ]

    def _excerpt(self, match: LetterMatch, pattern: _Pattern) -> str | None:
        """None if these letters do not show the item after all."""
        spelling = match.spelling
        if not pattern.needs_options:
            edges = (spelling[max(edge - 1, 0) : edge + 1] for edge in (match.start, match.end))
            cuts_number = any(len(edge) == 2 and edge.isdigit() for edge in edges)
            return None if cuts_number else spelling[match.start : match.end].decode()
        item = self._sought.items[pattern.item]
        reach = sum(len(part.encode()) + _BYTES_BETWEEN_OPTIONS for part in (item.text, *item.options))
        around = _plain(spelling[max(match.start - reach, 0) : match.end + reach].decode(errors="ignore"))
        _, question, after = around.partition(_plain(item.text))
        options = sum(_plain(option) in f" {after}" for option in item.options)
        if not question or options < _OPTIONS_SHARE * len(item.options):
            return None
        return spelling[match.start : match.end + reach].decode(errors="ignore")


def _patterns(sought: SoughtItems) -> Iterator[_Pattern]:
    uses_of_text = collections.Counter(text for item in sought.items for text in (item.text, *item.options))
    for number, (item, use) in enumerate(zip(sought.items, sought.uses, strict=True)):
        if use == "alone":
            yield _Pattern(number, item.text, False)
            own_text = sought.own_text(number)
            if own_text != item.text and count_words(own_text) >= FEWEST_WORDS:
                yield _Pattern(number, own_text, False)
        elif use == "with options":
            parts = [
                part for part in (item.text, *item.options) if sum(map(str.isalnum, part)) >= FEWEST_LETTERS
            ]
            # One of two parts is there even if an option was changed.
            for part in sorted(parts, key=lambda part: (uses_of_text[part], -len(part)))[:2]:
                yield _Pattern(number, part, True)
            if not parts:
                labelled = (
                    f"{label} {option}" for label, option in zip("ABCDEFGHIJ", item.options, strict=False)
                )
                yield _Pattern(number, " ".join([item.text, *item.options]), False)
                yield _Pattern(number, " ".join([item.text, *labelled]), False)


def _plain(text: str) -> str:
    """Its words, each between spaces."""
    words = _WORD.findall(unicodedata.normalize("NFKD", text.casefold()))
    return f" {' '.join(words)} "
