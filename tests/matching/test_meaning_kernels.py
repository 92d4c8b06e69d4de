"""Each kernel of matching by meaning beside its plain twin."""

import collections
import re

import numpy as np
import pyarrow as pa
import pytest

from opt_prep.base.batch import Documents
from opt_prep.base.settings import DEFAULT_ENCODER, Settings
from opt_prep.matching import meaning, token_table
from opt_prep.matching.embedding import load_encoder
from opt_prep.matching.passages.rewrites import find_runs
from opt_prep.text.scanner import scanner_for


def plain_sums(table, sentences):
    tokens = [
        table._tokenizer.encode(
            re.findall(r"[^\W_]+", each), is_pretokenized=True, add_special_tokens=False
        ).ids
        for each in sentences
    ]
    counts = collections.Counter(token for own in tokens for token in own)
    for own in tokens:
        repeats = np.array([counts[token] - 1 for token in own])
        weights = 5e-4 / (5e-4 + table._frequencies[own] + 0.1 * repeats / (counts.total() + 500))
        yield np.where(weights >= 0.04, weights, 0) @ table._table[own], len(own)


@pytest.mark.parametrize("slots", [1 << 21, 16])
def test_a_sentence_is_the_weighted_sum_of_its_tokens_even_when_the_table_of_words_is_full(
    slots, monkeypatch
):
    documents = [
        ["The naïve owl hunts voles.", "An owl's wings are unbelievably quiet."],
        ["Zymurgy is 100% the study of fermentation, and of yeasts."],
    ]
    table = load_encoder(DEFAULT_ENCODER).table()
    monkeypatch.setattr(table, "_known", token_table._no_words(slots))
    scanned = scanner_for(Settings(lang="en")).scan(
        Documents(pa.array(map(" ".join, documents))).text, "document"
    )
    vectors, lengths = zip(*(each for own in documents for each in plain_sums(table, own)), strict=True)
    found = table.sums(scanned.clean.data, scanned.sentences)
    np.testing.assert_allclose(found[0], vectors, atol=1e-5)
    assert found[1].tolist() == list(lengths)


def test_centring_takes_away_the_known_part_of_each_document_s_mean():
    chance, bounds = np.random.default_rng(0), np.array([0, 3, 3, 8])
    vectors, lengths = chance.normal(size=(8, 5)).astype(np.float32), chance.integers(1, 40, 8)
    parts = zip(np.split(vectors, bounds[1:-1]), np.split(lengths, bounds[1:-1]), strict=True)
    expected = np.vstack([own - np.outer(sizes / (100 + sizes.sum()), own.sum(0)) for own, sizes in parts])
    # Each document gains a first sentence in another language, which neither counts nor changes.
    vectors, expected = (np.insert(rows, bounds[:-1], 7, axis=0) for rows in (vectors, expected))
    lengths = np.insert(lengths, bounds[:-1], 50)
    meaning._centre(vectors, lengths, lengths < 50, bounds + np.arange(4), np.empty(5, np.float32))
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 4)])
def test_a_similarity_stands_out_from_the_others_of_its_row_and_column(shape):
    values = np.random.default_rng(0).uniform(-0.2, 0.9, shape).astype(np.float32)
    background = sum(
        (values.sum(axis, keepdims=True) - values.max(axis, keepdims=True)) / (shape[axis] + 2) / 2
        for axis in (0, 1)
    )
    np.testing.assert_allclose(
        meaning.standing_out(values.copy()), (values - background) / (1 - background), atol=1e-5
    )


def plain_gain(values, penalty):
    """Smith and Waterman, for sentences that weigh 1."""
    gains = np.zeros(np.add(values.shape, 1))
    for (row, column), value in np.ndenumerate(values - penalty):
        beside = [
            each + (value - 0.05) / 2 for each in (gains[row, column + 1], gains[row + 1, column]) if each
        ]
        gains[row + 1, column + 1] = max(0, gains[row, column] + value, *beside)
    return gains.max()


@pytest.mark.parametrize("seed", range(5))
def test_the_best_run_is_that_of_local_alignment(seed):
    values = np.random.default_rng(seed).uniform(-0.1, 0.1, (14, 17)).astype(np.float32)
    values[range(3, 8), range(9, 14)] = 0.6
    runs = find_runs((values,), np.full(14, 20), np.full(17, 20), 0.14)
    assert runs.blocks.tolist() == [[3, 8, 9, 14]]
    assert runs.gains[0] == pytest.approx(plain_gain(values, 0.14), abs=1e-5)
    assert runs.bests[0, 0] == pytest.approx(0.6)
    assert runs.rests[0, 0] == pytest.approx((values[3:8, 9:14].sum() - 3) / 23, abs=1e-5)
