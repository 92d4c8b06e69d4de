"""The named datasets: where they are, and how they are fetched."""

import collections
import hashlib
import json
import logging
import lzma
import os
import posixpath
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import filelock
from tqdm import tqdm

from opt_prep.base.cache import user_folder
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import SPLIT_NAMES, ReadOptions
from opt_prep.files import access, locations
from opt_prep.files.writing import write_whole

_log = logging.getLogger(__name__)

# The CDA benchmark (Zhou et al. 2020) is this record on Zenodo (https://developers.zenodo.org).
_RECORD = 4361695
_CDA_PATTERNS = {
    "aan": "AAN/{}_cite.csv",
    "oc": "OC/{}_ai2_ab.csv",
    "s2orc": "S2ORC/{}_ai2_gorc.csv",
    "pan": "PAN/pla_{}.csv",
}
# Each dataset's files, in the order of the splits.
_CDA_FILES = {
    name: [form.format(split) for split in ("train", "dev", "test")] for name, form in _CDA_PATTERNS.items()
}
# Where a download goes, within the data folder.
_CDA_FOLDER = "cda"
# Where each file goes within that folder, by its name.
_PLACES = {posixpath.basename(file): file for group in _CDA_FILES.values() for file in group}
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
# An archive may hold archives, but those may not.
_DEEPEST_ARCHIVE = 2
# A message names no more files.
_MOST_LISTED = 30


def data_folder(data_dir: PathName | None) -> Path:
    return Path(_data_location(data_dir))


def dataset_paths(options: ReadOptions) -> list[str]:
    """Return the files or folder of `options.dataset`. A CDA dataset that is absent is downloaded first."""
    assert options.dataset
    name = options.dataset
    folder = _data_location(options.data_dir)
    if name == "demo":
        return [str(Path(__file__).with_name("demo.jsonl"))]
    if name == "pan13":
        location = locations.join(folder, name)
        if access.look_up(location) is None:
            raise InputError(
                f"{location} does not exist. Unpack the PAN 2013 text alignment corpus "
                f"into {locations.join(location, 'train')}, or give its data folder with --data-dir."
            )
        return [location]
    wanted = [
        os.path.basename(file)
        for file, split in zip(_CDA_FILES[name], SPLIT_NAMES, strict=True)
        if options.split in (None, split)
    ]
    present = _search(folder, wanted)
    if len(present) == len(wanted):
        return present
    # The user's own files are never mixed with downloaded ones.
    downloads = os.path.join(folder, _CDA_FOLDER, "")
    if locations.is_remote(folder) or not all(location.startswith(downloads) for location in present):
        missing = sorted(set(wanted) - set(map(locations.base_name, present)))
        raise InputError(
            f"{', '.join(missing)} not found under {folder}. Put the missing files there, "
            "choose one split with --split, or give another folder with --data-dir."
        )
    return [str(path) for path in download(name, Path(folder)) if path.name in wanted]


def download(name: str, data_folder: Path) -> list[Path]:
    """Fetch a CDA dataset unless it is there, and return its three files.

    Of jobs that start together, one fetches while the others wait.
    """
    folder = data_folder / _CDA_FOLDER
    paths = [folder / file for file in _CDA_FILES[name]]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            _log.info("Another job is downloading into %s. Waiting for it.", folder)
            held = filelock.FileLock(folder / ".lock").acquire()
        with held:
            if not all(path.exists() for path in paths):
                _fetch_missing(name, folder, paths)
    except OSError as error:
        raise InputError(
            f"cannot download the dataset {name}: {error}. Get the CDA benchmark from "
            f"https://zenodo.org/records/{_RECORD}, and unpack it so that "
            f"{', '.join(path.name for path in paths)} lie anywhere under {data_folder}; "
            "or give their folder with --data-dir. To try opt-prep without a download, use --dataset demo."
        ) from None
    return paths


def _data_location(data_dir: PathName | None) -> str:
    """Return the data folder as it was given, which may be a URL."""
    return os.path.expanduser(data_dir or os.environ.get("OPT_PREP_DATA") or str(user_folder() / "data"))


def _search(folder: str, wanted: list[str]) -> list[str]:
    """Find the wanted files at any depth. Of several copies, take the one in the folder that has most."""
    paths = _remote_files(folder, wanted) if locations.is_remote(folder) else _local_files(folder, wanted)
    files_in_folder = collections.Counter(map(locations.parent, paths))
    paths.sort(key=lambda path: -files_in_folder[locations.parent(path)])
    by_name: dict[str, str] = {}
    for path in paths:
        by_name.setdefault(locations.base_name(path), path)
    return [by_name[name] for name in wanted if name in by_name]


def _remote_files(folder: str, wanted: list[str]) -> list[str]:
    names = [name for name, _ in access.walk(folder) if locations.base_name(name) in wanted]
    return [locations.join(folder, name) for name in names]


