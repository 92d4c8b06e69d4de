"""A list, and a look-up of its items by id, that are too large for memory."""

import array
import pickle
import sqlite3
import threading
import weakref
from typing import Any, Generic, TypeVar

from opt_prep.storage.content import read
from opt_prep.storage.temporary import SpillFile, using_temporary_folder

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


class SpilledIds:
    """The numbers that each id has. Threads may share it."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def add(self, name: str, number: int) -> None:
        self._ask("INSERT INTO ids VALUES (?, ?)", name, number)

    def numbers(self, name: str) -> list[int]:
        """The highest first."""
        if self._database is None:
            return []
        found = self._ask("SELECT number FROM ids WHERE id = ? ORDER BY number DESC", name)
        return [number for (number,) in found]

    def _ask(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                self._database = self._database or self._connect()
                return self._database.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                with using_temporary_folder():
                    raise OSError(error) from None

    def _connect(self) -> sqlite3.Connection:
        """A database without a name is a temporary file, which is gone however the process ends."""
        database = sqlite3.connect("", check_same_thread=False)
        database.execute("PRAGMA cache_size = -32768")
        database.execute("CREATE TABLE ids (id TEXT, number INTEGER, PRIMARY KEY (id, number)) WITHOUT ROWID")
        weakref.finalize(self, database.close)
        return database
