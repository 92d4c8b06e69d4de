"""Similarities by meaning, and what they add to the similarities by words.

There are two sources. A model's table of token vectors is quick, so it sees all sentences. Its network,
the encoder, is slow, so it sees only chosen ones.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints, SparseMatrices
from opt_prep.base.errors import require
from opt_prep.base.kernels import kernel
from opt_prep.base.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Settings
from opt_prep.matching.comparison import Choice, Comparison
from opt_prep.matching.embedding import Encoder, load_encoder, units
from opt_prep.matching.models import Vectors, is_downloaded
from opt_prep.matching.overlap import (
    Overlap,
    RowScratch,
    Sides,
    check_entries,
    compare_row,
    invert,
    new_scratch,
)
from opt_prep.matching.terms import document_cosines
from opt_prep.text.detection import AUTO, ENGLISH, may_be_one_language
from opt_prep.text.scanned import Scanned
from opt_prep.text.sentences import Sentences

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# What shared words count for beside tokens, and the encoder beside both.
_WORDS_SHARE = 0.25
ENCODER_SHARE = 0.65
# The token vectors of a translation are that much less alike than those of a rewrite.
_ACROSS_LANGUAGES = 1.4
# A document's mean vector is its subject and its language. It is taken away as far as it is known, so less
# for a document that is shorter than so many tokens.
_CENTRING_TOKENS = 100
# A sentence's background is its mean similarity, less its best, among so many more sentences that have 0.
_BACKGROUND_SENTENCES = 3
# A pair with more sentences on a side is compared in blocks, which overlap by some sentences.
_BLOCK_SENTENCES = 2048
_BLOCK_OVERLAP = 48

# For the kept sentences, the encoder counts as far as the words leave in doubt which those are. That goes
# by the similarity of a pair's third best sentence. The encoder has no weight where that is strong, and its
# usual weight where it is weak. The weight rises by this power, and goes on rising below the weak one.
_STRONG_BY_WORDS = 0.4
_WEAK_BY_WORDS = 0.25
_ENCODER_WEIGHT = 0.13
_ENCODER_WEIGHT_POWER = 2.5
# A lower weight would change hardly any choice.
_LEAST_ENCODER_WEIGHT = 0.02
# The encoder sees many sentences of each side if the documents' cosine says that they have one subject.
# It cannot say that of a query, which has only a few sentences.
_MANY_SENTENCES = 300
_ONE_SUBJECT = 0.42
_QUERY_SENTENCES = 3
# Of another pair the encoder sees a few sentences, if by tokens two of them are this alike.
_FEW_SENTENCES = 5
_ALIKE_BY_TOKENS = 0.35
# What tokens add to words in choosing the sentences that the encoder sees.
_TOKENS_SHARE = 0.3


class _MeaningGain(NamedTuple):
    """What a sentence gains from one source of meaning.

    A short sentence says little, however close its vector is. So one with fewer than `full_tokens` counts
    by a `power` of its share of them.
    """

    entries: int
    full_tokens: int
    power: float


_TOKEN_GAIN = _MeaningGain(entries=2, full_tokens=20, power=0.5)
_ENCODER_GAIN = _MeaningGain(entries=5, full_tokens=45, power=0.75)


class Submatrix(NamedTuple):
    """A block of one pair's similarities. Sentences are numbered through the batch."""

    pair: int
    rows: slice
    columns: slice


class Cells(NamedTuple):
    """Some source sentences, each with a target sentence and a value. They are numbered through the batch."""

    rows: Ints
    columns: Ints
    values: Floats

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        return Cells(
            np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.columns for part in parts)]),
            np.concatenate([np.empty(0), *(part.values for part in parts)]),
        )

    def take(self, chosen: Ints | Flags) -> "Cells":
        return Cells(self.rows[chosen], self.columns[chosen], self.values[chosen])

    def distinct(self) -> Ints:
        """Return the place where each cell first stands, in the order of rows and then columns."""
        return np.unique(self.rows << 32 | self.columns, return_index=True)[1]


