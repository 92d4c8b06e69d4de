"""From what the user named to sources, in a fixed order."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from opt_prep.core.errors import InputError, UsageError
from opt_prep.inputs.cda import CdaSource
from opt_prep.inputs.datasets import dataset_paths
from opt_prep.inputs.jsonl import JsonLinesSource
from opt_prep.inputs.options import ReadOptions
from opt_prep.inputs.pan import PanSource, is_pan_folder
from opt_prep.inputs.source import Source

_READERS = {".csv": CdaSource, ".jsonl": JsonLinesSource}
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
    "test": "test",
}


def open_sources(inputs: Sequence[str | os.PathLike[str]], options: ReadOptions) -> list[Source]:
    if bool(inputs) == bool(options.dataset):
        raise UsageError("give either input files or --dataset, such as --dataset demo")
    paths = dataset_paths(options.dataset, options.data_dir) if options.dataset else map(Path, inputs)
    sources = [source for path in paths for source in _sources_at(path, options)]
    if unnamed := [source for source in sources if source.split is None]:
        for named in (source for source in sources if source.split):
            raise InputError(
                f"{named.location} names a split, but {unnamed[0].location} does not; give --split"
            )
    return sources


def _sources_at(path: Path, options: ReadOptions) -> list[Source]:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    found = list(_walk(path, path if path.is_dir() and not is_pan_folder(path) else path.parent, options))
    if not found:
        raise InputError(f"{path} is not a {' or '.join(_READERS)} file or a PAN corpus, and holds none")
    return found


def _walk(path: Path, root: Path, options: ReadOptions) -> Iterator[Source]:
    name = path.relative_to(root).as_posix()
    split = options.split or _split_named_in(name)
    if is_pan_folder(path):
        yield PanSource(str(path), name, split, options)
    elif path.is_dir():
        for child in sorted(path.glob("[!.]*")):
            yield from _walk(child, root, options)
    elif reader := _READERS.get(path.suffix.lower()):
        yield reader(str(path), name, split, options)


def _split_named_in(name: str) -> str | None:
    words = re.findall("[a-z]+", name.lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)
