"""Splits and folds that share no document. Documents are the nodes of a graph, and pairs its edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Flags, Floats, Ints

_EDGES_AT_ONCE, _DEALT_AT_ONCE = 1 << 18, 1 << 15
# A cut is sought from so many nodes: the most for a small graph, and the fewest for a large one.
_FEWEST_STARTS, _MOST_STARTS, _EDGES_OF_ALL_STARTS = 3, 64, 1 << 20
# Steps of a random walk in each round. Long walks find a region, and short ones tidy its border.
_WALKS = 8, 8, 6, 6, 4, 4, 3, 3, 2, 2, 2, 1, 1, 1


def components(count: int, sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """For each node, the lowest one that a chain of edges links it to."""
    roots, has_joined = np.arange(count, dtype=sources.dtype), True
    while has_joined:
        earlier, has_joined = roots.copy(), False
        for start in range(0, len(sources), _EDGES_AT_ONCE):
            ends = [earlier[each[start : start + _EDGES_AT_ONCE]] for each in (sources, targets)]
            has_joined |= bool((ends[0] != ends[1]).any())
            np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while ((earlier := roots[roots]) != roots).any():
            roots = earlier
    return roots


def deal(sizes: NDArray[Any], shares: Sequence[float]) -> NDArray[np.int8]:
    """Each group's part. The groups go, largest first, to the part that lacks most of its share."""
    wanted = np.where(np.array(shares) > 0, np.divide(shares, sum(shares)) * sizes.sum(), -np.inf)
    parts, filled = np.empty(len(sizes), np.int8), np.zeros(len(shares), np.int64)
    for size in np.unique(sizes)[::-1].tolist():
        alike = np.flatnonzero(sizes == size)
        for start in range(0, len(alike), _DEALT_AT_ONCE):
            dealt = alike[start : start + _DEALT_AT_ONCE]
            # How full each part would be before each of its turns. The lowest turns are those taken.
            turns = filled[:, None] + size * np.arange(len(dealt)) - wanted[:, None]
            parts[dealt] = np.argsort(turns, axis=None, kind="stable")[: len(dealt)] // len(dealt)
            filled += size * np.bincount(parts[dealt], minlength=len(shares))
    return parts


def split_graph(count: int, sources: Ints, targets: Ints, shares: Sequence[float], seed: int) -> Ints:
    """Each node's split. A pair whose nodes are in two splits must be dropped, which only a cut causes.

    Groups of linked documents stay whole, unless one is larger than the largest split.
    """
    rng, roots = np.random.default_rng(seed), components(count, sources, targets)
    sizes, splits = np.bincount(roots[sources], minlength=count), np.zeros(count, np.int64)
    wanted, groups = np.divide(shares, sum(shares)) * len(sources), rng.permutation(np.flatnonzero(sizes))
    splits[groups] = deal(sizes[groups], shares)
    if sizes.max() <= max(wanted.max(), 1):
        _fill_empty(splits, groups[np.argsort(sizes[groups], kind="stable")], np.flatnonzero(wanted))
        return splits[roots]
    splits, inside = splits[roots], roots[sources] == sizes.argmax()
    room = np.maximum(wanted - np.bincount(splits[sources[~inside]], minlength=len(wanted)), 0)
    nodes, ends = np.unique([sources[inside], targets[inside]], return_inverse=True)
    splits[nodes] = _cut(len(nodes), ends.reshape(2, -1), room, rng)
    return splits


def _fill_empty(splits: Ints, smallest_first: Ints, wanted: Ints) -> None:
    """A split that got no group takes the smallest that another can spare."""
    for empty in np.setdiff1d(wanted, splits[smallest_first]):
        owners = splits[smallest_first]
        splits[smallest_first[np.bincount(owners)[owners] > 1][:1]] = empty


def _cut(count: int, ends: Ints, room: Floats, rng: np.random.Generator) -> Ints:
    """The smaller splits are carved out of the graph one by one, and the largest keeps the rest."""
    order = np.argsort(room, kind="stable")
    splits = np.full(count, order[-1])
    for place, split in enumerate(order[:-1]):
        if room[split] and ends.size:
            region = _region(count, ends, room[split] / room[order[place:]].sum(), rng)
            splits[region], ends = split, ends[:, ~region[ends].any(axis=0)]
    return splits


def _region(count: int, ends: Ints, share: float, rng: np.random.Generator) -> Flags:
    """Nodes that hold about `share` of the edges that are kept, with few edges to the other nodes.

    A region begins as the surroundings of one node. In each round it becomes the nodes from which a
    short random walk most likely ends inside it (threshold dynamics; Merriman, Bence and Osher 1994).
    """
    from scipy.sparse import csgraph, csr_array

    # Older releases of SciPy search only graphs with 32-bit indices.
    both_ways = tuple(each.ravel().astype(np.int32) for each in (ends, ends[::-1]))
    graph = csr_array((np.ones(ends.size, np.float32), both_ways), (count,) * 2)
    degrees, nodes = np.maximum(graph.sum(axis=1), 1), np.unique(ends)
    starts = np.clip(_EDGES_OF_ALL_STARTS // ends.shape[1], _FEWEST_STARTS, _MOST_STARTS)
    best, least_loss = np.zeros(count, np.bool_), np.inf
    for start in rng.permutation(nodes)[:starts]:
        distances = csgraph.dijkstra(graph, indices=start, unweighted=True)
        order = nodes[np.argsort(distances[nodes], kind="stable")]
        for steps in (*_WALKS, 0):
            region, loss = _first_nodes(count, ends, order, share)
            if loss < least_loss:
                best, least_loss = region, loss
            chances = region.astype(np.float32)
            for _ in range(steps):
                chances = (chances + 2 * graph @ chances / degrees) / 3
            order = order[np.argsort(-chances[order], kind="stable")]
    return best


def _first_nodes(count: int, ends: Ints, order: Ints, share: float) -> tuple[Flags, float]:
    """The beginning of `order` that comes nearest to its share, with an edge inside it and one outside.

    Its loss is the edges that it cuts, and twice those by which it misses the share.
    """
    places = np.full(count, len(order))
    places[order] = np.arange(len(order))
    first, second = places[ends]
    inside = np.bincount(np.maximum(first, second), minlength=len(order)).cumsum()
    outside = len(first) - np.bincount(np.minimum(first, second), minlength=len(order)).cumsum()
    misses = np.where((inside > 0) & (outside > 0), np.abs(inside - share * (inside + outside)), np.inf)
    last = misses.argmin()
    return places <= last, len(first) - inside[last] - outside[last] + 2 * misses[last]
