"""A whole run of `select`: into a folder or down a pipe."""

import collections
import contextlib
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict

import pyarrow as pa

from opt_prep.base.errors import OptPrepError, UsageError, require
from opt_prep.base.messages import shortened
from opt_prep.base.options import PathName
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.corpus.pair_input import paths_of
from opt_prep.files.folder import FolderStore
from opt_prep.files.row_writer import encode_rows
from opt_prep.files.table import START
from opt_prep.files.writing import refuse_to_replace
from opt_prep.runs.backlog import Backlog, Committed, Progress, Share, by_position, describe_run, write_units
from opt_prep.runs.description import STATE, Origin
from opt_prep.runs.job import BadRecordError, Counts, Job, Summary
from opt_prep.runs.options import RunOptions
from opt_prep.runs.shard_folder import ShardFolder, clear, refuse_foreign
from opt_prep.runs.shards import Shards, choose_columns

# Notices when the same sentences keep being chosen, as those of a template are.

_log = logging.getLogger(__name__)
COLUMNS = [f"{side}_{name}" for side in SIDES for name in ("id", "sentences")]
# The rows that are looked at: so many at each of a few places.
_PLACES, _ROWS_A_PLACE = 3, 200
SAMPLED_ROWS = _PLACES * _ROWS_A_PLACE
_SHORTEST_BYTES = 30


def least_documents(documents: int) -> int:
    """In how many of so many documents a sentence must stand to be common, and not merely copied.

    From about the square root on, those documents form more pairs than there are documents.
    """
    return max(6, math.ceil(1.6 * math.sqrt(documents)))


def warn_of_repeats(batches: Iterable[pa.RecordBatch]) -> None:
    holders, documents = collections.defaultdict(set), set()
    for rows in batches:
        for side in SIDES:
            for name, sentences in zip(
                rows[f"{side}_id"].to_pylist(), rows[f"{side}_sentences"].to_pylist(), strict=True
            ):
                documents.add(name)
                for sentence in sentences:
                    holders[sentence].add(name)
    long = (sentence for sentence in holders if len(sentence.encode()) >= _SHORTEST_BYTES)
    most = max(long, key=lambda sentence: len(holders[sentence]), default=None)
    if most and len(holders[most]) >= least_documents(len(documents)):
        _log.warning(
            "the sentence %r was chosen in %d of %d documents looked at. If it is part of a template, "
            "find such text with 'opt-prep common' and leave it out with --ignore",
            shortened(most),
            len(holders[most]),
            len(documents),
        )


def warn_of_repeats_in(folder: PathName) -> None:
    shards = Shards(folder)

    def sample(place: int) -> Iterable[pa.RecordBatch]:
        return shards.batches(
            None, COLUMNS, part=lambda rows: rows[len(rows) * place // _PLACES :][:_ROWS_A_PLACE]
        )

    warn_of_repeats(rows for place in range(_PLACES) for rows in sample(place))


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
    if finished and written.rows and set(COLUMNS) <= set(schema.names) and not job.needs_passage:
        warn_of_repeats_in(out)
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
            room = max(SAMPLED_ROWS - total.rows, 0)
            sample.extend(rows.select(COLUMNS).slice(0, room) for rows in result.rows if room)
            total += result.counts
            yield from result.rows

    for part in encode_rows(output_format, schema, batches()):
        with job.engine.times.stage("write"):
            write(part)
    warn_of_repeats(sample)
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
        from opt_prep.runs.cluster import run_on_dask

        yield from run_on_dask(job, backlog, folder, how, progress)
        return
    sizes = [each.size for each in folder.run.inputs]
    report = by_position(progress, sizes, {file: backlog.start(file) for file in backlog.files})
    with contextlib.closing(job.results(how.jobs, backlog.chunks(how.jobs))) as results:
        yield from write_units(job, folder, map(report, results), backlog.records_in, how.jobs)
