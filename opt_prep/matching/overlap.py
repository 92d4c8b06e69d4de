"""Sentences are similar as far as they share terms, which are words or runs of letters.

The similarities of a pair are a sparse matrix, with an entry for every two sentences that share enough.
It is filled row by row through an inverted index, so no M x N array is ever made.
"""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Floats, Indices, Ints, SparseMatrices
from opt_prep.base.bits import BLOCK, ONE, ZERO, bytes_between, count_bits, low_bits, lowest_bit
from opt_prep.base.errors import MORE_MEMORY, PairError
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.base.resources import memory_limit
from opt_prep.matching.terms import SideTerms, Terms, rarity_weights, sentence_weights
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import TINY

# The source documents and the target documents of a batch.
Sides = tuple[Scanned, Scanned]

# Added to each sentence's weight, so that two very short sentences cannot match perfectly.
_LENGTH_PRIOR = 3.0
# Stems of one or two bytes are mostly the debris of tables and formulas.
_TINY_WORD_CREDIT = 0.25
# A lower weighted similarity is not stored.
_LEAST_SIMILARITY = 0.02

# What an entry costs while its pair is solved.
_ENTRY_BYTES = 20
# A batch with more entries is cut in two, down to single pairs.
BATCH_ENTRIES = 4_000_000
# The entries of all threads together. A pair that needs more runs alone.
_SHARED_ENTRIES = 64_000_000
TOO_LARGE = f"does not fit in memory; {MORE_MEMORY}, or a lower --max-links to refuse such pairs untried"

# A large pair with more entries than this for each sentence is crowded, as two logs are. Its memory would
# grow with the square of the text, so only its strongest entries are kept.
_CROWDED = 500
# Each row of a crowded pair keeps its best entry in each lane. Neighbouring columns lie in different lanes.
LANES = 32


class Similarity(ABC):
    """A way to compare each pair's source sentences with its target sentences, for one batch.

    It works in two steps, so that a thread can wait for memory between them.
    """

    # Whether every two sentences have an entry. Otherwise those without one have a similarity of 0.
    is_dense = False

    @abstractmethod
    def entries_needed(self, max_entries: int) -> int:
        """Return the number of entries to make room for. Raises what `check_entries` does."""

    @abstractmethod
    def matrices(self, room: int) -> SparseMatrices:
        """Return the similarities, with source sentences as rows. `room` is what `entries_needed` gave."""


class Overlap(NamedTuple):
    """The sentences of `rows` against those of `columns`, pair by pair.

    Two sentences share the sum of the `weights` of their common terms. Their similarity is that sum times
    both their norms or, with `additive`, over the sum of their norms (at least 1). It is stored as an entry
    if it reaches `floor`, which is above 0. Pair p has the terms `term_bounds[p]:term_bounds[p + 1]`.
    """

    rows: SideTerms
    columns: SideTerms
    term_bounds: Ints
    weights: Floats
    row_norms: Floats
    column_norms: Floats
    additive: bool
    floor: float

    def turned(self) -> "Overlap":
        """Return the same overlap with its rows and columns swapped."""
        return self._replace(
            rows=self.columns, columns=self.rows, row_norms=self.column_norms, column_norms=self.row_norms
        )


class RowScratch(NamedTuple):
    """Working arrays: one pair's inverted index, and the row that is being compared."""

    # The columns that hold term t are `postings[posting_bounds[t]:posting_bounds[t + 1]]`.
    posting_bounds: Indices
    postings: Indices
    # The terms of the row that any column holds.
    held_terms: Indices
    # By column: the weight that it shares with the row, their similarity, and whether that is stored.
    shared: Floats
    values: Floats
    is_entry: Bytes


