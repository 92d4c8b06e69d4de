"""Find and read inputs by path or URL. Every failure is an `InputError` that names the file."""

import contextlib
import glob
import math
import os
import stat
from collections.abc import Container, Iterable, Iterator

from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.resources import ordered_map
from opt_prep.files.backends import Backend, Entry, LocalBackend
from opt_prep.files.locations import STDIN, base_name, is_hidden, is_remote, is_web, join, parent
from opt_prep.files.remote import RemoteBackend
from opt_prep.files.web import WebBackend, fetch, served_as

# The hidden folder by which a folder of shards is known.
STATE_FOLDER = ".opt-prep"
INDEX_MANIFEST = "opt-prep-index.json"
_WEB_READERS = 4
_LOCAL = LocalBackend()


def backend_of(location: str) -> Backend:
    if not is_remote(location):
        return _LOCAL
    if not is_web(location):
        return RemoteBackend(location)
    return WebBackend()


def declared_type(location: str, most: float = math.inf) -> tuple[str, str | None]:
    """The suffix and the encoding that a web server gives a file. Nothing for any other."""
    if not is_web(location):
        return "", None
    with reading(location):
        fetch(location, most)
        suffix, label = served_as(location)
    return suffix, codec_for(label or "")


def codec_for(label: str) -> str | None:
    """As browsers read the label. None for an unknown one, and for Unicode's own, which prove themselves."""
    import webencodings

    found = webencodings.lookup(label)
    return (
        None
        if not found or found.name.startswith(("utf", "replacement", "x-user"))
        else found.codec_info.name
    )


def is_pipe(location: str) -> bool:
    """Whether it can be read only once."""
    if location == STDIN:
        return True
    return not (is_remote(location) or os.path.isfile(location)) and os.path.exists(location)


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


def read_bytes(location: str) -> bytes:
    """A small file, as stored."""
    try:
        return read_small(location, 1 << 20) or backend_of(location).read(location)
    except Exception:
        # Entered only now, since a corpus has thousands of files.
        with reading(location):
            raise


def read_small(location: str, most: int) -> bytes | None:
    """A small local file in the fewest calls to the system. None for all else, a failure included."""
    try:
        if is_remote(location) or location == STDIN:
            return None
        status = os.stat(location)
        if not stat.S_ISREG(status.st_mode) or status.st_size >= most:
            return None
        descriptor = os.open(location, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            data = os.read(descriptor, status.st_size + 1)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None
    return data if len(data) == status.st_size else None


def look_up(location: str) -> Entry | None:
    with reading(location), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return backend_of(location).look_up(location)
    return None


def look_up_many(locations: Iterable[str], most: float = math.inf) -> dict[str, Entry | None]:
    """None also for what cannot be reached. A store is asked once a folder rather than once a file.

    A web server's files are fetched, each up to `most` bytes.
    """
    listings: dict[str, dict[str, Entry]] = {}
    found: dict[str, Entry | None] = dict.fromkeys(locations)

    def fetch_if_there(url: str) -> None:
        with contextlib.suppress(OSError):
            fetch(url, most)

    list(ordered_map(fetch_if_there, filter(is_web, found), _WEB_READERS))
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
        return dict(sorted(backend_of(folder).children(folder).items()))


def names_in(folder: str) -> list[str]:
    """As `children`, but a local folder's files are not asked for their sizes."""
    with reading(folder):
        return sorted(backend_of(folder).names_in(folder))


def identity(location: str) -> tuple[int, int] | str | None:
    """Equal for all spellings of a file or folder, links included. None for a device, or if it is absent."""
    location = location.removeprefix("file://")
    if is_remote(location):
        return location.rstrip("/")
    try:
        status = os.fstat(0) if location == STDIN else os.stat(location)
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(status.st_mode) and status.st_ino:
        return status.st_dev, status.st_ino
    return (
        os.path.realpath(location) if stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode) else None
    )


def lies_in(location: str, folder: str) -> bool:
    """Whether it lies at any depth of a folder, which is given by its `identity`."""
    if is_remote(location := location.removeprefix("file://")):
        return location.startswith(f"{folder}/")
    real = os.path.realpath("/dev/stdin" if location == STDIN else location)
    return real.startswith(os.path.join(folder, ""))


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
    return STATE_FOLDER in names


def loops_back(folder: str) -> bool:
    """Whether this is a link to a folder above itself."""
    if is_remote(folder) or not os.path.islink(folder):
        return False
    return os.path.join(os.path.realpath(parent(folder)), "").startswith(
        os.path.join(os.path.realpath(folder), "")
    )


def expand(pattern: str) -> list[str]:
    """What a glob matches, sorted. Nothing when it is no glob."""
    if not glob.has_magic(pattern):
        return []
    with reading(pattern):
        return sorted(backend_of(pattern).glob(pattern))