class _SideVectors(NamedTuple):
    """The centred unit vectors, by tokens, of the sentences of a side. Equal documents share theirs."""

    vectors: Vectors
    # For each sentence: its row in `vectors`, and its number of tokens.
    rows: Ints
    lengths: Ints

    def of(self, sentences: slice) -> Vectors:
        """They are all of one document."""
        first = self.rows[sentences.start]
        return self.vectors[first : first + sentences.stop - sentences.start]


class Meaning:
    """The meaning of the sentences of one batch, whose pairs are all in the same `languages`.

    `overlap` is that of their weighted words. The sides must know the language of each sentence.
    """

    def __init__(
        self, sides: Sides, overlap: Overlap, languages: tuple[str, str], settings: Settings
    ) -> None:
        self.sides = sides
        self.bounds = sides[0].sentences.bounds, sides[1].sentences.bounds
        # Whether the documents as wholes are in two languages. For their sentences, see `are_translated`.
        self.is_translated = languages[0] != languages[1]
        self._languages = np.unique(np.concatenate([languages, sides[0].languages, sides[1].languages]))
        names = self._languages.tolist()
        self._are_different = np.array(
            [[not may_be_one_language(one, other) for other in names] for one in names]
        )
        self._encoder = encoder_for(settings, names)
        # Whether the encoder runs.
        self.is_full = settings.meaning == "full" or not self._encoder.table()
        most_cells = int(np.max(np.diff(self.bounds[0]) * np.diff(self.bounds[1])))
        check_entries(most_cells, pairs=1, max_entries=settings.max_links, entry_bytes=0)
        self._overlap = overlap
        self._scratch = new_scratch(overlap)

    def are_translated(self, sources: Ints, targets: Ints) -> Flags:
        """Return whether each of these source sentences is in another language than its target sentence."""
        return self._are_different[self._language_numbers(0, sources), self._language_numbers(1, targets)]

    def turned(self) -> "Meaning":
        """Return the same meaning with the sides swapped."""
        turned = copy.copy(self)
        turned.sides = self.sides[::-1]
        turned.bounds = self.bounds[::-1]
        turned._vectors = self._vectors[::-1]
        turned._overlap = self._overlap.turned()
        turned._scratch = new_scratch(turned._overlap)
        return turned

    def lengths(self, side: int) -> Ints:
        """Return the number of tokens in each sentence of a side."""
        return self._vectors[side].lengths

    def submatrices(self, pair: int) -> Iterator[Submatrix]:
        """Yield blocks that cover the pair. All but the largest pairs are one block."""
        for rows in _overlapping_slices(self.bounds[0], pair):
            for columns in _overlapping_slices(self.bounds[1], pair):
                yield Submatrix(pair, rows, columns)

    def by_tokens_and_words(self, block: Submatrix) -> tuple[Vectors, Vectors]:
        """Return a block's similarities by tokens and words together, and those by words alone."""
        source, target = self._vectors
        mixed = source.of(block.rows) @ target.of(block.columns).T
        words = np.empty_like(mixed)
        # By each language and column: whether a row in that language is in another one than the column.
        across = np.ascontiguousarray(self._are_different[:, self._language_numbers(1, block.columns)])
        _mix_in_words(
            self._overlap,
            block.pair,
            block.rows.start,
            block.columns.start,
            self._language_numbers(0, block.rows),
            across,
            self._scratch,
            words,
            mixed,
        )
        return mixed, words

    def encoded(self, wanted: Sequence[tuple[Ints, Ints]]) -> Iterator[Vectors]:
        """Yield a matrix of the encoder's cosines for each choice of source and target sentences.

        They are scaled so that unrelated sentences have about 0. All sentences are encoded in one call.
        """
        if not wanted:
            return
        sources = np.unique(np.concatenate([rows for rows, _ in wanted]))
        targets = np.unique(np.concatenate([columns for _, columns in wanted]))
        texts = self.sides[0].texts(sources).to_pylist() + self.sides[1].texts(targets).to_pylist()
        # A model that knows letter case makes little of a sentence in capitals.
        vectors = self._encoder.vectors([text.lower() if text.isupper() else text for text in texts])
        source_vectors, target_vectors = np.split(vectors, [len(sources)])
        chance = self._encoder.chance_cosine
        for rows, columns in wanted:
            row_vectors = source_vectors[np.searchsorted(sources, rows)]
            column_vectors = target_vectors[np.searchsorted(targets, columns)]
            cosines = row_vectors @ column_vectors.T
            yield ((cosines - chance) / (1 - chance)).astype(np.float32, copy=False)

    def add_translations(self, matrices: SparseMatrices) -> SparseMatrices:
        """Raise the similarities of a translated batch by tokens. In one language that made the choice worse.

        An entry grows by its tokens' share of what it lacks to 1.
        """
        pairs = range(len(self.bounds[0]) - 1)
        cells = Cells.joined([self._strongest_by_tokens(pair) for pair in pairs])
        by_words, by_tokens = _as_scipy(matrices, cells)
        by_tokens = by_tokens.minimum(1)
        gains = by_tokens - by_tokens.multiply(by_words.minimum(1))
        return _from_scipy(matrices, by_words + gains)

    def add_encoder(self, comparison: Comparison) -> SparseMatrices:
        """Return the comparison's similarities, with the encoder's added for the pairs that are in doubt.

        This comes after the adjustment for context, which suits runs of copied words and blurs meaning.
        """
        wanted = []
        weights = []
        for pair, cosine in enumerate(document_cosines(comparison.terms)):
            sources = np.arange(self.bounds[0][pair], self.bounds[0][pair + 1])
            targets = np.arange(self.bounds[1][pair], self.bounds[1][pair + 1])
            source_bests = comparison.best[0][sources]
            target_bests = comparison.best[1][targets]
            weight = _encoder_weight(source_bests, target_bests)
            shorter = min(len(sources), len(targets))
            if weight < _LEAST_ENCODER_WEIGHT or not shorter:
                continue
            cells = self._strongest_by_tokens(pair)
            if cosine >= _ONE_SUBJECT or shorter <= _QUERY_SENTENCES:
                most = _MANY_SENTENCES
            elif cells.values.max(initial=0) >= _ALIKE_BY_TOKENS:
                most = _FEW_SENTENCES
            else:
                continue
            # A side gets the room that the other leaves.
            source_room = 2 * most - min(len(targets), most)
            target_room = 2 * most - min(len(sources), most)
            rows = _likeliest(sources, source_bests, cells.rows, cells.values, source_room)
            columns = _likeliest(targets, target_bests, cells.columns, cells.values, target_room)
            wanted.append((rows, columns))
            weights.append(weight)

        gains = []
        for (rows, columns), weight, cosines in zip(wanted, weights, self.encoded(wanted), strict=True):
            values = weight * self._damped(standing_out(cosines), rows, columns, _ENCODER_GAIN)
            gains.append(strongest(values, rows, columns, _ENCODER_GAIN.entries))
        by_words, by_encoder = _as_scipy(comparison.similarities, Cells.joined(gains))
        return _from_scipy(comparison.similarities, by_words + by_encoder)

    @functools.cached_property
    def _vectors(self) -> list[_SideVectors]:
        return list(map(self._vectors_of, self.sides))

    def _vectors_of(self, side: Scanned) -> _SideVectors:
        documents, equals = _distinct_documents(side)
        sentences = side.sentences
        _, chosen = arrays.ranges(sentences.bounds[documents], sentences.bounds[documents + 1])
        bounds = arrays.offsets_of(np.diff(sentences.bounds)[documents])
        vectors, lengths = sentence_sums(side, self._encoder, Choice(chosen, bounds))
        mean = np.empty(vectors.shape[1], np.float32)
        for language in self._languages:
            _centre(vectors, lengths, side.languages[chosen] == language, bounds, mean)
        _, rows = arrays.ranges(bounds[equals], bounds[equals + 1])
        return _SideVectors(units(vectors), rows, lengths[rows])

    def _language_numbers(self, side: int, sentences: Ints | slice) -> Ints:
        """Return the place of each sentence's language among those of the batch."""
        return np.searchsorted(self._languages, self.sides[side].languages[sentences])

    def _strongest_by_tokens(self, pair: int) -> Cells:
        parts = []
        for block in self.submatrices(pair):
            rows = np.r_[block.rows]
            columns = np.r_[block.columns]
            mixed, _ = self.by_tokens_and_words(block)
            values = self._damped(standing_out(mixed), rows, columns, _TOKEN_GAIN)
            parts.append(strongest(values, rows, columns, _TOKEN_GAIN.entries))
        return Cells.joined(parts)

    def _damped(self, values: Vectors, rows: Ints, columns: Ints, gain: _MeaningGain) -> Vectors:
        """Lower the values of short sentences."""
        row_shares = np.minimum(self.lengths(0)[rows] / gain.full_tokens, 1).astype(np.float32)
        column_shares = np.minimum(self.lengths(1)[columns] / gain.full_tokens, 1).astype(np.float32)
        return values * (row_shares**gain.power)[:, None] * column_shares**gain.power


