"""Fetches the CDA benchmark (Zhou et al. 2020) from Zenodo (https://developers.zenodo.org)."""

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

from opt_prep.core.errors import InputError
from opt_prep.datasets.cda import CDA_FILES, CDA_FOLDER
from opt_prep.storage.http import Body
from opt_prep.storage.writing import write_whole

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
