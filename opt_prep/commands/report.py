"""`opt-prep report`, and its function."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import click

from opt_prep.commands.export import open_for_writing
from opt_prep.core.errors import UsageError
from opt_prep.core.options import EVERYDAY, PathName, option, required, same_as
from opt_prep.core.read_options import SplitName
from opt_prep.core.wording import counted
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.reports.export_options import ExportOptions


@dataclass(frozen=True)
class ReportRequest(Request):
    shards: PathName
    _: KW_ONLY
    out: PathName = field(metadata=required("An .html file.", "FILE"))
    document: str | None = option(
        None, EVERYDAY, "Write this document's page alone, with only what it matches of others.", metavar="ID"
    )
    top: int = option(10_000, EVERYDAY, "Hold only so many pairs, those that match most.", least=1)
    split: SplitName | None = same_as(ExportOptions, "split", help="Show only this split.")
    inputs: PathName | Sequence[PathName] = same_as(
        ExportOptions, "inputs", help="Where the run's inputs are now. Repeatable."
    )


@library_call(ReportRequest)
def report(request: ReportRequest) -> int:
    """Write one page on which a person can review a folder of shards, and return its number of pairs."""
    if request.out == "-":
        raise UsageError("report writes a file; give --out its name")

    from opt_prep.reports.report import write_document, write_report

    results = open_for_writing(request.shards, request.inputs, request.out)
    if request.document is not None:
        return write_document(results, request.out, request.document)
    return write_report(results, request.out, request.top, request.split)


@command_for(ReportRequest)
@click.argument("shards", metavar="DIR")
def command(out: str, **options: Any) -> None:
    """Write one page on which a person can review a run's documents, and mark its pairs.

    The page holds the whole documents, which are read again from the run's inputs.
    """
    count = report(out=out, **options)
    say(f"Wrote {options.get('document') or counted(count, 'pair')} to {out}")
