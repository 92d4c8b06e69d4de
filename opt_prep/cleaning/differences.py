"""Where two documents differ, and what sort of difference each is."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.cleaning.words import WordedTexts, are_among, phrase_hashes, split_words
from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Hashes, Ints
from opt_prep.core.settings import Settings
from opt_prep.matching.facts import NUMBER_WORDS
from opt_prep.matching.pieces.equal_runs import Runs, runs_in_order

# Any two texts share shorter runs by chance. Those count only between edits of a few words.
_SHORTEST_RUN = 4
_SMALL_EDIT_WORDS = 2
# A text is compared with only a stretch of one that is so many times as long.
_LOPSIDED = 20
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
    """Between two texts of a batch. `spans[side]` is a text's first word and the one after its last."""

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


def find_differences(worded: WordedTexts, pairs: Sequence[tuple[int, int]]) -> Iterator[Difference]:
    """Each text must have a word."""
    bounds = worded.words.bounds
    numbers = np.array(pairs, np.int64).reshape(-1, 2)
    boxes = np.stack([bounds[numbers], bounds[numbers + 1]], axis=2)
    runs = runs_in_order(worded.words.keys, _narrowed(worded.words.keys, boxes))
    longer_sizes = (boxes[..., 1] - boxes[..., 0]).max(axis=1)
    is_long = runs.lengths >= np.minimum(_SHORTEST_RUN, longer_sizes[runs.boxes])
    owners, starts, ends = gaps_between(boxes, runs.chosen(is_long))
    gaps = Gaps(starts, ends, *_sorts_of_gaps(worded, starts, ends))
    shares = _shares(worded, boxes, runs.chosen(is_long | _are_beside_small_edits(runs))).tolist()
    gap_bounds = np.searchsorted(owners, np.arange(len(boxes) + 1)).tolist()
    run_bounds = np.searchsorted(runs.boxes, np.arange(len(boxes) + 1)).tolist()
    first_box = np.zeros_like(runs.boxes)
    for pair, texts in enumerate(pairs):
        pair_gaps = Gaps._make(column[gap_bounds[pair] : gap_bounds[pair + 1]] for column in gaps)
        own_runs = slice(run_bounds[pair], run_bounds[pair + 1])
        pair_runs = Runs(first_box[own_runs], runs.firsts[own_runs], runs.lengths[own_runs])
        yield Difference(worded, texts, boxes[pair], pair_gaps, tuple(shares[pair]), pair_runs)


def counts_between(flags: Flags, starts: Ints, ends: Ints) -> Ints:
    places = flags.nonzero()[0]
    return places.searchsorted(ends) - places.searchsorted(starts)


def gaps_between(boxes: Ints, runs: Runs) -> tuple[Ints, Ints, Ints]:
    """The box, starts and ends of each gap."""
    bounds = np.searchsorted(runs.boxes, np.arange(len(boxes) + 1))
    starts = np.insert(runs.firsts + runs.lengths[:, None], bounds[:-1], boxes[..., 0], axis=0)
    ends = np.insert(runs.firsts, bounds[1:], boxes[..., 1], axis=0)
    owners = np.repeat(np.arange(len(boxes)), np.diff(bounds) + 1)
    has_words = (ends > starts).any(axis=1)
    return owners[has_words], starts[has_words], ends[has_words]


def _narrowed(keys: Hashes, boxes: Ints) -> Ints:
    """A paragraph is compared with its place in a book, since the book may be compared with thousands."""
    narrowed = boxes.copy()
    sizes = boxes[..., 1] - boxes[..., 0]
    is_lopsided = sizes.max(axis=1) > _LOPSIDED * np.maximum(sizes.min(axis=1), 100)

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
    """By words or by their bytes, whichever is less. Numbers are short words, and keys are long ones."""
    bytes_before = arrays.offsets_of(worded.words.ends - worded.words.starts)
    ends = runs.firsts + runs.lengths[:, None]
    shares = np.ones(boxes.shape[:2])
    for before in (np.arange(len(bytes_before)), bytes_before):
        standing = np.zeros(boxes.shape[:2], np.int64)
        np.add.at(standing, runs.boxes, before[ends] - before[runs.firsts])
        shares = np.minimum(shares, standing / (before[boxes[..., 1]] - before[boxes[..., 0]]))
    return shares


def _sorts_of_gaps(worded: WordedTexts, starts: Ints, ends: Ints) -> tuple[Flags, Flags]:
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
