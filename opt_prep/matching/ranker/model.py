"""The scores that a ranker gives."""

import json
from dataclasses import replace

import numpy as np

from opt_prep.core.arrays import Hashes, Ints
from opt_prep.core.schema import SIDES
from opt_prep.core.settings import Settings
from opt_prep.jit.bits import ONE, ZERO
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.ranker.features import document_maxima, sentence_features, term_sums
from opt_prep.matching.ranker.file import FEATURES, RARITY_FEATURES
from opt_prep.matching.sums import weighted_sums
from opt_prep.text.scanner import Scanner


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
