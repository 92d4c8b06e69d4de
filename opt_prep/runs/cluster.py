"""Run a backlog's units on a `dask.distributed` cluster. Workers read the inputs and commit the shards."""

import contextlib
import copy
import functools
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import distributed
from distributed.comm import CommClosedError

from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.locations import anchored
from opt_prep.files.table import Position
from opt_prep.files.web import begin_run, fetching_once
from opt_prep.matching.engine import Engine
from opt_prep.runs.backlog import Backlog, Committed, Progress, changed_input, check_unchanged, write_units
from opt_prep.runs.description import Unit
from opt_prep.runs.job import Job, pace_for
from opt_prep.runs.options import RunOptions
from opt_prep.runs.shard_folder import ShardFolder

_log = logging.getLogger(__name__)
_cached_engine, _making_engine = functools.lru_cache(maxsize=2)(Engine), threading.Lock()
# Every task reads a compressed file from its start, so more tasks would only add to the work.
_TASKS_A_COMPRESSED_FILE = 16
_SHARING = "inputs and --out must be on a file system or store that all workers share"


class _Extent(NamedTuple):
    unit: Unit
    start: Position
    records: int


class _Setup(NamedTuple):
    folder: ShardFolder
    settings: Settings
    jobs: int


class _Opaque:
    """Keeps Dask from searching a value for tasks, as it does with tuples and lists."""

    def __init__(self, value: Any) -> None:
        self.value = value


def run_on_dask(
    job: Job, backlog: Backlog, folder: ShardFolder, how: RunOptions, progress: Progress | None
) -> Iterator[Committed]:
    """Yields each unit once it is committed. Dask runs a lost worker's units again, which does no harm."""
    if not backlog.files:
        return
    with _connect(how.scheduler) as client:
        with folder.writing():
            folder.store.prepare()
        submit = functools.partial(client.submit, pure=False)
        setup = _send(client, _Setup(folder, job.engine.settings, how.jobs or 1))
        inputs = {file: _send(client, _portable(job.inputs[file])) for file in backlog.files}
        skims = {submit(_skim, setup, inputs[n], n, backlog.start(n), priority=1): n for n in backlog.files}
        running, total, done = distributed.as_completed(list(skims), loop=client.loop), 0, 0
        for future in _while_connected(client, running):
            result = future.result()
            if future in skims:
                file, (extents, length) = skims.pop(future), result
                backlog.learn_length(file, length)
                wanted = [extent for extent in extents if backlog.wants(extent.unit)]
                total += sum(extent.records for extent in wanted)
                tasks = _in_tasks(wanted, folder.run.inputs[file].size)
                running.update([submit(_run_units, setup, inputs[file], task) for task in tasks])
                continue
            for committed in result:
                done += committed.counts.records
                if progress:
                    progress(committed.counts.records, None if skims else done / total)
                yield committed
    for file in backlog.files:
        check_unchanged(job.inputs[file], folder.run.inputs[file])


def map_on_dask(work: Callable[[Any], int], items: Sequence[Any], scheduler: str) -> Iterator[int]:
    """`work` goes to each worker once. Results come in any order."""
    with _connect(scheduler) as client:
        sent = _send(client, work)
        futures = [client.submit(_call, sent, _Opaque(item), pure=False) for item in items]
        running = distributed.as_completed(futures, loop=client.loop)
        yield from (future.result() for future in _while_connected(client, running))


def _while_connected(client: distributed.Client, running: distributed.as_completed) -> Iterator[Any]:
    """Dask does not cancel a task that is submitted just as the scheduler is lost, so that one never ends."""
    while not running.is_empty():
        if running.has_ready():
            yield next(running)
        elif client.status == "running":
            time.sleep(0.005)
        else:
            raise CommClosedError


def _send(client: distributed.Client, value: Any) -> distributed.Future:
    """As the result of a task, a value is sent once a worker and outlives the worker that holds it."""
    return client.submit(getattr, _Opaque(value), "value", pure=False)


