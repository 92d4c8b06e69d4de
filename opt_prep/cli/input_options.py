"""The options that fill `ReadOptions`, shared by the commands that read pairs."""

import click

from opt_prep.cli.selection_options import stack
from opt_prep.inputs.options import DATASETS, SPLIT_NAMES

input_options = stack(
    [
        click.option("--dataset", type=click.Choice(DATASETS), help="A named dataset, in place of INPUTS."),
        click.option(
            "--data-dir",
            metavar="DIR",
            help="Where datasets are.  [default: $OPT_PREP_DATA, or the user's cache]",
        ),
        click.option(
            "--split",
            type=click.Choice(SPLIT_NAMES),
            help="The split of all inputs.  [default: from their names]",
        ),
    ]
)
