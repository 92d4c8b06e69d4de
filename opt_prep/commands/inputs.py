"""`download`, `extract` and `common`: getting inputs ready."""

import sys
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base.errors import UsageError
from opt_prep.base.messages import counted, printable
from opt_prep.base.options import EVERYDAY, PathName, check_suffix, listed, option, required, same_as
from opt_prep.base.read_options import DATASETS, DatasetName, DocumentOptions, ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import (
    ReadOptionsWithoutKeep,
    Request,
    SentenceOptions,
    WithInputs,
    command_for,
    library_call,
)
from opt_prep.commands.terminal import say, show_progress, show_stages
from opt_prep.files.writing import check_writable, write_whole
from opt_prep.mining.options import MiningOptions
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.mining.common import CommonText


@dataclass(frozen=True)
class DownloadRequest(Request):
    dataset: DatasetName
    _: KW_ONLY
    data_dir: PathName | None = same_as(ReadOptions, "data_dir", group=EVERYDAY)


@library_call(DownloadRequest)
def download(request: DownloadRequest) -> list[str]:
    """Fetch a named dataset unless it is there, and return its paths."""
    from opt_prep.corpus.datasets import dataset_paths

    return dataset_paths(request.part(ReadOptions, dataset=request.dataset))


@command_for(DownloadRequest)
@click.argument("dataset", type=click.Choice(DATASETS))
def download_command(**options: Any) -> None:
    """Fetch a named dataset unless it is there, and print its paths.

    aan, oc, s2orc and pan come from the Zenodo record of the CDA benchmark. demo is bundled, and pan13
    must be unpacked by hand.
    """
    for path in download(**options):
        click.echo(path)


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

    from opt_prep.corpus.corpus import TextTable
    from opt_prep.corpus.listing import open_corpus
    from opt_prep.files.row_writer import write_rows

    documents = open_corpus(listed(request.inputs), request.part(ReadOptions))
    check_writable(request.out, documents.locations)
    table = TextTable(documents, request.on_error == "skip")
    with show_progress("document", len(documents)) as progress:
        rows = write_rows(Path(request.out), table.schema, table.batches(request.jobs, progress))
    return ExtractionSummary(rows, table.rejected)


@command_for(ExtractRequest, "out", "on_error")
@click.argument("inputs", nargs=-1, metavar="DOCS...")
def extract_command(out: str, **options: Any) -> None:
    """Write the text of PDF, Word, HTML and Markdown files as a table for --docs.

    DOCS are files, folders or globs. The table has the columns id, which is the file's path, and text.
    """
    summary = extract(out=out, **options)
    say(f"Wrote {counted(summary.rows, 'document')} to {out}")
    if summary.rejected:
        say(f"  skipped {counted(len(summary.rejected), 'file')}, listed above")


@dataclass(frozen=True, kw_only=True)
class CommonRequest(Request, ReadOptionsWithoutKeep, SentenceOptions, WithInputs):
    out: PathName | None = option(
        None, EVERYDAY, "A text file, for --ignore.", metavar="FILE", usually="stdout"
    )
    min_docs: int | None = same_as(MiningOptions, "min_docs")
    jobs: int | None = same_as(RunOptions, "jobs")


@library_call(CommonRequest)
def common(request: CommonRequest) -> "CommonText":
    """Find the sentences that many documents have, such as those of a licence, a prompt or a template.

    `inputs` are pairs, as for `select_files`, or documents, as for `mine`. `out` gets one sentence a line.
    """
    settings = request.part(Settings)
    reading = request.part(ReadOptions)

    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.mining.common import find_common, open_either
    from opt_prep.mining.segments import Indexer

    opened = open_either(listed(request.inputs), reading)
    out = None if request.out == "-" else request.out
    if out:
        check_writable(out, paths_of(opened) if isinstance(opened, list) else opened.locations)
    indexer = Indexer(settings, reading.on_error == "skip", searchable=False, keeps_texts=False)
    with show_stages() as stages:
        common_text = find_common(opened, indexer, request.min_docs, request.jobs, stages)
    if out:
        write_whole(out, (f"{line}\n".encode() for line in common_text.sentences))
    return common_text


@command_for(CommonRequest, "out", "min_docs")
@click.argument("inputs", nargs=-1)
def common_command(**options: Any) -> None:
    """Find the text that many documents have, and write it as a file for --ignore.

    INPUTS are pairs, as for `select`, or documents, as for `mine`. Read the file before you use it, and
    delete the lines that should count as matches.
    """
    common_text = common(**options)
    out = options.get("out", "-")
    place = "stdout" if out == "-" else out
    if out == "-":
        for line in common_text.sentences:
            click.echo(printable(line) if sys.stdout.isatty() else line.encode())
    say(f"Wrote {counted(len(common_text.sentences), 'common sentence')} to {place}")
    documents = counted(common_text.documents, "different document")
    say(f"  each stands in at least {common_text.min_docs:,} of {documents}")
    if common_text.sentences and out != "-":
        say(f"  read them, and then give 'opt-prep select' the option --ignore {place}")
