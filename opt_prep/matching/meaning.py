"""A batch's sentences by what they mean: all from the table of tokens, and chosen ones from the encoder."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.errors import require
from opt_prep.base.kernels import kernel
from opt_prep.base.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Settings
from opt_prep.matching.embedding import Encoder, load_encoder, units
from opt_prep.matching.models import Vectors, is_downloaded
from opt_prep.matching.overlap import (
    Overlap,
    RowScratch,
    Sides,
    check_links,
    compare_row,
    invert,
    new_scratch,
)
from opt_prep.text.detection import AUTO, ENGLISH, may_be_one_language
from opt_prep.text.scanned import Scanned

# A document's mean is its subject and its language. It is taken away as far as it is known, so less
# for one that is shorter than so many tokens.
_CENTRING_TOKENS = 100
# A sentence's background is its mean similarity, less its best, among so many more that have 0.
_BACKGROUND_SENTENCES = 3
# A larger pair is compared in parts, which share some sentences.
_TILE, _TILE_MARGIN = 2048, 48
# The token vectors of a translation are that much less alike than those of a rewrite.
_ACROSS_LANGUAGES = 1.4
# What shared words, and the encoder, count for in a similarity.
WORDS_SHARE, ENCODER_SHARE = 0.25, 0.65


class Tile(NamedTuple):
    """Part of a pair. Sentences are numbered through the batch."""

    pair: int
    rows: slice
    columns: slice


def encoder_for(settings: Settings, languages: Sequence[str]) -> Encoder:
    is_english = all(each in (ENGLISH, "") for each in languages)
    return load_encoder(str(settings.encoder or (DEFAULT_ENCODER if is_english else MULTILINGUAL_ENCODER)))


def check_models(settings: Settings) -> dict[str, str]:
    """The revision of each model that a run may use and that is at hand, of which there must be one.

    Any other is fetched when a pair needs it.
    """
    require("meaning", "huggingface_hub", "safetensors", "tokenizers")
    names = [] if settings.encoder else [DEFAULT_ENCODER, MULTILINGUAL_ENCODER]
    encoders = [load_encoder(name) for name in names if is_downloaded(name)]
    if not encoders:
        encoders = [encoder_for(settings, [] if settings.lang == AUTO else [settings.lang])]
    if settings.meaning == "full":
        encoders[0].check()
    return {encoder.name: encoder.revision for encoder in encoders}


def sentence_sums(side: Scanned, encoder: Encoder) -> tuple[Vectors, Ints]:
    """As `TokenTable.sums`."""
    if table := encoder.table():
        return table.sums(side)
    lengths = 2 * np.diff(side.words.bounds)
    return encoder.vectors([*side.texts().to_pylist(), ""])[:-1] * lengths[:, None].astype(
        np.float32
    ), lengths


class Meaning:
    """For one batch, whose pairs are all in the same languages. `overlap` is that of their weighted words."""

    def __init__(
        self, sides: Sides, overlap: Overlap, languages: tuple[str, str], settings: Settings
    ) -> None:
        """The sides must know the `languages` of their sentences."""
        self.sides = sides
        self._overlap = overlap
        present = np.unique(np.concatenate([languages, sides[0].languages, sides[1].languages])).tolist()
        self._present = np.array(present)
        self._differ = np.array(
            [[not may_be_one_language(one, other) for other in present] for one in present]
        )
        self._encoder = encoder_for(settings, present)
        # Of the documents as wholes. For their stretches, see `are_translated`.
        self.is_translated = languages[0] != languages[1]
        self.is_full = settings.meaning == "full" or not self._encoder.table()
        self.bounds = sides[0].sentences.bounds, sides[1].sentences.bounds
        check_links(int(np.max(np.diff(self.bounds[0]) * np.diff(self.bounds[1]))), 1, settings.max_links, 0)
        self._scratch = new_scratch(overlap)

    @functools.cached_property
    def _sums(self) -> list[tuple[Vectors, Ints]]:
        found = [sentence_sums(side, self._encoder) for side in self.sides]
        for (vectors, lengths), side in zip(found, self.sides, strict=True):
            mean = np.empty(vectors.shape[1], np.float32)
            for language in self._present:
                _centre(vectors, lengths, side.languages == language, side.sentences.bounds, mean)
        return [(units(vectors), lengths) for vectors, lengths in found]

    def are_translated(self, sources: Ints, targets: Ints) -> Flags:
        """Whether these sentences of the source are in other languages than these of the target."""
        return self._differ[self._languages_of(0, sources), self._languages_of(1, targets)]

    def _languages_of(self, side: int, sentences: Ints | slice) -> Ints:
        """As places among those that are present."""
        return np.searchsorted(self._present, self.sides[side].languages[sentences])

    def turned(self) -> "Meaning":
        """The same, with the sides swapped."""
        turned = copy.copy(self)
        turned.sides = self.sides[::-1]
        turned.bounds = self.bounds[::-1]
        turned._sums = self._sums[::-1]
        turned._overlap = self._overlap.turned()
        turned._scratch = new_scratch(turned._overlap)
        return turned

    def lengths(self, side: int) -> Ints:
        """Of the sentences, in tokens."""
        return self._sums[side][1]

    def tiles(self, pair: int) -> Iterator[Tile]:
        rows, columns = (
            [
                slice(start, min(start + _TILE, end))
                for start in range(first, max(end - _TILE_MARGIN, first + 1), _TILE - _TILE_MARGIN)
            ]
            if end > first
            else []
            for first, end in (bounds[pair : pair + 2].tolist() for bounds in self.bounds)
        )
        return (Tile(pair, own, other) for own in rows for other in columns)

    def cheap(self, tile: Tile) -> tuple[Vectors, Vectors]:
        """The similarities by tokens and words together, and those by words."""
        mixed = self._sums[0][0][tile.rows] @ self._sums[1][0][tile.columns].T
        words = np.empty_like(mixed)
        # By each language and column: whether a row in that language is in another one than the column.
        across = np.ascontiguousarray(self._differ[:, self._languages_of(1, tile.columns)])
        _mix_in_words(
            self._overlap,
            tile.pair,
            tile.rows.start,
            tile.columns.start,
            self._languages_of(0, tile.rows),
            across,
            self._scratch,
            words,
            mixed,
        )
        return mixed, words

    def encoded(self, wanted: Sequence[tuple[Ints, Ints]]) -> Iterator[Vectors]:
        """For each choice of source and target sentences, their cosines by the encoder, above chance."""
        if not wanted:
            return
        chosen = [np.unique(np.concatenate(own)) for own in zip(*wanted, strict=True)]
        texts = [
            # A model that knows letter case makes little of a sentence in capitals.
            text.lower() if text.isupper() else text
            for side, own in zip(self.sides, chosen, strict=True)
            for text in side.texts(own).to_pylist()
        ]
        vectors, chance = (
            np.split(self._encoder.vectors(texts), [len(chosen[0])]),
            self._encoder.chance_cosine,
        )
        for own in wanted:
            rows, columns = (
                each[np.searchsorted(known, at)] for each, known, at in zip(vectors, chosen, own, strict=True)
            )
            yield ((rows @ columns.T - chance) / (1 - chance)).astype(np.float32, copy=False)


def standing_out(similarities: Vectors) -> Vectors:
    """In place: by how much of what is left to 1 each exceeds the backgrounds of its two sentences."""
    _stand_out(
        similarities,
        np.empty((2, similarities.shape[1]), np.float32),
        np.empty(len(similarities), np.float32),
    )
    return similarities


@kernel
def _centre(vectors: Vectors, lengths: Ints, chosen: Flags, bounds: Ints, mean: Vectors) -> None:
    """Takes the mean of each document's chosen sentences from them."""
    for document in range(len(bounds) - 1):
        mean[:] = 0.0
        tokens = _CENTRING_TOKENS
        for sentence in range(bounds[document], bounds[document + 1]):
            if chosen[sentence]:
                tokens += lengths[sentence]
                for index in range(len(mean)):
                    mean[index] += vectors[sentence, index]
        for sentence in range(bounds[document], bounds[document + 1]):
            if chosen[sentence]:
                share = np.float32(lengths[sentence] / tokens)
                for index in range(len(mean)):
                    vectors[sentence, index] -= share * mean[index]


