"""Local paths and fsspec URLs behind one set of calls. fsspec is imported only for a URL."""

import contextlib
import glob
import io
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Container, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from opt_prep.core.errors import InputError, OptPrepError
from opt_prep.core.extras import require

STDIN = "-"
_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")
_REMOTE_BLOCK = 8 << 20
# What stores call a file's version, best first.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "Last-Modified", "created")


class Entry(NamedTuple):
    """What a store says about a path. `version` changes when a file is written."""

    is_folder: bool
    size: int | None
    version: str


def is_remote(location: str) -> bool:
    return "://" in location and bool(_URL.match(location))


def is_web(location: str) -> bool:
    """A web server may support neither ranges nor listings."""
    return location.startswith(("http://", "https://"))


def is_pipe(location: str) -> bool:
    """Whether it can be read only once."""
    if location == STDIN:
        return True
    return (
        not is_remote(location) and os.path.exists(location) and not stat.S_ISREG(os.stat(location).st_mode)
    )


@contextlib.contextmanager
def reading(location: str) -> Iterator[None]:
    """Name the file in whatever a store, a decompressor or a decoder raises. They share no base class."""
    try:
        yield
    except OptPrepError:
        raise
    except FileNotFoundError:
        raise InputError(f"{location} does not exist; check the path") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"cannot read {location}: {cause}") from error


def open_file(location: str) -> BinaryIO:
    if not is_remote(location):
        return open(location, "rb")
    store, path = _store(location)
    return store.open(path, "rb", block_size=0 if is_web(location) else _REMOTE_BLOCK)


def read_bytes(location: str) -> bytes:
    """A small file, as stored. A corpus has thousands, so the usual case takes the shortest way."""
    if not is_remote(location):
        try:
            with io.FileIO(location) as file:
                return file.readall()
        except (OSError, ValueError):
            pass
    with reading(location), open_file(location) as stream:
        return stream.read()


def look_up(location: str) -> Entry | None:
    with reading(location):
        try:
            if not is_remote(location):
                return _local_entry(os.stat(location))
            store, path = _store(location)
            return _remote_entry(store.info(path))
        except (FileNotFoundError, NotADirectoryError):
            return None


def look_up_many(locations: Iterable[str]) -> dict[str, Entry | None]:
    """None also for what cannot be reached. A store is asked once a folder rather than once a file."""
    listings: dict[str, dict[str, Entry]] = {}
    found: dict[str, Entry | None] = dict.fromkeys(locations)
    for location in found:
        with contextlib.suppress(InputError):
            if is_remote(location) and not is_web(location):
                folder = parent(location)
                if folder not in listings:
                    listings[folder] = {}
                    listings[folder] = children(folder)
                found[location] = listings[folder].get(base_name(location))
            found[location] = found[location] or look_up(location)
    return found


def children(folder: str) -> dict[str, Entry]:
    """A folder's entries by name, sorted."""
    with reading(folder):
        if is_remote(folder):
            store, path = _store(folder)
            listed = (
                info for info in store.ls(path, detail=True) if info["name"].strip("/") != path.strip("/")
            )
            return dict(sorted((base_name(info["name"]), _remote_entry(info)) for info in listed))
        with os.scandir(folder) as entries:
            return dict(sorted((entry.name, _listed_entry(entry)) for entry in entries))


def names_in(folder: str) -> list[str]:
    """As `children`, but a local folder's files are not asked for their sizes."""
    with reading(folder):
        return list(children(folder)) if is_remote(folder) else sorted(os.listdir(folder))


def walk(folder: str) -> Iterator[tuple[str, Entry]]:
    """The visible files at any depth, by their relative names."""
    entries = children(folder)
    for name, entry in () if holds_shards(entries) else entries.items():
        if is_hidden(name):
            continue
        if not entry.is_folder:
            yield name, entry
        elif not loops_back(join(folder, name)):
            yield from ((f"{name}/{inner}", each) for inner, each in walk(join(folder, name)))


def holds_shards(names: Container[str]) -> bool:
    """Shards that were written beside their input are no input of the next run."""
    return ".opt-prep" in names


def is_hidden(name: str) -> bool:
    """Dot files, and what Office, Windows and macOS leave behind."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def loops_back(folder: str) -> bool:
    """Whether this is a link to a folder above itself."""
    if is_remote(folder) or not os.path.islink(folder):
        return False
    return os.path.join(os.path.realpath(parent(folder)), "").startswith(
        os.path.join(os.path.realpath(folder), "")
    )


def expand(pattern: str) -> list[str]:
    """What a glob matches, sorted. Nothing when it is no glob."""
    if not glob.has_magic(pattern) or is_web(pattern):
        return []
    if not is_remote(pattern):
        return sorted(glob.glob(pattern, recursive=True))
    with reading(pattern):
        store, path = _store(pattern)
        return sorted(map(store.unstrip_protocol, store.glob(path)))


def join(folder: str, name: str) -> str:
    if is_remote(name) or not is_remote(folder):
        return name if is_remote(name) else os.path.join(folder, name)
    scheme, path = folder.split("://", 1)
    return f"{scheme}://{posixpath.normpath(f'{path}/{name}')}"


def anchored(location: str) -> str:
    """The same place for a process with another working directory."""
    return location if location == STDIN or os.path.isabs(location) else join(os.getcwd(), location)


def parent(location: str) -> str:
    return location.rstrip("/").rpartition("/")[0] if is_remote(location) else os.path.dirname(location)


def base_name(location: str) -> str:
    return os.path.basename(
        (location.partition("?")[0] if is_web(location) else location).rstrip("/" + os.sep)
    )


def shared_folder(locations: list[str]) -> str:
    """The deepest folder that holds them all, as far as their spelling shows."""
    columns = zip(*(each.replace(os.sep, "/").split("/")[:-1] for each in locations), strict=False)
    return "".join(
        f"{parts[0]}/" for parts in itertools.takewhile(lambda parts: len(set(parts)) == 1, columns)
    )


def relative(location: str, shared: str) -> str:
    return location[len(shared) :].replace(os.sep, "/")


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, but an id may not."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _store(location: str) -> tuple[Any, str]:
    require("s3", "fsspec", *(["s3fs"] if location.startswith(("s3:", "s3a:")) else []))
    import fsspec

    store, path = fsspec.core.url_to_fs(location)
    # Stores outlive a run, and a remembered listing would hide a changed file.
    store.invalidate_cache()
    return store, path


def _local_entry(status: os.stat_result) -> Entry:
    return Entry(stat.S_ISDIR(status.st_mode), status.st_size, str(status.st_mtime_ns))


def _listed_entry(entry: os.DirEntry[str]) -> Entry:
    try:
        return _local_entry(entry.stat())
    except OSError:
        # A broken link. Reading it says so.
        return Entry(False, None, "")


def _remote_entry(info: dict[str, Any]) -> Entry:
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    return Entry(info["type"] == "directory", info.get("size"), version)
