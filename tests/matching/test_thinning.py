import numpy as np
import pytest

import opt_prep
from opt_prep.base import arrays
from opt_prep.base.arrays import to_dense
from opt_prep.base.settings import Settings
from opt_prep.matching import overlap as thinning
from opt_prep.matching.overlap import find_entries, weighted_words
from opt_prep.matching.terms import index_terms
from opt_prep.text.scanner import Scanner

WORDS = "owl moon tide river stone cloud wheat copper violin harbour".split()


def similarity_of(source, target):
    scanner = Scanner(Settings(lang="en"), drop_stop_words=True, stem=True)
    return weighted_words(
        index_terms(*(scanner.scan(arrays.strings([each]), "side") for each in (source, target)))
    )


def plain_thinning(dense):
    height, width = dense.shape
    kept = dense > np.maximum.accumulate(np.vstack([np.zeros(width), dense]))[:-1]
    for row in range(height):
        order = np.roll(np.arange(width), -(row * width // height))
        for lane in range(min(thinning.LANES, width)):
            columns = order[lane :: thinning.LANES]
            kept[row, columns[dense[row, columns].argmax()]] = True
    return dense * kept


@pytest.mark.parametrize(("height", "width"), [(90, 150), (40, 7)])
def test_thinning_equals_its_twin_and_keeps_every_best_link(height, width):
    random = np.random.default_rng(0)
    overlap = similarity_of(
        *(
            " ".join(f"The {' '.join(random.choice(WORDS, 4))}." for _ in range(count))
            for count in (height, width)
        )
    ).overlap
    dense, thin = (
        to_dense(find_entries(overlap, height * width), 0),
        to_dense(thinning.strongest_entries(overlap), 0),
    )
    np.testing.assert_array_equal(thin, plain_thinning(dense))
    for axis in (0, 1):
        np.testing.assert_array_equal(thin.max(axis), dense.max(axis))


def test_links_of_a_repeated_sentence_grow_in_step_with_the_text():
    text = "The owl hunts mice at night. " * 3000
    similarity = similarity_of(text, text)
    assert len(similarity.matrices(similarity.entries_needed(10**9)).values) < 40 * 3000
    found = opt_prep.select(text, text + "The moon drives the tides.")
    assert found.target_sentences[0] == "The owl hunts mice at night."
    assert found.converged
