"""What every kind of storage offers."""

import contextlib
from abc import ABC, abstractmethod
from typing import BinaryIO, NamedTuple

from opt_prep.storage.drafts import Draft


class Entry(NamedTuple):
    """What a store says about a path. `version` changes when a file is written."""

    is_folder: bool
    size: int | None
    version: str


class Backend(ABC):
    """The calls that differ between a local disk and a store behind fsspec.

    They take whole paths or URLs, and raise `FileNotFoundError` for what is not there. `staging` is a folder
    on the same store, where a file can wait until it is whole.
    """

    # How many threads it pays to read small files with.
    readers = 1

    @abstractmethod
    def open(self, location: str) -> BinaryIO: ...

    def read(self, location: str) -> bytes:
        with self.open(location) as stream:
            return stream.read()

    def read_range(self, location: str, start: int, end: int) -> bytes:
        with self.open(location) as stream:
            stream.seek(start)
            return stream.read(end - start)

    @abstractmethod
    def look_up(self, location: str) -> Entry: ...

    @abstractmethod
    def children(self, folder: str) -> dict[str, Entry]:
        """A folder's entries by name. Raises `NotADirectoryError` for a file."""

    def names_in(self, folder: str) -> list[str]:
        return list(self.children(folder))

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def remove(self, location: str) -> None: ...

    @abstractmethod
    def draft(self, staging: str) -> Draft: ...

    @abstractmethod
    def publish(self, draft: Draft, location: str, staging: str) -> None:
        """Put the draft in place of whatever is there, in one step."""

    @abstractmethod
    def create(self, draft: Draft, location: str, staging: str) -> None:
        """As `publish`, unless the file exists. Of several processes that try at once, one wins."""

    def sync(self, folder: str) -> None:  # noqa: B027
        """Make what was published in this folder survive a power cut."""

    def failures(self, location: str) -> contextlib.AbstractContextManager[None]:
        """Inside this block, the backend's own kinds of exceptions become ours."""
        return contextlib.nullcontext()
