import itertools
import os
import random
import shutil
import signal
import time

import pytest

import opt_prep
from tests.runs.support import identities, make_pairs, rows_in, shards_in, write_lines


def check_truthful(folder, expected):
    """Whatever a crash left: every visible shard is whole, no row is there twice, `_SUCCESS` means all."""
    rows = rows_in(folder)
    assert rows == [row for row in expected if row["id"] in {each["id"] for each in rows}]
    assert not list((folder / ".opt-prep").rglob("*.parquet"))
    if (folder / "_SUCCESS").exists():
        assert rows == expected
    else:
        with pytest.raises(opt_prep.InputError):
            opt_prep.read_shards(folder)


def test_sigkill_at_many_seeded_moments(launch, corpus, cli, tmp_path):
    rng, kills_midway = random.Random(4), 0

    def args(out):
        return ["select", corpus.path, "--out", out, "--shard-size", 2, "--jobs", rng.choice([1, 2, 3])]

    launch({"args": args(tmp_path / "warm")})
    started = time.perf_counter()
    launch({"args": args(tmp_path / "undisturbed")})
    duration = time.perf_counter() - started
    for attempt in range(100):
        out, code, kills = tmp_path / str(attempt), None, 0
        while code != 0:
            before = identities(out)
            # The moments spread out with each kill, so that a run ends however slow the machine becomes.
            moment = rng.uniform(0, duration * (0.5 + 0.1 * kills))
            [(code, messages)] = launch({"args": args(out), "signal": signal.SIGKILL, "after": moment})
            assert code in (0, -signal.SIGKILL), messages
            check_truthful(out, corpus.rows)
            assert before.items() <= identities(out).items()
            kills += 1
            kills_midway += len(before) < len(shards_in(out)) and not (out / "_SUCCESS").exists()
        assert rows_in(out) == corpus.rows
        assert cli("verify", out).exit_code == 0
        assert not list((out / ".opt-prep" / "drafts").iterdir())
        if kills_midway >= 25:
            break
    assert kills_midway >= 25


@pytest.fixture
def small(tmp_path):
    """Three units: one with a reject, one of rejects only, and a short one."""
    good = make_pairs(2)
    path = write_lines(tmp_path / "pairs.jsonl", [good[0], "{", "{", "{", good[1]])
    args = ["select", path, "--shard-size", 2, "--on-error", "skip", "--jobs", 1]
    opt_prep.select_files(path, out=tmp_path / "expected", on_error="skip")
    return args, rows_in(tmp_path / "expected")


def test_sigkill_before_every_change_to_the_folder(launch, cli, small, tmp_path):
    args, expected = small
    for step in itertools.count():
        out = tmp_path / str(step)
        [(code, _)] = launch({"args": [*args, "--out", out], "signal": signal.SIGKILL, "at_step": step})
        check_truthful(out, expected)
        before = identities(out)
        assert "skipped 3 of 5 rows" in cli(*args, "--out", out).stderr
        assert rows_in(out) == expected
        assert before.items() <= identities(out).items()
        assert cli("verify", out).exit_code == 0
        if code == 0:
            break
    assert step > 30


def test_sigkill_during_overwrite_never_mixes_two_runs(launch, cli, small, tmp_path):
    args, expected = small
    cli(*args, "--k", 1, "--out", tmp_path / "old")
    old_rows = rows_in(tmp_path / "old")
    assert old_rows != expected
    for step in range(24):
        out = shutil.copytree(tmp_path / "old", tmp_path / str(step))
        command = [*args, "--overwrite", "--out", out]
        [(code, _)] = launch({"args": command, "signal": signal.SIGKILL, "at_step": step})
        assert code == -signal.SIGKILL
        check_truthful(out, old_rows if rows_in(out) and rows_in(out)[0] in old_rows else expected)
        assert cli(*command).exit_code == 0
        assert rows_in(out) == expected


@pytest.mark.parametrize(("number", "name"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_a_signal_ends_with_a_message_and_a_folder_that_resumes(launch, corpus, cli, tmp_path, number, name):
    args = ["select", corpus.path, "--out", tmp_path, "--shard-size", 2, "--jobs", 2]
    [(code, messages)] = launch({"args": args, "signal": number, "at_step": 80})
    assert code == 128 + number
    assert messages.splitlines()[-1].startswith(f"Stopped by {name}. Finished shards are kept")
    assert "Traceback" not in messages
    assert 0 < len(rows_in(tmp_path)) < len(corpus.rows)
    assert not list((tmp_path / ".opt-prep" / "drafts").iterdir())
    assert "were there already" in cli(*args).stderr
    assert rows_in(tmp_path) == corpus.rows


def test_a_write_that_fails_halfway_leaves_no_part_of_a_shard(launch, cli, tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", make_pairs(10) + make_pairs(10, seed=1, sentences=400))
    args = ["select", path, "--out", tmp_path / "out", "--shard-size", 10, "--k", "all"]
    [(code, messages)] = launch({"args": args, "file_limit": 50_000})
    assert code == 1
    assert messages.startswith(f"Error: cannot write to {tmp_path / 'out'}: File too large. Finished shards")
    assert len(messages.splitlines()) == 1
    assert len(rows_in(tmp_path / "out")) == 10
    assert not list((tmp_path / "out" / ".opt-prep" / "drafts").iterdir())
    assert cli(*args).exit_code == 0
    assert len(rows_in(tmp_path / "out")) == 20


@pytest.mark.parametrize("room", range(0, 20, 3))
def test_a_disk_that_fills_at_any_moment(corpus, cli, tmp_path, monkeypatch, room):
    syncs = itertools.count()

    def fsync(descriptor):
        if next(syncs) >= room:
            raise OSError(28, os.strerror(28))

    args = ["select", corpus.path, "--out", tmp_path, "--shard-size", 10]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = cli(*args)
    assert result.exit_code == 1
    assert f"cannot write to {tmp_path}: No space left on device" in result.stderr
    check_truthful(tmp_path, corpus.rows)
    assert cli(*args).exit_code == 0
    assert rows_in(tmp_path) == corpus.rows
