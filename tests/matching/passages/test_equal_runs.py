"""Exact words and their runs, against plain Python."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.base.arrays import read_only
from opt_prep.matching.passages.equal_runs import Runs, _heaviest_chains, equal_runs, runs_in_order
from opt_prep.matching.passages.exact_words import exact_words
from opt_prep.text.language import load_language

WORD = re.compile(r"(?:(?<![a-zA-Z\d港口])-(?=\d))?(?:[a-zA-Z\d]|(?<=\d)[.,](?=\d))+|[+%港口]")
few_words = st.lists(st.integers(1, 4), max_size=90)


def words_of(text, with_operators=False):
    data = read_only(text.encode())
    characters = load_language("en").characters
    words = exact_words(data, np.array([0]), np.array([len(data)]), characters, with_operators)
    spelled = [
        data[start:end].tobytes().decode() for start, end in zip(words.starts, words.ends, strict=True)
    ]
    return spelled, words.keys.tolist()


@given(st.text("aAb1 2.,-+%港口\n", max_size=40))
def test_exact_words_equal_their_twin(text):
    spelled, keys = words_of(text)
    assert spelled == WORD.findall(text)
    for (one, one_key), (other, other_key) in itertools.combinations(zip(spelled, keys, strict=True), 2):
        assert (one_key == other_key) == (one.lower() == other.lower())


def test_operators_are_words_on_request():
    text = "Well-kept! if !a && b != -c * -(d / e) - so!"
    assert " ".join(words_of(text)[0]) == "Well kept if a b = c d e so"
    assert " ".join(words_of(text, True)[0]) == "Well kept if ! a & & b ! = - c * - d / e so"


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        ("It fell to -12.5 degrees", "It fell to +12.5 degrees", False),
        ("It fell to -12.5 degrees", "It fell to 12.5 degrees", False),
        ("It fell to -12.5 degrees", "IT FELL TO −12.5 DEGREES!", True),
        ("a < b", "a > b", False),
        ("caf\u00e9, 1914-18", "cafe\u0301 1914–18", True),
        ("x" * 70 + "a", "x" * 70 + "b", False),
    ],
)
def test_signs_and_numbers_are_content(one, other, are_equal):
    assert (words_of(one)[1] == words_of(other)[1]) == are_equal


def found(search, one, other, *more):
    keys = np.array(one + other, np.uint64)
    runs = search(keys, np.array([[[0, len(one)], [len(one), len(keys)]]]), *more)
    firsts = (runs.firsts - [0, len(one)]).tolist()
    return [(*first, length) for first, length in zip(firsts, runs.lengths.tolist(), strict=True)]


def plain_tiling(one, other, shortest):
    if (len(one), one) > (len(other), other):
        return [(second, first, size) for first, second, size in plain_tiling(other, one, shortest)]
    one = list(one)
    other = list(other)
    runs = []
    for length in sorted({max(length, shortest) for length in (32, 16, 8, 4, 2, 1)}, reverse=True):
        for first, second in itertools.product(range(len(one)), range(len(other))):
            pairs = zip(one[first:], other[second:], strict=False)
            size = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1] != 0, pairs)))
            if size >= length:
                one[first : first + size] = other[second : second + size] = [0] * size
                runs.append((first, second, size))
    return runs


@given(few_words, few_words, st.integers(1, 5))
def test_equal_runs_equal_their_twin(one, other, shortest):
    assert found(equal_runs, one, other, shortest) == plain_tiling(one, other, shortest)


@given(few_words, few_words)
def test_runs_in_order_are_equal_ascend_and_do_not_depend_on_the_side(one, other):
    runs = found(runs_in_order, one, other)
    assert runs == [(second, first, size) for first, second, size in found(runs_in_order, other, one)]
    assert all(one[first : first + size] == other[second : second + size] for first, second, size in runs)
    for (first, second, size), later in itertools.pairwise(runs):
        assert first + size <= later[0]
        assert second + size <= later[1]


@given(st.permutations(range(7)), st.lists(st.integers(1, 9), min_size=7, max_size=7))
def test_the_heaviest_chain_equals_its_twin(order, lengths):
    firsts = 10 * np.column_stack([np.arange(7), order])
    chain = _heaviest_chains(Runs(np.zeros(7, np.int64), firsts, np.array(lengths)))
    choices = (choice for size in range(8) for choice in itertools.combinations(range(7), size))
    ascending = (run for run in choices if all(order[a] < order[b] for a, b in itertools.pairwise(run)))
    assert chain.lengths.sum() == max(sum(lengths[run] for run in choice) for choice in ascending)


@pytest.mark.parametrize("count", [50, 50_000])
def test_every_fifth_word_changed_leaves_four_fifths_at_any_length(count):
    one = np.random.default_rng(0).integers(1, 3000, count).tolist()
    other = [10_000 + place if place % 5 == 4 else word for place, word in enumerate(one)]
    assert sum(size for _, _, size in found(runs_in_order, one, other)) == 0.8 * count
    assert sum(size for _, _, size in found(equal_runs, one, other, 4)) == 0.8 * count


def test_swapped_halves_are_equal_but_only_one_is_in_order():
    one = list(range(1, 31))
    other = one[10:] + one[:10]
    assert sorted(found(equal_runs, one, other, 4)) == [(0, 20, 10), (10, 0, 20)]
    assert found(runs_in_order, one, other) == [(10, 0, 20)]
