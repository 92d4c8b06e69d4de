"""Results to committed shards. One thread streams the rows into drafts, and any thread commits them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import NamedTuple

from opt_prep.core.batch import Reject
from opt_prep.core.printable import without_password
from opt_prep.core.threads import ordered_map
from opt_prep.execution.backlog import changed_input
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import ChunkResult, Job
from opt_prep.formats.chunks import Position
from opt_prep.pairing.input import PairInput
from opt_prep.shards.folder import ShardFolder
from opt_prep.shards.layout import Unit
from opt_prep.shards.writing import ShardWriter


class Committed(NamedTuple):
    unit: Unit
    start: Position
    counts: Counts
    rejects: list[Reject]


def write_units(
    job: Job,
    folder: ShardFolder,
    results: Iterator[ChunkResult],
    records_in: Callable[[Unit], int],
    jobs: int | None,
) -> Iterator[Committed]:
    """Yields the units in order, each once it is committed."""
    drafts: dict[Unit, ShardWriter] = {}

    def fill(first: ChunkResult) -> Committed:
        """Takes a unit's results and not one more: a fault in the next unit must not cost this one."""
        unit, counts, rejects = first.unit, Counts(), []
        drafts[unit] = folder.new_shard()
        for result in itertools.takewhile(lambda each: each.unit == unit, itertools.chain([first], results)):
            with job.engine.times.stage("write"), folder.writing():
                drafts[unit].write(result.rows, result.records if job.needs_passage else ())
            counts += result.counts
            rejects += result.rejects
            if counts.records == records_in(unit):
                return Committed(unit, first.position, counts, rejects)
        raise changed_input(job.inputs[unit.file])

    def commit(full: Committed) -> Committed:
        listed = (_as_listed(job.inputs[full.unit.file], each) for each in full.rejects)
        with job.engine.times.stage("write"), folder.writing():
            folder.commit(full.unit, drafts[full.unit], asdict(full.counts), full.start, listed)
        drafts.pop(full.unit).discard()
        return full

    units = map(fill, results)
    try:
        # The first unit claims the folder.
        yield from map(commit, itertools.islice(units, 1))
        yield from ordered_map(commit, units, jobs, ahead=1)
    finally:
        for shard in drafts.values():
            shard.discard()


def _as_listed(pair_input: PairInput, reject: Reject) -> dict[str, object]:
    holder, record = pair_input.origin(reject.record)
    return {
        "file": without_password(holder.location),
        "row": holder.row_number(record),
        "reason": reject.cause,
    }
