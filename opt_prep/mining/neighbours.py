"""Candidates by meaning: each window's nearest neighbours, and how far they stand out from the next ones."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.arrays import Floats, Ints
from opt_prep.execution.stages import Stage
from opt_prep.mining.search import Search
from opt_prep.mining.windows import as_bytes, has_neighbours, language_means, neighbours_file, read_windows
from opt_prep.similarity.vector_cache import Vectors

# The later document of a pair is its source. Its score is the cosine of its two nearest windows.
NEIGHBOUR = np.dtype([("source", "<i8"), ("target", "<i8"), ("score", "<f8"), ("margin", "<f8")])
# So many neighbours of a window may be candidates, of so many that are looked up.
_CANDIDATES_A_WINDOW = 6
_NEIGHBOURS = 12
# A window's background is the mean cosine of so many neighbours in other documents, after the nearest.
_NEXT_NEIGHBOURS = 4
# In a collection in one language, and in several, where a language's mean may be poorly known.
_LEAST_COSINE = 0.3
_LEAST_COSINE_IN_SEVERAL_LANGUAGES = 0.01
# A document keeps so many of its neighbours' documents, and one more for so many of its windows.
_USUAL_CANDIDATES = 3
_WINDOWS_A_CANDIDATE = 8


class _Near(NamedTuple):
    """`[window, n]` is a window's nth nearest neighbour. A place that none fills has the cosine -1."""

    windows: Ints
    cosines: Floats


class _Hits(NamedTuple):
    """Windows whose neighbours make candidates. Windows are numbered through the search."""

    windows: Ints
    others: Ints
    cosines: Floats


def find_neighbours(search: Search) -> Stage:
    return Stage(None, functools.partial(_find, search), [] if has_neighbours(search) else [None])


def _find(search: Search, _task: None) -> int:
    means = language_means(search)
    pairs = _pairs(search, means) if means else np.empty(0, NEIGHBOUR)
    bounds = np.searchsorted(pairs["source"], search.catalogue.bounds[len(search.targets) + 1 : -1])
    neighbours_file(search).write([of_segment.tobytes() for of_segment in np.split(pairs, bounds)])
    return 1


