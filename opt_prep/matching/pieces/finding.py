"""The pieces of some passages. They are the same whichever side is the source."""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.core.spans import SpanSet
from opt_prep.matching.passages.search import Passages
from opt_prep.matching.pieces.contents import PassageText
from opt_prep.matching.pieces.equal_runs import Runs, equal_runs_between, runs_in_order
from opt_prep.matching.pieces.rewording import ranges_of, reworded_sentences
from opt_prep.similarity.interface import Sides

# So many equal words in a row are a piece anywhere in a passage. Fewer are one only in a reworded sentence.
SHORTEST_RUN = 4


class Pieces(NamedTuple):
    """`words[piece, side]` is the first word of a piece and the one after its last, in `PassageText`.

    A piece is a run of equal words, or else two sentences that say the same. The equal words inside those two
    are pieces too.
    """

    passages: Ints
    words: Ints
    is_equal: Flags

    def chosen(self, which: Ints | Flags) -> "Pieces":
        return Pieces(self.passages[which], self.words[which], self.is_equal[which])

    def on_side(self, side: int) -> SpanSet:
        """The words of one side that lie in any piece."""
        return SpanSet(self.words[:, side, 0], self.words[:, side, 1])

    def spans(self, sides: tuple[PassageText, PassageText]) -> Ints:
        """`spans[piece, side]` is a start and an end in the scanned text."""
        spans = np.empty_like(self.words)
        for index, side in enumerate(sides):
            spans[:, index, 0] = side.wide_starts[self.words[:, index, 0]]
            spans[:, index, 1] = side.wide_ends[self.words[:, index, 1] - 1]
        return spans


class Matches(NamedTuple):
    """All that the search knows of a batch's passages."""

    sides: Sides
    passages: Passages
    contents: tuple[PassageText, PassageText]
    pieces: Pieces
    # By passage: the log odds that a model gives its best rewrite, or minus infinity.
    odds: Floats
    is_translated: Flags

    def words_in_pieces(self) -> Ints:
        """By passage and side."""
        counts = []
        for index, side in enumerate(self.contents):
            bounds = side.word_bounds()
            counts.append(self.pieces.on_side(index).overlap(bounds[:-1], bounds[1:]))
        return np.column_stack(counts)

    def text(self, passage: int, side: int) -> str:
        start, end = self.passages.spans[passage, side]
        return self.sides[side].clean.data[start:end].tobytes().decode()


def find_pieces(sides: tuple[PassageText, PassageText], by_meaning: Ints) -> Pieces:
    """Sorted by passage and by place in the source.

    `by_meaning[n, side]` lists pairs of the sides' sentences that a model has found to say the same.
    """
    passages = np.stack([ranges_of(side.word_bounds(), np.arange(len(side.bounds) - 1)) for side in sides], 1)
    long_runs = equal_runs_between(sides[0].words.keys, sides[1].words.keys, passages, SHORTEST_RUN)
    equal = _as_boxes(long_runs.words(), sides)
    sentences = _paired_sentences(sides, long_runs, by_meaning)
    short = _short_runs(sides, sentences)
    equal = np.concatenate([equal, short[~_are_covered(short, equal).all(axis=1)]])
    # If all of one sentence stands in the other, the rest of that other was added and not reworded.
    sentences = sentences[~_are_covered(sentences, equal).any(axis=1)]

    words = np.concatenate([sentences, equal])
    is_equal = np.arange(len(words)) >= len(sentences)
    pieces = Pieces(np.searchsorted(passages[:, 0, 1], words[:, 0, 0], "right"), words, is_equal)
    return pieces.chosen(np.lexsort((words[:, 1, 0], is_equal, words[:, 0, 0])))


def _paired_sentences(sides: tuple[PassageText, PassageText], long_runs: Runs, by_meaning: Ints) -> Ints:
    """Their words, as boxes. Where meaning and stems pair the same two sentences, these count whole."""
    sentence_of = [arrays.owners(side.words.bounds) for side in sides]
    run_words = long_runs.words()
    touching = np.column_stack([sentence_of[side][run_words[:, side]] for side in (0, 1)])
    by_stems = reworded_sentences(sides, touching)
    paired = sentence_of[0][by_stems[:, 0, 0]] << 32 | sentence_of[1][by_stems[:, 1, 0]]
    by_stems = by_stems[~np.isin(paired, by_meaning[:, 0] << 32 | by_meaning[:, 1])]
    whole = np.stack([ranges_of(side.words.bounds, by_meaning[:, n]) for n, side in enumerate(sides)], axis=1)
    return np.concatenate([by_stems, whole[(whole[..., 1] > whole[..., 0]).all(axis=1)]])


def _short_runs(sides: tuple[PassageText, PassageText], sentences: Ints) -> Ints:
    """The equal words of paired sentences. A lone stop word counts only if it is in the same place."""
    source_keys = sides[0].words.keys
    target_keys = sides[1].words.keys
    shift = np.array([0, len(source_keys)])
    in_order = runs_in_order(np.concatenate([source_keys, target_keys]), sentences + shift[:, None])
    in_order_words = in_order.words() - shift

    moved = equal_runs_between(source_keys, target_keys, sentences, 1)
    moved_words = moved.words()
    has_stem = np.zeros(len(moved_words), np.bool_)
    is_new = np.ones(len(moved_words), np.bool_)
    for index, side in enumerate(sides):
        has_stem |= np.isin(moved_words[:, index], side.stems.words)
        is_new &= ~np.isin(moved_words[:, index], in_order_words[:, index])
    is_kept = is_new & (has_stem | np.repeat(moved.lengths > 1, moved.lengths))
    words = np.concatenate([in_order_words, moved_words[is_kept]])
    distinct = np.unique(words[:, 0] << 32 | words[:, 1])
    return _as_boxes(np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF]), sides)


def _as_boxes(words: Ints, sides: tuple[PassageText, PassageText]) -> Ints:
    """Joins pairs of equal words that follow each other on both sides, within a passage and its kept text."""
    words = words[np.lexsort((words[:, 0], words[:, 1] - words[:, 0]))]
    begins = np.ones(len(words), np.bool_)
    begins[1:] = (np.diff(words, axis=0) != 1).any(axis=1)
    for index, side in enumerate(sides):
        begins |= side.follows_ignored[words[:, index]] | np.isin(words[:, index], side.word_bounds())
    firsts = np.flatnonzero(begins)
    lengths = np.diff(firsts, append=len(words))
    return np.stack([words[firsts], words[firsts] + lengths[:, None]], axis=2)


def _are_covered(boxes: Ints, others: Ints) -> Flags:
    """By box and side: whether all its words lie in the other boxes."""
    are_covered = np.empty((len(boxes), 2), np.bool_)
    for side in (0, 1):
        starts, ends = boxes[:, side].T
        covered = SpanSet(others[:, side, 0], others[:, side, 1])
        are_covered[:, side] = covered.overlap(starts, ends) == ends - starts
    return are_covered
