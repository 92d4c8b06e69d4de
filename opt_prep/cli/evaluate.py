"""`opt-prep evaluate`."""

import json
from typing import Any

import click

from opt_prep.api.evaluate import EvaluateRequest, evaluate
from opt_prep.cli.options import GroupedOption, command_for
from opt_prep.cli.terminal import say
from opt_prep.core.options import MEASURING
from opt_prep.core.printable import printable


@command_for(EvaluateRequest)
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--differences",
    cls=GroupedOption,
    group=MEASURING,
    is_flag=True,
    help="Show each line's paired difference from the first.",
)
def command(as_json: bool = False, differences: bool = False, **options: Any) -> None:
    """Measure selections against labelled sentences, and scores against labels.

    INPUTS are pairs, as for `select`, folders of shards, or the output of `predict`. Give an option several
    values, as in `--selector opt,greedy --k 3,5`, to compare every combination on the same pairs.
    """
    report = evaluate(**options)

    from opt_prep.evaluation.tables import format_report

    click.echo(json.dumps(report, indent=2) if as_json else printable(format_report(report, differences)))
    if options.get("plot"):
        say(f"Wrote {options['plot']}")
