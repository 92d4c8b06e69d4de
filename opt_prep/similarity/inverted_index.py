"""Compiled sparse overlap through an inverted index. No M x N array is ever made."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Floats, Indices, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, low_bits
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.jit.intrinsics import count_bits, lowest_bit
from opt_prep.similarity.terms import SideTerms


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
