"""Run a plan's units on a `dask.distributed` cluster. Workers read the inputs and commit the shards."""

import copy
import functools
import itertools
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import distributed

from opt_prep.core.batch import Reject
from opt_prep.core.errors import OptPrepError
from opt_prep.core.settings import Settings
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import Job
from opt_prep.execution.local import write_unit
from opt_prep.execution.plan import Plan, check_unchanged
from opt_prep.execution.progress import Progress
from opt_prep.inputs.source import Position, Source
from opt_prep.selection.engine import Engine
from opt_prep.shards.folder import Folder
from opt_prep.shards.layout import Unit

_log = logging.getLogger(__name__)
_cached_engine, _making_engine = functools.lru_cache(maxsize=2)(Engine), threading.Lock()


class _Task(NamedTuple):
    unit: Unit
    start: Position
    records: int


class _Setup:
    """What every task needs. Dask searches tuples and lists for tasks, but leaves this as it is."""

    def __init__(self, folder: Folder, settings: Settings, jobs: int) -> None:
        self.folder, self.settings, self.jobs = folder, settings, jobs


def run_on_dask(
    job: Job, plan: Plan, folder: Folder, jobs: int | None, progress: Progress | None, scheduler: str
) -> Iterator[tuple[Unit, Counts, list[Reject]]]:
    """Yields each unit once it is committed. Dask runs a lost worker's units again, which does no harm."""
    if not plan.files:
        return
    with _connect(scheduler) as client:
        with folder.writing():
            folder.store.prepare()
        # Results of tasks, so that they are sent once a worker and outlive the worker that holds them.
        setup = client.submit(_same, _Setup(folder, job.engine.settings, jobs or 1), pure=False)
        sources = {
            file: client.submit(_same, _portable(job.sources[file]), pure=False) for file in plan.files
        }
        skims = {
            client.submit(_find_units, setup, source, file, *plan.start(file), pure=False, priority=1): file
            for file, source in sources.items()
        }
        running, files_left, total, done = distributed.as_completed(skims), len(skims), 0, 0
        for future in running:
            result = _result(future)
            if future not in skims:
                done += result[1].records
                if progress:
                    progress(result[1].records, None if files_left else done / total)
                yield result
                continue
            file, (tasks, length) = skims.pop(future), result
            plan.learn_length(file, length)
            wanted = [task for task in tasks if plan.wants(task.unit)]
            running.update([client.submit(_run_unit, setup, sources[file], t, pure=False) for t in wanted])
            files_left, total = files_left - 1, total + sum(task.records for task in wanted)


def _connect(scheduler: str) -> distributed.Client:
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptPrepError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    if not client.nthreads():
        _log.info("Waiting for workers to join %s.", scheduler)
    return client


def _result(future: distributed.Future) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker:
        cause = "one task was on several workers when they died; they may need more memory"
    except distributed.CancelledError as error:
        cause = f"Dask cancelled the work ({error})"
    except ImportError as error:
        cause = f"a worker lacks a package ({error}); install the same opt-prep on all of them"
    raise OptPrepError(f"{cause}. Finished shards are kept: run the same command again to do the rest.")


def _portable(source: Source) -> Source:
    """Workers have their own working directories."""
    moved = copy.copy(source)
    if "://" not in source.location:
        moved.location = os.path.abspath(source.location)
    return moved


def _same(value: Any) -> Any:
    return value


def _find_units(
    setup: _Setup, source: Source, file: int, record: int, offset: int
) -> tuple[list[_Task], int]:
    """Skim a file. Returns its units from a position on, and its number of records."""
    _check_shared(setup, source, file)
    size, tasks = setup.folder.run.shard_size, []
    chunks = source.chunks(size, Position(record, offset))
    for number, group in itertools.groupby(chunks, lambda chunk: chunk.position.record // size):
        found = [(chunk.position, chunk.count) for chunk in group]
        tasks.append(_Task(Unit(file, number), found[0][0], sum(count for _, count in found)))
    return tasks, record + sum(task.records for task in tasks)


def _run_unit(setup: _Setup, source: Source, task: _Task) -> tuple[Unit, Counts, list[Reject]]:
    run = setup.folder.run
    _check_shared(setup, source, task.unit.file)
    with _making_engine:
        job = Job([source], setup.settings, run.shard_size, _cached_engine(setup.settings))
    if job.description != run.description():
        raise OptPrepError(
            "a worker would give other rows than this process; install the same versions of opt-prep, "
            "spaCy, PyStemmer and Python on all of them"
        )
    end = task.start.record + task.records
    chunks = itertools.takewhile(
        lambda chunk: chunk.position.record < end, source.chunks(run.shard_size, task.start)
    )
    pieces = job.pieces(setup.jobs, ((Unit(0, task.unit.number), chunk) for chunk in chunks))
    return task.unit, *write_unit(job, setup.folder, task.unit, pieces, lambda unit: task.records)


def _check_shared(setup: _Setup, source: Source, file: int) -> None:
    advice = "inputs and --out must be on a file system or store that all workers share"
    if not setup.folder.store.is_prepared():
        raise OptPrepError(f"a worker cannot see {setup.folder.store.location}; {advice}")
    try:
        check_unchanged(source, setup.folder.run.inputs[file])
    except FileNotFoundError:
        raise OptPrepError(f"a worker cannot see {source.location}; {advice}") from None
