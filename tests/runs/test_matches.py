"""`--passages`, `--links` and `--min-score` in every way that a run is carried out."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import opt_prep
from tests.prose import Writer

OPTIONS = {"passages": True, "links": True, "min_score": 0.5}
FLAGS = ["--passages", "--links", "--min-score", 0.5, "--shard-size", 4, "--on-error", "skip"]
COPIED = [0, 1, 2, 9, 11]


@pytest.fixture
def frame():
    writer = Writer()
    targets = [writer.text(8) for _ in range(12)]
    sources = [f"{writer.text(3)} {each if row in COPIED else ''}" for row, each in enumerate(targets)]
    return pd.DataFrame(
        {"id": list(map(str, range(12))), "source": sources, "target": targets}, range(100, 112)
    )


@pytest.fixture
def pairs(frame, tmp_path):
    path = tmp_path / "pairs.jsonl"
    path.write_text(frame.to_json(orient="records", lines=True) + "not json\n")
    return path


def rows_of(folder):
    return pa.Table.from_batches(opt_prep.read_shards(folder)).to_pylist()


def test_rows_read_are_written_rejected_or_left_out(cli, pairs, frame, tmp_path):
    out = tmp_path / "out"
    result = cli("select", pairs, *FLAGS, "--out", out)
    assert "left out 7 of 13 pairs" in result.stderr
    assert rows_of(out) == opt_prep.select_table(frame, **OPTIONS).to_pylist()
    assert [row["id"] for row in rows_of(out)] == list(map(str, COPIED))
    assert "left out: 7 pairs" in cli("verify", out).stdout
    again = opt_prep.select_files(pairs, out=out, shard_size=4, on_error="skip", **OPTIONS)
    assert (again.records, again.resumed_rows, again.rejected, again.left_out) == (13, 5, 1, 7)


def test_a_frame_keeps_the_index_of_the_rows_that_stay(frame):
    assert list(opt_prep.select_frame(frame, min_score=0.5).index) == [100 + row for row in COPIED]
    assert opt_prep.select_frame(frame, min_score=2).empty


def test_pipes_ranks_and_dask_give_the_same_rows(cli, pairs, frame, tmp_path):
    expected = opt_prep.select_table(frame, **OPTIONS).to_pylist()
    assert list(map(json.loads, cli("select", pairs, *FLAGS, "--out", "-").stdout.splitlines())) == expected
    for rank in (1, 0):
        cli("select", pairs, *FLAGS, "--rank", rank, "--world-size", 2, "--out", tmp_path / "ranks")
    assert rows_of(tmp_path / "ranks") == expected
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        cli("select", pairs, *FLAGS, "--scheduler", cluster.scheduler_address, "--out", tmp_path / "dask")
    assert rows_of(tmp_path / "dask") == expected


@pytest.mark.parametrize("change", [{"passages": False}, {"links": False}, {"min_score": 0.4}])
def test_resuming_with_another_value_is_refused(pairs, tmp_path, change):
    opt_prep.select_files(pairs, out=tmp_path / "out", on_error="skip", **OPTIONS)
    with pytest.raises(opt_prep.OptPrepError, match=f"{next(iter(change))} was"):
        opt_prep.select_files(pairs, out=tmp_path / "out", on_error="skip", **OPTIONS | change)


def test_a_column_called_passages_can_be_kept_unless_they_are_asked_for(frame):
    frame["passages"] = "mine"
    assert set(opt_prep.select_frame(frame, keep="passages")["passages"]) == {"mine"}
    with pytest.raises(opt_prep.UsageError, match="have a column of that name"):
        opt_prep.select_frame(frame, keep="passages", passages=True)
