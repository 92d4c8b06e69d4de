"""Leaks, held-out pairs, shards at a URL, and the matcher in Python."""

import json

import pandas as pd
import pytest

import opt_prep
from tests.training.support import make_shards, read_jsonl, succeed, topic_pairs, write_jsonl

QUICK = ["--epochs", 1, "--max-pairs", 16]


@pytest.fixture(scope="module")
def shared_targets(tmp_path_factory):
    pairs = topic_pairs(120)
    records = [
        each | {"target": pairs[number // 4]["target"], "target_gold": []}
        for number, each in enumerate(pairs)
    ]
    return make_shards(tmp_path_factory.mktemp("shared"), train=records)


def test_held_out_pairs_share_no_document_unless_asked(shared_targets, bert, tmp_path):
    command = "train", shared_targets, "--model", bert, "--epochs", 1, "--out", tmp_path, "--overwrite"
    assert (
        "test pairs have a document that is also in train" in succeed(*command, "--hold-out", "source").stderr
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["test_unseen"]["pairs"] < 24
    assert "leak" not in succeed(*command).stderr.replace(str(tmp_path), "")
    held_out = json.loads((tmp_path / "held-out.json").read_text())
    assert {name: len(ids) for name, ids in held_out.items()} == {"test": 24, "validation": 12}
    assert len({int(name[2:]) // 4 for ids in held_out.values() for name in ids}) == 9


def test_shards_at_a_url(bert, tmp_path):
    pairs = write_jsonl(tmp_path / "pairs.jsonl", topic_pairs(40))
    places = {"remote": "memory://training/shards", "local": tmp_path / "shards"}
    scores = []
    for name, shards in places.items():
        opt_prep.select_files(pairs, out=shards)
        scores.append(opt_prep.train(shards, model=bert, epochs=1, out=tmp_path / name)["test"])
    assert scores[0] == scores[1]


@pytest.mark.parametrize("arch", ["transformer", "gru-han", "bert-han", "bert-avg"])
def test_the_matcher_predicts_as_the_command_does(arch, bert, tmp_path):
    shards = make_shards(tmp_path, "--k", 3, "--ignore-text", "shared zebra .", train=topic_pairs(30))
    model = [] if arch == "gru-han" else ["--model", bert]
    succeed(
        "train",
        shards,
        "--arch",
        arch,
        *model,
        *QUICK,
        "--max-length",
        12,
        "--cache-dir",
        tmp_path / "cache",
        "--out",
        tmp_path / "run",
    )
    records = topic_pairs(6, seed=3)
    succeed(
        "predict",
        tmp_path / "run",
        write_jsonl(tmp_path / "new.jsonl", records),
        "--out",
        tmp_path / "p.jsonl",
    )
    expected, matcher = read_jsonl(tmp_path / "p.jsonl"), opt_prep.load_matcher(tmp_path / "run")
    assert matcher.predict(pd.DataFrame(records)).to_pylist() == expected
    for record, row in zip(records, expected, strict=True):
        found = matcher.predict(record["source"], record["target"])
        assert (found.prediction, found.source_sentences) == (row["prediction"], row["source_sentences"])
        assert found.probability == pytest.approx(row["probability"], abs=1e-6)
        assert "shared zebra ." not in found.source_sentences
