"""Reading on several threads, for a machine that selects faster than one thread reads."""

import collections
import contextlib
import io
import itertools
import os
import queue
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")
# How many items of one part may wait.
_WAITING = 8


def chained(parts: Iterable[Iterator[_Item]], readers: int) -> Iterator[_Item]:
    """The parts' items in order, errors included, while so many parts are read at once."""
    if readers == 1:
        for part in parts:
            yield from part
        return
    upcoming = map(_Reader, parts)
    running = collections.deque(itertools.islice(upcoming, readers))
    try:
        while running:
            yield from running[0].items()
            running.popleft()
            running.extend(itertools.islice(upcoming, 1))
    finally:
        for reader in running:
            reader.stop()


class _Reader(Generic[_Item]):
    def __init__(self, part: Iterator[_Item]) -> None:
        self._read: queue.SimpleQueue[tuple[_Item] | BaseException] = queue.SimpleQueue()
        self._room, self._stopped = threading.Semaphore(_WAITING), False
        # A daemon, since it may be waiting on a pipe when the process wants to end.
        threading.Thread(target=self._serve, args=(part,), daemon=True).start()

    def items(self) -> Iterator[_Item]:
        while isinstance(outcome := self._read.get(), tuple):
            self._room.release()
            yield outcome[0]
        if not isinstance(outcome, StopIteration):
            raise outcome

    def stop(self) -> None:
        self._stopped = True
        self._room.release()

    def _serve(self, part: Iterator[_Item]) -> None:
        try:
            while self._room.acquire() and not self._stopped:
                self._read.put((next(part),))
        except BaseException as error:
            self._read.put(error)


@contextlib.contextmanager
def in_slices(stream: Any, readers: int) -> Iterator[Any]:
    """The same stream. If it is a plain local file, several threads fill a slice each of every read."""
    if readers > 1 and isinstance(stream, io.BufferedReader) and stream.seekable() and hasattr(os, "preadv"):
        with ThreadPoolExecutor(readers) as pool:
            yield _SlicedReads(stream, pool, readers)
    else:
        yield stream


class _SlicedReads:
    def __init__(self, file: io.BufferedReader, pool: ThreadPoolExecutor, slices: int) -> None:
        self._descriptor, self._position, self._pool, self._slices = file.fileno(), file.tell(), pool, slices

    def readinto(self, buffer: memoryview) -> int:
        size = len(buffer) // self._slices + 1

        def read(start: int) -> int:
            return os.preadv(self._descriptor, [buffer[start : start + size]], self._position + start)

        filled = 0
        for count in list(self._pool.map(read, range(0, len(buffer), size))):
            filled += count
            if count < size:
                break
        self._position += filled
        return filled
