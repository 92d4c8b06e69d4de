import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opt_prep
from opt_prep.matching.links import longest_rising
from tests.prose import Writer


def links(source, target, **options):
    return [link[:2] for link in opt_prep.select(source, target, links=True, **options).links]


def grams(sentence):
    text = " ".join(["", *re.findall(r"\w+", sentence.lower()), ""])
    return {text[start : start + 4] for start in range(len(text) - 3)}


def plain_links(source, target):
    """The method of docs/passages.md on full matrices."""
    rows, columns = list(map(grams, source)), list(map(grams, target))
    rarity = {
        gram: np.log(
            1 + sum(len(side) / max(sum(gram in each for each in side), 1) for side in (rows, columns)) / 2
        )
        for gram in set().union(*rows, *columns)
    }
    mean = np.mean(list(rarity.values()))

    def weight(some):
        return sum((rarity[gram] / mean) ** 2 for gram in some)

    heights, widths = (np.array([weight(each) + 0.1 for each in side]) for side in (rows, columns))
    plain = np.array([[weight(row & column) for column in columns] for row in rows]) / np.sqrt(
        np.outer(heights, widths)
    )
    anchors = [
        (i, j) for i, j in enumerate(plain.argmax(1)) if plain[:, j].argmax() == i and plain[i, j] >= 0.3
    ]
    chain = list(itertools.compress(anchors, longest_rising(np.array([j for _, j in anchors], np.int64))))
    worths = plain.copy()
    for row in range(len(rows)):
        low = max((j for i, j in chain if i < row), default=0)
        high = min((j for i, j in chain if i > row), default=len(columns))
        worths[row, low : high + 1] *= 1 + 1.2 * (len(chain) / (len(anchors) + 1)) ** 2
    best = {*enumerate(worths.argmax(1)), *((i, j) for j, i in enumerate(worths.argmax(0)))}
    found = []
    for i, j in sorted((link for link in best if worths[link] >= 0.2), key=lambda link: -worths[link]):
        shared = rows[i] & columns[j]
        if weight(shared) / min(heights[i], widths[j]) >= 0.07 or all(i != a and j != b for a, b, _ in found):
            rows[i], columns[j] = rows[i] - shared, columns[j] - shared
            found.append((i, j, pytest.approx(plain[i, j], rel=1e-5)))
    return sorted(found, key=lambda link: link[:2])


@pytest.mark.parametrize("seed", range(10))
def test_links_equal_their_twin(seed):
    writer = Writer(seed, vocabulary=400)
    source = writer.sentences(25)
    target = [writer.reword(each, writer.random.random()) for each in writer.random.choices(source, k=25)]
    if seed % 2:
        target = [writer.reword(f"{first} {second}", 0.7) for first, second in itertools.pairwise(source)]
    found = opt_prep.select(source, target, links=True).links
    assert len(found) > 10
    assert found == plain_links(source, target)


@given(st.lists(st.integers(0, 30), unique=True, max_size=9))
def test_the_chain_is_a_longest_rising_one(values):
    chain = list(itertools.compress(values, longest_rising(np.array(values, np.int64))))
    assert chain == sorted(chain)
    assert all(list(longer) != sorted(longer) for longer in itertools.combinations(values, len(chain) + 1))


def test_splits_and_merges_are_linked_and_new_or_dropped_sentences_are_not():
    a, b, c, d, e, f, dropped, added = Writer().sentences(8)
    source, target = [a, f"{b[:-1]}, {c}", dropped, d, e, f], [a, b, c, added, f"{d[:-1]}; {e}", f]
    assert links(source, target) == [(0, 0), (1, 1), (1, 2), (3, 4), (4, 4), (5, 5)]


def test_there_is_no_limit_and_no_need_for_order():
    writer = Writer()
    source, order = writer.sentences(200), writer.random.sample(range(200), 200)
    assert links(source, [source[number] for number in order]) == sorted(zip(order, range(200), strict=True))


def test_equal_sentences_are_linked_in_order():
    writer = Writer()
    text = [*writer.sentences(3), *["No."] * 4, *writer.sentences(3), "No.", "I.", "I."]
    assert links(text, text) == [(number, number) for number in range(13)]


def test_unrelated_and_empty_documents_have_none():
    writer = Writer()
    assert links("The ferry leaves at noon. Owls hunt mice.", "Bread needs yeast. It rained on Monday.") == []
    assert links("", writer.text(3)) == links([], []) == links(["", "?"], ["", "?"]) == []


def test_case_accents_and_scripts_without_spaces():
    assert links(["ΟΔΟΣ ΑΘΗΝΑΣ.", "Caf\u00e9 cr\u00e8me."], ["cafe\u0301 cre\u0300me", "οδος αθηνας"]) == [
        (0, 1),
        (1, 0),
    ]
    assert links(["今天天气很好。", "我喜欢读历史书。"], ["他也喜欢读历史。", "火车晚点了。"], lang="zh") == [
        (1, 0)
    ]
