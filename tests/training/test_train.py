import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from opt_prep.training import train
from opt_prep.training.data import Classes
from opt_prep.training.options import TrainOptions
from opt_prep.training.train import BatchTimer
from tests.training.support import ROOT, invoke, make_shards, succeed, topic_pairs


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def same_weights(first, second):
    a, b = (safetensors.torch.load_file(run / "model.safetensors") for run in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.fixture
def quick(selected, bert):
    return ["train", selected, "--model", bert, "--max-pairs", 32, "--lr", 5e-3, "--epochs", 3]


def test_a_tiny_model_learns_and_says_what_was_held_out(trained):
    run, result = trained
    metrics = metrics_of(run)
    assert metrics["test"]["accuracy"] >= 0.95 and metrics["test"]["f1"] >= 0.95
    assert json.loads(result.stdout)["test"] == metrics["test"]
    assert metrics["pairs"] == {"train": 140, "test": 40, "validation": 20}
    assert metrics["held_out"] == ["test", "validation"]
    # Two of the 400 short documents are near copies, and count as one.
    assert "No test split: held out 80 of 399 documents" in result.stderr
    assert "from train.\nPairs: " in result.stderr
    assert [epoch["epoch"] for epoch in metrics["epochs"]] == [1, 2, 3, 4]
    assert not (run / "checkpoints").exists()


def test_the_best_epoch_is_kept_not_the_last(bert, tmp_path, monkeypatch):
    accuracies = iter([0.5, 0.9, 0.7, 0.6, 0.0, 0.0])
    monkeypatch.setattr(Classes, "score", lambda *_: {"accuracy": next(accuracies), "f1": 0.0})
    shards = make_shards(
        tmp_path, train=topic_pairs(32), validation=topic_pairs(8, 1), test=topic_pairs(8, 1)
    )
    succeed("train", shards, "--model", bert, "--lr", 5e-3, "--out", tmp_path / "run")
    metrics = metrics_of(tmp_path / "run")
    assert metrics["best_epoch"] == 2
    # The test split repeats the validation split, so its loss tells which weights were kept.
    assert [metrics["test"]["loss"] == epoch["loss"] for epoch in metrics["epochs"]] == [False, True, False]


def test_a_seed_fixes_the_weights_and_a_resumed_run_ends_the_same(quick, tmp_path, monkeypatch):
    succeed(*quick, "--out", tmp_path / "straight")
    succeed(*quick, "--out", tmp_path / "other", "--seed", 1)
    assert not same_weights(tmp_path / "straight", tmp_path / "other")

    def stop_in_the_third_epoch(self, args, state, control, **_):
        if state.epoch > 2:
            raise KeyboardInterrupt

    run = tmp_path / "stopped"
    with monkeypatch.context() as patch:
        patch.setattr(BatchTimer, "on_step_end", stop_in_the_third_epoch)
        assert invoke(*quick, "--out", run).exit_code != 0
    assert "is unfinished" in invoke("predict", run, "--dataset", "demo", "--out", tmp_path / "p.csv").stderr
    half_written = run / "checkpoints" / "checkpoint-12"
    half_written.mkdir()
    (half_written / "trainer_state.json").write_text('{"global_')

    resumed = succeed(*quick, "--out", run).stderr
    assert "checkpoint-8" in resumed and "Epoch 3" in resumed and "Epoch 2" not in resumed
    assert same_weights(tmp_path / "straight", run)
    assert metrics_of(run)["epochs"] == metrics_of(tmp_path / "straight")["epochs"]


def test_an_existing_run_is_never_replaced_unasked(quick, tmp_path):
    run = tmp_path / "run"
    first = succeed(*quick, "--out", run)
    again = succeed(*quick, "--out", run)
    assert "already finished" in again.stderr and again.stdout == first.stdout

    refused = invoke(*quick, "--out", run, "--epochs", 1)
    assert refused.exit_code == 2 and "--epochs was 3 and is now 1" in refused.stderr
    other_pairs = make_shards(tmp_path, "--k", 2, train=topic_pairs(40, seed=5))
    assert "the shards hold other pairs" in invoke("train", other_pairs, *quick[2:], "--out", run).stderr
    assert "is an input" in invoke(*quick, "--out", run, "--overwrite", "--model", run).stderr
    assert invoke(*quick, "--out", run, "--overwrite", "--model", "no/such-model").exit_code == 1
    assert len(metrics_of(run)["epochs"]) == 3

    (run / "notes.txt").write_text("mine")
    succeed(*quick, "--out", run, "--epochs", 1, "--overwrite")
    assert (run / "notes.txt").exists()
    assert len(metrics_of(run)["epochs"]) == 1


def test_a_folder_of_other_files_is_refused_even_with_overwrite(quick, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not a run" in invoke(*quick, "--out", tmp_path, "--overwrite").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--model", "no/such-model"], 1, "cannot load the model 'no/such-model'"),
        (["--model", "./no/folder"], 1, "there is no such folder"),
        (["--max-length", 513], 2, "more than the 512 tokens"),
        (["--max-length", 4], 2, "--max-length must be at least 5"),
        (["--segment-length", 8], 2, "needs an XLNet model"),
        (["--epochs", 0], 2, "--epochs is 0, but must be a whole number from 1 up"),
        (["--lr", "nan"], 2, "--lr is nan, but must be a number above 0"),
        (["--soft"], 2, "--soft needs --arch gru-han"),
        (["--arch", "bert-han", "--cda", "deep"], 2, "--cda deep needs --arch gru-han"),
        (["--arch", "bert-avg", "--cda", "shallow"], 2, "--cda shallow needs --arch gru-han or bert-han"),
        (["--arch", "bert-han", "--eps", 0.5], 2, "--eps needs --soft"),
    ],
)
def test_mistakes_are_reported_before_anything_is_written(quick, options, code, message, tmp_path):
    result = invoke(*quick, "--out", tmp_path / "run", *options)
    assert (result.exit_code, message in result.stderr) == (code, True), result.stderr
    assert not (tmp_path / "run").exists()


