"""The similarities of a batch's sentences, and the numbers and rankings that are read from them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base.arrays import Flags, Floats, Hashes, Ints, SparseMatrices, offsets_of, owners
from opt_prep.base.batch import PairBatch
from opt_prep.base.bits import ONE, ZERO
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.matching.overlap import Sides
from opt_prep.matching.terms import SideTerms, Terms
from opt_prep.matching.transport import TransportPlans

# What an entry gains of its two diagonal neighbours, and of the best similarities of the sentences around it.
_DIAGONAL_WEIGHT = 0.5
_NEIGHBOUR_WEIGHT = 0.15


@dataclass
class Comparison:
    """A batch of pairs with their similarities, which is all that a selector may look at.

    Source sentences are the rows of `similarities`, and target sentences its columns.
    """

    batch: PairBatch
    sides: Sides
    terms: Terms
    similarities: SparseMatrices
    # The columns of passages and links, where those are asked for. No selector looks at them.
    matches: dict[str, pa.Array]
    # Whether every two sentences have an entry. Otherwise those without one have a similarity of 0.
    is_dense: bool
    # Whether the similarities are adjusted for their neighbours and for repeats; see `_add_context`.
    in_context: bool
    # For each side, every sentence's best similarity before that adjustment.
    best: tuple[Floats, Floats] = field(init=False)
    # For each side and sentence, the first sentence of its document that has the same words.
    originals: tuple[Ints, Ints] = field(init=False)

    def __post_init__(self) -> None:
        self.best = best_similarities(self.similarities)
        self.originals = _find_originals(self.terms.source), _find_originals(self.terms.target)
        if self.in_context:
            _add_context(self.similarities, self.best, self.originals)

    def sentence_counts(self) -> tuple[Ints, Ints]:
        return np.diff(self.similarities.row_bounds), np.diff(self.similarities.column_bounds)


@dataclass(frozen=True)
class Scores:
    """A selector's verdict: one number a sentence, higher is better, and the plans if a solver ran."""

    source: Floats
    target: Floats
    plans: TransportPlans | None = None

    def side(self, index: int) -> Floats:
        return self.target if index else self.source


class Choice(NamedTuple):
    """Document d has `sentences[bounds[d]:bounds[d + 1]]`, numbered through the batch."""

    sentences: Ints
    bounds: Ints

    def of_document(self, document: int) -> Ints:
        return self.sentences[self.bounds[document] : self.bounds[document + 1]]


def best_similarities(matrices: SparseMatrices) -> tuple[Floats, Floats]:
    """Return the largest entry of each row and of each column, and at least 0."""
    rows = np.zeros(matrices.row_bounds[-1])
    columns = np.zeros(matrices.column_bounds[-1])
    _take_maxima(matrices, rows, columns)
    return rows, columns


def weighted_sums(matrices: SparseMatrices, masses: Floats) -> tuple[Floats, Floats]:
    """Return the row sums and column sums of T * S. `masses` holds the plan T at the entries of S."""
    rows = np.zeros(matrices.row_bounds[-1])
    columns = np.zeros(matrices.column_bounds[-1])
    _add_products(matrices, masses, rows, columns)
    return rows, columns


def coverages(best: Floats, bounds: Ints, word_bounds: Ints) -> Floats:
    """Return each document's mean of its sentences' best similarity, weighted by their numbers of words."""
    sentence_words = np.diff(word_bounds)
    document_words = np.diff(word_bounds[bounds])
    totals = np.bincount(owners(bounds), best * sentence_words, len(bounds) - 1)
    return totals / np.maximum(document_words, 1)


def top_three_means(best: Floats, bounds: Ints, originals: Ints) -> Floats:
    """Return each document's mean of its three best values, a repeated sentence counted once."""
    means = np.zeros(len(bounds) - 1)
    _average_top_three(best, bounds, originals, means)
    return means


def rank(scores: Floats, bounds: Ints, k: int | None, originals: Ints | None = None) -> Choice:
    """Return each document's k best sentences (all for None), best first. Ties go to the earlier sentence.

    A sentence with the same original as a better one is passed over while others remain.
    """
    counts = np.diff(bounds)
    choice_bounds = offsets_of(counts if k is None else np.minimum(counts, k))
    choice = Choice(np.empty(choice_bounds[-1], np.int64), choice_bounds)
    if originals is None:
        originals = np.arange(len(scores))
    seen = np.zeros(len(scores), np.bool_)
    heap = np.empty(counts.max(), np.int64)
    repeats = np.empty_like(heap)
    _rank_documents(scores, bounds, originals, heap, repeats, seen, choice)
    return choice


