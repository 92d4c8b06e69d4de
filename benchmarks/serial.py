"""The share of `select`'s work, after start-up, that only one thread can do at a time.

That is skimming, and all else that holds Python's GIL, which py-spy samples. The work runs on one thread, so
that nothing waits, but it is read at the pace for some number of threads.

Usage: python -m benchmarks.serial INPUT OUT THREADS
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from benchmarks.bench import Bench
from benchmarks.timing import empty, print_table, python

_SAMPLES_A_SECOND = 250


def serial_share(bench: Bench) -> None:
    rows, samples = [], bench.folder / "samples.txt"
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--format", "raw"]
    spy += ["--rate", _SAMPLES_A_SECOND, "--output", samples, "--"]
    for threads in (2, 64):
        empty(bench.out)
        command = python("-m", "benchmarks.serial", bench.input("distinct.csv"), bench.out, threads)
        # py-spy may report a failure just because its child has ended.
        subprocess.run(list(map(str, [*spy, *command])), capture_output=True, check=False)
        total, skim = json.loads((bench.out / "seconds.json").read_text())
        stacks = (line.rsplit(" ", 1) for line in samples.read_text().splitlines())
        held = sum(int(count) for stack, count in stacks if "_measured" in stack and "of_each" not in stack)
        shares = {"skimming": skim / total, "other work under the GIL": held / _SAMPLES_A_SECOND / total}
        shares["serial share"] = sum(shares.values())
        rows.append(
            {"read as for": f"{threads} threads", **{name: f"{share:.1%}" for name, share in shares.items()}}
        )
    print_table("Serial work", rows)


def _run(path: str, out: Path, threads: int) -> tuple[float, float]:
    from opt_prep.base.read_options import ReadOptions
    from opt_prep.base.settings import Settings
    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.files.table import Pace
    from opt_prep.runs.job import Job
    from opt_prep.runs.options import RunOptions
    from opt_prep.runs.selecting import write_shards

    job, started = Job(open_inputs([path], ReadOptions()), Settings()), time.process_time()
    with mock.patch("opt_prep.runs.job.pace_for", lambda _: Pace.for_threads(threads)):
        write_shards(job, out, RunOptions(jobs=1))
    return time.process_time() - started, job.engine.times.seconds["skim"]


def _measured(path: str, out: Path, threads: int) -> None:
    (out / "seconds.json").write_text(json.dumps(_run(path, out / "measured", threads)))


if __name__ == "__main__":
    arguments = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    # The first run takes the start-up.
    _run(arguments[0], arguments[1] / "first", arguments[2])
    _measured(*arguments)
