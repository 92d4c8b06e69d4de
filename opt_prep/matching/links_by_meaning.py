"""Links between sentences that mean the same, by partial transport in which a sentence's length is its mass.

The transport is solved a few times. The surest links of each round are anchors, and the next round gives a
bonus to the links that lie where those anchors predict.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Ints, SparseMatrices, offsets_of
from opt_prep.matching.links import Links, longest_rising
from opt_prep.matching.meaning import ENCODER_SHARE, Cells, Meaning, Submatrix, standing_out, strongest
from opt_prep.matching.models import Vectors
from opt_prep.matching.transport import Method, Problems, solve

_ROUNDS = 3
# The transport may use so many of each sentence's best partners.
_CANDIDATES = 6
_REG = 0.06
# The share of the lighter document's mass that is moved.
_MOVED_SHARE = 0.97
_METHOD = Method(dykstra=True, rounds=200, tolerance=1e-4)

# A link needs this share of the lighter sentence's mass, and this similarity with its bonus.
_LEAST_SHARE = 0.3
_LEAST_SCORE = 0.3
# An anchor needs more than this share, and this similarity without its bonus.
_ANCHOR_SHARE = 0.5
_ANCHOR_SIMILARITY = 0.25
# What a link gains at the place that the anchors predict, and within how many tokens that fades.
_ORDER_BONUS = 0.7
_ORDER_TOKENS = 45.0
# More tokens than any text has.
_FAR = 1e9

# Names and numbers are the same in a translation, so shared words add this share of their similarity.
_TRANSLATED_WORDS_SHARE = 0.3
# In two languages a few shared letters say nothing, so a link by letters needs this similarity.
_SURE_IN_TWO_LANGUAGES = 0.5


class _DocumentMasses(NamedTuple):
    """One side of a pair. `first` is the number of its first sentence in the batch."""

    first: int
    # For each sentence, in tokens: its mass, and the place of its middle in the document.
    masses: Floats
    places: Floats


class _Order(NamedTuple):
    """What the anchors of a round predict for the next one."""

    # For each source sentence, the place in the target where its partner is expected.
    expected: Floats
    bonus: float
    # How many tokens of the target a token of the source becomes.
    ratio: float

    def equals(self, other: "_Order") -> bool:
        is_alike = self.bonus == other.bonus and self.ratio == other.ratio
        return is_alike and np.array_equal(self.expected, other.expected)


def with_meaning(by_letters: Links, meaning: Meaning) -> Links:
    """Add links by meaning for the sentences that letters have not linked."""
    if meaning.is_translated:
        by_letters = by_letters.take(by_letters.similarities >= _SURE_IN_TWO_LANGUAGES)
    parts = []
    for pair in range(len(meaning.bounds[0]) - 1):
        blocks = list(meaning.submatrices(pair))
        if blocks:
            parts.append(transport_links(meaning, blocks, similarities_of(meaning, meaning.is_full)))
    by_meaning = Links(*Cells.joined(parts))
    source_is_free = ~np.isin(by_meaning.sources, by_letters.sources)
    target_is_free = ~np.isin(by_meaning.targets, by_letters.targets)
    is_new = source_is_free | target_is_free if meaning.is_translated else source_is_free & target_is_free
    return by_letters.followed_by(by_meaning.take(is_new))


def similarities_of(meaning: Meaning, with_encoder: bool) -> Callable[[Submatrix], Vectors]:
    """Return a function from a block to its similarities. It remembers the last, as most pairs have one."""
    last: tuple[Submatrix, Vectors] | None = None

    def similarities(block: Submatrix) -> Vectors:
        nonlocal last
        if last is None or last[0] != block:
            last = block, _similarities(meaning, block, with_encoder)
        return last[1]

    return similarities


def transport_links(
    meaning: Meaning, blocks: list[Submatrix], similarities: Callable[[Submatrix], Vectors]
) -> Cells:
    """Link the sentences that these blocks of one pair cover. Each link's value is its similarity."""
    source = _masses_of(meaning.lengths(0), blocks[0].rows.start, blocks[-1].rows.stop)
    target = _masses_of(meaning.lengths(1), blocks[0].columns.start, blocks[-1].columns.stop)
    order = _Order(expected=source.places, bonus=0.0, ratio=target.masses.sum() / source.masses.sum())
    for _ in range(_ROUNDS):
        scored, bonuses = _candidates(blocks, similarities, source, target, order)
        values = scored.values - bonuses
        shares = _shares_moved(scored, source.masses * order.ratio, target.masses)
        anchors = scored.take(_anchors(scored, shares * (values >= _ANCHOR_SIMILARITY)))
        next_order = _order_of(anchors, source, target)
        # With the same order, another round would give the same links.
        if next_order is None or next_order.equals(order):
            break
        order = next_order
    links = Cells(scored.rows + source.first, scored.columns + target.first, values.clip(0, 1))
    return links.take((shares >= _LEAST_SHARE) & (scored.values >= _LEAST_SCORE))