def positions(bounds: Ints) -> Ints:
    """Return each sentence's number in its document."""
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))


@kernel
def _take_maxima(matrices: SparseMatrices, rows: Floats, columns: Floats) -> None:
    for pair in range(len(matrices.row_bounds) - 1):
        pair_columns = columns[matrices.column_bounds[pair] :]
        for row in range(matrices.row_bounds[pair], matrices.row_bounds[pair + 1]):
            best = 0.0
            for entry in range(
                np.uint64(matrices.entry_bounds[row]), np.uint64(matrices.entry_bounds[row + 1])
            ):
                value = matrices.values[entry]
                column = matrices.columns[entry]
                best = max(best, value)
                pair_columns[column] = max(pair_columns[column], value)
            rows[row] = best


@kernel
def _add_products(matrices: SparseMatrices, masses: Floats, rows: Floats, columns: Floats) -> None:
    for pair in range(len(matrices.row_bounds) - 1):
        pair_columns = columns[matrices.column_bounds[pair] :]
        for row in range(matrices.row_bounds[pair], matrices.row_bounds[pair + 1]):
            total = 0.0
            for entry in range(
                np.uint64(matrices.entry_bounds[row]), np.uint64(matrices.entry_bounds[row + 1])
            ):
                product = masses[entry] * matrices.values[entry]
                total += product
                pair_columns[matrices.columns[entry]] += product
            rows[row] = total


@kernel
def _average_top_three(best: Floats, bounds: Ints, originals: Ints, means: Floats) -> None:
    for document in range(len(means)):
        first = 0.0
        second = 0.0
        third = 0.0
        distinct = 0
        for sentence in range(bounds[document], bounds[document + 1]):
            if originals[sentence] == sentence:
                value = best[sentence]
                third = max(third, min(second, value))
                second = max(second, min(first, value))
                first = max(first, value)
                distinct += 1
        means[document] = (first + second + third) / min(max(distinct, 1), 3)


def _find_originals(side: SideTerms) -> Ints:
    """For each sentence, find the first in its document that has the same set of words.

    A sentence without words is its own original.
    """
    table = np.full(4 << int(np.diff(side.bounds).max()).bit_length(), -1, np.int64)
    originals = np.empty(len(side.signatures), np.int64)
    _fill_originals(side.bounds, side.signatures, table, originals)
    return originals


@kernel
def _fill_originals(bounds: Ints, signatures: Hashes, table: Ints, originals: Ints) -> None:
    mask = np.uint64(len(table) - 1)
    for document in range(len(bounds) - 1):
        first = bounds[document]
        for sentence in range(first, bounds[document + 1]):
            signature = signatures[sentence]
            slot = signature & mask
            # Entries of earlier documents count as free.
            while table[slot] >= first and signatures[table[slot]] != signature:
                slot = (slot + ONE) & mask
            if table[slot] < first or signature == ZERO:
                table[slot] = sentence
            originals[sentence] = table[slot]


class _Adjustments(NamedTuple):
    """By sentence: what its neighbours' best similarities add, and the factor for its copies."""

    bonuses: Floats
    factors: Floats


def _add_context(matrices: SparseMatrices, best: tuple[Floats, Floats], originals: tuple[Ints, Ints]) -> None:
    """Raise the similarities that lie in a run of matches, and lower those of repeated sentences.

    This turns s into S in place. With row and column maxima a and b, and r copies of a sentence's words:

    S[i,j] = (s[i,j] + 0.5 * (s[i-1,j-1] + s[i+1,j+1]) + 0.15 * (a[i-1] + a[i+1] + b[j-1] + b[j+1]))
             / sqrt(r[i] * r[j])
    """
    rows = _adjustments(best[0], originals[0], matrices.row_bounds)
    columns = _adjustments(best[1], originals[1], matrices.column_bounds)
    widest = np.diff(matrices.column_bounds).max()
    _adjust_pairs(matrices, rows, columns, np.zeros((3, widest + 2)))


def _adjustments(best: Floats, originals: Ints, bounds: Ints) -> _Adjustments:
    side = _Adjustments(np.zeros(len(best)), np.zeros(len(best)))
    _fill_adjustments(best, originals, bounds, side)
    return side


