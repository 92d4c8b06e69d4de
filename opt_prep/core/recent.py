"""The values that were used last, in bounded memory."""

import collections
import os
import threading
import weakref
from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
# What an entry costs beside its value.
_ENTRY_BYTES = 256
_all: weakref.WeakSet["Recent"] = weakref.WeakSet()


class Recent(Generic[_Value]):
    """Threads may share it. A forked process finds it empty, since another thread may have been inside."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._reset()
        _all.add(self)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._held

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Recent, (self._most_bytes,)

    def get(self, key: Hashable) -> _Value | None:
        with self._lock:
            if key not in self._held:
                return None
            self._held.move_to_end(key)
            return self._held[key][0]

    def put(self, key: Hashable, value: _Value, size: int = 0) -> _Value:
        with self._lock:
            if key not in self._held:
                self._held[key] = value, size + _ENTRY_BYTES
                self._bytes += size + _ENTRY_BYTES
            while self._bytes > self._most_bytes:
                self._bytes -= self._held.popitem(last=False)[1][1]
        return value

    def _reset(self) -> None:
        self._held: collections.OrderedDict[Hashable, tuple[_Value, int]] = collections.OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()


def _reset_all() -> None:
    for each in _all:
        each._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
