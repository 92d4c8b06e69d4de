"""A list that is too large for memory."""

import array
import pickle
import threading
from typing import Generic, TypeVar

from opt_prep.storage.content import read
from opt_prep.storage.temporary import SpillFile

_Item = TypeVar("_Item")
_MEMORY_BYTES = 4 << 20


class SpilledList(Generic[_Item]):
    """Memory holds its first items, and eight bytes for each other. Threads may read it at once."""

    def __init__(self) -> None:
        self._first: list[_Item] = []
        self._room = _MEMORY_BYTES
        self._file, self._ends, self._lock = SpillFile(0), array.array("q", [0]), threading.Lock()

    def __len__(self) -> int:
        return len(self._first) + len(self._ends) - 1

    def __getitem__(self, number: int) -> _Item:
        if number < len(self._first):
            return self._first[number]
        number -= len(self._first)
        with self._lock:
            self._file.seek(self._ends[number])
            stored = read(self._file, self._ends[number + 1] - self._ends[number])
        return pickle.loads(stored)

    def append(self, item: _Item) -> None:
        stored = pickle.dumps(item)
        self._room -= len(stored)
        if self._room >= 0:
            self._first.append(item)
        else:
            self._ends.append(self._ends[-1] + self._file.write(stored))
