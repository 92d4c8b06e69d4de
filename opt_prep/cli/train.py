"""`opt-prep train`."""

import json
import os
from pathlib import Path
from typing import Any

import click

from opt_prep.core.errors import UsageError
from opt_prep.training.environment import prepare_training
from opt_prep.training.options import TrainOptions


@click.command()
@click.argument("shards")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="RUN", help="The run's folder."
)
@click.option(
    "--model", metavar="NAME", help="A model on the hub, or its folder.  [default: bert-base-uncased]"
)
@click.option("--epochs", type=int, help="[default: 3; 10 for a hierarchical model that is not fine-tuned]")
@click.option("--lr", type=float, help="Peak learning rate.  [default: 2e-5; 1e-3 likewise]")
@click.option("--batch-size", type=int, help="Pairs a batch, in each process.  [default: 8; 32 likewise]")
@click.option(
    "--max-length", type=int, help="Tokens a pair.  [default: the model's limit; hierarchical: 64 a sentence]"
)
@click.option(
    "--seed", type=int, default=0, show_default=True, help="For weights, dropout and the order of pairs."
)
@click.option("--max-pairs", type=int, help="Train on a fixed sample of this many pairs.")
@click.option(
    "--max-eval-pairs", type=int, help="Validate and test on fixed samples of this many pairs each."
)
@click.option("--segment-length", type=int, help="Tokens that XLNet reads at a time.  [default: 512]")
@click.option("--overwrite", is_flag=True, help="Replace the run in RUN.")
def command(shards: str, out: Path, overwrite: bool, **values: Any) -> None:
    """Train a matcher on shards, and print its test scores.

    Run the same command again to resume. Needs the `train` extra.
    """
    options = TrainOptions(**values)
    if "://" in shards:
        raise UsageError(f"train reads a local folder; copy {shards} to one first")
    prepare_training()

    from opt_prep.training.train import train

    metrics = train(Path(shards), out, options, overwrite=overwrite)
    if os.environ.get("RANK", "0") == "0":
        click.echo(json.dumps({name: metrics[name] for name in ("test", "validation")}))
