import csv
import json
import shutil

import pyarrow.parquet as pq
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import opt_prep
from tests.training.support import invoke, make_shards, read_jsonl, succeed, topic_pairs, write_jsonl

NEW = topic_pairs(12, seed=9)


@pytest.fixture
def new_pairs(tmp_path):
    texts = [{"id": r["id"], "source": r["source"], "target": r["target"]} for r in NEW]
    return write_jsonl(tmp_path / "new.jsonl", texts)


@pytest.fixture
def run_with(trained, tmp_path):
    def run_with(**changes):
        run = shutil.copytree(trained[0], tmp_path / "run")
        record = run / "opt-prep-run.json"
        record.write_text(json.dumps({**json.loads(record.read_text()), **changes}))
        return run

    return run_with


def test_raw_pairs_are_selected_as_in_training_and_plain_transformers_agrees(trained, new_pairs, tmp_path):
    run, _ = trained
    assert "revision" not in succeed("predict", run, new_pairs, "--out", tmp_path / "p.jsonl").stderr
    tokenizer, model = (
        AutoTokenizer.from_pretrained(run),
        AutoModelForSequenceClassification.from_pretrained(run),
    )
    for row, record in zip(read_jsonl(tmp_path / "p.jsonl"), NEW, strict=True):
        assert (row["id"], row["prediction"]) == (record["id"], record["label"])
        assert row["source_sentences"] == [record["source"][index] for index in row["source_indices"]]
        assert len(row["source_indices"]) == 2 and record["source_gold"][0] in row["source_indices"]
        texts = (" ".join(row[f"{side}_sentences"]) for side in ("source", "target"))
        baseline = json.loads((run / "opt-prep-run.json").read_text())["baseline"]
        offsets = torch.tensor([*map(row.get, baseline["columns"]), 1]) @ torch.tensor(baseline["weights"])
        expected = (model(**tokenizer(*texts, return_tensors="pt")).logits + offsets).softmax(-1)[0, 1].item()
        assert row["probability"] == pytest.approx(expected, abs=1e-5)


def test_every_output_format_holds_the_same_rows(trained, tmp_path):
    records = [{"id": "=1+1", "source": "", "target": "Nothing to match."}, *NEW]
    pairs = write_jsonl(tmp_path / "new.jsonl", records)
    for suffix in ("jsonl", "parquet", "csv"):
        succeed("predict", trained[0], pairs, "--out", tmp_path / f"p.{suffix}")
    rows = read_jsonl(tmp_path / "p.jsonl")
    assert pq.read_table(tmp_path / "p.parquet").to_pylist() == rows
    with open(tmp_path / "p.csv", encoding="utf-8-sig", newline="") as file:
        cells = list(csv.DictReader(file))
    assert [float(cell["probability"]) for cell in cells] == pytest.approx(
        [row["probability"] for row in rows]
    )
    assert cells[0]["id"] == "'=1+1"


def test_an_unknown_run_format_is_refused(run_with, new_pairs, tmp_path):
    result = invoke("predict", run_with(format_version=3), new_pairs, "--out", tmp_path / "p.jsonl")
    assert result.exit_code == 1
    assert "run format version 3, and this opt-prep reads up to 2" in result.stderr


def test_another_selection_algorithm_is_a_warning(run_with, new_pairs, tmp_path):
    result = succeed("predict", run_with(algorithm=0), new_pairs, "--out", tmp_path / "p.jsonl")
    assert "Warning: the run's shards were selected with algorithm revision 0" in result.stderr


def test_a_damaged_run_and_a_folder_that_is_none_are_named(run_with, new_pairs, tmp_path):
    run = run_with()
    (run / "model.safetensors").write_bytes(b"cut short")
    assert "cannot load the model" in invoke("predict", run, new_pairs, "--out", tmp_path / "p.csv").stderr
    assert "is not a run" in invoke("predict", tmp_path, new_pairs, "--out", tmp_path / "p.csv").stderr


def test_no_file_is_lost_or_half_written(trained, new_pairs, tmp_path):
    assert invoke("predict", trained[0], new_pairs, "--out", new_pairs).exit_code == 2
    assert len(read_jsonl(new_pairs)) == len(NEW)
    new_pairs.write_text(new_pairs.read_text() + "{broken\n")
    assert invoke("predict", trained[0], new_pairs, "--out", tmp_path / "p.jsonl").exit_code == 1
    assert [path.name for path in tmp_path.iterdir()] == ["new.jsonl"]


def test_named_classes_come_back_by_name_with_only_the_sentences_that_were_read(bert, new_pairs, tmp_path):
    records = [{**record, "label": ["music", "animal"][record["label"]]} for record in topic_pairs(200)]
    shards = make_shards(tmp_path, "--label-type", "string", train=records)
    succeed("train", shards, "--model", bert, "--out", tmp_path / "run", "--lr", 5e-3, "--max-length", 9)
    succeed("predict", tmp_path / "run", write_jsonl(new_pairs, records[:4]), "--out", tmp_path / "p.jsonl")
    rows = read_jsonl(tmp_path / "p.jsonl")
    assert [row["prediction"] for row in rows] == [row["label"] for row in rows] == ["music", "animal"] * 2
    assert all(row["probability"] > 0.5 for row in rows)
    assert rows[1]["source_sentences"] == ["shared zebra ."]


def test_predict_takes_the_limits_that_its_errors_advise(trained, tmp_path):
    path = write_jsonl(tmp_path / "pairs.jsonl", topic_pairs(2))
    command = "predict", trained[0], path, "--out", tmp_path / "out.jsonl"
    assert "--max-sentences raises it" in invoke(*command, "--max-sentences", 2).stderr
    succeed(*command, "--max-sentences", 9, "--max-links", 99)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_evaluate_scores_predictions_beside_the_plain_scores(suffix, trained, tmp_path):
    out = tmp_path / f"out.{suffix}"
    succeed("predict", trained[0], write_jsonl(tmp_path / "pairs.jsonl", topic_pairs(4)), "--out", out)
    metrics = opt_prep.evaluate(out)["results"][0]["metrics"]
    assert [
        metrics[name]["value"] for name in ("prediction_accuracy", "prediction_f1", "probability_auc")
    ] == [1, 1, 1]
    assert (
        metrics["score_auc"]
        == opt_prep.evaluate(tmp_path / "pairs.jsonl")["results"][0]["metrics"]["score_auc"]
    )
    assert "The model's predictions" in succeed("evaluate", out).stdout
