"""A whole run of `select`, into a folder or down a pipe, with a warning if a template was selected."""

import collections
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict

import pyarrow as pa

from opt_prep.base.errors import OptPrepError, UsageError, require
from opt_prep.base.messages import shortened
from opt_prep.base.options import PathName
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.corpus.extraction.kinds import extractor_version
from opt_prep.corpus.pair_input import paths_of
from opt_prep.files.folder import FolderStore
from opt_prep.files.row_writer import encode_rows
from opt_prep.files.table import START
from opt_prep.files.writing import refuse_to_replace
from opt_prep.runs.description import STATE, Origin, RunDescription
from opt_prep.runs.job import Counts, Job, Summary
from opt_prep.runs.options import Progress, RunOptions
from opt_prep.runs.ranks import (
    MOST_WARNINGS,
    RankReport,
    Share,
    process_count,
    run_in_processes,
    with_progress,
    write_rank,
)
from opt_prep.runs.record import RecordedInput, refuse_foreign
from opt_prep.runs.shard_folder import ShardFolder, clear
from opt_prep.runs.shards import Shards, choose_columns

_log = logging.getLogger(__name__)
# To notice a template, these columns are read at a few places of the output.
_SAMPLED_COLUMNS = ["source_id", "source_sentences", "target_id", "target_sentences"]
_SAMPLED_PLACES = 3
_ROWS_A_PLACE = 200
_SHORTEST_TEMPLATE_BYTES = 30


def write_shards(
    job: Job,
    out: str | os.PathLike[str],
    how: RunOptions,
    progress: Progress | None = None,
    origin: Origin | None = None,
    *,
    may_start_processes: bool = False,
) -> Summary:
    """Writes the job's rows into a folder of shards, and keeps those that an earlier run has left there."""
    if not os.fspath(out):
        raise UsageError("--out is empty; give it a folder")
    if how.scheduler:
        require("dask", "distributed")
    folder = _open_folder(job, FolderStore(out), how, origin)
    reports = _run_ranks(job, folder, how, progress, may_start_processes)
    warnings = [warning for report in reports for warning in report.warnings]
    for warning in warnings[:MOST_WARNINGS]:
        _log.warning("%s", warning)

    finished = folder.finish()
    if not finished and not how.ranked:
        raise OptPrepError(f"{out} lost shards during the run; run the same command again")
    resumed = sum((report.resumed for report in reports), Counts())
    written = sum((report.written for report in reports), Counts())
    can_be_sampled = set(_SAMPLED_COLUMNS) <= set(folder.schema.names)
    if finished and written.rows and can_be_sampled and not job.needs_passage:
        _warn_of_template(_sample_of(out))
    return Summary(**asdict(resumed + written), resumed_rows=resumed.rows, finished=finished)


def stream_rows(
    job: Job,
    write: Callable[[bytes], object],
    output_format: str,
    how: RunOptions,
    progress: Progress | None = None,
) -> Summary:
    """Passes the rows to `write`, encoded and in order. A slow `write` holds the work back."""
    schema = choose_columns(job.schema, how.columns)
    sizes = [pair_input.size() for pair_input in job.inputs]
    _refuse_to_share_pipes(job, how, (pair_input.fingerprint() for pair_input in job.inputs))
    share = Share(how.rank or 0, how.world_size or 1, sizes)
    files = share.files()
    chunks = ((unit, chunk) for unit, chunk in job.in_units(job.chunks_of, files) if share.owns(unit))
    total = Counts()
    sample: list[pa.RecordBatch] = []

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal total
        results = job.results(how.jobs, chunks)
        for result in with_progress(results, progress, sizes, dict.fromkeys(files, START)):
            # There is no folder to list them in, so each one is logged.
            job.log_rejects(result.unit, result.rejects)
            room = _SAMPLED_PLACES * _ROWS_A_PLACE - total.rows
            if room > 0:
                sample.extend(rows.select(_SAMPLED_COLUMNS).slice(0, room) for rows in result.rows)
            total += result.counts
            yield from result.rows

    for part in encode_rows(output_format, schema, batches()):
        with job.engine.times.stage("write"):
            write(part)
    _warn_of_template(sample)
    return Summary(**asdict(total))


def least_documents(documents: int) -> int:
    """Returns in how many of so many documents a sentence must stand to be common, and not merely copied.

    From about the square root on, those documents form more pairs than there are documents.
    """
    return max(6, math.ceil(1.6 * math.sqrt(documents)))


