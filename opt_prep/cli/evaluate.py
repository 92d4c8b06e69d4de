"""`opt-prep evaluate`."""

import json
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from opt_prep.cli.input_options import input_options
from opt_prep.cli.selection_options import jobs_option, selection_options
from opt_prep.cli.terminal import printable, say
from opt_prep.core.errors import UsageError
from opt_prep.core.extras import require
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings, flag

if TYPE_CHECKING:
    from opt_prep.evaluation.measures import Evaluation

_SEVERAL = ("preset", "cost", "segmenter", "selector", "reg", "eps", "k")
_PLOTTED_COUNTS = (1, 2, 3, 5, 10, 20)
_IMAGE_FORMATS = ("png", "svg", "pdf")
# All else was fixed when the shards were written.
_OPTIONS_FOR_SHARDS = ("k", "split", "seed")


@click.command()
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--plot", metavar="FILE", help="Draw R@k and P@k against k, as .png, .svg or .pdf.")
@click.option("--differences", is_flag=True, help="Show each line's paired difference from the first.")
@click.option(
    "--bootstrap",
    type=click.IntRange(0, 1_000_000),
    default=1000,
    show_default=True,
    help="Resamples behind each interval; 0 for none.",
)
@click.option(
    "--resample",
    type=click.Choice(["pair", "source", "target"]),
    default="pair",
    show_default=True,
    help="Draw single pairs, or one side's documents with all their pairs.",
)
@click.option(
    "--sample",
    type=float,
    default=1.0,
    metavar="SHARE",
    help="Evaluate only about this share of the pairs, drawn by --seed.",
)
@selection_options(several=_SEVERAL)
@input_options
@jobs_option
def command(
    inputs: tuple[str, ...],
    as_json: bool,
    plot: str | None,
    differences: bool,
    bootstrap: int,
    resample: str,
    jobs: int | None,
    **options: Any,
) -> None:
    """Measure selections against labelled sentences, and scores against labels.

    INPUTS are pairs, as for `select`, or folders of shards. Give an option several values, as in
    `--selector opt,greedy --k 3,5`, to compare every combination on the same pairs.
    """
    seed = Settings(seed=options["seed"]).seed
    image_format = Path(plot).suffix[1:].lower() if plot else ""
    if plot:
        if image_format not in _IMAGE_FORMATS:
            raise UsageError(f"--plot is {plot!r}, but must end in .png, .svg or .pdf")
        require("plot", "matplotlib")

    from opt_prep.evaluation.summary import summarise
    from opt_prep.evaluation.tables import format_report
    from opt_prep.storage.writing import check_writable, write_whole

    if plot:
        check_writable(plot)
    report = summarise(_run(inputs, options, jobs, bool(plot)), bootstrap, seed, resample)
    click.echo(json.dumps(report, indent=2) if as_json else printable(format_report(report, differences)))
    if plot:
        from opt_prep.evaluation.plot import draw

        write_whole(plot, [draw(report, image_format)])
        say(f"Wrote {plot}")


def _run(inputs: tuple[str, ...], options: dict[str, Any], jobs: int | None, plotting: bool) -> "Evaluation":
    from opt_prep.evaluation.stored import evaluate_shards, holds_shards

    context = click.get_current_context()
    given = [name for name in options if context.get_parameter_source(name) != ParameterSource.DEFAULT]
    folders = [path for path in inputs if holds_shards(path)]
    if not folders:
        return _select(
            inputs, options | ({"k": _PLOTTED_COUNTS} if plotting and "k" not in given else {}), jobs
        )
    if len(folders) < len(inputs):
        raise UsageError(f"{folders[0]} holds shards, which cannot be evaluated together with other inputs")
    if refused := [flag(name) for name in given if name not in _OPTIONS_FOR_SHARDS]:
        raise UsageError(f"{', '.join(refused)} cannot apply to the shards in {folders[0]}; give their input")
    return evaluate_shards(folders, options["k"] if "k" in given else (), options["split"])


def _select(inputs: tuple[str, ...], options: dict[str, Any], jobs: int | None) -> "Evaluation":
    from tqdm import tqdm

    from opt_prep.evaluation.sweep import combine, evaluate_inputs
    from opt_prep.pairing.discovery import open_inputs

    share = options.pop("sample")
    if not 0 < share <= 1:
        raise UsageError(f"--sample is {share}, but must be a share above 0 and at most 1, such as 0.1")
    swept = {name: options.pop(name) or (None,) for name in _SEVERAL}
    selecting = {field.name: options.pop(field.name) for field in fields(Settings) if field.name in options}
    candidates = combine(selecting, swept)
    sources = open_inputs(inputs, ReadOptions(**options))
    with tqdm(unit=" pairs", leave=False, delay=0.5, disable=None) as bar:
        return evaluate_inputs(sources, candidates, share, jobs, bar.update)
