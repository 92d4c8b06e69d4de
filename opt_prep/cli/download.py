"""`opt-prep download`."""

from typing import Any

import click

from opt_prep.api.download import DownloadRequest, download
from opt_prep.cli.options import command_for
from opt_prep.core.read_options import DATASETS


@command_for(DownloadRequest)
@click.argument("dataset", type=click.Choice(DATASETS))
def command(**options: Any) -> None:
    """Fetch a named dataset unless it is there, and print its paths.

    aan, oc, s2orc and pan come from the Zenodo record of the CDA benchmark. demo is bundled, and pan13
    must be unpacked by hand.
    """
    for path in download(**options):
        click.echo(path)
