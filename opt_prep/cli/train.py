"""`opt-prep train`."""

import json
import os
from typing import Any

import click

from opt_prep.api.train import TrainRequest, train
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals


@command_for(TrainRequest)
@click.argument("shards")
def command(**options: Any) -> None:
    """Train a matcher on shards, and print its test scores.

    Run the same command again to resume. Needs the `train` extra.
    """
    with exit_on_signals(f"The same command{' without --overwrite' * ('overwrite' in options)} resumes."):
        metrics = train(**options)
    if os.environ.get("RANK", "0") == "0":
        click.echo(json.dumps({name: metrics[name] for name in ("test", "validation")}))
