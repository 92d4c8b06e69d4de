"""Splits and folds that share no document. Documents are the nodes of a graph, and pairs its edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Flags, Floats, Ints

_EDGES_AT_ONCE = 1 << 18
_DEALT_AT_ONCE = 1 << 15
# A cut is sought from several starting nodes: the most for a small graph, and the fewest for a large one.
_FEWEST_STARTS = 3
_MOST_STARTS = 64
_EDGES_OF_ALL_STARTS = 1 << 20
# The steps of the random walk in each round. Long walks find a region, and short ones tidy its border.
_WALK_STEPS = (8, 8, 6, 6, 4, 4, 3, 3, 2, 2, 2, 1, 1, 1)
# An edge by which a region misses its share costs as much as so many edges that are cut.
_MISS_WEIGHT = 2


def split_graph(count: int, sources: Ints, targets: Ints, shares: Sequence[float], seed: int) -> Ints:
    """Give each of `count` nodes a split, so that the splits get about their `shares` of the edges.

    Connected nodes stay together, unless their group is larger than the largest split. That group is then
    cut, and the caller must drop the pairs whose nodes are in two splits.
    """
    rng = np.random.default_rng(seed)
    # A group goes by its root, and its size is its number of edges.
    roots = components(count, sources, targets)
    sizes = np.bincount(roots[sources], minlength=count)
    groups = rng.permutation(np.flatnonzero(sizes))
    split_of_group = np.zeros(count, np.int64)
    split_of_group[groups] = deal(sizes[groups], shares)
    wanted = np.divide(shares, sum(shares)) * len(sources)
    if sizes.max() <= max(wanted.max(), 1):
        smallest_first = groups[np.argsort(sizes[groups], kind="stable")]
        _fill_empty_splits(split_of_group, smallest_first, np.flatnonzero(wanted))
        return split_of_group[roots]

    splits = split_of_group[roots]
    in_largest = roots[sources] == sizes.argmax()
    filled_by_others = np.bincount(splits[sources[~in_largest]], minlength=len(wanted))
    room = np.maximum(wanted - filled_by_others, 0)
    nodes, edges = np.unique([sources[in_largest], targets[in_largest]], return_inverse=True)
    splits[nodes] = _cut(len(nodes), edges.reshape(2, -1), room, rng)
    return splits


def components(count: int, sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """For each node, its root: the lowest node that a chain of edges connects it to."""
    roots = np.arange(count, dtype=sources.dtype)
    has_joined = True
    while has_joined:
        has_joined = False
        earlier = roots.copy()
        for start in range(0, len(sources), _EDGES_AT_ONCE):
            source_roots = earlier[sources[start : start + _EDGES_AT_ONCE]]
            target_roots = earlier[targets[start : start + _EDGES_AT_ONCE]]
            has_joined |= bool((source_roots != target_roots).any())
            # The higher root of each edge now points to the lower one.
            np.minimum.at(
                roots, np.maximum(source_roots, target_roots), np.minimum(source_roots, target_roots)
            )
        del earlier
        # Follow the pointers until each node points to a root.
        while not np.array_equal(roots[roots], roots):
            roots = roots[roots]
    return roots


def deal(sizes: NDArray[Any], shares: Sequence[float]) -> NDArray[np.int8]:
    """Give each group a part. The groups go, largest first, to the part that lacks most of its share."""
    wanted = np.where(np.array(shares) > 0, np.divide(shares, sum(shares)) * sizes.sum(), -np.inf)
    parts = np.empty(len(sizes), np.int8)
    filled = np.zeros(len(shares), np.int64)
    for size in np.unique(sizes)[::-1].tolist():
        of_this_size = np.flatnonzero(sizes == size)
        for start in range(0, len(of_this_size), _DEALT_AT_ONCE):
            dealt = of_this_size[start : start + _DEALT_AT_ONCE]
            # How far over its share each part would be before each of its turns. The lowest turns are taken.
            surplus = filled[:, None] + size * np.arange(len(dealt)) - wanted[:, None]
            turns_taken = np.argsort(surplus, axis=None, kind="stable")[: len(dealt)]
            parts[dealt] = turns_taken // len(dealt)
            filled += size * np.bincount(parts[dealt], minlength=len(shares))
    return parts


def _fill_empty_splits(split_of_group: Ints, smallest_first: Ints, wanted_splits: Ints) -> None:
    """A split that got no group takes the smallest that another can spare."""
    for empty in np.setdiff1d(wanted_splits, split_of_group[smallest_first]):
        splits = split_of_group[smallest_first]
        spare = smallest_first[np.bincount(splits)[splits] > 1]
        if len(spare):
            split_of_group[spare[0]] = empty


def _cut(count: int, edges: Ints, room: Floats, rng: np.random.Generator) -> Ints:
    """Give each node a split. The smaller splits are carved out one by one, and the largest keeps the rest.

    `edges` has the shape (2, edges), and `room` says how many edges each split still wants.
    """
    smallest_first = np.argsort(room, kind="stable")
    splits = np.full(count, smallest_first[-1])
    for place, split in enumerate(smallest_first[:-1]):
        if room[split] and edges.size:
            share = room[split] / room[smallest_first[place:]].sum()
            region = _region(count, edges, share, rng)
            splits[region] = split
            edges = edges[:, ~region[edges].any(axis=0)]
    return splits


def _region(count: int, edges: Ints, share: float, rng: np.random.Generator) -> Flags:
    """Find nodes that hold about `share` of the edges that are kept, with few edges to the other nodes.

    A region begins as the surroundings of one node. In each round it becomes the nodes from which a
    short random walk most likely ends inside it (threshold dynamics; Merriman, Bence and Osher 1994).
    """
    from scipy.sparse import csgraph, csr_array

    # Each edge goes both ways. Older releases of SciPy search only graphs with 32-bit indices.
    rows = edges.ravel().astype(np.int32)
    columns = edges[::-1].ravel().astype(np.int32)
    graph = csr_array((np.ones(edges.size, np.float32), (rows, columns)), (count, count))
    degrees = np.maximum(graph.sum(axis=1), 1)
    nodes = np.unique(edges)
    start_count = np.clip(_EDGES_OF_ALL_STARTS // edges.shape[1], _FEWEST_STARTS, _MOST_STARTS)
    best = np.zeros(count, np.bool_)
    least_loss = np.inf
    for start in rng.permutation(nodes)[:start_count]:
        distances = csgraph.dijkstra(graph, indices=start, unweighted=True)
        order = nodes[np.argsort(distances[nodes], kind="stable")]
        # The last round only judges the order that the last walk left.
        for steps in (*_WALK_STEPS, 0):
            region, loss = _best_prefix(count, edges, order, share)
            if loss < least_loss:
                best = region
                least_loss = loss
            chances = region.astype(np.float32)
            for _ in range(steps):
                # The walk stays where it is one time in three.
                chances = (chances + 2 * graph @ chances / degrees) / 3
            order = order[np.argsort(-chances[order], kind="stable")]
    return best


def _best_prefix(count: int, edges: Ints, order: Ints, share: float) -> tuple[Flags, float]:
    """The beginning of `order` that comes nearest to its share, with an edge inside it and one outside.

    It comes with its loss, which counts the edges that it cuts and those by which it misses the share.
    """
    places = np.full(count, len(order))
    places[order] = np.arange(len(order))
    first_ends, second_ends = places[edges]
    edge_count = len(first_ends)
    # For each length of the prefix: the edges with both ends inside it, and with both outside.
    inside = np.bincount(np.maximum(first_ends, second_ends), minlength=len(order)).cumsum()
    outside = edge_count - np.bincount(np.minimum(first_ends, second_ends), minlength=len(order)).cumsum()
    misses = np.where((inside > 0) & (outside > 0), np.abs(inside - share * (inside + outside)), np.inf)
    last = misses.argmin()
    cut = edge_count - inside[last] - outside[last]
    return places <= last, cut + _MISS_WEIGHT * misses[last]
