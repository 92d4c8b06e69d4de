"""`opt-prep predict`."""

from typing import Any

import click

from opt_prep.api.predict import PredictRequest, predict
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted


@command_for(PredictRequest)
@click.argument("run")
@click.argument("inputs", nargs=-1)
def command(out: str, **options: Any) -> None:
    """Label raw pairs with a trained matcher.

    Sentences are selected with the settings stored in RUN. In plagiarism work the source is the suspect
    document. Needs the `train` extra.
    """
    with exit_on_signals(f"{out} was not written."):
        count = predict(out=out, **options)
    say(f"Wrote {counted(count, 'prediction')} to {out}.")
