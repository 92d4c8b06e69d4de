"""The job scripts, with the variables that Slurm would set. No Slurm runs here."""

import subprocess

import pytest

from tests.runs.support import ROOT, environment, run_python


@pytest.fixture
def array_task(tmp_path):
    """Run the array script with an `opt-prep` that prints its arguments."""
    (tmp_path / "opt-prep").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "opt-prep").chmod(0o755)

    def run(task, ids, step):
        values = {"ID": task, "MIN": ids[0], "MAX": ids[-1], "COUNT": len(ids), "STEP": step}
        variables = environment(**{f"SLURM_ARRAY_TASK_{name}": str(each) for name, each in values.items()})
        variables["PATH"] = f"{tmp_path}:{variables['PATH']}"
        command = ["bash", ROOT / "pipelines" / "slurm_array.sbatch", "my pairs", "--out", "shards"]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("ids", [range(3), range(1, 4), range(10, 40, 10), range(7, 8)])
def test_any_range_of_ids_gives_ranks_from_zero(array_task, ids):
    for rank, task in enumerate(ids):
        ranked = ["--rank", str(rank), "--world-size", str(len(ids))]
        printed = array_task(task, ids, ids.step).stdout.splitlines()
        assert printed == ["select", "my pairs", "--out", "shards", *ranked]


def test_an_uneven_list_of_ids_is_refused(array_task):
    result = array_task(2, [1, 2, 7], 1)
    assert (result.returncode, result.stdout) == (2, "")
    assert "not evenly spaced" in result.stderr


def test_the_jobqueue_example_asks_for_its_workers_and_passes_on_the_scheduler():
    code = """
        import runpy, subprocess, sys, dask_jobqueue, psutil

        (loopback,) = (name for name in psutil.net_if_addrs() if name in ("lo", "lo0"))
        dask_jobqueue.SLURMCluster.scale = lambda cluster, jobs: print(jobs, "jobs", cluster.job_script())
        subprocess.run = lambda command, check: print(*command[1:]) or subprocess.CompletedProcess(command, 0)
        sys.argv[2:] = ["--nodes", "3", "--cores", "6", "--interface", loopback, "--", "in", "--out", "out"]
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    printed = run_python(code, ROOT / "pipelines" / "dask_jobqueue_slurm.py")
    assert printed.startswith("3 jobs")
    assert "--cpus-per-task=6" in printed
    assert "--nthreads 6" in printed
    assert "-m opt_prep select in --out out --scheduler tcp://127.0.0.1:" in printed
