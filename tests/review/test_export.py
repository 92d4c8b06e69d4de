import csv
import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opt_prep
from opt_prep.review import export as sorting
from opt_prep.review.export import Export, as_printed
from opt_prep.review.export_options import ExportOptions
from opt_prep.runs.results import open_results
from tests.runs.support import ROOT, make_pairs

TIDES = "Tides follow the moon."
PAIRS = [
    {"id": "none", "source": "Owls hunt.", "target": "Bees dance."},
    {"id": "=1+1", "source": f"Owls hunt.\n@É, {TIDES}", "target": f"-{TIDES} Owls sleep.", "label": 1},
    {"id": "weak", "source": ["Owls hunt mice."], "target": ["Bees dance.", "Owls sleep."], "label": 0},
    {"id": "none either", "source": "Owls hunt.", "target": ""},
]


@pytest.fixture
def shards(jsonl, tmp_path):
    opt_prep.select_files(jsonl(PAIRS), out=tmp_path / "shards", shard_size=2)
    return tmp_path / "shards"


@pytest.fixture
def export(cli, shards):
    def run(*args):
        result = cli("export", shards, "--out", "-", "--output-format", "jsonl", *args)
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def ids(rows):
    return [row["id"] for row in rows]


def test_pairs_are_sorted_with_ties_in_input_order(export):
    assert ids(export()) == ["=1+1", "weak", "none", "none either"]
    assert ids(export("--sort", "input")) == ids(PAIRS)
    assert ids(export("--top", 1)) == ["=1+1"]


def test_min_score_keeps_the_value_that_the_table_shows(export):
    weak = export()[1]
    assert ids(export("--min-score", weak["score"])) == ["=1+1", "weak"]
    assert ids(export("--sort", "cosine", "--min-score", weak["cosine"] + 1e-5)) == ["=1+1"]


def test_alignment_rows_point_into_their_documents(export):
    rows = export("--rows", "alignments", "--sort", "similarity")
    assert sorted(ids(rows)) == ["=1+1", "=1+1", "weak"]
    assert [row["similarity"] for row in rows] == sorted((row["similarity"] for row in rows), reverse=True)
    best, weak = rows[0], rows[ids(rows).index("weak")]
    assert (best["source_sentence"], best["target_sentence"]) == (f"@É, {TIDES}", f"-{TIDES}")
    assert PAIRS[1]["source"][best["source_start"] : best["source_end"]] == best["source_sentence"]
    assert (weak["target_index"], weak["target_sentence"], weak["target_start"]) == (1, "Owls sleep.", None)


def test_csv_cells_stay_text(cli, shards, tmp_path):
    out = tmp_path / "table.csv"
    assert "Wrote 4 rows" in cli("export", shards, "--out", out, "--bom").stderr
    with out.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert out.read_bytes().startswith(b"\xef\xbb\xbfid,")
    assert (rows[0]["id"], rows[0]["target_text"]) == ("'=1+1", f"'-{TIDES} Owls sleep.")
    assert [row["label"] for row in rows] == ["1", "0", "", ""]


def test_an_empty_table_has_its_header(cli, shards):
    assert cli("export", shards, "--out", "-", "--min-score", 99).stdout.splitlines()[1:] == []
    assert cli("export", shards, "--out", "-", "--min-score", 99).stdout.startswith("id,source_id,")


def test_a_failed_export_leaves_the_old_file(cli, shards, tmp_path):
    out = tmp_path / "out" / "table.csv"
    out.parent.mkdir()
    out.write_text("old")
    last = max(shards.glob("train/*.parquet"))
    last.write_bytes(bytes(last.stat().st_size))
    result = cli("export", shards, "--out", out)
    assert result.exit_code == 1 and last.name in result.stderr
    assert out.read_text() == "old" and list(out.parent.iterdir()) == [out]


def test_shards_with_few_columns_give_what_they_have(cli, jsonl, tmp_path):
    cli("select", jsonl(PAIRS), "--out", tmp_path / "few", "--columns", "id,score")
    assert cli("export", tmp_path / "few", "--out", "-").stdout.splitlines()[0] == "id,score"
    result = cli("export", tmp_path / "few", "--out", "-", "--sort", "cosine")
    assert result.exit_code == 1 and "without cosine" in result.stderr


def test_bad_options_are_usage_errors(cli, shards, tmp_path):
    for args, message in [
        (["--out", tmp_path / "table.xlsx"], "must end in .csv or .jsonl"),
        (["--out", shards / "table.csv"], "must lie outside"),
        (["--out", "-", "--sort", "similarity"], "needs --rows alignments"),
        (["--out", "-", "--split", "test"], "has no split"),
    ]:
        result = cli("export", shards, *args)
        assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("top", [1, 40, 1100, 5000])
def test_the_top_rows_are_the_first_of_the_whole_table(jsonl, tmp_path, top):
    opt_prep.select_files(jsonl(make_pairs(1200, sentences=3)), out=tmp_path / "many", shard_size=170)
    opt_prep.export(tmp_path / "many", out=tmp_path / "all.csv")
    opt_prep.export(tmp_path / "many", out=tmp_path / "top.csv", top=top)
    whole, first = ((tmp_path / name).read_text().splitlines() for name in ("all.csv", "top.csv"))
    assert len(whole) == 1201 and first == whole[: top + 1]


def test_the_table_is_not_held_in_memory(jsonl, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    pairs = jsonl([{"source": ["word " * 4000], "target": ["word"]}] * 8000)
    opt_prep.select_files(pairs, out=tmp_path / "big", shard_size=100)
    export = Export(open_results(tmp_path / "big"), ExportOptions())
    size, in_arrow, before = 0, 0, pa.total_allocated_bytes()
    tracemalloc.start()
    for block in export.blocks():
        size, in_arrow = size + len(block), max(in_arrow, pa.total_allocated_bytes() - before)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size > 160e6 and peak + in_arrow < size / 2


@given(
    st.lists(st.lists(st.sampled_from([0.0, 0.5, 1.0, math.nan]), max_size=6), max_size=5), st.integers(0, 9)
)
def test_merging_equals_one_stable_sort(parts, top):
    def in_order(rows):
        return sorted(rows, key=lambda row: 1 if math.isnan(row[0]) else -row[0])

    parts = [in_order((key, f"{n} {m}\n") for m, key in enumerate(keys)) for n, keys in enumerate(parts)]
    runs = (
        sorting._SortedLines(
            np.array([key for key, _ in rows]), pa.array([line for _, line in rows], pa.large_string())
        )
        for rows in parts
    )
    lines = [line for block in sorting._merged(runs, top or None) for line in block.to_pylist()]
    assert lines == [line for _, line in in_order(row for rows in parts for row in rows)][: top or None]


@given(st.lists(st.none() | st.floats(width=32, allow_nan=False) | st.floats(0, 1, width=32), max_size=20))
def test_scores_are_rounded_as_printing_rounds_them(values):
    expected = [value if value is None else float(f"{value:.6g}") for value in values]
    assert as_printed(pa.array(values, pa.float32())).to_pylist() == expected


@pytest.mark.parametrize("rows", ["pairs", "documents"])
def test_export_loads_neither_numba_nor_pandas(tmp_path, rows):
    opt_prep.mine(ROOT / "examples" / "essays", out=tmp_path / "found")
    script = (
        "import sys, opt_prep; opt_prep.export('found', rows=sys.argv[1], out='t.csv'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, rows], cwd=tmp_path, text=True).split()
    assert "opt_prep.review.export" in loaded and "numba" not in loaded
    assert rows == "documents" or "pandas" not in loaded
