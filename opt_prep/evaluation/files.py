"""Output files that are either whole or untouched."""

import os
from collections.abc import Iterable
from pathlib import Path

from opt_prep.core.errors import UsageError
from opt_prep.shards.store import Draft


def check_writable(path: str, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a path that cannot become a file or that is one of the inputs."""
    if Path(path).resolve() in (Path(each).resolve() for each in inputs):
        raise UsageError(f"{path} is an input, and would be overwritten; give another name")
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder; give the name of a file")
    if not Path(path).parent.is_dir():
        raise UsageError(f"{path} cannot be written: the folder {Path(path).parent} does not exist")


def write_whole(path: str, blocks: Iterable[bytes]) -> None:
    """A file that is already there is replaced only once the new one is complete."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as pipe:
            pipe.writelines(blocks)
        return
    target = Path(path).resolve()
    draft = Draft(target.with_name(f".opt-prep-{os.urandom(6).hex()}"))
    try:
        for block in blocks:
            draft.write(block)
        draft.seal()
        draft.path.replace(target)
    finally:
        draft.discard()
