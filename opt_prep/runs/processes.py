"""Ranks as the processes of one large machine, since Python's lock limits a process to a few cores.

The command's own process is rank 0. The others are plain child processes, which a daemonic worker of a pool
may start too. Each reads its task from its standard input, and ends when that closes. So none outlives its
parent, however that ends.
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
from collections.abc import Iterator

from opt_prep.base.errors import MORE_MEMORY, OptPrepError
from opt_prep.base.resources import available_cores, python_command
from opt_prep.files.backends import remove_open_drafts
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.ranks import RankReport, RemoteRun, Share, write_rank
from opt_prep.runs.shard_folder import ShardFolder
from opt_prep.runs.stages import Progress

_log = logging.getLogger(__name__)
# A process takes a second to start, and needs units of its own.
_THREADS_A_PROCESS = 4
_BYTES_A_PROCESS = 256 << 20


def process_count(job: Job, how: RunOptions) -> int:
    """Returns 1 for a rank of a job array, and for a run that reads a pipe or a URL, or loads a model."""
    if how.rank is not None or "models" in job.description:
        return 1
    # Asking for the granted cores imports joblib, which a small machine or a small input can spare.
    if (how.jobs or os.cpu_count() or 1) < 2 * _THREADS_A_PROCESS:
        return 1
    tables = {table for pair_input in job.inputs for table in pair_input.tables()}
    if not all(map(os.path.isfile, tables)):
        return 1
    by_size = sum(map(os.path.getsize, tables)) // _BYTES_A_PROCESS
    if by_size < 2:
        return 1
    by_cores = (how.jobs or available_cores()) // _THREADS_A_PROCESS
    return max(min(by_size, by_cores), 1)


def run_in_processes(
    job: Job, folder: ShardFolder, how: RunOptions, progress: Progress | None, count: int
) -> list[RankReport]:
    """Runs `count` ranks. The progress of this process stands for that of all."""

    def progress_of_all(records: int, share_done: float | None) -> None:
        if progress:
            progress(records * count, share_done)

    threads = (how.jobs or available_cores()) // count
    run = RemoteRun(job.inputs, job.engine.settings, folder, threads)
    with _children(count - 1) as children:
        for rank, child in enumerate(children, 1):
            _send(child, (run, rank, count))
        share = Share(0, count, folder.input_sizes())
        first_report = write_rank(job, folder, share, threads, progress_of_all, _log.warning)
        return [first_report, *map(_report_of, children)]


def serve_rank() -> None:
    """The main function of a child. It answers on its standard output, with a report or an exception."""
    # Ctrl-C and the terminal are the parent's.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    # Whatever a library prints must not get into the answer.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answer: RankReport | Exception
    try:
        run, rank, count = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        answer = run.write_rank(run.job(), Share(rank, count, run.folder.input_sizes()))
    except OptPrepError as error:
        answer = error
    except Exception as error:
        error.add_note(f"In a child process:\n{traceback.format_exc()}")
        answer = error
    with answers:
        pickle.dump(answer, answers)


@contextlib.contextmanager
def _children(count: int) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """Starts children that hold none of this process's streams, and have ended after the block."""
    command = python_command(__name__, "serve_rank")
    children = []
    try:
        for _ in range(count):
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            children.append(child)
        yield children
    finally:
        for child in children:
            assert child.stdin and child.stdout
            child.stdout.close()
            with contextlib.suppress(OSError):
                child.stdin.close()
        for child in children:
            child.wait()


def _send(child: "subprocess.Popen[bytes]", task: tuple[RemoteRun, int, int]) -> None:
    assert child.stdin
    # A child that has died is noticed when its report is missing.
    with contextlib.suppress(OSError):
        pickle.dump(task, child.stdin)
        child.stdin.flush()


def _report_of(child: "subprocess.Popen[bytes]") -> RankReport:
    assert child.stdout
    try:
        answer: RankReport | Exception = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise OptPrepError(
            f"one of the run's processes ended with status {child.wait()}. If memory ran out, {MORE_MEMORY}. "
            "Finished shards are kept: run the same command again to do the rest."
        ) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    remove_open_drafts()
    os._exit(1)
