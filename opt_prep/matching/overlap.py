"""Sentences are similar as far as they share terms, which are words or runs of letters."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Floats, Indices, Ints, SparseMatrices
from opt_prep.base.bits import BLOCK, ONE, bytes_between, count_bits, low_bits, lowest_bit
from opt_prep.base.errors import MORE_MEMORY, PairError
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.base.resources import memory_limit
from opt_prep.matching.terms import SideTerms, Terms, index_terms, rarity_weights, sentence_weights
from opt_prep.text.characters import Characters
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import TINY

# What kept sentences, passages and links may ask of any way to compare sentences.

Sides = tuple[Scanned, Scanned]


class Similarity(ABC):
    """Each pair's source sentences against its target sentences, for one batch.

    It works in two steps, so that a thread can wait for memory between them.
    """

    # Whether every two sentences are linked. Otherwise those without a link have a similarity of 0.
    is_dense = False

    @abstractmethod
    def links_needed(self, max_links: int) -> int:
        """The number of links to make room for. Raises what `budget.check_links` does."""

    @abstractmethod
    def matrices(self, room: int) -> SparseMatrices:
        """Source sentences are the rows. `room` is what `links_needed` gave."""


# Bounds on memory. A link costs 20 bytes while its pair is solved.

# A batch with more links is cut in two, down to single pairs.
BATCH_LINKS = 4_000_000
# All threads together; a pair that needs more runs alone.
_SHARED_LINKS = 64_000_000
_LINK_BYTES = 20
TOO_LARGE = f"does not fit in memory; {MORE_MEMORY}, or a lower --max-links to refuse such pairs untried"


class BatchTooLargeError(Exception):
    """The batch must be split before it is compared."""


def check_links(links: int, pairs: int, max_links: int, link_bytes: int = _LINK_BYTES) -> int:
    """Return `links` if this many pairs may hold them at once."""
    if pairs > 1 and links > min(BATCH_LINKS, max_links):
        raise BatchTooLargeError
    if links > max_links:
        raise PairError(
            f"more than {max_links:,} pairs of sentences must be compared; --max-links raises that limit"
        )
    if links > BATCH_LINKS and links * link_bytes > memory_limit():
        # The system would grant this much, and kill the process when it is used.
        raise MemoryError
    return links


class LinkBudget:
    """Makes threads wait until the links that they need fit beside those in flight."""

    def __init__(self, capacity: int = _SHARED_LINKS) -> None:
        self._capacity, self._used = capacity, 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def hold(self, links: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._used == 0 or self._used + links <= self._capacity)
            self._used += links
        try:
            yield
        finally:
            with self._changed:
                self._used -= links
                self._changed.notify_all()


# Compiled sparse overlap through an inverted index. No M x N array is ever made.


class Overlap(NamedTuple):
    """The sentences of `rows` against those of `columns`, pair by pair.

    The weight that two sentences share is multiplied by their norms, or with `additive` divided by the sum
    of their norms (at least 1). It is a link if that reaches `floor`, which is above 0.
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
        return self._replace(
            rows=self.columns, columns=self.rows, row_norms=self.column_norms, column_norms=self.row_norms
        )


class RowScratch(NamedTuple):
    # The columns that hold term t are `postings[posting_bounds[t]:posting_bounds[t + 1]]`.
    posting_bounds: Indices
    postings: Indices
    # One row at a time.
    shared: Floats
    values: Floats
    linked: Bytes


def most_links(overlap: Overlap) -> Ints:
    """For each pair, a cheap upper bound on its links."""
    bounds = np.empty(len(overlap.term_bounds) - 1, np.int64)
    _bound_links(overlap, bounds)
    return bounds


def count_links(overlap: Overlap, limit: int) -> int:
    """The number of links in the batch, or some number above `limit`."""
    return int(run(overlap, 0, partial(_link_pairs, overlap, limit)).link_bounds.max())


def find_links(overlap: Overlap, room: int) -> SparseMatrices:
    """The similarities. `room` is at least the number of links."""
    return run(overlap, room, partial(_link_pairs, overlap, room))


def run(overlap: Overlap, room: int, link: Callable[[RowScratch, SparseMatrices], None]) -> SparseMatrices:
    """What `link` finds. Links beyond `room` are only counted."""
    rows, columns = overlap.rows, overlap.columns
    link_bounds = np.zeros(len(rows.term_bounds), np.int64)
    matrices = SparseMatrices(
        rows.bounds, columns.bounds, link_bounds, np.empty(room, np.uint32), np.empty(room)
    )
    link(new_scratch(overlap), matrices)
    count = link_bounds[-1]
    return matrices._replace(columns=matrices.columns[:count], values=matrices.values[:count])


