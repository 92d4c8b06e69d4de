"""`opt-prep train`."""

import json
import os
from pathlib import Path
from typing import Any

import click

from opt_prep.cli.signals import exit_on_signals
from opt_prep.core.errors import UsageError
from opt_prep.storage.cache import user_folder
from opt_prep.training.environment import prepare_training
from opt_prep.training.options import ARCHITECTURES, CDA_KINDS, TRANSPORTS, TrainOptions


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
@click.option(
    "--arch",
    type=click.Choice(ARCHITECTURES),
    default="transformer",
    show_default=True,
    help="All but the first are hierarchical.",
)
@click.option(
    "--cda", type=click.Choice(CDA_KINDS), default="none", show_default=True, help="Cross-document attention."
)
@click.option("--hidden-size", type=int, help="Size of sentence and document vectors.  [default: 100]")
@click.option("--max-sentences", type=int, help="Sentences a document; the best-scored stay.  [default: 256]")
@click.option("--word-vectors", metavar="FILE", help="Vectors in GloVe's text format, for gru-han.")
@click.option("--fine-tune", is_flag=True, help="Train the encoder of bert-han or bert-avg too.")
@click.option(
    "--cache-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="For frozen sentence vectors.  [default: the user's cache]",
)
@click.option("--soft", is_flag=True, help="Weigh sentences by a transport plan inside a hierarchical model.")
@click.option("--transport", type=click.Choice(TRANSPORTS), help="The plan of --soft.  [default: opt]")
@click.option("--eps", type=float, help="Share of the mass that --soft moves.  [default: 0.25]")
@click.option("--reg", type=float, help="Weight of the entropy under --soft.  [default: 0.5]")
@click.option("--temperature", type=float, help="Of the Gumbel softmax under --soft.  [default: 1.0]")
def command(shards: str, out: Path, overwrite: bool, cache_dir: Path | None, **values: Any) -> None:
    """Train a matcher on shards, and print its test scores.

    Run the same command again to resume. Needs the `train` extra.
    """
    options = TrainOptions(**values)
    if "://" in shards:
        raise UsageError(f"train reads a local folder; copy {shards} to one first")
    prepare_training()

    from opt_prep.training.train import train

    cache_dir = cache_dir or user_folder() / "sentence-vectors"
    with exit_on_signals(f"The same command{' without --overwrite' * overwrite} resumes."):
        metrics = train(Path(shards), out, options, overwrite=overwrite, cache_dir=cache_dir)
    if os.environ.get("RANK", "0") == "0":
        click.echo(json.dumps({name: metrics[name] for name in ("test", "validation")}))
