"""`opt-prep explain`."""

import sys
from typing import Any

import click

from opt_prep.api.explain import ExplainRequest, explain
from opt_prep.cli.options import command_for
from opt_prep.cli.terminal import say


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
