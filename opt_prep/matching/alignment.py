"""Compiled pairing of the selected sentences."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.core.sparse import SparseMatrices
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.matching.ranking import Choice

MOST_ALIGNMENTS = 20


class Alignments(NamedTuple):
    """Pair p has the entries `bounds[p]:bounds[p + 1]`: a row of its matrix, and a link of the batch."""

    rows: Ints
    links: Ints
    bounds: Ints


def align(matrices: SparseMatrices, link_masses: Floats | None, rows: Choice, columns: Choice) -> Alignments:
    """Take links between chosen sentences by falling T * S (S without a plan), each sentence once."""
    room = len(rows.sentences)
    found = Alignments(
        np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(len(rows.bounds), np.int64)
    )
    free_columns = np.zeros(matrices.column_bounds[-1], np.bool_)
    free_columns[columns.sentences] = True
    masses = matrices.values if link_masses is None else link_masses
    _align_pairs(matrices, masses, rows, np.empty(room, np.int64), free_columns, found)
    return Alignments(found.rows[: found.bounds[-1]], found.links[: found.bounds[-1]], found.bounds)


@inlined
def _best_link(matrices: SparseMatrices, masses: Floats, row: int, free_columns: Flags) -> int:
    """A row's strongest link to a free column; -1 when it has none."""
    best, strength = -1, -1.0
    for link in range(matrices.link_bounds[row], matrices.link_bounds[row + 1]):
        value = matrices.values[link]
        if free_columns[matrices.columns[link]] and value > 0.0 and masses[link] * value > strength:
            best, strength = link, masses[link] * value
    return best


@inlined
def _strongest_offer(
    matrices: SparseMatrices, masses: Floats, rows: Ints, offers: Ints, free_columns: Flags
) -> int:
    """Which row has the strongest link; -1 when none has. Renews offers for columns that have been taken."""
    best, strength = -1, -1.0
    for index in range(len(rows)):
        if offers[index] >= 0 and not free_columns[matrices.columns[offers[index]]]:
            offers[index] = _best_link(matrices, masses, rows[index], free_columns)
        link = offers[index]
        if link >= 0 and masses[link] * matrices.values[link] > strength:
            best, strength = index, masses[link] * matrices.values[link]
    return best


@kernel
def _align_pairs(
    matrices: SparseMatrices,
    masses: Floats,
    choice: Choice,
    all_offers: Ints,
    free_columns: Flags,
    found: Alignments,
) -> None:
    count = 0
    for pair in range(len(choice.bounds) - 1):
        rows = choice.sentences[choice.bounds[pair] : choice.bounds[pair + 1]]
        offers, free = all_offers[: len(rows)], free_columns[matrices.column_bounds[pair] :]
        for index in range(len(rows)):
            offers[index] = _best_link(matrices, masses, rows[index], free)
        for _ in range(MOST_ALIGNMENTS):
            index = _strongest_offer(matrices, masses, rows, offers, free)
            if index < 0:
                break
            found.rows[count], found.links[count] = rows[index] - matrices.row_bounds[pair], offers[index]
            free[matrices.columns[offers[index]]] = False
            offers[index] = -1
            count += 1
        found.bounds[pair + 1] = count