@dataclass
class SharedTerms(Similarity):
    """The similarity by shared terms."""

    overlap: Overlap
    # Whether it is one pair with so many entries that only the strongest are kept.
    is_crowded: bool = False

    def entries_needed(self, max_entries: int) -> int:
        bounds = _most_entries(self.overlap)
        entries = int(bounds.sum())
        # Only a large pair is worth counting exactly.
        if len(bounds) == 1 and entries > min(BATCH_ENTRIES, max_entries):
            entries = _count_entries(self.overlap, max_entries)
            sentences = self.overlap.rows.bounds[1] + self.overlap.columns.bounds[1]
            self.is_crowded = max(BATCH_ENTRIES, _CROWDED * sentences) < entries <= max_entries
            if self.is_crowded:
                return BATCH_ENTRIES
        check_entries(entries, len(bounds), max_entries)
        return entries

    def matrices(self, room: int) -> SparseMatrices:
        if self.is_crowded:
            return strongest_entries(self.overlap)
        return find_entries(self.overlap, room)


class EntryBudget:
    """Makes threads wait until the entries that they need fit beside those in flight."""

    def __init__(self, capacity: int = _SHARED_ENTRIES) -> None:
        self._capacity = capacity
        self._used = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def hold(self, entries: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._used == 0 or self._used + entries <= self._capacity)
            self._used += entries
        try:
            yield
        finally:
            with self._changed:
                self._used -= entries
                self._changed.notify_all()


def plain_words(terms: Terms) -> SharedTerms:
    """Compare by `shared / max(ln a + ln b, 1)` for a and b distinct words (Mihalcea and Tarau 2004)."""
    overlap = Overlap(
        rows=terms.source,
        columns=terms.target,
        term_bounds=terms.bounds,
        weights=np.ones(terms.bounds[-1]),
        row_norms=np.log(np.maximum(np.diff(terms.source.term_bounds), 1)),
        column_norms=np.log(np.maximum(np.diff(terms.target.term_bounds), 1)),
        additive=True,
        floor=1e-9,
    )
    return SharedTerms(overlap)


def weighted_words(terms: Terms, length_prior: float = _LENGTH_PRIOR) -> SharedTerms:
    """Compare by a cosine over words that are weighted by their rarity in the pair."""
    weights = rarity_weights(terms)
    row_norms = 1 / np.sqrt(sentence_weights(terms.source, weights) + length_prior)
    column_norms = 1 / np.sqrt(sentence_weights(terms.target, weights) + length_prior)
    # A tiny word counts in full for a sentence's length, but for little when it is shared.
    weights[np.flatnonzero(terms.word_ids >= TINY)] *= _TINY_WORD_CREDIT
    overlap = Overlap(
        rows=terms.source,
        columns=terms.target,
        term_bounds=terms.bounds,
        weights=weights,
        row_norms=row_norms,
        column_norms=column_norms,
        additive=False,
        floor=_LEAST_SIMILARITY,
    )
    return SharedTerms(overlap)


def check_entries(entries: int, pairs: int, max_entries: int, entry_bytes: int = _ENTRY_BYTES) -> None:
    """Raise unless a batch of so many pairs may hold so many entries at once. `--max-links` is the limit."""
    if pairs > 1 and entries > min(BATCH_ENTRIES, max_entries):
        raise PairError("the batch has too many pairs of sentences, and must be compared in parts")
    if entries > max_entries:
        raise PairError(
            f"more than {max_entries:,} pairs of sentences must be compared; --max-links raises that limit"
        )
    if entries > BATCH_ENTRIES and entries * entry_bytes > memory_limit():
        # The system would grant this much, and kill the process when it is used.
        raise MemoryError


def find_entries(overlap: Overlap, room: int) -> SparseMatrices:
    """Return the similarities. `room` is at least the number of entries."""
    matrices = _empty_matrices(overlap, room)
    _compare_pairs(overlap, room, new_scratch(overlap), matrices)
    return _trimmed(matrices)


def strongest_entries(overlap: Overlap) -> SparseMatrices:
    """Return the strongest similarities of one crowded pair.

    Every sentence of both sides keeps its best entry, so scores and coverages stay exact.
    """
    height = overlap.rows.bounds[1]
    width = overlap.columns.bounds[1]
    room = LANES * (height + width)
    while True:
        matrices = _empty_matrices(overlap, room)
        _compare_crowded_pair(overlap, np.zeros(width), new_scratch(overlap), matrices)
        needed = matrices.entry_bounds[-1]
        if needed <= room:
            return _trimmed(matrices)
        room = needed


