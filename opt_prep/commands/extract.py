"""`opt-prep extract`, and its function."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, check_suffix, listed, required, same_as
from opt_prep.core.read_options import DocumentOptions, ReadOptions
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.progress import show_progress
from opt_prep.frontend.terminal import say
from opt_prep.storage.writing import check_writable


@dataclass(frozen=True, kw_only=True)
class ExtractRequest(Request, DocumentOptions, WithInputs):
    out: PathName = field(metadata=required("A .parquet or .jsonl file.", "FILE"))
    jobs: int | None = same_as(RunOptions, "jobs")


@dataclass(frozen=True)
class ExtractionSummary:
    """How many documents were written, and for each file that was skipped, why."""

    rows: int
    rejected: dict[str, str]


@library_call(ExtractRequest)
def extract(request: ExtractRequest) -> ExtractionSummary:
    """Write the text of PDF, Word, HTML, Markdown and text files as one table of `id` and `text`.

    `inputs` are files, folders or globs, and an id is a file's path. The table serves as `docs=` elsewhere.
    """
    check_suffix("out", request.out, (".parquet", ".jsonl"))

    if not request.inputs:
        raise UsageError("give at least one document, folder or table of documents")

    from opt_prep.documents.store import DocumentStore
    from opt_prep.execution.extracting import TextTable
    from opt_prep.formats.row_writer import write_rows

    documents = DocumentStore(listed(request.inputs), request.part(ReadOptions))
    check_writable(request.out, documents.locations())
    table = TextTable(documents, request.on_error == "skip")
    with show_progress("document", len(documents)) as progress:
        rows = write_rows(Path(request.out), table.schema, table.batches(request.jobs, progress))
    return ExtractionSummary(rows, table.rejected)


@command_for(ExtractRequest)
@click.argument("inputs", nargs=-1, metavar="DOCS...")
def command(out: str, **options: Any) -> None:
    """Write the text of PDF, Word, HTML and Markdown files as a table for --docs.

    DOCS are files, folders or globs. The table has the columns id, which is the file's path, and text.
    """
    summary = extract(out=out, **options)
    say(f"Wrote {counted(summary.rows, 'document')} to {out}")
    if summary.rejected:
        say(f"  skipped {counted(len(summary.rejected), 'file')}, listed above")