def test_a_model_folder_without_a_tokenizer_is_refused(quick, bert, tmp_path):
    model = shutil.copytree(bert, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    assert "cannot load the model" in invoke(*quick, "--model", model, "--out", tmp_path / "run").stderr


def test_weights_that_the_model_lacks_are_a_warning(quick, bert, trained, tmp_path):
    assert "Warning" not in trained[1].stderr
    model = shutil.copytree(bert, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 2}))
    assert "lacks 16 weight(s)" in succeed(*quick, "--model", model, "--out", tmp_path / "run").stderr


def test_unlabelled_and_unfinished_shards_are_refused(bert, tmp_path):
    shards = make_shards(tmp_path, train=[{**record, "label": None} for record in topic_pairs(10)])
    command = ["train", shards, "--model", bert, "--out", tmp_path / "run"]
    assert "has no labels" in invoke(*command).stderr
    (shards / "_SUCCESS").unlink()
    assert "unfinished" in invoke(*command).stderr
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_is_named(quick, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "accelerate", None)
    result = invoke(*quick, "--out", tmp_path / "run")
    assert result.exit_code == 1 and 'pip install ".[train]"' in result.stderr


def test_a_diverging_run_stops_with_advice(quick, tmp_path):
    assert "lower --lr" in invoke(*quick, "--lr", 1e30, "--out", tmp_path).stderr


@pytest.mark.parametrize("has_bf16", [True, False])
def test_a_gpu_gets_mixed_precision(has_bf16, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bf16)
    monkeypatch.setattr(train, "_OneGpuArguments", dict)
    arguments = train.training_arguments(TrainOptions().resolved(), Path())
    assert (arguments["bf16"], arguments["fp16"], arguments["use_cpu"]) == (has_bf16, not has_bf16, False)


def test_one_process_uses_one_of_several_gpus(tmp_path):
    arguments = train.training_arguments(TrainOptions(batch_size=8).resolved(), tmp_path)
    arguments._n_gpu = 4  # as transformers sets it on such a machine
    assert (arguments.n_gpu, arguments.train_batch_size, arguments.eval_batch_size) == (1, 8, 8)


def under_torchrun(*args):
    launcher = [sys.executable, Path(__file__).with_name("loopback_torchrun.py"), "--nproc-per-node=2"]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [*launcher, "-m", "opt_prep", "train", *args]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.skipif(sys.platform != "linux", reason="binds to Linux's loopback interface by name")
def test_two_processes_under_torchrun(selected, bert, tmp_path):
    untrained = under_torchrun(
        selected, "--out", tmp_path / "idle", "--model", bert, "--lr=1e-12", "--epochs=1"
    )
    assert json.loads(untrained.stdout)["test"]["loss"] == pytest.approx(math.log(2), abs=0.02)
    options = ["--model", bert, "--lr=5e-3", "--epochs=4", "--batch-size=4", "--max-eval-pairs=19"]
    result = under_torchrun(selected, "--out", tmp_path / "run", *options)
    metrics = metrics_of(tmp_path / "run")
    assert metrics["processes"] == 2
    assert metrics["test"]["accuracy"] >= 0.9
    assert json.loads(result.stdout)["test"] == metrics["test"]
    assert result.stderr.count("No test split") == 1
