"""Meaning for the kept sentences. It counts as far as a pair's words leave in doubt which those are."""

import numpy as np
from scipy import sparse

from opt_prep.base.arrays import Floats, Ints, SparseMatrices
from opt_prep.matching.comparison import Comparison
from opt_prep.matching.meaning import Meaning, Tile, standing_out
from opt_prep.matching.models import Vectors
from opt_prep.matching.terms import document_cosines

# By the similarity of a pair's third best sentence: where the encoder has its weight, and where it has none.
# The weight goes on rising below that.
_WEAK, _STRONG, _WEIGHT, _RISE = 0.25, 0.4, 0.13, 2.5
# A lower weight would change hardly any choice.
_LEAST_WEIGHT = 0.02
# The encoder sees many sentences of each side if words say that both are on one subject. They cannot say
# that of a query, which has only so many sentences.
_MANY, _ONE_SUBJECT, _QUERY = 300, 0.42, 3
# Of another pair it sees a few, if by tokens two of them are this alike.
_FEW, _ALIKE = 5, 0.35
# What tokens add to words in choosing those.
_TOKENS_SHARE = 0.3
# How many links a sentence gains by tokens, and by the encoder.
_TOKEN_LINKS, _ENCODER_LINKS = 2, 5
# A sentence of fewer tokens says little, however close its vector is. It counts by this power of its share.
_TOKEN_DAMPING, _ENCODER_DAMPING = (20, 0.5), (45, 0.75)

Links = tuple[Ints, Ints, Floats]


def with_translations(matrices: SparseMatrices, meaning: Meaning) -> SparseMatrices:
    """A link grows by its tokens' share of what it lacks to 1. In one language they made the choice worse."""
    tiles = (tile for pair in range(len(meaning.bounds[0]) - 1) for tile in meaning.tiles(pair))
    old, new = _as_sparse(matrices, [_cheap_links(meaning, tile) for tile in tiles])
    new = new.minimum(1)
    return _as_matrices(matrices, old + (new - new.multiply(old.minimum(1))))


def with_encoder(comparison: Comparison, meaning: Meaning) -> SparseMatrices:
    """It comes after context, which suits runs of copied words and blurs meaning."""
    wanted, weights = list[tuple[Ints, Ints]](), list[float]()
    bests, subjects = comparison.best, document_cosines(comparison.terms)
    for pair in range(len(subjects)):
        sentences = [np.arange(*bounds[pair : pair + 2]) for bounds in meaning.bounds]
        strength = min(
            np.sort(best[own])[-3:].min(initial=1) for best, own in zip(bests, sentences, strict=True)
        )
        weight = _WEIGHT * (max(_STRONG - strength, 0) / (_STRONG - _WEAK)) ** _RISE
        if weight < _LEAST_WEIGHT or not (shorter := min(map(len, sentences))):
            continue
        links = [_cheap_links(meaning, tile) for tile in meaning.tiles(pair)]
        *ends, values = map(np.concatenate, zip(*links, strict=True))
        most = _MANY if subjects[pair] >= _ONE_SUBJECT or shorter <= _QUERY else _FEW
        if most == _FEW and values.max(initial=0) < _ALIKE:
            continue
        # A side gets the room that the other leaves.
        rooms = [2 * most - min(len(other), most) for other in reversed(sentences)]
        rows, columns = (
            _likeliest(sentences[side], bests[side], ends[side], values, rooms[side]) for side in (0, 1)
        )
        wanted.append((rows, columns))
        weights.append(weight)
    found = [
        strongest(
            weight * _damped(standing_out(cosines), meaning, *own, *_ENCODER_DAMPING), *own, _ENCODER_LINKS
        )
        for own, weight, cosines in zip(wanted, weights, meaning.encoded(wanted), strict=True)
    ]
    old, new = _as_sparse(comparison.similarities, found)
    return _as_matrices(comparison.similarities, old + new)


def strongest(values: Vectors, rows: Ints, columns: Ints, count: int) -> Links:
    """The entries above 0 that are among the best so many of their row or their column."""
    floors = [np.sort(values, axis).take([-min(count, values.shape[axis])], axis) for axis in (0, 1)]
    own, other = np.nonzero(values > np.maximum(np.minimum(*floors) - 1e-6, 0))
    # Many equal sentences would all be among the best.
    step = len(own) // (2 * count * sum(values.shape)) + 1
    return rows[own[::step]], columns[other[::step]], values[own[::step], other[::step]].astype(np.float64)


def _cheap_links(meaning: Meaning, tile: Tile) -> Links:
    rows, columns = np.r_[tile.rows], np.r_[tile.columns]
    return strongest(
        _damped(standing_out(meaning.cheap(tile)[0]), meaning, rows, columns, *_TOKEN_DAMPING),
        rows,
        columns,
        _TOKEN_LINKS,
    )


def _damped(
    values: Vectors, meaning: Meaning, rows: Ints, columns: Ints, whole: int, power: float
) -> Vectors:
    own, other = (
        np.minimum(meaning.lengths(side)[at] / whole, 1).astype(np.float32) ** power
        for side, at in enumerate((rows, columns))
    )
    return values * own[:, None] * other


def _likeliest(sentences: Ints, by_words: Floats, linked: Ints, values: Floats, room: int) -> Ints:
    """Those that the encoder sees."""
    by_tokens = np.zeros(len(sentences))
    np.maximum.at(by_tokens, linked - sentences[0], values)
    order = np.argsort(-by_words[sentences] - _TOKENS_SHARE * by_tokens, kind="stable")
    return np.sort(sentences[order[:room]])


def _as_sparse(matrices: SparseMatrices, links: list[Links]) -> tuple[sparse.csr_array, sparse.csr_array]:
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    rows, columns, values = map(np.concatenate, zip(nothing, *links, strict=True))
    columns = columns - matrices.column_bounds[np.searchsorted(matrices.row_bounds, rows, "right") - 1]
    once = np.unique(rows << 32 | columns, return_index=True)[1]
    shape = matrices.row_bounds[-1], np.diff(matrices.column_bounds).max()
    return (
        sparse.csr_array((matrices.values, matrices.columns.view(np.int32), matrices.link_bounds), shape),
        sparse.csr_array((values[once], (rows[once], columns[once])), shape),
    )


def _as_matrices(old: SparseMatrices, new: sparse.csr_array) -> SparseMatrices:
    return old._replace(
        link_bounds=new.indptr.astype(np.int64), columns=new.indices.astype(np.uint32), values=new.data
    )