def _pairs(search: Search, means: dict[str, Vectors]) -> NDArray[Any]:
    """Sorted by source and target. The margin is that of Artetxe and Schwenk (2019), as a difference."""
    library, rivals, documents = _graphs(search, means)
    least = _LEAST_COSINE if len(means) == 1 else _LEAST_COSINE_IN_SEVERAL_LANGUAGES
    backgrounds = np.zeros(len(documents))
    is_hit = np.zeros(len(documents), np.bool_)
    hits = [_Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    # The sources come first, since of the others only those that they hit are needed.
    for of_sources in (True, False):
        first = 0
        for windows in read_windows(search, means):
            numbers = np.arange(first, first + len(windows.documents))
            first += len(numbers)
            is_source = windows.documents >= search.first_source
            is_wanted = (is_source if of_sources else is_hit[numbers] & ~is_source) & windows.vectors.any(
                axis=1
            )
            if not is_wanted.any():
                continue
            numbers = numbers[is_wanted]
            vectors = as_bytes(windows.vectors[is_wanted])
            in_library = _look_up(library, vectors)
            in_rivals = _look_up(rivals, vectors)
            backgrounds[numbers] = _backgrounds(documents[numbers], [in_library, in_rivals], documents)
            if of_sources:
                # Of equal documents, only the first meets the rivals.
                in_rivals.cosines[~search.catalogue.is_distinct[documents[numbers]]] = -1
                for near in (in_library, in_rivals):
                    hits.append(_best_hits(numbers, near, documents, least))
                    is_hit[hits[-1].others] = True

    windows_hit, others, cosines = map(np.concatenate, zip(*hits, strict=True))
    sources = np.maximum(documents[windows_hit], documents[others])
    targets = np.minimum(documents[windows_hit], documents[others])
    _, firsts, numbers = np.unique(sources << 32 | targets, return_index=True, return_inverse=True)
    pairs = np.zeros(len(firsts), NEIGHBOUR)
    pairs["source"] = sources[firsts]
    pairs["target"] = targets[firsts]
    np.maximum.at(pairs["score"], numbers, cosines)
    np.maximum.at(pairs["margin"], numbers, cosines - (backgrounds[windows_hit] + backgrounds[others]) / 2)
    return pairs


def _graphs(search: Search, means: dict[str, Vectors]) -> tuple[Any, Any, Ints]:
    """One of the library's windows, one of the other targets', and the document of every window."""
    from usearch.index import Index

    size = len(next(iter(means.values())))
    library, rivals = (
        Index(ndim=size, metric="cos", dtype="i8", connectivity=12, expansion_add=40, expansion_search=48)
        for _ in range(2)
    )
    documents = []
    first = 0
    for windows in read_windows(search, means):
        is_target = ~windows.is_shifted & search.catalogue.is_distinct[windows.documents]
        in_library = windows.documents < search.first_rival
        for graph, is_added in (
            (library, is_target & in_library),
            (rivals, is_target & ~in_library & search.among),
        ):
            if is_added.any():
                # On more threads the graph, and so what is found, would differ from run to run.
                graph.add(first + np.flatnonzero(is_added), as_bytes(windows.vectors[is_added]), threads=1)
        documents.append(windows.documents)
        first += len(windows.documents)
    return library, rivals, np.concatenate(documents)


def _look_up(graph: Any, vectors: np.ndarray) -> _Near:
    near = _Near(np.zeros((len(vectors), _NEIGHBOURS), np.int64), np.full((len(vectors), _NEIGHBOURS), -1.0))
    if len(graph):
        # A single vector would be answered in another shape.
        matches = graph.search(np.concatenate([vectors, vectors[:1]]), _NEIGHBOURS)
        rows, places = np.nonzero(np.arange(_NEIGHBOURS) < matches.counts[:-1, None])
        near.windows[rows, places] = matches.keys[rows, places]
        near.cosines[rows, places] = 1 - matches.distances[rows, places]
    return near


def _backgrounds(own_documents: Ints, lists: list[_Near], documents: Ints) -> Floats:
    """How near each window's next neighbours are. One beyond a list's end is at most as near as its last."""
    foreign = [
        np.where(documents[near.windows] == own_documents[:, None], -1, near.cosines) for near in lists
    ]
    nearest = -np.sort(-np.hstack(foreign), axis=1)[:, 1 : 1 + _NEXT_NEIGHBOURS]
    unlisted = np.max([near.cosines[:, -1] for near in lists], axis=0).clip(0)
    return np.maximum(nearest, unlisted[:, None]).mean(axis=1)


def _best_hits(windows: Ints, near: _Near, documents: Ints, least: float) -> _Hits:
    """All hits of these windows in the few documents that are nearest to their own."""
    others = near.windows[:, :_CANDIDATES_A_WINDOW]
    cosines = near.cosines[:, :_CANDIDATES_A_WINDOW]
    rows, places = np.nonzero((cosines >= least) & (documents[others] != documents[windows, None]))
    order = np.argsort(-cosines[rows, places], kind="stable")
    rows = rows[order]
    places = places[order]
    keys = documents[windows[rows]] << 32 | documents[others[rows, places]]

    pairs, best_hits = np.unique(keys, return_index=True)
    pairs = pairs[np.lexsort((best_hits, pairs >> 32))]
    sources = pairs >> 32
    distinct, window_counts = np.unique(documents[windows], return_counts=True)
    sizes = window_counts[np.searchsorted(distinct, sources)]
    ranks = np.arange(len(pairs)) - np.searchsorted(sources, sources)
    is_kept = np.isin(keys, pairs[ranks < _USUAL_CANDIDATES + sizes // _WINDOWS_A_CANDIDATE])
    return _Hits(windows[rows][is_kept], others[rows, places][is_kept], cosines[rows, places][is_kept])
