"""Any work on a job's pairs, on many threads and with the job's rule for bad rows."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.core.batch import PairBatch
from opt_prep.core.threads import ordered_map
from opt_prep.execution.job import Job
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.engine import in_parts
from opt_prep.shards.layout import Unit

_Result = TypeVar("_Result")


def over_batches(
    job: Job,
    work: Callable[[PairBatch], _Result],
    jobs: int | None,
    keep: Callable[[PairBatch, int], Flags] | None = None,
) -> Iterator[tuple[list[_Result], int]]:
    """By chunk: the results, and how many rows were skipped. `keep` takes a batch and its input's number."""

    def of_chunk(item: tuple[Unit, Chunk]) -> tuple[list[_Result], int]:
        unit, loaded = item[0], job.inputs[item[0].file].load_what_fits(item[1])
        batches = [
            each.take(np.flatnonzero(keep(each, unit.file))) if keep else each for each in loaded.batches
        ]
        results, rejects = in_parts(work, loaded._replace(batches=batches))
        job.check_rejects(unit, rejects)
        job.log_rejects(unit, rejects)
        return results, len(rejects)

    return ordered_map(of_chunk, job.chunks(jobs), jobs)
