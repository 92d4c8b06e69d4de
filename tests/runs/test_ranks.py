import collections
import json
import random
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.runs.description import Unit
from opt_prep.runs.job import Job
from opt_prep.runs.ranks import Share
from tests.runs.support import identities, make_pairs, rows_in, write_lines


def as_rank(corpus, out, rank, world_size, *more):
    ranked = ["--rank", rank, "--world-size", world_size]
    return ["select", corpus.path, "--out", out, "--shard-size", 4, *ranked, *more]


@given(st.lists(st.none() | st.integers(0, 10**13), min_size=1, max_size=8), st.integers(1, 12))
def test_every_unit_has_exactly_one_rank(sizes, world_size):
    shares = [Share(rank, world_size, sizes) for rank in range(world_size)]
    for unit in (Unit(file, number) for file in range(len(sizes)) for number in (9, 0, 3)):
        (owner,) = (share for share in shares if share.owns(unit))
        assert owner.touches(unit.file)


def test_one_file_is_dealt_out_in_turn():
    assert [number for number in range(10) if Share(1, 3, [999]).owns(Unit(0, number))] == [1, 4, 7]


def test_ranks_get_even_work_and_open_only_their_own_of_many_files():
    rng = random.Random(1)
    counts = [4000, *(rng.randint(1, 40) for _ in range(300))]
    shares = [Share(rank, 20, counts) for rank in range(20)]
    for share in shares:
        units = sum(share.owns(Unit(file, n)) for file, count in enumerate(counts) for n in range(count))
        assert units == pytest.approx(sum(counts) / 20, abs=3)
    assert sum(share.touches(file) for share in shares for file in range(len(counts))) < len(counts) + 20


def test_whoever_finishes_last_writes_success(cli, corpus, tmp_path):
    for rank in (2, 0):
        assert "unfinished until the other ranks end" in cli(*as_rank(corpus, tmp_path, rank, 3)).stderr
        assert not (tmp_path / "_SUCCESS").exists()
        assert cli("verify", tmp_path).exit_code == 1
    assert f"{tmp_path} is finished" in cli(*as_rank(corpus, tmp_path, 1, 3)).stderr
    assert rows_in(tmp_path) == corpus.rows
    assert cli("verify", tmp_path).exit_code == 0


def test_a_rank_parses_only_its_own_units(cli, tmp_path, monkeypatch):
    path, loaded, select = write_lines(tmp_path / "pairs.jsonl", make_pairs(20)), [], Job.select

    def watched(job, item):
        loaded.append((item[1].first, item[1].count))
        return select(job, item)

    monkeypatch.setattr(Job, "select", watched)
    cli("select", path, "--out", tmp_path / "out", "--shard-size", 3, "--rank", 1, "--world-size", 3)
    assert sorted(loaded) == [(3, 3), (12, 3)]


@pytest.mark.parametrize("attempt", range(5))
def test_three_ranks_each_started_twice_at_once(launch, cli, corpus, tmp_path, attempt):
    # The twins differ in a limit, so their records differ, and may their shards' bytes.
    commands = [
        {"args": as_rank(corpus, tmp_path / "out", rank, 3, "--max-sentences", limit)}
        for rank in range(3)
        for limit in (1000, 2000)
    ]
    for code, messages in launch(*commands):
        assert code == 0, messages
        assert "Warning" not in messages
    assert rows_in(tmp_path / "out") == corpus.rows
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_a_twin_that_is_killed_does_no_harm(launch, cli, corpus, tmp_path):
    for step in range(5, 100, 12):
        args = as_rank(corpus, tmp_path / str(step), 0, 1)
        (code, messages), _ = launch(
            {"args": args}, {"args": args, "signal": signal.SIGKILL, "at_step": step}
        )
        assert code == 0, messages
        assert cli("verify", tmp_path / str(step)).exit_code == 0
        assert rows_in(tmp_path / str(step)) == corpus.rows


def test_of_two_different_commands_that_start_at_once_one_is_refused(launch, corpus, tmp_path):
    for attempt in range(4):
        out = tmp_path / str(attempt)
        ended = launch(*({"args": as_rank(corpus, out, rank, 2, "--k", rank + 1)} for rank in range(2)))
        assert sorted(code for code, _ in ended) == [0, 1]
        assert len({len(row["source_indices"]) for row in rows_in(out)}) == 1


def test_another_world_size_finishes_what_one_began(cli, corpus, tmp_path):
    cli(*as_rank(corpus, tmp_path, 1, 3))
    before = identities(tmp_path)
    for rank in range(40):
        assert cli(*as_rank(corpus, tmp_path, rank, 40)).exit_code == 0
    assert before.items() <= identities(tmp_path).items()
    assert (tmp_path / "_SUCCESS").exists()
    assert rows_in(tmp_path) == corpus.rows


def test_ranks_that_stream_give_each_row_once(cli, corpus):
    lines = [line for rank in range(3) for line in cli(*as_rank(corpus, "-", rank, 3)).stdout.splitlines()]
    ids = collections.Counter(json.loads(line)["id"] for line in lines)
    assert ids == collections.Counter(row["id"] for row in corpus.rows)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--rank", 1], "go together"),
        (["--world-size", 2], "go together"),
        (["--rank", 3, "--world-size", 3], "the last of 3 is 2"),
        (["--rank", -1, "--world-size", 3], "from 0 up"),
        (["--rank", 0, "--world-size", 2, "--overwrite"], "erase the others' shards"),
    ],
)
def test_bad_ranks_are_usage_errors(cli, corpus, tmp_path, options, named):
    result = cli("select", corpus.path, "--out", tmp_path / "out", *options)
    assert result.exit_code == 2
    assert named in result.stderr
    assert not (tmp_path / "out").exists()
