"""Links by partial transport, in which a sentence's length is its mass, under a prior for order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays, schema
from opt_prep.base.arrays import Flags, Floats, Ints, SparseMatrices, owners
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.matching.meaning import ENCODER_SHARE, Meaning, Tile, standing_out
from opt_prep.matching.models import Vectors
from opt_prep.matching.overlap import (
    Overlap,
    RowScratch,
    SharedTerms,
    Sides,
    compare_row,
    invert,
    new_scratch,
)
from opt_prep.matching.transport import Method, Problems, solve
from opt_prep.matching.weak_pairs import Links, strongest

# Each sentence's best partner. No matrix is stored, so memory grows only with the text.

# Small enough to decide only between equal sentences: the one nearer to the expected place wins.
_DISTANCE_COST = 1e-12


class Prior(NamedTuple):
    """By source sentence: the target sentences from `lows` to `highs` count `factors` times.

    Its partner is `expected` so many sentences after `lows`.
    """

    lows: Ints
    highs: Ints
    factors: Floats
    expected: Floats


class Partners(NamedTuple):
    """By sentence of one side: its best partner or -1, their similarity, and that under the prior."""

    others: Ints
    similarities: Floats
    worths: Floats


def best_partners(overlap: Overlap, prior: Prior) -> tuple[Partners, Partners]:
    """Sentences are numbered through the batch."""
    rows, columns = (
        Partners(np.full(count, -1, np.int64), np.zeros(count), np.zeros(count))
        for count in (overlap.rows.bounds[-1], overlap.columns.bounds[-1])
    )
    _search_pairs(overlap, prior, new_scratch(overlap), rows, columns)
    return rows, columns


@inlined
def _offer(partners: Partners, sentence: int, other: int, similarity: float, worth: float) -> None:
    if worth > partners.worths[sentence]:
        partners.others[sentence], partners.worths[sentence] = other, worth
        partners.similarities[sentence] = similarity


@kernel
def _search_pairs(
    overlap: Overlap, prior: Prior, scratch: RowScratch, rows: Partners, columns: Partners
) -> None:
    for pair in range(len(overlap.term_bounds) - 1):
        first_term, left = overlap.term_bounds[pair], overlap.columns.bounds[pair]
        invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
        norms = overlap.column_norms[left : overlap.columns.bounds[pair + 1]]
        for row in range(overlap.rows.bounds[pair], overlap.rows.bounds[pair + 1]):
            compare_row(overlap, first_term, row, norms, scratch)
            for index in range(len(norms)):
                if scratch.linked[index]:
                    column, similarity = left + index, scratch.values[index]
                    worth = similarity * (
                        prior.factors[row] if prior.lows[row] <= column <= prior.highs[row] else 1.0
                    )
                    worth -= _DISTANCE_COST * abs(column - prior.lows[row] - prior.expected[row])
                    _offer(rows, row, column, similarity, worth)
                    _offer(columns, column, row, similarity, worth)


# Order counts as far as the pair itself shows order.

# Two sentences that are each other's best, and this similar, are an anchor.
_ANCHOR = 0.3
# In a pair that is wholly in order, a link between two anchors counts so many times.
MOST_FACTOR = 2.2


def no_prior(row_bounds: Ints, column_bounds: Ints) -> Prior:
    """It only expects the diagonal."""
    nothing = np.empty(0, np.int64)
    return _between(nothing, nothing, np.ones(len(row_bounds) - 1), row_bounds, column_bounds)


def order_prior(rows: Partners, columns: Partners, row_bounds: Ints, column_bounds: Ints) -> Prior:
    """Favours the links between the anchors of the longest chain that is in order on both sides."""
    anchors = np.flatnonzero(rows.similarities >= _ANCHOR)
    anchors = anchors[columns.others[rows.others[anchors]] == anchors]
    # Each pair's sentences come after those of the one before, so the batch's chain is every pair's.
    chain = anchors[longest_rising(rows.others[anchors])]
    in_order = np.diff(np.searchsorted(chain, row_bounds)) / (
        np.diff(np.searchsorted(anchors, row_bounds)) + 1
    )
    return _between(chain, rows.others[chain], 1 + (MOST_FACTOR - 1) * in_order**2, row_bounds, column_bounds)


def longest_rising(values: Ints) -> Flags:
    """Which of these distinct values form a longest rising subsequence."""
    chosen = np.zeros(len(values), np.bool_)
    _mark_chain(values, np.empty(len(values), np.int64), np.empty(len(values), np.int64), chosen)
    return chosen


def _between(
    sources: Ints, targets: Ints, factors: np.ndarray, row_bounds: Ints, column_bounds: Ints
) -> Prior:
    """From the anchors around each row. A pair's corners stand in where it has none."""
    rows, pairs = np.arange(row_bounds[-1]), owners(row_bounds)
    before, after = np.searchsorted(sources, rows), np.searchsorted(sources, rows, "right") + 1
    sources, targets = (np.concatenate([[-1], each, [2**62]]) for each in (sources, targets))
    top, bottom = (
        np.maximum(sources[before], row_bounds[pairs] - 1),
        np.minimum(sources[after], row_bounds[pairs + 1]),
    )
    lows = np.maximum(targets[before], column_bounds[pairs] - 1)
    highs = np.minimum(targets[after], column_bounds[pairs + 1])
    return Prior(lows, highs, factors[pairs], (highs - lows) * (rows - top) / (bottom - top))


