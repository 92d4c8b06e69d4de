"""The search by words: boxes are grown and joined, weak ones dropped, and summaries added.

One search treats its two sides differently. So each pair is searched both ways, and the best results stay.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Indices, Ints, SpanSet
from opt_prep.base.kernels import inlined, kernel
from opt_prep.matching.overlap import Sides
from opt_prep.matching.passages.edges import place_edges
from opt_prep.matching.passages.growing import RULES, WHOLE_COPY_CREDIT, Boxes, find_summaries, grow_boxes
from opt_prep.matching.passages.seeds import WordSequence, find_seeds
from opt_prep.text.words import Lexicon

# From this similarity a passage is a copy.
COPY = 0.9

Sequences = tuple[WordSequence, WordSequence]


class Passages(NamedTuple):
    """`spans[passage, side]` is a start and an end in the scanned text."""

    pairs: Ints
    spans: Ints
    # NaN once meaning has had a part in the passage.
    similarities: Floats
    is_summary: Flags

    def chosen(self, which: Ints | Flags) -> "Passages":
        return Passages._make(column[which] for column in self)

    def turned(self) -> "Passages":
        """As the other side sees them."""
        return self._replace(spans=self.spans[:, ::-1])

    def beside(self, others: "Passages") -> "Passages":
        """Both, by pair and in the order of the source."""
        both = Passages._make(map(np.concatenate, zip(self, others, strict=True)))
        return both.chosen(np.lexsort((both.spans[:, 1, 0], both.spans[:, 0, 0], both.pairs)))


class _Proposals(NamedTuple):
    """Passages that may overlap, with their `runs[passage, side]` of words."""

    passages: Passages
    runs: Ints

    def chosen(self, which: Ints | Flags) -> "_Proposals":
        return _Proposals(self.passages.chosen(which), self.runs[which])

    def turned(self) -> "_Proposals":
        return _Proposals(self.passages.turned(), self.runs[:, ::-1])

    def lengths(self) -> Ints:
        return self.runs[..., 1] - self.runs[..., 0]


def search(sides: Sides, sequences: Sequences, lexicon: Lexicon) -> Passages:
    """The passages of a batch, by pair and in the order of the source."""
    twins = _twins(sides)
    pairs = np.setdiff1d(np.arange(len(sides[0].offsets) - 1), twins.pairs)
    forth, source_summaries = _one_way(sides, sequences, pairs, lexicon)
    back, target_summaries = _one_way(sides[::-1], sequences[::-1], pairs, lexicon)
    best = _best_of(_together([forth, back.turned()]), are_turned(sides), sequences)
    return twins.beside(_with_summaries(best, [source_summaries, target_summaries.turned()]))


def are_twins(sides: Sides) -> Flags:
    """By pair: whether its documents are equal."""
    return (sides[0].fingerprints == sides[1].fingerprints).all(axis=1)


def are_turned(sides: Sides) -> Flags:
    """By pair: whether the target comes first where an order is needed. The longer document does."""
    source, target = sides
    surplus = np.diff(target.offsets) - np.diff(source.offsets)
    return np.where(surplus == 0, source.fingerprints[:, 0] > target.fingerprints[:, 0], surplus > 0)


def similarities(sides: Sequences, runs: Ints) -> Floats:
    """The share of both runs' words that can be paired off with an equal word."""
    shares = np.empty(len(runs))
    counts = np.zeros(len(sides[0].counts), np.uint32)
    _pair_off(sides[0].features, sides[1].features, np.ascontiguousarray(runs), counts, shares)
    return shares


def _twins(sides: Sides) -> Passages:
    """Equal documents are one passage. The search needs words, which these may lack."""
    are_equal = are_twins(sides)
    for side in sides:
        are_equal &= np.diff(side.sentences.bounds) > 0
    pairs = np.flatnonzero(are_equal)
    spans = np.empty((len(pairs), 2, 2), np.int64)
    for index, sentences in enumerate(side.sentences for side in sides):
        spans[:, index, 0] = sentences.starts[sentences.bounds[pairs]]
        spans[:, index, 1] = sentences.ends[sentences.bounds[pairs + 1] - 1]
    twins = Passages(pairs, spans, np.ones(len(pairs)), np.zeros(len(pairs), np.bool_))
    return twins.chosen((spans[..., 1] - spans[..., 0]).min(axis=1) > 0)


def _one_way(
    sides: Sides, sequences: Sequences, pairs: Ints, lexicon: Lexicon
) -> tuple[_Proposals, _Proposals]:
    """The passages that the first side takes from the second, and its summaries of the second."""

    def proposed(boxes: Boxes, is_summary: bool) -> _Proposals:
        spans = place_edges(sides, sequences, boxes, lexicon)
        shares = similarities(sequences, boxes.runs)
        return _Proposals(Passages(boxes.pairs, spans, shares, np.full(len(spans), is_summary)), boxes.runs)

    boxes = _joined(grow_boxes(*sequences, find_seeds(*sequences, pairs), RULES))
    boxes = boxes.chosen(_are_passages(sequences, boxes))
    summaries = find_summaries(*sequences, pairs, boxes.runs[:, 0], RULES)
    return proposed(boxes, is_summary=False), proposed(summaries, is_summary=True)


def _together(parts: list[_Proposals]) -> _Proposals:
    columns = zip(*(part.passages for part in parts), strict=True)
    passages = Passages._make(map(np.concatenate, columns))
    return _Proposals(passages, np.concatenate([part.runs for part in parts]))


