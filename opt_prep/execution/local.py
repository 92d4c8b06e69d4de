"""Run a backlog's units on this process's threads."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict
from typing import NamedTuple

from opt_prep.core.batch import Reject
from opt_prep.execution.backlog import Backlog, changed_input
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import ChunkResult, Job
from opt_prep.execution.progress import Progress, by_position
from opt_prep.shards.folder import ShardFolder
from opt_prep.shards.layout import Unit


class Committed(NamedTuple):
    unit: Unit
    counts: Counts
    rejects: list[Reject]


def run_locally(
    job: Job, backlog: Backlog, folder: ShardFolder, jobs: int | None, progress: Progress | None
) -> Iterator[Committed]:
    """Yields each unit once it is committed."""
    sizes = [each.size for each in folder.run.inputs]
    report = by_position(progress, sizes, {file: backlog.start(file) for file in backlog.files})
    with contextlib.closing(_reported(job.results(jobs, backlog.chunks()), report)) as results:
        for first in results:
            rest = itertools.chain([first], results)
            yield write_unit(job, folder, first.unit, rest, backlog.records_in)


def write_unit(
    job: Job,
    folder: ShardFolder,
    unit: Unit,
    results: Iterator[ChunkResult],
    records_in: Callable[[Unit], int],
) -> Committed:
    """Take a unit's results, and not one more: a fault in the next unit must not cost this one."""
    counts, shard, first = Counts(), folder.new_shard(), None
    rejects: list[Reject] = []
    try:
        for result in results:
            first = first or result
            if result.unit != first.unit:
                break
            with job.engine.times.stage("write"), folder.writing():
                shard.write(result.rows)
            counts += result.counts
            rejects += result.rejects
            if counts.records >= records_in(unit):
                break
        pair_input = job.inputs[first.unit.file if first else 0]
        if first is None or counts.records != records_in(unit):
            raise changed_input(pair_input)
        listed = (
            {"file": pair_input.location, "row": pair_input.row_number(each.record), "reason": each.cause}
            for each in rejects
        )
        with job.engine.times.stage("write"), folder.writing():
            folder.commit(unit, shard, asdict(counts), first.position, listed)
    finally:
        shard.discard()
    return Committed(unit, counts, rejects)


def _reported(
    results: Iterator[ChunkResult], report: Callable[[ChunkResult], None]
) -> Generator[ChunkResult, None, None]:
    for result in results:
        report(result)
        yield result
