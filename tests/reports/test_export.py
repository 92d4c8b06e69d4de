import csv
import json
import tracemalloc

import pytest

import opt_prep
from opt_prep.reports.export import Export
from opt_prep.reports.options import ExportOptions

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


def test_the_table_is_not_held_in_memory(jsonl, tmp_path):
    opt_prep.select_files(
        jsonl([{"source": ["word " * 1000], "target": ["word"]}] * 4000), out=tmp_path / "big"
    )
    export = Export(str(tmp_path / "big"), ExportOptions())
    tracemalloc.start()
    size = sum(map(len, export.lines()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One row group of 8 MB is read at a time.
    assert size > 20e6 and peak < size / 4
