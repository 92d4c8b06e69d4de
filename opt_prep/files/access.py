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
# The file by which an index is known.
INDEX_MANIFEST = "opt-prep-index.json"
_SMALL_FILE_BYTES = 1 << 20
_WEB_READERS = 4
_LOCAL = LocalBackend()


def backend_of(location: str) -> Backend:
    if not is_remote(location):
        return _LOCAL
    if not is_web(location):
        return RemoteBackend(location)
    return WebBackend()


def declared_type(location: str, most: float = math.inf) -> tuple[str, str | None]:
    """Return the suffix and the encoding that a web server gives a file. Other files have neither."""
    if not is_web(location):
        return "", None
    with reading(location):
        fetch(location, most)
        suffix, label = served_as(location)
    return suffix, codec_for(label or "")


def codec_for(label: str) -> str | None:
    """Return Python's name for the encoding that browsers mean by this label.

    The result is None for an unknown label, and for UTF-8 and UTF-16, which the bytes themselves show.
    """
    import webencodings

    encoding = webencodings.lookup(label)
    if not encoding or encoding.name.startswith(("utf", "replacement", "x-user")):
        return None
    return encoding.codec_info.name


def is_pipe(location: str) -> bool:
    """Tell whether this input can be read only once."""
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
    """Read a whole file as it is stored, without decompressing it."""
    try:
        return read_small(location, _SMALL_FILE_BYTES) or backend_of(location).read(location)
    except Exception:
        # `reading` is entered only after a failure, since it would slow a corpus of many small files.
        with reading(location):
            raise


def read_small(location: str, most: int) -> bytes | None:
    """Read a local file of under `most` bytes in the fewest system calls.

    The result is None for any other file, and after a failure.
    """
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
    """Return the kind, size and version of a file or folder, or None if it does not exist."""
    with reading(location), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return backend_of(location).look_up(location)
    return None


def look_up_many(locations: Iterable[str], most: float = math.inf) -> dict[str, Entry | None]:
    """Look up many files at once. A file that is absent or cannot be reached has the entry None.

    A remote store is asked once for each folder. A web server's files are fetched, each up to `most` bytes.
    """
    entries: dict[str, Entry | None] = dict.fromkeys(locations)
    listings: dict[str, dict[str, Entry]] = {}

    def fetch_if_there(url: str) -> None:
        with contextlib.suppress(OSError):
            fetch(url, most)

    list(ordered_map(fetch_if_there, filter(is_web, entries), _WEB_READERS))
    for location in entries:
        with contextlib.suppress(InputError):
            if is_remote(location) and not is_web(location):
                folder = parent(location)
                if folder not in listings:
                    # If the listing fails, this empty one keeps it from being tried again.
                    listings[folder] = {}
                    listings[folder] = children(folder)
                entries[location] = listings[folder].get(base_name(location))
            entries[location] = entries[location] or look_up(location)
    return entries


def children(folder: str) -> dict[str, Entry]:
    """Return a folder's entries by name, sorted."""
    with reading(folder):
        return dict(sorted(backend_of(folder).children(folder).items()))


def names_in(folder: str) -> list[str]:
    """Return the sorted names in a folder. This is quicker than `children`, which also asks for sizes."""
    with reading(folder):
        return sorted(backend_of(folder).names_in(folder))


def identity(location: str) -> tuple[int, int] | str | None:
    """Return a key that is equal for all spellings of one file or folder, also through links.

    It is None for a device, and for a local path that does not exist.
    """
    location = location.removeprefix("file://")
    if is_remote(location):
        return location.rstrip("/")
    try:
        status = os.fstat(0) if location == STDIN else os.stat(location)
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(status.st_mode) and status.st_ino:
        return status.st_dev, status.st_ino
    if stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
        return os.path.realpath(location)
    return None


def lies_in(location: str, folder: str) -> bool:
    """Tell whether a file lies at any depth of a folder, which is given by its `identity`."""
    location = location.removeprefix("file://")
    if is_remote(location):
        return location.startswith(f"{folder}/")
    real = os.path.realpath("/dev/stdin" if location == STDIN else location)
    return real.startswith(os.path.join(folder, ""))


def walk(folder: str) -> Iterator[tuple[str, Entry]]:
    """Yield the visible files at any depth of a folder, with their relative names."""
    entries = children(folder)
    if holds_shards(entries):
        return
    for name, entry in entries.items():
        if is_hidden(name):
            continue
        if not entry.is_folder:
            yield name, entry
        elif not loops_back(join(folder, name)):
            for inner_name, inner_entry in walk(join(folder, name)):
                yield f"{name}/{inner_name}", inner_entry


def holds_shards(names: Container[str]) -> bool:
    """Tell whether a folder with these entries holds shards, which are no input of a later run."""
    return STATE_FOLDER in names


def loops_back(folder: str) -> bool:
    """Tell whether this is a symbolic link to a folder above itself."""
    if is_remote(folder) or not os.path.islink(folder):
        return False
    holder = os.path.join(os.path.realpath(parent(folder)), "")
    target = os.path.join(os.path.realpath(folder), "")
    return holder.startswith(target)


def expand(pattern: str) -> list[str]:
    """Return the sorted matches of a glob. A name without wildcards has none."""
    if not glob.has_magic(pattern):
        return []
    with reading(pattern):
        return sorted(backend_of(pattern).glob(pattern))
