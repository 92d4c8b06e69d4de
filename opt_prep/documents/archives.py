"""A zip archive as a folder. A member's location is that of the archive, a slash, and its name."""

import functools
import io
import os
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence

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
_UTF8_FLAG = 0x800
_UNICODE_PATH_FIELD = 0x7075
# Windows writes names in the code page that DOS had in the user's country.
_CODE_PAGES = "cp437 cp737 cp850 cp852 cp857 cp862 cp866 cp874 cp932 cp949 big5 gb18030".split()
# Before a suffix, a backslash is the second byte of a character whose code page was mistaken.
_HALF_CHARACTER = re.compile(r"(?<=[^\0-\x7f])\\(?=\.\w+$)")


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
        if not any(map(locations.is_hidden, name.split("/"))):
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
    return _opened(locations.anchored(location), limit_mb, files.look_up(outermost(location)), os.getpid())


@functools.lru_cache(maxsize=_MOST_DEPTH + 1)
def _opened(
    location: str, limit_mb: int, version: Entry | None, process: int
) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """A changed file is opened anew. So is any in a forked process, which would share its parent's offset."""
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
    for member, written in zip(archive.infolist(), _names_of(archive.infolist()), strict=True):
        parts = re.split(r"[/\\]", _HALF_CHARACTER.sub("_", written))
        if parts[-1]:
            name = "/".join(part for part in parts if part not in ("", ".", ".."))
            named[name if name not in named else f"{len(named)}/{name}"] = member
    return archive, named


def _names_of(listed: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Those that are not in Unicode share one code page, which is told from all of them together."""
    names = [_stored_name(member) for member in listed]
    code_page = "cp437"
    if undecoded := [name for name in names if isinstance(name, bytes)]:
        import chardet

        guess = chardet.detect(
            b"\n".join(undecoded), include_encodings=_CODE_PAGES, no_match_encoding="cp437"
        )
        code_page = guess["encoding"] or code_page
    return [name.decode(code_page, "replace") if isinstance(name, bytes) else name for name in names]


def _stored_name(member: zipfile.ZipInfo) -> str | bytes:
    """Bytes where the archive does not say how to read them. `filename` differs among versions of Python."""
    if member.flag_bits & _UTF8_FLAG:
        return member.orig_filename
    stored = member.orig_filename.encode("cp437")
    fields = member.extra
    while len(fields) >= 4:
        kind, size = struct.unpack_from("<HH", fields)
        content = fields[4 : 4 + size]
        # The checksum shows that no program has renamed the member and left this field as it was.
        if kind == _UNICODE_PATH_FIELD and content[:5] == struct.pack("<BL", 1, zlib.crc32(stored)):
            stored = content[5:] or stored
            break
        fields = fields[4 + size :]
    # macOS writes UTF-8 without saying so.
    return stored.decode() if is_utf8(stored) else stored
