"""`opt-prep explain`."""

import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from opt_prep.cli.input_options import input_options
from opt_prep.cli.selection_options import selection_options
from opt_prep.cli.terminal import printable, say
from opt_prep.core.errors import UsageError
from opt_prep.core.read_options import split_options

if TYPE_CHECKING:
    from opt_prep.reports.explain.explanation import Explanation

_WIDEST = 110


@click.command()
@click.argument("inputs", nargs=-1, metavar="SOURCE TARGET | INPUT...")
@click.option("--html", metavar="FILE", help="Also write a page with both documents and the plan.")
@click.option("--row", type=click.IntRange(min=1), help="Explain this row of the input, counted from 1.")
@click.option("--id", "pair_id", metavar="ID", help="Explain the pair of the input that has this id.")
@selection_options()
@input_options
def command(
    inputs: tuple[str, ...], html: str | None, row: int | None, pair_id: str | None, **options: Any
) -> None:
    """Show which sentences of one pair match, and by which words.

    Give two text files, or an input of `select` with --row or --id. In plagiarism work the source is the
    suspect document.
    """
    settings, read_options = split_options(options)
    from_table = row is not None or pair_id is not None or read_options.dataset
    if row is not None and pair_id is not None:
        raise UsageError("give --row or --id, not both")
    if not from_table and len(inputs) != 2:
        raise UsageError("give two text files, or an input with --row or --id; or try --dataset demo")

    from opt_prep.documents.folder import read_document
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.single import single_pair
    from opt_prep.reports.explain.explanation import explain, find_pair
    from opt_prep.reports.explain.page import render_page
    from opt_prep.storage.writing import check_writable, write_whole

    if html:
        check_writable(html, inputs)
    if from_table:
        explanation = explain(find_pair(open_inputs(inputs, read_options), row or 1, pair_id), settings)
    else:
        source, target = (read_document(path, read_options) for path in inputs)
        explanation = explain(single_pair(source, target), settings, list(map(printable, inputs)))
    # The page comes first, since a reader such as `head` may close stdout early.
    if html:
        write_whole(html, [render_page(explanation).encode()])
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("\n".join(_lines(explanation)).encode(encoding, "backslashreplace").decode(encoding))
    if html:
        say(f"Wrote {html}")


def _lines(explanation: "Explanation") -> Iterator[str]:
    for side in explanation.sides:
        name = printable(side.name).replace("\n", "\\n")
        yield f"{side.role}  {name}: {len(side.selected):,} of {len(side.sentences):,} sentences kept"
    yield from explanation.summary()
    for number, alignment in enumerate(explanation.row["alignments"], 1):
        mass = "" if alignment["mass"] is None else f", mass {alignment['mass']:.3g}"
        yield click.style(f"\n{number}. similarity {alignment['similarity']:.3f}{mass}", bold=True)
        for index, side in enumerate(explanation.sides):
            yield from _sentence(explanation, index, alignment[side.role])
    alone = [
        (index, sentence)
        for index, side in enumerate(explanation.sides)
        for sentence in sorted(side.selected - side.aligned.keys())
    ]
    if alone:
        yield click.style("\nKept, but not aligned", bold=True)
    for index, sentence in alone:
        yield from _sentence(explanation, index, sentence)


def _sentence(explanation: "Explanation", index: int, sentence: int) -> Iterator[str]:
    """Wrapped at spaces, with the shared words in colour. `textwrap` would count the colour codes."""
    digits = len(str(max(len(side.sentences) for side in explanation.sides)))
    line = f"  {explanation.sides[index].role} {sentence:>{digits}} "
    margin = used = len(line)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    styled = "".join(
        click.style(printable(piece), fg="cyan", bold=True) if place % 2 else printable(piece)
        for place, piece in enumerate(explanation.pieces(index, sentence))
    )
    for word in styled.split(" "):
        size = 1 + len(click.unstyle(word))
        if used > margin and used + size > width:
            yield line
            line, used = " " * margin, margin
        line, used = f"{line} {word}", used + size
    yield line
