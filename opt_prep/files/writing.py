"""Output files that are either whole or untouched."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from opt_prep.base.errors import UsageError
from opt_prep.files import access, locations
from opt_prep.files.backends import Draft, scratch_folder


def refuse_to_replace(outputs: Iterable[str | os.PathLike[str]], inputs: Iterable[str]) -> None:
    """Raise if a command would write over, or delete, what it reads. Every command checks this here.

    An output is a file that would be replaced, or a folder whose files would be removed. `inputs` is gone
    through only if an output exists, so it may be a generator that is slow.
    """
    existing = {access.identity(os.fspath(output)) for output in outputs} - {None}
    if not existing:
        return
    folders = [key for key in existing if isinstance(key, str)]
    for location in inputs:
        if access.identity(location) in existing or any(access.lies_in(location, key) for key in folders):
            name = "standard input" if location == locations.STDIN else location
            raise UsageError(
                f"{name} is an input, and would be overwritten or removed; choose another output"
            )


def check_writable(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a path that cannot become a file or that is one of the inputs."""
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder; give the name of a file")
    if not Path(path).parent.is_dir():
        raise UsageError(f"{path} cannot be written: the folder {Path(path).parent} does not exist")
    for folder in Path(path).resolve().parents[:2]:
        if (folder / access.INDEX_MANIFEST).exists():
            raise UsageError(f"{path} lies in an index, which it could spoil; choose another output")
    refuse_to_replace([path], inputs)


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Draft]:
    """Give a stream that takes this name if the block ends without an error. Until then an old file stays."""
    target = Path(path).resolve()
    with Draft(target.parent) as draft:
        yield draft
        draft.seal()
        draft.path.replace(target)


@contextlib.contextmanager
def whole_folder(path: str | os.PathLike[str], replacing: bool = False) -> Iterator[Path]:
    """Give a new folder that takes this name if the block ends without an error."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    with scratch_folder(draft):
        yield draft
        old = draft.with_suffix(".old")
        if target.exists() and replacing:
            target.rename(old)
        elif target.exists():
            target.rmdir()
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)


def write_whole(path: str | os.PathLike[str], blocks: Iterable[bytes | memoryview]) -> None:
    """Write a file whole or not at all. A pipe or a device cannot be replaced, and is written to directly."""
    check_writable(path)
    is_device = Path(path).exists() and not Path(path).is_file()
    with open(path, "wb") if is_device else whole_file(path) as stream:
        for block in blocks:
            stream.write(block)
