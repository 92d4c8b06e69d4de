"""Nothing reaches the shards or a message that the user did not mean to put there."""

import os
import shutil
from pathlib import Path

import duckdb
import pytest

import opt_prep


@pytest.fixture(autouse=True)
def received(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("received/a.txt", "received-too/secret.txt"):
        Path(name).parent.mkdir()
        Path(name).write_text(f"Owls hunt in {name}.")
    os.symlink("../received-too/secret.txt", "received/link.txt")


@pytest.mark.parametrize(
    "cell",
    [
        "../received-too/secret.txt",
        "link.txt",
        "{}/received-too/secret.txt",
        "file://{}/received-too/secret.txt",
    ],
)
def test_a_cell_names_only_what_lies_under_its_folder(tmp_path, cell):
    Path("received/pairs.csv").write_text(f"source_path,target_path\na.txt,{cell.format(tmp_path)}\n")
    with pytest.raises(opt_prep.InputError, match="allow_paths"):
        opt_prep.select_files("received/pairs.csv", out="shards")
    assert (
        opt_prep.select_files(
            "received/pairs.csv", out="shards", allow_paths="received-too", passages=True
        ).rows
        == 1
    )
    assert opt_prep.export("shards", rows="passages", out="passages.csv") == 1


def test_the_folder_holds_no_whole_path_and_finds_its_inputs_wherever_either_goes(tmp_path):
    Path("work").mkdir()
    Path("work/docs.csv").write_text("id,text\na,Owls hunt voles at night.\n")
    Path("work/pairs.csv").write_text("source_id,target_id\na,a\n")
    opt_prep.select_files(
        tmp_path / "work/pairs.csv", docs=tmp_path / "work/docs.csv", out="work/shards", passages=True
    )
    assert tmp_path.name not in Path("work/shards/.opt-prep/run.json").read_text()
    assert opt_prep.export(shutil.copytree("work/shards", "far/away"), rows="passages", out="a.csv") == 1
    assert opt_prep.export(Path("work").rename("moved") / "shards", rows="passages", out="a.csv") == 1


def test_a_name_cannot_forge_a_line(cli):
    Path("received/b\nWrote nothing.pdf").write_bytes(b"%PDF-broken")
    for more in ((), ("--on-error", "skip")):
        assert "\nWrote nothing" not in cli("mine", "received", "--out", "found", *more).stderr


def test_a_run_without_rows_can_be_queried():
    opt_prep.mine("received/a.txt", out="found")
    assert duckdb.sql("select count(source_id) from 'found/*/*.parquet'").fetchall() == [(0,)]
    assert opt_prep.verify("found").sound


def test_a_single_text_stands_in_every_row():
    rows = opt_prep.select_table({"source": "owl", "target": ["An owl.", "A bat.", "A cat."]})
    assert rows["source_text"].to_pylist() == ["owl"] * 3
