"""A ranker scores sentences by a linear model over their features. `opt-prep fit` learns its weights.

This module checks a ranker's file, computes the features, and applies the weights. All features come from
the pair itself and from the ranker's list of words.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Floats, Hashes, Ints
from opt_prep.base.bits import BLOCK, ONE, ZERO, bytes_between, count_bits, low_bits
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.kernels import inlined, kernel
from opt_prep.base.schema import SIDES
from opt_prep.base.settings import Settings
from opt_prep.matching.comparison import Comparison, Scores, positions, rank, weighted_sums
from opt_prep.matching.terms import SideTerms
from opt_prep.text.scanner import Scanner

RANKER_FORMAT_VERSION = 1
# The names under which a ranker's file holds its weights. `sentence_features` computes them.
FEATURES = (
    "score",
    "rank",
    "best_similarity",
    "all_similarities",
    "previous",
    "next",
    "nearby",
    "length",
    "length_squared",
    "position",
    "off_centre",
    "sentence_number",
    "letters",
    "digits",
    "capitals",
    "shared_words",
    "sole_holder",
    "topic_of_other",
    "topic_of_own",
)
# These two need the rarity of words in the corpus that was fitted on.
RARITY_FEATURES = ("rarity", "shared_rarity")
# The settings that decide what the features mean.
FITTED_WITH = ("lang", "preset", "cost", "selector")
# A file with a larger number is damaged.
_LARGEST_WEIGHT = 1e6
# Added to a relative score, so that its logarithm is finite.
_SCORE_FLOOR = 1e-3
# For its mean topic, a sentence counts as having so many more words.
_TOPIC_PRIOR = 3
_SMALL_LOGS = np.log(np.arange(1, 1025))
_CAPITAL_A = ord("A")
_CAPITAL_Z = ord("Z")
_SMALL_A = ord("a")
_SMALL_Z = ord("z")
_DIGIT_0 = ord("0")
_DIGIT_9 = ord("9")


class Ranker:
    """The ranker of the settings, for the language of the scanner.

    Each listed word has a place in its arrays of rarities and cues. Place 0 stands for any other word.
    """

    def __init__(self, settings: Settings, scanner: Scanner) -> None:
        stored = json.loads(str(settings.ranker))
        self._models = [stored[side] for side in SIDES]
        cues: list[dict[str, float]] = [model["cues"] if model else {} for model in self._models]
        source_cues, target_cues = cues
        words = list(dict.fromkeys([*stored["rarity"], *source_cues, *target_cues]))
        self._rarities = _by_place(words, stored["rarity"], default=1.0)
        self._cues = _by_place(words, source_cues, default=0.0), _by_place(words, target_cues, default=0.0)
        # A hash table from the id of a word to its place.
        self._keys = np.zeros(8 << len(words).bit_length(), np.uint64)
        self._places = np.zeros(len(self._keys), np.int64)
        _fill_table(scanner.word_ids(words), self._keys, self._places)

    def rescore(self, comparison: Comparison, scores: Scores) -> Scores:
        """Return the ranker's scores, by which each document's best sentence has 1.

        A side without weights keeps the selector's scores.
        """
        term_places = np.empty(comparison.terms.bounds[-1], np.int64)
        _look_up(comparison.terms.word_ids, self._keys, self._places, term_places)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        new_scores = [scores.source, scores.target]
        for side, model in enumerate(self._models):
            if not model:
                continue
            sums = term_sums(comparison, side, term_places, self._rarities, self._cues[side])
            features = sentence_features(comparison, side, scores.side(side), squares[side], sums)
            totals = sums.cues
            for name, values in zip((*FEATURES, *RARITY_FEATURES), features, strict=True):
                totals += model["weights"].get(name, 0.0) * values
            bounds = comparison.sides[side].sentences.bounds
            new_scores[side] = np.exp(totals - document_maxima(totals, bounds))
        return replace(scores, source=new_scores[0], target=new_scores[1])


class TermSums(NamedTuple):
    """For each sentence, sums over its distinct words."""

    # The words that the other document has too.
    shared: Floats
    # The same, each divided by the number of sentences that hold it in this document.
    sole: Floats
    # The logarithms of how often the other document has each word, and of how many sentences do in this one.
    other_topic: Floats
    own_topic: Floats
    # The words' rarities in the fitted corpus, and the squares of those of the shared words.
    rarity: Floats
    shared_rarity: Floats
    # The weights that the ranker gives to single words.
    cues: Floats


def checked_ranker(text: str, place: str) -> str:
    """Check the text of a ranker's file, and return it on one line, as settings record it."""
    damaged = InputError(f"{place} is not a ranker, or is damaged; make one with 'opt-prep fit'")
    try:
        stored = json.loads(text)
        version = stored["format_version"]
        is_sound = version == RANKER_FORMAT_VERSION and _is_sound(stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged from None
    if version != RANKER_FORMAT_VERSION:
        raise InputError(f"{place} has ranker format {version!r}; upgrade opt-prep to read it")
    if not is_sound:
        raise damaged
    return json.dumps(stored, separators=(",", ":"))


def check_fits(stored: dict[str, Any], settings: Settings) -> None:
    """Raise unless the ranker was fitted with the same settings, as far as those decide its features."""
    fitted = stored["fitted_with"]
    differences = []
    for name in FITTED_WITH:
        fits_any = name == "lang" and fitted[name] == "auto"
        if not fits_any and fitted[name] != getattr(settings, name):
            differences.append(f"--{name} is {getattr(settings, name)} here, and {fitted[name]} there")
    if differences:
        named = "; ".join(differences)
        raise UsageError(
            f"the ranker was fitted with other settings: {named}. Give the same, or fit it again"
        )


def term_sums(comparison: Comparison, side: int, places: Ints, rarities: Floats, cues: Floats) -> TermSums:
    """Sum over the words of one side's sentences. `places` has each term's place in `rarities` and `cues`."""
    this_side = comparison.terms.side(side)
    other_side = comparison.terms.side(1 - side)
    sums = TermSums(*np.empty((len(TermSums._fields), len(this_side.term_bounds) - 1)))
    _add_terms(this_side, other_side, places, rarities, cues, sums)
    return sums


def sentence_features(
    comparison: Comparison, side: int, scores: Floats, squares: Floats, sums: TermSums
) -> Iterator[Floats]:
    """Yield the values of `FEATURES` and then of `RARITY_FEATURES`, each with one number a sentence.

    `scores` are the selector's, and `squares` the sums of each sentence's squared similarities.
    """
    scanned = comparison.sides[side]
    bounds = scanned.sentences.bounds
    numbers = positions(bounds)
    document_sizes = np.repeat(np.diff(bounds), np.diff(bounds))
    log_numbers = np.log1p(numbers)
    log_ranks = np.empty(len(scores))
    log_ranks[rank(scores, bounds, None).sentences] = log_numbers
    best = _relative(comparison.best[side], bounds)

    def neighbour(step: int) -> Floats:
        """The best similarity of the sentence that comes so much later, or 0 beyond the document."""
        is_inside = (numbers + step >= 0) & (numbers + step < document_sizes)
        return np.roll(best, -step) * is_inside

    length = np.log1p(np.diff(scanned.words.bounds))
    position = (numbers + 0.5) / document_sizes
    shares = _CharacterShares(*np.empty((3, len(best))))
    _share_characters(scanned.clean.data, scanned.sentences.starts, scanned.sentences.ends, shares)
    term_counts = np.diff(comparison.terms.side(side).term_bounds)
    features = {
        "score": np.log(_relative(scores, bounds) + _SCORE_FLOOR),
        "rank": log_ranks,
        "best_similarity": best,
        "all_similarities": np.sqrt(_relative(squares, bounds)),
        "previous": neighbour(-1),
        "next": neighbour(1),
        "nearby": neighbour(-3) + neighbour(-2) + neighbour(2) + neighbour(3),
        "length": length,
        "length_squared": length**2,
        "position": position,
        "off_centre": (position - 0.5) ** 2,
        "sentence_number": log_numbers,
        "letters": shares.letters,
        "digits": shares.digits,
        "capitals": shares.capitals,
        "shared_words": sums.shared / (term_counts + 1),
        "sole_holder": _relative(sums.sole, bounds),
        "topic_of_other": sums.other_topic / (term_counts + _TOPIC_PRIOR),
        "topic_of_own": sums.own_topic / (term_counts + _TOPIC_PRIOR),
    }
    for name in FEATURES:
        yield features[name]
    yield from rarity_features(sums.rarity, sums.shared_rarity, term_counts)


def rarity_features(rarity: Floats, shared_squares: Floats, term_counts: Ints) -> tuple[Floats, Floats]:
    """Return the values of `RARITY_FEATURES`, from the sums of the same names in `TermSums`."""
    return rarity / (term_counts + 1), np.sqrt(shared_squares)


def document_maxima(values: Floats, bounds: Ints) -> Floats:
    """Return, for each sentence, the largest value in its document."""
    counts = np.diff(bounds)
    has_sentences = counts > 0
    maxima = np.maximum.reduceat(values, bounds[:-1][has_sentences])
    return np.repeat(maxima, counts[has_sentences])


def _is_sound(stored: dict[str, Any]) -> bool:
    """Return whether all features are known and all numbers are finite. A wrong structure raises."""
    numbers = list(stored["rarity"].values())
    for side in SIDES:
        model = stored[side]
        if not model:
            continue
        if not model["weights"].keys() <= {*FEATURES, *RARITY_FEATURES}:
            return False
        numbers += model["weights"].values()
        numbers += model["cues"].values()
    are_finite = all(abs(number) < _LARGEST_WEIGHT for number in numbers)
    return are_finite and stored["fitted_with"].keys() >= set(FITTED_WITH)


def _by_place(words: list[str], values: dict[str, float], default: float) -> Floats:
    return np.array([default, *(values.get(word, default) for word in words)], np.float64)


def _relative(values: Floats, bounds: Ints) -> Floats:
    """Divide each value by the largest of its document."""
    return np.maximum(values, 0) / (document_maxima(values, bounds).clip(0) + 1e-12)


@inlined
def _log(count: int) -> float:
    return _SMALL_LOGS[count - 1] if count <= len(_SMALL_LOGS) else math.log(count)


@kernel
def _add_terms(
    this_side: SideTerms, other_side: SideTerms, places: Ints, rarities: Floats, cues: Floats, sums: TermSums
) -> None:
    for sentence in range(len(sums.shared)):
        shared = sole = other_topic = own_topic = rarity = shared_rarity = cue = 0.0
        for term in this_side.terms[this_side.term_bounds[sentence] : this_side.term_bounds[sentence + 1]]:
            is_shared = other_side.spread[term] > 0
            term_rarity = rarities[places[term]]
            shared += is_shared
            sole += is_shared / this_side.spread[term]
            other_topic += _log(other_side.counts[term] + 1)
            own_topic += _log(this_side.spread[term])
            rarity += term_rarity
            shared_rarity += is_shared * term_rarity * term_rarity
            cue += cues[places[term]]
        sums.shared[sentence] = shared
        sums.sole[sentence] = sole
        sums.other_topic[sentence] = other_topic
        sums.own_topic[sentence] = own_topic
        sums.rarity[sentence] = rarity
        sums.shared_rarity[sentence] = shared_rarity
        sums.cues[sentence] = cue


class _CharacterShares(NamedTuple):
    """For each sentence, the shares of its bytes. All bytes beyond ASCII count as letters."""

    letters: Floats
    digits: Floats
    capitals: Floats


@kernel
def _share_characters(data: Bytes, starts: Ints, ends: Ints, shares: _CharacterShares) -> None:
    for sentence in range(len(starts)):
        letters = digits = capitals = 0
        # Each of these masks has one bit for each byte of a block.
        for position in range(starts[sentence], ends[sentence], BLOCK):
            inside = low_bits(ends[sentence] - position)
            upper = bytes_between(data, position, _CAPITAL_A, _CAPITAL_Z)
            lower = bytes_between(data, position, _SMALL_A, _SMALL_Z)
            beyond_ascii = bytes_between(data, position, 128, 255)
            letters += count_bits((upper | lower | beyond_ascii) & inside)
            digits += count_bits(bytes_between(data, position, _DIGIT_0, _DIGIT_9) & inside)
            capitals += count_bits(upper & inside)
        size = ends[sentence] - starts[sentence] + 1
        shares.letters[sentence] = letters / size
        shares.digits[sentence] = digits / size
        shares.capitals[sentence] = capitals / size


@inlined
def _slot(keys: Hashes, word: np.uint64) -> np.uint64:
    """Return the word's slot in a hash table, or the empty one that it would get."""
    mask = np.uint64(len(keys) - 1)
    slot = word & mask
    while keys[slot] != word and keys[slot] != ZERO:
        slot = (slot + ONE) & mask
    return slot


@kernel
def _fill_table(words: Hashes, keys: Hashes, places: Ints) -> None:
    for number in range(len(words)):
        if words[number] != ZERO:
            slot = _slot(keys, words[number])
            keys[slot] = words[number]
            places[slot] = number + 1


@kernel
def _look_up(words: Hashes, keys: Hashes, places: Ints, term_places: Ints) -> None:
    for term in range(len(term_places)):
        term_places[term] = places[_slot(keys, words[term])]