@step
def _first_not_below(values: Ints, tails: Ints, count: int, value: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[tails[middle]] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _mark_chain(values: Ints, tails: Ints, earlier: Ints, chosen: Flags) -> None:
    """Patience sorting: `tails[n]` ends the best chain of n + 1 values so far."""
    count = 0
    for index in range(len(values)):
        slot = _first_not_below(values, tails, count, values[index])
        earlier[index], tails[slot], count = tails[slot - 1] if slot else -1, index, max(count, slot + 1)
    index = tails[count - 1] if count else -1
    while index >= 0:
        chosen[index], index = True, earlier[index]


# A scanned batch's links, as a column of its rows.

# The similarity that a link needs, under the prior for order.
_LEAST_WORTH = 0.2
# A sentence's further link must explain this share of the shorter sentence that no stronger link has.
_LEAST_NEW = 0.07
_SURE_IN_TWO_LANGUAGES = 0.5


def link_columns(sides: Sides, letters: SharedTerms, meaning: "Meaning | None" = None) -> dict[str, pa.Array]:
    overlap = letters.overlap._replace(floor=_LEAST_WORTH / MOST_FACTOR)
    bounds = overlap.rows.bounds, overlap.columns.bounds
    prior = order_prior(*best_partners(overlap, no_prior(*bounds)), *bounds)
    sources, targets, similarities = _candidates(*best_partners(overlap, prior))
    kept = np.flatnonzero(_explain_more(overlap, sources, targets))
    if meaning:
        sources, targets, similarities = _with_meaning(
            sources[kept], targets[kept], similarities[kept], meaning
        )
        kept = np.arange(len(sources))
    kept = kept[np.lexsort((targets[kept], sources[kept]))]
    link_bounds = np.searchsorted(sources[kept], bounds[0])
    numbers = (
        side.numbers(sentences[kept], arrays.owners(link_bounds)).astype(np.int32)
        for sentences, side in zip((sources, targets), sides, strict=True)
    )
    fields = map(arrays.numbers, (*numbers, similarities[kept].astype(np.float32)))
    return {"links": arrays.lists(arrays.structs(schema.LINK, *fields), link_bounds)}


def _with_meaning(
    sources: Ints, targets: Ints, similarities: Floats, meaning: "Meaning"
) -> tuple[Ints, Ints, Floats]:
    """It links the sentences that letters have not. In two languages, a few shared letters say nothing."""

    sure = similarities >= (_SURE_IN_TWO_LANGUAGES if meaning.is_translated else 0)
    old, new = (sources[sure], targets[sure], similarities[sure]), links_by_meaning(meaning)
    is_taken = np.isin(new[0], old[0]), np.isin(new[1], old[1])
    free = ~(is_taken[0] & is_taken[1] if meaning.is_translated else is_taken[0] | is_taken[1])
    rows, columns, values = (np.append(own, more[free]) for own, more in zip(old, new, strict=True))
    return rows, columns, values


def _candidates(rows: Partners, columns: Partners) -> tuple[Ints, Ints, Floats]:
    """Each sentence with its best partner, strongest first."""
    forth, back = (np.flatnonzero(side.worths >= _LEAST_WORTH) for side in (rows, columns))
    back = back[rows.others[columns.others[back]] != back]
    sources, targets = (
        np.concatenate([forth, columns.others[back]]),
        np.concatenate([rows.others[forth], back]),
    )
    order = np.lexsort((targets, sources, -np.concatenate([rows.worths[forth], columns.worths[back]])))
    similarities = np.concatenate([rows.similarities[forth], columns.similarities[back]])
    return sources[order], targets[order], similarities[order]


def _explain_more(overlap: Overlap, sources: Ints, targets: Ints) -> Flags:
    """Greedy transport: each link takes the shared grams that stronger links have left on both sides."""
    sides, kept = (overlap.rows, overlap.columns), np.zeros(len(sources), np.bool_)
    spent = tuple(np.zeros(len(side.terms), np.bool_) for side in sides)
    linked = tuple(np.zeros(side.bounds[-1], np.bool_) for side in sides)
    _take_links(overlap, sources, targets, np.full(len(overlap.weights), -1, np.int64), spent, linked, kept)
    return kept


@step
def _share(
    overlap: Overlap, row: int, column: int, slots: Ints, spent: tuple[Flags, ...], spend: bool
) -> float:
    """The weight of the grams that both sentences have left. `slots` says where the row holds each."""
    rows, columns, weight = overlap.rows, overlap.columns, 0.0
    for theirs in range(columns.term_bounds[column], columns.term_bounds[column + 1]):
        ours = slots[columns.terms[theirs]]
        if rows.term_bounds[row] <= ours < rows.term_bounds[row + 1] and not (
            spent[0][ours] or spent[1][theirs]
        ):
            weight += overlap.weights[columns.terms[theirs]]
            spent[0][ours] = spent[1][theirs] = spend
    return weight


@kernel
def _take_links(
    overlap: Overlap,
    sources: Ints,
    targets: Ints,
    slots: Ints,
    spent: tuple[Flags, ...],
    linked: tuple[Flags, ...],
    kept: Flags,
) -> None:
    for link in range(len(sources)):
        row, column = sources[link], targets[link]
        for slot in range(overlap.rows.term_bounds[row], overlap.rows.term_bounds[row + 1]):
            slots[overlap.rows.terms[slot]] = slot
        # A norm is one over the root of its sentence's weight.
        new = (
            _share(overlap, row, column, slots, spent, False)
            * max(overlap.row_norms[row], overlap.column_norms[column]) ** 2
        )
        if new >= _LEAST_NEW or not (linked[0][row] or linked[1][column]):
            _share(overlap, row, column, slots, spent, True)
            kept[link] = linked[0][row] = linked[1][column] = True


# What a link gains at the place that the anchors around it predict, and within how many tokens that fades.
_ORDER_BONUS, _ORDER_TOKENS = 0.7, 45.0
_OFFERS, _REG, _MASS, _ROUNDS = 6, 0.06, 0.97, 3
# A link needs this share of the lighter sentence's mass, and this similarity with its bonus.
_LEAST_MASS, _BY_MEANING_LEAST_WORTH = 0.3, 0.3
_BY_MEANING_ANCHOR = 0.25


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
        anchors = _anchors(rows, columns, shares * (values >= _BY_MEANING_ANCHOR))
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
    kept = (shares >= _LEAST_MASS) & (worths >= _BY_MEANING_LEAST_WORTH)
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
