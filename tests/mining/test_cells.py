import numpy as np
import pytest

from opt_prep.mining import cells
from opt_prep.mining.cells import VectorCells, as_small


def plain_cosines(queries, vectors):
    queries, vectors = (
        part / np.linalg.norm(part.astype(float), axis=1)[:, None] for part in (queries, vectors)
    )
    return queries @ vectors.T


def clustered(count, seed):
    centres = np.random.default_rng(0).normal(size=(40, 32))
    rng = np.random.default_rng(seed)
    return as_small(centres[rng.integers(40, size=count)] + 0.7 * rng.normal(size=(count, 32)))


@pytest.mark.parametrize("count", [1, 5, 12, 700])
def test_few_vectors_are_searched_exactly(count):
    vectors = clustered(count, 1)
    queries = clustered(600, 2)
    near = VectorCells.of(100 + np.arange(count), vectors).nearest(queries, 12)
    cosines = plain_cosines(queries, vectors)
    best = np.argsort(-cosines, axis=1, kind="stable")[:, :12]
    assert np.array_equal(near.numbers[:, :count], 100 + best)
    assert np.allclose(near.cosines[:, :count], np.take_along_axis(cosines, best, axis=1))
    assert (near.cosines[:, count:] == -1).all()


def test_no_vectors_and_no_queries():
    nothing = clustered(0, 1)
    assert (VectorCells.of(np.arange(0), nothing).nearest(clustered(3, 2), 4).cosines == -1).all()
    assert VectorCells.of(np.arange(3), clustered(3, 2)).nearest(nothing, 4).numbers.shape == (0, 4)


def test_a_tenth_of_many_vectors_holds_nearly_every_nearest_one(monkeypatch):
    monkeypatch.setattr(cells, "COMPARED", 400)
    vectors = clustered(4000, 1)
    queries = clustered(300, 2)
    index = VectorCells.of(np.arange(4000), vectors)
    assert len(index.centres) > 100
    assert np.array_equal(index.vectors, vectors[index.numbers])
    near = index.nearest(queries, 3)
    cosines = plain_cosines(queries, vectors)
    assert np.allclose(near.cosines, np.take_along_axis(cosines, near.numbers, axis=1))
    assert np.mean(near.numbers[:, 0] == cosines.argmax(axis=1)) > 0.98


def test_equal_vectors_cost_a_query_only_one_limited_cell(monkeypatch):
    monkeypatch.setattr(cells, "COMPARED", 50)
    monkeypatch.setattr(cells, "_LARGEST_CELL", 100)
    vectors = np.repeat(clustered(1, 1), 3000, axis=0)
    index = VectorCells.of(np.arange(3000), vectors)
    compared = []
    compare = cells._compare
    monkeypatch.setattr(cells, "_compare", lambda *given: compared.append(len(given[2])) or compare(*given))
    assert index.nearest(vectors[:1], 3).numbers.tolist() == [[0, 1, 2]]
    assert sum(compared) == len(index.centres) + 100
