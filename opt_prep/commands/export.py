"""`opt-prep export`, and its function."""

import itertools
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, Paths, listed, required
from opt_prep.core.printable import printable
from opt_prep.core.wording import counted
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.reports.export_options import ExportOptions
from opt_prep.storage.writing import check_writable, write_whole

if TYPE_CHECKING:
    from opt_prep.reports.export import Export
    from opt_prep.results.results import Results

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class ExportRequest(Request, ExportOptions):
    shards: PathName
    out: PathName = field(
        kw_only=True, metadata=required("A .csv or .jsonl file, or a new folder for PAN's XML.", "FILE")
    )


@library_call(ExportRequest)
def export(request: ExportRequest) -> int:
    """Write a folder of shards as one sorted table, and return the number of rows."""
    if request.out == "-":
        raise UsageError("export writes a file; only the command line streams to '-'")
    results = open_for_writing(request.shards, request.inputs, request.out, request.output_format != "pan")
    if request.output_format == "pan":
        from opt_prep.reports.pan_xml import write_detections

        return write_detections(results.shards, request.out, request.part(ExportOptions).split)
    table = _open_export(request, results)
    write_whole(request.out, table.blocks())
    return table.count


def _open_export(request: ExportRequest, results: "Results") -> "Export":
    from opt_prep.reports.export import DocumentExport, Export

    named = "csv" if request.out == "-" else _FORMATS.get(Path(request.out).suffix.lower())
    if not (output_format := request.output_format or named):
        raise UsageError(f"--out is {request.out!r}, but must end in .csv or .jsonl; or give --output-format")
    return (DocumentExport if request.rows == "documents" else Export)(
        results, request.part(ExportOptions, output_format=output_format)
    )


def open_for_writing(shards: PathName, moved: Paths, out: PathName, is_file: bool = True) -> "Results":
    """Refuses an output that would spoil the shards, or replace what they were made from."""
    from opt_prep.results.results import open_results
    from opt_prep.results.texts import input_paths

    if Path(out).resolve().is_relative_to(Path(shards).resolve()):
        raise UsageError(f"--out must lie outside {shards}: other files there break readers of the shards")
    results = open_results(shards, inputs=moved)
    if is_file:
        check_writable(out, itertools.chain(listed(moved), input_paths(results.shards, out)))
    return results


@command_for(ExportRequest)
@click.argument("shards", metavar="DIR")
def command(out: str, **options: Any) -> None:
    """Write shards as one sorted table, for a spreadsheet or a script. '--out -' prints it."""
    count = _print_table(ExportRequest(out=out, **options)) if out == "-" else export(out=out, **options)
    unit = "file" if options.get("output_format") == "pan" else "row"
    say(f"Wrote {counted(count, unit)} to {'stdout' if out == '-' else out}")


def _print_table(request: ExportRequest) -> int:
    from opt_prep.results.results import open_results

    if request.output_format == "pan":
        raise UsageError("--output-format pan writes a folder; give its name as --out")
    table = _open_export(request, open_results(request.shards, inputs=request.inputs))
    if sys.stdout.isatty():
        for line in (line for lines in table.lines() for line in lines.to_pylist()):
            click.echo(printable(line.rstrip("\r\n")))
    else:
        sys.stdout.buffer.writelines(table.blocks())
        sys.stdout.buffer.flush()
    return table.count
