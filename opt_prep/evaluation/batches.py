"""Any work on a job's pairs, on many threads and with the job's rule for bad rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.batch import LoadedPairs, PairBatch, Reject
from opt_prep.core.threads import ordered_map
from opt_prep.execution.job import Job
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.engine import in_parts
from opt_prep.shards.layout import Unit

_Result = TypeVar("_Result")


def over_batches(
    job: Job,
    work: Callable[[PairBatch], _Result],
    join: Callable[[Sequence[_Result], Ints], _Result],
    jobs: int | None,
    keep: Callable[[PairBatch, int], Flags] | None = None,
) -> Iterator[tuple[list[_Result], int]]:
    """By chunk: the results, with their pairs in the order of the input, and how many rows were skipped.

    A batch is worked on language by language, but folds and resamples are drawn by a pair's place. So `join`
    puts the results of its parts end to end, and takes their pairs in the order that it is given.
    `keep` takes a batch and its input's number.
    """

    def of_batch(batch: PairBatch) -> tuple[list[_Result], list[Reject]]:
        parts, rejects = in_parts(lambda part: (part.records, work(part)), LoadedPairs([batch], []))
        results = [result for _, result in parts]
        if len(parts) < 2:
            return results, rejects
        order = np.argsort(np.concatenate([records for records, _ in parts]), kind="stable")
        return [join(results, order)], rejects

    def of_chunk(item: tuple[Unit, Chunk]) -> tuple[list[_Result], int]:
        unit, chunk = item
        loaded = job.inputs[unit.file].load_what_fits(chunk)
        results: list[_Result] = []
        rejects = list(loaded.rejects)
        for batch in loaded.batches:
            kept = batch.take(np.flatnonzero(keep(batch, unit.file))) if keep else batch
            new_results, new_rejects = of_batch(kept)
            results += new_results
            rejects += new_rejects
        rejects.sort(key=lambda reject: reject.record)
        job.check_rejects(unit, rejects)
        job.log_rejects(unit, rejects)
        return results, len(rejects)

    return ordered_map(of_chunk, job.chunks(jobs), jobs)
