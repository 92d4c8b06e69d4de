"""The share of `select`'s work, after start-up, that only one thread can do at a time.

That is reading, and all else that holds Python's GIL, which py-spy samples. The work runs on one thread, so
that nothing waits.

Usage: python -m benchmarks.serial INPUT OUT
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.timing import empty, print_table, python

_SAMPLES_A_SECOND = 250


def serial_share(bench: Bench) -> None:
    samples = bench.folder / "samples.txt"
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--format", "raw"]
    spy += ["--rate", _SAMPLES_A_SECOND, "--output", samples, "--"]
    empty(bench.out)
    command = python("-m", "benchmarks.serial", bench.input("distinct.csv"), bench.out)
    # py-spy may report a failure just because its child has ended.
    subprocess.run(list(map(str, [*spy, *command])), capture_output=True, check=False)
    total, read = json.loads((bench.out / "seconds.json").read_text())
    stacks = (line.rsplit(" ", 1) for line in samples.read_text().splitlines())
    held = sum(int(count) for stack, count in stacks if "_measured" in stack and "of_each" not in stack)
    shares = {"reading": read / total, "other work under the GIL": held / _SAMPLES_A_SECOND / total}
    shares["serial share"] = sum(shares.values())
    print_table("Serial work", [{name: f"{share:.1%}" for name, share in shares.items()}])


def _run(path: str, out: Path) -> tuple[float, float]:
    from opt_prep.base.read_options import ReadOptions
    from opt_prep.base.settings import Settings
    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.runs.job import Job
    from opt_prep.runs.options import RunOptions
    from opt_prep.runs.selecting import write_shards

    job = Job(open_inputs([path], ReadOptions()), Settings())
    started = time.process_time()
    write_shards(job, out, RunOptions(jobs=1))
    return time.process_time() - started, job.engine.times.seconds["read"]


def _measured(path: str, out: Path) -> None:
    (out / "seconds.json").write_text(json.dumps(_run(path, out / "measured")))


if __name__ == "__main__":
    # The first run takes the start-up.
    _run(sys.argv[1], Path(sys.argv[2]) / "first")
    _measured(sys.argv[1], Path(sys.argv[2]))
