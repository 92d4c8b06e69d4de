"""A run on a large machine, as the ranks of a job array. Python's lock caps one process at a few cores."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from opt_prep.core.settings import Settings
from opt_prep.core.threads import available_cores
from opt_prep.execution.counts import Counts, Summary
from opt_prep.execution.job import Job
from opt_prep.execution.progress import Progress
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.runs import start_again, write_shards
from opt_prep.pairing.input import PairInput
from opt_prep.shards.columns import choose_columns
from opt_prep.shards.description import Origin
from opt_prep.storage.drafts import remove_open_drafts

# A process takes a second to start, and needs units of its own.
_THREADS_A_PROCESS, _BYTES_A_PROCESS = 4, 256 << 20


def write_on_all_cores(
    job: Job, out: str, how: RunOptions, progress: Progress | None, origin: Origin | None
) -> Summary:
    """As `write_shards`. This process is rank 0, and its progress stands for that of all."""
    if not out or (count := _process_count(job, how)) < 2:
        return write_shards(job, out, how, progress, origin)
    import joblib

    if how.overwrite:
        # A mistake in --columns must not cost the old run.
        choose_columns(job.schema, how.columns)
        start_again(job, out)
    each = replace(
        how, overwrite=False, rank=0, world_size=count, jobs=(how.jobs or available_cores()) // count
    )
    shared = job.inputs, job.engine.settings, out, origin, os.getcwd(), os.getpid()
    others = joblib.Parallel(
        max(count - 1, 2), backend="loky", batch_size=1, max_nbytes=None, return_as="generator"
    )(joblib.delayed(_run_rank)(*shared, replace(each, rank=rank)) for rank in range(1, count))
    with contextlib.closing(others):
        ours = write_shards(
            job, out, each, progress and (lambda done, share: progress(done * count, share)), origin
        )
        parts = [ours, *others]
    # Two ranks that end together may each have missed the other's last shard.
    finished = any(part.finished for part in parts) or write_shards(job, out, each, None, origin).finished
    resumed = sum(part.resumed_rows for part in parts)
    return Summary(**asdict(sum(parts, Counts())), resumed_rows=resumed, finished=finished)


def _process_count(job: Job, how: RunOptions) -> int:
    """1 for a run that is shared out already, reads a pipe or a URL, or would load a model many times."""
    tables = {table for each in job.inputs for table in each.tables()}
    if (
        how.rank is not None
        or how.scheduler
        or (how.jobs or os.cpu_count() or 1) < 2 * _THREADS_A_PROCESS
        or "models" in job.description
        or not all(map(os.path.isfile, tables))
    ):
        return 1
    if (most := sum(map(os.path.getsize, tables)) // _BYTES_A_PROCESS) < 2:
        return 1
    return min(most, (how.jobs or available_cores()) // _THREADS_A_PROCESS)


def _run_rank(
    inputs: Sequence[PairInput],
    settings: Settings,
    out: str,
    origin: Origin | None,
    folder: str,
    parent: int,
    how: RunOptions,
) -> Summary:
    # The folder lists the skipped rows, and rank 0 says all else.
    logging.disable()
    os.chdir(folder)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    return write_shards(
        Job(inputs, settings, how.shard_size, min_score=how.min_score), out, how, None, origin
    )


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    remove_open_drafts()
    os._exit(1)
