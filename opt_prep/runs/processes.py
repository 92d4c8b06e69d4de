"""A run on a large machine, as the ranks of a job array. Python's lock caps one process at a few cores.

The other ranks are plain child processes, which a daemonic worker of a pool may start too. Each reads its
task from its standard input, and ends when that closes. So none outlives its parent, however that ends.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from opt_prep.base.errors import MORE_MEMORY, OptPrepError
from opt_prep.base.resources import available_cores, python_command
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.backends import remove_open_drafts
from opt_prep.runs.backlog import Progress
from opt_prep.runs.description import Origin
from opt_prep.runs.job import Counts, Job, Summary
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import start_again, write_shards
from opt_prep.runs.shards import choose_columns

# A process takes a second to start, and needs units of its own.
_THREADS_A_PROCESS = 4
_BYTES_A_PROCESS = 256 << 20


class _RankTask(NamedTuple):
    inputs: Sequence[PairInput]
    settings: Settings
    out: str
    origin: Origin | None
    how: RunOptions


def write_on_all_cores(
    job: Job, out: str, how: RunOptions, progress: Progress | None, origin: Origin | None
) -> Summary:
    """As `write_shards`. This process is rank 0, and its progress stands for that of all."""
    count = _process_count(job, how) if out else 1
    if count < 2:
        return write_shards(job, out, how, progress, origin)
    if how.overwrite:
        # A mistake in --columns must not cost the old run.
        choose_columns(job.schema, how.columns)
        start_again(job, out)
    threads = (how.jobs or available_cores()) // count
    first = replace(how, overwrite=False, rank=0, world_size=count, jobs=threads)
    progress_of_all = progress and (lambda done, share: progress(done * count, share))
    with _children(count - 1) as children:
        for rank, child in enumerate(children, 1):
            _send(child, _RankTask(job.inputs, job.engine.settings, out, origin, replace(first, rank=rank)))
        parts = [write_shards(job, out, first, progress_of_all, origin)]
        parts += [_summary_of(child) for child in children]
    # Two ranks that end together may each have missed the other's last shard.
    finished = any(part.finished for part in parts) or write_shards(job, out, first, None, origin).finished
    resumed = sum(part.resumed_rows for part in parts)
    return Summary(**asdict(sum(parts, Counts())), resumed_rows=resumed, finished=finished)


def _process_count(job: Job, how: RunOptions) -> int:
    """1 for a run that is shared out already, reads a pipe or a URL, or would load a model many times."""
    tables = {table for pair_input in job.inputs for table in pair_input.tables()}
    if (
        how.rank is not None
        or how.scheduler
        or (how.jobs or os.cpu_count() or 1) < 2 * _THREADS_A_PROCESS
        or "models" in job.description
        or not all(map(os.path.isfile, tables))
    ):
        return 1
    most = sum(map(os.path.getsize, tables)) // _BYTES_A_PROCESS
    if most < 2:
        return 1
    return min(most, (how.jobs or available_cores()) // _THREADS_A_PROCESS)


@contextlib.contextmanager
def _children(count: int) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """They have ended after the block. They hold none of this process's streams."""
    command = python_command(__name__, "serve_rank")
    children = []
    try:
        for _ in range(count):
            children.append(
                subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                )
            )
        yield children
    finally:
        for child in children:
            assert child.stdin and child.stdout
            child.stdout.close()
            with contextlib.suppress(OSError):
                child.stdin.close()
        for child in children:
            child.wait()


def _send(child: "subprocess.Popen[bytes]", task: _RankTask) -> None:
    assert child.stdin
    # A child that has died is reported when its summary is missing.
    with contextlib.suppress(OSError):
        pickle.dump(task, child.stdin)
        child.stdin.flush()


def _summary_of(child: "subprocess.Popen[bytes]") -> Summary:
    assert child.stdout
    try:
        answer: Summary | Exception = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise OptPrepError(
            f"one of the run's processes ended with status {child.wait()}. If memory ran out, {MORE_MEMORY}. "
            "Finished shards are kept: run the same command again to do the rest."
        ) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve_rank() -> None:
    """What a child does."""
    # Ctrl-C is the parent's to handle. The folder lists the skipped rows, and rank 0 says all else.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    # Whatever a library prints must not get into the answer.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answer: Summary | Exception
    try:
        inputs, settings, out, origin, how = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        job = Job(inputs, settings, how.shard_size, min_score=how.min_score)
        answer = write_shards(job, out, how, None, origin)
    except OptPrepError as error:
        answer = error
    except Exception as error:
        error.add_note(f"In a child process:\n{traceback.format_exc()}")
        answer = error
    with answers:
        pickle.dump(answer, answers)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    remove_open_drafts()
    os._exit(1)
