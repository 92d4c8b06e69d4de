"""`opt-prep pairs`."""

from typing import Any

import click

from opt_prep.api.pairs import SetRequest, pairs
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted


@command_for(SetRequest)
@click.argument("inputs", nargs=-1)
def command(out: str, **options: Any) -> None:
    """Make a labelled set from positive pairs: add negatives, and split it so that no document is shared.

    INPUTS are pairs, as for `select`, or the shards of `mine`. Pairs with the label 0 are passed over.
    """
    with exit_on_signals(f"{out} was not written."):
        made = pairs(out=out, **options)
    total, kept = (
        sum(sum(own.values()) for own in made.splits.values()),
        sum(own["positive"] for own in made.splits.values()),
    )
    say(f"Wrote {counted(total, 'pair')} of {counted(made.documents, 'document')} to {out}")
    for split, own in made.splits.items():
        say(
            f"  {split}: {own['positive']:,} positive; {own['hard']:,} hard and "
            f"{own['random']:,} random negatives"
        )
    say(
        f"  kept {kept / (kept + made.cut):.1%} of the positives; dropped {made.cut:,} that joined two splits"
    )
    if made.not_positive or made.repeated:
        say(
            f"  passed over {counted(made.not_positive, 'negative pair')} and "
            f"{counted(made.repeated, 'repeated one')}"
        )
    if made.near_copies:
        say(f"  near copies, each kept in the split of its original: {made.near_copies:,}")
