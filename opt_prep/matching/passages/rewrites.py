"""Runs of sentences that say the same in other words, told from those that are merely on one subject.

Local alignment (Smith and Waterman 1981) finds runs of sentences that match in order. A logistic regression
then gives each run the log odds of being a rewrite.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.matching.meaning import ENCODER_SHARE, Meaning, Submatrix, standing_out
from opt_prep.matching.models import Vectors

# A sentence of so many tokens weighs 1 in the alignment, and none more than this.
_USUAL_TOKENS = 20
_MOST_WEIGHT = 1.5
# Two sentences gain what their similarity has above this: by token vectors, and with the encoder.
_CHEAP_PENALTY = 0.14
_FULL_PENALTY = 0.19
# The second part of a split sentence, or a sentence that is passed over, pays so much more.
_SIDE_PENALTY = 0.05
# In the end the penalty rises to this share of the run's mean, so that a close rewrite gets close edges.
_FINAL_PENALTY = 0.35
# A run ends once it has lost this much since its best point.
_PATIENCE = 0.5
_LEAST_GAIN = 0.1
# Among hundreds of short lines, such as a web page's, chance builds long runs. Their sentences gain less.
_LEAST_GAIN_A_SENTENCE = 0.04
# The parts of a cell of the alignment.
_GAIN, _TOP, _LEFT, _PEAK = range(4)

# A run that shares this much of its words is left to them, and the encoder does not see it.
CLOSE_COPY = 0.5
# The encoder sees any other run, and so many sentences around it, unless its log odds are below this.
_SURROUNDING_SENTENCES = 3
_HOPELESS = -3.0
# In one language, the encoder's log odds get this much. It was chosen on the sets that fit the weights.
_LENIENCY = 0.4
_MOST_EARLIER_ODDS = 6


class RunWeights(NamedTuple):
    """The weight of each feature of a run in its log odds. The last three are known only to the encoder."""

    log_gain: float
    # The logarithm of the shorter side's tokens, and that of the ratio of the two sides.
    log_length: float
    imbalance: float
    # The mean of each sentence's best similarity within the run, by vectors and by shared words.
    best_by_vectors: float
    best_by_words: float
    # The mean of the run's other similarities, which are high if the texts only share a subject.
    rest_by_vectors: float
    rest_by_words: float
    # The share that it covers of the document of which it covers more.
    coverage: float
    constant: float
    best_by_encoder: float = 0.0
    rest_by_encoder: float = 0.0
    earlier_odds: float = 0.0


# Each in one language, and in two. `python -m benchmarks.fit_meaning` finds them.
CHEAP_WEIGHTS = (
    RunWeights(
        log_gain=3.89,
        log_length=0.17,
        imbalance=-2.91,
        best_by_vectors=-4.34,
        best_by_words=10.57,
        rest_by_vectors=-2.23,
        rest_by_words=9.21,
        coverage=2.32,
        constant=-0.79,
    ),
    RunWeights(
        log_gain=4.13,
        log_length=1.82,
        imbalance=-0.66,
        best_by_vectors=7.44,
        best_by_words=-4.8,
        rest_by_vectors=-2.49,
        rest_by_words=-61.77,
        coverage=-0.08,
        constant=-11.81,
    ),
)
FULL_WEIGHTS = (
    RunWeights(
        log_gain=2.2,
        log_length=0.99,
        imbalance=-3.08,
        best_by_vectors=5.98,
        best_by_words=-0.86,
        best_by_encoder=2.03,
        rest_by_vectors=3.97,
        rest_by_words=-4.08,
        rest_by_encoder=-3.91,
        coverage=1.64,
        constant=-7.75,
        earlier_odds=0.38,
    ),
    RunWeights(
        log_gain=1.2,
        log_length=1.22,
        imbalance=-1.22,
        best_by_vectors=7.41,
        best_by_words=-0.26,
        best_by_encoder=5.01,
        rest_by_vectors=-5.01,
        rest_by_words=-51.58,
        rest_by_encoder=1.21,
        coverage=-0.27,
        constant=-12.02,
        earlier_odds=0.29,
    ),
)


class Rewrites(NamedTuple):
    """`blocks` are as in `SentenceRuns`, with sentences numbered through the batch."""

    pairs: Ints
    blocks: Ints
    # A column for each field of `RunWeights`.
    features: Floats
    odds: Floats
    shared_words: Floats

    def chosen(self, which: Ints | Flags) -> "Rewrites":
        return Rewrites._make(column[which] for column in self)

    def gains_a_sentence(self) -> Floats:
        """Of the side that has more sentences."""
        tops, bottoms, lefts, rights = self.blocks.T
        gains = np.exp(self.features[:, RunWeights._fields.index("log_gain")])
        return gains / np.maximum(bottoms - tops, rights - lefts)


class SentenceRuns(NamedTuple):
    """`blocks[run]` is its first row, the one after its last, and the same for columns."""

    blocks: Ints
    gains: Floats
    # `bests[run, m]`: in matrix m, the mean of each sentence's best match within the block.
    # `rests[run, m]`: the mean of the block's other entries.
    bests: Floats
    rests: Floats

    def chosen(self, which: Flags | slice) -> "SentenceRuns":
        return SentenceRuns._make(column[which] for column in self)


class _Lattice(NamedTuple):
    values: Vectors
    row_weights: Floats
    column_weights: Floats
    # Two rows of cells, and for each row the best run that ends in it: its gain and block.
    cells: Floats
    gains: Floats
    blocks: Ints


def find_rewrites(meaning: Meaning, pairs: Ints) -> Rewrites:
    """The runs of these pairs whose odds are better than even, the likeliest first. They may overlap."""
    runs = cheap_runs(meaning, pairs)
    if meaning.is_full:
        close = runs.chosen(runs.shared_words >= CLOSE_COPY)
        judged = encoded_runs(meaning, runs)
        judged.odds[:] += np.where(_are_translated(meaning, judged.blocks), 0.0, _LENIENCY)
        runs = Rewrites._make(map(np.concatenate, zip(close, judged, strict=True)))
    else:
        runs = runs.chosen(runs.gains_a_sentence() >= _LEAST_GAIN_A_SENTENCE)
    runs = runs.chosen(runs.odds > 0)
    return runs.chosen(np.argsort(-runs.odds, kind="stable"))


def cheap_runs(meaning: Meaning, pairs: Ints) -> Rewrites:
    """All runs of these pairs, by token vectors and shared words."""
    submatrices = [submatrix for pair in pairs.tolist() for submatrix in meaning.submatrices(pair)]
    runs = []
    for submatrix in submatrices:
        mixed, words = meaning.by_tokens_and_words(submatrix)
        runs.append(find_runs((standing_out(mixed), words), *_tokens(meaning, submatrix), _CHEAP_PENALTY))
    return _weighed(meaning, submatrices, runs, CHEAP_WEIGHTS)


def encoded_runs(meaning: Meaning, cheap: Rewrites) -> Rewrites:
    """Aligns the surroundings of each run that is in doubt again, with the encoder's similarities."""
    doubtful = cheap.chosen((cheap.odds > _HOPELESS) & (cheap.shared_words < CLOSE_COPY))
    submatrices = list(_surroundings(meaning, doubtful))
    sentences = [(np.r_[submatrix.rows], np.r_[submatrix.columns]) for submatrix in submatrices]
    runs = []
    for submatrix, (top, bottom, _, _), cosines in zip(
        submatrices, doubtful.blocks, meaning.encoded(sentences), strict=True
    ):
        mixed, words = meaning.by_tokens_and_words(submatrix)
        mixed += np.float32(ENCODER_SHARE) * (cosines - mixed)
        in_submatrix = find_runs(
            (standing_out(mixed), words, cosines), *_tokens(meaning, submatrix), _FULL_PENALTY
        )
        tops, bottoms = (in_submatrix.blocks[:, :2] + submatrix.rows.start).T
        runs.append(in_submatrix.chosen((tops < bottom) & (bottoms > top)))
    return _weighed(meaning, submatrices, runs, FULL_WEIGHTS, doubtful.odds.clip(max=_MOST_EARLIER_ODDS))


