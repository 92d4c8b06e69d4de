"""The document files that were used last, which many pairs may name."""

import threading
from collections.abc import Callable

from opt_prep.core.errors import InputError
from opt_prep.core.recent import Recent
from opt_prep.documents.document import Document

CACHE_BYTES = 64 << 20


class RecentFiles:
    """Holds up to `CACHE_BYTES`. Of the threads that want one file, one reads it."""

    def __init__(self, read: Callable[[str], Document]) -> None:
        self._read, self._changed = read, threading.Condition()
        # A document, or why there is none: a file that takes minutes to fail must not do so for every pair.
        self.held = Recent[Document | str](CACHE_BYTES)
        self.being_read: set[str] = set()

    def get(self, name: str) -> Document:
        with self._changed:
            self._changed.wait_for(lambda: name not in self.being_read)
            if (found := self.held.get(name)) is None:
                self.being_read.add(name)
        if isinstance(found := found or self._read_and_keep(name), str):
            raise InputError(found)
        return found

    def _read_and_keep(self, name: str) -> Document | str:
        found: Document | str | None = None
        try:
            found = self._read(name)
        except InputError as error:
            found = str(error)
        finally:
            with self._changed:
                self.being_read.discard(name)
                self._changed.notify_all()
                if found is not None:
                    self.held.put(name, found, len(found if isinstance(found, str) else found.text))
        return found
