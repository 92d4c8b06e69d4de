"""`opt-prep fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from opt_prep.api.fit import FitRequest, fit
from opt_prep.cli.options import command_for
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted

if TYPE_CHECKING:
    from opt_prep.evaluation.fitting.validation import Gain


@command_for(FitRequest)
@click.argument("inputs", nargs=-1)
def command(out: str, **options: Any) -> None:
    """Fit a ranker on pairs with labelled sentences, and print what it gains over the default.

    INPUTS are pairs, as for `select`, with source_gold or target_gold. Give the file to --ranker.
    """
    summary = fit(out=out, **options)
    click.echo(
        f"{counted(summary.pairs, 'pair')}, cross-validated in {summary.folds}. In brackets: 95% intervals."
    )
    click.echo(f"source: {_in_words(summary.source)}\ntarget: {_in_words(summary.target)}")
    say(f"Wrote {out}")


def _in_words(found: Gain | None) -> str:
    if found is None:
        return "too few labels to learn from, so this side keeps the default."
    figures = (
        f"R@{found.k} from {found.default:.3f} to {found.ranker:.3f}, {found.gain:+.3f} "
        f"[{found.low:+.3f}, {found.high:+.3f}]."
    )
    if found.gain <= 0:
        return f"{figures} There is no gain, so this side keeps the default."
    return figures if found.low > 0 else f"{figures} No gain is shown: this could be chance."
