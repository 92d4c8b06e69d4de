"""Links by partial transport, in which a sentence's length is its mass, under a prior for order."""

from collections.abc import Callable

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.matching.linking.order import longest_rising
from opt_prep.matching.weak_pairs import Links, strongest
from opt_prep.similarity.meaning import ENCODER_SHARE, Meaning, Tile, standing_out
from opt_prep.similarity.vector_cache import Vectors
from opt_prep.transport.problem import Method, Problems
from opt_prep.transport.solve import solve

# What a link gains at the place that the anchors around it predict, and within how many tokens that fades.
_ORDER_BONUS, _ORDER_TOKENS = 0.7, 45.0
_OFFERS, _REG, _MASS, _ROUNDS = 6, 0.06, 0.97, 3
# A link needs this share of the lighter sentence's mass, and this similarity with its bonus.
_LEAST_MASS, _LEAST_WORTH = 0.3, 0.3
_ANCHOR = 0.25


def links_by_meaning(meaning: Meaning) -> Links:
    """Sentences are numbered through the batch."""
    found: list[Links] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for pair in range(len(meaning.bounds[0]) - 1):
        if tiles := list(meaning.tiles(pair)):
            found.append(
                transport_links(meaning, tiles, similarities_of(meaning, len(tiles), meaning.is_full))
            )
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, values


def similarities_of(meaning: Meaning, tiles: int, with_encoder: bool) -> Callable[[Tile], Vectors]:
    known: list[Vectors] = []

    def similarities(tile: Tile) -> Vectors:
        if not known or tiles > 1:
            mixed, words = meaning.cheap(tile)
            if with_encoder:
                (cosines,) = meaning.encoded([(np.r_[tile.rows], np.r_[tile.columns])])
                mixed += np.float32(ENCODER_SHARE) * (cosines - mixed)
            # Names and numbers are the same in a translation.
            known[:] = [standing_out(mixed) + (0.3 * words if meaning.is_translated else 0)]
        return known[0]

    return similarities


def transport_links(meaning: Meaning, tiles: list[Tile], similarities: Callable[[Tile], Vectors]) -> Links:
    firsts = tiles[0].rows.start, tiles[0].columns.start
    ends = tiles[-1].rows.stop, tiles[-1].columns.stop
    masses = [meaning.lengths(side)[firsts[side] : ends[side]].astype(np.float64) + 1 for side in (0, 1)]
    places = [own.cumsum() - own / 2 for own in masses]
    expected, bonus, ratio = places[0], 0.0, masses[1].sum() / masses[0].sum()
    for _ in range(_ROUNDS):
        offers = []
        for tile in tiles:
            rows, columns = np.r_[tile.rows] - firsts[0], np.r_[tile.columns] - firsts[1]
            reach = _ORDER_TOKENS + (ratio * masses[0][rows, None] + masses[1][columns]) / 2
            prior = bonus * np.exp(-np.square((places[1][columns] - expected[rows, None]) / reach))
            own, other, worths = strongest(similarities(tile) + prior, rows, columns, _OFFERS)
            offers.append((own, other, worths, worths - prior[own - rows[0], other - columns[0]]))
        rows, columns, worths, values = map(np.concatenate, zip(*offers, strict=True))
        once = np.unique(rows << 32 | columns, return_index=True)[1]
        rows, columns, worths, values = rows[once], columns[once], worths[once], values[once]
        shares = _shares(rows, columns, worths, masses[0] * ratio, masses[1])
        anchors = _anchors(rows, columns, shares * (values >= _ANCHOR))
        chain = anchors[longest_rising(columns[anchors])]
        if len(chain) > 1:
            ratio = float(np.median(masses[1][columns[chain]] / masses[0][rows[chain]]))
            # Beyond the outer anchors the texts are taken to go on in step.
            corners = [
                np.r_[own[0] - step, own, own[-1] + step]
                for own, step in ((places[0][rows[chain]], 1e9), (places[1][columns[chain]], 1e9 * ratio))
            ]
            expected, bonus = (
                np.interp(places[0], *corners),
                _ORDER_BONUS * (len(chain) / (len(anchors) + 1)) ** 2,
            )
    kept = (shares >= _LEAST_MASS) & (worths >= _LEAST_WORTH)
    return rows[kept] + firsts[0], columns[kept] + firsts[1], values[kept].clip(0, 1)


def _shares(rows: Ints, columns: Ints, worths: Floats, row_masses: Floats, column_masses: Floats) -> Floats:
    """What each link carries of the lighter of its sentences."""
    bounds = arrays.offsets_of(np.bincount(rows, minlength=len(row_masses)))
    shape = (np.array([0, len(each)]) for each in (row_masses, column_masses))
    matrix = SparseMatrices(*shape, bounds, columns.astype(np.uint32), worths)  # type: ignore[call-arg]
    mass = np.array([_MASS * min(row_masses.sum(), column_masses.sum())])
    plans = solve(
        Problems(matrix, 0.0, row_masses, column_masses, mass, _REG, -np.inf), Method(True, 200, 1e-4)
    )
    return plans.link_masses / np.minimum(row_masses[rows], column_masses[columns])


def _anchors(rows: Ints, columns: Ints, shares: Floats) -> Ints:
    """The links that carry most of their sentences, one for each row and column, in the order of the rows."""
    order = np.flatnonzero(shares > 0.5)
    order = order[np.argsort(-shares[order], kind="stable")]
    for sentences in (columns, rows):
        order = order[np.sort(np.unique(sentences[order], return_index=True)[1])]
    return np.sort(order)
