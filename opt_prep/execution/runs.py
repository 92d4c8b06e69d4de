"""A whole run of `select`: into a folder or down a pipe."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict

import pyarrow as pa

from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.extras import require
from opt_prep.core.schema import SPLITS
from opt_prep.execution import repeats
from opt_prep.execution.backlog import Backlog, describe_run
from opt_prep.execution.counts import Counts, Summary
from opt_prep.execution.job import Job
from opt_prep.execution.loading import BadRecordError
from opt_prep.execution.progress import Progress, by_position
from opt_prep.execution.ranks import Share
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.units import Committed, write_units
from opt_prep.formats.chunks import START
from opt_prep.formats.row_writer import encode_rows
from opt_prep.pairing.input import paths_of
from opt_prep.shards.columns import choose_columns
from opt_prep.shards.description import Origin
from opt_prep.shards.folder import ShardFolder, clear, refuse_foreign
from opt_prep.shards.layout import STATE
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import refuse_to_replace

_REJECTS_LOGGED = 3


def write_shards(
    job: Job,
    out: str | os.PathLike[str],
    how: RunOptions,
    progress: Progress | None = None,
    origin: Origin | None = None,
) -> Summary:
    if not os.fspath(out):
        raise UsageError("--out is empty; give it a folder")
    if how.scheduler:
        require("dask", "distributed")
    schema = choose_columns(job.schema, how.columns)
    run = describe_run(job, None if how.columns is None else schema.names, origin)
    _refuse_streams(job, how, (each.fingerprint for each in run.inputs))
    share = Share(how.rank or 0, how.world_size or 1, [each.size for each in run.inputs])
    if how.overwrite:
        start_again(job, out)
    folder = ShardFolder(FolderStore(out), run, schema)
    kept, lengths = folder.resume(share.owns)
    backlog = Backlog(job, run, share, kept, lengths)
    resumed = sum((Counts(**record.counts) for record in kept.values()), Counts())
    written = Counts()
    try:
        for unit, _, counts, rejects in _run(job, backlog, folder, how, progress):
            job.log_rejects(unit, rejects[: max(_REJECTS_LOGGED - written.rejected, 0)])
            written += counts
            folder.note_lengths(backlog.new_lengths())
    except BadRecordError as error:
        if not (resumed + written).records:
            raise
        raise BadRecordError(
            str(error),
            "Finished shards are kept. With --on-error skip, the same command goes on from them; "
            "with a corrected input, it needs --overwrite.",
        ) from None
    folder.note_lengths(backlog.new_lengths())
    finished = folder.finish()
    if not finished and not how.ranked:
        raise OptPrepError(f"{out} lost shards during the run; run the same command again")
    if finished and written.rows and set(repeats.COLUMNS) <= set(schema.names) and not job.needs_passage:
        repeats.warn_of_repeats_in(out)
    return Summary(**asdict(resumed + written), resumed_rows=resumed.rows, finished=finished)


def start_again(job: Job, out: str | os.PathLike[str]) -> None:
    store = FolderStore(out)
    refuse_to_replace(map(store.locate, (*SPLITS, STATE)), paths_of(job.inputs))
    refuse_foreign(store)
    clear(store)


def stream_rows(
    job: Job,
    write: Callable[[bytes], object],
    output_format: str,
    how: RunOptions,
    progress: Progress | None = None,
) -> Summary:
    """Pass the rows to `write`, encoded and in order. A slow `write` holds the work back."""
    schema, sizes = choose_columns(job.schema, how.columns), [pair_input.size() for pair_input in job.inputs]
    _refuse_streams(job, how, (pair_input.fingerprint() for pair_input in job.inputs))
    share = Share(how.rank or 0, how.world_size or 1, sizes)
    files = [file for file in range(len(job.inputs)) if share.touches(file)]
    report = by_position(progress, sizes, dict.fromkeys(files, START))
    chunks = (each for each in job.chunks(how.jobs, files) if share.owns(each[0]))
    total = Counts()
    sample: list[pa.RecordBatch] = []

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal total
        for result in map(report, job.results(how.jobs, chunks)):
            # There is no folder to list them in, so each one is logged.
            job.log_rejects(result.unit, result.rejects)
            room = max(repeats.SAMPLED_ROWS - total.rows, 0)
            sample.extend(rows.select(repeats.COLUMNS).slice(0, room) for rows in result.rows if room)
            total += result.counts
            yield from result.rows

    for part in encode_rows(output_format, schema, batches()):
        with job.engine.times.stage("write"):
            write(part)
    repeats.warn_of_repeats(sample)
    return Summary(**asdict(total))


def _refuse_streams(job: Job, how: RunOptions, fingerprints: Iterable[str | None]) -> None:
    if how.rank is None and not how.scheduler:
        return
    for pair_input, fingerprint in zip(job.inputs, fingerprints, strict=True):
        if fingerprint is None:
            raise UsageError(
                f"{'--scheduler' if how.scheduler else '--rank'} cannot share out {pair_input.location}: "
                "a pipe can be read only once, so it can be neither ranked nor resumed. "
                "Save it to a file first."
            )


def _run(
    job: Job, backlog: Backlog, folder: ShardFolder, how: RunOptions, progress: Progress | None
) -> Iterator[Committed]:
    if how.scheduler:
        from opt_prep.execution.cluster import run_on_dask

        yield from run_on_dask(job, backlog, folder, how, progress)
        return
    sizes = [each.size for each in folder.run.inputs]
    report = by_position(progress, sizes, {file: backlog.start(file) for file in backlog.files})
    with contextlib.closing(job.results(how.jobs, backlog.chunks(how.jobs))) as results:
        yield from write_units(job, folder, map(report, results), backlog.records_in, how.jobs)
