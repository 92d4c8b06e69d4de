"""`opt-prep run`."""

from typing import Any

import click

from opt_prep.api.run import RecipeRequest, run
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.core.printable import printable


@command_for(RecipeRequest)
@click.argument("recipe")
def command(**options: Any) -> None:
    """Select, train and evaluate the grid of a TOML recipe, and write its table and plot.

    Finished cells are skipped. Needs the `train` extra.
    """
    with exit_on_signals("The same command keeps the finished cells and does the rest."):
        table = run(**options)
    click.echo(printable(table), nl=False)
