import numpy as np

from opt_prep.review.pairs import StoredColumns, first_places


def test_columns_come_back_whole_from_the_temporary_file():
    columns, values = StoredColumns(), np.random.default_rng(0).random(600_000)
    for part in np.split(values, [0, 7, 400_000]):
        columns.append({"score": part, "high": part > 0.5})
    assert np.array_equal(columns["score"], values)
    assert np.array_equal(columns["high"], values > 0.5)


def test_first_places_are_those_of_one_sort():
    hashes = np.random.default_rng(0).integers(200_000, size=600_000).astype(np.uint64)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    assert np.array_equal(first_places(hashes), first[inverse])