@kernel
def _mix_in_words(
    overlap: Overlap,
    pair: int,
    top: int,
    left: int,
    row_languages: Ints,
    across: Flags,
    scratch: RowScratch,
    words: Vectors,
    mixed: Vectors,
) -> None:
    first_term, first = overlap.term_bounds[pair], overlap.columns.bounds[pair]
    invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
    norms = overlap.column_norms[first : overlap.columns.bounds[pair + 1]]
    for row in range(len(words)):
        compare_row(overlap, first_term, top + row, norms, scratch)
        values = scratch.values[left - first :]
        is_translated = across[row_languages[row]]
        for column in range(words.shape[1]):
            words[row, column] = values[column]
            tokens = mixed[row, column]
            with_words = tokens + np.float32(WORDS_SHARE) * (words[row, column] - tokens)
            mixed[row, column] = (
                tokens * np.float32(_ACROSS_LANGUAGES) if is_translated[column] else with_words
            )


@kernel
def _stand_out(values: Vectors, columns: Vectors, rows: Vectors) -> None:
    height, width = values.shape
    sums, bests = columns[0], columns[1]
    sums[:], bests[:] = 0.0, -1.0
    for row in range(height):
        total, best = np.float32(0.0), np.float32(-1.0)
        for column in range(width):
            total, best = total + values[row, column], max(best, values[row, column])
        for column in range(width):
            sums[column] += values[row, column]
            bests[column] = max(bests[column], values[row, column])
        rows[row] = (total - best) / (width - 1 + _BACKGROUND_SENTENCES) / 2
    for column in range(width):
        sums[column] = (sums[column] - bests[column]) / (height - 1 + _BACKGROUND_SENTENCES) / 2
    for row in range(height):
        for column in range(width):
            background = rows[row] + sums[column]
            values[row, column] = (values[row, column] - background) / (np.float32(1.0) - background)
