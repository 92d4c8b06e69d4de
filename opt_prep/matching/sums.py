"""Compiled reductions of a batch's similarities to one number a sentence, or a pair."""

import numpy as np

from opt_prep.core.arrays import Floats, Ints, owners
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import kernel


def weighted_sums(matrices: SparseMatrices, link_masses: Floats) -> tuple[Floats, Floats]:
    """The row sums and column sums of T * S."""
    rows, columns = np.zeros(matrices.row_bounds[-1]), np.zeros(matrices.column_bounds[-1])
    _add_products(matrices, link_masses, rows, columns)
    return rows, columns


def coverages(best: Floats, bounds: Ints, word_bounds: Ints) -> Floats:
    """Each document's mean of its sentences' best similarity, weighted by their numbers of words."""
    totals = np.bincount(owners(bounds), best * np.diff(word_bounds), len(bounds) - 1)
    return totals / np.maximum(np.diff(word_bounds[bounds]), 1)


def top_three_means(best: Floats, bounds: Ints, originals: Ints) -> Floats:
    """Each document's mean of its three best values, a repeated sentence counted once."""
    means = np.zeros(len(bounds) - 1)
    _average_top_three(best, bounds, originals, means)
    return means


@kernel
def _add_products(matrices: SparseMatrices, link_masses: Floats, rows: Floats, columns: Floats) -> None:
    for pair in range(len(matrices.row_bounds) - 1):
        own_columns = columns[matrices.column_bounds[pair] :]
        for row in range(matrices.row_bounds[pair], matrices.row_bounds[pair + 1]):
            total = 0.0
            for link in range(np.uint64(matrices.link_bounds[row]), np.uint64(matrices.link_bounds[row + 1])):
                product = link_masses[link] * matrices.values[link]
                total += product
                own_columns[matrices.columns[link]] += product
            rows[row] = total


@kernel
def _average_top_three(best: Floats, bounds: Ints, originals: Ints, means: Floats) -> None:
    for document in range(len(means)):
        first, second, third, distinct = 0.0, 0.0, 0.0, 0
        for sentence in range(bounds[document], bounds[document + 1]):
            if originals[sentence] == sentence:
                value = best[sentence]
                first, second, third = (
                    max(first, value),
                    max(second, min(first, value)),
                    max(third, min(second, value)),
                )
                distinct += 1
        means[document] = (first + second + third) / min(max(distinct, 1), 3)
