"""`opt-prep common`."""

import sys
from typing import Any

import click

from opt_prep.api.common import CommonRequest, run_common
from opt_prep.cli.options import command_for
from opt_prep.cli.terminal import say
from opt_prep.core.printable import printable
from opt_prep.core.wording import counted


@command_for(CommonRequest)
@click.argument("inputs", nargs=-1)
def command(**options: Any) -> None:
    """Find the text that many documents have, and write it as a file for --ignore.

    INPUTS are pairs, as for `select`, or documents, as for `mine`. Read the file before you use it, and
    delete the lines that should count as matches.
    """
    request = CommonRequest(**options)

    from opt_prep.cli.progress import show_stages

    with show_stages() as stages:
        found = run_common(request, stages("document"))
    place = "stdout" if request.out in (None, "-") else request.out
    for line in found.sentences if place == "stdout" else ():
        click.echo(printable(line) if sys.stdout.isatty() else line.encode())
    say(f"Wrote {counted(len(found.sentences), 'common sentence')} to {place}")
    say(f"  each stands in at least {found.min_docs:,} of {counted(found.documents, 'different document')}")
    if found.sentences and place != "stdout":
        say(f"  read them, and then give 'opt-prep select' the option --ignore {place}")
