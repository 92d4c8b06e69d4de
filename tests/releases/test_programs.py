"""What was written against a release keeps working. A program changes only as the changelog says."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import opt_prep
from tests.execution.support import environment

FIRST = Path(__file__).with_name("0.1")


def test_a_program_written_against_the_first_release(tmp_path):
    done = subprocess.run(
        [sys.executable, FIRST / "program.py"],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.stdout == "done\n", done.stderr


@pytest.mark.skipif(not find_spec("transformers"), reason="needs the train extra")
@pytest.mark.parametrize("name", ["bert", "xlnet", "gru-han"])
def test_its_run_folders_predict_what_they_did(name, tmp_path):
    out = tmp_path / "predictions.jsonl"
    assert opt_prep.predict(FIRST / "runs" / name, FIRST / "pairs.jsonl", out=out) == 6
    found = [json.loads(line)["probability"] for line in out.read_text().splitlines()]
    assert found == pytest.approx(json.loads((FIRST / "probabilities.json").read_text())[name], abs=1e-5)
