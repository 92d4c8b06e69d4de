import contextlib
import gzip
import os
import signal
import subprocess
import sys
import time

import dask
import distributed
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards
from tests.runs.support import (
    COMMAND,
    contents,
    environment,
    flip_a_byte,
    free_port,
    identities,
    make_pairs,
    rows_in,
    run_python,
    server,
    shards_in,
    write_lines,
)

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two worker processes, in a working directory of their own."""
    home, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    scheduler = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", port, *_LOOPBACK]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", 2, "--no-nanny"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(server(scheduler, home / "scheduler.log"))
        command = [*worker, "--local-directory", home, *_LOOPBACK]
        for n in range(2):
            stack.enter_context(server(command, home / f"worker{n}.log"))
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client


def test_one_process_three_ranks_and_dask_give_the_same_rows(cli, corpus, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs").symlink_to(corpus.path)
    args = ["select", "pairs", "--shard-size", 4, "--out"]
    assert "Wrote 60 pairs to dask" in cli(*args, "dask", "--scheduler", cluster[0]).stderr
    cli(*args, "alone")
    for rank in range(3):
        cli(*args, "ranks", "--rank", rank, "--world-size", 3)
    for out in ("dask", "alone", "ranks"):
        assert rows_in(out) == corpus.rows
        assert [path.name for path in shards_in(out)] == [path.name for path in shards_in("alone")]
        assert cli("verify", out).exit_code == 0


def test_dask_resumes_and_repairs_what_ranks_began(cli, corpus, cluster, tmp_path):
    args = ["select", corpus.path, "--shard-size", 4, "--out", tmp_path]
    cli(*args, "--rank", 1, "--world-size", 2)
    damaged, *kept = identities(tmp_path).items()
    flip_a_byte(damaged[0])
    assert cli(*args, "--scheduler", cluster[0], "--jobs", 2).exit_code == 0
    assert rows_in(tmp_path) == corpus.rows
    assert set(kept) < identities(tmp_path).items()
    assert cli("verify", tmp_path).exit_code == 0


def test_every_kind_of_input_gives_the_same_rows_on_dask_and_in_ranks(cli, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs, folder = make_pairs(40), tmp_path / "in"
    plain = write_lines(tmp_path / "plain.jsonl", pairs)
    texts = [write_lines(folder / "texts" / f"{n}.txt", [pair["source"]]) for n, pair in enumerate(pairs[:4])]
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    pq.write_table(pa.Table.from_pylist(pairs[:9]), folder / "b.parquet", row_group_size=4)
    pd.DataFrame(pairs[:7]).to_csv(folder / "c.csv", index=False, encoding="utf-16")
    named = (f"texts/{text.name},texts/0.txt" for text in texts)
    write_lines(folder / "d.csv", ["source_path,target_path", *named])
    for inputs, count in ((["in"], 60), (["in/texts", "in/texts", "--cross"], 12)):
        args = ["select", *inputs, "--shard-size", 2, "--out"]
        cli(*args, f"alone{count}")
        cli(*args, f"shared{count}", "--rank", 1, "--world-size", 3)
        assert cli(*args, f"shared{count}", "--scheduler", cluster[0]).exit_code == 0
        assert len(rows_in(f"alone{count}")) == count
        assert rows_in(f"shared{count}") == rows_in(f"alone{count}")


def test_a_bad_row_on_a_worker_is_reported_or_skipped(cli, cluster, tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", [*make_pairs(5), "{"])
    args = ["select", path, "--shard-size", 2, "--out", tmp_path / "out", "--scheduler", cluster[0]]
    result = cli(*args)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: {path}")
    assert "skipped 1 of 6 rows" in cli(*args, "--on-error", "skip").stderr
    assert len(rows_in(tmp_path / "out")) == 5


def test_a_worker_that_would_give_other_rows_is_refused(corpus, cluster, tmp_path):
    job = Job(open_inputs([corpus.path], ReadOptions()), Settings())
    job.description["algorithm"] += 1
    with pytest.raises(opt_prep.OptPrepError, match="same versions of opt-prep"):
        write_shards(job, tmp_path, RunOptions(scheduler=cluster[0]))
    assert contents(tmp_path) == {}


def test_a_worker_that_does_not_share_the_folder_is_refused(cli, corpus, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("opt_prep.files.folder.FolderStore.prepare", lambda store: None)
    result = cli("select", corpus.path, "--out", tmp_path / "out", "--scheduler", cluster[0])
    assert "a worker cannot see" in result.stderr
    assert not (tmp_path / "out").exists()


def test_dask_does_only_the_share_of_the_rank_that_it_is_given(cli, corpus, cluster, tmp_path):
    args = ["select", corpus.path, "--shard-size", 4, "--rank", 1, "--world-size", 3, "--out"]
    cli(*args, tmp_path / "alone")
    assert cli(*args, tmp_path / "dask", "--scheduler", cluster[0]).exit_code == 0
    assert 0 < len(rows_in(tmp_path / "dask")) < 60
    assert rows_in(tmp_path / "dask") == rows_in(tmp_path / "alone")


def test_workers_report_their_progress_and_skipped_rows(cluster, tmp_path, caplog):
    path = write_lines(tmp_path / "pairs.jsonl", [*make_pairs(39), "{"])
    job = Job(open_inputs([path], ReadOptions(on_error="skip")), Settings(), 4)
    told = []
    write_shards(job, tmp_path / "out", RunOptions(scheduler=cluster[0]), lambda *news: told.append(news))
    assert sum(records for records, _ in told) == 40
    assert f"skipped {path}, row 40" in caplog.text


def test_ranks_end_with_their_command(cluster, tmp_path):
    address, client = cluster
    out = tmp_path / "out"
    args = [
        "select",
        write_lines(tmp_path / "pairs.jsonl", make_pairs(8000)),
        "--out",
        out,
        "--shard-size",
        1,
    ]
    with subprocess.Popen([*COMMAND, *map(str, args), "--scheduler", address], env=environment()) as command:
        while command.poll() is None and not shards_in(out):
            time.sleep(0.01)
        command.kill()
    while any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()):
        time.sleep(0.05)
    # Four threads have each begun a rank of 500 units.
    assert 0 < len(shards_in(out)) < 500


def test_an_absent_scheduler_is_named(cli, corpus, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        result = cli("select", corpus.path, "--out", tmp_path, "--scheduler", address)
    assert result.exit_code == 1
    assert f"cannot reach a Dask scheduler at {address}" in result.stderr


def test_no_part_of_dask_prints_a_traceback_during_a_run(cluster):
    printed = run_python(
        """
        import contextlib, io, logging, sys
        with contextlib.redirect_stderr(io.StringIO()) as messages:
            from opt_prep.runs.cluster import map_on_dask

        def complain(when):
            for name in ("distributed.batched", "distributed.client", "tornado.application"):
                logging.getLogger(name).error(when, exc_info=OSError("closed"))

        for _ in map_on_dask(abs, [1], sys.argv[1]):
            complain("during")
        complain("after")
        print(messages.getvalue().count("during"), messages.getvalue().count("after"))
        """,
        cluster[0],
    )
    assert printed == "0 3"


def test_a_client_that_fails_to_cancel_its_tasks_still_ends_with_a_message(cluster, tmp_path):
    """Dask's client fails like this when it loses the scheduler while a task is being submitted."""
    script = """
import distributed, opt_prep.commands.main

async def fail(client):
    client.scheduler_comm = None
    raise RuntimeError("dictionary changed size during iteration")

def cut_off(client):
    client.loop.add_callback(client.scheduler_comm.comm.abort)
    return {"a worker": 1}

distributed.Client._reconnect, distributed.Client.nthreads = fail, cut_off
opt_prep.commands.main.main()
"""
    args = ["select", "--dataset", "demo", "--out", tmp_path, "--scheduler", cluster[0]]
    done = subprocess.run(
        [sys.executable, "-c", script, *args], capture_output=True, text=True, env=environment(), timeout=120
    )
    assert done.returncode == 1
    assert "Error: the Dask scheduler was lost" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_worker_killed_midway_loses_and_repeats_no_row(cli, cluster, tmp_path):
    """This test and the next come last, since they take the cluster apart."""
    address, client = cluster
    path, out, killed = (
        write_lines(tmp_path / "pairs.jsonl", make_pairs(600)),
        tmp_path / "out",
        tmp_path / "killed",
    )

    class DieOnceInATask(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and (shards := len(list(out.glob("*/*.parquet")))) >= 20:
                with contextlib.suppress(FileExistsError):
                    os.symlink(str(shards), killed)
                    os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DieOnceInATask())
    job = Job(open_inputs([path], ReadOptions()), Settings(), 4)
    summary = write_shards(job, out, RunOptions(scheduler=address))
    assert 20 <= int(os.readlink(killed)) < 150
    assert len(client.nthreads()) == 1
    assert summary.rows == 600
    opt_prep.select_files(path, out=tmp_path / "alone")
    assert rows_in(out) == rows_in(tmp_path / "alone")
    assert cli("verify", out).exit_code == 0


def test_a_lost_scheduler_leaves_a_message_and_a_folder_that_resumes(cli, cluster, tmp_path):
    address, client = cluster
    pairs, out = make_pairs(600), tmp_path / "out"

    class DieMidway(distributed.SchedulerPlugin):
        def transition(self, *_, **__):
            if len(list(out.glob("*/*.parquet"))) >= 20:
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DieMidway())
    client.close()
    args = ["select", write_lines(tmp_path / "pairs.jsonl", pairs), "--out", out, "--shard-size", 4]
    command = [*COMMAND, *map(str, args), "--scheduler", address]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 1
    assert "Finished shards are kept" in done.stderr
    assert "Traceback" not in done.stderr
    assert cli(*args).exit_code == 0
    assert [row["id"] for row in rows_in(out)] == [pair["id"] for pair in pairs]
