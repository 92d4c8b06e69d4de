"""Meaning for the kept sentences. It counts as far as a pair's words leave in doubt which those are."""

import numpy as np
from scipy import sparse

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.similarity.maxima import best_similarities
from opt_prep.similarity.meaning import Meaning, Tile, standing_out
from opt_prep.similarity.vector_cache import Vectors

# By the similarity of a pair's third best sentence: where meaning counts wholly, and where it stops.
_WEAK, _STRONG = 0.25, 0.4
# What the encoder then adds in one language, and what tokens add to words in choosing its sentences.
_WEIGHT, _TOKENS_SHARE = 0.1, 0.3
# Each sentence gains so many links, and the encoder sees so many sentences of each side.
_LINKS, _ENCODED = 2, 5
# A shorter sentence says little, however close its vector is.
_WHOLE_TOKENS = 20

Links = tuple[Ints, Ints, Floats]


def with_meaning(matrices: SparseMatrices, meaning: Meaning) -> SparseMatrices:
    # In one language, tokens alone made the choice worse.
    if not (meaning.is_full or meaning.is_translated):
        return matrices
    bests = best_similarities(matrices)
    found, wanted, weights = list[Links](), list[tuple[Ints, Ints]](), list[float]()
    for pair in range(len(meaning.bounds[0]) - 1):
        sentences = [np.arange(*bounds[pair : pair + 2]) for bounds in meaning.bounds]
        strength = min(
            np.sort(best[own])[-3:].min(initial=1) for best, own in zip(bests, sentences, strict=True)
        )
        weight = (
            1.0 if meaning.is_translated else min((_STRONG - strength) / (_STRONG - _WEAK), 1.0) * _WEIGHT
        )
        links = [_cheap_links(meaning, tile) for tile in meaning.tiles(pair)] if weight > 0 else []
        if links and not meaning.is_translated:
            *ends, values = map(np.concatenate, zip(*links, strict=True))
            rows, columns = (
                _likeliest(sentences[side], bests[side], ends[side], values, len(sentences[1 - side]))
                for side in (0, 1)
            )
            wanted.append((rows, columns))
            weights.append(weight)
        else:
            found += links
    for (rows, columns), weight, cosines in zip(wanted, weights, meaning.encoded(wanted), strict=True):
        found.append(strongest(weight * _damped(cosines, meaning, rows, columns), rows, columns, _LINKS))
    return _added(matrices, *map(np.concatenate, zip(*found, strict=True))) if found else matrices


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
        _damped(standing_out(meaning.cheap(tile)[0]), meaning, rows, columns), rows, columns, _LINKS
    )


def _damped(values: Vectors, meaning: Meaning, rows: Ints, columns: Ints) -> Vectors:
    own, other = (
        np.sqrt(np.minimum(meaning.lengths(side)[at] / _WHOLE_TOKENS, 1), dtype=np.float32)
        for side, at in enumerate((rows, columns))
    )
    return values * own[:, None] * other


def _likeliest(sentences: Ints, by_words: Floats, linked: Ints, values: Floats, others: int) -> Ints:
    """Those that the encoder sees. A side gets the room that the other, with so many sentences, leaves."""
    by_tokens = np.zeros(len(sentences))
    np.maximum.at(by_tokens, linked - sentences[0], values)
    order = np.argsort(-by_words[sentences] - _TOKENS_SHARE * by_tokens, kind="stable")
    return np.sort(sentences[order[: 2 * _ENCODED - min(others, _ENCODED)]])


def _added(matrices: SparseMatrices, rows: Ints, columns: Ints, values: Floats) -> SparseMatrices:
    """A link grows by that share of what it lacks to 1."""
    columns = columns - matrices.column_bounds[np.searchsorted(matrices.row_bounds, rows, "right") - 1]
    once = np.unique(rows << 32 | columns, return_index=True)[1]
    shape = matrices.row_bounds[-1], np.diff(matrices.column_bounds).max()
    old = sparse.csr_array((matrices.values, matrices.columns.view(np.int32), matrices.link_bounds), shape)
    new = sparse.csr_array((values[once].clip(max=1), (rows[once], columns[once])), shape)
    both = old + (new - new.multiply(old.minimum(1)))
    return matrices._replace(
        link_bounds=both.indptr.astype(np.int64), columns=both.indices.astype(np.uint32), values=both.data
    )
