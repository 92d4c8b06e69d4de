"""Runs of sentences that say the same in other words, told from those that are merely on one subject."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.matching.meaning import ENCODER_SHARE, Meaning, Tile, standing_out
from opt_prep.matching.models import Vectors

# Runs of sentences that match in order, by local alignment (Smith and Waterman 1981), and what they show.

# A sentence of so many tokens weighs 1, and none more than this.
_USUAL_TOKENS, _MOST_WEIGHT = 20, 1.5
# The second part of a split sentence, or a sentence that is passed over, pays so much more toll.
_SIDE_TOLL = 0.05
# A run ends once it has lost this much since its best point.
_PATIENCE = 0.5
# In the end the toll rises to this share of the run's mean, so that a close rewrite gets close edges.
_FINAL_TOLL = 0.35
_LEAST_GAIN = 0.1
# The parts of a cell of the alignment.
_GAIN, _TOP, _LEFT, _PEAK = range(4)


class SentenceRuns(NamedTuple):
    """`blocks[run]` is its first row, the one after its last, and the same for columns."""

    blocks: Ints
    gains: Floats
    # `bests[run, m]`: in matrix m, the mean of each sentence's best match within the block.
    # `rests[run, m]`: the mean of the block's other entries.
    bests: Floats
    rests: Floats


class _Lattice(NamedTuple):
    values: Vectors
    row_weights: Floats
    column_weights: Floats
    # Two rows of cells, and for each row the best run that ends in it: its gain and block.
    cells: Floats
    gains: Floats
    blocks: Ints


def find_runs(
    matrices: tuple[Vectors, ...], row_tokens: Ints, column_tokens: Ints, toll: float
) -> SentenceRuns:
    """In the first matrix, best first. They do not overlap in the rows."""
    (height, width), count = matrices[0].shape, len(matrices)
    weights = (np.minimum(each / _USUAL_TOKENS, _MOST_WEIGHT) for each in (row_tokens, column_tokens))
    grid = _Lattice(
        matrices[0], *weights, np.empty((2, width + 1, 4)), np.empty(height), np.empty((height, 4), np.int64)
    )  # type: ignore[call-arg]
    runs = SentenceRuns(np.empty((height, 4), np.int64), np.empty(height), *np.empty((2, height, count)))  # type: ignore[call-arg]
    found = _find_runs(grid, matrices, toll, np.zeros(height, np.bool_), runs)
    return SentenceRuns._make(each[:found] for each in runs)


@inlined
def _extend(cell: Floats, before: Floats, gain: float) -> None:
    if before[_GAIN] > 0.0 and before[_GAIN] + gain > cell[_GAIN]:
        cell[_GAIN], cell[_TOP], cell[_LEFT], cell[_PEAK] = (
            before[_GAIN] + gain,
            before[_TOP],
            before[_LEFT],
            before[_PEAK],
        )


@step
def _align(grid: _Lattice, block: tuple[int, int, int, int], toll: float, patience: float) -> None:
    top, bottom, left, right = block
    grid.cells[:, left : right + 1, _GAIN] = 0.0
    for row in range(top, bottom):
        above, cells, weight = grid.cells[(row + 1) % 2], grid.cells[row % 2], grid.row_weights[row] / 2
        grid.gains[row] = 0.0
        for column in range(left, right):
            surplus = grid.values[row, column] - toll
            if (
                surplus <= 0.0
                and above[column, _GAIN] + above[column + 1, _GAIN] + cells[column, _GAIN] == 0.0
            ):
                cells[column + 1, _GAIN] = 0.0
                continue
            cell, other = cells[column + 1], grid.column_weights[column] / 2
            cell[_GAIN], cell[_TOP], cell[_LEFT], cell[_PEAK] = (weight + other) * surplus, row, column, 0.0
            _extend(cell, above[column], (weight + other) * surplus)
            _extend(cell, above[column + 1], weight * (surplus - _SIDE_TOLL))
            _extend(cell, cells[column], other * (surplus - _SIDE_TOLL))
            if cell[_GAIN] <= max(cell[_PEAK] - patience, 0.0):
                cell[_GAIN] = 0.0
            elif cell[_GAIN] >= cell[_PEAK]:
                cell[_PEAK] = cell[_GAIN]
                if cell[_GAIN] > grid.gains[row]:
                    grid.gains[row], own = cell[_GAIN], grid.blocks[row]
                    own[0], own[1], own[2], own[3] = cell[_TOP], row + 1, cell[_LEFT], column + 1


@step
def _measure(grid: _Lattice, values: Vectors, block: Ints) -> tuple[float, float]:
    top, bottom, left, right = block[0], block[1], block[2], block[3]
    weighted = weights = bests = total = 0.0
    for row in range(top, bottom):
        best = -1.0
        for column in range(left, right):
            best, total = max(best, values[row, column]), total + values[row, column]
        weighted, weights, bests = (
            weighted + best * grid.row_weights[row],
            weights + grid.row_weights[row],
            bests + best,
        )
    for column in range(left, right):
        best = -1.0
        for row in range(top, bottom):
            best = max(best, values[row, column])
        weighted, weights = (
            weighted + best * grid.column_weights[column],
            weights + grid.column_weights[column],
        )
        bests += best
    others = (bottom - top) * (right - left) - (bottom - top + right - left) / 2
    return weighted / (weights + 1e-9), (total - bests / 2) / (others + 3)


@step
def _best_row(gains: Floats, top: int, bottom: int) -> int:
    best = top
    for row in range(top, bottom):
        best = row if gains[row] > gains[best] else best
    return best


@step
def _choose(grid: _Lattice, taken: Flags, runs: SentenceRuns) -> int:
    count = 0
    while True:
        row = _best_row(grid.gains, 0, len(taken))
        if grid.gains[row] < _LEAST_GAIN:
            return count
        top, is_free = grid.blocks[row, 0], True
        for own in range(top, row + 1):
            is_free &= not taken[own]
        if is_free:
            taken[top : row + 1], runs.gains[count] = True, grid.gains[row]
            for edge in range(4):
                runs.blocks[count, edge] = grid.blocks[row, edge]
            grid.gains[top:row], count = 0.0, count + 1
        grid.gains[row] = 0.0


@kernel
def _find_runs(
    grid: _Lattice, matrices: tuple[Vectors, ...], toll: float, taken: Flags, runs: SentenceRuns
) -> int:
    zero = int64(0)
    _align(grid, (zero, len(taken), zero, len(grid.column_weights)), toll, _PATIENCE)
    count = _choose(grid, taken, runs)
    for run in range(count):
        block = runs.blocks[run]
        final = _FINAL_TOLL * _measure(grid, grid.values, block)[0]
        if final > toll:
            _align(grid, (block[0], block[1], block[2], block[3]), final, np.inf)
            row = _best_row(grid.gains, block[0], block[1])
            for edge in range(4 if grid.gains[row] > 0.0 else 0):
                block[edge] = grid.blocks[row, edge]
        for number in range(len(matrices)):
            runs.bests[run, number], runs.rests[run, number] = _measure(grid, matrices[number], block)
    return count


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
