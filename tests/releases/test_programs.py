"""What was written against a release keeps working. A program changes only as the changelog says."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import opt_prep
from tests.runs.support import environment

FIRST = Path(__file__).with_name("0.1")


@pytest.mark.parametrize("release", ["0.1", "0567b18"])
def test_a_program_written_against_a_release(release, tmp_path):
    extras = ["train"] if find_spec("transformers") else []
    done = subprocess.run(
        [sys.executable, FIRST.with_name(release) / "program.py", *extras],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("done\n"), done.stderr


def test_a_stored_training_set_and_ranker_select_what_they_did(tmp_path):
    stored = FIRST.with_name("0567b18")
    opt_prep.select_files(stored / "set", k=1, ranker=stored / "ranker.json", out=tmp_path)
    rows = [row for batch in opt_prep.read_shards(tmp_path) for row in batch.to_pylist()]
    found = [[row[name] for name in ("id", "split", "label", "source_indices")] for row in rows]
    assert found == json.loads((stored / "selected.json").read_text())


@pytest.mark.skipif(not find_spec("transformers"), reason="needs the train extra")
@pytest.mark.parametrize("name", ["bert", "xlnet", "gru-han"])
def test_its_run_folders_predict_what_they_did(name, tmp_path):
    out = tmp_path / "predictions.jsonl"
    assert opt_prep.predict(FIRST / "runs" / name, FIRST / "pairs.jsonl", out=out) == 6
    found = [json.loads(line)["probability"] for line in out.read_text().splitlines()]
    assert found == pytest.approx(json.loads((FIRST / "probabilities.json").read_text())[name], abs=1e-5)
