"""How paths and URLs are spelled and taken apart, and which of them a table may name."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple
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

# As a folder of `--allow-paths`, this allows every location.
ANYWHERE = "*"


class UrlParts(NamedTuple):
    """A location in three parts. A local path has only `path`."""

    # With its slashes, as in `s3://`.
    scheme: str
    # With the host or bucket.
    path: str
    # The rest of a chain, as in `::a.zip`.
    chain: str


def is_remote(location: str) -> bool:
    return "://" in location and bool(_URL.fullmatch(location))


def is_web(location: str) -> bool:
    """Tell whether this is a web server's URL, which has no listing and is never respelled."""
    return location.startswith(("http://", "https://"))


def split_url(location: str) -> UrlParts:
    match = _URL.fullmatch(location) if "://" in location else None
    if not match:
        return UrlParts("", location, "")
    if is_web(location):
        return UrlParts(match["scheme"], location[match.end("scheme") :], "")
    return UrlParts(match["scheme"], match["path"], match["chain"] or "")


def join(folder: str, name: str) -> str:
    if is_remote(name):
        return name
    if not is_remote(folder):
        return os.path.join(folder, name)
    scheme, path, chain = split_url(folder)
    return scheme + posixpath.normpath(f"{path}/{name}" if path else name) + chain


def anchored(location: str) -> str:
    """Spell a location so that it is the same place for a process with another working directory."""
    scheme, path, chain = split_url(location)
    if chain:
        return f"{scheme}{path}::{anchored(chain[2:])}"
    return location if location == STDIN or os.path.isabs(location) else join(os.getcwd(), location)


def normalised(location: str) -> str:
    """Spell a location in full, without `.` and `..`, and without a URL's query or password."""
    if not is_remote(location):
        return os.path.abspath(location)
    return join(parent(as_unicode(location)), base_name(location))


def parent(location: str) -> str:
    scheme, path, chain = split_url(location)
    if not scheme:
        return os.path.dirname(location)
    return scheme + _without_query(location, path).rstrip("/").rpartition("/")[0] + chain


def base_name(location: str) -> str:
    path = _without_query(location, split_url(location).path)
    return os.path.basename(path.rstrip("/" + os.sep))


def suffix_of(location: str) -> str:
    """Return a file's suffix in lower case. That of `pairs.csv.gz` is `.csv`."""
    # A short cut, since this is asked several times for each file of a collection.
    plain = _PLAIN_SUFFIX.search(location, max(len(location) - 12, 0))
    if plain and "://" not in location and plain[1] not in COMPRESSED_SUFFIXES:
        return plain[1]
    stem, suffix = os.path.splitext(base_name(location).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSED_SUFFIXES else suffix


def shared_folder(locations: list[str]) -> str:
    """Return the deepest folder that holds all these files, as far as their spelling shows."""
    chains = {split_url(location).chain for location in locations}
    if len(chains) != 1:
        return ""
    folders = [_without_chain(location).split("/")[:-1] for location in locations]
    shared = ""
    for names in zip(*folders, strict=False):
        if len(set(names)) > 1:
            break
        shared += f"{names[0]}/"
    return shared + chains.pop()


def relative(location: str, shared: str) -> str:
    """Return what follows a `shared_folder` in this location, with forward slashes."""
    if not shared:
        return location.replace(os.sep, "/")
    return _without_chain(location)[len(_without_chain(shared)) :]


def is_hidden(name: str) -> bool:
    """Tell whether this is a dot file, or one that Office, Windows or macOS leaves behind."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def as_unicode(name: str) -> str:
    """Make a name fit to be an id: drop a URL's password, and escape the bytes that are not UTF-8."""
    return without_password(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


class AllowedPaths:
    """The folders under which a table may name files. It guards against a table from someone else."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._allows_all = ANYWHERE in folders
        self._roots = [_resolved(anchored(folder or ".")) for folder in folders]

    def check(self, location: str, cell: str) -> str:
        """Return the location if it lies under one of the folders once links are followed, or else raise."""
        scheme, path, chain = _resolved(anchored(location))
        if self._allows_all:
            return location
        for root in self._roots:
            if scheme == root.scheme and chain == root.chain and path.startswith(root.path):
                return location
        raise InputError(
            f"{shortened(cell, 200)!r} lies outside the folder of its table; "
            "if it may be read, name its folder or URL with --allow-paths"
        )


def _without_chain(location: str) -> str:
    scheme, path, _ = split_url(location)
    return (scheme + path).replace(os.sep, "/")


def _without_query(location: str, path: str) -> str:
    return path.partition("?")[0] if is_web(location) else path


def _resolved(location: str) -> UrlParts:
    """Find where a location really leads. The path ends with a separator, so `a/` is no start of `ab/`."""
    scheme, path, chain = split_url(location)
    if not scheme or (scheme == "file://" and not chain):
        real_path = os.path.realpath(path.replace("\0", ""))
        return UrlParts("", os.path.join(real_path, ""), "")
    if is_web(location):
        host, _, rest = path.partition("?")[0].partition("/")
        # A server may decode the path before it follows it.
        decoded = unquote(rest).replace("\\", "/")
        path = host + "/" + posixpath.normpath("/" + decoded).strip("/")
    path = posixpath.normpath("/" + path.lstrip("/"))
    return UrlParts(scheme, posixpath.join(path, ""), chain)
