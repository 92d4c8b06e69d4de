"""What a ranker sees of a sentence. All of it comes from the pair, and from the ranker's list of words."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Floats, Ints
from opt_prep.jit.bits import BLOCK, bytes_between, low_bits
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.jit.intrinsics import count_bits
from opt_prep.matching.comparison import Comparison
from opt_prep.matching.ranking import positions, rank
from opt_prep.similarity.terms import SideTerms

_LOGS = np.log(np.arange(1, 1025))


class TermSums(NamedTuple):
    """By sentence, over its different words."""

    shared: Floats
    sole: Floats
    other_topic: Floats
    own_topic: Floats
    rarity: Floats
    shared_rarity: Floats
    cues: Floats


def term_sums(comparison: Comparison, side: int, entries: Ints, rarities: Floats, cues: Floats) -> TermSums:
    """`entries` gives each term's place in `rarities` and `cues`."""
    own, other = comparison.terms.side(side), comparison.terms.side(1 - side)
    sums = TermSums(*np.empty((len(TermSums._fields), len(own.term_bounds) - 1)))
    _add_terms(own, other, entries, rarities, cues, sums)
    return sums


def sentence_features(
    comparison: Comparison, side: int, scores: Floats, similarities: Floats, sums: TermSums
) -> Iterator[Floats]:
    """`FEATURES` and then `RARITY_FEATURES`, from the selector's scores and each sentence's squared links."""
    scanned, bounds = comparison.sides[side], comparison.sides[side].sentences.bounds
    counts = np.repeat(np.diff(bounds), np.diff(bounds))
    numbers = positions(bounds)
    ranks = np.empty(len(scores))
    ranks[rank(scores, bounds, None).sentences] = logs = np.log1p(numbers)
    best = relative(comparison.best[side], bounds)
    padded = np.pad(best, 3)

    def neighbour(step: int) -> Floats:
        return padded[3 + step : 3 + step + len(best)] * (
            numbers >= -step if step < 0 else numbers + step < counts
        )

    yield from (np.log(relative(scores, bounds) + 1e-3), ranks, best, np.sqrt(relative(similarities, bounds)))
    yield from (neighbour(-1), neighbour(1), neighbour(-3) + neighbour(-2) + neighbour(2) + neighbour(3))
    length, position = np.log1p(np.diff(scanned.words.bounds)), (numbers + 0.5) / counts
    yield from (length, length**2, position, (position - 0.5) ** 2, logs)
    shares = np.empty((3, len(best)))
    _share_characters(scanned.clean.data, scanned.sentences.starts, scanned.sentences.ends, shares)
    yield from shares
    terms = np.diff(comparison.terms.side(side).term_bounds)
    yield from (sums.shared / (terms + 1), relative(sums.sole, bounds))
    yield from (sums.other_topic / (terms + 3), sums.own_topic / (terms + 3))
    yield from rarity_features(sums.rarity, sums.shared_rarity, terms)


def rarity_features(rarity: Floats, shared_squares: Floats, terms: Ints) -> tuple[Floats, Floats]:
    return rarity / (terms + 1), np.sqrt(shared_squares)


def relative(values: Floats, bounds: Ints) -> Floats:
    """Each value over the largest of its document."""
    return np.maximum(values, 0) / (document_maxima(values, bounds).clip(0) + 1e-12)


def document_maxima(values: Floats, bounds: Ints) -> Floats:
    """For each sentence."""
    counts = np.diff(bounds)
    return np.repeat(np.maximum.reduceat(values, bounds[:-1][counts > 0]), counts[counts > 0])


@inlined
def _log(count: int) -> float:
    return _LOGS[count - 1] if count <= len(_LOGS) else math.log(count)


@kernel
def _add_terms(
    own: SideTerms, other: SideTerms, entries: Ints, rarities: Floats, cues: Floats, sums: TermSums
) -> None:
    for sentence in range(len(sums.shared)):
        shared = sole = other_topic = own_topic = rarity = shared_rarity = cue = 0.0
        for term in own.terms[own.term_bounds[sentence] : own.term_bounds[sentence + 1]]:
            is_shared, weight = other.spread[term] > 0, rarities[entries[term]]
            shared, sole = shared + is_shared, sole + is_shared / own.spread[term]
            other_topic += _log(other.counts[term] + 1)
            own_topic += _log(own.spread[term])
            rarity, shared_rarity = rarity + weight, shared_rarity + is_shared * weight * weight
            cue += cues[entries[term]]
        sums.shared[sentence], sums.sole[sentence], sums.cues[sentence] = shared, sole, cue
        sums.other_topic[sentence], sums.own_topic[sentence] = other_topic, own_topic
        sums.rarity[sentence], sums.shared_rarity[sentence] = rarity, shared_rarity


@kernel
def _share_characters(data: Bytes, starts: Ints, ends: Ints, shares: Floats) -> None:
    """Of each sentence's bytes: letters, with all beyond ASCII, then digits, and then capitals."""
    for sentence in range(len(starts)):
        letters = digits = capitals = 0
        for position in range(starts[sentence], ends[sentence], BLOCK):
            inside, upper = low_bits(ends[sentence] - position), bytes_between(data, position, 65, 90)
            others = bytes_between(data, position, 97, 122) | bytes_between(data, position, 128, 255)
            letters += count_bits((upper | others) & inside)
            digits += count_bits(bytes_between(data, position, 48, 57) & inside)
            capitals += count_bits(upper & inside)
        size = ends[sentence] - starts[sentence] + 1
        shares[0, sentence], shares[1, sentence] = letters / size, digits / size
        shares[2, sentence] = capitals / size
