"""`opt-prep report`."""

from typing import Any

import click

from opt_prep.api.report import ReportRequest, report
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted


@command_for(ReportRequest)
@click.argument("shards", metavar="DIR")
def command(out: str, **options: Any) -> None:
    """Write one page on which a person can review and mark the pairs of a run.

    The page holds the whole documents, which are read again from the run's inputs.
    """
    with exit_on_signals(f"{out} was not written."):
        count = report(out=out, **options)
    say(f"Wrote {counted(count, 'pair')} to {out}")
