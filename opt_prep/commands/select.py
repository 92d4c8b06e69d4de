"""`select` and `verify`: writing shards, and checking them."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.base.errors import OptPrepError, UsageError
from opt_prep.base.messages import counted, printable
from opt_prep.base.options import WRITING, PathName, flag, listed, option, required
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import Request, WithInputs, command_for, library_call
from opt_prep.commands.terminal import how_to_resume, is_closed_pipe, say, show_progress
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.mining.run import MiningSummary
    from opt_prep.runs.description import RunDescription
    from opt_prep.runs.inventory import Verification
    from opt_prep.runs.job import Job, Summary

# `select` warns when more of its rows than this are too long for a usual model.
_OVERFLOW_SHARE = 0.2
# `verify` shows these settings even when they have their defaults.
_ALWAYS_SHOWN = ("k", "eps", "preset", "selector", "lang")


@dataclass(frozen=True, kw_only=True)
class SelectRequest(Request, RunOptions, ReadOptions, Settings, WithInputs):
    out: PathName = field(
        metadata=required("A folder or URL for the shards: new, empty, or one to resume.", "DIR|URL")
    )

    def after_a_stop(self) -> str:
        if self.out == "-":
            return "The output is incomplete."
        if "-" in listed(self.inputs):
            return f"{self.out} is unfinished, and stdin cannot be resumed: start again with --overwrite."
        return f"Finished shards are kept in {self.out}: {how_to_resume(self.overwrite)}"

    def job(self) -> "Job":
        settings = self.part(Settings)
        reading = self.part(ReadOptions)

        from opt_prep.corpus.discovery import open_inputs
        from opt_prep.corpus.pair_files import bundled
        from opt_prep.runs.job import Job

        inputs = bundled(open_inputs(listed(self.inputs), reading))
        return Job(inputs, settings, self.shard_size, min_score=self.min_score)


@dataclass(frozen=True, kw_only=True)
class _StreamingRequest(SelectRequest):
    output_format: Literal["jsonl", "arrow"] | None = option(
        None, WRITING, "What '--out -' streams.", usually="jsonl"
    )


@library_call(SelectRequest)
def select_files(request: SelectRequest) -> "Summary":
    """What `opt-prep select` does: read files, or `dataset=`, and write shards to the folder or URL `out`.

    The same call again keeps the finished shards and does the rest. The result has the counts `rows`,
    `rejected`, `left_out` and `resumed_rows`, and `finished` for the folder.
    """
    if request.out == "-":
        raise UsageError("select_files writes a folder; only the command line streams to '-'")
    running = request.part(RunOptions)
    job = request.job()

    from opt_prep.runs.description import origin_of
    from opt_prep.runs.selecting import write_shards

    origin = origin_of(listed(request.inputs), request.part(ReadOptions))
    with show_progress("pair") as progress:
        return write_shards(job, request.out, running, progress, origin, may_start_processes=True)


@library_call(_StreamingRequest)
def _stream(request: _StreamingRequest) -> "Summary":
    running = request.part(RunOptions)
    job = request.job()

    from opt_prep.runs.selecting import stream_rows

    with contextlib.nullcontext() if sys.stdout.isatty() else show_progress("pair") as progress:
        return stream_rows(job, _write_stdout, request.output_format or "jsonl", running, progress)


@command_for(
    _StreamingRequest, "out", "k", "eps", "dataset", "max_tokens", "passages", "meaning", "overwrite"
)
@click.argument("inputs", nargs=-1)
def select_command(**options: Any) -> None:
    """Write each pair's best sentences to Parquet shards, or with '--out -' to stdout.

    A pair has a source and a target. In plagiarism work the source is the suspect document, as in the papers.

    After any stop, the same command again keeps the finished shards and does the rest.
    """
    started = time.perf_counter()
    request = _StreamingRequest(**options)
    _check_output(request)
    spare_blas_threads(request)
    summary = _stream(**options) if request.out == "-" else select_files(**options)
    for line in _summary_lines(request, summary, time.perf_counter() - started):
        say(line)


def spare_blas_threads(settings: Settings) -> None:
    """Word overlap uses no BLAS, whose threads would start with NumPy and spin."""
    if settings.cost == "overlap":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def rows_written(
    running: RunOptions, summary: "Summary | MiningSummary", place: object, seconds: float
) -> Iterator[str]:
    """The first lines of the summary of `select` and of `mine`."""
    who = f"Rank {running.rank} of {running.world_size} wrote" if running.ranked else "Wrote"
    yield f"{who} {counted(summary.rows - summary.resumed_rows, 'pair')} to {place} in {seconds:.1f} s"
    if summary.resumed_rows:
        yield f"  resumed: {summary.resumed_rows:,} of {counted(summary.rows, 'pair')} were there already"


def state_of_folder(out: object, finished: bool) -> str:
    return f"{out} is finished." if finished else f"{out} is unfinished until the other ranks end."


def _check_output(request: _StreamingRequest) -> None:
    out = request.out
    output_format = request.output_format
    if out != "-" and output_format:
        raise UsageError("--output-format needs '--out -'; a folder always holds Parquet")
    if out == "-" and sys.stdout is None:
        raise UsageError("'--out -' writes to stdout, which is closed")
    if out == "-" and request.scheduler:
        raise UsageError("--scheduler needs a folder as --out, which its workers write to")
    if output_format == "arrow" and sys.stdout.isatty():
        raise UsageError("Arrow is binary; pipe it into a program or redirect it to a file")


def _write_stdout(content: bytes) -> None:
    stream = sys.stdout.buffer
    rest = memoryview(content)
    try:
        # Under `python -u` the stream is raw, and may take only a part.
        while rest:
            rest = rest[stream.write(rest) or 0 :]
        stream.flush()
    except OSError as error:
        # Python would otherwise flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if is_closed_pipe(error):
            raise click.exceptions.Exit(0) from None
        raise OptPrepError(f"cannot write to stdout: {error.strerror}. The output is incomplete.") from None


def _summary_lines(request: SelectRequest, summary: "Summary", seconds: float) -> Iterator[str]:
    from opt_prep.runs.description import REJECTS

    out = str(request.out)
    yield from rows_written(request, summary, "stdout" if out == "-" else out, seconds)
    source_k = request.source_k or request.k
    target_k = request.target_k or request.k
    k = source_k if source_k == target_k else f"{source_k} and {target_k}"
    ranker = ", with a ranker" if request.ranker else ""
    yield f"  preset {request.preset}, selector {request.selector}, k {k}, eps {request.eps}{ranker}"
    # The records of release 0.1 may count more than was read.
    share = min(summary.text_kept / max(summary.text_read, 1), 1.0)
    yield f"  kept {share:.1%} of {summary.text_read / 1e6:,.2f} MB of text"
    empty = counted(summary.empty_documents, "empty document")
    yield f"  {counted(summary.not_converged, 'pair')} did not converge; {empty}"
    if request.min_score is not None:
        yield f"  left out {summary.left_out:,} of {counted(summary.records, 'pair')} for --min-score"
    if summary.blank_rows:
        yield f"  passed over {counted(summary.blank_rows, 'blank row')}"
    if summary.rejected:
        where = "above" if out == "-" else f"in {out.rstrip('/')}/{REJECTS}/"
        yield f"  skipped {summary.rejected:,} of {counted(summary.records, 'row')}, listed {where}"
    if request.ranked and out != "-":
        yield state_of_folder(out, summary.finished)
        if not summary.records:
            yield "Hint: this rank had no unit to do. A lower --shard-size spreads the work over more ranks."
    if summary.overflowing > _OVERFLOW_SHARE * summary.rows and request.max_tokens is None:
        share = summary.overflowing / summary.rows
        yield f"Hint: about {share:.0%} of the rows will overflow 512 tokens. Lower --k, or set --max-tokens."


@dataclass(frozen=True)
class VerifyRequest(Request):
    shards: PathName


@library_call(VerifyRequest)
def verify(request: VerifyRequest) -> "Verification":
    """Check a shard folder's progress, row counts and checksums. It reads every shard, and changes nothing.

    The result has `sound` and `finished`, the `rows` of each split, the number `rejected`, and `problems`.
    """
    from opt_prep.runs.inventory import verify_shards

    return verify_shards(request.shards)


@click.command()
@click.argument("folder", metavar="DIR")
def verify_command(folder: str) -> None:
    """Check a shard folder's progress, row counts and checksums.

    Exits 1 unless it is finished and sound. Its 'opt-prep select' command, run again, repairs it.
    """
    checked = verify(folder)
    for line in (*_overview(folder, checked), *checked.problems):
        click.echo(printable(line))
    if not checked.sound:
        raise OptPrepError(_verdict(folder, checked))
    click.echo("All checksums match.")


def _overview(folder: str, checked: "Verification") -> Iterator[str]:
    run = checked.run
    state = "damaged" if checked.faults else "finished" if checked.finished else "unfinished"
    total = ("at least " if checked.unread else "") + counted(checked.units, "unit")
    inputs = counted(len(run.inputs), "input")
    yield f"{folder}: {state}, {checked.committed_units:,} of {total} from {inputs}"
    if not checked.finished and checked.share_done is not None:
        yield f"  progress: about {checked.share_done:.0%} of the input"
    yield f"  format version {run.format_version}, algorithm revision {run.algorithm}, {run.written_by}"
    yield f"  settings: {' '.join(_flags(run))}"
    for split, rows in checked.rows.items():
        yield f"  {split}: {counted(rows, 'row')} in {counted(checked.shards[split], 'shard')}"
    if len(checked.rows) != 1:
        yield f"  in all: {counted(checked.rows.total(), 'row')}"
    if checked.left_out:
        yield f"  left out: {counted(checked.left_out, 'pair')}"
    if checked.rejected:
        yield f"  skipped: {counted(checked.rejected, 'row')}, listed in {checked.rejects_folder}/"


def _flags(run: "RunDescription") -> Iterator[str]:
    """Yield the flags that give these rows. Most of those that have their defaults are left out."""
    defaults = Settings().to_dict() | ReadOptions().to_dict()
    columns = run.columns and ",".join(run.columns)
    for name, value in (run.settings | run.reading | run.storing() | {"columns": columns}).items():
        if name == "ignore_text" and value:
            yield f"--ignore ({counted(len(value), 'line')})"
        elif name == "ranker" and value:
            yield "--ranker (recorded)"
        elif value not in (None, []) and (name in _ALWAYS_SHOWN or value != defaults.get(name)):
            values = value if isinstance(value, list) else [value]
            for single in values:
                yield flag(name) if single is True else f"{flag(name)} {single}"


def _verdict(folder: str, checked: "Verification") -> str:
    again = "run the same 'opt-prep select' command again"
    if any(recorded.fingerprint is None for recorded in checked.run.inputs):
        again = "it was read from stdin or a pipe, so run 'opt-prep select' again with --overwrite"
    if checked.faults:
        return f"{folder} has {counted(len(checked.faults), 'missing or damaged shard')}; {again}"
    if not checked.finished:
        return f"{folder} is unfinished; {again}"
    return f"{folder} has {counted(len(checked.strays), 'stray file')} among its shards; move them elsewhere"
