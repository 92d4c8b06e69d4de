"""`explain`, `export` and `report`: showing what was found."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base.errors import UsageError
from opt_prep.base.messages import counted, printable
from opt_prep.base.options import EVERYDAY, PathName, Paths, listed, option, required, same_as
from opt_prep.base.read_options import ReadOptions, SplitName
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import ReadOptionsWithoutKeep, Request, WithInputs, command_for, library_call
from opt_prep.commands.terminal import say
from opt_prep.files.writing import check_writable, write_whole
from opt_prep.review.export_options import ExportOptions

if TYPE_CHECKING:
    from opt_prep.review.explain import PairAnalysis
    from opt_prep.review.export import Export
    from opt_prep.runs.results import Results

_FORMAT_OF_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass(frozen=True, kw_only=True)
class ExplainRequest(Request, ReadOptionsWithoutKeep, Settings, WithInputs):
    source: str | Sequence[str] | None = None
    target: str | Sequence[str] | None = None
    html: PathName | None = option(
        None, EVERYDAY, "Also write a page with both documents and the plan.", metavar="FILE"
    )
    row: int | None = option(None, EVERYDAY, "Explain this row of the input, counted from 1.", least=1)
    id: str | None = option(None, EVERYDAY, "Explain the pair of the input that has this id.", metavar="ID")


class Explanation:
    """Which sentences of one pair match, and by which words. Print it, or take its `selection`."""

    def __init__(self, analysis: "PairAnalysis") -> None:
        from opt_prep.commands.memory import selection_of

        self._analysis = analysis
        self.selection = selection_of(analysis.row)

    def __str__(self) -> str:
        return self.text()

    def text(self, *, colour: bool = False) -> str:
        """What `opt-prep explain` prints. With `colour`, terminal codes mark the shared words."""
        from opt_prep.review.explain import coloured_lines

        text = "\n".join(coloured_lines(self._analysis))
        return text if colour else click.unstyle(text)

    def html(self) -> str:
        """A whole page, which loads nothing else."""
        from opt_prep.review.explain import render_page

        return render_page(self._analysis)


@library_call(ExplainRequest)
def explain(request: ExplainRequest) -> Explanation:
    """Show which sentences of one pair match, and by which words.

    Give the two documents as `source=` and `target=`. Or give `inputs`: a list of two document files, or an
    input of `select_files` together with `row` or `id`.
    """
    explanation = Explanation(_analyse(request))
    if request.html:
        write_whole(request.html, [explanation.html().encode()])
    return explanation


def _analyse(request: ExplainRequest) -> "PairAnalysis":
    settings = request.part(Settings)
    reading = request.part(ReadOptions)
    inputs = listed(request.inputs)
    in_table = request.row is not None or request.id is not None or request.dataset
    in_memory = request.source is not None or request.target is not None
    if request.row is not None and request.id is not None:
        raise UsageError("give --row or --id, not both")
    if in_memory and (inputs or in_table or request.source is None or request.target is None):
        raise UsageError("source= and target= go together, and in place of any other input")
    if not (in_memory or in_table or len(inputs) == 2):
        raise UsageError("give two text files, or an input with --row or --id; or try --dataset demo")

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of, single_pair
    from opt_prep.corpus.reading import DocumentReader
    from opt_prep.review.explain import analyse, find_pair

    opened = open_inputs(inputs, reading) if in_table else []
    if request.html:
        check_writable(request.html, paths_of(opened) if in_table else inputs)
    if request.source is not None and request.target is not None:
        return analyse(single_pair(request.source, request.target), settings)
    if in_table:
        return analyse(find_pair(opened, request.row or 1, request.id), settings)
    source, target = map(DocumentReader(reading).read, inputs)
    pair = single_pair(source.text.decode(), target.text.decode())
    analysis = analyse(pair, settings, [printable(location) for location in inputs])
    return replace(analysis, pages=(source.page_starts, target.page_starts))


@command_for(ExplainRequest, "row", "id", "html", "dataset", "k", "passages", "meaning")
@click.argument("inputs", nargs=-1, metavar="SOURCE TARGET | INPUT...")
def explain_command(**options: Any) -> None:
    """Show which sentences of one pair match, and by which words.

    Give two text files, or an input of `select` with --row or --id. In plagiarism work the source is the
    suspect document.
    """
    text = explain(**options).text(colour=True)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    if options.get("html"):
        say(f"Wrote {options['html']}")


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
    is_folder = request.output_format == "pan"
    results = _open_shards(request.shards, request.inputs, request.out, is_file=not is_folder)
    if is_folder:
        from opt_prep.review.detections import write_detections

        return write_detections(results.shards, request.out, request.part(ExportOptions).split)
    table = _open_export(request, results)
    write_whole(request.out, table.blocks())
    return table.count


def _open_export(request: ExportRequest, results: "Results") -> "Export":
    from opt_prep.review.export import DocumentExport, Export

    named = "csv" if request.out == "-" else _FORMAT_OF_SUFFIX.get(Path(request.out).suffix.lower())
    output_format = request.output_format or named
    if not output_format:
        raise UsageError(f"--out is {request.out!r}, but must end in .csv or .jsonl; or give --output-format")
    options = request.part(ExportOptions, output_format=output_format)
    if request.rows == "documents":
        return DocumentExport(results, options)
    return Export(results, options)


def _open_shards(shards: PathName, moved: Paths, out: PathName, is_file: bool = True) -> "Results":
    """Open the shards, unless writing `out` would spoil them or replace what they were made from."""
    from opt_prep.runs.results import open_results
    from opt_prep.runs.texts import input_paths

    if Path(out).resolve().is_relative_to(Path(shards).resolve()):
        raise UsageError(f"--out must lie outside {shards}: other files there break readers of the shards")
    results = open_results(shards, inputs=moved)
    if is_file:
        check_writable(out, itertools.chain(listed(moved), input_paths(results.shards, out)))
    return results


@command_for(ExportRequest, "out")
@click.argument("shards", metavar="DIR")
def export_command(out: str, **options: Any) -> None:
    """Write shards as one sorted table, for a spreadsheet or a script. '--out -' prints it."""
    count = _print_table(ExportRequest(out=out, **options)) if out == "-" else export(out=out, **options)
    unit = "file" if options.get("output_format") == "pan" else "row"
    say(f"Wrote {counted(count, unit)} to {'stdout' if out == '-' else out}")


def _print_table(request: ExportRequest) -> int:
    from opt_prep.runs.results import open_results

    if request.output_format == "pan":
        raise UsageError("--output-format pan writes a folder; give its name as --out")
    table = _open_export(request, open_results(request.shards, inputs=request.inputs))
    if sys.stdout.isatty():
        for lines in table.lines():
            for line in lines.to_pylist():
                click.echo(printable(line.rstrip("\r\n")))
    else:
        sys.stdout.buffer.writelines(table.blocks())
        sys.stdout.buffer.flush()
    return table.count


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

    from opt_prep.review.report import write_document, write_report

    results = _open_shards(request.shards, request.inputs, request.out)
    if request.document is not None:
        return write_document(results, request.out, request.document)
    return write_report(results, request.out, request.top, request.split)


@command_for(ReportRequest, "out")
@click.argument("shards", metavar="DIR")
def report_command(out: str, **options: Any) -> None:
    """Write one page on which a person can review a run's documents, and mark its pairs.

    The page holds the whole documents, which are read again from the run's inputs.
    """
    count = report(out=out, **options)
    say(f"Wrote {options.get('document') or counted(count, 'pair')} to {out}")
