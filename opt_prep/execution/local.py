"""Run a plan's units on this process's threads."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict
from typing import NamedTuple

from opt_prep.core.batch import Reject
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import Job, Piece
from opt_prep.execution.plan import Plan, changed_input
from opt_prep.execution.progress import Progress, by_position
from opt_prep.shards.folder import Folder
from opt_prep.shards.layout import Unit


class Committed(NamedTuple):
    unit: Unit
    counts: Counts
    rejects: list[Reject]


def run_locally(
    job: Job, plan: Plan, folder: Folder, jobs: int | None, progress: Progress | None
) -> Iterator[Committed]:
    """Yields each unit once it is committed."""
    sizes = [each.size for each in folder.run.inputs]
    report = by_position(progress, sizes, {file: plan.start(file) for file in plan.files})
    with contextlib.closing(_reported(job.pieces(jobs, plan.chunks()), report)) as pieces:
        for first in pieces:
            rest = itertools.chain([first], pieces)
            yield write_unit(job, folder, first.unit, rest, plan.records_in)


def write_unit(
    job: Job, folder: Folder, unit: Unit, pieces: Iterator[Piece], records_in: Callable[[Unit], int]
) -> Committed:
    """Take a unit's pieces, and not one more: a fault in the next unit must not cost this one."""
    counts, shard, first = Counts(), folder.new_shard(), None
    rejects: list[Reject] = []
    try:
        for piece in pieces:
            first = first or piece
            if piece.unit != first.unit:
                break
            with job.engine.times.stage("write"), folder.writing():
                shard.write(piece.rows)
            counts += piece.counts
            rejects += piece.rejects
            if counts.records >= records_in(unit):
                break
        source = job.sources[first.unit.file if first else 0]
        if first is None or counts.records != records_in(unit):
            raise changed_input(source)
        listed = ({"file": source.location, "row": each.record + 1, "reason": each.cause} for each in rejects)
        with job.engine.times.stage("write"), folder.writing():
            folder.commit(unit, shard, asdict(counts), first.position, listed)
    finally:
        shard.discard()
    return Committed(unit, counts, rejects)


def _reported(pieces: Iterator[Piece], report: Callable[[Piece], None]) -> Generator[Piece, None, None]:
    for piece in pieces:
        report(piece)
        yield piece
