import multiprocessing
import subprocess
import sys
import time

import psutil
import pytest

import opt_prep
from opt_prep.runs import ranks
from tests.runs.support import environment, make_pairs, rows_in, write_lines


@pytest.fixture(autouse=True)
def a_process_for_each_job(monkeypatch):
    monkeypatch.setattr(ranks, "_THREADS_A_PROCESS", 1)
    monkeypatch.setattr(ranks, "_BYTES_A_PROCESS", 1000)


def test_processes_give_the_rows_and_counts_of_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "pairs.jsonl", [*make_pairs(20), "{", *make_pairs(20)])
    options = {"shard_size": 4, "on_error": "skip"}
    alone = opt_prep.select_files("pairs.jsonl", out="alone", jobs=1, **options)
    opt_prep.select_files("pairs.jsonl", out="shared", jobs=1, k=1, **options)
    own, write = [], ranks.write_rank
    monkeypatch.setattr(ranks, "write_rank", lambda *given: own.append(write(*given)) or own[-1])
    assert opt_prep.select_files("pairs.jsonl", out="shared", jobs=3, overwrite=True, **options) == alone
    assert own[0].written.rows < 20
    assert rows_in("shared") == rows_in("alone")
    assert opt_prep.verify("shared").sound
    assert opt_prep.select_files("pairs.jsonl", out="shared", jobs=2, **options).resumed_rows == 40


def test_a_bad_row_in_another_process_stops_the_run(tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", [*make_pairs(5), "{", *make_pairs(2)])
    with pytest.raises(opt_prep.InputError, match="row 6"):
        opt_prep.select_files(path, out=tmp_path / "out", jobs=2, shard_size=4)


def select_in_processes(path, out):
    ranks._THREADS_A_PROCESS = ranks._BYTES_A_PROCESS = 1
    opt_prep.select_files(path, out=out, jobs=2, shard_size=4)
    # Time for whatever the run has left behind to end its caller.
    time.sleep(0.5)


def test_a_daemonic_process_may_be_the_first(tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", make_pairs(20))
    context = multiprocessing.get_context("spawn")
    worker = context.Process(target=select_in_processes, args=(path, tmp_path / "out"), daemon=True)
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    assert len(rows_in(tmp_path / "out")) == 20


def test_no_process_is_left_after_a_run(tmp_path):
    before = set(psutil.Process().children())
    opt_prep.select_files(write_lines(tmp_path / "pairs.jsonl", make_pairs(20)), out=tmp_path / "out", jobs=2)
    assert set(psutil.Process().children()) <= before


@pytest.fixture
def running(tmp_path):
    """A run of two processes, each of which has written a shard."""
    path = write_lines(tmp_path / "pairs.jsonl", make_pairs(1000))
    script = (
        "import sys, opt_prep; from opt_prep.runs import ranks as p;"
        "p._THREADS_A_PROCESS = p._BYTES_A_PROCESS = 1;"
        "opt_prep.select_files(sys.argv[1], out=sys.argv[2], jobs=2, shard_size=1)"
    )
    command = [sys.executable, "-c", script, path, tmp_path / "out"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as first:
        started = [tmp_path / "out" / "train" / f"part-00000-0000{unit}.parquet" for unit in range(2)]
        while first.poll() is None and not all(shard.exists() for shard in started):
            time.sleep(0.01)
        yield first
        first.kill()


def test_the_other_processes_end_with_the_first(running, tmp_path):
    others = psutil.Process(running.pid).children()
    running.kill()
    running.communicate(timeout=60)
    while any(other.is_running() and other.status() != psutil.STATUS_ZOMBIE for other in others):
        time.sleep(0.05)
    assert sum(int(shard.stem[-1]) % 2 for shard in (tmp_path / "out" / "train").iterdir()) < 500


def test_a_killed_child_is_reported(running):
    for other in psutil.Process(running.pid).children():
        other.kill()
    assert "one of the run's processes ended with status" in running.communicate()[1]