def new_scratch(overlap: Overlap) -> RowScratch:
    columns = overlap.columns
    widest = np.diff(columns.bounds).max()
    return RowScratch(
        np.empty(np.diff(overlap.term_bounds).max() + 2, np.uint32),
        np.empty(np.diff(columns.term_bounds[columns.bounds]).max(), np.uint32),
        np.zeros(widest),
        np.empty(widest),
        np.zeros(widest + BLOCK, np.uint8),
    )


@kernel
def _bound_links(overlap: Overlap, bounds: Ints) -> None:
    rows, columns = overlap.rows, overlap.columns
    for pair in range(len(bounds)):
        meetings = 0
        for term in range(np.uint64(overlap.term_bounds[pair]), np.uint64(overlap.term_bounds[pair + 1])):
            meetings += int64(rows.spread[term]) * int64(columns.spread[term])
        cells = (rows.bounds[pair + 1] - rows.bounds[pair]) * (
            columns.bounds[pair + 1] - columns.bounds[pair]
        )
        bounds[pair] = min(meetings, cells)


@step
def invert(columns: SideTerms, pair: int, first_term: int, last_term: int, scratch: RowScratch) -> None:
    """List, for each term of the pair, the columns that hold it."""
    bounds, total = scratch.posting_bounds, 0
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
    for term in terms:
        local, weight = np.uint64(term - first_term), weights[term]
        for posting in range(scratch.posting_bounds[local], scratch.posting_bounds[local + np.uint64(1)]):
            scratch.shared[scratch.postings[posting]] += weight


@inlined
def _normalise(overlap: Overlap, row_norm: float, column_norms: Floats, scratch: RowScratch) -> None:
    """Turn shared weights into similarities, flag the links among them, and clear the weights."""
    shared, values, linked, floor = scratch.shared, scratch.values, scratch.linked, overlap.floor
    if overlap.additive:
        for column in range(len(column_norms)):
            values[column] = shared[column] / max(row_norm + column_norms[column], 1.0)
    else:
        for column in range(len(column_norms)):
            values[column] = shared[column] * (row_norm * column_norms[column])
    for column in range(len(column_norms)):
        shared[column] = 0.0
        linked[column] = values[column] >= floor


@inlined
def compare_row(overlap: Overlap, first_term: int, sentence: int, norms: Floats, scratch: RowScratch) -> None:
    """Fill `values` and `linked` for one row of a pair that has been inverted. `norms` are its columns'."""
    rows = overlap.rows
    terms = rows.terms[rows.term_bounds[sentence] : rows.term_bounds[sentence + 1]]
    _add_shared(terms, first_term, overlap.weights, scratch)
    _normalise(overlap, overlap.row_norms[sentence], norms, scratch)


@inlined
def store_row(scratch: RowScratch, width: int, matrices: SparseMatrices, count: int) -> int:
    """Append a row's links, or only count them when there is no room."""
    for start in range(0, width, BLOCK):
        found = bytes_between(scratch.linked, start, 1, 1) & low_bits(width - start)
        if count + count_bits(found) > len(matrices.values):
            count += count_bits(found)
            continue
        while found:
            column, link = np.uint64(start + lowest_bit(found)), np.uint64(count)
            matrices.columns[link], matrices.values[link] = column, scratch.values[column]
            found &= found - ONE
            count += 1
    return count


@kernel
def _link_pairs(overlap: Overlap, limit: int, scratch: RowScratch, matrices: SparseMatrices) -> None:
    rows, count = overlap.rows, 0
    for pair in range(len(rows.bounds) - 1):
        first_term = overlap.term_bounds[pair]
        invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
        norms = overlap.column_norms[matrices.column_bounds[pair] : matrices.column_bounds[pair + 1]]
        for sentence in range(rows.bounds[pair], rows.bounds[pair + 1]):
            compare_row(overlap, first_term, sentence, norms, scratch)
            count = store_row(scratch, len(norms), matrices, count)
            matrices.link_bounds[sentence + 1] = count
            if count > limit:
                return


# The strongest links of one pair in which nearly all sentences are alike, such as two logs.

# A row keeps its best link in each lane. Neighbouring columns lie in different lanes.
LANES = 32


def thinned_links(overlap: Overlap) -> SparseMatrices:
    """Every sentence of both sides keeps its best link, so scores and coverages stay exact."""
    height, width = overlap.rows.bounds[1], overlap.columns.bounds[1]
    room = LANES * (height + width)
    while True:
        matrices = run(overlap, room, partial(_link_thinly, overlap, np.zeros(width)))
        if matrices.link_bounds[-1] <= room:
            return matrices
        room = matrices.link_bounds[-1]