def _local_files(folder: str, wanted: list[str]) -> list[str]:
    paths = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(
            name
            for name in folders
            if not (locations.is_hidden(name) or access.loops_back(os.path.join(parent, name)))
        )
        paths += [os.path.join(parent, name) for name in wanted if name in names]
    return paths


class _RecordFile(NamedTuple):
    name: str
    md5: str
    url: str


def _fetch_missing(name: str, folder: Path, paths: list[Path]) -> None:
    server = os.environ.get("OPT_PREP_ZENODO_URL", "https://zenodo.org").rstrip("/")
    _log.info("Fetching the dataset %s from %s/records/%s into %s", name, server, _RECORD, folder)
    listed = _list_files(f"{server}/api/records/{_RECORD}")
    unpacked = []
    for file in _likeliest_first(listed, name):
        with tempfile.TemporaryFile(dir=folder) as archive:
            _fetch(file, archive)
            try:
                unpacked += _unpack(file.name, archive, folder)
            except _DAMAGE as error:
                raise OSError(f"{file.name} cannot be unpacked ({error})") from None
        if all(path.exists() for path in paths):
            return
    missing = ", ".join(path.name for path in paths if not path.exists())
    held = f"its files are {_listed([file.name for file in listed])}"
    inside = f", and its archives hold {_listed(unpacked)}" if unpacked else ""
    raise OSError(f"the record holds no {missing} that opt-prep can unpack; {held}{inside}")


def _list_files(url: str) -> list[_RecordFile]:
    """Zenodo has used two names for a file's name, and gives its checksum with `md5:` or without."""
    try:
        with _get(url) as body:
            files = json.load(body)["files"]
        checksums = {file.get("key") or file["filename"]: file["checksum"] for file in files}
        return [
            _RecordFile(name, checksum.removeprefix("md5:"), f"{url}/files/{quote(name, safe='')}/content")
            for name, checksum in checksums.items()
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise OSError(f"{url} did not answer with a list of files and their checksums") from None


def _get(url: str) -> Any:
    # Only now, since it loads requests.
    from opt_prep.files.http import Body

    return Body(url)


def _fetch(file: _RecordFile, copy: Any) -> None:
    """Download a file into `copy`. One bad transfer may be an accident, so it is tried again."""
    for is_last_try in (False, True):
        _log.info("Downloading %s", file.name)
        with _get(file.url) as body:
            try:
                _copy_checked(file, body, copy)
                return
            except OSError:
                if is_last_try:
                    raise


def _copy_checked(file: _RecordFile, body: Any, copy: Any) -> None:
    copy.seek(0)
    copy.truncate()
    with tqdm.wrapattr(body, "read", body.size, disable=None) as watched:
        shutil.copyfileobj(watched, copy)
    copy.seek(0)
    if hashlib.file_digest(copy, "md5").hexdigest() != file.md5:
        raise OSError(f"{file.name} does not match the checksum of the record")
    copy.seek(0)


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "..."]
    return ", ".join(shown) or "none"


def _likeliest_first(listed: list[_RecordFile], name: str) -> list[_RecordFile]:
    """Return the files of the dataset and all archives, with those named after another one last."""
    wanted = [posixpath.basename(file) for file in _CDA_FILES[name]]

    def rank(file: _RecordFile) -> int:
        words = set(re.findall("[a-z0-9]+", file.name.lower()))
        if file.name in wanted or name in words:
            return 0
        return 2 if words & _CDA_FILES.keys() else 1

    useful = [file for file in listed if file.name in wanted or _ARCHIVE.search(file.name)]
    return sorted(useful, key=rank)


def _unpack(name: str, stream: IO[bytes], folder: Path, depth: int = 0) -> list[str]:
    """Copy the benchmark's files to their fixed places, and list all members. No symlink is followed."""
    seen = []
    base = posixpath.basename(name.replace("\\", "/"))
    if base in _PLACES:
        (folder / _PLACES[base]).parent.mkdir(exist_ok=True)
        write_whole(folder / _PLACES[base], iter(lambda: stream.read(1 << 20), b""))
    elif _ARCHIVE.search(base) and not base.startswith(".") and depth < _DEEPEST_ARCHIVE:
        with tempfile.TemporaryFile(dir=folder) as copy:
            # Seeking within a compressed member would decompress it again each time.
            if depth:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
            for inner, member in _members(base, copy if depth else stream):
                seen += [inner, *_unpack(inner, member, folder, depth + 1)]
    return seen


def _members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and not stat.S_ISLNK(entry.external_attr >> 16):
                    with archive.open(entry) as member:
                        yield entry.filename, member
    else:
        with tarfile.open(fileobj=stream) as tar:
            for info in tar:
                file = tar.extractfile(info) if info.isfile() else None
                if file:
                    yield info.name, file
