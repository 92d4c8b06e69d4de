"""`opt-prep explain`, and its function."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from opt_prep.commands.selection import Selection, selection_of
from opt_prep.core.errors import UsageError
from opt_prep.core.options import EVERYDAY, PathName, listed, option
from opt_prep.core.printable import printable
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.frontend.calls import Request, WithInputs, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.storage.writing import check_writable, write_whole

if TYPE_CHECKING:
    from opt_prep.reports.explain.analysis import PairAnalysis


@dataclass(frozen=True, kw_only=True)
class ExplainRequest(Request, ReadOptions, Settings, WithInputs):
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
        self._analysis = analysis
        self.selection: Selection = selection_of(analysis.row)

    def __str__(self) -> str:
        return self.text()

    def text(self, *, colour: bool = False) -> str:
        """What `opt-prep explain` prints. With `colour`, terminal codes mark the shared words."""
        from opt_prep.reports.explain.terminal import coloured_lines

        text = "\n".join(coloured_lines(self._analysis))
        return text if colour else click.unstyle(text)

    def html(self) -> str:
        """A whole page, which loads nothing else."""
        from opt_prep.reports.explain.page import render_page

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
    settings, reading, inputs = request.part(Settings), request.part(ReadOptions), listed(request.inputs)
    in_table = request.row is not None or request.id is not None or request.dataset
    in_memory = request.source is not None or request.target is not None
    if request.row is not None and request.id is not None:
        raise UsageError("give --row or --id, not both")
    if in_memory and (inputs or in_table or request.source is None or request.target is None):
        raise UsageError("source= and target= go together, and in place of any other input")
    if not (in_memory or in_table or len(inputs) == 2):
        raise UsageError("give two text files, or an input with --row or --id; or try --dataset demo")

    from opt_prep.documents.reading import DocumentReader
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.input import paths_of
    from opt_prep.pairing.single import single_pair
    from opt_prep.reports.explain.analysis import analyse, find_pair

    opened = open_inputs(inputs, reading) if in_table else []
    if request.html:
        check_writable(request.html, paths_of(opened) if in_table else inputs)
    if request.source is not None and request.target is not None:
        return analyse(single_pair(request.source, request.target), settings)
    if in_table:
        return analyse(find_pair(opened, request.row or 1, request.id), settings)
    source, target = map(DocumentReader(reading).read, inputs)
    found = analyse(
        single_pair(source.text.decode(), target.text.decode()), settings, list(map(printable, inputs))
    )
    return replace(found, pages=(source.page_starts, target.page_starts))


@command_for(ExplainRequest)
@click.argument("inputs", nargs=-1, metavar="SOURCE TARGET | INPUT...")
def command(**options: Any) -> None:
    """Show which sentences of one pair match, and by which words.

    Give two text files, or an input of `select` with --row or --id. In plagiarism work the source is the
    suspect document.
    """
    text, encoding = explain(**options).text(colour=True), sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    if options.get("html"):
        say(f"Wrote {options['html']}")
