"""`opt-prep train`, and its function."""

import json
import os
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import click

from opt_prep.core.options import EVERYDAY, HIERARCHICAL, PathName, option, required
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.storage.cache import user_folder
from opt_prep.training.environment import prepare_training
from opt_prep.training.train_options import TrainOptions

_PRINTED = ("test", "test_unseen", "validation", "baseline")


@dataclass(frozen=True)
class TrainRequest(Request, TrainOptions):
    shards: PathName
    _: KW_ONLY
    out: PathName = field(metadata=required("The run's folder.", "RUN"))
    overwrite: bool = option(False, EVERYDAY, "Replace the run in --out.")
    cache_dir: PathName | None = option(
        None,
        HIERARCHICAL,
        "Where frozen sentence vectors are kept.",
        metavar="DIR",
        usually="the user's cache",
    )

    def after_a_stop(self) -> str:
        return f"The same command{' without --overwrite' if self.overwrite else ''} resumes."


@library_call(TrainRequest)
def train(request: TrainRequest) -> dict[str, Any]:
    """Train a matcher on a folder or URL of shards, save it in the folder `out`, and return its metrics.

    The same call again resumes an unfinished run. Needs the `train` extra.
    """
    options = request.part(TrainOptions)
    prepare_training()

    from opt_prep.training.train import train_matcher

    cache_dir = Path(request.cache_dir or user_folder() / "sentence-vectors")
    return train_matcher(
        request.shards, Path(request.out), options, overwrite=request.overwrite, cache_dir=cache_dir
    )


@command_for(TrainRequest)
@click.argument("shards")
def command(**options: Any) -> None:
    """Train a matcher on shards, and print its test scores.

    Run the same command again to resume. Needs the `train` extra.
    """
    metrics = train(**options)
    if os.environ.get("RANK", "0") == "0":
        click.echo(json.dumps({name: metrics[name] for name in _PRINTED if name in metrics}))
        if "baseline" in metrics:
            ours, theirs = metrics["test"]["accuracy"], metrics["baseline"]["accuracy"]
            verdict = "The model does better than" if ours > theirs else "The model does no better than"
            say(f"{verdict} a logistic regression on the shards' scores: {ours:.1%} against {theirs:.1%}.")
