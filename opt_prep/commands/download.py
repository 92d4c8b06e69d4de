"""`opt-prep download`, and its function."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import click

from opt_prep.core.options import EVERYDAY, PathName, same_as
from opt_prep.core.read_options import DATASETS, DatasetName, ReadOptions
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for


@dataclass(frozen=True)
class DownloadRequest(Request):
    dataset: DatasetName
    _: KW_ONLY
    data_dir: PathName | None = same_as(ReadOptions, "data_dir", group=EVERYDAY)


@library_call(DownloadRequest)
def download(request: DownloadRequest) -> list[str]:
    """Fetch a named dataset unless it is there, and return its paths."""
    from opt_prep.datasets.catalog import dataset_paths

    return dataset_paths(request.part(ReadOptions, dataset=request.dataset))


@command_for(DownloadRequest)
@click.argument("dataset", type=click.Choice(DATASETS))
def command(**options: Any) -> None:
    """Fetch a named dataset unless it is there, and print its paths.

    aan, oc, s2orc and pan come from the Zenodo record of the CDA benchmark. demo is bundled, and pan13
    must be unpacked by hand.
    """
    for path in download(**options):
        click.echo(path)
