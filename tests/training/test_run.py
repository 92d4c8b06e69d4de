import csv
import json
import math
import statistics

import pytest

from opt_prep.training.experiments import paired_p_value
from tests.training.support import invoke, succeed, topic_pairs, write_jsonl

RECIPE = """
title = "Costs $1 | $2"
metrics = { loss = "test.loss", absent = "test.absent" }
models.gru = { arch = "gru-han", hidden_size = 4, epochs = 1 }
profiles.small = { datasets = ["topics"], seeds = 2 }
rows = [
    { name = "whole", model = "gru" },
    { name = "=selected|1", model = "gru", select = { k = 1 }, baseline = "whole", x = 1 },
]
"""


def test_a_grid_runs_once_and_its_table_is_of_its_cells(tmp_path):
    write_jsonl(tmp_path / "data" / "topics" / "train.jsonl", topic_pairs(30))
    (tmp_path / "bars.toml").write_text(RECIPE)
    out = tmp_path / "out"
    common = ["--out", out, "--data-dir", tmp_path / "data"]
    first = succeed("run", tmp_path / "bars.toml", *common)
    assert "Trained 4 cell(s); 0 were finished" in first.stderr
    assert "has no value for absent" in first.stderr
    assert not list(out.rglob("*.safetensors"))

    losses = {"all": [], 1: []}
    for cell in sorted(out.glob("runs/topics/*/seed-*")):
        k = json.loads((cell / "opt-prep-run.json").read_text())["settings"]["k"]
        losses[k].append(json.loads((cell / "metrics.json").read_text())["test"]["loss"])
    with open(out / "bars-small.csv", encoding="utf-8-sig", newline="") as file:
        whole, selected = csv.DictReader(file)
    assert float(whole["mean"]) == pytest.approx(statistics.mean(losses["all"]))
    assert float(selected["deviation"]) == pytest.approx(statistics.stdev(losses[1])) != 0
    assert float(selected["p_value"]) == pytest.approx(paired_p_value(losses[1], losses["all"]))
    assert (selected["row"], whole["p_value"]) == ("'=selected|1", "")
    assert first.stdout == (out / "bars-small.md").read_text(encoding="utf-8")
    assert f"| =selected\\|1 | {statistics.mean(losses[1]):.3f} ± " in first.stdout and "n/a" in first.stdout

    (tmp_path / "curves.toml").write_text(RECIPE + 'x_label = "k"')
    second = succeed("run", tmp_path / "curves.toml", *common, "--seeds", 3, "--keep-models")
    assert "Trained 2 cell(s); 4 were finished" in second.stderr
    assert len(list(out.rglob("*.safetensors"))) == 2
    for name in ("bars", "curves"):
        assert (out / f"{name}-small.png").read_bytes().startswith(b"\x89PNG")

    write_jsonl(tmp_path / "data" / "topics" / "train.jsonl", topic_pairs(32))
    assert "Trained 2 cell(s); 0 were" in succeed("run", tmp_path / "bars.toml", *common, "--seeds", 1).stderr


def test_a_remade_dataset_has_new_negatives_and_splits_that_share_no_document(tmp_path):
    pairs = [
        {"source": f"Owl{number} hunts.", "target": f"Mouse{number} hides.", "label": 1}
        for number in range(60)
    ]
    write_jsonl(tmp_path / "positives.jsonl", pairs)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    out = tmp_path / "out"
    command = ["run", tmp_path / "recipe.toml", "--out", out, "--data-dir", tmp_path, "--seeds", 1]
    succeed(*command, "--dataset", "pairs:positives.jsonl")
    for cell in out.glob("runs/*/*/seed-0"):
        metrics = json.loads((cell / "metrics.json").read_text())
        assert metrics["pairs"] == {"train": 96, "validation": 12, "test": 12}
    (made,) = (out / "sets").iterdir()
    assert "No leak was found" in succeed("audit", made).stdout
    assert "Trained 0 cell(s); 2 were" in succeed(*command, "--dataset", "pairs:positives.jsonl").stderr

    write_jsonl(tmp_path / "positives.jsonl", pairs[:50])
    assert "Trained 2 cell(s); 0 were" in succeed(*command, "--dataset", "pairs:positives.jsonl").stderr


def test_a_missing_dataset_is_reported_before_any_cell_runs(tmp_path):
    (tmp_path / "r.toml").write_text(RECIPE)
    result = invoke(
        "run", tmp_path / "r.toml", "--out", tmp_path / "out", "--dataset", "demo", "--dataset", "lost"
    )
    assert result.exit_code == 1 and "the dataset 'lost'" in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_paired_test():
    # Differences 1, 2, 3 give t = sqrt(12) on 2 degrees of freedom, where p = 1 - t / sqrt(t^2 + 2).
    assert paired_p_value([11, 22, 33], [10, 20, 30]) == pytest.approx(1 - math.sqrt(12 / 14))
    assert paired_p_value([0.3, 0.4], [0.2, 0.3]) is None
    assert paired_p_value([0.5], [0.4]) is None
