"""Where the named datasets are."""

import os
from pathlib import Path

from opt_prep.core.errors import InputError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import SPLIT_NAMES, ReadOptions
from opt_prep.datasets.cda import CDA_FILES, CDA_FOLDER
from opt_prep.storage import files, locations
from opt_prep.storage.cache import user_folder


def data_folder(data_dir: PathName | None) -> Path:
    return Path(_data_location(data_dir))


def _data_location(data_dir: PathName | None) -> str:
    """A path or a URL."""
    return os.path.expanduser(data_dir or os.environ.get("OPT_PREP_DATA") or str(user_folder() / "data"))


def dataset_paths(options: ReadOptions) -> list[str]:
    """The files or folder of `options.dataset`. A CDA dataset that is absent is downloaded first."""
    assert options.dataset
    name, folder = options.dataset, _data_location(options.data_dir)
    if name == "demo":
        return [str(Path(__file__).with_name("demo.jsonl"))]
    if name == "pan13":
        if files.look_up(location := locations.join(folder, name)) is None:
            raise InputError(
                f"{location} does not exist. Unpack the PAN 2013 text alignment corpus "
                f"into {locations.join(location, 'train')}, or give its data folder with --data-dir."
            )
        return [location]
    wanted = [
        os.path.basename(file)
        for file, split in zip(CDA_FILES[name], SPLIT_NAMES, strict=True)
        if options.split in (None, split)
    ]
    found = _search(folder, wanted)
    if len(found) == len(wanted):
        return found
    # The user's own files are never mixed with downloaded ones.
    downloads = os.path.join(folder, CDA_FOLDER, "")
    if locations.is_remote(folder) or not all(location.startswith(downloads) for location in found):
        missing = sorted(set(wanted) - set(map(locations.base_name, found)))
        raise InputError(
            f"{', '.join(missing)} not found under {folder}. Put the missing files there, "
            "choose one split with --split, or give another folder with --data-dir."
        )
    # Only now, since it loads requests.
    from opt_prep.datasets.download import download

    return [str(path) for path in download(name, Path(folder)) if path.name in wanted]


def _search(folder: str, wanted: list[str]) -> list[str]:
    """The wanted files at any depth. Where there are several copies, those of the fullest folder count."""
    if locations.is_remote(folder):
        paths = [
            locations.join(folder, name)
            for name, _ in files.walk(folder)
            if locations.base_name(name) in wanted
        ]
    else:
        paths = []
        for parent, folders, names in os.walk(folder, followlinks=True):
            folders[:] = sorted(
                name
                for name in folders
                if not (locations.is_hidden(name) or files.loops_back(os.path.join(parent, name)))
            )
            paths += [os.path.join(parent, name) for name in wanted if name in names]
    parents = list(map(locations.parent, paths))
    paths.sort(key=lambda path: -parents.count(locations.parent(path)))
    firsts = (next((path for path in paths if locations.base_name(path) == name), None) for name in wanted)
    return list(filter(None, firsts))