def new_scratch(overlap: Overlap) -> RowScratch:
    """Return working arrays that are large enough for any pair of the batch."""
    columns = overlap.columns
    most_terms = np.diff(overlap.term_bounds).max()
    most_postings = np.diff(columns.term_bounds[columns.bounds]).max()
    widest = np.diff(columns.bounds).max()
    return RowScratch(
        posting_bounds=np.empty(most_terms + 2, np.uint32),
        postings=np.empty(most_postings, np.uint32),
        held_terms=np.empty(most_terms + 1, np.uint32),
        shared=np.zeros(widest),
        values=np.empty(widest),
        is_entry=np.zeros(widest + BLOCK, np.uint8),
    )


def _most_entries(overlap: Overlap) -> Ints:
    """Return, for each pair, a cheap upper bound on its entries."""
    bounds = np.empty(len(overlap.term_bounds) - 1, np.int64)
    _bound_entries(overlap, bounds)
    return bounds


def _count_entries(overlap: Overlap, limit: int) -> int:
    """Return the number of entries in the batch, or some number above `limit`."""
    matrices = _empty_matrices(overlap, room=0)
    _compare_pairs(overlap, limit, new_scratch(overlap), matrices)
    return int(matrices.entry_bounds.max())


def _empty_matrices(overlap: Overlap, room: int) -> SparseMatrices:
    """The kernels store the first `room` entries in these, and only count any others."""
    entry_bounds = np.zeros(len(overlap.rows.term_bounds), np.int64)
    return SparseMatrices(
        overlap.rows.bounds, overlap.columns.bounds, entry_bounds, np.empty(room, np.uint32), np.empty(room)
    )


def _trimmed(matrices: SparseMatrices) -> SparseMatrices:
    count = matrices.entry_bounds[-1]
    return matrices._replace(columns=matrices.columns[:count], values=matrices.values[:count])


@kernel
def _bound_entries(overlap: Overlap, bounds: Ints) -> None:
    rows = overlap.rows
    columns = overlap.columns
    for pair in range(len(bounds)):
        shared_terms = 0
        for term in range(np.uint64(overlap.term_bounds[pair]), np.uint64(overlap.term_bounds[pair + 1])):
            shared_terms += int64(rows.spread[term]) * int64(columns.spread[term])
        height = rows.bounds[pair + 1] - rows.bounds[pair]
        width = columns.bounds[pair + 1] - columns.bounds[pair]
        bounds[pair] = min(shared_terms, height * width)


@step
def invert(columns: SideTerms, pair: int, first_term: int, last_term: int, scratch: RowScratch) -> None:
    """Fill the inverted index, which lists for each term of the pair the columns that hold it."""
    bounds = scratch.posting_bounds
    total = 0
    bounds[0] = 0
    for term in range(last_term - first_term):
        bounds[term + 1] = total
        total += columns.spread[first_term + term]
    first = columns.bounds[pair]
    for sentence in range(first, columns.bounds[pair + 1]):
        for term in columns.terms[columns.term_bounds[sentence] : columns.term_bounds[sentence + 1]]:
            cursor = np.uint64(term - first_term + 1)
            scratch.postings[bounds[cursor]] = sentence - first
            bounds[cursor] += np.uint32(1)


@inlined
def _add_shared(terms: Indices, first_term: int, weights: Floats, scratch: RowScratch) -> None:
    bounds = scratch.posting_bounds
    # Most terms have no postings. A branch on that could not be predicted, so they are left out first.
    count = ZERO
    for term in terms:
        local = np.uint64(term - first_term)
        scratch.held_terms[count] = term
        count += np.uint64(bounds[local + ONE] > bounds[local])
    for index in range(count):
        term = scratch.held_terms[index]
        local = np.uint64(term - first_term)
        weight = weights[term]
        for posting in range(bounds[local], bounds[local + ONE]):
            scratch.shared[scratch.postings[posting]] += weight


