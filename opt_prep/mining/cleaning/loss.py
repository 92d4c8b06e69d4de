"""Whether removing a document loses nearly nothing, if another one stays.

`find_differences` says where two documents differ, and of what sort each difference is. `OneSide` then
judges those differences for one of the two.
"""

import collections
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.messages import shortened
from opt_prep.base.settings import Settings
from opt_prep.matching.facts import NUMBER_WORDS
from opt_prep.matching.passages.equal_runs import Runs, runs_in_order
from opt_prep.mining.cleaning.rows import FIELD_END
from opt_prep.mining.cleaning.words import (
    PHRASE_WORDS,
    WordedTexts,
    are_among,
    phrase_hashes,
    split_words,
    words_in_phrases,
)

# Any two texts share shorter runs by chance. Those count only between edits of a few words.
_SHORTEST_RUN = 4
_SMALL_EDIT_WORDS = 2
# A text is compared with only a stretch of one that is so many times as long.
_LOPSIDED = 20
# For that, a shorter text counts as having so many words.
_LOPSIDED_LEAST_WORDS = 100
# The first words of a longer gap tell its sort.
_LONGEST_SORTED_GAP = 100
# A text is a part of another whose share is so much lower.
_PART_MARGIN = 0.1
# A negation or a sign is the point of a difference that has at most so many words on both sides together.
_SMALL_GAP_WORDS = 6
# "Isn't" is the two words "isn" and "t".
_NEGATIONS = (
    "not no never neither nor none cannot without t non pas jamais nicht kein keine nie niet não nunca "
    "не нет 不 没 未"
)
# A minus is a word before a bracket, and an exclamation mark before an equals sign.
_SIGNS = "+ < = > % ± × ÷ ≤ ≥ ≠ ≈ * / & | ^ ~ != -("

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


class Gaps(NamedTuple):
    """What lies before, between and after the equal runs. Words are numbered through the batch.

    `starts[gap, side]` is its first word and `ends[gap, side]` the one after its last. One side may be empty.
    """

    starts: Ints
    ends: Ints
    # Both sides have a number there.
    changes_number: Flags
    # One side has a negation there that the other lacks, or they differ in nothing but signs.
    reverses: Flags


class Difference(NamedTuple):
    """How two texts of a batch differ. `spans[side]` is a text's first word and the one after its last."""

    worded: WordedTexts
    texts: tuple[int, int]
    spans: Ints
    gaps: Gaps
    # For each side, how much of it stands in the other.
    shares: tuple[float, float]
    # The runs of any length. Their box is 0.
    runs: Runs

    def is_part(self, side: int) -> bool:
        return self.shares[side] - self.shares[1 - side] >= _PART_MARGIN


class Cover(NamedTuple):
    """How a document stands in another. `lost` is what it has and the other lacks, the longest first."""

    kind: Literal["exact", "near", "part"]
    share: float
    excerpt: str
    lost: list[str]