def find_runs(
    matrices: tuple[Vectors, ...], row_tokens: Ints, column_tokens: Ints, penalty: float
) -> SentenceRuns:
    """The runs in the first matrix, best first, measured in all matrices. They do not overlap in the rows."""
    height, width = matrices[0].shape
    grid = _Lattice(
        values=matrices[0],
        row_weights=np.minimum(row_tokens / _USUAL_TOKENS, _MOST_WEIGHT),
        column_weights=np.minimum(column_tokens / _USUAL_TOKENS, _MOST_WEIGHT),
        cells=np.empty((2, width + 1, 4)),
        gains=np.empty(height),
        blocks=np.empty((height, 4), np.int64),
    )
    runs = _room_for(height, len(matrices))
    count = _find_runs(grid, matrices, penalty, np.zeros(height, np.bool_), runs)
    return runs.chosen(slice(count))


def _room_for(count: int, matrices: int) -> SentenceRuns:
    return SentenceRuns(
        blocks=np.empty((count, 4), np.int64),
        gains=np.empty(count),
        bests=np.empty((count, matrices)),
        rests=np.empty((count, matrices)),
    )


def _tokens(meaning: Meaning, submatrix: Submatrix) -> tuple[Ints, Ints]:
    return meaning.lengths(0)[submatrix.rows], meaning.lengths(1)[submatrix.columns]


