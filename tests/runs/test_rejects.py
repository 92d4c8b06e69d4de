import json

import pyarrow.parquet as pq
import pytest

from tests.runs.support import identities, make_pairs, rows_in, shards_in, write_lines


@pytest.fixture
def broken(tmp_path):
    """Rows 5, 7, 8 and 9 of 10 are bad. In units of three, the third has nothing else."""
    pairs = make_pairs(10)
    pairs[4], pairs[6:9] = "{oops", [{"source": "No target."}] * 3
    return write_lines(tmp_path / "pairs.jsonl", pairs)


def listed_rejects(out):
    files = sorted((out / ".opt-prep" / "rejects").iterdir())
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def test_skipped_rows_are_listed_summed_up_and_verified(cli, broken, tmp_path):
    out = tmp_path / "out"
    args = ["select", broken, "--out", out, "--shard-size", 3, "--on-error", "skip"]
    for _ in range(2):
        assert f"skipped 4 of 10 rows, listed in {out}/.opt-prep/rejects/" in cli(*args).stderr
        assert [row["id"] for row in rows_in(out)] == ["0-0", "0-1", "0-2", "0-3", "0-5", "0-9"]
        assert [(each["file"], each["row"]) for each in listed_rejects(out)] == [
            (str(broken), row) for row in (5, 7, 8, 9)
        ]
    assert "target" in listed_rejects(out)[1]["reason"]
    assert [path.stem[-1] for path in shards_in(out)] == ["0", "1", "3"]
    verified = cli("verify", out)
    assert verified.exit_code == 0
    assert "4 of 4 units" in verified.stdout
    assert "skipped: 4 rows" in verified.stdout


def test_a_lost_list_of_skipped_rows_is_reported_and_written_again(cli, broken, tmp_path):
    out = tmp_path / "out"
    args = ["select", broken, "--out", out, "--shard-size", 3, "--on-error", "skip"]
    cli(*args)
    (out / ".opt-prep" / "rejects" / "00000-00002.jsonl").unlink()
    assert "lost its list of skipped rows" in cli("verify", out).stdout
    cli(*args)
    assert len(listed_rejects(out)) == 4


def test_a_stream_names_every_skipped_row_on_stderr(cli, broken):
    result = cli("select", broken, "--out", "-", "--on-error", "skip")
    assert len(result.stdout.splitlines()) == 6
    assert result.stderr.count(f"Warning: skipped {broken}") == 4
    assert "skipped 4 of 10 rows" in result.stderr


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_run_stopped_by_a_bad_row_goes_on_with_skip(cli, broken, tmp_path, jobs):
    out = tmp_path / "out"
    args = ["select", broken, "--out", out, "--shard-size", 2, "--jobs", jobs]
    result = cli(*args)
    assert result.exit_code == 1
    assert str(broken) in result.stderr
    assert "With --on-error skip, the same command goes on" in result.stderr
    before = identities(out)
    assert len(before) == 2
    assert not (out / "_SUCCESS").exists()
    assert cli(*args, "--on-error", "skip").exit_code == 0
    assert before.items() <= identities(out).items()
    assert len(rows_in(out)) == 6


def test_a_run_that_fails_before_its_first_unit_does_not_block_the_corrected_one(cli, broken, tmp_path):
    out = tmp_path / "out"
    assert cli("select", broken, "--out", out).exit_code == 1
    assert not out.exists()
    write_lines(broken, make_pairs(10))
    assert cli("select", broken, "--out", out, "--k", 2).exit_code == 0


@pytest.mark.parametrize(("on_error", "lost"), [("fail", False), ("skip", False), ("skip", True)])
def test_a_raised_limit_gives_the_rows_that_it_held_back(cli, tmp_path, on_error, lost):
    pairs, out = make_pairs(9), tmp_path / "out"
    pairs[4]["source"] = "The bell rang again. " * 30
    path = write_lines(tmp_path / "pairs.jsonl", pairs)
    args = ["select", path, "--out", out, "--shard-size", 3, "--on-error", on_error]
    assert cli(*args, "--max-sentences", 20).exit_code == (on_error == "fail")
    first = next(iter(identities(out).items()))
    if lost:
        shards_in(out)[1].unlink()
    assert cli(*args, "--max-sentences", 30).exit_code == 0
    assert [row["id"] for row in rows_in(out)] == [pair["id"] for pair in pairs]
    assert first in identities(out).items()
    assert len({pq.read_schema(shard).metadata[b"opt_prep"] for shard in shards_in(out)}) == 1
    verified = cli("verify", out)
    assert verified.exit_code == 0
    assert "skipped" not in verified.stdout
    assert not list(out.glob(".opt-prep/rejects/*"))
