"""Which places of a command may be recorded, so that its documents can be read again."""

import os
from collections.abc import Sequence

from opt_prep.core.options import listed
from opt_prep.core.read_options import ReadOptions
from opt_prep.datasets.catalog import dataset_paths
from opt_prep.shards.description import Origin
from opt_prep.storage import files, locations

_PATH_OPTIONS = ("docs", "source_docs", "target_docs")


def origin_of(inputs: Sequence[str], reading: ReadOptions) -> Origin | None:
    inputs = dataset_paths(reading) if reading.dataset else inputs
    paths = {name: listed(getattr(reading, name) or ()) for name in _PATH_OPTIONS}
    if not all(map(can_be_recorded, [*inputs, *(each for own in paths.values() for each in own)])):
        return None
    anchored = {name: list(map(locations.anchored, own)) for name, own in paths.items() if own}
    return Origin(list(map(locations.anchored, inputs)), anchored)


def can_be_recorded(location: str) -> bool:
    if locations.is_remote(location):
        return not any(mark in location for mark in "?@")
    return os.path.isdir(location) or not files.is_pipe(location)