def _similarities(meaning: Meaning, block: Submatrix, with_encoder: bool) -> Vectors:
    mixed, words = meaning.by_tokens_and_words(block)
    if with_encoder:
        (cosines,) = meaning.encoded([(np.r_[block.rows], np.r_[block.columns])])
        mixed += np.float32(ENCODER_SHARE) * (cosines - mixed)
    similarities = standing_out(mixed)
    if meaning.is_translated:
        return similarities + _TRANSLATED_WORDS_SHARE * words
    return similarities


def _masses_of(lengths: Ints, first: int, end: int) -> _DocumentMasses:
    masses = lengths[first:end].astype(np.float64) + 1
    return _DocumentMasses(first, masses, places=masses.cumsum() - masses / 2)


def _candidates(
    blocks: list[Submatrix],
    similarities: Callable[[Submatrix], Vectors],
    source: _DocumentMasses,
    target: _DocumentMasses,
    order: _Order,
) -> tuple[Cells, Floats]:
    """Return each sentence's best partners by similarity plus bonus, and those bonuses.

    Here sentences are numbered within their documents.
    """
    parts = []
    part_bonuses = []
    for block in blocks:
        rows = np.r_[block.rows] - source.first
        columns = np.r_[block.columns] - target.first
        distances = target.places[columns] - order.expected[rows, None]
        reach = _ORDER_TOKENS + (order.ratio * source.masses[rows, None] + target.masses[columns]) / 2
        bonuses = order.bonus * np.exp(-np.square(distances / reach))
        cells = strongest(similarities(block) + bonuses, rows, columns, _CANDIDATES)
        parts.append(cells)
        part_bonuses.append(bonuses[cells.rows - rows[0], cells.columns - columns[0]])
    if len(blocks) == 1:
        return parts[0], part_bonuses[0]
    cells = Cells.joined(parts)
    # Blocks overlap, so two of them may hold the same cell.
    distinct = cells.distinct()
    return cells.take(distinct), np.concatenate(part_bonuses)[distinct]


def _shares_moved(cells: Cells, row_masses: Floats, column_masses: Floats) -> Floats:
    """Solve the transport, and return what share of the lighter of its two sentences each cell carries."""
    matrix = SparseMatrices(
        row_bounds=np.array([0, len(row_masses)]),
        column_bounds=np.array([0, len(column_masses)]),
        entry_bounds=offsets_of(np.bincount(cells.rows, minlength=len(row_masses))),
        columns=cells.columns.astype(np.uint32),
        values=cells.values,
    )
    problems = Problems(
        similarities=matrix,
        background=0.0,
        row_caps=row_masses,
        column_caps=column_masses,
        masses=np.array([_MOVED_SHARE * min(row_masses.sum(), column_masses.sum())]),
        reg=_REG,
        threshold=-np.inf,
    )
    lighter = np.minimum(row_masses[cells.rows], column_masses[cells.columns])
    return solve(problems, _METHOD).entry_masses / lighter


def _anchors(cells: Cells, shares: Floats) -> Ints:
    """Return the places of the cells that carry most of their sentences, one at most in a row or column."""
    places = np.flatnonzero(shares > _ANCHOR_SHARE)
    places = places[np.argsort(-shares[places], kind="stable")]
    for sentences in (cells.columns, cells.rows):
        _, first_of_each = np.unique(sentences[places], return_index=True)
        places = places[np.sort(first_of_each)]
    return np.sort(places)


def _order_of(anchors: Cells, source: _DocumentMasses, target: _DocumentMasses) -> _Order | None:
    """Predict from the longest chain of anchors that is in order. Return None if it has fewer than two."""
    chain = anchors.take(longest_rising(anchors.columns))
    if len(chain.rows) < 2:
        return None
    ratio = float(np.median(target.masses[chain.columns] / source.masses[chain.rows]))
    source_places = source.places[chain.rows]
    target_places = target.places[chain.columns]
    # Beyond the outer anchors the texts are taken to go on in step.
    source_places = np.r_[source_places[0] - _FAR, source_places, source_places[-1] + _FAR]
    target_places = np.r_[target_places[0] - _FAR * ratio, target_places, target_places[-1] + _FAR * ratio]
    share_in_order = len(chain.rows) / (len(anchors.rows) + 1)
    return _Order(
        expected=np.interp(source.places, source_places, target_places),
        bonus=_ORDER_BONUS * share_in_order**2,
        ratio=ratio,
    )
