"""How paths and URLs are spelled. Nothing here touches a file."""

import itertools
import os
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from opt_prep.base.errors import InputError
from opt_prep.base.messages import shortened, without_password

STDIN = "-"
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
# In a chain such as `zip://*.csv::a.zip`, the first URL holds the path, and the rest says where it is opened.
_URL = re.compile(
    r"(?P<scheme>(?:\w+::)*[a-zA-Z][\w+.-]+://)(?P<path>(?:\[[\da-f:]+\]|.)*?)(?P<chain>::.*)?", re.DOTALL
)
_PLAIN_SUFFIX = re.compile(r"\w(\.[a-z0-9]+)\Z")


def is_remote(location: str) -> bool:
    return "://" in location and bool(_URL.fullmatch(location))


def is_web(location: str) -> bool:
    """A web server may support neither ranges nor listings, and its URLs are taken as they are."""
    return location.startswith(("http://", "https://"))


def split_url(location: str) -> tuple[str, str, str]:
    """The scheme with its slashes, the host and path, and the rest of a chain. A local path has one part."""
    found = _URL.fullmatch(location) if "://" in location else None
    if found and is_web(location):
        return found["scheme"], location[found.end("scheme") :], ""
    return (found["scheme"], found["path"], found["chain"] or "") if found else ("", location, "")


def join(folder: str, name: str) -> str:
    if is_remote(name) or not is_remote(folder):
        return name if is_remote(name) else os.path.join(folder, name)
    scheme, path, chain = split_url(folder)
    return scheme + posixpath.normpath(f"{path}/{name}" if path else name) + chain


def anchored(location: str) -> str:
    """The same place for a process with another working directory."""
    scheme, path, chain = split_url(location)
    if chain:
        return f"{scheme}{path}::{anchored(chain[2:])}"
    return location if location == STDIN or os.path.isabs(location) else join(os.getcwd(), location)


def normalised(location: str) -> str:
    """Anchored, and without dots for folders or a URL's query."""
    if not is_remote(location):
        return os.path.abspath(location)
    return join(parent(as_unicode(location)), base_name(location))


def parent(location: str) -> str:
    scheme, path, chain = split_url(location)
    if not scheme:
        return os.path.dirname(location)
    return scheme + _without_query(location, path).rstrip("/").rpartition("/")[0] + chain


def base_name(location: str) -> str:
    return os.path.basename(_without_query(location, split_url(location)[1]).rstrip("/" + os.sep))


def suffix_of(location: str) -> str:
    """Under that of a compression, if it has one."""
    # A short cut, since this is asked several times for each file of a collection.
    plain = _PLAIN_SUFFIX.search(location, max(len(location) - 12, 0))
    if plain and "://" not in location and plain[1] not in COMPRESSED_SUFFIXES:
        return plain[1]
    stem, suffix = os.path.splitext(base_name(location).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSED_SUFFIXES else suffix


def shared_folder(locations: list[str]) -> str:
    """The deepest folder that holds them all, as far as their spelling shows."""
    columns = zip(*(_without_chain(each).split("/")[:-1] for each in locations), strict=False)
    shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, columns)
    chains = {split_url(each)[2] for each in locations}
    return "".join(f"{parts[0]}/" for parts in shared) + chains.pop() if len(chains) == 1 else ""


def relative(location: str, shared: str) -> str:
    return (
        _without_chain(location)[len(_without_chain(shared)) :] if shared else location.replace(os.sep, "/")
    )


def is_hidden(name: str) -> bool:
    """Dot files, and what Office, Windows and macOS leave behind."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and a URL a password, but an id may not."""
    return without_password(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _without_chain(location: str) -> str:
    return "".join(split_url(location)[:2]).replace(os.sep, "/")


def _without_query(location: str, path: str) -> str:
    return path.partition("?")[0] if is_web(location) else path


# Where the files may lie that a table names. The table may come from someone else.

ANYWHERE = "*"


class Fence:
    def __init__(self, folders: Sequence[str]) -> None:
        self._is_open, self._roots = (
            ANYWHERE in folders,
            [_resolved(anchored(each or ".")) for each in folders],
        )

    def check(self, location: str, cell: str) -> str:
        """Returns the location, if it lies under one of the folders once links are followed."""
        scheme, path, chain = _resolved(anchored(location))
        if self._is_open or any(
            (scheme, chain) == (root[0], root[2]) and path.startswith(root[1]) for root in self._roots
        ):
            return location
        raise InputError(
            f"{shortened(cell, 200)!r} lies outside the folder of its table; "
            "if it may be read, name its folder or URL with --allow-paths"
        )


def _resolved(location: str) -> tuple[str, str, str]:
    """As `split_url`. The path ends with a separator, so that `a/` is no start of `ab/`."""
    scheme, path, chain = split_url(location)
    if not scheme or (scheme == "file://" and not chain):
        return "", os.path.join(os.path.realpath(path.replace("\0", "")), ""), ""
    if is_web(location):
        host, _, rest = path.partition("?")[0].partition("/")
        # A server may decode the path before it follows it.
        path = host + "/" + posixpath.normpath("/" + unquote(rest).replace("\\", "/")).strip("/")
    return scheme, posixpath.join(posixpath.normpath("/" + path.lstrip("/")), ""), chain
