"""Run a backlog's units on this process's threads."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator

from opt_prep.execution.backlog import Backlog
from opt_prep.execution.job import ChunkResult, Job
from opt_prep.execution.progress import Progress, by_position
from opt_prep.execution.writers import Committed, write_unit, write_units
from opt_prep.shards.folder import ShardFolder


def run_locally(
    job: Job, backlog: Backlog, folder: ShardFolder, jobs: int | None, progress: Progress | None
) -> Iterator[Committed]:
    """Yields each unit once it is committed."""
    sizes = [each.size for each in folder.run.inputs]
    report = by_position(progress, sizes, {file: backlog.start(file) for file in backlog.files})
    write = functools.partial(write_unit, job, folder, records_in=backlog.records_in)
    with contextlib.closing(_reported(job.results(jobs, backlog.chunks(jobs)), report)) as results:
        yield from write_units(write, results, jobs)


def _reported(
    results: Iterator[ChunkResult], report: Callable[[ChunkResult], None]
) -> Generator[ChunkResult, None, None]:
    for result in results:
        report(result)
        yield result
