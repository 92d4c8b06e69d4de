"""A folder that is written to. Wherever it lies, a file appears under its name whole or not at all."""

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from opt_prep.core.threads import ordered_map
from opt_prep.storage import locations
from opt_prep.storage.drafts import Draft
from opt_prep.storage.files import STATE_FOLDER, backend_of, walk

DRAFTS = f"{STATE_FOLDER}/drafts"


class FolderStore:
    """A path, or the URL of any store that fsspec knows. It can be pickled.

    Names are relative to the folder, with forward slashes.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location).removeprefix("file://")
        self._backend = backend_of(self.location)
        self._root = locations.anchored(self.location or ".")
        self._staging = self._path(DRAFTS)

    def locate(self, name: str) -> str:
        """The path or URL of a file, spelled as the user spelled the folder's."""
        scheme, path, chain = locations.split_url(self.location)
        return f"{scheme}{path.rstrip('/')}/{name}{chain}"

    def entries(self, folder: str = "") -> dict[str, int]:
        """The names directly inside a folder, with their sizes. Empty when it does not exist."""
        with contextlib.suppress(FileNotFoundError), self._failures():
            found = self._backend.children(self._path(folder))
            return {posixpath.join(folder, name): entry.size or 0 for name, entry in found.items()}
        return {}

    def all_files(self, folder: str) -> list[str]:
        """At any depth, by their names relative to that folder."""
        return [name for name, _ in walk(self._path(folder))] if self.exists(folder) else []

    def read(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._failures():
            return self._backend.read(self._path(name))
        return None

    def read_range(self, name: str, start: int, end: int) -> bytes:
        with self._failures():
            return self._backend.read_range(self._path(name), start, end) if end > start else b""

    def exists(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._failures():
            return bool(self._backend.look_up(self._path(name)))
        return False

    def read_many(self, names: Sequence[str]) -> list[bytes | None]:
        return list(ordered_map(self.read, names, self._backend.readers))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        with self._failures(), self._backend.open(self._path(name)) as stream:
            yield stream

    def sha256(self, name: str) -> str | None:
        with contextlib.suppress(FileNotFoundError), self.open(name) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        return None

    def draft(self) -> Draft:
        return self._backend.draft(self._staging)

    def publish(self, draft: Draft, name: str) -> None:
        """Put the draft in place of whatever has that name, so that it survives a power cut."""
        with self._failures():
            self._backend.publish(draft, self._path(name), self._staging)
            self._backend.sync(self._path(posixpath.dirname(name)))

    def put(self, name: str, content: bytes) -> None:
        """Write a small file whose loss in a power cut would cost only work."""
        with self.draft() as draft:
            draft.write(content)
            with self._failures():
                self._backend.publish(draft, self._path(name), self._staging)

    def create(self, name: str, content: bytes) -> None:
        """Write a file unless it exists. Of several processes that try at once, one wins."""
        with self.draft() as draft:
            draft.write(content)
            with self._failures():
                self._backend.create(draft, self._path(name), self._staging)
                self._backend.sync(self._path(posixpath.dirname(name)))

    def remove(self, names: Iterable[str]) -> None:
        """Names that are already gone are no error."""
        for name in names:
            with contextlib.suppress(FileNotFoundError), self._failures():
                self._backend.remove(self._path(name))

    def prepare(self) -> None:
        """Leave a trace by which a process on another machine can tell that it sees the same folder."""
        self.draft().discard()

    def is_prepared(self) -> bool:
        return locations.is_remote(self._root) or os.path.isdir(self._staging)

    def _path(self, name: str) -> str:
        return locations.join(self._root, name) if name else self._root

    def _failures(self) -> contextlib.AbstractContextManager[None]:
        return self._backend.failures(self.location)