@inlined
def _thin_lane(scratch: RowScratch, column_bests: Floats, first: int, lane: int) -> None:
    """Keep the lane's best link, the next from `first` on among equals, and each column's best so far."""
    width, best, most = len(column_bests), -1, 0.0
    for place in range(first + lane, first + width, LANES):
        column = place if place < width else place - width
        if scratch.linked[column]:
            value = scratch.values[column]
            if value > most:
                best, most = column, value
            scratch.linked[column] = value > column_bests[column]
            column_bests[column] = max(value, column_bests[column])
    if best >= 0:
        scratch.linked[best] = 1


@kernel
def _link_thinly(
    overlap: Overlap, column_bests: Floats, scratch: RowScratch, matrices: SparseMatrices
) -> None:
    height, width, count = overlap.rows.bounds[1], len(column_bests), 0
    invert(overlap.columns, 0, 0, overlap.term_bounds[1], scratch)
    for row in range(height):
        compare_row(overlap, 0, row, overlap.column_norms, scratch)
        # Starting at the diagonal spreads the links of equal sentences over all columns.
        for lane in range(LANES):
            _thin_lane(scratch, column_bests, row * width // height, lane)
        count = store_row(scratch, width, matrices, count)
        matrices.link_bounds[row + 1] = count


# Added to each sentence's weight, so that two very short sentences cannot match perfectly.
_LENGTH_PRIOR = 3.0
# Stems of one or two bytes are mostly the debris of tables and formulas.
_TINY_WORD_CREDIT = 0.25
_WEAKEST_LINK = 0.02
# Small, so that the shortest sentence is still linked to its copy.
_LETTERS_LENGTH_PRIOR = 0.1
# Links for each sentence of a pair, beyond which memory would grow with the square of the text.
_CROWDED = 500


@dataclass
class SharedTerms(Similarity):
    """Sentences are linked when they share a term."""

    overlap: Overlap
    # Whether it is one pair with so many links that only the strongest are kept.
    is_crowded: bool = False

    def links_needed(self, max_links: int) -> int:
        bounds = most_links(self.overlap)
        links = int(bounds.sum())
        # Only a large pair is worth counting exactly.
        if len(bounds) == 1 and links > min(BATCH_LINKS, max_links):
            links = count_links(self.overlap, max_links)
            sentences = self.overlap.rows.bounds[1] + self.overlap.columns.bounds[1]
            self.is_crowded = max(BATCH_LINKS, _CROWDED * sentences) < links <= max_links
            if self.is_crowded:
                return BATCH_LINKS
        return check_links(links, len(bounds), max_links)

    def matrices(self, room: int) -> SparseMatrices:
        if self.is_crowded:
            return thinned_links(self.overlap)
        return find_links(self.overlap, room)


def plain_words(terms: Terms) -> SharedTerms:
    """`shared / max(ln a + ln b, 1)` for a and b distinct words (Mihalcea and Tarau 2004)."""
    norms = [np.log(np.maximum(np.diff(side.term_bounds), 1)) for side in (terms.source, terms.target)]
    return _shared(terms, np.ones(terms.bounds[-1]), norms, additive=True, floor=1e-9)


def weighted_words(terms: Terms, length_prior: float = _LENGTH_PRIOR) -> SharedTerms:
    """A cosine over words weighted by their rarity in the pair."""
    weights = rarity_weights(terms)
    sides = terms.source, terms.target
    norms = [1 / np.sqrt(sentence_weights(side, weights) + length_prior) for side in sides]
    weights[np.flatnonzero(terms.word_ids >= TINY)] *= _TINY_WORD_CREDIT
    return _shared(terms, weights, norms, additive=False, floor=_WEAKEST_LINK)


def letter_runs(sides: Sides, characters: Characters) -> SharedTerms:
    """The same cosine over runs of four letters, which survive inflection and compounding."""
    from opt_prep.matching.terms import scan_grams

    source, target = (
        replace(
            side, words=scan_grams(side.clean.data, side.sentences.starts, side.sentences.ends, characters)
        )
        for side in sides
    )
    return weighted_words(index_terms(source, target), _LETTERS_LENGTH_PRIOR)


def _shared(
    terms: Terms, weights: Floats, norms: list[Floats], *, additive: bool, floor: float
) -> SharedTerms:
    sides = terms.source, terms.target
    return SharedTerms(
        Overlap(*sides, terms.bounds, weights, norms[0], norms[1], additive=additive, floor=floor)
    )
