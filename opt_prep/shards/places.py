"""The local paths in `run.json`. A folder of shards gets handed on, so it holds none in full.

It holds the way from the folder to each. The user's cache has the paths, for a folder that moves.
"""

import json
import os
from collections.abc import Callable
from typing import Any

from opt_prep.storage import cache, locations


def hide_paths(values: dict[str, Any], folder: str) -> None:
    known: dict[str, str] = {}
    real = None if locations.is_remote(folder) else os.path.realpath(folder)

    def hidden(path: str) -> str:
        if not os.path.isabs(path):
            return path
        way = f"unknown-{len(known)}/{os.path.basename(path)}"
        # A way through the root would spell out the whole path.
        if real and _top(real) == _top(path):
            way = os.path.relpath(path, real)
        known[way] = path
        return way

    _change_paths(values, hidden)
    if known:
        cache.store("places", values["token"], json.dumps(known).encode())


def restore_paths(values: dict[str, Any], folder: str) -> None:
    """Earlier releases stored whole paths, which stay as they are."""
    known = json.loads(cache.load("places", values.get("token")) or b"{}")

    real = os.path.realpath(folder)

    def restored(way: str) -> str:
        if not is_moved and os.path.exists(known.get(way, "")):
            return known[way]
        return way if locations.is_remote(way) else os.path.normpath(os.path.join(real, way))

    # A folder that was copied together with its inputs finds the copies.
    is_moved = all(os.path.exists(os.path.join(folder, way)) for way in known)
    _change_paths(values, restored)


def _top(path: str) -> list[str]:
    return path.split(os.sep)[:2]


def _change_paths(values: dict[str, Any], change: Callable[[str], str]) -> None:
    def changed(location: str) -> str:
        scheme, member, chain = locations.split_url(location)
        return f"{scheme}{member}::{changed(chain[2:])}" if chain else change(location)

    origin = values.get("origin") or {}
    for paths in (
        values.get("tables"),
        values.get("document_folders"),
        origin.get("inputs"),
        *origin.get("paths", {}).values(),
    ):
        (paths or [])[:] = map(changed, paths or [])
    if origin.get("mined_in"):
        origin["mined_in"] = change(origin["mined_in"])
