"""Sentences are similar as far as they share terms, which are words or runs of letters."""

from dataclasses import dataclass, replace

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.sparse import SparseMatrices
from opt_prep.similarity import budget
from opt_prep.similarity.interface import Sides, Similarity
from opt_prep.similarity.inverted_index import Overlap, count_links, find_links, most_links
from opt_prep.similarity.terms import Terms, index_terms
from opt_prep.similarity.weights import rarity_weights, sentence_weights
from opt_prep.text.characters import Characters
from opt_prep.text.words import TINY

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
        if len(bounds) == 1 and links > min(budget.BATCH_LINKS, max_links):
            links = count_links(self.overlap, max_links)
            sentences = self.overlap.rows.bounds[1] + self.overlap.columns.bounds[1]
            self.is_crowded = max(budget.BATCH_LINKS, _CROWDED * sentences) < links <= max_links
            if self.is_crowded:
                return budget.BATCH_LINKS
        return budget.check_links(links, len(bounds), max_links)

    def matrices(self, room: int) -> SparseMatrices:
        if self.is_crowded:
            from opt_prep.similarity.thinning import thinned_links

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
    from opt_prep.text.grams import scan_grams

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
