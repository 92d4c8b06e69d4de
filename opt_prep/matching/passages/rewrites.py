"""Runs of sentences that say the same in other words, told from those that are merely on one subject."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.matching.passages.sentence_runs import SentenceRuns, find_runs
from opt_prep.similarity.meaning import ENCODER_SHARE, Meaning, Tile, standing_out

_CHEAP_TOLL, _FULL_TOLL = 0.14, 0.19
# The encoder sees a run, and so many sentences around it, unless its log odds are below this.
_HOPELESS, _MARGIN = -3.0, 3
# In one language, the encoder's log odds get this much. It was chosen on the sets that fit the weights.
_LENIENCY = 0.4
# A run that shares this much of its words is left to them.
CLOSE_COPY = 0.5
# The log odds of a rewrite are these weights times `evidence`, in one language and in two.
# `python -m benchmarks.fit_meaning` finds them.
CHEAP_WEIGHTS = (
    (3.89, 0.17, -2.91, -4.34, 10.57, -2.23, 9.21, 2.32, -0.79),
    (4.13, 1.82, -0.66, 7.44, -4.8, -2.49, -61.77, -0.08, -11.81),
)
FULL_WEIGHTS = (
    (2.2, 0.99, -3.08, 5.98, -0.86, 2.03, 3.97, -4.08, -3.91, 1.64, -7.75, 0.38),
    (1.2, 1.22, -1.22, 7.41, -0.26, 5.01, -5.01, -51.58, 1.21, -0.27, -12.02, 0.29),
)


class Rewrites(NamedTuple):
    """`blocks` are as in `SentenceRuns`, with sentences numbered through the batch."""

    pairs: Ints
    blocks: Ints
    # By run: log gain, log length, imbalance of the lengths, the `bests` and `rests` of each matrix, the
    # share of the document that it covers more of, and 1. After the encoder, also the cheap log odds.
    evidence: Floats
    odds: Floats
    shared_words: Floats

    def chosen(self, which: Ints) -> "Rewrites":
        return Rewrites._make(each[which] for each in self)


def find_rewrites(meaning: Meaning, pairs: Ints) -> Rewrites:
    """The likeliest first. They may overlap."""
    found = cheap_runs(meaning, pairs)
    if meaning.is_full:
        close = found.chosen(np.flatnonzero(found.shared_words >= CLOSE_COPY))
        judged = encoded_runs(meaning, found)
        judged.odds[:] += np.where(_are_translated(meaning, judged.blocks), 0.0, _LENIENCY)
        found = Rewrites(
            *(
                np.concatenate(own)
                for own in zip(
                    close._replace(evidence=np.zeros((len(close.odds), judged.evidence.shape[1]))),
                    judged,
                    strict=True,
                )
            )
        )
    return found.chosen(np.argsort(-found.odds, kind="stable")[: (found.odds > 0).sum()])


def cheap_runs(meaning: Meaning, pairs: Ints) -> Rewrites:
    found = []
    for tile in (tile for pair in pairs.tolist() for tile in meaning.tiles(pair)):
        mixed, words = meaning.cheap(tile)
        found.append((tile, find_runs((standing_out(mixed), words), *_tokens(meaning, tile), _CHEAP_TOLL)))
    return _weighed(meaning, found, 2, CHEAP_WEIGHTS)


def encoded_runs(meaning: Meaning, cheap: Rewrites) -> Rewrites:
    """Aligns the surroundings of each run that is in doubt again."""
    doubtful = cheap.chosen(np.flatnonzero((cheap.odds > _HOPELESS) & (cheap.shared_words < CLOSE_COPY)))
    tiles, found = list(_surroundings(meaning, doubtful)), []
    wanted = [(np.r_[tile.rows], np.r_[tile.columns]) for tile in tiles]
    for tile, block, cosines in zip(tiles, doubtful.blocks, meaning.encoded(wanted), strict=True):
        mixed, words = meaning.cheap(tile)
        mixed += np.float32(ENCODER_SHARE) * (cosines - mixed)
        runs = find_runs((standing_out(mixed), words, cosines), *_tokens(meaning, tile), _FULL_TOLL)
        tops, bottoms = (runs.blocks[:, :2] + tile.rows.start).T
        found.append(
            (tile, SentenceRuns._make(each[(tops < block[1]) & (bottoms > block[0])] for each in runs))
        )
    earlier = np.repeat(doubtful.odds.clip(max=6), [len(runs.gains) for _, runs in found])
    return _weighed(meaning, found, 3, FULL_WEIGHTS, earlier)


def _tokens(meaning: Meaning, tile: Tile) -> tuple[Ints, Ints]:
    return meaning.lengths(0)[tile.rows], meaning.lengths(1)[tile.columns]


def _surroundings(meaning: Meaning, runs: Rewrites) -> Iterator[Tile]:
    for pair, block in zip(runs.pairs.tolist(), runs.blocks.reshape(-1, 2, 2).tolist(), strict=True):
        rows, columns = (
            slice(max(first - _MARGIN, int(bounds[pair])), min(end + _MARGIN, int(bounds[pair + 1])))
            for (first, end), bounds in zip(block, meaning.bounds, strict=True)
        )
        yield Tile(pair, rows, columns)


def _weighed(
    meaning: Meaning,
    found: list[tuple[Tile, SentenceRuns]],
    matrices: int,
    weights: tuple[tuple[float, ...], ...],
    *more: Floats,
) -> Rewrites:
    nothing = SentenceRuns(
        np.empty((0, 4), np.int64), np.empty(0), np.empty((0, matrices)), np.empty((0, matrices))
    )
    runs = SentenceRuns._make(map(np.concatenate, zip(nothing, *(own for _, own in found), strict=True)))
    corners = np.array(
        [(tile.pair, tile.rows.start, tile.columns.start) for tile, _ in found], np.int64
    ).reshape(-1, 3)
    corners = corners.repeat([len(own.gains) for _, own in found], axis=0)
    pairs, blocks = corners[:, 0], runs.blocks + corners[:, [1, 1, 2, 2]]
    lengths, covers = [], []
    for side, bounds in enumerate(meaning.bounds):
        sums = arrays.offsets_of(meaning.lengths(side))
        lengths.append(1 + sums[blocks[:, 2 * side + 1]] - sums[blocks[:, 2 * side]])
        covers.append(lengths[-1] / (1 + np.diff(sums[bounds])[pairs]))
    logs = np.log(lengths)
    sizes = [np.log(runs.gains), logs.min(axis=0), np.ptp(logs, axis=0)]
    evidence = np.column_stack(
        [*sizes, runs.bests, runs.rests, np.max(covers, axis=0), np.ones(len(pairs)), *more]
    )
    odds = np.where(_are_translated(meaning, blocks), evidence @ weights[1], evidence @ weights[0])
    return Rewrites(pairs, blocks, evidence, odds, runs.bests[:, 1])


def _are_translated(meaning: Meaning, blocks: Ints) -> Flags:
    """By the middle sentences of each run."""
    tops, bottoms, lefts, rights = blocks.T
    return meaning.are_translated((tops + bottoms - 1) // 2, (lefts + rights - 1) // 2)
