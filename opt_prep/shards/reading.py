"""Open a shard folder."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from opt_prep.core.errors import InputError
from opt_prep.core.schema import FORMAT_VERSION, SPLITS
from opt_prep.core.settings import Settings
from opt_prep.shards.writing import STATE, SUCCESS


@dataclass(frozen=True)
class Shards:
    settings: Settings
    algorithm: int
    word_tables: str
    # The Parquet files of each split that has any, in order.
    files: dict[str, list[str]]


def open_shards(path: str | os.PathLike[str]) -> Shards:
    """Refuses a folder that is not finished."""
    folder = Path(path)
    if not (folder / STATE / "run.json").is_file():
        raise InputError(
            f"{folder} is not a folder of shards; make one with 'opt-prep select --out {folder}'"
        )
    if not (folder / SUCCESS).exists():
        raise InputError(f"{folder} is unfinished; run its 'opt-prep select' command again")
    run = json.loads((folder / STATE / "run.json").read_text())
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {run['format_version']}; upgrade opt-prep to read it")
    files = {split: sorted(map(str, (folder / split).glob("*.parquet"))) for split in SPLITS}
    found = {split: paths for split, paths in files.items() if paths}
    return Shards(Settings.from_dict(run["settings"]), run["algorithm"], run["word_tables"], found)
