"""An explanation as lines for a terminal."""

import shutil
from collections.abc import Iterator

import click

from opt_prep.core.printable import printable
from opt_prep.reports.explain.analysis import PairAnalysis

_WIDEST = 110


def coloured_lines(analysis: PairAnalysis) -> Iterator[str]:
    for side in analysis.sides:
        name = printable(side.name).replace("\n", "\\n")
        yield f"{side.role}  {name}: {len(side.selected):,} of {len(side.sentences):,} sentences kept"
    yield from analysis.summary()
    for number, alignment in enumerate(analysis.row["alignments"], 1):
        mass = "" if alignment["mass"] is None else f", mass {alignment['mass']:.3g}"
        yield click.style(f"\n{number}. similarity {alignment['similarity']:.3f}{mass}", bold=True)
        for index, side in enumerate(analysis.sides):
            yield from _sentence(analysis, index, alignment[side.role])
    alone = [
        (index, sentence)
        for index, side in enumerate(analysis.sides)
        for sentence in sorted(side.selected - side.aligned.keys())
    ]
    if alone:
        yield click.style("\nKept, but not aligned", bold=True)
    for index, sentence in alone:
        yield from _sentence(analysis, index, sentence)


def _sentence(analysis: PairAnalysis, index: int, sentence: int) -> Iterator[str]:
    """Wrapped at spaces, with the shared words in colour. `textwrap` would count the colour codes."""
    digits = len(str(max(len(side.sentences) for side in analysis.sides)))
    line = f"  {analysis.sides[index].role} {sentence:>{digits}} "
    margin = used = len(line)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    styled = "".join(
        click.style(printable(piece), fg="cyan", bold=True) if place % 2 else printable(piece)
        for place, piece in enumerate(analysis.pieces(index, sentence))
    )
    for word in styled.split(" "):
        size = 1 + len(click.unstyle(word))
        if used > margin and used + size > width:
            yield line
            line, used = " " * margin, margin
        line, used = f"{line} {word}", used + size
    yield line
