"""What is summed over a pair's terms: their weights, and its whole-document cosine."""

import math

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.similarity.terms import SideTerms, Terms

_FEW = 8
_LOG_COUNTS = np.concatenate([[0.0], 1 + np.log(np.arange(1, 256))])


def rarity_weights(terms: Terms) -> Floats:
    """For a word in a of M and b of N sentences: `ln(1 + (M/a + N/b) / 2)`, over the pair's mean, squared.

    On a side that lacks the word, it counts as standing in one sentence.
    """
    weights = np.zeros(terms.bounds[-1])
    _fill_rarities(terms, np.empty(_FEW * _FEW), weights)
    return weights


def sentence_weights(side: SideTerms, weights: Floats) -> Floats:
    totals = np.empty(len(side.term_bounds) - 1)
    _sum_by_sentence(side, weights, totals)
    return totals


def document_cosines(terms: Terms) -> Floats:
    """The cosine between the two documents' vectors of `1 + ln(count)`."""
    cosines = np.empty(len(terms.bounds) - 1)
    _fill_cosines(terms, cosines)
    return cosines


@inlined
def _rarity(height: int, width: int, in_source: int, in_target: int) -> float:
    return math.log(1.0 + (height / max(in_source, 1) + width / max(in_target, 1)) / 2.0)


@kernel
def _fill_rarities(terms: Terms, known: Floats, weights: Floats) -> None:
    source, target = terms.source, terms.target
    for pair in range(len(terms.bounds) - 1):
        first, last = np.uint64(terms.bounds[pair]), np.uint64(terms.bounds[pair + 1])
        height, width = (
            source.bounds[pair + 1] - source.bounds[pair],
            target.bounds[pair + 1] - target.bounds[pair],
        )
        known[:] = 0.0
        total = 0.0
        for term in range(first, last):
            # Nearly all words stand in few sentences, so their logarithms repeat.
            in_source, in_target = max(source.spread[term], 1), max(target.spread[term], 1)
            slot = in_source * _FEW + in_target if max(in_source, in_target) < _FEW else 0
            if slot == 0 or known[slot] == 0.0:
                known[slot] = _rarity(height, width, in_source, in_target)
            weights[term] = known[slot]
            total += known[slot]
        scale = (last - first) / total
        for term in range(first, last):
            weights[term] = (weights[term] * scale) * (weights[term] * scale)


@kernel
def _sum_by_sentence(side: SideTerms, weights: Floats, totals: Floats) -> None:
    for sentence in range(len(totals)):
        total = 0.0
        for term in side.terms[side.term_bounds[sentence] : side.term_bounds[sentence + 1]]:
            total += weights[term]
        totals[sentence] = total


@inlined
def _log_count(count: int) -> float:
    return _LOG_COUNTS[count] if count < len(_LOG_COUNTS) else 1.0 + math.log(count)


@kernel
def _fill_cosines(terms: Terms, cosines: Floats) -> None:
    for pair in range(len(cosines)):
        product = source_square = target_square = 0.0
        for term in range(np.uint64(terms.bounds[pair]), np.uint64(terms.bounds[pair + 1])):
            source, target = _log_count(terms.source.counts[term]), _log_count(terms.target.counts[term])
            product += source * target
            source_square += source * source
            target_square += target * target
        cosines[pair] = product / math.sqrt(source_square * target_square) if product else 0.0
