"""`opt-prep select`."""

import time
from pathlib import Path
from typing import Any

import click

from opt_prep.cli.input_options import input_options
from opt_prep.cli.selection_options import jobs_option, selection_options
from opt_prep.inputs.options import split_options


@click.command()
@click.argument("inputs", nargs=-1)
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder for the shards.")
@selection_options()
@input_options
@jobs_option
@click.option(
    "--shard-size", type=click.IntRange(min=1), default=10_000, show_default=True, help="Pairs a shard."
)
def command(inputs: tuple[str, ...], out: str, jobs: int | None, shard_size: int, **options: Any) -> None:
    """Write each pair's best sentences to Parquet shards.

    A pair has a source and a target. In plagiarism work the source is the suspect document, as in the papers.
    """
    started = time.perf_counter()
    settings, read_options = split_options(options)

    from opt_prep.cli.report import print_summary, progress_bar
    from opt_prep.execution.job import Job
    from opt_prep.execution.local import write_shards
    from opt_prep.inputs.discovery import open_sources

    job = Job(open_sources(inputs, read_options), settings, shard_size)
    with progress_bar(job) as progress:
        counts = write_shards(job, Path(out), jobs, progress)
    print_summary(settings, counts, out, time.perf_counter() - started)
