"""The named datasets: where they are, and how they are fetched."""

import contextlib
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
from opt_prep.files.http import Body
from opt_prep.files.writing import write_whole

# The files of the CDA benchmark (Zhou et al. 2020).

_CDA_PATTERNS = {
    "aan": "AAN/{}_cite.csv",
    "oc": "OC/{}_ai2_ab.csv",
    "s2orc": "S2ORC/{}_ai2_gorc.csv",
    "pan": "PAN/pla_{}.csv",
}
# Each dataset's files, in the order of the splits.
CDA_FILES = {
    name: [form.format(split) for split in ("train", "dev", "test")] for name, form in _CDA_PATTERNS.items()
}
# Where a download goes, within the data folder.
CDA_FOLDER = "cda"


# Where the named datasets are.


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
        if access.look_up(location := locations.join(folder, name)) is None:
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

    return [str(path) for path in download(name, Path(folder)) if path.name in wanted]


def _search(folder: str, wanted: list[str]) -> list[str]:
    """The wanted files at any depth. Where there are several copies, those of the fullest folder count."""
    if locations.is_remote(folder):
        paths = [
            locations.join(folder, name)
            for name, _ in access.walk(folder)
            if locations.base_name(name) in wanted
        ]
    else:
        paths = []
        for parent, folders, names in os.walk(folder, followlinks=True):
            folders[:] = sorted(
                name
                for name in folders
                if not (locations.is_hidden(name) or access.loops_back(os.path.join(parent, name)))
            )
            paths += [os.path.join(parent, name) for name in wanted if name in names]
    parents = list(map(locations.parent, paths))
    paths.sort(key=lambda path: -parents.count(locations.parent(path)))
    firsts = (next((path for path in paths if locations.base_name(path) == name), None) for name in wanted)
    return list(filter(None, firsts))


# Fetches the CDA benchmark (Zhou et al. 2020) from Zenodo (https://developers.zenodo.org).

_log = logging.getLogger(__name__)
RECORD = 4361695
_MOST_LISTED = 30
_PLACES = {posixpath.basename(file): file for group in CDA_FILES.values() for file in group}
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


class _RecordFile(NamedTuple):
    name: str
    md5: str
    url: str


def download(name: str, data_folder: Path) -> list[Path]:
    """The dataset's three files, fetched unless they are there. Of jobs that start together, one fetches."""
    folder = data_folder / CDA_FOLDER
    paths = [folder / file for file in CDA_FILES[name]]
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
            f"https://zenodo.org/records/{RECORD}, and unpack it so that "
            f"{', '.join(path.name for path in paths)} lie anywhere under {data_folder}; "
            "or give their folder with --data-dir. To try opt-prep without a download, use --dataset demo."
        ) from None
    return paths


def _fetch_missing(name: str, folder: Path, paths: list[Path]) -> None:
    server = os.environ.get("OPT_PREP_ZENODO_URL", "https://zenodo.org").rstrip("/")
    _log.info("Fetching the dataset %s from %s/records/%s into %s", name, server, RECORD, folder)
    listed, unpacked = _list_files(f"{server}/api/records/{RECORD}"), []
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
        with Body(url) as body:
            sums = {
                each.get("key") or each["filename"]: each["checksum"] for each in json.load(body)["files"]
            }
        return [
            _RecordFile(name, checksum.removeprefix("md5:"), f"{url}/files/{quote(name, safe='')}/content")
            for name, checksum in sums.items()
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise OSError(f"{url} did not answer with a list of files and their checksums") from None


def _fetch(file: _RecordFile, copy: Any) -> None:
    """One bad transfer may be an accident; a second is not."""
    for passing in ([OSError], []):
        _log.info("Downloading %s", file.name)
        copy.seek(0)
        copy.truncate()
        with Body(file.url) as body, contextlib.suppress(*passing):
            with tqdm.wrapattr(body, "read", body.size, disable=None) as watched:
                shutil.copyfileobj(watched, copy)
            copy.seek(0)
            if hashlib.file_digest(copy, "md5").hexdigest() != file.md5:
                raise OSError(f"{file.name} does not match the checksum of the record")
            copy.seek(0)
            return


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "..."]
    return ", ".join(shown) or "none"


def _likeliest_first(listed: list[_RecordFile], name: str) -> list[_RecordFile]:
    """The dataset's own files and any archive: first those named after it, last those named after another."""
    own = [posixpath.basename(file) for file in CDA_FILES[name]]

    def rank(file: _RecordFile) -> int:
        words = set(re.findall("[a-z0-9]+", file.name.lower()))
        return 0 if file.name in own or name in words else 2 if words & CDA_FILES.keys() else 1

    return sorted((file for file in listed if file.name in own or _ARCHIVE.search(file.name)), key=rank)


def _unpack(name: str, stream: IO[bytes], folder: Path, depth: int = 0) -> list[str]:
    """Take only the benchmark's files, each to a fixed place, and list all members. No link is followed."""
    seen = []
    base = posixpath.basename(name.replace("\\", "/"))
    if base in _PLACES:
        (folder / _PLACES[base]).parent.mkdir(exist_ok=True)
        write_whole(folder / _PLACES[base], iter(lambda: stream.read(1 << 20), b""))
    elif _ARCHIVE.search(base) and not base.startswith(".") and depth < 2:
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
                if info.isfile() and (file := tar.extractfile(info)):
                    yield info.name, file
