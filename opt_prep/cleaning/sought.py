"""What is sought of a benchmark: that which makes one question that question."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.cleaning.benchmark import Item
from opt_prep.cleaning.words import WordedTexts, are_among, phrase_hashes, split_words, words_in_phrases
from opt_prep.core.arrays import Flags
from opt_prep.core.settings import Settings
from opt_prep.text.scanner import scanner_for

FEWEST_WORDS = 8
# An answer is mostly a plain fact, which any page may state.
_FEWEST_ANSWER_WORDS = 20
# A whole cell is shared when so many different rows have it, and a phrase when so many different items do.
_ROWS_OF_SHARED_CELL = 3
_ITEMS_OF_SHARED_PHRASE = 6
# A question with options needs so many words to be sought without them, apart from stop words and these.
_FEWEST_SUBJECT_WORDS = 4
_EXAM_WORDS = (
    "following statement true false correct incorrect right wrong best likely accurate describe explain "
    "answer option choice choose select sentence passage text according author question given listed "
    "example apply complete information support infer conclusion main idea purpose except mark"
)
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W_][^\s{_UNSPACED}]*")

# An item that is sought `alone` is sought with its options too.
Use = Literal["alone", "with options", "too short", "shared"]


class HeldItem(NamedTuple):
    """`share` is that of the item's words which stand in the text, or the cosine of a reworded one."""

    text: int
    item: int
    kind: Literal["exact", "near", "reworded"]
    share: float
    excerpt: str


class SoughtItems(NamedTuple):
    items: Sequence[Item]
    uses: list[Use]
    worded: WordedTexts
    # For each of their words: whether it lies outside the phrases that many items share.
    is_own: Flags

    def own_text(self, item: int) -> str:
        """Without an instruction before or after it. Empty if it has no word of its own."""
        first, end = self.worded.span(item)
        places = first + np.flatnonzero(self.is_own[first:end])
        if not len(places):
            return ""
        # A few common words at an edge, such as "does she have left", are no instruction.
        start = places[0] if places[0] - first >= FEWEST_WORDS else first
        stop = places[-1] + 1 if end - places[-1] > FEWEST_WORDS else end
        return self.items[item].text if (start, stop) == (first, end) else self.worded.spelled(start, stop)


def choose_sought(items: Sequence[Item], settings: Settings) -> SoughtItems:
    worded = split_words([item.text.encode() for item in items], settings)
    shared_cells = _shared_cells(items)
    options_by_text = collections.defaultdict(set)
    for item in items:
        options_by_text[item.text].add(frozenset(item.options))
    exam_stems = set(scanner_for(settings).word_ids(_EXAM_WORDS.split()).tolist())

    def use_of(item: Item) -> Use:
        if item.options:
            is_stock = len(options_by_text[item.text]) > 1 or _is_stock_stem(item.text, exam_stems, settings)
            if count_words(item.text) >= FEWEST_WORDS and not is_stock:
                return "alone"
            is_long = count_words(" ".join([item.text, *item.options])) >= FEWEST_WORDS
            return "with options" if is_long else "too short"
        if count_words(item.text) < (_FEWEST_ANSWER_WORDS if item.role == "answer" else FEWEST_WORDS):
            return "too short"
        return "shared" if (item.file, item.text) in shared_cells else "alone"

    is_own = _outside_shared_phrases(items, worded)
    return SoughtItems(items, list(map(use_of, items)), worded, is_own)


def count_words(text: str) -> int:
    """Enough of them to tell a short text."""
    return len(_WORD.findall(text[:2000]))


def _shared_cells(items: Sequence[Item]) -> set[tuple[str, str]]:
    """Each with its file: the texts that most of its rows have, or several rows that are not one question."""
    shared = set()
    for file, file_items in itertools.groupby(items, lambda item: item.file):
        rows = collections.defaultdict(set)
        questions = set()
        for item in file_items:
            rows[item.row].add(item.text)
            if item.role == "question":
                questions.add(item.text)
        different_rows = set(map(frozenset, rows.values()))
        # One question may come several times, with other labels or short answers.
        long_parts = {
            frozenset(text for text in row if count_words(text) >= FEWEST_WORDS) for row in different_rows
        }
        for text, count in collections.Counter(itertools.chain(*different_rows)).items():
            if count > max(len(different_rows) / 2, 1):
                shared.add((file, text))
        for text, count in collections.Counter(itertools.chain(*long_parts)).items():
            if count >= _ROWS_OF_SHARED_CELL and text not in questions:
                shared.add((file, text))
    return shared


def _is_stock_stem(text: str, exam_stems: set[int], settings: Settings) -> bool:
    words = _WORD.findall(text[:400])
    stems = scanner_for(settings).word_ids(words).tolist()
    numbers = sum(word[0].isdigit() for word, stem in zip(words, stems, strict=True) if not stem)
    return len(set(stems) - exam_stems - {0}) + numbers < _FEWEST_SUBJECT_WORDS


def _outside_shared_phrases(items: Sequence[Item], worded: WordedTexts) -> Flags:
    """In a small benchmark, a phrase is shared if most rows have it."""
    rows = len({(item.file, item.row) for item in items})
    keys = worded.words.keys
    by_item = [phrase_hashes(keys[slice(*worded.span(item))]) for item in range(len(items))]
    by_text = {item.text: np.unique(hashes) for item, hashes in zip(items, by_item, strict=True)}
    phrases, holders = np.unique(np.concatenate([keys[:0], *by_text.values()]), return_counts=True)
    shared = phrases[holders >= min(_ITEMS_OF_SHARED_PHRASE, max(rows // 2 + 1, 2))]
    is_own = np.ones(len(keys), np.bool_)
    for item, hashes in enumerate(by_item):
        first, end = worded.span(item)
        is_own[first:end] = ~words_in_phrases(are_among(hashes, shared), end - first)
    return is_own