def find_differences(worded: WordedTexts, pairs: Sequence[tuple[int, int]]) -> Iterator[Difference]:
    """Compare these pairs of the batch's texts. Each text must have a word."""
    bounds = worded.words.bounds
    numbers = np.array(pairs, np.int64).reshape(-1, 2)
    boxes = np.stack([bounds[numbers], bounds[numbers + 1]], axis=2)
    runs = runs_in_order(worded.words.keys, _narrowed(worded.words.keys, boxes))
    longer_sizes = (boxes[..., 1] - boxes[..., 0]).max(axis=1)
    is_long = runs.lengths >= np.minimum(_SHORTEST_RUN, longer_sizes[runs.boxes])
    owners, starts, ends = _gaps_between(boxes, runs.chosen(is_long))
    gaps = Gaps(starts, ends, *_sorts_of_gaps(worded, starts, ends))
    shares = _shares(worded, boxes, runs.chosen(is_long | _are_beside_small_edits(runs))).tolist()
    gap_bounds = np.searchsorted(owners, np.arange(len(boxes) + 1)).tolist()
    run_bounds = np.searchsorted(runs.boxes, np.arange(len(boxes) + 1)).tolist()
    first_box = np.zeros_like(runs.boxes)
    for pair, texts in enumerate(pairs):
        pair_gaps = Gaps._make(column[gap_bounds[pair] : gap_bounds[pair + 1]] for column in gaps)
        of_pair = slice(run_bounds[pair], run_bounds[pair + 1])
        pair_runs = Runs(first_box[of_pair], runs.firsts[of_pair], runs.lengths[of_pair])
        yield Difference(worded, texts, boxes[pair], pair_gaps, tuple(shares[pair]), pair_runs)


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
        """Whether the other document has nearly all of this one, and of each of its columns or turns."""
        reversals = np.count_nonzero(self._difference.gaps.reverses)
        # Someone made just this change on purpose.
        if reversals and 2 * reversals >= len(self._starts):
            return False
        return all(map(self._is_covered, [np.ones(self._size, np.bool_), *self._fields()]))

    def loses_little_beside(self, template: Hashes) -> bool:
        """The same for the words that are not in these phrases, which many documents share."""
        is_usual = [are_among(phrase_hashes(self._keys(side)), template) for side in range(2)]
        is_distinctive = ~words_in_phrases(is_usual[self._side], self._size)
        if self._is_rough_copy(is_usual, is_distinctive):
            return True
        return bool(is_distinctive.any()) and self._is_covered(is_distinctive)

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
        is_touched = _counts_between(is_counted, self._starts - is_empty, self._ends + is_empty) > 0
        if words < _TINY_WORDS:
            return not is_touched.any()
        if words < _SHORT_WORDS:
            # It may open with another name or greeting.
            is_opening = (self._ends <= 1) & ~self._changes_fact
            is_beyond_it = (self._ends == 0) | (self._starts == self._size)
            return not (is_touched & ~is_opening & ~is_beyond_it).any()
        lost = _counts_between(is_counted, self._starts, self._ends)
        allowance = 1 - self._threshold
        if lost.sum() > (allowance + _SHORT_RUNS_SHARE) * words:
            return False
        if lost[self._says_something_else()].sum() > _REPLACED_ALLOWANCE * allowance * words:
            return False
        return bool(np.count_nonzero(is_touched & self._changes_fact) * _WORDS_A_FACT <= words)

    def _says_something_else(self) -> Flags:
        """For each gap, whether both sides have a passage there, and those have little in common."""
        gaps = self._difference.gaps
        is_passage = (gaps.ends - gaps.starts).min(axis=1) >= _PASSAGE_WORDS
        return is_passage & (
            2 * _counts_between(self._is_new, self._starts, self._ends) > self._ends - self._starts
        )

    def _keys(self, side: int) -> Hashes:
        first, end = self._difference.spans[side]
        return self._difference.worded.words.keys[first:end]

    @functools.cached_property
    def _changes_fact(self) -> Flags:
        gaps = self._difference.gaps
        return gaps.changes_number | gaps.reverses | self._has_subject()

    def _has_subject(self) -> Flags:
        """For each gap, whether it has a word that this text uses much, and the other hardly or never."""
        keys = self._keys(self._side)
        uses = collections.Counter(keys[self._is_new].tolist())
        repeated = {key: count for key, count in uses.items() if count >= _SUBJECT_USES}
        if not repeated:
            return np.zeros(len(self._starts), np.bool_)
        other_uses = collections.Counter(self._keys(1 - self._side).tolist())
        subjects = sorted(key for key, count in repeated.items() if count >= _SUBJECT_USES * other_uses[key])
        is_subject = are_among(keys, np.array(subjects, np.uint64))
        return _counts_between(is_subject & self._is_new, self._starts, self._ends) > 0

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

    def _is_rough_copy(self, is_usual: list[Flags], is_distinctive: Flags) -> bool:
        """Copies of one page each depart from its wording somewhere else. Rows fill a template in one place.

        So most gaps of a copy are slips, where one side has the usual wording and the other has not.
        """
        new_words = _counts_between(is_distinctive & self._is_new, self._starts, self._ends)
        if ((new_words >= _SLOT_WORDS) & (2 * new_words > self._ends - self._starts)).any():
            return False
        _, starts, ends = _gaps_between(self._difference.spans[None], self._difference.runs)
        keeps_wording = []
        for side, (first, end) in enumerate(self._difference.spans):
            side_starts = starts[:, side] - first
            side_ends = ends[:, side] - first
            is_unusual = ~words_in_phrases(is_usual[side], end - first)
            # This tells a side without words there, where the usual wording goes straight on.
            has_phrase = _counts_between(is_usual[side], side_starts - PHRASE_WORDS + 1, side_ends) > 0
            keeps_wording.append(has_phrase & (_counts_between(is_unusual, side_starts, side_ends) == 0))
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


def _counts_between(flags: Flags, starts: Ints, ends: Ints) -> Ints:
    """How many flags are set in each span."""
    places = flags.nonzero()[0]
    return places.searchsorted(ends) - places.searchsorted(starts)


def _gaps_between(boxes: Ints, runs: Runs) -> tuple[Ints, Ints, Ints]:
    """The box, starts and ends of each gap."""
    bounds = np.searchsorted(runs.boxes, np.arange(len(boxes) + 1))
    starts = np.insert(runs.firsts + runs.lengths[:, None], bounds[:-1], boxes[..., 0], axis=0)
    ends = np.insert(runs.firsts, bounds[1:], boxes[..., 1], axis=0)
    owners = np.repeat(np.arange(len(boxes)), np.diff(bounds) + 1)
    has_words = (ends > starts).any(axis=1)
    return owners[has_words], starts[has_words], ends[has_words]


