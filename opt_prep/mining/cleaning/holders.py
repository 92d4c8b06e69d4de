"""Finds the benchmark items that documents hold.

`ItemSearch` looks for each item letter for letter, then with some words changed, and then in other words.
"""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.messages import shortened
from opt_prep.base.settings import Settings
from opt_prep.matching.facts import facts_of, number_agreement
from opt_prep.matching.passages.equal_runs import Runs, runs_in_order
from opt_prep.mining.cleaning.benchmark import FEWEST_WORDS, HeldItem, SoughtItems, count_words
from opt_prep.mining.cleaning.loss import EXCERPT_CHARACTERS
from opt_prep.mining.cleaning.reworded import RewordedSearch
from opt_prep.mining.cleaning.words import (
    FEWEST_LETTERS,
    PHRASE_WORDS,
    LetterMatch,
    WordedTexts,
    find_letters,
    letter_table,
    phrase_hashes,
    split_words,
)

# A document holds an edited item when so much of the item's own words stand in it, in runs of so many.
_ITEM_SHARE = 0.6
_SHORTEST_RUN = 3
# The own words of a shorter item are too few to tell it from a stock phrase, so all must be there.
_SHORT_ITEM_BYTES = 80
# A problem of the same pattern has other numbers.
_AGREEING_NUMBERS = 0.5
# An item with so many numbers is also held if all of them are there, and so much of its words in any runs.
_RETOLD_NUMBERS = 2
_RETOLD_SHARE = 0.5
# An item is compared with a document that has so much of its phrases.
_PHRASE_SHARE = 0.05

# A question that is sought with its options needs so much of them.
_OPTIONS_SHARE = 0.75
# Labels and markup may stand between a question and its options, up to about so many bytes for each.
_BYTES_BETWEEN_OPTIONS = 100
_WORD = re.compile(r"[a-z\d]+|[^\W_]")


class _HeldAt(NamedTuple):
    """The words of a text, from `first` to `end`, among which an item may stand."""

    text: int
    item: int
    first: int
    end: int


class _Pattern(NamedTuple):
    """Letters that show an item, perhaps only if its question and options stand around them."""

    item: int
    text: str
    needs_options: bool


class ItemSearch:
    """Finds the items that texts hold. Threads may share it, and it can be pickled."""

    def __init__(self, sought: SoughtItems, settings: Settings) -> None:
        self._sought = sought
        self._settings = settings
        self._patterns = list(_patterns(sought))
        self._letters = letter_table([pattern.text.encode() for pattern in self._patterns], settings)
        self._edited = _EditedSearch(sought)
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
        if self._reworded:
            for reworded in self._reworded.held_in(texts):
                key = reworded.text, reworded.item
                held.setdefault(key, HeldItem(*key, "reworded", round(reworded.cosine, 4), reworded.excerpt))
        return [
            held[key]._replace(excerpt=shortened(held[key].excerpt, EXCERPT_CHARACTERS))
            for key in sorted(held)
        ]

    def _excerpt(self, match: LetterMatch, pattern: _Pattern) -> str | None:
        """The text that shows the item, or None if these letters do not show it after all."""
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


