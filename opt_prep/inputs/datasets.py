"""Where the named datasets are."""

import os
from pathlib import Path

from opt_prep.core.cache import user_folder
from opt_prep.core.errors import InputError

_CDA_FILES = {"aan": "{}_cite.csv", "oc": "{}_ai2_ab.csv", "s2orc": "{}_ai2_gorc.csv", "pan": "pla_{}.csv"}


def data_folder(data_dir: str | None) -> Path:
    return Path(data_dir or os.environ.get("OPT_PREP_DATA") or user_folder() / "data")


def dataset_paths(name: str, data_dir: str | None) -> list[Path]:
    if name == "demo":
        return [Path(__file__).with_name("demo") / "demo.jsonl"]
    folder = data_folder(data_dir)
    if name == "pan13":
        if not (folder / name).is_dir():
            raise InputError(
                f"{folder / name} does not exist. Unpack the PAN 2013 text alignment corpus into "
                f"{folder / name / 'train'}, or give its data folder with --data-dir."
            )
        return [folder / name]
    wanted = [_CDA_FILES[name].format(split) for split in ("train", "dev", "test")]
    found = [min(folder.rglob(file), default=None) for file in wanted]
    if missing := [file for file, path in zip(wanted, found, strict=True) if path is None]:
        raise InputError(
            f"{', '.join(missing)} not found under {folder}. Unpack the CDA benchmark "
            "(https://zenodo.org/records/4361695) there, or give its folder with --data-dir."
        )
    return [path for path in found if path]
