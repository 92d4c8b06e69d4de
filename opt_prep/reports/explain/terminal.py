"""An explanation as lines for a terminal."""

import shutil
from collections.abc import Iterator

import click

from opt_prep.core.printable import printable
from opt_prep.core.schema import SIDES
from opt_prep.core.wording import counted
from opt_prep.reports.explain.analysis import PairAnalysis
from opt_prep.reports.explain.words import shared_words, split_at
from opt_prep.reports.page.pairs import covered_side, unsought
from opt_prep.reports.page.passages import PairPassages
from opt_prep.reports.page.texts import PageText
from opt_prep.results.coverage import MATCHED

_WIDEST = 110


def coloured_lines(analysis: PairAnalysis) -> Iterator[str]:
    row, sentences = analysis.row, dict(zip(SIDES, analysis.sentences, strict=True))
    for side, name in zip(SIDES, analysis.names, strict=True):
        name = printable(name or f"of {row['id']}")
        yield f"{side}  {name}: {len(row[f'{side}_indices']):,} of {len(sentences[side]):,} sentences kept"
    yield from analysis.summary()
    if analysis.settings.passages:
        yield _shares(analysis)
    yield from unsought(analysis.settings)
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


def _shares(analysis: PairAnalysis) -> str:
    """The figures of the page, in which quotations, references and weak matches do not count."""
    texts = [PageText(text, analysis.settings) for text in analysis.texts]
    pair = PairPassages(texts, analysis.row["passages"], analysis.settings)
    shares = [
        f"{covered_side(pair, side).shares.get(MATCHED, 0):.1%} of {name}"
        for side, name in enumerate(analysis.short_names())
    ]
    return f"{counted(len(pair.passages), 'passage')}; what counts is {' and '.join(shares)}"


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
