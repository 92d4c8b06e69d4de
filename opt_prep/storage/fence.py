"""Where the files may lie that a table names. The table may come from someone else."""

import os
import posixpath
from collections.abc import Sequence
from urllib.parse import unquote

from opt_prep.core.errors import InputError
from opt_prep.core.wording import shortened
from opt_prep.storage import locations

ANYWHERE = "*"


class Fence:
    def __init__(self, folders: Sequence[str]) -> None:
        self._is_open, self._roots = (
            ANYWHERE in folders,
            [_resolved(locations.anchored(each or ".")) for each in folders],
        )

    def check(self, location: str, cell: str) -> str:
        """Returns the location, if it lies under one of the folders once links are followed."""
        scheme, path, chain = _resolved(locations.anchored(location))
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
    scheme, path, chain = locations.split_url(location)
    if not scheme or (scheme == "file://" and not chain):
        return "", os.path.join(os.path.realpath(path.replace("\0", "")), ""), ""
    if locations.is_web(location):
        host, _, rest = path.partition("?")[0].partition("/")
        # A server may decode the path before it follows it.
        path = host + "/" + posixpath.normpath("/" + unquote(rest).replace("\\", "/")).strip("/")
    return scheme, posixpath.join(posixpath.normpath("/" + path.lstrip("/")), ""), chain