def _surroundings(meaning: Meaning, runs: Rewrites) -> Iterator[Submatrix]:
    for pair, block in zip(runs.pairs.tolist(), runs.blocks.reshape(-1, 2, 2).tolist(), strict=True):
        sides = []
        for (first, end), bounds in zip(block, meaning.bounds, strict=True):
            first = max(first - _SURROUNDING_SENTENCES, int(bounds[pair]))
            end = min(end + _SURROUNDING_SENTENCES, int(bounds[pair + 1]))
            sides.append(slice(first, end))
        yield Submatrix(pair, *sides)


def _weighed(
    meaning: Meaning,
    submatrices: list[Submatrix],
    runs_by_submatrix: list[SentenceRuns],
    weights: tuple[RunWeights, RunWeights],
    earlier_odds: Floats | None = None,
) -> Rewrites:
    """`earlier_odds` are by submatrix, and are given once the encoder has added a third matrix."""
    nothing = _room_for(0, 2 if earlier_odds is None else 3)
    runs = SentenceRuns._make(map(np.concatenate, zip(nothing, *runs_by_submatrix, strict=True)))
    owners = arrays.owners(arrays.offsets_of([len(of_submatrix.gains) for of_submatrix in runs_by_submatrix]))
    pairs = np.array([submatrix.pair for submatrix in submatrices], np.int64)[owners]
    corners = np.array(
        [(submatrix.rows.start, submatrix.columns.start) for submatrix in submatrices], np.int64
    ).reshape(-1, 2)
    blocks = runs.blocks + corners[owners].repeat(2, axis=1)

    lengths = []
    shares = []
    for side, bounds in enumerate(meaning.bounds):
        tokens_before = arrays.offsets_of(meaning.lengths(side))
        lengths.append(1 + tokens_before[blocks[:, 2 * side + 1]] - tokens_before[blocks[:, 2 * side]])
        shares.append(lengths[side] / (1 + np.diff(tokens_before[bounds])[pairs]))
    columns = {
        "log_gain": np.log(runs.gains),
        "log_length": np.log(lengths).min(axis=0),
        "imbalance": np.ptp(np.log(lengths), axis=0),
        "coverage": np.max(shares, axis=0),
        "constant": np.ones(len(pairs)),
    }
    for matrix, bests, rests in zip(
        ("vectors", "words", "encoder"), runs.bests.T, runs.rests.T, strict=False
    ):
        columns[f"best_by_{matrix}"] = bests
        columns[f"rest_by_{matrix}"] = rests
    if earlier_odds is not None:
        columns["earlier_odds"] = earlier_odds[owners]
    features = np.column_stack([columns.get(name, np.zeros(len(pairs))) for name in RunWeights._fields])
    in_one_language, in_two_languages = weights
    odds = np.where(_are_translated(meaning, blocks), features @ in_two_languages, features @ in_one_language)
    return Rewrites(pairs, blocks, features, odds, columns["best_by_words"])