def _narrowed(keys: Hashes, boxes: Ints) -> Ints:
    """Narrow a far longer text to the stretch where the shorter one may stand.

    So a paragraph is compared only with its place in a book, which may be compared with thousands.
    """
    narrowed = boxes.copy()
    sizes = boxes[..., 1] - boxes[..., 0]
    is_lopsided = sizes.max(axis=1) > _LOPSIDED * np.maximum(sizes.min(axis=1), _LOPSIDED_LEAST_WORDS)

    @functools.lru_cache(1)
    def first_places(first: int, end: int) -> tuple[Hashes, Ints]:
        return np.unique(phrase_hashes(keys[first:end]), return_index=True)

    for pair in np.flatnonzero(is_lopsided).tolist():
        long_side = sizes[pair].argmax()
        first, end = boxes[pair, long_side].tolist()
        phrases, places = first_places(first, end)
        sought = phrase_hashes(keys[slice(*boxes[pair, 1 - long_side])])
        there = np.flatnonzero(are_among(sought, phrases))
        origins = np.sort(places[np.searchsorted(phrases, sought[there])] - there)
        if len(origins):
            reach = 3 * sizes[pair].min()
            # Stock phrases point to many places, and the others all to one.
            nearby = np.searchsorted(origins, origins + reach // 3) - np.arange(len(origins))
            origin = first + origins[nearby.argmax()]
            narrowed[pair, long_side] = max(origin - reach, first), min(origin + reach, end)
    return narrowed


def _are_beside_small_edits(runs: Runs) -> Flags:
    """Whether the runs before and after each one are close on both sides."""
    distances = (runs.firsts[1:] - runs.firsts[:-1] - runs.lengths[:-1, None]).max(axis=1)
    is_close = np.zeros(len(runs.boxes) + 1, np.bool_)
    is_close[1:-1] = (distances <= _SMALL_EDIT_WORDS) & (np.diff(runs.boxes) == 0)
    return is_close[:-1] & is_close[1:]


def _shares(worded: WordedTexts, boxes: Ints, runs: Runs) -> np.ndarray:
    """How much of each text lies in the runs: in words or in bytes, whichever is less.

    Both are needed, since numbers are short words, and keys are long ones.
    """
    bytes_before = arrays.offsets_of(worded.words.ends - worded.words.starts)
    ends = runs.firsts + runs.lengths[:, None]
    shares = np.ones(boxes.shape[:2])
    for before in (np.arange(len(bytes_before)), bytes_before):
        standing = np.zeros(boxes.shape[:2], np.int64)
        np.add.at(standing, runs.boxes, before[ends] - before[runs.firsts])
        shares = np.minimum(shares, standing / (before[boxes[..., 1]] - before[boxes[..., 0]]))
    return shares


def _sorts_of_gaps(worded: WordedTexts, starts: Ints, ends: Ints) -> tuple[Flags, Flags]:
    """The fields `changes_number` and `reverses` of these gaps."""
    sizes = np.minimum(ends - starts, _LONGEST_SORTED_GAP)
    bounds = arrays.offsets_of(sizes.ravel())
    stretches = arrays.owners(bounds)
    words = starts.ravel()[stretches] + np.arange(len(stretches)) - bounds[stretches]
    keys = worded.words.keys[words]
    edge_bytes = worded.data[np.stack([worded.words.starts[words], worded.words.ends[words] - 1])]

    def by_side(flags: Flags) -> Ints:
        return np.bincount(stretches[flags], minlength=sizes.size).reshape(-1, 2)

    has_digit = ((edge_bytes >= ord("0")) & (edge_bytes <= ord("9"))).any(axis=0)
    numbers = by_side(has_digit | are_among(keys, _keys_of(" ".join(NUMBER_WORDS))))
    negations = by_side(are_among(keys, _keys_of(_NEGATIONS)))
    signs = by_side(are_among(keys, _keys_of(_SIGNS)))
    negates = (negations[:, 0] != negations[:, 1]) & (sizes[:, 0] != sizes[:, 1])
    changes_sign = (signs == sizes).all(axis=1)
    return numbers.min(axis=1) > 0, (negates | changes_sign) & (sizes.sum(axis=1) <= _SMALL_GAP_WORDS)


@functools.cache
def _keys_of(words: str) -> Hashes:
    return np.unique(split_words([words.encode()], Settings(markup="none")).words.keys)
