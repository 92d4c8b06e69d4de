"""Work that must be whole before the next can begin, shared among threads, ranks or Dask's workers.

A task commits one file, and does nothing if that is there. So a killed run resumes, and no process waits for
another: a rank that has done its own tasks does those of the others that are still missing.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opt_prep.base.resources import ordered_map
from opt_prep.runs.options import Progress, RunOptions

# Begins to show the progress of the next stage, given the noun for what it counts.
Stages = Callable[[str], Progress | None]


class Stage(NamedTuple):
    """`work` is called with each of the `tasks`, and can be pickled.

    It returns how many things its task held, which the progress bar calls `noun`. With None there is no bar.
    """

    noun: str | None
    work: Callable[[Any], int]
    tasks: Sequence[Any]


# A stage without tasks, whose `work` is never called.
NOTHING = Stage(None, len, [])


def run_stage(stage: Stage, how: RunOptions, start_progress: Stages) -> None:
    """Returns once every task of the stage is done, by this process or another."""
    if not stage.tasks:
        return
    progress = start_progress(stage.noun) if stage.noun else None
    if how.scheduler:
        from opt_prep.runs.cluster import map_on_dask

        counts = map_on_dask(stage.work, stage.tasks, how.scheduler)
    else:
        tasks = (stage.tasks[number] for number in _order_for_rank(len(stage.tasks), how))
        counts = ordered_map(stage.work, tasks, how.jobs)
    for done, count in enumerate(counts, 1):
        if progress:
            progress(count, done / len(stage.tasks))


def _order_for_rank(count: int, how: RunOptions) -> list[int]:
    """A rank takes its own stretch of tasks, and then the others from their ends, which are done last."""
    rank = how.rank or 0
    ranks = how.world_size or 1
    first = count * rank // ranks
    end = count * (rank + 1) // ranks
    return [*range(first, end), *reversed(range(first)), *reversed(range(end, count))]
