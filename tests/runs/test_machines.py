"""What shared machines do to a job: forks, and few cores."""

import io
import os
import threading

import pytest

import opt_prep
from opt_prep.runs.job import Job
from tests.runs.support import run_python


def test_forked_data_loader_workers_select_and_read_after_the_parent_has(corpus, tmp_path):
    code = """
        import sys
        import opt_prep, pyarrow as pa, torch.utils.data as data

        pairs, out = sys.argv[1:]
        opt_prep.select_files(pairs, out=out, shard_size=5, jobs=2)
        list(opt_prep.read_shards(out))

        class Rows(data.IterableDataset):
            def __iter__(self):
                worker = data.get_worker_info()
                opt_prep.select_files(pairs, out=f"{out}-{worker.id}", shard_size=5, jobs=2)
                for batch in opt_prep.read_shards(out, worker=worker.id, num_workers=worker.num_workers):
                    for row in batch.to_pylist():
                        assert opt_prep.select(row["source_text"], row["target_text"]).source_text
                        yield row["id"]

        loader = data.DataLoader(Rows(), None, num_workers=2, multiprocessing_context="fork", timeout=200)
        print(*sorted(loader))
    """
    assert run_python(code, corpus.path, tmp_path / "out").split() == sorted(row["id"] for row in corpus.rows)


@pytest.fixture
def threads_used(corpus, tmp_path, monkeypatch):
    seen, select = set(), Job.select
    monkeypatch.setattr(Job, "select", lambda *args: seen.add(threading.get_ident()) or select(*args))
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)

    def count():
        seen.clear()
        opt_prep.select_files(corpus.path, out=tmp_path, shard_size=1, overwrite=True)
        return len(seen)

    if count() < 2:
        pytest.skip("this job has one core already")
    return count


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity masks")
def test_threads_stay_within_the_affinity_mask(threads_used):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert threads_used() == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_threads_stay_within_what_slurm_granted(threads_used, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert threads_used() == 1


def test_threads_stay_within_a_cgroup_quota(threads_used, monkeypatch):
    quota, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open

    def open_quota(path, *args, **options):
        return io.StringIO("100000 100000") if path == quota else real_open(path, *args, **options)

    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr("builtins.open", open_quota)
    assert threads_used() == 1


def test_local_runs_and_readers_import_nothing_that_they_do_not_need(corpus, tmp_path):
    code = """
        import sys
        import opt_prep
        from opt_prep.commands.main import main

        def loaded(*names):
            return [name for name in names if name in sys.modules]

        pairs, out, finished = sys.argv[1:]
        main(["verify", finished], standalone_mode=False)
        list(opt_prep.read_shards(finished))
        reading = loaded("numba", "torch", "fsspec", "pandas")
        for where in (out, out, "-"):
            main(["select", pairs, "--lang", "en", "--out", where], standalone_mode=False)
        print(reading, loaded("torch", "fsspec", "pandas", "dask", "distributed", "spacy", "tqdm"))
    """
    assert run_python(code, corpus.path, tmp_path, corpus.path.with_name("shards")).endswith("\n[] []")
