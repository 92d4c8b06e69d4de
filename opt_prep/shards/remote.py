"""A shard folder on any store that fsspec knows."""

import contextlib
import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.extras import require
from opt_prep.shards.layout import DRAFTS
from opt_prep.shards.store import Draft, Store

# These have no rename and need none: an object appears only once its upload is complete.
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az"}


class RemoteStore(Store):
    """Drafts are written to the temporary folder and then uploaded."""

    def __init__(self, location: str) -> None:
        require("s3", "fsspec", *(["s3fs"] if location.startswith(("s3:", "s3a:")) else []))
        import fsspec

        self.location = location
        try:
            self._files, root = fsspec.url_to_fs(location)
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot open {location}: {error}") from None
        self._root = root.rstrip("/")
        protocols = self._files.protocol
        self._has_objects = bool(
            _OBJECT_STORES & {*([protocols] if isinstance(protocols, str) else protocols)}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Each process connects with its own credentials.
        return RemoteStore, (self.location,)

    def entries(self, folder: str = "") -> dict[str, int]:
        path = self._path(folder)
        with contextlib.suppress(FileNotFoundError), self._reaching():
            listing = {each["name"].rstrip("/"): each for each in self._files.ls(path, detail=True)}
            itself = listing.pop(path, None)
            if itself and itself["type"] == "file" and itself["size"]:
                raise NotADirectoryError(self.locate(folder))
            return {
                posixpath.join(folder, posixpath.basename(name)): each.get("size") or 0
                for name, each in listing.items()
            }
        return {}

    def read(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), self._reaching():
            return self._files.cat_file(self._path(name))
        return None

    def read_many(self, names: Sequence[str]) -> list[bytes | None]:
        from concurrent.futures import ThreadPoolExecutor

        # Only fsspec's asynchronous stores may be shared by threads.
        with ThreadPoolExecutor(16 if self._files.async_impl else 1) as pool:
            return list(pool.map(self.read, names))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        with self._reaching(), self._files.open(self._path(name), "rb") as stream:
            yield stream

    def draft(self) -> Draft:
        return Draft(Path(tempfile.gettempdir(), f"opt-prep-{os.urandom(8).hex()}"))

    def publish(self, draft: Draft, name: str) -> None:
        draft.seal()
        with self._reaching():
            if self._has_objects:
                self._files.put_file(str(draft.path), self._path(name))
                return
            uploaded, target = self._path(f"{DRAFTS}/{draft.path.name}"), self._path(name)
            for path in (uploaded, target):
                self._files.makedirs(posixpath.dirname(path), exist_ok=True)
            self._files.put_file(str(draft.path), uploaded)
            self._files.mv(uploaded, target)

    def create(self, name: str, content: bytes) -> None:
        if self._has_objects:
            # A lost race and a server without conditional writes both end in the check below.
            with contextlib.suppress(OSError, OptPrepError), self._reaching():
                self._files.pipe_file(self._path(name), content, mode="create")
        if self.read(name) is None:
            self.put(name, content)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError), self._reaching():
                self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        """Other processes write here too, so no listing is reused. Each store has its own exceptions."""
        self._files.invalidate_cache()
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, OptPrepError):
            raise
        except Exception as error:
            raise OptPrepError(f"cannot use {self.location}: {str(error) or type(error).__name__}") from error
