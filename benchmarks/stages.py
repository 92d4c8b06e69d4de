"""Processor seconds by stage for one run of `select`, as JSON.

Usage: python -m benchmarks.stages INPUT OUT
"""

import json
import sys
import time

from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.execution.job import Job
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.runs import write_shards
from opt_prep.pairing.discovery import open_inputs


def main(path: str, out: str) -> None:
    job = Job(open_inputs([path], ReadOptions()), Settings())
    seconds = {"start": time.process_time()}
    write_shards(job, out, RunOptions())
    seconds |= job.engine.times.seconds
    print(json.dumps({**seconds, "other": time.process_time() - sum(seconds.values())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
