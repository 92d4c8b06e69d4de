"""`opt-prep download`."""

import click

from opt_prep.cli.input_options import data_dir_option
from opt_prep.core.read_options import DATASETS, ReadOptions


@click.command()
@click.argument("name", type=click.Choice(DATASETS))
@data_dir_option
def command(name: str, data_dir: str | None) -> None:
    """Fetch a named dataset unless it is there, and print its paths.

    aan, oc, s2orc and pan come from the Zenodo record of the CDA benchmark. demo is bundled, and pan13
    must be unpacked by hand.
    """
    from opt_prep.datasets.catalog import dataset_paths

    for path in dataset_paths(ReadOptions(dataset=name, data_dir=data_dir)):
        click.echo(path)