class _EditedSearch:
    """Finds the items that a text holds with some of their words changed.

    Texts are looked up by the items' own phrases, and compared where many of those lie together.
    """

    def __init__(self, sought: SoughtItems) -> None:
        self._sought = sought
        words = sought.worded.words
        items = arrays.owners(words.bounds)
        own_bytes = np.bincount(items, (words.ends - words.starts + 1) * sought.is_own, len(sought.items))
        is_alone = np.array([use == "alone" for use in sought.uses], np.bool_)
        is_sought = is_alone & (own_bytes >= _SHORT_ITEM_BYTES)
        hashes = phrase_hashes(words.keys)
        starts = np.arange(len(hashes))
        own_before = arrays.offsets_of(sought.is_own)
        has_own_word = own_before[starts + PHRASE_WORDS] > own_before[starts]
        is_in_one_item = items[starts] == items[starts + PHRASE_WORDS - 1]
        starts = starts[has_own_word & is_in_one_item & is_sought[items[starts]]]
        starts = starts[np.argsort(hashes[starts], kind="stable")]
        # A grid of zeros would meet each place of another such grid.
        is_repeat = np.zeros(len(starts), np.bool_)
        is_repeat[1:] = (np.diff(hashes[starts]) == 0) & (np.diff(items[starts]) == 0)
        # By phrase, in the order of their hashes: its first word, and its item.
        self._starts = starts[~is_repeat]
        self._items = items[self._starts]
        self._hashes = hashes[self._starts]
        self._phrase_counts = np.bincount(self._items, minlength=len(sought.items))
        # By the top bits of a hash. Few phrases get past this to the slower search.
        bits = len(self._hashes).bit_length() + 6
        self._shift = np.uint64(64 - bits)
        self._may_be_there = np.zeros(1 << bits, np.bool_)
        self._may_be_there[self._hashes >> self._shift] = True

    def held_in(self, texts: WordedTexts, known: set[tuple[int, int]]) -> Iterator[HeldItem]:
        places = [place for place in self._likely_places(texts) if (place.text, place.item) not in known]
        if not places:
            return
        item_words = self._sought.worded.words
        shift = len(texts.words.keys)
        compared_keys = [item_words.keys[slice(*self._sought.worded.span(place.item))] for place in places]
        item_bounds = shift + arrays.offsets_of(list(map(len, compared_keys)))
        boxes = np.array(
            [[(place.first, place.end), item_bounds[box : box + 2]] for box, place in enumerate(places)]
        )
        runs = runs_in_order(np.concatenate([texts.words.keys, *compared_keys]), boxes)
        run_bounds = np.searchsorted(runs.boxes, np.arange(len(places) + 1))
        for box, (text, item, _, _) in enumerate(places):
            box_runs = runs.chosen(np.arange(run_bounds[box], run_bounds[box + 1]))
            # From here on, the item's words have the numbers that they have among all items.
            box_runs.firsts[:, 1] += item_words.bounds[item] - item_bounds[box]
            held = self._if_edited(texts, text, item, box_runs)
            held = held or self._if_retold(texts, text, item, box_runs)
            if held:
                yield held

    def _if_edited(self, texts: WordedTexts, text: int, item: int, runs: Runs) -> HeldItem | None:
        """Judge by long runs. The item may be cut short, so only the numbers of what is there must agree."""
        in_text, in_item = runs.chosen(runs.lengths >= _SHORTEST_RUN).words().T
        share = self._share(item, in_item)
        if share < _ITEM_SHARE:
            return None
        excerpt = texts.spelled(in_text[0], in_text[-1] + 1)
        item_text = self._sought.worded.spelled(in_item[0], in_item[-1] + 1)
        numbers = number_agreement(facts_of(excerpt), facts_of(item_text))
        if numbers.unshared and numbers.share() < _AGREEING_NUMBERS:
            return None
        return HeldItem(text, item, "near", round(share, 4), excerpt)

    def _if_retold(self, texts: WordedTexts, text: int, item: int, runs: Runs) -> HeldItem | None:
        """Judge by runs of any length. Then all of the item's numbers must be there."""
        in_text, in_item = runs.words().T
        share = self._share(item, in_item)
        if share < _RETOLD_SHARE:
            return None
        excerpt = texts.spelled(in_text[0], in_text[-1] + 1)
        numbers = facts_of(self._sought.own_text(item)).numbers
        if len(numbers) < _RETOLD_NUMBERS or not numbers <= facts_of(excerpt).numbers:
            return None
        return HeldItem(text, item, "near", round(share, 4), excerpt)

    def _share(self, item: int, words: Ints) -> float:
        is_own = self._sought.is_own
        return float(is_own[words].sum() / is_own[slice(*self._sought.worded.span(item))].sum())

    def _likely_places(self, texts: WordedTexts) -> Iterator[_HeldAt]:
        """For each item that a text has enough phrases of, the place where most of those lie."""
        starts, entries = self._equal_phrases(texts)
        holders = np.searchsorted(texts.words.bounds, starts, "right") - 1
        items = self._items[entries]
        # Where the item would begin.
        origins = starts - (self._starts[entries] - self._sought.worded.words.bounds[items])
        order = np.lexsort((origins, items, holders))
        edges = np.flatnonzero(np.diff(holders[order] << 32 | items[order], prepend=-1, append=-1))
        least_phrases = np.maximum(_PHRASE_SHARE * self._phrase_counts[items[order[edges[:-1]]]], 2)
        is_likely = np.diff(edges) >= least_phrases
        for group_start, group_end in itertools.compress(itertools.pairwise(edges.tolist()), is_likely):
            group = order[group_start:group_end]
            text = int(holders[group[0]])
            item = int(items[group[0]])
            first, end = self._sought.worded.span(item)
            slack = (end - first) // 2
            nearby = np.searchsorted(origins[group], origins[group] + slack, "right") - np.arange(len(group))
            origin = int(origins[group[nearby.argmax()]])
            text_first, text_end = texts.span(text)
            yield _HeldAt(text, item, max(origin - slack, text_first), min(origin + 4 * slack + 1, text_end))

    def _equal_phrases(self, texts: WordedTexts) -> tuple[Ints, Ints]:
        """The first word of each phrase that an item has too, and its entry."""
        hashes = phrase_hashes(texts.words.keys)
        starts = np.flatnonzero(self._may_be_there[(hashes >> self._shift).view(np.int64)])
        firsts = np.searchsorted(self._hashes, hashes[starts])
        bounds = arrays.offsets_of(np.searchsorted(self._hashes, hashes[starts], "right") - firsts)
        owners = arrays.owners(bounds)
        return starts[owners], firsts[owners] + np.arange(len(owners)) - bounds[owners]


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
