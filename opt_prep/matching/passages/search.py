"""The whole search, in words: pieces are joined, weak ones dropped, and summaries added."""

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Indices, Ints
from opt_prep.jit.decorators import kernel
from opt_prep.matching.passages.growing import WHOLE_COPY_CREDIT, Pieces, grow_pieces
from opt_prep.matching.passages.rules import RULES, Rules
from opt_prep.matching.passages.seeds import find_seeds
from opt_prep.matching.passages.summaries import find_summaries
from opt_prep.similarity.sequences import WordSequence

# From this similarity a piece is a copy.
COPY = 0.9


def search(
    sides: tuple[WordSequence, WordSequence], pairs: Ints, turned: bool, rules: Rules = RULES
) -> Pieces:
    """The passages of these pairs, in the order of the source, in which they do not overlap.

    With `turned`, the sides change places for the search, which treats them a little differently.
    """
    if turned:
        return _apart(_passages((sides[1], sides[0]), pairs, rules).turned())
    return _passages(sides, pairs, rules)


def similarities(sides: tuple[WordSequence, WordSequence], runs: Ints) -> Floats:
    """The share of both runs' words that can be paired off with an equal word."""
    shares = np.empty(len(runs))
    counts = np.zeros(len(sides[0].counts), np.uint32)
    _pair_off(sides[0].features, sides[1].features, np.ascontiguousarray(runs), counts, shares)
    return shares


def _passages(sides: tuple[WordSequence, WordSequence], pairs: Ints, rules: Rules) -> Pieces:
    pieces = _joined(grow_pieces(*sides, find_seeds(*sides, pairs), rules), rules.gap)
    pieces = pieces.chosen(_are_passages(sides, pieces, rules))
    return _with_summaries(pieces, find_summaries(*sides, pairs, pieces.runs[:, 0], rules))


def _apart(pieces: Pieces) -> Pieces:
    """Those that overlap no earlier one in the source."""
    pieces = pieces.chosen(np.argsort(pieces.runs[:, 0, 0], kind="stable"))
    starts, ends = pieces.runs[:, 0].T
    return pieces.chosen(starts >= np.maximum.accumulate(np.append(0, ends))[:-1])


def _joined(pieces: Pieces, gap: int) -> Pieces:
    if not len(pieces.pairs):
        return pieces
    starts, ends = pieces.runs[..., 0], pieces.runs[..., 1]
    apart = np.maximum(starts[1:] - ends[:-1], starts[:-1] - ends[1:]).max(axis=1) > gap
    firsts = np.flatnonzero(np.concatenate([[True], apart | (np.diff(pieces.pairs) > 0)]))
    runs = np.stack([np.minimum.reduceat(starts, firsts), np.maximum.reduceat(ends, firsts)], axis=2)
    return Pieces(pieces.pairs[firsts], runs, np.add.reduceat(pieces.credits, firsts))


def _are_passages(sides: tuple[WordSequence, WordSequence], pieces: Pieces, rules: Rules) -> Flags:
    """A copy that is too short to count alone does beside a passage, or among enough copied sentences."""
    pairs, runs, shares = pieces.pairs, pieces.runs[:, 0], similarities(sides, pieces.runs)
    shorter = np.minimum(*(np.diff(side.bounds) for side in sides))[pairs]
    strong = pieces.credits >= np.minimum(rules.least_passage, WHOLE_COPY_CREDIT * shorter)
    strong &= shares >= rules.least_similarity
    short_copies = ~strong & (shares >= COPY)
    sentences = short_copies & sides[0].opens[runs].all(axis=1)
    many = np.bincount(pairs, pieces.credits * sentences)[pairs] >= rules.least_copies
    touching = np.zeros(len(pairs), np.bool_)
    touching[1:] = (runs[1:, 0] == runs[:-1, 1]) & (np.diff(pairs) == 0)
    sound = strong | short_copies
    chains = np.cumsum(~(touching & sound & np.roll(sound, 1)))
    return (np.bincount(chains, strong)[chains] > 0) | sentences & many


def _with_summaries(pieces: Pieces, summaries: Pieces) -> Pieces:
    """A summary replaces the passages that lie in it."""
    if not len(summaries.pairs):
        return pieces
    runs, own = summaries.runs[:, 0], pieces.runs[:, 0]
    around = runs[np.minimum(np.searchsorted(summaries.pairs, pieces.pairs), len(runs) - 1)]
    return pieces.chosen((own[:, 1] <= around[:, 0]) | (own[:, 0] >= around[:, 1])).beside(summaries)


@kernel
def _pair_off(source: Indices, target: Indices, runs: Ints, counts: Indices, shares: Floats) -> None:
    for piece in range(len(runs)):
        ours = source[runs[piece, 0, 0] : runs[piece, 0, 1], 0]
        theirs = target[runs[piece, 1, 0] : runs[piece, 1, 1], 0]
        for feature in ours:
            counts[feature] += np.uint32(1)
        counts[0], paired = 0, 0
        for feature in theirs:
            if counts[feature]:
                counts[feature] -= np.uint32(1)
                paired += 1
        for feature in ours:
            counts[feature] = 0
        shares[piece] = 2 * paired / max(len(ours) + len(theirs), 1)
