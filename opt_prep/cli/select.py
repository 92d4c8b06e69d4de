"""`opt-prep select`."""

import os
import sys
import time
from dataclasses import fields
from typing import Any

import click

from opt_prep.cli.input_options import input_options
from opt_prep.cli.selection_options import jobs_option, selection_options
from opt_prep.cli.signals import exit_on_signals
from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.read_options import split_options
from opt_prep.execution.options import DEFAULT_SHARD_SIZE, OUTPUT_FORMATS, RunOptions


@click.command()
@click.argument("inputs", nargs=-1)
@click.option(
    "--out",
    required=True,
    metavar="DIR|URL|-",
    help="A folder for the shards: new, empty, or one to resume. '-' streams rows to stdout.",
)
@selection_options()
@input_options
@click.option("--overwrite", is_flag=True, help="Start again, replacing only what opt-prep wrote in --out.")
@click.option("--columns", metavar="A,B", help="Write only these columns.  [default: all]")
@click.option(
    "--output-format", type=click.Choice(OUTPUT_FORMATS), help="What '--out -' streams.  [default: jsonl]"
)
@jobs_option
@click.option(
    "--shard-size",
    type=int,
    metavar="PAIRS",
    default=DEFAULT_SHARD_SIZE,
    show_default=True,
    help="Pairs a shard: the unit that is resumed, and shared among ranks or workers.",
)
@click.option("--rank", type=int, metavar="R", help="This process's number in a job array, from 0.")
@click.option("--world-size", type=int, metavar="W", help="How many ranks the job array has.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
def command(inputs: tuple[str, ...], out: str, output_format: str | None, **options: Any) -> None:
    """Write each pair's best sentences to Parquet shards.

    A pair has a source and a target. In plagiarism work the source is the suspect document, as in the papers.

    After any stop, the same command again keeps the finished shards and does the rest.
    """
    started = time.perf_counter()
    how = RunOptions(**{field.name: options.pop(field.name) for field in fields(RunOptions)})
    settings, read_options = split_options(options)
    _check_output(out, output_format, how)
    if settings.cost == "overlap":
        # Nothing here uses BLAS, whose threads would start with NumPy and spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with exit_on_signals(_after_a_stop(inputs, out, how)):
        from opt_prep.cli.report import print_summary, show_progress
        from opt_prep.execution.job import Job
        from opt_prep.execution.runs import stream_rows, write_shards
        from opt_prep.pairing.discovery import open_inputs

        job = Job(open_inputs(inputs, read_options), settings, how.shard_size)
        with show_progress(wanted=not (out == "-" and sys.stdout.isatty())) as progress:
            if out == "-":
                summary = stream_rows(job, _write_stdout, output_format or "jsonl", how, progress)
            else:
                summary = write_shards(job, out, how, progress)
    print_summary(settings, summary, out, how, time.perf_counter() - started)


def _check_output(out: str, output_format: str | None, how: RunOptions) -> None:
    if out != "-" and output_format:
        raise UsageError("--output-format needs '--out -'; a folder always holds Parquet")
    if out == "-" and sys.stdout is None:
        raise UsageError("'--out -' writes to stdout, which is closed")
    if out == "-" and how.scheduler:
        raise UsageError("--scheduler needs a folder as --out, which its workers write to")
    if output_format == "arrow" and sys.stdout.isatty():
        raise UsageError("Arrow is binary; pipe it into a program or redirect it to a file")


def _after_a_stop(inputs: tuple[str, ...], out: str, how: RunOptions) -> str:
    if out == "-":
        return "The output is incomplete."
    if "-" in inputs:
        return f"{out} is unfinished, and stdin cannot be resumed: start again with --overwrite."
    without = ", without --overwrite," if how.overwrite else ""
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
        if isinstance(error, BrokenPipeError):
            raise click.exceptions.Exit(0) from None
        raise OptPrepError(f"cannot write to stdout: {error.strerror}. The output is incomplete.") from None