@inlined
def _normalise(overlap: Overlap, row_norm: float, column_norms: Floats, scratch: RowScratch) -> None:
    """Turn shared weights into similarities, flag the entries among them, and clear the weights."""
    shared = scratch.shared
    values = scratch.values
    is_entry = scratch.is_entry
    floor = overlap.floor
    if overlap.additive:
        for column in range(len(column_norms)):
            values[column] = shared[column] / max(row_norm + column_norms[column], 1.0)
    else:
        for column in range(len(column_norms)):
            values[column] = shared[column] * (row_norm * column_norms[column])
    for column in range(len(column_norms)):
        shared[column] = 0.0
        is_entry[column] = values[column] >= floor


@inlined
def compare_row(overlap: Overlap, first_term: int, sentence: int, norms: Floats, scratch: RowScratch) -> None:
    """Fill `scratch.values` and `scratch.is_entry` for one row, after `invert` has indexed its pair.

    `norms` are the norms of the pair's columns.
    """
    rows = overlap.rows
    terms = rows.terms[rows.term_bounds[sentence] : rows.term_bounds[sentence + 1]]
    _add_shared(terms, first_term, overlap.weights, scratch)
    _normalise(overlap, overlap.row_norms[sentence], norms, scratch)


@inlined
def _store_row(scratch: RowScratch, width: int, matrices: SparseMatrices, count: int) -> int:
    """Append a row's entries, or only count them when there is no room."""
    for start in range(0, width, BLOCK):
        flags = bytes_between(scratch.is_entry, start, 1, 1) & low_bits(width - start)
        if count + count_bits(flags) > len(matrices.values):
            count += count_bits(flags)
            continue
        while flags:
            column = np.uint64(start + lowest_bit(flags))
            entry = np.uint64(count)
            matrices.columns[entry] = column
            matrices.values[entry] = scratch.values[column]
            flags &= flags - ONE
            count += 1
    return count


@kernel
def _compare_pairs(overlap: Overlap, limit: int, scratch: RowScratch, matrices: SparseMatrices) -> None:
    rows = overlap.rows
    count = 0
    for pair in range(len(rows.bounds) - 1):
        first_term = overlap.term_bounds[pair]
        invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
        norms = overlap.column_norms[matrices.column_bounds[pair] : matrices.column_bounds[pair + 1]]
        for sentence in range(rows.bounds[pair], rows.bounds[pair + 1]):
            compare_row(overlap, first_term, sentence, norms, scratch)
            count = _store_row(scratch, len(norms), matrices, count)
            matrices.entry_bounds[sentence + 1] = count
            if count > limit:
                return


@inlined
def _keep_best_of_lane(scratch: RowScratch, column_bests: Floats, first: int, lane: int) -> None:
    """Keep the best entry of the lane, and any entry that is its column's best so far.

    Among equals, the first from column `first` on is the best.
    """
    width = len(column_bests)
    best_column = -1
    best_value = 0.0
    for place in range(first + lane, first + width, LANES):
        column = place if place < width else place - width
        if scratch.is_entry[column]:
            value = scratch.values[column]
            if value > best_value:
                best_column = column
                best_value = value
            scratch.is_entry[column] = value > column_bests[column]
            column_bests[column] = max(value, column_bests[column])
    if best_column >= 0:
        scratch.is_entry[best_column] = 1


@kernel
def _compare_crowded_pair(
    overlap: Overlap, column_bests: Floats, scratch: RowScratch, matrices: SparseMatrices
) -> None:
    height = overlap.rows.bounds[1]
    width = len(column_bests)
    count = 0
    invert(overlap.columns, 0, 0, overlap.term_bounds[1], scratch)
    for row in range(height):
        compare_row(overlap, 0, row, overlap.column_norms, scratch)
        # Starting at the diagonal spreads the entries of equal sentences over all columns.
        for lane in range(LANES):
            _keep_best_of_lane(scratch, column_bests, row * width // height, lane)
        count = _store_row(scratch, width, matrices, count)
        matrices.entry_bounds[row + 1] = count
