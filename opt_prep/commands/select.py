"""`opt-prep select`, and its function."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.options import WRITING, PathName, listed, option, required
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs, library_call, warn
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.signals import exit_on_signals
from opt_prep.frontend.terminal import is_closed_pipe, say

if TYPE_CHECKING:
    from opt_prep.execution.counts import Summary
    from opt_prep.execution.progress import Progress

_OVERFLOW_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class SelectRequest(Request, RunOptions, ReadOptions, Settings, WithInputs):
    out: PathName = field(
        metadata=required("A folder or URL for the shards: new, empty, or one to resume.", "DIR|URL")
    )

    @classmethod
    def as_released(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        for name in ("jobs", "shard_size", "rank", "world_size"):
            if isinstance(value := keywords.get(name), bool):
                keywords[name] = int(value)
                warn(f"{name} is {value}, but should be a number; it counts as {int(value)}")
        return keywords


@library_call(SelectRequest)
def select_files(request: SelectRequest) -> "Summary":
    """What `opt-prep select` does: read files, or `dataset=`, and write shards to the folder or URL `out`.

    The same call again keeps the finished shards and does the rest. The result has the counts `rows`,
    `rejected`, `left_out` and `resumed_rows`, and `finished` for the folder.
    """
    if request.out == "-":
        raise UsageError("select_files writes a folder; only the command line streams to '-'")
    return run_select(request)


def run_select(
    request: SelectRequest,
    progress: "Progress | None" = None,
    stream: tuple[Callable[[bytes], object], str] | None = None,
) -> "Summary":
    """`stream` is a function that takes the rows in place of the folder, and the format to give them in."""
    settings, reading, how = request.part(Settings), request.part(ReadOptions), request.part(RunOptions)

    from opt_prep.execution.job import Job
    from opt_prep.execution.runs import stream_rows, write_shards
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.shards.origin import origin_of

    inputs = listed(request.inputs)
    job = Job(open_inputs(inputs, reading), settings, how.shard_size, min_score=how.min_score)
    if stream:
        return stream_rows(job, *stream, how, progress)
    return write_shards(job, request.out, how, progress, origin_of(inputs, reading))


@dataclass(frozen=True, kw_only=True)
class _StreamingRequest(SelectRequest):
    output_format: Literal["jsonl", "arrow"] | None = option(
        None, WRITING, "What '--out -' streams.", usually="jsonl"
    )


@command_for(_StreamingRequest)
@click.argument("inputs", nargs=-1)
def command(**options: Any) -> None:
    """Write each pair's best sentences to Parquet shards, or with '--out -' to stdout.

    A pair has a source and a target. In plagiarism work the source is the suspect document, as in the papers.

    After any stop, the same command again keeps the finished shards and does the rest.
    """
    started, request = time.perf_counter(), _StreamingRequest(**options)
    _check_output(request)
    if request.cost == "overlap":
        # Nothing here uses BLAS, whose threads would start with NumPy and spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    stream = (_write_stdout, request.output_format or "jsonl") if request.out == "-" else None
    with exit_on_signals(_after_a_stop(request)):
        from opt_prep.frontend.progress import show_progress

        with show_progress(wanted=not (stream and sys.stdout.isatty())) as progress:
            summary = run_select(request, progress, stream)
    _print_summary(request, summary, time.perf_counter() - started)


def _check_output(request: _StreamingRequest) -> None:
    out, output_format = request.out, request.output_format
    if out != "-" and output_format:
        raise UsageError("--output-format needs '--out -'; a folder always holds Parquet")
    if out == "-" and sys.stdout is None:
        raise UsageError("'--out -' writes to stdout, which is closed")
    if out == "-" and request.scheduler:
        raise UsageError("--scheduler needs a folder as --out, which its workers write to")
    if output_format == "arrow" and sys.stdout.isatty():
        raise UsageError("Arrow is binary; pipe it into a program or redirect it to a file")


def _after_a_stop(request: SelectRequest) -> str:
    if (out := request.out) == "-":
        return "The output is incomplete."
    if "-" in listed(request.inputs):
        return f"{out} is unfinished, and stdin cannot be resumed: start again with --overwrite."
    without = ", without --overwrite," if request.overwrite else ""
    return f"Finished shards are kept in {out}: run the same command again{without} to resume."


def _write_stdout(content: bytes) -> None:
    stream, rest = sys.stdout.buffer, memoryview(content)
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


def _print_summary(request: SelectRequest, summary: "Summary", seconds: float) -> None:
    from opt_prep.shards.layout import REJECTS

    out = str(request.out)
    place = "stdout" if out == "-" else out
    who = f"Rank {request.rank} of {request.world_size} wrote" if request.ranked else "Wrote"
    say(f"{who} {counted(summary.rows - summary.resumed_rows, 'pair')} to {place} in {seconds:.1f} s")
    if summary.resumed_rows:
        say(f"  resumed: {summary.resumed_rows:,} of {counted(summary.rows, 'pair')} were there already")
    # The records of release 0.1 may count more than was read.
    share = min(summary.text_kept / max(summary.text_read, 1), 1.0)
    k = " and ".join(dict.fromkeys(str(own or request.k) for own in (request.source_k, request.target_k)))
    say(
        f"  preset {request.preset}, selector {request.selector}, k {k}, eps {request.eps}"
        + ", with a ranker" * bool(request.ranker)
    )
    say(f"  kept {share:.1%} of {summary.text_read / 1e6:,.2f} MB of text")
    empty = counted(summary.empty_documents, "empty document")
    say(f"  {counted(summary.not_converged, 'pair')} did not converge; {empty}")
    if request.min_score is not None:
        say(f"  left out {summary.left_out:,} of {counted(summary.records, 'pair')} for --min-score")
    if summary.blank_rows:
        say(f"  passed over {counted(summary.blank_rows, 'blank row')}")
    if summary.rejected:
        listed = "above" if out == "-" else f"in {out.rstrip('/')}/{REJECTS}/"
        say(f"  skipped {summary.rejected:,} of {counted(summary.records, 'row')}, listed {listed}")
    if request.ranked and out != "-":
        say(f"{out} is finished." if summary.finished else f"{out} is unfinished until the other ranks end.")
        if not summary.records:
            say("Hint: this rank had no unit to do. A lower --shard-size spreads the work over more ranks.")
    if summary.overflowing > _OVERFLOW_SHARE * summary.rows and request.max_tokens is None:
        share = summary.overflowing / summary.rows
        say(f"Hint: about {share:.0%} of the rows will overflow 512 tokens. Lower --k, or set --max-tokens.")