def encoder_for(settings: Settings, languages: Sequence[str]) -> Encoder:
    """Return the user's encoder, or else the default one for these languages."""
    is_english = all(language in (ENGLISH, "") for language in languages)
    default = DEFAULT_ENCODER if is_english else MULTILINGUAL_ENCODER
    return load_encoder(str(settings.encoder or default))


def check_models(settings: Settings) -> dict[str, str]:
    """Check that a run has a model, and return the revision of each one that it may use and has at hand.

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


def sentence_sums(side: Scanned, encoder: Encoder, chosen: Choice | None = None) -> tuple[Vectors, Ints]:
    """Return each sentence's vector, which is longer for a longer sentence, and its number of tokens.

    `chosen` has all sentences of some documents.
    """
    starts, ends, bounds = side.sentences
    numbers, bounds = chosen or (np.arange(len(starts)), bounds)
    table = encoder.table()
    if table:
        return table.sums(side.clean.data, Sentences(starts[numbers], ends[numbers], bounds))
    # Without a table the network stands in, and a word counts as two tokens.
    lengths = 2 * np.diff(side.words.bounds)[numbers]
    vectors = encoder.vectors([*side.texts(numbers).to_pylist(), ""])[:-1]
    return vectors * lengths[:, None].astype(np.float32), lengths


def standing_out(similarities: Vectors) -> Vectors:
    """Turn each similarity s into `(s - b) / (1 - b)` in place, for the background b of its sentences."""
    height, width = similarities.shape
    _stand_out(
        similarities, np.empty(height, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    )
    return similarities


def strongest(values: Vectors, rows: Ints, columns: Ints, count: int) -> Cells:
    """Return the cells above 0 that are among the `count` best of their row or of their column.

    `rows` and `columns` are the sentences that the matrix `values` belongs to.
    """
    height, width = values.shape
    row_floors = np.sort(values, axis=1)[:, -min(count, width)]
    column_floors = np.sort(values, axis=0)[-min(count, height)]
    floors = np.minimum(column_floors, row_floors[:, None])
    row_places, column_places = np.nonzero(values > np.maximum(floors - 1e-6, 0))
    # Many equal sentences would all be among the best, so only a sample of those is taken.
    step = len(row_places) // (2 * count * (height + width)) + 1
    row_places = row_places[::step]
    column_places = column_places[::step]
    return Cells(
        rows[row_places], columns[column_places], values[row_places, column_places].astype(np.float64)
    )


def _distinct_documents(side: Scanned) -> tuple[Ints, Ints]:
    """Return one document for each text, and for every document the place of its equal among those."""
    if side.from_lists:
        # Equal texts may have been split in different ways.
        documents = np.arange(len(side.fingerprints))
        return documents, documents
    _, documents, equals = np.unique(side.fingerprints, axis=0, return_index=True, return_inverse=True)
    return documents, equals.ravel()


def _overlapping_slices(bounds: Ints, document: int) -> list[slice]:
    first, end = bounds[document : document + 2].tolist()
    if first == end:
        return []
    starts = range(first, max(end - _BLOCK_OVERLAP, first + 1), _BLOCK_SENTENCES - _BLOCK_OVERLAP)
    return [slice(start, min(start + _BLOCK_SENTENCES, end)) for start in starts]


def _encoder_weight(source_bests: Floats, target_bests: Floats) -> float:
    """Weigh the encoder for one pair, given the best similarity of each of its sentences by words."""
    third_best = min(np.sort(bests)[-3:].min(initial=1) for bests in (source_bests, target_bests))
    doubt = max(_STRONG_BY_WORDS - third_best, 0) / (_STRONG_BY_WORDS - _WEAK_BY_WORDS)
    return _ENCODER_WEIGHT * doubt**_ENCODER_WEIGHT_POWER


def _likeliest(
    sentences: Ints, by_words: Floats, cell_sentences: Ints, cell_values: Floats, room: int
) -> Ints:
    """Choose the sentences of one document that the encoder sees, by their best words and best tokens."""
    by_tokens = np.zeros(len(sentences))
    np.maximum.at(by_tokens, cell_sentences - sentences[0], cell_values)
    order = np.argsort(-by_words - _TOKENS_SHARE * by_tokens, kind="stable")
    return np.sort(sentences[order[:room]])


def _as_scipy(matrices: SparseMatrices, cells: Cells) -> tuple["csr_array", "csr_array"]:
    """Return both as SciPy's matrices of one shape, in which the pairs lie one below the other."""
    from scipy.sparse import csr_array

    cells = cells.take(cells.distinct())
    pairs = np.searchsorted(matrices.row_bounds, cells.rows, "right") - 1
    columns = cells.columns - matrices.column_bounds[pairs]
    shape = matrices.row_bounds[-1], np.diff(matrices.column_bounds).max()
    return (
        csr_array((matrices.values, matrices.columns.view(np.int32), matrices.entry_bounds), shape),
        csr_array((cells.values, (cells.rows, columns)), shape),
    )


