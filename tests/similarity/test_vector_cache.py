import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opt_prep import OptPrepError
from opt_prep.similarity.vector_cache import VectorCache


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
    (tmp_path / "cache.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(OptPrepError, match=r"cache\.sqlite.*Delete that file"):
        VectorCache(tmp_path / "cache.sqlite", lengths).vectors(["a"])
