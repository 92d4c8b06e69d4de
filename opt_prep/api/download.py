"""`download`."""

from dataclasses import dataclass

from opt_prep.api.calls import Request, library_call
from opt_prep.core.options import EVERYDAY, PathName, same_as
from opt_prep.core.read_options import DatasetName, ReadOptions


@dataclass(frozen=True)
class _OneDataset:
    dataset: DatasetName


@dataclass(frozen=True, kw_only=True)
class DownloadRequest(Request, _OneDataset):
    data_dir: PathName | None = same_as(ReadOptions, "data_dir", group=EVERYDAY)


@library_call(DownloadRequest)
def download(request: DownloadRequest) -> list[str]:
    """Fetch a named dataset unless it is there, and return its paths."""
    from opt_prep.datasets.catalog import dataset_paths

    return dataset_paths(request.part(ReadOptions, dataset=request.dataset))
