"""PageRank on one graph of both documents' sentences, after Match-Ignition (Pang et al. 2021)."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.settings import Settings
from opt_prep.core.sparse import SparseMatrices
from opt_prep.costs.links import find_links
from opt_prep.costs.overlap import plain_overlap
from opt_prep.jit.decorators import kernel, step
from opt_prep.selection.budget import links_needed
from opt_prep.selection.comparison import Comparison, Scores

_DAMPING = 0.85
_TOLERANCE = 1e-10
_MOST_ROUNDS = 200


class _Graph(NamedTuple):
    within_source: SparseMatrices
    across: SparseMatrices
    within_target: SparseMatrices


def pagerank(comparison: Comparison, settings: Settings) -> Scores:
    """Edges weigh the paper's plain overlap, within each document and across the two."""
    terms = comparison.terms
    parts = [(terms.source, terms.source), (terms.source, terms.target), (terms.target, terms.target)]
    overlaps = (plain_overlap(terms, *part) for part in parts)
    graph = _Graph(*(find_links(overlap, links_needed(overlap, settings.max_links)) for overlap in overlaps))
    source, target = np.zeros(graph.across.row_bounds[-1]), np.zeros(graph.across.column_bounds[-1])
    scratch = np.empty((4, int(sum(comparison.sentence_counts()).max())))  # type: ignore[union-attr]
    _rank_pairs(graph, scratch, source, target)
    return Scores(source, target)


@step
def _send_along(
    matrices: SparseMatrices, pair: int, first_row: int, first_column: int, sent: Floats, received: Floats
) -> None:
    """Pass rank both ways along one block's edges. A document's own block repeats each, and has loops."""
    for row in range(matrices.row_bounds[pair], matrices.row_bounds[pair + 1]):
        node = first_row + row - matrices.row_bounds[pair]
        for link in range(matrices.link_bounds[row], matrices.link_bounds[row + 1]):
            other = first_column + matrices.columns[link]
            if other > node:
                received[node] += matrices.values[link] * sent[other]
                received[other] += matrices.values[link] * sent[node]


@step
def _send(graph: _Graph, pair: int, height: int, sent: Floats, received: Floats) -> None:
    received[:] = 0.0
    _send_along(graph.within_source, pair, 0, 0, sent, received)
    _send_along(graph.across, pair, 0, height, sent, received)
    _send_along(graph.within_target, pair, height, height, sent, received)


@step
def _iterate(graph: _Graph, pair: int, height: int, ranks: Floats, scratch: Floats) -> None:
    count = len(ranks)
    degrees, sent, received = scratch[1][:count], scratch[2][:count], scratch[3][:count]
    sent[:] = 1.0
    _send(graph, pair, height, sent, degrees)
    ranks[:] = 1.0 / count
    for _ in range(_MOST_ROUNDS):
        stranded = change = 0.0
        for node in range(count):
            sent[node] = ranks[node] / degrees[node] if degrees[node] else 0.0
            stranded += 0.0 if degrees[node] else ranks[node]
        _send(graph, pair, height, sent, received)
        for node in range(count):
            rank = (1.0 - _DAMPING + _DAMPING * stranded) / count + _DAMPING * received[node]
            change += abs(rank - ranks[node])
            ranks[node] = rank
        if change < _TOLERANCE:
            return


@kernel
def _rank_pairs(graph: _Graph, scratch: Floats, source: Floats, target: Floats) -> None:
    rows, columns = graph.across.row_bounds, graph.across.column_bounds
    for pair in range(len(rows) - 1):
        height, width = rows[pair + 1] - rows[pair], columns[pair + 1] - columns[pair]
        ranks = scratch[0][: height + width]
        _iterate(graph, pair, height, ranks, scratch)
        for node in range(height):
            source[rows[pair] + node] = ranks[node]
        for node in range(width):
            target[columns[pair] + node] = ranks[height + node]
