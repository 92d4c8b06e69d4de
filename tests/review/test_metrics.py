import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from opt_prep.review import metrics
from opt_prep.review.metrics import MOST_GROUPS, Groups

# Few distinct scores, so that many tie.
ROWS = st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 3)), min_size=2, max_size=25)


def test_ranking_metrics_on_a_worked_example():
    ranking, labelled = [4, 0, 7, 2], {0, 7, 8}
    recalls = [metrics.recall_at_k(ranking, labelled, k) for k in (1, 2, 3, 9, None)]
    assert recalls == [0, 1 / 2, 2 / 3, 2 / 3, 2 / 3]
    precisions = [metrics.precision_at_k(ranking, labelled, k) for k in (1, 2, 3, 9, None)]
    assert precisions == [0, 1 / 2, 2 / 3, 1 / 2, 1 / 2]
    assert metrics.reciprocal_rank(ranking, labelled) == 1 / 2


@pytest.mark.parametrize("metric", [metrics.recall_at_k, metrics.precision_at_k, metrics.reciprocal_rank])
def test_a_miss_is_zero_and_no_labels_is_undefined(metric):
    assert metric([1, 2], [3]) == metric([], [3]) == 0
    assert math.isnan(metric([1, 2], []))


@given(ROWS)
def test_weighted_statistics_agree_with_scikit_learn(rows):
    scores, positive, weights = map(np.array, zip(*rows, strict=True))
    assume(0 < positive.sum() < len(rows))
    assert metrics.auc(scores, positive) == pytest.approx(roc_auc_score(positive, scores))
    for ours, theirs, answers in [
        (metrics.auc_of, roc_auc_score, scores),
        (metrics.accuracy_of, accuracy_score, scores > 2),
        (metrics.f1_of, f1_score, scores > 2),
    ]:
        expected = theirs(positive, answers, sample_weight=weights)
        assert ours(answers, positive)(weights) == pytest.approx(expected)


def test_auc_of_one_class_is_undefined():
    assert math.isnan(metrics.auc([1, 2], [True, True]))


@given(ROWS)
def test_no_threshold_beats_the_fitted_one(rows):
    scores, positive, _ = map(np.array, zip(*rows, strict=True))
    best = max(((scores >= threshold) == positive).sum() for threshold in range(7))
    assert ((scores >= metrics.fit_threshold(scores, positive)) == positive).sum() == best


def test_the_interval_of_a_mean_is_the_textbook_one_and_differences_are_paired():
    values = np.random.default_rng(1).normal(size=400)
    statistics = [metrics.mean_of(values), metrics.mean_of(values + 0.01)]
    samples = metrics.bootstrap(statistics, 400)
    margin = 1.96 * values.std() / 20
    expected = values.mean() - margin, values.mean() + margin
    assert metrics.interval(samples[0]) == pytest.approx(expected, abs=0.015)
    assert metrics.interval(samples[1] - samples[0]) == pytest.approx((0.01, 0.01))
    assert np.array_equal(samples, metrics.bootstrap(statistics, 400))


def test_pooled_units_give_the_interval_of_the_units_themselves():
    rng = np.random.default_rng(2)
    # Both rows of a unit have one value, so an interval that took rows for units would be too narrow.
    values = np.repeat(rng.normal(size=3 * MOST_GROUPS), 2)
    groups = Groups.pooled(np.arange(len(values)) // 2, seed=0)
    low, high = metrics.interval(metrics.bootstrap([metrics.mean_of(values, groups)], groups.size)[0])
    assert groups.size == MOST_GROUPS
    assert high - low == pytest.approx(2 * 1.96 * values.std() / math.sqrt(len(values) / 2), rel=0.1)


def test_the_auc_of_many_pairs_is_exact_and_its_resamples_are_close():
    rng = np.random.default_rng(3)
    positive = rng.random(2 * MOST_GROUPS) < 0.3
    scores, weights = (rng.normal(size=len(positive)) + positive).round(1), rng.poisson(1, len(positive))
    exact, resampled = (roc_auc_score(positive, scores, sample_weight=each) for each in (None, weights))
    assert metrics.auc(scores, positive) == pytest.approx(exact, abs=1e-12)
    assert abs(metrics.auc_of(scores, positive)(weights) - resampled) < abs(exact - resampled) / 20
