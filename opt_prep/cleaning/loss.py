"""Whether removing a document loses nearly nothing, if another one stays."""

import collections
import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.cleaning.corpus import FIELD_END
from opt_prep.cleaning.differences import Difference, counts_between, gaps_between
from opt_prep.cleaning.words import PHRASE_WORDS, are_among, phrase_hashes, words_in_phrases
from opt_prep.core.arrays import Flags, Hashes, Ints
from opt_prep.core.wording import shortened

# In a shorter text any word may be the point, so it must stand in the other unbroken.
_SHORT_WORDS = 50
# A shorter one may stand in any long text by chance, so nothing may be added to it either.
_TINY_WORDS = 20
# A longer text may have one changed fact for so many words, as a page has its date.
_WORDS_A_FACT = 80
# A word that it has so many times, and so many times as often as the other, is a subject of its own.
_SUBJECT_USES = 3
# So many words of its own in one place are no slip in a much-copied text.
_SLOT_WORDS = 6
# So many of the gaps of a rough copy are slips.
_SLIPS_SHARE = 0.6
# Runs of a few words between edits may make up so much of the threshold.
_SHORT_RUNS_SHARE = 0.04
# Passages that take the place of others, as two answers to one question do, may use so much of what the
# threshold allows to be lost.
_REPLACED_ALLOWANCE = 0.5
_PASSAGE_WORDS = 4
EXCERPT_CHARACTERS = 300


class Cover(NamedTuple):
    """How a document stands in another. `lost` is what it has and the other lacks, the longest first."""

    kind: Literal["exact", "near", "part"]
    share: float
    excerpt: str
    lost: list[str]


