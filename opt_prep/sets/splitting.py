"""Splits that share no document. The documents are the nodes of a graph, and the pairs its edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.arrays import Floats, Ints, offsets_of

# A cut costs the small splits most, so their shares are corrected a few times.
_CORRECTIONS = 4
_EDGES_AT_ONCE = 1 << 18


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


def split_graph(count: int, sources: Ints, targets: Ints, shares: Sequence[float], seed: int) -> Ints:
    """Each node's split. A pair whose nodes are in two splits must be dropped, which only a cut causes.

    Groups of linked documents stay whole, unless one is larger than the largest split.
    """
    roots, wanted = components(count, sources, targets), np.array(shares) / sum(shares) * len(sources)
    sizes, splits = np.bincount(roots[sources], minlength=count), np.zeros(count, np.int64)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    must_cut = np.count_nonzero(shares) > 1 and sizes[order[0]] > max(wanted.max(), 1)
    room = wanted.copy()
    for left, root in zip(range(len(order) - must_cut, 0, -1), order[int(must_cut) :].tolist(), strict=True):
        empty = np.flatnonzero((room == wanted) & (wanted > 0))
        splits[root] = chosen = empty[0] if len(empty) >= left and not must_cut else room.argmax()
        room[chosen] -= sizes[root]
    splits = splits[roots]
    if must_cut:
        nodes, edges = np.flatnonzero(roots == order[0]), roots[sources] == order[0]
        ends = np.searchsorted(nodes, [sources[edges], targets[edges]])
        splits[nodes] = _cut(len(nodes), ends, np.maximum(room, 0), seed)
    return splits


def _cut(count: int, ends: Ints, room: Floats, seed: int) -> Ints:
    """With METIS. A node weighs as much as it has pairs."""
    import pymetis

    parts = np.flatnonzero(room > 0)
    if len(parts) < 2 or count < 2 * len(parts):
        return np.full(count, room.argmax())
    both = np.concatenate([ends, ends[::-1]], axis=1)
    links, weights = np.unique(both[:, both[0] != both[1]], axis=1, return_counts=True)
    graph = pymetis.CSRAdjacency(offsets_of(np.bincount(links[0], minlength=count)), links[1])
    wanted = shares = room[parts] / room.sum()
    tried = []
    for _ in range(_CORRECTIONS):
        found = np.asarray(
            pymetis.part_graph(
                len(parts),
                graph,
                vweights=np.bincount(both[0], minlength=count),
                eweights=weights,
                tpwgts=_summing_to_one(shares),
                recursive=True,
                options=pymetis.Options(seed=seed % 2**31, ncuts=4),
            ).vertex_part
        )
        kept = np.bincount(found[ends[0]], found[ends[0]] == found[ends[1]], len(parts))
        got = (kept + 1) / (kept + 1).sum()
        tried.append((np.abs(np.log(got / wanted)).max(), found))
        shares = shares * np.sqrt(wanted / got)
    return parts[min(tried, key=lambda each: each[0])[1]]


def _summing_to_one(shares: Floats) -> list[float]:
    """Exactly, as PyMetis demands, and with none at 0."""
    steps = np.maximum(np.floor(shares / shares.sum() * 2**16), 1)
    steps[steps.argmax()] += 2**16 - steps.sum()
    return (steps / 2**16).tolist()
