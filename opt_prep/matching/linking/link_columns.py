"""A scanned batch's links, as a column of its rows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays, schema
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.jit.decorators import kernel, step
from opt_prep.matching.linking.order import MOST_FACTOR, no_prior, order_prior
from opt_prep.matching.linking.partners import Partners, best_partners
from opt_prep.similarity.interface import Sides
from opt_prep.similarity.inverted_index import Overlap
from opt_prep.similarity.overlap import SharedTerms

if TYPE_CHECKING:
    from opt_prep.similarity.meaning import Meaning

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
    from opt_prep.matching.linking.by_meaning import links_by_meaning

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
