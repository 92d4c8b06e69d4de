"""Work that must be whole before the next can begin, shared among threads, ranks or Dask's workers.

A task commits one file, and does nothing if that is there. So a killed run resumes, and no process waits for
another: a rank that has done its own tasks does those of the others that are still missing.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opt_prep.core.threads import ordered_map
from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions


class Stage(NamedTuple):
    """`work` can be pickled, and returns how many things its task held. Progress shows them as `noun`."""

    noun: str | None
    work: Callable[[Any], int]
    tasks: Sequence[Any]


NOTHING = Stage(None, len, [])


def run_stage(stage: Stage, how: RunOptions, shown: Stages) -> None:
    noun, work, tasks = stage
    progress = shown(noun) if noun and tasks else None
    if how.scheduler and tasks:
        from opt_prep.execution.cluster import map_on_dask

        counts = map_on_dask(work, tasks, how.scheduler)
    else:
        counts = ordered_map(work, (tasks[number] for number in in_turn(len(tasks), how)), how.jobs)
    for done, count in enumerate(counts, 1):
        if progress:
            progress(count, done / len(tasks))


def in_turn(count: int, how: RunOptions) -> list[int]:
    """A rank's own stretch, and then the others from their ends, where their owners arrive last."""
    rank, ranks = how.rank or 0, how.world_size or 1
    first, end = count * rank // ranks, count * (rank + 1) // ranks
    return [*range(first, end), *range(first - 1, -1, -1), *range(count - 1, end - 1, -1)]
