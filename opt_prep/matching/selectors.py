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

# Under `sot`, the mass that a sentence of the shorter side may receive.
_SOT_CAP = 3.0
# Under `sot`, the similarity at which moving mass costs nothing.
_SOT_THRESHOLD = 0.8

_PAGERANK_DAMPING = 0.85
_PAGERANK_TOLERANCE = 1e-10
_PAGERANK_ROUNDS = 200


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
    row_caps = np.where(heights < widths, _SOT_CAP, 1.0)
    column_caps = np.where(heights < widths, 1.0, _SOT_CAP)
    masses = np.minimum(heights * row_caps, widths * column_caps)
    return _transport(comparison, settings, row_caps, column_caps, masses, _SOT_THRESHOLD)


def greedy(comparison: Comparison, settings: Settings) -> Scores:
    """Each sentence's best similarity."""
    return Scores(*best_similarities(comparison.similarities))


def pagerank(comparison: Comparison, settings: Settings) -> Scores:
    """PageRank on one graph of both documents' sentences, after Match-Ignition (Pang et al. 2021).

    Edges weigh the paper's plain overlap, within each document and across the two.
    """
    heights, widths = comparison.sentence_counts()
    pairs = np.arange(len(heights))
    pair_of_node = np.concatenate([np.repeat(pairs, heights), np.repeat(pairs, widths)])
    nodes_by_pair = np.argsort(pair_of_node, kind="stable")
    node_bounds = arrays.offsets_of(heights + widths)
    graph = _group_by_word_and_length(comparison.terms)
    ranks = np.zeros(len(pair_of_node))
    scratch = np.empty((4, len(ranks)))
    group_sums = np.empty(len(graph.word_starts))
    _rank_pairs(graph, nodes_by_pair, node_bounds, scratch, group_sums, ranks)
    source_count = heights.sum()
    return Scores(ranks[:source_count], ranks[source_count:])


def lead(comparison: Comparison, settings: Settings) -> Scores:
    """The first sentences: what a model that truncates would read."""
    source, target = comparison.sides
    return Scores(1 / (1 + positions(source.sentences.bounds)), 1 / (1 + positions(target.sentences.bounds)))


def random(comparison: Comparison, settings: Settings) -> Scores:
    """Uniform noise, seeded by the pair's text and `seed`."""
    source_hashes = comparison.sides[0].fingerprints[:, 0]
    target_hashes = comparison.sides[1].fingerprints[:, 0]
    seeds = _scramble(_scramble(source_hashes + np.uint64(settings.seed)) + target_hashes)
    scores = []
    for number, side in enumerate(comparison.sides):
        bounds = side.sentences.bounds
        counters = (2 * positions(bounds) + number).astype(np.uint64)
        noise = _scramble(np.repeat(seeds, np.diff(bounds)) + counters)
        # The top 53 bits make a number from 0 to 1.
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
    """Return the `background` and `reg` under which the solver sees the stored similarities."""
    preset = preset_for(settings)
    if comparison.is_dense:
        return -math.inf, preset.reg
    return -preset.unmatched_cost / preset.gain, preset.reg / preset.gain


def _uniform(comparison: Comparison, settings: Settings, mass: float) -> Scores:
    """Transport `mass` between two sides that each have a mass of 1, shared equally by their sentences."""
    heights, widths = comparison.sentence_counts()
    row_caps = 1 / np.maximum(heights, 1)
    column_caps = 1 / np.maximum(widths, 1)
    return _transport(comparison, settings, row_caps, column_caps, np.full(len(row_caps), mass))


