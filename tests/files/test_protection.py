"""No command writes over, or removes, what it reads or what its shards were made from."""

import os
import shutil
from pathlib import Path

import pytest

import opt_prep
from tests.runs.support import contents


@pytest.fixture
def refused(cli):
    def run(*args):
        before = contents(".")
        result = cli(*args)
        return result.exit_code == 2 and "is an input" in result.stderr and contents(".") == before

    return run


@pytest.mark.parametrize("change", ["none", "edited", "symlink", "hard link", "renamed", "moved and edited"])
def test_export_spares_the_input_of_its_shards(change, cli, refused, save, pairs):
    cli("select", out := save("d/pairs.csv", pairs), "--out", "shards")
    if "edited" in change:
        save(out, pairs[:1])
    if "moved" in change:
        out = f"{shutil.move('d', 'e')}/pairs.csv"
    if move := {"symlink": os.symlink, "hard link": os.link, "renamed": os.rename}.get(change):
        move(out, out := "other.csv")
    assert refused("export", "shards", "--out", out)


def test_export_replaces_its_own_earlier_table_even_under_the_inputs_name(cli, save, pairs):
    cli("select", save("d/pairs.csv", pairs), "--out", "shards")
    assert [cli("export", "shards", "--out", "pairs.csv").exit_code for _ in range(2)] == [0, 0]


def test_shards_of_the_first_release_know_their_input_by_name(refused, cli, save):
    shards = Path(__file__).parents[1] / "runs" / "version-1"
    name = opt_prep.verify(shards).run.inputs[0].name
    assert refused("export", shards, "--out", save(name, "mine"), "--output-format", "csv")


@pytest.mark.parametrize(
    "inputs",
    [
        ["p.csv"],
        ["ids.csv", "--docs", "a.txt"],
        ["--cross", "a.txt", "b.txt"],
        ["b.txt", "a.txt", "--line-pairs"],
    ],
)
def test_documents_are_spared(inputs, cli, refused, save):
    save("a.txt", "id,text\n1,Owls.\n")
    save("b.txt", "Bees.\nCats.\n")
    save("p.csv", "source_path,target_path\nb.txt,a.txt\n")
    save("ids.csv", "id1,id2\n1,1\n")
    assert cli("select", *inputs, "--out", "shards").exit_code == 0
    assert refused("export", "shards", "--out", "a.txt", "--output-format", "csv")
    assert refused("explain", *inputs, "--row", 1, "--html", "a.txt")


def test_overwrite_spares_shards_that_are_its_input(cli, refused, save, pairs):
    cli("select", save("a.csv", pairs), "--out", "o", "--columns", "source_text,target_text")
    for given in ("o/train/*.parquet", "o/train"):
        assert refused("select", given, "--out", "o", "--overwrite")
    assert cli("select", shutil.move("a.csv", "o"), "--out", "o", "--overwrite").exit_code == 0


def test_evaluate_does_not_select_again_from_an_export(cli):
    cli("select", "--dataset", "demo", "--out", "o")
    cli("export", "o", "--out", "a.csv")
    result = cli("evaluate", "a.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "output of 'opt-prep export'" in result.stderr
