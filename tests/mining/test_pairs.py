import collections
import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opt_prep
from opt_prep.mining.splitting import components, deal, split_graph
from tests.mining.support import rows_of
from tests.prose import Writer


def write_positives(pairs):
    Path("positives.jsonl").write_text(
        "".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in pairs)
    )


def made(**options):
    summary = opt_prep.pairs("positives.jsonl", out="set", overwrite=True, **options)
    opt_prep.select_files("set", out="shards", passages=True, keep="kind", overwrite=True)
    return summary, rows_of("shards")


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Writer(vocabulary=1500)


def test_negatives_reuse_each_document_as_often_and_share_no_passage(writer):
    shared = writer.text(3)
    # Targets of very different lengths, and a passage that a third of all documents hold.
    write_positives(
        (f"{writer.text(5)} {shared * (n % 3 == 0)}", f"{writer.text(4 + n // 5)} {shared * (n % 3 == 0)}")
        for n in range(200)
    )
    summary, rows = made(negatives=2)
    assert [own["positive"] for own in summary.splits.values()] == [160, 20, 20]
    negatives = [row for row in rows if not row["label"]]
    assert 370 <= len({(row["source_id"], row["target_id"]) for row in negatives}) == len(negatives)
    assert not any(row["passages"] for row in negatives)
    for side in ("source_id", "target_id"):
        assert max(collections.Counter(row[side] for row in negatives).values()) == 2
    lengths = {row["source_id"]: row["target_count"] for row in rows if row["label"]}
    assert (
        np.mean(
            [
                abs(row["target_count"] - lengths[row["source_id"]])
                for row in negatives
                if row["split"] == "train"
            ]
        )
        < 4
    )
    hard, random = (
        np.mean([row["score"] for row in rows if row["kind"] == kind]) for kind in ("hard", "random")
    )
    assert hard > random
    assert len(pq.read_table("set/documents.parquet")) == 400


def test_no_negative_is_a_positive_reversed_or_with_a_near_copy(writer):
    texts = [writer.text(8) for _ in range(8)]
    pairs = [(a, b) for a in texts[:4] for b in texts[4:] if texts.index(a) + 4 != texts.index(b)]
    write_positives([*pairs, (texts[4] + " Thanks.", texts[0]), pairs[0]])
    summary, rows = made(splits=(1, 0, 0), negative_kind="random")
    assert (summary.repeated, summary.near_copies) == (1, 1)
    documents = {
        row["id"]: row["text"].removesuffix(" Thanks.")
        for row in pq.read_table("set/documents.parquet").to_pylist()
    }
    negatives, positives = (
        {
            frozenset(documents[row[side]] for side in ("source_id", "target_id"))
            for row in rows
            if row["label"] == label
        }
        for label in (0, 1)
    )
    assert negatives
    assert not negatives & positives
    assert {len(each) for each in negatives} == {2}


def test_one_connected_graph_is_cut_and_the_dropped_pairs_are_listed(writer):
    texts = [writer.text(4) for _ in range(200)]
    write_positives((texts[n], texts[(n + step) % 200]) for n in range(200) for step in (1, 2, 3))
    summary, rows = made()
    assert 0 < summary.cut < 60
    dropped = json.loads(Path("set/opt-prep-pairs.json").read_text())["cut_ids"]
    assert sorted(dropped + [row["id"] for row in rows if row["label"]]) == sorted(
        f"positives.jsonl:{n + 1}" for n in range(600)
    )
    assert all(45 <= summary.splits[name]["positive"] <= 75 for name in ("validation", "test"))
    assert not opt_prep.audit("set")["leak"]
    assert made()[1] == rows != made(seed=1)[1]


def test_lists_and_ids_that_both_sides_use(writer):
    rows = (
        {
            "source_id": n,
            "target_id": n,
            "source": writer.sentences(2),
            "target": writer.text(3),
            "label": n % 5,
        }
        for n in range(40)
    )
    Path("positives.jsonl").write_text("\n".join(map(json.dumps, rows)))
    summary, rows = made()
    assert (summary.not_positive, summary.documents) == (8, 64)
    assert {(row["source_count"], row["source_spans"], row["target_count"]) for row in rows} == {(2, None, 3)}
    assert opt_prep.select_files("set/test.parquet", out="test").rows == sum(summary.splits["test"].values())


def test_from_the_shards_of_mine_with_what_they_ignored(cli, essays):
    opt_prep.mine("essays", out="mined")
    assert (
        "2 positive; 0 hard and 2 random"
        in cli("pairs", "mined", "--out", "set", "--splits", "1,0,0", "--negative-kind", "random").stderr
    )
    assert sorted(pq.read_table("set/documents.parquet")["id"].to_pylist()) == sorted(sum(essays.pairs, ()))


def test_what_cannot_be_done_is_named_and_nothing_is_lost(writer):
    target = writer.text(3)
    write_positives((writer.text(3), target) for _ in range(10))
    with pytest.raises(opt_prep.InputError, match="allows no negative"):
        opt_prep.pairs("positives.jsonl", out="set", splits="1,0,0")
    with pytest.raises(opt_prep.UsageError, match="did not write"):
        opt_prep.pairs("positives.jsonl", out=".", overwrite=True)
    assert os.listdir() == ["positives.jsonl"]
    opt_prep.pairs("positives.jsonl", out="set", splits="1,0,0", negatives=0)
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.pairs("set", out="set", overwrite=True)
    with pytest.raises(opt_prep.UsageError, match="three numbers"):
        opt_prep.pairs("set", out="other", splits="80,20")


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1))
def test_components_equal_their_twin(edges):
    groups = [{node} for node in range(12)]
    for first, second in edges:
        for node in (joined := groups[first] | groups[second]):
            groups[node] = joined
    assert components(12, *np.array(edges).T).tolist() == list(map(min, groups))


@given(st.lists(st.integers(1, 4), min_size=1), st.sampled_from([(8, 1, 1), (1, 1), (3, 0, 1)]))
def test_dealing_equals_its_twin(sizes, shares):
    lacking = [share / sum(shares) * sum(sizes) if share else -np.inf for share in shares]
    filled, parts = np.zeros(len(shares)), {}
    for group in sorted(range(len(sizes)), key=lambda group: -sizes[group]):
        parts[group] = (filled - lacking).argmin()
        filled[parts[group]] += sizes[group]
    assert deal(np.array(sizes), shares).tolist() == [parts[group] for group in range(len(sizes))]


def test_a_cut_follows_the_bridges_between_communities():
    rng = np.random.default_rng(0)
    inner = rng.integers(30, size=(2, 3000)) + 30 * np.arange(10).repeat(300)
    sources, targets = rng.permutation(300)[np.hstack([inner, rng.integers(300, size=(2, 60))])]
    ends = split_graph(300, sources, targets, (8, 1, 1), seed=0)[[sources, targets]]
    assert (ends[0] != ends[1]).sum() < 40
    assert np.bincount(ends[0])[1:] == pytest.approx(306, abs=20)


def test_every_wanted_split_gets_a_group_if_there_are_enough():
    nodes = np.arange(3)
    assert sorted(split_graph(3, nodes, nodes, (8, 1, 1), seed=0)) == [0, 1, 2]


def test_citations_keep_nine_tenths_and_pass_the_audit(corpora, tmp_path):
    summary = opt_prep.pairs(corpora / "aan-small", out=tmp_path / "set")
    assert summary.cut <= 0.1 * (summary.read - summary.not_positive)
    assert opt_prep.audit(tmp_path / "set")["findings"] == []
