"""Ranks, and the tasks of stages, on the workers of a `dask.distributed` cluster.

Workers read the inputs and write to the folder themselves. Dask runs a lost worker's tasks again on the
others, and they go on from the files that are there.
"""

import contextlib
import copy
import functools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import distributed
from distributed.comm import CommClosedError

from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.locations import anchored
from opt_prep.files.web import begin_run, fetching_once
from opt_prep.matching.engine import Engine
from opt_prep.runs.job import Job
from opt_prep.runs.options import Progress, RunOptions
from opt_prep.runs.ranks import RankReport, RemoteRun, Share, check_unchanged
from opt_prep.runs.shard_folder import ShardFolder

_log = logging.getLogger(__name__)
# Spare ranks give work to workers that join later. But all ranks that share a file read through it, so there
# are only many where there are many files.
_FEWEST_RANKS = 16
_MOST_RANKS_FOR_FILES = 1024
_POLL_SECONDS = 0.005
_SHARING = "inputs and --out must be on a file system or store that all workers share"
# A worker's threads share one engine.
_cached_engine = functools.lru_cache(maxsize=2)(Engine)
_making_engine = threading.Lock()


def run_on_dask(
    job: Job, folder: ShardFolder, how: RunOptions, progress: Progress | None
) -> list[RankReport]:
    """Runs one rank for each thread of the cluster, or more."""
    with _connect(how.scheduler) as client:
        with folder.writing():
            folder.store.prepare()
        threads = sum(client.nthreads().values())
        count = max(threads, _FEWEST_RANKS, min(len(job.inputs), _MOST_RANKS_FOR_FILES))
        run = RemoteRun(list(map(_portable, job.inputs)), job.engine.settings, folder, how.jobs or 1)
        ranks = _Ranks(run, count, how, topic=f"opt-prep-{uuid.uuid4().hex}")
        if progress:
            client.subscribe_topic(ranks.topic, _progress_handler(progress, count))
        return list(_map(client, ranks.write, range(count)))


def map_on_dask(work: Callable[[Any], int], items: Sequence[Any], scheduler: str) -> Iterator[int]:
    """Yields `work(item)` for each item, in any order."""
    with _connect(scheduler) as client:
        yield from _map(client, functools.partial(_fetching_once, work), items)


@dataclass(frozen=True)
class _Ranks:
    """The ranks of one run, as the workers get them."""

    run: RemoteRun
    count: int
    how: RunOptions
    # The topic of the events by which the ranks report their progress.
    topic: str

    def write(self, rank: int) -> RankReport:
        folder = self.run.folder
        begin_run(folder.run.token)
        sizes = folder.input_sizes()
        # The command may itself be one rank of a job array.
        share_of_command = Share(self.how.rank or 0, self.how.world_size or 1, sizes)
        share = Share(rank, self.count, sizes, within=share_of_command)
        if not folder.store.is_prepared():
            raise OptPrepError(f"a worker cannot see {folder.store.location}; {_SHARING}")
        try:
            for file in share.files():
                check_unchanged(self.run.inputs[file], folder.run.inputs[file])
        except InputError as error:
            raise InputError(f"on a worker, {error}. Note that {_SHARING}.") from None
        with _making_engine:
            engine = _cached_engine(self.run.settings)
        job = self.run.job(engine)
        _check_same_rows(job.description, folder.run.description())
        return self.run.write_rank(job, share, functools.partial(self._report, rank))

    def _report(self, rank: int, records: int, share_done: float | None) -> None:
        worker = distributed.get_worker()
        # Dask cannot interrupt a task, so a rank would go on for hours after its command has ended.
        task = worker.state.tasks.get(worker.get_current_task())
        if task is None or task.state == "cancelled":
            raise OptPrepError("the command that began this rank has ended")
        worker.log_event(self.topic, [rank, records, share_done])


def _progress_handler(progress: Progress, ranks: int) -> Callable[[Any], None]:
    shares_done: dict[int, float] = {}

    def handle(event: Any) -> None:
        _time, (rank, records, share_done) = event
        if share_done is None:
            progress(records, None)
        else:
            shares_done[rank] = share_done
            progress(records, sum(shares_done.values()) / ranks)

    return handle


class _Opaque:
    """Keeps Dask from searching a value for tasks, as it does with tuples and lists."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _map(client: distributed.Client, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    # As the result of a task, `work` is sent once to each worker, and outlives the worker that holds it.
    sent_work = client.submit(getattr, _Opaque(work), "value", pure=False)
    futures = [client.submit(_call, sent_work, _Opaque(item), pure=False) for item in items]
    running = distributed.as_completed(futures, loop=client.loop)
    # Dask does not cancel a task that is submitted just as the scheduler is lost, so waiting might never end.
    while not running.is_empty():
        if running.has_ready():
            yield next(running).result()
        elif client.status == "running":
            time.sleep(_POLL_SECONDS)
        else:
            raise CommClosedError


def _call(work: Callable[[Any], object], item: _Opaque) -> object:
    return work(item.value)


def _fetching_once(work: Callable[[Any], int], item: Any) -> int:
    with fetching_once():
        return work(item)


@contextlib.contextmanager
def _connect(scheduler: str | None) -> Iterator[distributed.Client]:
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptPrepError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with _without_tracebacks():
        try:
            if not client.nthreads():
                _log.info("Waiting for workers to join %s.", scheduler)
            yield client
        except Exception as error:
            cause = _dask_failure(error, client)
            if cause is None:
                raise
            advice = "Finished shards are kept: run the same command again to do the rest."
            raise OptPrepError(f"{cause}. {advice}") from error
        finally:
            # Closing raises whatever went wrong while the client looked for a lost scheduler.
            with contextlib.suppress(Exception):
                client.close()
            # Or it would try again when it is collected.
            client.status = "closed"


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Whichever part of Dask notices a lost scheduler first prints one. Our own error says it better."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    with contextlib.ExitStack() as stack:
        # Dask gives one handler to all of its loggers and Tornado's.
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(is_plain)
            stack.callback(handler.removeFilter, is_plain)
        yield


def _dask_failure(error: Exception, client: distributed.Client) -> str | None:
    """Says what went wrong with the cluster. Returns None for an error that is not the cluster's."""
    if isinstance(error, distributed.KilledWorker):
        return "one task was on several workers when they died; they may need more memory"
    if isinstance(error, ImportError):
        return f"a worker lacks a package ({error}); install the same opt-prep on all of them"
    # What a lost scheduler raises depends on which call notices it first.
    if isinstance(error, distributed.CancelledError | CommClosedError) or client.status != "running":
        return "the Dask scheduler was lost or restarted, or cancelled the work"
    return None


def _portable(pair_input: PairInput) -> PairInput:
    """Makes the input's path absolute, since workers have their own working directories."""
    moved = copy.copy(pair_input)
    moved.location = anchored(pair_input.location)
    return moved


def _check_same_rows(worker: dict[str, Any], client: dict[str, Any]) -> None:
    """Compares two descriptions of an engine. Each lists only the models that its machine has."""
    if worker | {"models": None} != client | {"models": None}:
        raise OptPrepError(
            "a worker would give other rows than this process; install the same versions of opt-prep, "
            "spaCy, PyStemmer and Python on all of them"
        )
    for name, revision in worker.get("models", {}).items():
        if client["models"].get(name, revision) != revision:
            raise OptPrepError(f"a worker has another revision of the model {name}; give all the same one")
