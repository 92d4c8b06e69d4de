"""`export`."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from opt_prep.api.calls import Request, library_call
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, listed, required
from opt_prep.reports.options import ExportOptions
from opt_prep.storage.writing import check_writable, write_whole

if TYPE_CHECKING:
    from opt_prep.reports.export import Export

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
    check_outside(request.out, request.shards)
    if request.output_format == "pan":
        from opt_prep.reports.pan_xml import write_detections

        return write_detections(request.shards, request.out, request.part(ExportOptions).split)
    table = open_export(request)

    from opt_prep.shards.provenance import input_paths

    check_writable(
        request.out, itertools.chain(listed(request.inputs), input_paths(request.shards, request.out))
    )
    write_whole(request.out, table.blocks())
    return table.count


def open_export(request: ExportRequest) -> "Export":
    if request.output_format == "pan":
        raise UsageError("--output-format pan writes a folder; give its name as --out")
    named = "csv" if request.out == "-" else _FORMATS.get(Path(request.out).suffix.lower())
    if not (output_format := request.output_format or named):
        raise UsageError(f"--out is {request.out!r}, but must end in .csv or .jsonl; or give --output-format")
    options = request.part(ExportOptions, output_format=output_format)

    from opt_prep.reports.export import Export

    return Export(request.shards, options)


def check_outside(out: PathName, shards: PathName) -> None:
    if Path(out).resolve().is_relative_to(Path(shards).resolve()):
        raise UsageError(f"--out must lie outside {shards}: other files there break readers of the shards")