def _transport(
    comparison: Comparison,
    settings: Settings,
    row_caps: Floats,
    column_caps: Floats,
    masses: Floats,
    threshold: float = -math.inf,
) -> Scores:
    """Score sentences by the plan of a transport. The caps and masses have one number for each pair."""
    preset = preset_for(settings)
    matrices = comparison.similarities
    heights, widths = comparison.sentence_counts()
    background, reg = plan_scale(comparison, settings)
    problems = Problems(
        similarities=matrices,
        background=background,
        row_caps=np.repeat(row_caps, heights),
        column_caps=np.repeat(column_caps, widths),
        masses=masses,
        reg=reg,
        threshold=threshold,
    )
    plans = solve(problems, Method(preset.dykstra, preset.iters, TOLERANCE))
    if preset.weigh_by_similarity:
        return Scores(*weighted_sums(matrices, plans.entry_masses), plans)
    return Scores(plans.row_masses, plans.column_masses, plans)


def _scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 generator's output function."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


class _Graph(NamedTuple):
    """The graph of `pagerank`. Its nodes are the batch's source sentences and then its target sentences.

    An edge weighs `shared / max(ln a + ln b, 1)` for sentences of a and b distinct words. So a word passes
    on the same share from all sentences of one length that hold it. Those sentences are a group, and summing
    by groups needs no stored edge.
    """

    # Node n is in the groups `groups[group_bounds[n]:group_bounds[n + 1]]`, one for each of its words.
    group_bounds: Ints
    groups: Ints
    # For each group: the range of the groups that have its word, and the logarithm of its length.
    word_starts: Ints
    word_ends: Ints
    log_lengths: Floats


def _group_by_word_and_length(terms: Terms) -> _Graph:
    sides = terms.source, terms.target
    lengths = np.concatenate([np.diff(side.term_bounds) for side in sides])
    words = np.concatenate([side.terms[: side.term_bounds[-1]] for side in sides], dtype=np.int64)
    # One number holds both the word and the length of its sentence.
    base = lengths.max(initial=0) + 1
    keys, groups = np.unique(words * base + np.repeat(lengths, lengths), return_inverse=True)
    group_words, group_lengths = np.divmod(keys, base)
    return _Graph(
        group_bounds=arrays.offsets_of(lengths),
        groups=groups,
        word_starts=np.searchsorted(group_words, group_words, "left"),
        word_ends=np.searchsorted(group_words, group_words, "right"),
        log_lengths=np.log(group_lengths),
    )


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
        for own_group in graph.groups[graph.group_bounds[node] : graph.group_bounds[node + 1]]:
            for group in range(graph.word_starts[own_group], graph.word_ends[own_group]):
                others = sums[group] - sent[index] if group == own_group else sums[group]
                total += others / max(graph.log_lengths[own_group] + graph.log_lengths[group], 1.0)
        received[index] = total


@step
def _iterate(graph: _Graph, nodes: Ints, scratch: Floats, sums: Floats) -> None:
    """Run the power iteration for one pair, and leave its ranks in the first row of `scratch`."""
    count = len(nodes)
    ranks = scratch[0][:count]
    degrees = scratch[1][:count]
    sent = scratch[2][:count]
    received = scratch[3][:count]
    sent[:] = 1.0
    _send(graph, nodes, sent, sums, degrees)
    ranks[:] = 1.0 / count
    for _ in range(_PAGERANK_ROUNDS):
        # The rank of the nodes without edges is shared out among all.
        stranded = 0.0
        change = 0.0
        for node in range(count):
            sent[node] = ranks[node] / degrees[node] if degrees[node] else 0.0
            stranded += 0.0 if degrees[node] else ranks[node]
        _send(graph, nodes, sent, sums, received)
        for node in range(count):
            rank = (
                1.0 - _PAGERANK_DAMPING + _PAGERANK_DAMPING * stranded
            ) / count + _PAGERANK_DAMPING * received[node]
            change += abs(rank - ranks[node])
            ranks[node] = rank
        if change < _PAGERANK_TOLERANCE:
            return


@kernel
def _rank_pairs(
    graph: _Graph, nodes: Ints, bounds: Ints, scratch: Floats, sums: Floats, ranks: Floats
) -> None:
    for pair in range(len(bounds) - 1):
        pair_nodes = nodes[bounds[pair] : bounds[pair + 1]]
        _iterate(graph, pair_nodes, scratch, sums)
        for index, node in enumerate(pair_nodes):
            ranks[node] = scratch[0][index]