def _best_of(proposals: _Proposals, is_turned: Flags, sequences: Sequences) -> _Proposals:
    """The best are taken first. One that is mostly taken already stays only as a second copy of a text."""
    passages = proposals.passages
    gains = proposals.lengths().sum(axis=1) * (passages.similarities - RULES.least_similarity)
    places = np.where(is_turned[passages.pairs, None, None], passages.spans[:, ::-1], passages.spans)
    proposals = proposals.chosen(np.lexsort((*places.reshape(-1, 4).T[::-1], -gains)))
    taken = tuple(np.zeros(len(side.features), np.bool_) for side in sequences)
    may_repeat = proposals.passages.similarities >= RULES.repeated_copy
    is_kept = np.zeros(len(gains), np.bool_)
    _take_in_turn(np.ascontiguousarray(proposals.runs), may_repeat, taken, is_kept)
    return proposals.chosen(is_kept)


def _with_summaries(plain: _Proposals, summaries: list[_Proposals]) -> Passages:
    """A summary replaces the passages in it, unless one of those explains what the two texts share.

    `summaries[side]` are those whose short text is on that side, at most one for each pair.
    """
    matching = plain.lengths().mean(axis=1) * plain.passages.similarities
    is_replaced = np.zeros(len(matching), np.bool_)
    kept = []
    for side, proposed in enumerate(summaries):
        starts, ends = plain.runs[:, side].T
        short_texts = SpanSet(proposed.runs[:, side, 0], proposed.runs[:, side, 1])
        inside = np.flatnonzero(2 * short_texts.overlap(starts, ends) > ends - starts)
        around = np.searchsorted(proposed.passages.pairs, plain.passages.pairs[inside])
        longest = np.zeros(len(proposed.runs))
        np.maximum.at(longest, around, matching[inside])
        is_summary = longest <= RULES.longest_in_summary * proposed.passages.similarities
        is_replaced[inside] |= is_summary[around]
        kept.append(proposed.chosen(is_summary))
    return _together([plain.chosen(~is_replaced), *kept]).passages


def _joined(boxes: Boxes) -> Boxes:
    if not len(boxes.pairs):
        return boxes
    starts = boxes.runs[..., 0]
    ends = boxes.runs[..., 1]
    apart = np.maximum(starts[1:] - ends[:-1], starts[:-1] - ends[1:]).max(axis=1) > RULES.gap
    firsts = np.flatnonzero(np.concatenate([[True], apart | (np.diff(boxes.pairs) > 0)]))
    runs = np.stack([np.minimum.reduceat(starts, firsts), np.maximum.reduceat(ends, firsts)], axis=2)
    return Boxes(boxes.pairs[firsts], runs, np.add.reduceat(boxes.credits, firsts))


def _are_passages(sides: Sequences, boxes: Boxes) -> Flags:
    """A copy that is too short to be one alone is one beside a passage, or among enough copied sentences."""
    pairs = boxes.pairs
    runs = boxes.runs[:, 0]
    shares = similarities(sides, boxes.runs)
    shorter = np.minimum(*(np.diff(side.bounds) for side in sides))[pairs]
    strong = boxes.credits >= np.minimum(RULES.least_passage, WHOLE_COPY_CREDIT * shorter)
    strong &= shares >= RULES.least_similarity
    short_copies = ~strong & (shares >= COPY)
    sentences = short_copies & sides[0].opens[runs].all(axis=1)
    many = np.bincount(pairs, boxes.credits * sentences)[pairs] >= RULES.least_copies
    touching = np.zeros(len(pairs), np.bool_)
    touching[1:] = (runs[1:, 0] == runs[:-1, 1]) & (np.diff(pairs) == 0)
    sound = strong | short_copies
    chains = np.cumsum(~(touching & sound & np.roll(sound, 1)))
    return (np.bincount(chains, strong)[chains] > 0) | sentences & many


@inlined
def _is_mostly_taken(taken: Flags, run: Ints) -> bool:
    count = 0
    for word in range(run[0], run[1]):
        count += taken[word]
    return 2 * count > run[1] - run[0]


@kernel
def _take_in_turn(runs: Ints, may_repeat: Flags, taken: tuple[Flags, ...], is_kept: Flags) -> None:
    for box in range(len(runs)):
        in_source = _is_mostly_taken(taken[0], runs[box, 0])
        in_target = _is_mostly_taken(taken[1], runs[box, 1])
        is_kept[box] = not (in_source and in_target if may_repeat[box] else in_source or in_target)
        for side in range(2 if is_kept[box] else 0):
            taken[side][runs[box, side, 0] : runs[box, side, 1]] = True


@kernel
def _pair_off(source: Indices, target: Indices, runs: Ints, counts: Indices, shares: Floats) -> None:
    for box in range(len(runs)):
        ours = source[runs[box, 0, 0] : runs[box, 0, 1], 0]
        theirs = target[runs[box, 1, 0] : runs[box, 1, 1], 0]
        for feature in ours:
            counts[feature] += np.uint32(1)
        counts[0] = 0
        paired = 0
        for feature in theirs:
            if counts[feature]:
                counts[feature] -= np.uint32(1)
                paired += 1
        for feature in ours:
            counts[feature] = 0
        shares[box] = 2 * paired / max(len(ours) + len(theirs), 1)
