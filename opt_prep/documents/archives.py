"""A zip archive as a folder. A member's location is that of the archive, a slash, and its name."""

import functools
import io
import re
import shutil
import zipfile
from collections.abc import Iterator

from opt_prep.core.errors import InputError
from opt_prep.formats.encodings import is_utf8
from opt_prep.formats.table import too_large
from opt_prep.storage import files, locations
from opt_prep.storage.backend import Entry
from opt_prep.storage.content import FileContent
from opt_prep.storage.temporary import SpillFile

# Students hand in archives, which the course site puts into one of its own.
_MOST_DEPTH = 3
# No documents shrink more. Beyond the limit on one file, an archive that claims to is refused.
_MOST_SHRINKING = 100
_ARCHIVE = re.compile(r"(?i)\.zip(?=/)")


def is_archive(location: str) -> bool:
    """fsspec opens a chain such as `zip://a.txt::a.zip` by itself."""
    return (
        location.lower().endswith(".zip")
        and "::" not in location
        and len(_ARCHIVE.findall(location)) < _MOST_DEPTH
    )


def members(location: str, limit_mb: int) -> Iterator[tuple[str, Entry]]:
    """The visible files at any depth, by their locations."""
    for name, member in sorted(_open(location, limit_mb)[1].items()):
        if not member.is_dir() and not any(map(locations.is_hidden, name.split("/"))):
            yield f"{location}/{name}", Entry(False, member.file_size, str(member.CRC))


def outermost(location: str) -> str:
    """The file that holds a member. Any other location stays as it is."""
    for found in _ARCHIVE.finditer(location):
        if (entry := files.look_up(location[: found.end()])) and not entry.is_folder:
            return location[: found.end()]
    return location


def read_member(location: str, limit_mb: int) -> bytes | None:
    """None for a location that lies in no archive."""
    if locations.is_web(location) or (first := len(outermost(location))) == len(location):
        return None
    for found in _ARCHIVE.finditer(location, first - len(".zip")):
        archive, named = _open(location[: found.end()], limit_mb)
        if member := named.get(location[found.end() + 1 :]):
            if member.file_size > limit_mb << 20:
                raise InputError(too_large(location, limit_mb))
            with files.reading(location):
                return archive.read(member)
    raise InputError(f"{location} does not exist; check the path")


def _open(location: str, limit_mb: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    return _opened(locations.anchored(location), limit_mb, files.look_up(outermost(location)))


@functools.lru_cache(maxsize=_MOST_DEPTH + 1)
def _opened(
    location: str, limit_mb: int, version: Entry | None
) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    with files.reading(location):
        if (inner := read_member(location, limit_mb)) is not None:
            archive = zipfile.ZipFile(io.BytesIO(inner))
        elif locations.is_remote(location):
            with FileContent(location).open() as stream:
                shutil.copyfileobj(stream, copy := SpillFile())
            archive = zipfile.ZipFile(copy)
        else:
            archive = zipfile.ZipFile(location)
    packed, unpacked = (
        sum(getattr(each, size) for each in archive.infolist()) for size in ("compress_size", "file_size")
    )
    if unpacked > max(limit_mb << 20, _MOST_SHRINKING * packed):
        raise InputError(too_large(f"{location}, once it is unpacked,", limit_mb))
    named: dict[str, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        # macOS writes UTF-8 without saying so.
        is_told = member.flag_bits & 0x800 or not is_utf8(member.filename.encode("cp437"))
        name = (member.filename if is_told else member.filename.encode("cp437").decode()).replace("\\", "/")
        name = "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
        named[name if name not in named else f"{len(named)}/{name}"] = member
    return archive, named
