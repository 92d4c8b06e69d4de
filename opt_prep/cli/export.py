"""`opt-prep export`."""

import codecs
import itertools
import sys
from pathlib import Path
from typing import Any

import click

from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import printable, say
from opt_prep.cli.wording import counted
from opt_prep.core.errors import UsageError
from opt_prep.core.read_options import SPLIT_NAMES

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--out", required=True, metavar="FILE", help="A .csv or .jsonl file, or - for stdout.")
@click.option(
    "--rows",
    type=click.Choice(["pairs", "alignments"]),
    default="pairs",
    show_default=True,
    help="One row a document pair, or one row an aligned sentence pair.",
)
@click.option(
    "--sort",
    type=click.Choice(["score", "source_coverage", "target_coverage", "cosine", "similarity", "input"]),
    default="score",
    show_default=True,
    help="The column to sort by, highest first; input keeps the order of the shards.",
)
@click.option("--min-score", type=float, help="Leave out rows below this in the --sort column.")
@click.option("--top", type=click.IntRange(min=1), help="Write only the first so many rows.")
@click.option("--split", type=click.Choice(SPLIT_NAMES), help="Export only this split.")
@click.option(
    "--output-format", type=click.Choice(["csv", "jsonl"]), help="[default: from --out; csv on stdout]"
)
@click.option("--bom", is_flag=True, help="Start a CSV file with the mark by which Excel recognises UTF-8.")
def command(folder: str, out: str, output_format: str | None, bom: bool, **options: Any) -> None:
    """Write shards as one sorted table, for a spreadsheet or a script."""
    output_format = output_format or ("csv" if out == "-" else _FORMATS.get(Path(out).suffix.lower()))
    if not output_format:
        raise UsageError(f"--out is {out!r}, but must end in .csv or .jsonl; or give --output-format")
    if bom and output_format != "csv":
        raise UsageError("--bom is for CSV only")
    if out != "-" and Path(out).resolve().is_relative_to(Path(folder).resolve()):
        raise UsageError(f"--out must lie outside {folder}: other files there break readers of the shards")

    from opt_prep.reports.export import Export, ExportOptions
    from opt_prep.storage.writing import write_whole

    export = Export(folder, ExportOptions(output_format=output_format, **options))
    blocks = itertools.chain([codecs.BOM_UTF8] if bom else [], map(str.encode, export.lines()))
    if out != "-":
        with exit_on_signals(f"{out} was not written."):
            write_whole(out, blocks)
    elif sys.stdout.isatty():
        for line in export.lines():
            click.echo(printable(line.rstrip("\r\n")))
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
    say(f"Wrote {counted(export.count, 'row')} to {'stdout' if out == '-' else out}")
