"""Any store that fsspec knows. No other module imports fsspec, and this one only when it is used."""

import contextlib
import functools
import os
import posixpath
import re
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from opt_prep.base.errors import OptPrepError, UsageError, require
from opt_prep.files import locations
from opt_prep.files.backends import Backend, Draft, Entry, using_temporary_folder

_BLOCK_BYTES = 8 << 20
# What stores call a file's version, best first.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "Last-Modified", "created")
# These have no rename and need none: an object appears only once its upload is complete.
_OBJECT_STORES = ("s3:", "s3a:", "gs:", "gcs:", "abfs:", "abfss:", "az:")


class RemoteBackend(Backend):
    """A store behind fsspec. Its drafts wait in the temporary folder.

    It holds no connection, so each process uses its own credentials.
    """

    def __init__(self, location: str) -> None:
        require("s3", "fsspec", *(["s3fs"] if location.startswith(("s3:", "s3a:")) else []))
        self._has_objects = location.startswith(_OBJECT_STORES)
        # Only fsspec's asynchronous stores may be shared by threads.
        self.readers = 16 if self._has_objects else 1

    def open(self, location: str) -> BinaryIO:
        store, path = _resolve(location)
        stream = store.open(path, "rb", block_size=_BLOCK_BYTES)
        # An archive closes its members when it is collected.
        with contextlib.suppress(AttributeError):
            stream.opt_prep_store = store
        return stream

    def read(self, location: str) -> bytes:
        store, path = _resolve(location)
        return store.cat_file(path)

    def read_range(self, location: str, start: int, end: int) -> bytes:
        """An open stream would read megabytes ahead."""
        store, path = _resolve(location)
        return store.cat_file(path, start=start, end=end)

    def look_up(self, location: str) -> Entry:
        store, path = _resolve(location)
        return _entry(store.info(path))

    def children(self, folder: str) -> dict[str, Entry]:
        store, path = _resolve(folder)
        listing = {info["name"].strip("/"): _entry(info) for info in store.ls(path, detail=True)}
        # Some tools mark a folder with an empty object of its name.
        itself = listing.pop(path.strip("/"), None)
        if itself and not itself.is_folder and itself.size:
            raise NotADirectoryError(folder)
        return {posixpath.basename(name): entry for name, entry in listing.items()}

    def glob(self, pattern: str) -> list[str]:
        """A store's paths lack the URL's host and chain, so matches are joined to the pattern's own start."""
        scheme, path, chain = locations.split_url(pattern)
        before_wildcards = re.split(r"[*?[]", path)[0]
        folder = scheme + before_wildcards.rpartition("/")[0] + chain
        store, root = _resolve(folder)
        _, pattern_path = _resolve(pattern)
        root_length = len(root.strip("/"))
        names = [match.strip("/")[root_length:].strip("/") for match in store.glob(pattern_path)]
        return [locations.join(folder, name) for name in names]

    def remove(self, location: str) -> None:
        store, path = _resolve(location)
        store.rm_file(path)

    def draft(self, staging: str) -> Draft:
        with using_temporary_folder():
            return Draft(Path(tempfile.gettempdir()))

    def publish(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        store, target = _resolve(location)
        if self._has_objects:
            store.put_file(str(draft.path), target)
            return
        _, uploaded = _resolve(locations.join(staging, draft.path.name))
        for path in (uploaded, target):
            store.makedirs(posixpath.dirname(path), exist_ok=True)
        store.put_file(str(draft.path), uploaded)
        store.mv(uploaded, target)

    def create(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        if self._has_objects:
            store, path = _resolve(location)
            # A lost race and a server without conditional writes both end in the check below.
            with contextlib.suppress(Exception):
                store.pipe_file(path, draft.path.read_bytes(), mode="create")
        try:
            self.read(location)
        except FileNotFoundError:
            self.publish(draft, location, staging)

    @contextlib.contextmanager
    def failures(self, location: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, OptPrepError):
            raise
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot open {location}: {error}") from None
        except Exception as error:
            raise OptPrepError(f"cannot use {location}: {str(error) or type(error).__name__}") from error


def _resolve(location: str) -> tuple[Any, str]:
    """Return the fsspec file system of a location, and its path there."""
    import fsspec

    scheme, member, chain = locations.split_url(location)
    if scheme in ("zip://", "tar://") and chain:
        outer, outer_path = _resolve(chain[2:])
        version = _entry(outer.info(outer_path)), os.getpid(), threading.get_ident()
        return _open_archive(scheme + chain, version), member.strip("/")
    store, path = fsspec.core.url_to_fs(location)
    # Stores outlive a run and other processes write to them, so a remembered listing would hide a change.
    store.invalidate_cache()
    return store, path


@functools.lru_cache(maxsize=32)
def _open_archive(root: str, version: object) -> Any:
    """Open a zip or tar file. The cache lets each thread list its members once, and not for each document."""
    import fsspec

    return fsspec.core.url_to_fs(root, skip_instance_cache=True)[0]


def _entry(info: dict[str, Any]) -> Entry:
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    return Entry(info["type"] == "directory", info.get("size"), version)
