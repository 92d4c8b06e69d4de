"""Whole rows against a dense NumPy twin of every kernel between words and rows."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logsumexp

import opt_prep

# Neither stop words nor changed by the stemmer. Two are tiny.
WORDS = ["x", "42", *(f"w{number:03}" for number in range(70))]


def random_pairs(count):
    rng = np.random.default_rng(7)
    odds = 1 / np.arange(1, len(WORDS) + 1)

    def document():
        return [
            " ".join(rng.choice(WORDS, rng.integers(9), p=odds / odds.sum()))
            for _ in range(rng.integers(1, 80))
        ]

    pairs = [(document(), document()) for _ in range(count)]
    return [(a + b[2:5] + a[:1], b) for a, b in pairs]


PAIRS = random_pairs(25)


def presence(document):
    return np.array([[word in sentence.split() for word in WORDS] for sentence in document], float)


def originals(x):
    return np.array([np.flatnonzero((x == row).all(1))[0] if row.any() else i for i, row in enumerate(x)])


def plain_overlap(x, y):
    return x @ y.T / np.maximum(np.add.outer(*(np.log(np.maximum(z.sum(1), 1)) for z in (x, y))), 1)


def weighted_overlap(x, y):
    rarity = np.log1p((len(x) / np.maximum(x.sum(0), 1) + len(y) / np.maximum(y.sum(0), 1)) / 2)
    weight = (rarity / rarity[x.any(0) | y.any(0)].mean()) ** 2
    credit = weight * [0.25 if len(word) <= 2 else 1 for word in WORDS]
    s = (x * credit) @ y.T / np.sqrt(np.outer(x @ weight + 3, y @ weight + 3))
    return s * (s >= 0.02)


def in_context(s, x, y):
    a, b, padded = np.pad(s.max(1), 1), np.pad(s.max(0), 1), np.pad(s, 1)
    lifted = (
        s + 0.5 * (padded[:-2, :-2] + padded[2:, 2:]) + 0.15 * np.add.outer(a[:-2] + a[2:], b[:-2] + b[2:])
    )
    return lifted * (s > 0) / np.sqrt(np.outer(*(np.bincount(originals(z))[originals(z)] for z in (x, y))))


def paper_plan(similarity, row_cap, column_cap, mass):
    plan = similarity / 0.5 + np.log(mass) - logsumexp(similarity / 0.5)
    for _ in range(10):
        plan += np.minimum(np.log(row_cap) - logsumexp(plan, 1), 0)[:, None]
        plan += np.minimum(np.log(column_cap) - logsumexp(plan, 0), 0)
        plan += np.log(mass) - logsumexp(plan)
    return np.exp(plan)


def rows(**settings):
    table = pa.table({"source": [a for a, _ in PAIRS], "target": [b for _, b in PAIRS]})
    selected = opt_prep.select_table(table, **settings).to_pylist()
    return [(row, presence(a), presence(b)) for row, (a, b) in zip(selected, PAIRS, strict=True)]


def assert_scores(row, source, target, tolerance=1e-6):
    np.testing.assert_allclose(row["source_scores"], source, atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(row["target_scores"], target, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("selector", ["opt", "ot", "greedy"])
def test_default_scores(selector):
    for row, x, y in rows(k="all", selector=selector):
        S = in_context(weighted_overlap(x, y), x, y)
        if selector == "greedy":
            assert_scores(row, S.max(1), S.max(0))
            assert row["converged"] is None
            continue
        full = {"eps": 1, "row_caps": [1 / len(x)] * len(x), "column_caps": [1 / len(y)] * len(y)}
        gain = S * opt_prep.partial_transport(-S, reg=0.08, **(full if selector == "ot" else {})).plan()
        assert_scores(row, gain.sum(1), gain.sum(0))


@pytest.mark.parametrize("preset", ["paper", "authors"])
def test_the_published_presets(preset):
    for row, x, y in rows(k="all", preset=preset):
        w = plain_overlap(x, y)
        if preset == "paper":
            plan = paper_plan(w, 1, 1, 0.25 * min(w.shape))
        else:
            plan = paper_plan(np.where(w > 0, 50 * w, -99), 1 / len(x), 1 / len(y), 0.25)
        assert_scores(row, plan.sum(1), plan.sum(0))


def test_sparse_transport():
    for row, x, y in rows(k="all", selector="sot"):
        S = in_context(weighted_overlap(x, y), x, y)
        gibbs, v = np.exp((S - 0.8) / 0.08), np.ones(len(y))
        row_cap, column_cap = (3, 1) if len(x) < len(y) else (1, 3)
        for _ in range(300):
            u = np.minimum(row_cap / (gibbs @ v), 1)
            v = np.minimum(column_cap / (u @ gibbs), 1)
        gain = u[:, None] * gibbs * v * S
        assert_scores(row, gain.sum(1), gain.sum(0), 2e-3)


def test_pagerank():
    for row, x, y in rows(k="all", selector="pagerank"):
        both = np.vstack([x, y])
        edges = plain_overlap(both, both) * (1 - np.eye(len(both)))
        edges[edges.sum(1) == 0] = 1
        walk = (edges / edges.sum(1, keepdims=True)).T
        ranks = np.linalg.solve(np.eye(len(both)) - 0.85 * walk, np.full(len(both), 0.15 / len(both)))
        assert_scores(row, ranks[: len(x)], ranks[len(x) :])


def test_pair_scores():
    for (row, x, y), documents in zip(rows(), PAIRS, strict=True):
        s = weighted_overlap(x, y)
        tops = [
            np.sort(best[np.unique(originals(z))])[-3:].mean() for best, z in ((s.max(1), x), (s.max(0), y))
        ]
        assert row["score"] == pytest.approx(np.mean(tops), abs=1e-6)
        for side, best, document in zip(("source", "target"), (s.max(1), s.max(0)), documents, strict=True):
            lengths = np.array([len(sentence.split()) for sentence in document])
            assert row[f"{side}_coverage"] == pytest.approx(best @ lengths / max(lengths.sum(), 1), abs=1e-6)
        counts = [Counter(" ".join(document).split()) for document in documents]
        a, b = (
            np.array([1 + np.log(count[word]) if count[word] else 0 for word in WORDS]) for count in counts
        )
        assert row["cosine"] == pytest.approx(
            a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9), abs=1e-6
        )


@pytest.mark.parametrize("k", [1, 5, 60])
def test_the_best_k_are_kept_and_repeats_passed_over(k):
    from opt_prep.matching.comparison import rank

    rng = np.random.default_rng(k)
    for _, x, _ in rows():
        scores, same = rng.integers(6, size=len(x)).astype(float), originals(x)
        order = np.argsort(-scores, kind="stable").tolist()
        order = sorted(order, key=lambda i, order=order, same=same: same[i] in same[order[: order.index(i)]])
        assert rank(scores, np.array([0, len(x)]), k, same).sentences.tolist() == order[:k]


@pytest.mark.parametrize("k", [5, "all"])
def test_alignments(k):
    for row, x, y in rows(k=k):
        S = in_context(weighted_overlap(x, y), x, y)
        plan = opt_prep.partial_transport(-S, reg=0.08).plan()
        free = np.zeros(S.shape)
        free[np.ix_(row["source_indices"], row["target_indices"])] = 1
        for link in row["alignments"]:
            i, j = link["source"], link["target"]
            assert (free * plan * S)[i, j] == pytest.approx((free * plan * S).max())
            assert (link["mass"], link["similarity"]) == pytest.approx((plan[i, j], S[i, j]), abs=1e-6)
            assert link["similarity"] > 0
            free[i], free[:, j] = 0, 0
        assert len(row["alignments"]) == 20 or (len(row["alignments"]) < 20 and not (free * S).any())


def test_a_row_does_not_depend_on_its_batch(monkeypatch):
    together = [row for row, _, _ in rows()]
    monkeypatch.setattr("opt_prep.matching.overlap.BATCH_ENTRIES", 1)
    assert [row for row, _, _ in rows()] == together
