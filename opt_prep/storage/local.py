"""A local or shared file system, where a rename is atomic."""

import contextlib
import glob
import os
import stat
from pathlib import Path
from typing import BinaryIO

from opt_prep.storage.backend import Backend, Entry
from opt_prep.storage.drafts import Draft


class LocalBackend(Backend):
    def open(self, location: str) -> BinaryIO:
        return open(location, "rb")

    def look_up(self, location: str) -> Entry:
        return _entry(os.stat(location))

    def children(self, folder: str) -> dict[str, Entry]:
        found = {}
        with os.scandir(folder) as listing:
            for each in listing:
                try:
                    found[each.name] = _entry(each.stat())
                except OSError:
                    # A broken link stays listed, and reading it says so. A file that has just gone does not.
                    if os.path.lexists(each):
                        found[each.name] = Entry(False, None, "")
        return found

    def names_in(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def remove(self, location: str) -> None:
        os.unlink(location)

    def draft(self, staging: str) -> Draft:
        os.makedirs(staging, exist_ok=True)
        return Draft(Path(staging))

    def publish(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        draft.path.replace(location)

    def create(self, draft: Draft, location: str, staging: str) -> None:
        draft.seal()
        Path(location).parent.mkdir(exist_ok=True)
        try:
            os.link(draft.path, location)
        except OSError:
            # Either another process won, or this file system has no hard links.
            if not os.path.exists(location):
                self.publish(draft, location, staging)

    def sync(self, folder: str) -> None:
        # Not every system lets a folder be opened.
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _entry(status: os.stat_result) -> Entry:
    return Entry(stat.S_ISDIR(status.st_mode), status.st_size, str(status.st_mtime_ns))
