"""Which files a shard folder was made from."""

import os
from collections.abc import Iterator

from opt_prep.core.schema import SIDES
from opt_prep.shards.description import RunDescription
from opt_prep.shards.inventory import read_run
from opt_prep.shards.reading import read_shards
from opt_prep.storage.content import FileContent
from opt_prep.storage.folder import FolderStore


def input_paths(shards: str | os.PathLike[str], suspect: str | os.PathLike[str]) -> Iterator[str]:
    """The inputs that the existing file `suspect` could be, for `refuse_to_replace`."""
    run, suspect = read_run(FolderStore(shards)), os.fspath(suspect)
    yield from run.tables or ()
    if _is_moved_input(run, suspect):
        yield suspect
    columns = [f"{side}_id" for side in SIDES if run.columns is None or f"{side}_id" in run.columns]
    if run.document_folders and columns:
        for batch in read_shards(shards, columns=columns, allow_unfinished=True):
            names = {name for column in batch.columns for name in column.to_pylist()}
            yield from (os.path.join(folder, name) for folder in run.document_folders for name in names)


def _is_moved_input(run: RunDescription, suspect: str) -> bool:
    """Where the recorded paths are gone or were never recorded, the content or the name must tell."""
    if run.tables is None:
        lost = [each.name for each in run.inputs] + [str(run.reading.get("docs"))]
    else:
        lost = [path for path in run.tables if not os.path.exists(path)]
    if os.path.basename(suspect) in map(os.path.basename, lost):
        return True
    return os.path.isfile(suspect) and FileContent(suspect).fingerprint() in [
        each.fingerprint for each in run.inputs
    ]
