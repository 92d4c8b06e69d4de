"""`opt-prep select`."""

import os
import sys
import time
from dataclasses import dataclass
from typing import Any, Literal

import click

from opt_prep.api.select import SelectRequest, run_select
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import is_closed_pipe
from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.options import WRITING, listed, option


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
        from opt_prep.cli.progress import print_summary, show_progress

        with show_progress(wanted=not (stream and sys.stdout.isatty())) as progress:
            summary = run_select(request, progress, stream)
    print_summary(request, summary, time.perf_counter() - started)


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
