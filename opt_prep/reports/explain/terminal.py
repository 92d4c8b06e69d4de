"""An explanation as lines for a terminal."""

import shutil
from collections.abc import Iterator

import click

from opt_prep.core.printable import printable
from opt_prep.core.schema import SIDES
from opt_prep.reports.explain.analysis import PairAnalysis
from opt_prep.reports.explain.words import shared_words, split_at

_WIDEST = 110


def coloured_lines(analysis: PairAnalysis) -> Iterator[str]:
    row, sentences = analysis.row, dict(zip(SIDES, analysis.sentences, strict=True))
    for side, name in zip(SIDES, analysis.names, strict=True):
        name = printable(name or f"of {row['id']}")
        yield f"{side}  {name}: {len(row[f'{side}_indices']):,} of {len(sentences[side]):,} sentences kept"
    yield from analysis.summary()
    digits = len(str(max(map(len, analysis.sentences))))
    for number, alignment in enumerate(row["alignments"], 1):
        mass = "" if alignment["mass"] is None else f", mass {alignment['mass']:.3g}"
        yield click.style(f"\n{number}. similarity {alignment['similarity']:.3f}{mass}", bold=True)
        texts = [sentences[side][alignment[side]] for side in SIDES]
        for side, text, words in zip(SIDES, texts, shared_words(texts, analysis.scanner), strict=True):
            yield from _wrapped(f"  {side} {alignment[side]:>{digits}} ", split_at(text, words))
    alone = [
        (side, sentence)
        for side in SIDES
        for sentence in sorted({*row[f"{side}_indices"]} - {each[side] for each in row["alignments"]})
    ]
    if alone:
        yield click.style("\nKept, but not aligned", bold=True)
    for side, sentence in alone:
        yield from _wrapped(f"  {side} {sentence:>{digits}} ", [sentences[side][sentence]])


def _wrapped(line: str, pieces: list[str]) -> Iterator[str]:
    """At spaces, with every second piece in colour. `textwrap` would count the colour codes."""
    margin = used = len(line)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    styled = "".join(
        click.style(printable(piece), fg="cyan", bold=True) if place % 2 else printable(piece)
        for place, piece in enumerate(pieces)
    )
    for word in styled.split(" "):
        size = 1 + len(click.unstyle(word))
        if used > margin and used + size > width:
            yield line
            line, used = " " * margin, margin
        line, used = f"{line} {word}", used + size
    yield line