def _call(work: Callable[[Any], object], item: _Opaque) -> object:
    with fetching_once():
        return work(item.value)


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
            if (cause := _dask_failure(error, client)) is None:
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
    """None for an error that is not the cluster's."""
    if isinstance(error, distributed.KilledWorker):
        return "one task was on several workers when they died; they may need more memory"
    if isinstance(error, ImportError):
        return f"a worker lacks a package ({error}); install the same opt-prep on all of them"
    # What a lost scheduler raises depends on which call notices it first.
    if isinstance(error, distributed.CancelledError | CommClosedError) or client.status != "running":
        return "the Dask scheduler was lost or restarted, or cancelled the work"
    return None


def _portable(pair_input: PairInput) -> PairInput:
    """Workers have their own working directories."""
    moved = copy.copy(pair_input)
    moved.location = anchored(pair_input.location)
    return moved


def _in_tasks(extents: list[_Extent], input_size: int | None) -> list[list[_Extent]]:
    """An input that does not know its size cannot seek either."""
    size = max(-(-len(extents) // _TASKS_A_COMPRESSED_FILE), 1) if input_size is None else 1
    return [extents[start : start + size] for start in range(0, len(extents), size)]


def _skim(setup: _Setup, pair_input: PairInput, file: int, start: Position) -> tuple[list[_Extent], int]:
    """A file's units from a position on, and its number of records."""
    begin_run(setup.folder.run.token)
    try:
        check_unchanged(pair_input, setup.folder.run.inputs[file])
    except InputError as error:
        raise InputError(f"on a worker, {error}. Note that {_SHARING}.") from None
    size, extents = setup.folder.run.shard_size, []
    for number, group in itertools.groupby(pair_input.chunks(size, start), lambda c: c.first // size):
        found = [(chunk.position, chunk.count) for chunk in group]
        extents.append(_Extent(Unit(file, number), found[0][0], sum(count for _, count in found)))
    return extents, start.record + sum(extent.records for extent in extents)


def _run_units(setup: _Setup, pair_input: PairInput, extents: list[_Extent]) -> list[Committed]:
    folder, run, file = setup.folder, setup.folder.run, extents[0].unit.file
    begin_run(run.token)
    if not folder.store.is_prepared():
        raise OptPrepError(f"a worker cannot see {folder.store.location}; {_SHARING}")
    with _making_engine:
        engine = _cached_engine(setup.settings)
    # A job finds an input by its number in the run, and this one needs no other.
    inputs = [pair_input] * (file + 1)
    job = Job(inputs, setup.settings, run.shard_size, engine, run.min_score, run.needs_passage)
    _check_same_rows(job.description, run.description())
    records = {extent.unit: extent.records for extent in extents}
    end = extents[-1].start.record + extents[-1].records
    found = pair_input.chunks(run.shard_size, extents[0].start, pace_for(setup.jobs))
    chunks = itertools.takewhile(lambda chunk: chunk.first < end, found)
    numbered = ((Unit(file, chunk.first // run.shard_size), chunk) for chunk in chunks)
    results = job.results(setup.jobs, (each for each in numbered if each[0] in records))
    committed = list(write_units(job, folder, results, records.__getitem__, 1))
    if len(committed) != len(extents):
        raise changed_input(pair_input)
    return committed


def _check_same_rows(worker: dict[str, Any], client: dict[str, Any]) -> None:
    """Each lists only the models that it has downloaded, and those may differ."""
    if worker | {"models": None} != client | {"models": None}:
        raise OptPrepError(
            "a worker would give other rows than this process; install the same versions of opt-prep, "
            "spaCy, PyStemmer and Python on all of them"
        )
    for name, revision in worker.get("models", {}).items():
        if client["models"].get(name, revision) != revision:
            raise OptPrepError(f"a worker has another revision of the model {name}; give all the same one")
