"""`opt-prep export`."""

import sys
from typing import Any

import click

from opt_prep.api.export import ExportRequest, export, open_export
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.printable import printable
from opt_prep.core.wording import counted


@command_for(ExportRequest)
@click.argument("shards", metavar="DIR")
def command(out: str, **options: Any) -> None:
    """Write shards as one sorted table, for a spreadsheet or a script. '--out -' prints it."""
    if out == "-":
        count = _print_table(ExportRequest(out=out, **options))
    else:
        with exit_on_signals(f"{out} was not written."):
            count = export(out=out, **options)
    unit = "file" if options.get("output_format") == "pan" else "row"
    say(f"Wrote {counted(count, unit)} to {'stdout' if out == '-' else out}")


def _print_table(request: ExportRequest) -> int:
    table = open_export(request)
    if sys.stdout.isatty():
        for line in (line for lines in table.lines() for line in lines.to_pylist()):
            click.echo(printable(line.rstrip("\r\n")))
    else:
        sys.stdout.buffer.writelines(table.blocks())
        sys.stdout.buffer.flush()
    return table.count