def _are_translated(meaning: Meaning, blocks: Ints) -> Flags:
    """By the middle sentences of each run."""
    tops, bottoms, lefts, rights = blocks.T
    return meaning.are_translated((tops + bottoms - 1) // 2, (lefts + rights - 1) // 2)


@inlined
def _extend(cell: Floats, before: Floats, gain: float) -> None:
    """Lets the run that ends in `before` go on into this cell, if that gains more than the cell has."""
    if before[_GAIN] > 0.0 and before[_GAIN] + gain > cell[_GAIN]:
        cell[_GAIN] = before[_GAIN] + gain
        cell[_TOP] = before[_TOP]
        cell[_LEFT] = before[_LEFT]
        cell[_PEAK] = before[_PEAK]


@step
def _align(grid: _Lattice, block: tuple[int, int, int, int], penalty: float, patience: float) -> None:
    """Finds, for each row of the block, the best run that ends in it."""
    top, bottom, left, right = block
    grid.cells[:, left : right + 1, _GAIN] = 0.0
    for row in range(top, bottom):
        above = grid.cells[(row + 1) % 2]
        cells = grid.cells[row % 2]
        row_weight = grid.row_weights[row] / 2
        grid.gains[row] = 0.0
        for column in range(left, right):
            surplus = grid.values[row, column] - penalty
            if (
                surplus <= 0.0
                and above[column, _GAIN] + above[column + 1, _GAIN] + cells[column, _GAIN] == 0.0
            ):
                cells[column + 1, _GAIN] = 0.0
                continue
            cell = cells[column + 1]
            column_weight = grid.column_weights[column] / 2
            cell[_GAIN] = (row_weight + column_weight) * surplus
            cell[_TOP] = row
            cell[_LEFT] = column
            cell[_PEAK] = 0.0
            _extend(cell, above[column], (row_weight + column_weight) * surplus)
            _extend(cell, above[column + 1], row_weight * (surplus - _SIDE_PENALTY))
            _extend(cell, cells[column], column_weight * (surplus - _SIDE_PENALTY))
            if cell[_GAIN] <= max(cell[_PEAK] - patience, 0.0):
                cell[_GAIN] = 0.0
            elif cell[_GAIN] >= cell[_PEAK]:
                cell[_PEAK] = cell[_GAIN]
                if cell[_GAIN] > grid.gains[row]:
                    grid.gains[row] = cell[_GAIN]
                    block_of_row = grid.blocks[row]
                    block_of_row[0] = cell[_TOP]
                    block_of_row[1] = row + 1
                    block_of_row[2] = cell[_LEFT]
                    block_of_row[3] = column + 1


@step
def _measure(grid: _Lattice, values: Vectors, block: Ints) -> tuple[float, float]:
    """The mean of each sentence's best similarity within the block, and the mean of all the others."""
    top = block[0]
    bottom = block[1]
    left = block[2]
    right = block[3]
    weighted = weights = bests = total = 0.0
    for row in range(top, bottom):
        best = -1.0
        for column in range(left, right):
            best = max(best, values[row, column])
            total = total + values[row, column]
        weighted = weighted + best * grid.row_weights[row]
        weights = weights + grid.row_weights[row]
        bests += best
    for column in range(left, right):
        best = -1.0
        for row in range(top, bottom):
            best = max(best, values[row, column])
        weighted = weighted + best * grid.column_weights[column]
        weights = weights + grid.column_weights[column]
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
    """Takes the best runs that share no row, and returns their number."""
    count = 0
    while True:
        row = _best_row(grid.gains, 0, len(taken))
        if grid.gains[row] < _LEAST_GAIN:
            return count
        top = grid.blocks[row, 0]
        is_free = True
        for inner_row in range(top, row + 1):
            is_free &= not taken[inner_row]
        if is_free:
            taken[top : row + 1] = True
            runs.gains[count] = grid.gains[row]
            for edge in range(4):
                runs.blocks[count, edge] = grid.blocks[row, edge]
            grid.gains[top:row] = 0.0
            count += 1
        grid.gains[row] = 0.0


@kernel
def _find_runs(
    grid: _Lattice, matrices: tuple[Vectors, ...], penalty: float, taken: Flags, runs: SentenceRuns
) -> int:
    zero = int64(0)
    _align(grid, (zero, len(taken), zero, len(grid.column_weights)), penalty, _PATIENCE)
    count = _choose(grid, taken, runs)
    for run in range(count):
        block = runs.blocks[run]
        final = _FINAL_PENALTY * _measure(grid, grid.values, block)[0]
        if final > penalty:
            _align(grid, (block[0], block[1], block[2], block[3]), final, np.inf)
            row = _best_row(grid.gains, block[0], block[1])
            for edge in range(4 if grid.gains[row] > 0.0 else 0):
                block[edge] = grid.blocks[row, edge]
        for number in range(len(matrices)):
            runs.bests[run, number], runs.rests[run, number] = _measure(grid, matrices[number], block)
    return count
