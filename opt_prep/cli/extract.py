"""`opt-prep extract`."""

from typing import Any

import click

from opt_prep.api.extract import ExtractRequest, extract
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted


@command_for(ExtractRequest)
@click.argument("inputs", nargs=-1, metavar="DOCS...")
def command(out: str, **options: Any) -> None:
    """Write the text of PDF, Word, HTML and Markdown files as a table for --docs.

    DOCS are files, folders or globs. The table has the columns id, which is the file's path, and text.
    """
    with exit_on_signals(f"{out} was not written."):
        summary = extract(out=out, **options)
    say(f"Wrote {counted(summary.rows, 'document')} to {out}")
    if summary.rejected:
        say(f"  skipped {counted(len(summary.rejected), 'file')}, listed above")
