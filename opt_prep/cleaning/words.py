"""Texts as exact words, and the hashes of runs of those, by which texts that may match are found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.core.settings import Settings
from opt_prep.formats.values import joined
from opt_prep.jit.bits import ONE, ZERO, mix
from opt_prep.jit.decorators import kernel, step
from opt_prep.matching.pieces.exact_words import ExactWords, exact_words
from opt_prep.text.scanner import scanner_for

# A phrase is so many words in a row.
PHRASE_WORDS = 4
# A text's features are hashes of so many words. It keeps the least of each window of such hashes.
_FEATURE_WORDS = 5
_WINDOW = 16
_BASE = np.uint64(0x9E3779B97F4A7C15)


class WordedTexts(NamedTuple):
    """Text t is `data[offsets[t]:offsets[t + 1]]`, after cleaning."""

    data: Bytes
    offsets: Ints
    words: ExactWords

    def span(self, text: int) -> tuple[int, int]:
        """Its first word, and the one after its last."""
        return int(self.words.bounds[text]), int(self.words.bounds[text + 1])

    def spelled(self, first: int, end: int) -> str:
        """These words as they are written."""
        if end <= first:
            return ""
        return self.data[self.words.starts[first] : self.words.ends[end - 1]].tobytes().decode()


def split_words(texts: Sequence[bytes], settings: Settings) -> WordedTexts:
    """Without disguises, without the text of `--ignore`, and without markup if the settings say so."""
    scanner = scanner_for(settings)
    column = joined(texts)
    if settings.ignore_text:
        clean = scanner.scan(column, "document").clean
    else:
        clean = scanner.clean(arrays.bytes_in(column), arrays.offsets_in(column))
    offsets = clean.offsets
    words = exact_words(clean.data, offsets[:-1], offsets[1:], scanner.language.characters, True)
    return WordedTexts(clean.data, offsets, words)


def with_markup_as_text(settings: Settings) -> Settings:
    """For duplicates. The tags of a template or of XML data are lost with their document like any word."""
    return replace(settings, markup="none")


def phrase_hashes(keys: Hashes) -> Hashes:
    """One for each word that begins a phrase."""
    hashes = np.empty(max(len(keys) - PHRASE_WORDS + 1, 0), np.uint64)
    _hash_runs(keys, PHRASE_WORDS, hashes)
    return hashes


def words_in_phrases(is_chosen: Flags, words: int) -> Flags:
    """Given a flag for each phrase of so many words, which of the words lie in a chosen one."""
    is_inside = np.zeros(words, np.bool_)
    for offset in range(PHRASE_WORDS):
        is_inside[offset : offset + len(is_chosen)] |= is_chosen
    return is_inside


def are_among(hashes: Hashes, ascending: Hashes) -> Flags:
    if not len(ascending):
        return np.zeros(len(hashes), np.bool_)
    return ascending.take(np.searchsorted(ascending, hashes), mode="clip") == hashes


def sample_features(words: ExactWords) -> tuple[Hashes, Ints]:
    """Winnowing (Schleimer et al. 2003): two texts that share 20 words in a row share a feature.

    Text t has the features `bounds[t]:bounds[t + 1]`. The first of them is a hash of all its words.
    """
    features = np.empty(len(words.keys) + len(words.bounds), np.uint64)
    bounds = np.zeros(len(words.bounds), np.int64)
    scratch = np.empty(np.diff(words.bounds).max(initial=0), np.uint64)
    _sample_texts(words.keys, words.bounds, scratch, features, bounds)
    return features[: bounds[-1]].copy(), bounds


@step
def _roll(keys: Hashes, length: int, hashes: Hashes) -> np.uint64:
    """Hashes each run of this length. Returns the hash of all the keys."""
    power = ONE
    for _ in range(length):
        power *= _BASE
    state = ZERO
    whole = ZERO
    for word in range(len(keys)):
        whole = whole * _BASE + keys[word]
        state = state * _BASE + keys[word]
        if word >= length:
            state -= keys[word - length] * power
        if word >= length - 1:
            hashes[word - length + 1] = mix(state)
    return mix(whole)


@kernel
def _hash_runs(keys: Hashes, length: int, hashes: Hashes) -> None:
    _roll(keys, length, hashes)


@step
def _winnow(hashes: Hashes, features: Hashes, count: int) -> int:
    """Adds the least hash of each window, unless it is that of the window before. Spoils `hashes`."""
    windows = len(hashes)
    reach = 1
    # Each pass doubles the stretch whose least hash stands at its start.
    while reach < _WINDOW and windows > 1:
        shift = min(reach, windows - 1)
        windows -= shift
        for place in range(windows):
            hashes[place] = min(hashes[place], hashes[place + shift])
        reach *= 2
    previous = ZERO
    for place in range(windows):
        features[count] = hashes[place]
        count += hashes[place] != previous
        previous = hashes[place]
    return count


@kernel
def _sample_texts(keys: Hashes, word_bounds: Ints, scratch: Hashes, features: Hashes, bounds: Ints) -> None:
    for text in range(len(bounds) - 1):
        text_keys = keys[word_bounds[text] : word_bounds[text + 1]]
        count = bounds[text]
        if len(text_keys):
            features[count] = _roll(text_keys, _FEATURE_WORDS, scratch)
            count = _winnow(scratch[: max(len(text_keys) - _FEATURE_WORDS + 1, 0)], features, count + 1)
        bounds[text + 1] = count
