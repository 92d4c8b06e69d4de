"""Each sentence's best partner. No matrix is stored, so memory grows only with the text."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Ints
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.similarity.inverted_index import Overlap, RowScratch, compare_row, invert, new_scratch

# Small enough to decide only between equal sentences: the one nearer to the expected place wins.
_DISTANCE_COST = 1e-12


class Prior(NamedTuple):
    """By source sentence: the target sentences from `lows` to `highs` count `factors` times.

    Its partner is `expected` so many sentences after `lows`.
    """

    lows: Ints
    highs: Ints
    factors: Floats
    expected: Floats


class Partners(NamedTuple):
    """By sentence of one side: its best partner or -1, their similarity, and that under the prior."""

    others: Ints
    similarities: Floats
    worths: Floats


def best_partners(overlap: Overlap, prior: Prior) -> tuple[Partners, Partners]:
    """Sentences are numbered through the batch."""
    rows, columns = (
        Partners(np.full(count, -1, np.int64), np.zeros(count), np.zeros(count))
        for count in (overlap.rows.bounds[-1], overlap.columns.bounds[-1])
    )
    _search_pairs(overlap, prior, new_scratch(overlap), rows, columns)
    return rows, columns


@inlined
def _offer(partners: Partners, sentence: int, other: int, similarity: float, worth: float) -> None:
    if worth > partners.worths[sentence]:
        partners.others[sentence], partners.worths[sentence] = other, worth
        partners.similarities[sentence] = similarity


@kernel
def _search_pairs(
    overlap: Overlap, prior: Prior, scratch: RowScratch, rows: Partners, columns: Partners
) -> None:
    for pair in range(len(overlap.term_bounds) - 1):
        first_term, left = overlap.term_bounds[pair], overlap.columns.bounds[pair]
        invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
        norms = overlap.column_norms[left : overlap.columns.bounds[pair + 1]]
        for row in range(overlap.rows.bounds[pair], overlap.rows.bounds[pair + 1]):
            compare_row(overlap, first_term, row, norms, scratch)
            for index in range(len(norms)):
                if scratch.linked[index]:
                    column, similarity = left + index, scratch.values[index]
                    worth = similarity * (
                        prior.factors[row] if prior.lows[row] <= column <= prior.highs[row] else 1.0
                    )
                    worth -= _DISTANCE_COST * abs(column - prior.lows[row] - prior.expected[row])
                    _offer(rows, row, column, similarity, worth)
                    _offer(columns, column, row, similarity, worth)