class OneSide:
    """A difference as one of its documents sees it. Its words are numbered from 0."""

    def __init__(self, difference: Difference, side: int, threshold: float) -> None:
        self._difference = difference
        self._side = side
        self._threshold = threshold
        self._first, end = difference.spans[side].tolist()
        self._size = end - self._first
        self._starts: Ints = difference.gaps.starts[:, side] - self._first
        self._ends: Ints = difference.gaps.ends[:, side] - self._first
        # Its words in the gaps, and those of them that are not even in a short run.
        self._is_lost = self._words_between(self._starts, self._ends)
        run_starts = difference.runs.firsts[:, side] - self._first
        self._is_new = ~self._words_between(run_starts, run_starts + difference.runs.lengths)

    def loses_little(self) -> bool:
        """As a whole, and in each of its columns or turns."""
        reversals = np.count_nonzero(self._difference.gaps.reverses)
        # Someone made just this change on purpose.
        if reversals and 2 * reversals >= len(self._starts):
            return False
        return all(map(self._is_covered, [np.ones(self._size, np.bool_), *self._fields()]))

    def loses_little_beside(self, template: Hashes) -> bool:
        """The same for the words that are not in these phrases, which many documents share."""
        is_usual = [are_among(phrase_hashes(self._keys(side)), template) for side in range(2)]
        is_own = ~words_in_phrases(is_usual[self._side], self._size)
        if self._is_rough_copy(is_usual, is_own):
            return True
        return bool(is_own.any()) and self._is_covered(is_own)

    def cover(self) -> Cover:
        worded = self._difference.worded
        shares = self._difference.shares
        runs = self._difference.runs
        longest = runs.lengths.argmax()
        start = runs.firsts[longest, self._side]
        excerpt = worded.spelled(start, start + min(runs.lengths[longest], EXCERPT_CHARACTERS))
        return Cover(
            kind="part" if self._difference.is_part(self._side) else "near",
            share=math.floor(shares[self._side] * 10_000 + 1e-6) / 10_000,
            excerpt=shortened(excerpt, EXCERPT_CHARACTERS),
            lost=self._lost_texts(),
        )

    def _is_covered(self, is_counted: Flags) -> bool:
        """The verdict on some of its words, as if they were all."""
        words = np.count_nonzero(is_counted)
        is_empty = self._starts == self._ends
        is_touched = counts_between(is_counted, self._starts - is_empty, self._ends + is_empty) > 0
        if words < _TINY_WORDS:
            return not is_touched.any()
        if words < _SHORT_WORDS:
            # It may open with another name or greeting.
            is_opening = (self._ends <= 1) & ~self._changes_fact
            is_beyond_it = (self._ends == 0) | (self._starts == self._size)
            return not (is_touched & ~is_opening & ~is_beyond_it).any()
        lost = counts_between(is_counted, self._starts, self._ends)
        allowance = 1 - self._threshold
        if lost.sum() > (allowance + _SHORT_RUNS_SHARE) * words:
            return False
        if lost[self._says_something_else()].sum() > _REPLACED_ALLOWANCE * allowance * words:
            return False
        return bool(np.count_nonzero(is_touched & self._changes_fact) * _WORDS_A_FACT <= words)

    def _says_something_else(self) -> Flags:
        """By gap: both sides have a passage there, and those have little in common."""
        gaps = self._difference.gaps
        is_passage = (gaps.ends - gaps.starts).min(axis=1) >= _PASSAGE_WORDS
        return is_passage & (
            2 * counts_between(self._is_new, self._starts, self._ends) > self._ends - self._starts
        )

    def _keys(self, side: int) -> Hashes:
        first, end = self._difference.spans[side]
        return self._difference.worded.words.keys[first:end]

    @functools.cached_property
    def _changes_fact(self) -> Flags:
        gaps = self._difference.gaps
        return gaps.changes_number | gaps.reverses | self._has_subject()

    def _has_subject(self) -> Flags:
        """By gap. A page on one function may well name its sibling once."""
        keys = self._keys(self._side)
        uses = collections.Counter(keys[self._is_new].tolist())
        repeated = {key: count for key, count in uses.items() if count >= _SUBJECT_USES}
        if not repeated:
            return np.zeros(len(self._starts), np.bool_)
        other_uses = collections.Counter(self._keys(1 - self._side).tolist())
        subjects = sorted(key for key, count in repeated.items() if count >= _SUBJECT_USES * other_uses[key])
        is_subject = are_among(keys, np.array(subjects, np.uint64))
        return counts_between(is_subject & self._is_new, self._starts, self._ends) > 0

    def _fields(self) -> list[Flags]:
        """The words of those of its columns or turns that a gap touches, if it has several."""
        worded = self._difference.worded
        text = self._difference.texts[self._side]
        start, end = worded.offsets[text : text + 2].tolist()
        fields = worded.data[start:end].tobytes().split(FIELD_END.encode())
        if len(fields) == 1:
            return []
        field_ends = start + np.cumsum([len(field) + len(FIELD_END) for field in fields])
        field_of_word = np.searchsorted(
            field_ends, worded.words.starts[self._first : self._first + self._size], "right"
        )
        edges = np.concatenate([self._starts - 1, self._ends, self._is_lost.nonzero()[0]])
        return [field_of_word == field for field in np.unique(field_of_word.take(edges, mode="clip"))]

    def _is_rough_copy(self, is_usual: list[Flags], is_own: Flags) -> bool:
        """Copies of one page each depart from its wording somewhere else. Rows fill a template in one place.

        So most gaps of a copy are slips, where one side has the usual wording and the other has not.
        """
        new_words = counts_between(is_own & self._is_new, self._starts, self._ends)
        if ((new_words >= _SLOT_WORDS) & (2 * new_words > self._ends - self._starts)).any():
            return False
        _, starts, ends = gaps_between(self._difference.spans[None], self._difference.runs)
        keeps_wording = []
        for side, (first, end) in enumerate(self._difference.spans):
            side_starts = starts[:, side] - first
            side_ends = ends[:, side] - first
            is_unusual = ~words_in_phrases(is_usual[side], end - first)
            # This tells a side without words there, where the usual wording goes straight on.
            has_phrase = counts_between(is_usual[side], side_starts - PHRASE_WORDS + 1, side_ends) > 0
            keeps_wording.append(has_phrase & (counts_between(is_unusual, side_starts, side_ends) == 0))
        return bool(np.mean(keeps_wording[0] != keeps_wording[1]) >= _SLIPS_SHARE)

    def _words_between(self, starts: Ints, ends: Ints) -> Flags:
        steps = np.zeros(self._size + 1, np.int8)
        steps[starts] += 1
        steps[ends] -= 1
        return steps[:-1].cumsum() > 0

    def _lost_texts(self) -> list[str]:
        sizes = self._ends - self._starts
        longest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        starts = self._first + self._starts[longest_first]
        lost = []
        room = EXCERPT_CHARACTERS
        for start, size in zip(starts.tolist(), sizes[longest_first].tolist(), strict=True):
            text = self._difference.worded.spelled(start, start + size)
            lost.append(shortened(text, EXCERPT_CHARACTERS))
            room -= len(text)
            if room <= 0:
                break
        return lost
