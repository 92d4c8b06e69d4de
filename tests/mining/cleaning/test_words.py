"""The kernels of `clean`, against plain Python."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.base.arrays import offsets_of
from opt_prep.base.settings import Settings
from opt_prep.matching.passages.exact_words import ExactWords
from opt_prep.mining.cleaning.words import (
    _hash_runs,
    find_letters,
    letter_table,
    phrase_hashes,
    sample_features,
)

few_words = st.lists(st.sampled_from([2**63 + 9, 77_777_777_777, 3**39]), max_size=60)


@given(few_words)
def test_phrases_have_equal_hashes_only_if_they_are_equal(words):
    hashes = phrase_hashes(np.array(words, np.uint64)).tolist()
    phrases = [tuple(words[start : start + 4]) for start in range(len(words) - 3)]
    assert len(set(hashes)) == len(set(phrases)) == len(set(zip(hashes, phrases, strict=True)))


@given(st.lists(few_words, max_size=4))
def test_features_equal_their_twin(texts):
    keys = np.array([word for text in texts for word in text], np.uint64)
    features, bounds = sample_features(ExactWords(keys, None, None, offsets_of(list(map(len, texts)))))
    for number, text in enumerate(texts):
        hashes = np.empty(max(len(text) - 4, 0), np.uint64)
        _hash_runs(np.array(text, np.uint64), 5, hashes)
        windows = range(max(len(hashes) - 15, 1) if len(hashes) else 0)
        expected = [
            least for least, _ in itertools.groupby(min(hashes[start : start + 16]) for start in windows)
        ]
        assert features[bounds[number] : bounds[number + 1]][1:].tolist() == expected


def test_the_search_by_letters_equals_its_twin(writer):
    def letters(text):
        return "".join(filter(str.isalnum, text.lower()))

    texts = [writer.text(3) for _ in range(40)]
    sought = [writer.random.choice(texts)[n : n + 30 + 3 * n].upper() + "x" * (n % 4 == 0) for n in range(40)]
    table = letter_table([text.encode() for text in sought], Settings())
    expected = {
        (document, number)
        for document, text in enumerate(texts)
        for number, part in enumerate(sought)
        if letters(part) in letters(text)
    }
    matches = find_letters([text.encode() for text in texts], table, Settings())
    assert {(match.document, match.number) for match in matches} == expected != set()
