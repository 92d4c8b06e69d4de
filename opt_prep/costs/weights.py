"""What is summed over a pair's terms: their weights, its whole-document cosine, its sentences' signatures."""

import math

import numpy as np

from opt_prep.core.arrays import Floats, Hashes, Ints
from opt_prep.core.bits import ZERO
from opt_prep.core.compiled import inlined, kernel
from opt_prep.costs.terms import SideTerms, Terms

_LOG_COUNTS = np.concatenate([[0.0], 1 + np.log(np.arange(1, 256))])


def rarity_weights(terms: Terms) -> Floats:
    """`ln(1 + (M + N) / df)`, over its mean in the pair, squared."""
    sentences = np.diff(terms.source.bounds) + np.diff(terms.target.bounds)
    weights = np.zeros(terms.bounds[-1])
    _fill_rarities(terms, sentences, np.empty(sentences.max() + 1), weights)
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


def signatures(side: SideTerms, word_ids: Hashes) -> Hashes:
    """Equal for sentences with the same set of words, and 0 for one without words."""
    found = np.empty(len(side.term_bounds) - 1, np.uint64)
    _fill_signatures(side, word_ids, found)
    return found


@kernel
def _fill_rarities(terms: Terms, sentences: Ints, by_spread: Floats, weights: Floats) -> None:
    for pair in range(len(sentences)):
        first, last = terms.bounds[pair], terms.bounds[pair + 1]
        by_spread[: sentences[pair] + 1] = 0.0
        total = 0.0
        for term in range(first, last):
            spread = terms.source.spread[term] + terms.target.spread[term]
            if by_spread[spread] == 0.0:
                by_spread[spread] = math.log(1.0 + sentences[pair] / spread)
            weights[term] = by_spread[spread]
            total += weights[term]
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
        for term in range(terms.bounds[pair], terms.bounds[pair + 1]):
            source, target = _log_count(terms.source.counts[term]), _log_count(terms.target.counts[term])
            product += source * target
            source_square += source * source
            target_square += target * target
        cosines[pair] = product / math.sqrt(source_square * target_square) if product else 0.0


@kernel
def _fill_signatures(side: SideTerms, word_ids: Hashes, found: Hashes) -> None:
    for sentence in range(len(found)):
        signature = ZERO
        for term in side.terms[side.term_bounds[sentence] : side.term_bounds[sentence + 1]]:
            signature += word_ids[term]
        found[sentence] = signature
