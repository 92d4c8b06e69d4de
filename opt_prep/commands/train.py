"""`train`, `predict` and `run`: training a matcher, using it, and running a grid of experiments."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import click

from opt_prep.base.cache import user_folder
from opt_prep.base.errors import UsageError, require
from opt_prep.base.messages import counted, printable
from opt_prep.base.options import (
    EVERYDAY,
    PathName,
    Paths,
    check_suffix,
    listed,
    option,
    required,
    same_as,
)
from opt_prep.base.read_options import ReadOptions, TableOptions
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import Request, command_for, library_call
from opt_prep.commands.terminal import say
from opt_prep.files.writing import check_writable, write_whole
from opt_prep.runs.options import RunOptions
from opt_prep.training.options import HIERARCHICAL, TrainOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from opt_prep.training.predict import Predictor


_log = logging.getLogger(__name__)
# The metrics that `train` prints.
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
    _prepare_training()

    from opt_prep.training.train import train_matcher

    cache_dir = Path(request.cache_dir or user_folder() / "sentence-vectors")
    return train_matcher(
        request.shards, Path(request.out), options, overwrite=request.overwrite, cache_dir=cache_dir
    )


@command_for(TrainRequest, "out")
@click.argument("shards")
def train_command(**options: Any) -> None:
    """Train a matcher on shards, and print its test scores.

    Run the same command again to resume. Needs the `train` extra.
    """
    metrics = train(**options)
    # Under torchrun, only the first process prints.
    if os.environ.get("RANK", "0") == "0":
        click.echo(json.dumps({name: metrics[name] for name in _PRINTED if name in metrics}))
        if "baseline" in metrics:
            ours = metrics["test"]["accuracy"]
            theirs = metrics["baseline"]["accuracy"]
            verdict = "The model does better than" if ours > theirs else "The model does no better than"
            say(f"{verdict} a logistic regression on the shards' scores: {ours:.1%} against {theirs:.1%}.")


@dataclass(frozen=True)
class Prediction:
    """Each field is the column of that name that `opt-prep predict` writes."""

    prediction: int | str
    probability: float
    source_sentences: list[str]
    target_sentences: list[str]
    source_indices: list[int]
    target_indices: list[int]
    score: float


class TrainedMatcher:
    """A finished run of `train`. It selects, shortens and decides exactly as `opt-prep predict` does."""

    def __init__(self, predictor: "Predictor") -> None:
        from opt_prep.matching.engine import Engine

        self._predictor = predictor
        self._engine = Engine(predictor.settings)
        self.labels: tuple[int | str, ...] = predictor.classes.labels
        predictor.warn_if_selection_changed(self._engine.description())

    @overload
    def predict(self, source: str | Sequence[str], target: str | Sequence[str]) -> Prediction: ...

    @overload
    def predict(self, source: Any, **options: Any) -> "pa.Table": ...

    def predict(self, source: Any, target: Any = None, **options: Any) -> "Prediction | pa.Table":
        """Label one pair of texts or of lists of sentences. Given a table alone, it is `predict_table`."""
        from opt_prep.corpus.pair_input import single_pair

        if target is None and not isinstance(source, str | list | tuple):
            return self.predict_table(source, **options)
        if options:
            raise UsageError(f"{', '.join(options)} applies to a table, not to one pair")
        # Only for its clear errors.
        single_pair(source, target)
        pair = {
            "source": [source if isinstance(source, str) else list(source)],
            "target": [target if isinstance(target, str) else list(target)],
        }
        (row,) = self.predict_table(pair).to_pylist()
        return Prediction(**{name: row[name] for name in Prediction.__dataclass_fields__})

    def predict_table(self, pairs: Any, **options: Any) -> "pa.Table":
        """Label a table. It takes what `select_table` does, and gives the rows of `opt-prep predict`."""
        import pyarrow as pa

        from opt_prep.commands.memory import table_input
        from opt_prep.runs.job import Job

        if isinstance(self.labels[0], str):
            options["label_type"] = "string"
        reading = ReadOptions(**TableOptions.from_dict(options).to_dict())
        job = Job([table_input(pairs, reading)], self._predictor.settings, engine=self._engine)
        return pa.Table.from_batches(self._predictor.predict(job), self._predictor.schema(job))


@dataclass(frozen=True)
class MatcherRequest(Request):
    run: PathName


@library_call(MatcherRequest)
def load_matcher(request: MatcherRequest) -> TrainedMatcher:
    """Load the model in the folder that `train` wrote, whatever its architecture. Needs the `train` extra."""
    _prepare_training()

    from opt_prep.training.predict import Predictor

    return TrainedMatcher(Predictor(Path(request.run)))


@dataclass(frozen=True)
class _RunAndInputs:
    run: PathName
    inputs: Paths = ()


@dataclass(frozen=True, kw_only=True)
class PredictRequest(Request, ReadOptions, _RunAndInputs):
    out: PathName = field(metadata=required("A .jsonl, .csv or .parquet file.", "FILE"))
    jobs: int | None = same_as(RunOptions, "jobs")
    max_sentences: int | None = same_as(Settings, "max_sentences", default=None, usually="the run's")
    max_links: int | None = same_as(Settings, "max_links", default=None, usually="the run's")


@library_call(PredictRequest)
def predict(request: PredictRequest) -> int:
    """Label raw pairs with the matcher in the folder `run`, write them to `out`, and return their number.

    Sentences are selected with the settings that the run stores. Needs the `train` extra.
    """
    run = Path(request.run)
    out = Path(request.out)
    check_suffix("out", out, (".jsonl", ".csv", ".parquet"))
    _prepare_training()

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.training.run_folder import TrainingRecord

    label_type = "string" if isinstance(TrainingRecord.read(run).labels[0], str) else request.label_type
    inputs = open_inputs(listed(request.inputs), request.part(ReadOptions, label_type=label_type))
    check_writable(out, paths_of(inputs))

    from opt_prep.files.row_writer import write_rows
    from opt_prep.runs.job import Job
    from opt_prep.training.predict import Predictor

    predictor = Predictor(run)
    stored = predictor.settings
    settings = replace(
        stored,
        max_sentences=request.max_sentences or stored.max_sentences,
        max_links=request.max_links or stored.max_links,
    )
    job = Job(inputs, settings)
    predictor.warn_if_selection_changed(job.description)
    return write_rows(out, predictor.schema(job), predictor.predict(job, request.jobs))


@command_for(PredictRequest, "out", "dataset", "keep", "on_error")
@click.argument("run")
@click.argument("inputs", nargs=-1)
def predict_command(out: str, **options: Any) -> None:
    """Label raw pairs with a trained matcher.

    Sentences are selected with the settings stored in RUN. In plagiarism work the source is the suspect
    document. Needs the `train` extra.
    """
    count = predict(out=out, **options)
    say(f"Wrote {counted(count, 'prediction')} to {out}.")


@dataclass(frozen=True)
class RecipeRequest(Request):
    recipe: PathName
    _: KW_ONLY
    out: PathName = field(metadata=required("A folder for cells and results. Recipes can share it.", "DIR"))
    profile: str = option("small", EVERYDAY, "'small' runs on two cores; 'full' has the paper's sizes.")
    dataset: str | Sequence[str] = option(
        (),
        EVERYDAY,
        "A name or path, in place of the profile's datasets. Repeatable.",
        metavar="NAME",
        repeatable=True,
    )
    seeds: int | None = option(None, EVERYDAY, "Repeats of each cell, in place of the profile's.", least=1)
    data_dir: PathName | None = same_as(ReadOptions, "data_dir", group=EVERYDAY)
    keep_models: bool = option(False, EVERYDAY, "Keep each cell's weights, not only its metrics.")

    def after_a_stop(self) -> str:
        return "The same command keeps the finished cells and does the rest."


@library_call(RecipeRequest)
def run(request: RecipeRequest) -> str:
    """Select, train and evaluate the grid of a TOML recipe, and return its table as Markdown.

    The table is also written into `out`, as .md, .csv and .png. Finished cells are skipped. Needs the `train`
    extra.
    """
    _prepare_training("scipy", "matplotlib")

    from opt_prep.training.experiments import (
        markdown_table,
        result_files,
        run_recipe,
        summarise,
        write_csv,
        write_plot,
    )
    from opt_prep.training.recipes import read_recipe

    out = Path(request.out)
    recipe = read_recipe(Path(request.recipe), request.profile)
    names = list(dict.fromkeys(listed(request.dataset) or recipe.datasets))
    recipe = replace(recipe, datasets=names, seeds=request.seeds or recipe.seeds)
    size = f"{counted(len(recipe.rows), 'row')} and {counted(recipe.seeds, 'seed')}"
    _log.info("Profile %s: %s on %s.", request.profile, size, ", ".join(names))
    results = summarise(recipe, run_recipe(recipe, out, request.data_dir, request.keep_models))
    table = markdown_table(recipe, results)
    markdown, csv, plot = result_files(recipe, out)
    write_whole(markdown, [table.encode()])
    write_csv(csv, results)
    write_plot(plot, recipe, results)
    _log.info("Wrote %s.md, .csv and .png.", out / recipe.name)
    return table


@command_for(RecipeRequest, "out")
@click.argument("recipe")
def run_command(**options: Any) -> None:
    """Select, train and evaluate the grid of a TOML recipe, and write its table and plot.

    Finished cells are skipped. Needs the `train` extra.
    """
    click.echo("\n".join(map(printable, run(**options).split("\n"))), nl=False)


def _prepare_training(*more_modules: str) -> None:
    """Report a missing extra at once, and keep the hub's progress bars out of log files."""
    require("train", "torch", "transformers", "accelerate", *more_modules)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
