"""`train`, `predict` and `run`: the transformers stage."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import click
import pyarrow as pa

from opt_prep.base.cache import user_folder
from opt_prep.base.errors import UsageError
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
from opt_prep.commands.memory import table_input
from opt_prep.commands.terminal import say
from opt_prep.corpus.pair_input import single_pair
from opt_prep.files.writing import check_writable, write_whole
from opt_prep.matching.engine import Engine
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.training.matcher import prepare_training
from opt_prep.training.options import HIERARCHICAL, TrainOptions
from opt_prep.training.recipes import read_recipe

if TYPE_CHECKING:
    from opt_prep.training.predict import Predictor

# `opt-prep train`, and its function.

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
def train_command(**options: Any) -> None:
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


# `load_matcher`.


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
        self._predictor, self._engine = predictor, Engine(predictor.settings)
        self.labels: tuple[int | str, ...] = predictor.classes.labels
        predictor.warn_if_selection_changed(self._engine.description())

    @overload
    def predict(self, source: str | Sequence[str], target: str | Sequence[str]) -> Prediction: ...

    @overload
    def predict(self, source: Any, **options: Any) -> pa.Table: ...

    def predict(self, source: Any, target: Any = None, **options: Any) -> Prediction | pa.Table:
        """One pair of texts or of lists of sentences. Given a table alone, it is `predict_table`."""
        if target is None and not isinstance(source, str | list | tuple):
            return self.predict_table(source, **options)
        if options:
            raise UsageError(f"{', '.join(options)} applies to a table, not to one pair")
        # Only for its clear errors.
        single_pair(source, target)
        pair = {
            name: [each if isinstance(each, str) else list(each)]
            for name, each in (("source", source), ("target", target))
        }
        (row,) = self.predict_table(pair).to_pylist()
        return Prediction(**{name: row[name] for name in Prediction.__dataclass_fields__})

    def predict_table(self, pairs: Any, **options: Any) -> pa.Table:
        """Takes what `select_table` does, and its options for columns. Gives the command's rows, in order."""
        named = {"label_type": "string"} if isinstance(self.labels[0], str) else {}
        reading = ReadOptions(**TableOptions.from_dict(options | named).to_dict())
        job = Job([table_input(pairs, reading)], self._predictor.settings, engine=self._engine)
        return pa.Table.from_batches(self._predictor.predict(job), self._predictor.schema(job))


@dataclass(frozen=True)
class MatcherRequest(Request):
    run: PathName


@library_call(MatcherRequest)
def load_matcher(request: MatcherRequest) -> TrainedMatcher:
    """Load the model in the folder that `train` wrote, whatever its architecture. Needs the `train` extra."""
    prepare_training()

    from opt_prep.training.predict import Predictor

    return TrainedMatcher(Predictor(Path(request.run)))


# `opt-prep predict`, and its function.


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
    run, out = Path(request.run), Path(request.out)
    check_suffix("out", out, (".jsonl", ".csv", ".parquet"))
    prepare_training()

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.training.run_folder import RunRecord

    label_type = "string" if isinstance(RunRecord.read(run).labels[0], str) else request.label_type
    inputs = open_inputs(listed(request.inputs), request.part(ReadOptions, label_type=label_type))
    check_writable(out, paths_of(inputs))

    from opt_prep.files.row_writer import write_rows
    from opt_prep.runs.job import Job
    from opt_prep.training.predict import Predictor

    predictor = Predictor(run)
    limits = {name: value for name in ("max_sentences", "max_links") if (value := getattr(request, name))}
    job = Job(inputs, replace(predictor.settings, **limits))
    predictor.warn_if_selection_changed(job.description)
    return write_rows(out, predictor.schema(job), predictor.predict(job, request.jobs))


@command_for(PredictRequest)
@click.argument("run")
@click.argument("inputs", nargs=-1)
def predict_command(out: str, **options: Any) -> None:
    """Label raw pairs with a trained matcher.

    Sentences are selected with the settings stored in RUN. In plagiarism work the source is the suspect
    document. Needs the `train` extra.
    """
    count = predict(out=out, **options)
    say(f"Wrote {counted(count, 'prediction')} to {out}.")


# `opt-prep run`, and its function.

_log = logging.getLogger(__name__)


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
    recipe, out = read_recipe(Path(request.recipe), request.profile), Path(request.out)
    names = list(dict.fromkeys(listed(request.dataset) or recipe.datasets))
    recipe = replace(recipe, datasets=names, seeds=request.seeds or recipe.seeds)
    prepare_training("scipy", "matplotlib")

    from opt_prep.training.experiments import result_files, run_recipe
    from opt_prep.training.recipes import markdown_table, summarise, write_csv, write_plot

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


@command_for(RecipeRequest)
@click.argument("recipe")
def run_command(**options: Any) -> None:
    """Select, train and evaluate the grid of a TOML recipe, and write its table and plot.

    Finished cells are skipped. Needs the `train` extra.
    """
    click.echo("\n".join(map(printable, run(**options).split("\n"))), nl=False)
