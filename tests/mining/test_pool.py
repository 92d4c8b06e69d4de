import pytest

from opt_prep.base import arrays
from opt_prep.base.batch import Documents
from opt_prep.base.settings import Settings
from opt_prep.mining.pool import document_pool
from tests.mining.cleaning.conftest import in_own_folder  # noqa: F401
from tests.mining.cleaning.support import changed, new_text, new_words


def are_near_copies(first, second):
    with document_pool(Settings(), 1) as pool:
        pool.add(Documents(arrays.strings([first, second, *(new_text(50) for _ in range(5))])))
        return pool.near_copies()[:2].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("only_in_one", "only_in_other", "are_copies"), [(20, 80, True), (21, 80, False), (20, 81, False)]
)
def test_near_copies_share_four_fifths_of_one_and_half_of_the_other(only_in_one, only_in_other, are_copies):
    parts = new_text(40), new_text(40)
    one = f"{parts[0]} {parts[1]} {new_text(only_in_one)}"
    other = f"{parts[1]} {new_text(only_in_other)} {parts[0]}"
    assert are_near_copies(one, other) == are_near_copies(other, one) == are_copies


@pytest.mark.parametrize(("run", "are_copies"), [(2, False), (3, True)])
def test_runs_count_from_three_words(run, are_copies):
    words = new_words(200)
    assert are_near_copies(" ".join(words), changed(words, range(100, 200, run + 1))) == are_copies
