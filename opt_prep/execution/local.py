"""Run a job's units in this process and commit each to a shard folder."""

import itertools
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from opt_prep.execution.counts import Counts
from opt_prep.execution.job import Job, Piece
from opt_prep.shards.writing import FolderWriter


def write_shards(
    job: Job, out: Path, jobs: int | None, progress: Callable[[Piece], None] | None = None
) -> Counts:
    inputs = [{"name": source.name, "fingerprint": source.fingerprint()} for source in job.sources]
    folder = FolderWriter(out, {**job.description, "shard_size": job.shard_size, "inputs": inputs})
    total = Counts()
    for unit, pieces in itertools.groupby(job.pieces(jobs), lambda piece: piece.unit):
        counts = Counts()
        with folder.unit(
            unit.file, unit.number, job.sources[unit.file].split or "train", job.schema
        ) as shard:
            for piece in pieces:
                with job.engine.times.stage("write"):
                    shard.write(piece.rows)
                counts += piece.counts
                if progress:
                    progress(piece)
            with job.engine.times.stage("write"):
                shard.commit(asdict(counts))
        total += counts
    folder.finish()
    return total
