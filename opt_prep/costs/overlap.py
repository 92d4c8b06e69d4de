"""The two measures of word overlap."""

import numpy as np

from opt_prep.costs.links import Overlap
from opt_prep.costs.terms import SideTerms, Terms
from opt_prep.costs.weights import rarity_weights, sentence_weights

# Added to each sentence's weight, so that two very short sentences cannot match perfectly.
_LENGTH_PRIOR = 3.0
_CONTEXT = 0.5


def plain_overlap(terms: Terms, rows: SideTerms | None = None, columns: SideTerms | None = None) -> Overlap:
    """`shared / max(ln a + ln b, 1)` for a and b distinct words (Mihalcea and Tarau 2004)."""
    rows, columns = rows or terms.source, columns or terms.target
    row_norms, column_norms = (np.log(np.maximum(np.diff(side.term_bounds), 1)) for side in (rows, columns))
    return Overlap(rows, columns, terms.bounds, np.ones(terms.bounds[-1]), row_norms, column_norms, True, 0.0)


def weighted_overlap(terms: Terms) -> Overlap:
    """A cosine over words weighted by their rarity in the pair, with a bonus for matches in a run."""
    weights = rarity_weights(terms)
    rows, columns = terms.source, terms.target
    row_norms, column_norms = (
        1 / np.sqrt(sentence_weights(side, weights) + _LENGTH_PRIOR) for side in (rows, columns)
    )
    return Overlap(rows, columns, terms.bounds, weights, row_norms, column_norms, False, _CONTEXT)