def _from_scipy(like: SparseMatrices, matrix: "csr_array") -> SparseMatrices:
    return like._replace(
        entry_bounds=matrix.indptr.astype(np.int64),
        columns=matrix.indices.astype(np.uint32),
        values=matrix.data,
    )


@kernel
def _centre(vectors: Vectors, lengths: Ints, chosen: Flags, bounds: Ints, mean: Vectors) -> None:
    """Subtract the mean of each document's chosen sentences from them."""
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
    """Fill `words` for the block whose corner is (`top`, `left`), and mix them into `mixed`."""
    first_term = overlap.term_bounds[pair]
    first = overlap.columns.bounds[pair]
    invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
    norms = overlap.column_norms[first : overlap.columns.bounds[pair + 1]]
    for row in range(len(words)):
        compare_row(overlap, first_term, top + row, norms, scratch)
        values = scratch.values[left - first :]
        is_translated = across[row_languages[row]]
        for column in range(words.shape[1]):
            words[row, column] = values[column]
            tokens = mixed[row, column]
            with_words = tokens + np.float32(_WORDS_SHARE) * (words[row, column] - tokens)
            mixed[row, column] = (
                tokens * np.float32(_ACROSS_LANGUAGES) if is_translated[column] else with_words
            )


@kernel
def _stand_out(values: Vectors, row_halves: Vectors, column_halves: Vectors, bests: Vectors) -> None:
    """A cell's background is half of its row's and half of its column's. The other arrays are scratch."""
    height, width = values.shape
    column_halves[:] = 0.0
    bests[:] = -1.0
    for row in range(height):
        total = np.float32(0.0)
        best = np.float32(-1.0)
        for column in range(width):
            total += values[row, column]
            best = max(best, values[row, column])
        for column in range(width):
            column_halves[column] += values[row, column]
            bests[column] = max(bests[column], values[row, column])
        row_halves[row] = (total - best) / (width - 1 + _BACKGROUND_SENTENCES) / 2
    for column in range(width):
        column_halves[column] = (
            (column_halves[column] - bests[column]) / (height - 1 + _BACKGROUND_SENTENCES) / 2
        )
    for row in range(height):
        for column in range(width):
            background = row_halves[row] + column_halves[column]
            values[row, column] = (values[row, column] - background) / (np.float32(1.0) - background)