@kernel
def _fill_adjustments(best: Floats, originals: Ints, bounds: Ints, side: _Adjustments) -> None:
    for document in range(len(bounds) - 1):
        for sentence in range(bounds[document] + 1, bounds[document + 1]):
            side.bonuses[sentence] += _NEIGHBOUR_WEIGHT * best[sentence - 1]
            side.bonuses[sentence - 1] += _NEIGHBOUR_WEIGHT * best[sentence]
    for original in originals:
        side.factors[original] += 1.0
    # Backwards, since an original holds the count for the copies after it.
    for sentence in range(len(originals) - 1, -1, -1):
        side.factors[sentence] = 1.0 / np.sqrt(side.factors[originals[sentence]])


@inlined
def _scatter_row(matrices: SparseMatrices, row: int, dense: Floats, scale: float) -> None:
    """Write a row's entries into a dense row, or with a scale of 0 clear them."""
    for entry in range(np.uint64(matrices.entry_bounds[row]), np.uint64(matrices.entry_bounds[row + 1])):
        dense[matrices.columns[entry]] = scale * matrices.values[entry]


@inlined
def _adjust_row(
    matrices: SparseMatrices,
    row: int,
    rows: _Adjustments,
    columns: _Adjustments,
    above: Floats,
    below: Floats,
) -> None:
    """`above[j]` and `below[j]` are the weighted diagonal neighbours of the entry in column j."""
    bonus = rows.bonuses[row]
    factor = rows.factors[row]
    for entry in range(np.uint64(matrices.entry_bounds[row]), np.uint64(matrices.entry_bounds[row + 1])):
        column = matrices.columns[entry]
        value = matrices.values[entry] + above[column] + below[column] + bonus + columns.bonuses[column]
        matrices.values[entry] = value * factor * columns.factors[column]


@kernel
def _adjust_pairs(
    matrices: SparseMatrices, rows: _Adjustments, all_columns: _Adjustments, window: Floats
) -> None:
    """`window` holds three rows of s in rotation, each with a zero at both ends."""
    for pair in range(len(matrices.row_bounds) - 1):
        first = matrices.row_bounds[pair]
        last = matrices.row_bounds[pair + 1]
        left = matrices.column_bounds[pair]
        columns = _Adjustments(all_columns.bonuses[left:], all_columns.factors[left:])
        for row in range(first - 1, last + 1):
            above = window[(row + 2) % 3]
            below = window[(row + 1) % 3]
            if row + 1 < last:
                _scatter_row(matrices, row + 1, below[1:], _DIAGONAL_WEIGHT)
            if first <= row < last:
                _adjust_row(matrices, row, rows, columns, above, below[2:])
            if row > first:
                _scatter_row(matrices, row - 1, above[1:], 0.0)


@inlined
def _outranks(scores: Floats, left: int, right: int) -> bool:
    return (scores[left] > scores[right]) | ((scores[left] == scores[right]) & (left < right))


@inlined
def _sift_down(heap: Ints, size: int, slot: int, scores: Floats) -> None:
    sentence = heap[slot]
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += child + 1 < size and _outranks(scores, heap[child + 1], heap[child])
        if not _outranks(scores, heap[child], sentence):
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot] = sentence


@step
def _rank_document(
    scores: Floats, originals: Ints, heap: Ints, repeats: Ints, seen: Flags, best: Ints
) -> None:
    """Pop sentences off a heap until `best` is full. Repeats wait, and fill what is left of it."""
    size = len(heap)
    kept = 0
    passed = 0
    for slot in range(size // 2 - 1, -1, -1):
        _sift_down(heap, size, slot, scores)
    while kept < len(best) and size:
        sentence = heap[0]
        size -= 1
        heap[0] = heap[size]
        _sift_down(heap, size, 0, scores)
        if seen[originals[sentence]]:
            repeats[passed] = sentence
            passed += 1
        else:
            seen[originals[sentence]] = True
            best[kept] = sentence
            kept += 1
    for index in range(len(best) - kept):
        best[kept + index] = repeats[index]


@kernel
def _rank_documents(
    scores: Floats, bounds: Ints, originals: Ints, heap_room: Ints, repeats: Ints, seen: Flags, choice: Choice
) -> None:
    for document in range(len(bounds) - 1):
        heap = heap_room[: bounds[document + 1] - bounds[document]]
        for slot in range(len(heap)):
            heap[slot] = bounds[document] + slot
        best = choice.sentences[choice.bounds[document] : choice.bounds[document + 1]]
        _rank_document(scores, originals, heap, repeats, seen, best)
