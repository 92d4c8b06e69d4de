"""The two measures of word overlap."""

import numpy as np

from opt_prep.core.arrays import Floats, Hashes
from opt_prep.jit.decorators import kernel
from opt_prep.similarity.inverted_index import Overlap
from opt_prep.similarity.terms import Terms
from opt_prep.similarity.weights import rarity_weights, sentence_weights
from opt_prep.text.words import TINY

# Added to each sentence's weight, so that two very short sentences cannot match perfectly.
_LENGTH_PRIOR = 3.0
# Stems of one or two bytes are mostly the debris of tables and formulas.
_TINY_WORD_CREDIT = 0.25
_WEAKEST_LINK = 0.02


def plain_overlap(terms: Terms) -> Overlap:
    """`shared / max(ln a + ln b, 1)` for a and b distinct words (Mihalcea and Tarau 2004)."""
    rows, columns = terms.source, terms.target
    row_norms, column_norms = (np.log(np.maximum(np.diff(side.term_bounds), 1)) for side in (rows, columns))
    return Overlap(
        rows, columns, terms.bounds, np.ones(terms.bounds[-1]), row_norms, column_norms, True, 1e-9
    )


def weighted_overlap(terms: Terms, length_prior: float = _LENGTH_PRIOR) -> Overlap:
    """A cosine over words weighted by their rarity in the pair."""
    weights = rarity_weights(terms)
    rows, columns = terms.source, terms.target
    row_norms, column_norms = (
        1 / np.sqrt(sentence_weights(side, weights) + length_prior) for side in (rows, columns)
    )
    _discount_tiny_words(terms.word_ids, TINY, weights)
    return Overlap(rows, columns, terms.bounds, weights, row_norms, column_norms, False, _WEAKEST_LINK)


@kernel
def _discount_tiny_words(word_ids: Hashes, tiny: np.uint64, weights: Floats) -> None:
    for term in range(len(weights)):
        weights[term] *= _TINY_WORD_CREDIT if word_ids[term] >= tiny else 1.0
