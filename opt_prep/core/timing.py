"""Processor time by stage, summed over threads."""

import contextlib
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


class StageTimes:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.thread_time()
        try:
            yield
        finally:
            with self._lock:
                self.seconds[name] += time.thread_time() - start

    def of_each(self, name: str, items: Iterator[_Item]) -> Iterator[_Item]:
        """The same items. The time that making them takes counts as a stage."""
        while True:
            with self.stage(name):
                found = list(itertools.islice(items, 1))
            if not found:
                return
            yield found.pop()
