import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opt_prep import OptPrepError
from opt_prep.matching.models import VectorCache


def lengths(texts):
    return np.array([[len(text), 1] for text in texts], np.float32)


def test_each_distinct_sentence_is_computed_once_for_all_threads_and_runs(tmp_path):
    asked, texts = [], ["x" * (number % 1500) for number in range(2000)]

    def compute(some):
        asked.extend(some)
        return lengths(some)

    cache = VectorCache(tmp_path / "new" / "cache", compute)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(cache.vectors, [texts] * 4))
    found.append(VectorCache(tmp_path / "new" / "cache", compute).vectors(texts))
    assert sorted(asked) == sorted(set(texts))
    assert all(np.array_equal(each, lengths(texts)) for each in found)


def test_two_writers_that_race_end_with_the_same_vector(tmp_path):
    both = threading.Barrier(2, timeout=30)

    def ask(value):
        def compute(texts):
            both.wait()
            return np.full((1, 2), value)

        return VectorCache(tmp_path / "cache", compute).vectors(["a"]).tolist()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(ask, [1.0, 2.0])
    assert first == second


def test_a_damaged_cache_is_named(tmp_path):
    VectorCache(tmp_path / "cache.sqlite", lengths).vectors(["a"])
    [database] = tmp_path.iterdir()
    database.write_bytes(b"not a database" * 100)
    with pytest.raises(OptPrepError, match=f"{database.name}.*Delete that file"):
        VectorCache(tmp_path / "cache.sqlite", lengths).vectors(["a"])


def test_two_machines_never_open_one_database(tmp_path, monkeypatch):
    for number, host in enumerate(["node-1", "node-2", "node-1"]):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        cache = VectorCache(tmp_path / "cache.sqlite", lambda texts, number=number: np.full((1, 1), number))
        assert cache.vectors(["a"]).item() == number % 2
    assert len(list(tmp_path.iterdir())) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    cache = VectorCache(tmp_path / "file" / "vectors" / "cache.sqlite", lengths)
    assert cache.vectors(["a", "bb", "a"]).tolist() == [[1, 1], [2, 1], [1, 1]]
