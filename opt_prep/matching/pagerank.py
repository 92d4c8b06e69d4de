"""PageRank on one graph of both documents' sentences, after Match-Ignition (Pang et al. 2021).

An edge weighs `shared / max(ln a + ln b, 1)` for sentences of a and b distinct words. So a word passes on the
same share from all sentences of one length that hold it. Summing by such groups needs no stored edge.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.settings import Settings
from opt_prep.jit.decorators import kernel, step
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.similarity.terms import Terms

_DAMPING = 0.85
_TOLERANCE = 1e-10
_MOST_ROUNDS = 200


class _Graph(NamedTuple):
    """The nodes are the batch's source sentences and then its target sentences."""

    # Node n is in the groups `groups[group_bounds[n]:group_bounds[n + 1]]`, one for each of its words.
    group_bounds: Ints
    groups: Ints
    # For each group: the range of the groups that have its word, and the logarithm of its length.
    firsts: Ints
    ends: Ints
    log_lengths: Floats


def pagerank(comparison: Comparison, settings: Settings) -> Scores:
    """Edges weigh the paper's plain overlap, within each document and across the two."""
    heights, widths = comparison.sentence_counts()
    pair_of_node = np.concatenate([np.repeat(np.arange(len(heights)), each) for each in (heights, widths)])
    graph, ranks = _group_by_word_and_length(comparison.terms), np.zeros(len(pair_of_node))
    nodes, bounds = np.argsort(pair_of_node, kind="stable"), arrays.offsets_of(heights + widths)
    _rank_pairs(graph, nodes, bounds, np.empty((4, len(nodes))), np.empty(len(graph.firsts)), ranks)
    return Scores(ranks[: heights.sum()], ranks[heights.sum() :])


def _group_by_word_and_length(terms: Terms) -> _Graph:
    sides = terms.source, terms.target
    lengths = np.concatenate([np.diff(side.term_bounds) for side in sides])
    words = np.concatenate([side.terms[: side.term_bounds[-1]] for side in sides], dtype=np.int64)
    base = lengths.max(initial=0) + 1
    keys, groups = np.unique(words * base + np.repeat(lengths, lengths), return_inverse=True)
    word, length = np.divmod(keys, base)
    firsts, ends = (np.searchsorted(word, word, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return _Graph(arrays.offsets_of(lengths), groups, firsts, ends, np.log(length))


@step
def _sum_groups(graph: _Graph, nodes: Ints, sent: Floats, sums: Floats) -> None:
    for node in nodes:
        for group in graph.groups[graph.group_bounds[node] : graph.group_bounds[node + 1]]:
            sums[group] = 0.0
    for index, node in enumerate(nodes):
        for group in graph.groups[graph.group_bounds[node] : graph.group_bounds[node + 1]]:
            sums[group] += sent[index]


@step
def _send(graph: _Graph, nodes: Ints, sent: Floats, sums: Floats, received: Floats) -> None:
    """Pass rank along all edges of one pair. A sentence has no edge to itself."""
    _sum_groups(graph, nodes, sent, sums)
    for index, node in enumerate(nodes):
        total = 0.0
        for own in graph.groups[graph.group_bounds[node] : graph.group_bounds[node + 1]]:
            for group in range(graph.firsts[own], graph.ends[own]):
                others = sums[group] - sent[index] if group == own else sums[group]
                total += others / max(graph.log_lengths[own] + graph.log_lengths[group], 1.0)
        received[index] = total


@step
def _iterate(graph: _Graph, nodes: Ints, scratch: Floats, sums: Floats) -> None:
    """Leaves the ranks in the first row of `scratch`."""
    count = len(nodes)
    ranks, degrees = scratch[0][:count], scratch[1][:count]
    sent, received = scratch[2][:count], scratch[3][:count]
    sent[:] = 1.0
    _send(graph, nodes, sent, sums, degrees)
    ranks[:] = 1.0 / count
    for _ in range(_MOST_ROUNDS):
        stranded = change = 0.0
        for node in range(count):
            sent[node] = ranks[node] / degrees[node] if degrees[node] else 0.0
            stranded += 0.0 if degrees[node] else ranks[node]
        _send(graph, nodes, sent, sums, received)
        for node in range(count):
            rank = (1.0 - _DAMPING + _DAMPING * stranded) / count + _DAMPING * received[node]
            change += abs(rank - ranks[node])
            ranks[node] = rank
        if change < _TOLERANCE:
            return


@kernel
def _rank_pairs(
    graph: _Graph, nodes: Ints, bounds: Ints, scratch: Floats, sums: Floats, ranks: Floats
) -> None:
    for pair in range(len(bounds) - 1):
        own = nodes[bounds[pair] : bounds[pair + 1]]
        _iterate(graph, own, scratch, sums)
        for index, node in enumerate(own):
            ranks[node] = scratch[0][index]
