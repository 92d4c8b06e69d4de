import json

import pyarrow.parquet as pq
import pytest

from opt_prep.base.messages import printable


def test_the_demo_finds_the_copied_sentences_late_in_each_document(cli, tmp_path):
    result = cli("select", "--dataset", "demo", "--out", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "9 pairs" in result.stderr
    positives = [row for row in pq.read_table(tmp_path / "out/train").to_pylist() if row["label"]]
    assert len(positives) == 3
    for row in positives:
        assert set(row["source_gold"]) <= set(row["source_indices"])
        assert set(row["target_gold"]) <= set(row["target_indices"])
        assert min(row["source_gold"]) > 20


@pytest.mark.parametrize(
    "option", [("--eps", 0), ("--eps", 1.5), ("--k", 0), ("--k", "many"), ("--lang", "qq")]
)
def test_a_bad_option_exits_2_and_writes_nothing(cli, tmp_path, option):
    result = cli("select", "--dataset", "demo", "--out", tmp_path / "out", *option)
    assert result.exit_code == 2
    assert option[0] in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_file_is_named(cli, tmp_path):
    result = cli("select", tmp_path / "gone.csv", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "gone.csv" in result.stderr


def test_a_labelled_sentence_that_does_not_exist_names_its_row(cli, tmp_path):
    rows = [{"source": "One. Two.", "target": "Three.", "source_gold": [gold]} for gold in (1, 2)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = cli("select", tmp_path / "pairs.jsonl", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "pairs.jsonl, row 2: source_gold names sentence 2" in result.stderr
    assert not list(tmp_path.rglob("*.parquet"))


def test_empty_documents_are_counted(cli, tmp_path):
    (tmp_path / "pairs.jsonl").write_text('{"source": "", "target": " "}\n{"source": "A cat.", "target": ""}')
    assert "3 empty documents" in cli("select", tmp_path / "pairs.jsonl", "--out", tmp_path / "out").stderr


def test_control_characters_cannot_reach_the_terminal():
    assert printable("a\x1b[2J\u202eb\né") == "a\\x1b[2J\\u202eb\\né"
