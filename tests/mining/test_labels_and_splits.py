import os
import tempfile

import datasets
import pandas as pd
import pytest

import opt_prep
from tests.prose import Writer


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = Writer()
    return pd.DataFrame({side: [writer.text(4) for _ in range(30)] for side in ("source", "target")})


def positives(summary):
    return sum(own["positive"] for own in summary.splits.values())


def test_a_blank_label_beside_others_is_no_positive(frame):
    frame.assign(label=[""] * 10 + ["1", "0"] * 10).to_csv("pairs.csv", index=False)
    made = opt_prep.pairs("pairs.csv", out="set")
    assert (positives(made), made.without_label) == (10, 10)


@pytest.mark.parametrize(
    ("name", "cells"), [("is_match", [1, 0]), ("y2", [True, False]), ("verdict", ["same", "other"])]
)
def test_a_column_that_looks_like_labels_must_be_named(frame, name, cells):
    frame.assign(**{name: cells * 15}).to_parquet("pairs.parquet")
    with pytest.raises(opt_prep.InputError, match=f"'{name}' may hold labels"):
        opt_prep.pairs("pairs.parquet", out="set")
    assert positives(opt_prep.pairs("pairs.parquet", out="set", label_col="")) == 30


def test_minus_one_of_a_class_label_is_no_label(frame):
    rows = datasets.Dataset.from_pandas(frame[:3].assign(label=[0, 1, -1]))
    rows.cast_column("label", datasets.ClassLabel(names=["no", "yes"])).to_parquet("pairs.parquet")
    opt_prep.select_files("pairs.parquet", out="shards")
    assert opt_prep.open_results("shards").pairs()["label"].to_pylist() == [0, 1, None]


@pytest.mark.parametrize(
    ("name", "cells"), [("split", ["train", "test"]), ("Usage", ["TRAIN", "dev"]), ("fold", [1, 2])]
)
def test_audit_reads_a_column_of_splits(frame, name, cells):
    pd.concat([frame.assign(**{name: cells[0]}), frame[:5].assign(**{name: cells[1]})]).to_csv(
        "set.csv", index=False
    )
    opt_prep.select_files("set.csv", out="shards")
    for found in map(opt_prep.audit, ("set.csv", "shards")):
        assert (found["findings"][0]["kind"], found["findings"][0]["pairs"]) == ("shared_pairs", 5)


def test_audit_finds_short_texts_that_differ_in_case_and_passes_nothing_unchecked(cli, frame):
    pd.DataFrame({"source": ["How do I do it?"], "target": ["Why?"]}).to_csv("train.csv", index=False)
    pd.DataFrame({"source": ["how do i  do it ?"], "target": ["Who?"]}).to_csv("test.csv", index=False)
    assert [each["kind"] for each in opt_prep.audit(["train.csv", "test.csv"])["findings"]] == ["near_copies"]
    with open("dev.csv", "w") as file:
        file.write("source,target\nOwls.,Bats.\nbroken\n")
    done = cli("audit", "train.csv", "dev.csv", "--on-error", "skip")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "A leak cannot be ruled out.")


def test_no_named_temporary_file_ever_holds_a_text(frame, tmp_path, monkeypatch):
    frame.to_csv("pairs.csv", index=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    os.mkdir(tempfile.tempdir)
    monkeypatch.setattr("shutil.rmtree", lambda *args, **options: None)
    monkeypatch.setattr(tempfile.TemporaryDirectory, "_rmtree", lambda *args, **options: None)
    opt_prep.pairs("pairs.csv", out="set")
    left = [path.read_bytes() for path in (tmp_path / "temporary").rglob("*") if path.is_file()]
    assert left
    assert not any(frame["source"][0].encode() in each for each in left)
