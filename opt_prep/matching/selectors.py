"""The ways to score sentences. Each is a function from a comparison and the settings to scores."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Floats, Ints
from opt_prep.base.kernels import kernel, step
from opt_prep.base.settings import Settings
from opt_prep.matching.comparison import Comparison, Scores, best_similarities, positions, weighted_sums
from opt_prep.matching.presets import preset_for
from opt_prep.matching.terms import Terms
from opt_prep.matching.transport import TOLERANCE, Method, Problems, solve

# PageRank on one graph of both documents' sentences, after Match-Ignition (Pang et al. 2021).
#
# An edge weighs `shared / max(ln a + ln b, 1)` for sentences of a and b distinct words. So a word passes on
# the
# same share from all sentences of one length that hold it. Summing by such groups needs no stored edge.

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


# Under `sot`: what a sentence of the shorter side may receive, and the similarity at which a link is free.
_SOT_CAP = 3.0
_SOT_THRESHOLD = 0.8


def partial(comparison: Comparison, settings: Settings) -> Scores:
    """Optimal partial transport (Yu et al. 2022)."""
    if preset_for(settings).uniform_masses:
        return _uniform(comparison, settings, settings.eps)
    heights, widths = comparison.sentence_counts()
    ones = np.ones(len(heights))
    return _transport(comparison, settings, ones, ones, settings.eps * np.minimum(heights, widths))


def full(comparison: Comparison, settings: Settings) -> Scores:
    """Full transport between uniform masses (Kusner et al. 2015)."""
    return _uniform(comparison, settings, 1.0)


def sparse(comparison: Comparison, settings: Settings) -> Scores:
    """The relaxed one-to-k assignment of Swanson et al. (2020). What is not worth moving stays put."""
    heights, widths = comparison.sentence_counts()
    row_caps, column_caps = (
        np.where(heights < widths, _SOT_CAP, 1.0),
        np.where(heights < widths, 1.0, _SOT_CAP),
    )
    masses = np.minimum(heights * row_caps, widths * column_caps)
    return _transport(comparison, settings, row_caps, column_caps, masses, _SOT_THRESHOLD)


def greedy(comparison: Comparison, settings: Settings) -> Scores:
    """Each sentence's best similarity."""
    return Scores(*best_similarities(comparison.similarities))


def lead(comparison: Comparison, settings: Settings) -> Scores:
    """The first sentences: what a model that truncates would read."""
    source, target = (1 / (1 + positions(side.sentences.bounds)) for side in comparison.sides)
    return Scores(source, target)


def random(comparison: Comparison, settings: Settings) -> Scores:
    """Uniform noise, seeded by the pair's text and `seed`."""
    source_hashes, target_hashes = (side.fingerprints for side in comparison.sides)
    seeds = _scramble(_scramble(source_hashes[:, 0] + np.uint64(settings.seed)) + target_hashes[:, 0])
    scores = []
    for number, side in enumerate(comparison.sides):
        bounds = side.sentences.bounds
        noise = _scramble(
            np.repeat(seeds, np.diff(bounds)) + (2 * positions(bounds) + number).astype(np.uint64)
        )
        scores.append((noise >> np.uint64(11)) / 2.0**53)
    return Scores(scores[0], scores[1])


SELECTORS: dict[str, Callable[[Comparison, Settings], Scores]] = {
    "opt": partial,
    "greedy": greedy,
    "ot": full,
    "sot": sparse,
    "pagerank": pagerank,
    "lead": lead,
    "random": random,
}
# These must not depend on the words, not even to pass over repeats.
BLIND_SELECTORS = {"lead", "random"}


def plan_scale(comparison: Comparison, settings: Settings) -> tuple[float, float]:
    """The `background` and `reg` under which the solver sees the stored similarities."""
    preset = preset_for(settings)
    if comparison.is_dense:
        return -math.inf, preset.reg
    return -preset.unmatched_cost / preset.gain, preset.reg / preset.gain


def _uniform(comparison: Comparison, settings: Settings, mass: float) -> Scores:
    row_caps, column_caps = (1 / np.maximum(counts, 1) for counts in comparison.sentence_counts())
    return _transport(comparison, settings, row_caps, column_caps, np.full(len(row_caps), mass))


def _transport(
    comparison: Comparison,
    settings: Settings,
    row_caps: Floats,
    column_caps: Floats,
    masses: Floats,
    threshold: float = -math.inf,
) -> Scores:
    """Caps and masses are given by pair."""
    preset, matrices = preset_for(settings), comparison.similarities
    heights, widths = comparison.sentence_counts()
    background, reg = plan_scale(comparison, settings)
    caps = np.repeat(row_caps, heights), np.repeat(column_caps, widths)
    problems = Problems(matrices, background, *caps, masses, reg, threshold)
    plans = solve(problems, Method(preset.dykstra, preset.iters, TOLERANCE))
    if preset.weigh_by_similarity:
        return Scores(*weighted_sums(matrices, plans.link_masses), plans)
    return Scores(plans.row_masses, plans.column_masses, plans)


def _scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 generator's output function."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
