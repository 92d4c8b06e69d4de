"""The scores that a ranker gives."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Floats, Hashes, Ints
from opt_prep.base.bits import BLOCK, ONE, ZERO, bytes_between, count_bits, low_bits
from opt_prep.base.kernels import inlined, kernel
from opt_prep.base.schema import SIDES
from opt_prep.base.settings import Settings
from opt_prep.matching.comparison import Comparison, Scores, positions, rank, weighted_sums
from opt_prep.matching.presets import FEATURES, RARITY_FEATURES
from opt_prep.matching.terms import SideTerms
from opt_prep.text.scanner import Scanner

# What a ranker sees of a sentence. All of it comes from the pair, and from the ranker's list of words.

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


class Ranker:
    """Entry 0 of its tables stands for any word that it does not list."""

    def __init__(self, settings: Settings, scanner: Scanner) -> None:
        stored = json.loads(str(settings.ranker))
        self._sides = [stored[side] for side in SIDES]
        cues: list[dict[str, float]] = [side["cues"] if side else {} for side in self._sides]
        words = list(dict.fromkeys([*stored["rarity"], *cues[0], *cues[1]]))
        self._rarities = np.array([1.0, *(stored["rarity"].get(word, 1.0) for word in words)], np.float64)
        self._cues = [np.array([0.0, *(own.get(word, 0.0) for word in words)], np.float64) for own in cues]
        self._keys = np.zeros(8 << len(words).bit_length(), np.uint64)
        self._entries = np.zeros(len(self._keys), np.int64)
        _fill_table(scanner.word_ids(words), self._keys, self._entries)

    def rescore(self, comparison: Comparison, scores: Scores) -> Scores:
        """Each document's best sentence gets 1. A side without weights keeps the selector's scores."""
        terms, found = comparison.terms, [scores.source, scores.target]
        entries = np.empty(terms.bounds[-1], np.int64)
        _look_up(terms.word_ids, self._keys, self._entries, entries)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        for side, model in enumerate(self._sides):
            if model:
                sums = term_sums(comparison, side, entries, self._rarities, self._cues[side])
                features, total = (
                    sentence_features(comparison, side, found[side], squares[side], sums),
                    sums.cues,
                )
                for name, values in zip((*FEATURES, *RARITY_FEATURES), features, strict=True):
                    total += model["weights"].get(name, 0.0) * values
                found[side] = np.exp(total - document_maxima(total, comparison.sides[side].sentences.bounds))
        return replace(scores, source=found[0], target=found[1])


@inlined
def _slot(keys: Hashes, word: np.uint64) -> np.uint64:
    """The word's own, or the empty one that it would get."""
    mask = np.uint64(len(keys) - 1)
    slot = word & mask
    while keys[slot] != word and keys[slot] != ZERO:
        slot = (slot + ONE) & mask
    return slot


@kernel
def _fill_table(words: Hashes, keys: Hashes, entries: Ints) -> None:
    for number in range(len(words)):
        if words[number] != ZERO:
            slot = _slot(keys, words[number])
            keys[slot], entries[slot] = words[number], number + 1


@kernel
def _look_up(words: Hashes, keys: Hashes, entries: Ints, found: Ints) -> None:
    for term in range(len(found)):
        found[term] = entries[_slot(keys, words[term])]