def _open_folder(job: Job, store: FolderStore, how: RunOptions, origin: Origin | None) -> ShardFolder:
    """Whatever can be refused is refused before --overwrite removes the old run."""
    schema = choose_columns(job.schema, how.columns)
    run = _describe_run(job, None if how.columns is None else schema.names, origin)
    _refuse_to_share_pipes(job, how, (recorded.fingerprint for recorded in run.inputs))
    if how.overwrite:
        refuse_to_replace(map(store.locate, (*SPLITS, STATE)), paths_of(job.inputs))
        refuse_foreign(store)
        clear(store)
    return ShardFolder(store, run, schema)


def _run_ranks(
    job: Job, folder: ShardFolder, how: RunOptions, progress: Progress | None, may_start_processes: bool
) -> Sequence[RankReport]:
    if how.scheduler:
        from opt_prep.runs.cluster import run_on_dask

        return run_on_dask(job, folder, how, progress)
    processes = process_count(job, how) if may_start_processes else 1
    if processes > 1:
        return run_in_processes(job, folder, how, progress, processes)
    share = Share(how.rank or 0, how.world_size or 1, folder.input_sizes())
    return [write_rank(job, folder, share, how.jobs, progress, _log.warning)]


def _describe_run(job: Job, columns: list[str] | None, origin: Origin | None) -> RunDescription:
    options = job.inputs[0].options
    reading = asdict(options)
    for name, option in options.declared().items():
        # `origin` says where the tables of documents are.
        if option.is_path:
            reading[name] = option.default
    inputs = []
    tables = []
    document_folders = []
    for pair_input in job.inputs:
        split = pair_input.split or "train"
        inputs.append(RecordedInput(pair_input.name, split, pair_input.fingerprint(), pair_input.size()))
        tables += pair_input.tables()
        document_folders += pair_input.document_folders()
    extracts = any(pair_input.extracts() for pair_input in job.inputs)
    return RunDescription(
        **job.description,
        reading=reading,
        shard_size=job.shard_size,
        columns=columns,
        min_score=job.min_score,
        needs_passage=job.needs_passage,
        origin=origin,
        inputs=inputs,
        tables=_local_paths([*tables, *job.also_read]),
        document_folders=_local_paths(document_folders),
        extractor=extractor_version() if extracts else None,
    )


def _local_paths(paths: Iterable[str]) -> list[str]:
    """A URL may hold a password or a signature, so none is recorded."""
    return [path for path in dict.fromkeys(paths) if os.path.isabs(path)]


def _refuse_to_share_pipes(job: Job, how: RunOptions, fingerprints: Iterable[str | None]) -> None:
    if how.rank is None and not how.scheduler:
        return
    for pair_input, fingerprint in zip(job.inputs, fingerprints, strict=True):
        if fingerprint is None:
            raise UsageError(
                f"{'--scheduler' if how.scheduler else '--rank'} cannot share out {pair_input.location}: "
                "a pipe can be read only once, so it can be neither ranked nor resumed. "
                "Save it to a file first."
            )


def _sample_of(folder: PathName) -> Iterator[pa.RecordBatch]:
    shards = Shards(folder)
    for place in range(_SAMPLED_PLACES):

        def rows_there(rows: range, place: int = place) -> range:
            first = len(rows) * place // _SAMPLED_PLACES
            return rows[first : first + _ROWS_A_PLACE]

        yield from shards.batches(None, _SAMPLED_COLUMNS, part=rows_there)


def _warn_of_template(sample: Iterable[pa.RecordBatch]) -> None:
    """Warns if one sentence was chosen in many of the sample's documents."""
    documents = set()
    holders = collections.defaultdict(set)
    for rows in sample:
        for side in SIDES:
            ids = rows[f"{side}_id"].to_pylist()
            for document, sentences in zip(ids, rows[f"{side}_sentences"].to_pylist(), strict=True):
                documents.add(document)
                for sentence in sentences:
                    holders[sentence].add(document)
    long_sentences = (sentence for sentence in holders if len(sentence.encode()) >= _SHORTEST_TEMPLATE_BYTES)
    commonest = max(long_sentences, key=lambda sentence: len(holders[sentence]), default=None)
    if commonest and len(holders[commonest]) >= least_documents(len(documents)):
        _log.warning(
            "the sentence %r was chosen in %d of %d documents looked at. If it is part of a template, "
            "find such text with 'opt-prep common' and leave it out with --ignore",
            shortened(commonest),
            len(holders[commonest]),
            len(documents),
        )
