"""`opt-prep run`, and its function."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from opt_prep.core.options import EVERYDAY, PathName, listed, option, required, same_as
from opt_prep.core.printable import printable
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.wording import counted
from opt_prep.experiments.recipe import read_recipe
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.storage.writing import write_whole
from opt_prep.training.environment import prepare_training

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

    from opt_prep.experiments.plots import write_plot
    from opt_prep.experiments.results import summarise
    from opt_prep.experiments.runner import result_files, run_recipe
    from opt_prep.experiments.tables import markdown_table, write_csv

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
def command(**options: Any) -> None:
    """Select, train and evaluate the grid of a TOML recipe, and write its table and plot.

    Finished cells are skipped. Needs the `train` extra.
    """
    click.echo("\n".join(map(printable, run(**options).split("\n"))), nl=False)
