"""Processor seconds by stage for one run of `select`, as JSON.

Usage: python -m benchmarks.stages INPUT OUT
"""

import json
import sys
import time

from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards


def main(path: str, out: str) -> None:
    job = Job(open_inputs([path], ReadOptions()), Settings())
    seconds = {"start": time.process_time()}
    write_shards(job, out, RunOptions())
    seconds |= job.engine.times.seconds
    print(json.dumps({**seconds, "other": time.process_time() - sum(seconds.values())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
