import subprocess
import sys
import time

import psutil
import pytest

import opt_prep
from opt_prep.execution import processes
from tests.execution.support import environment, make_pairs, rows_in, shards_in, write_lines


@pytest.fixture(autouse=True)
def a_process_for_each_job(monkeypatch):
    monkeypatch.setattr(processes, "_THREADS_A_PROCESS", 1)
    monkeypatch.setattr(processes, "_BYTES_A_PROCESS", 1000)


def test_processes_give_the_rows_and_counts_of_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "pairs.jsonl", [*make_pairs(20), "{", *make_pairs(20)])
    options = {"shard_size": 4, "on_error": "skip"}
    alone = opt_prep.select_files("pairs.jsonl", out="alone", jobs=1, **options)
    opt_prep.select_files("pairs.jsonl", out="shared", jobs=1, k=1, **options)
    own, write = [], processes.write_shards
    monkeypatch.setattr(processes, "write_shards", lambda *given: own.append(write(*given)) or own[-1])
    assert opt_prep.select_files("pairs.jsonl", out="shared", jobs=3, overwrite=True, **options) == alone
    assert own[0].rows < 20
    assert rows_in("shared") == rows_in("alone")
    assert opt_prep.verify("shared").sound
    assert opt_prep.select_files("pairs.jsonl", out="shared", jobs=2, **options).resumed_rows == 40


def test_a_bad_row_in_another_process_stops_the_run(tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", [*make_pairs(5), "{", *make_pairs(2)])
    with pytest.raises(opt_prep.InputError, match="row 6"):
        opt_prep.select_files(path, out=tmp_path / "out", jobs=2, shard_size=4)


def test_the_other_processes_end_with_the_first(tmp_path):
    path, out = write_lines(tmp_path / "pairs.jsonl", make_pairs(3000)), tmp_path / "out"
    script = (
        "import sys, opt_prep; from opt_prep.execution import processes as p;"
        "p._THREADS_A_PROCESS = p._BYTES_A_PROCESS = 1;"
        "opt_prep.select_files(sys.argv[1], out=sys.argv[2], jobs=3, shard_size=1)"
    )
    with subprocess.Popen([sys.executable, "-c", script, path, out], env=environment()) as first:
        started = [out / "train" / f"part-00000-0000{unit}.parquet" for unit in range(3)]
        while first.poll() is None and not all(each.exists() for each in started):
            time.sleep(0.01)
        others = psutil.Process(first.pid).children()
        first.kill()
    while any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in others):
        time.sleep(0.05)
    assert len(shards_in(out)) < 2000
