"""`opt-prep run`."""

from dataclasses import replace
from pathlib import Path

import click

from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import printable, say
from opt_prep.cli.wording import counted
from opt_prep.experiments.recipe import read_recipe
from opt_prep.training.environment import prepare_training


@click.command()
@click.argument("path", metavar="RECIPE", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="For cells and results. Recipes can share it.",
)
@click.option(
    "--profile",
    default="small",
    show_default=True,
    help="'small' runs on two cores; 'full' has the paper's sizes.",
)
@click.option(
    "--dataset",
    "datasets",
    multiple=True,
    metavar="NAME",
    help="A name or path, in place of the profile's datasets. Repeatable.",
)
@click.option("--seeds", type=click.IntRange(min=1), help="Repeats of each cell, in place of the profile's.")
@click.option(
    "--data-dir", metavar="DIR", help="Where datasets are.  [default: $OPT_PREP_DATA, or the user's cache]"
)
@click.option("--keep-models", is_flag=True, help="Keep each cell's weights, not only its metrics.")
def command(
    path: Path,
    out: Path,
    profile: str,
    datasets: tuple[str, ...],
    seeds: int | None,
    data_dir: str | None,
    keep_models: bool,
) -> None:
    """Select, train and evaluate the grid of a TOML recipe, and write its table and plot.

    Finished cells are skipped. Needs the `train` extra.
    """
    recipe = read_recipe(path, profile)
    names = list(dict.fromkeys(datasets or recipe.datasets))
    recipe = replace(recipe, datasets=names, seeds=seeds or recipe.seeds)
    prepare_training("scipy", "matplotlib")

    from opt_prep.experiments.plots import write_plot
    from opt_prep.experiments.results import summarise
    from opt_prep.experiments.runner import run_recipe
    from opt_prep.experiments.tables import markdown_table, write_csv

    size = f"{counted(len(recipe.rows), 'row')} and {counted(recipe.seeds, 'seed')}"
    say(f"Profile {profile}: {size} on {', '.join(names)}.")
    with exit_on_signals("The same command keeps the finished cells and does the rest."):
        results = summarise(recipe, run_recipe(recipe, out, data_dir, keep_models))
    table = markdown_table(recipe, results)
    (out / f"{recipe.name}.md").write_text(table, encoding="utf-8")
    write_csv(out / f"{recipe.name}.csv", results)
    write_plot(out / f"{recipe.name}.png", recipe, results)
    click.echo(printable(table), nl=False)
    say(f"Wrote {out / recipe.name}.md, .csv and .png.")
