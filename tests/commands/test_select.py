import doctest
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.base.schema import row_schema
from opt_prep.commands import memory
from opt_prep.matching import transport_matrix
from tests.runs.support import ROOT

PAIRS = {
    "source": ["Owls hunt. Bees dance.", "Snow melts."],
    "target": ["Bees dance daily.", ""],
    "label": [1, 0],
}


@pytest.mark.parametrize("module", [memory, transport_matrix])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed


def test_every_export_is_documented():
    assert all(getattr(opt_prep, name).__doc__ for name in opt_prep.__all__)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pd.DataFrame])
def test_tables_and_frames_give_the_rows_of_single_pairs(make):
    table = opt_prep.select_table(make(PAIRS), k=1)
    assert table.schema.equals(row_schema())
    assert table["source_text"].to_pylist() == ["Bees dance.", "Snow melts."]
    assert table["score"][0].as_py() == opt_prep.select(PAIRS["source"][0], PAIRS["target"][0]).score


def test_a_frame_gives_a_frame():
    assert opt_prep.select_frame(pd.DataFrame(PAIRS))["label"].tolist() == [1, 0]


def test_a_table_without_rows_keeps_the_schema():
    assert opt_prep.select_table(pa.table(PAIRS)[:0]).schema.equals(row_schema())


@pytest.mark.parametrize("bad", [None, 3, b"bytes", ["fine", None], "\ud800"])
def test_what_is_not_text_is_refused(bad):
    with pytest.raises(opt_prep.InputError, match="source"):
        opt_prep.select(bad, "Bees dance.")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], "numpy numba pyarrow"),
        (["select", "--dataset", "demo", "--out", "{}"], "spacy pandas torch fsspec scipy.linalg"),
        (["mine", f"{ROOT}/examples/essays", "--out", "{}"], "spacy pandas torch fsspec scipy.linalg"),
    ],
)
def test_start_up_imports_nothing_heavy(tmp_path, arguments, unwanted):
    script = (
        "import sys; from opt_prep.commands.main import main;main(standalone_mode=False); print(*sys.modules)"
    )
    for out in ("cold", "warm"):
        command = [sys.executable, "-c", script, *(part.format(tmp_path / out) for part in arguments)]
        loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not set(loaded) & set(unwanted.split())
