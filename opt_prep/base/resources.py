"""What the machine gives a run, and how to use it: memory, cores, threads and processor time."""

import collections
import contextlib
import functools
import itertools
import math
import os
import sys
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Value = TypeVar("_Value")

_CGROUPS = Path("/sys/fs/cgroup")
# What an entry of `Recent` costs beside its value.
_ENTRY_BYTES = 256

_recent_caches: weakref.WeakSet["Recent"] = weakref.WeakSet()
# One for each process, since a forked one may inherit a lock that is held.
_reading_locks: dict[int, threading.Lock] = {}


@functools.cache
def memory_limit() -> float:
    """Return the bytes that the machine, container or batch job allows. Infinite where that is unknown."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _limit_files() -> list[Path]:
    """List the files that may limit this process's control group or one above it, in cgroups 2 and 1."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for line in lines:
        if "::" in line or "memory" in line:
            group = Path(line.rpartition(":")[2].lstrip("/"))
            for folder in (group, *group.parents):
                files.append(_CGROUPS / folder / "memory.max")
                files.append(_CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    return files


class Recent(Generic[_Value]):
    """A cache of the values that were used last, in bounded memory.

    Threads may share it. A forked process finds it empty, since another thread may have been inside.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._reset()
        _recent_caches.add(self)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._held

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Recent, (self._most_bytes,)

    def get(self, key: Hashable) -> _Value | None:
        with self._lock:
            if key not in self._held:
                return None
            self._held.move_to_end(key)
            value, _ = self._held[key]
            return value

    def put(self, key: Hashable, value: _Value, size: int = 0) -> _Value:
        with self._lock:
            if key not in self._held:
                self._held[key] = value, size + _ENTRY_BYTES
                self._bytes += size + _ENTRY_BYTES
            while self._bytes > self._most_bytes:
                _, (_, oldest_size) = self._held.popitem(last=False)
                self._bytes -= oldest_size
        return value

    def _reset(self) -> None:
        self._held: collections.OrderedDict[Hashable, tuple[_Value, int]] = collections.OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()


def _reset_all() -> None:
    for recent in _recent_caches:
        recent._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)


def available_cores() -> int:
    """The cores that this job was given: by its affinity mask, its cgroup quota and Slurm."""
    import joblib

    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    cores = joblib.cpu_count()
    return max(min(cores, int(granted)), 1) if granted.isdecimal() else cores


def reading_turn(are_small_and_local: bool) -> contextlib.AbstractContextManager[object]:
    """Let one thread at a time read small local files. Several would only pass the GIL back and forth."""
    if are_small_and_local:
        return _reading_locks.setdefault(os.getpid(), threading.Lock())
    return contextlib.nullcontext()


def in_groups(
    sized: Iterable[tuple[_Item, int]], room: int, most: int | None = None
) -> Iterator[list[_Item]]:
    """Group items, which come with their sizes, in order. A group ends once it fills the `room`."""
    group: list[_Item] = []
    used = 0
    for item, size in sized:
        group.append(item)
        used += size
        if used >= room or len(group) == most:
            yield group
            group = []
            used = 0
    if group:
        yield group


def ordered_map(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int | None, *, ahead: float = 4
) -> Generator[_Result, None, None]:
    """`map(work, items)` on `jobs` threads (all cores for None), with at most `ahead` items for each.

    Kernels release the GIL, so threads use every core. The caller's thread reads the items. An error, in
    reading an item or in working on it, is raised after all the results before it.
    """
    steps = _steps(work, items)
    # A single item is not worth a pool.
    head = [] if jobs == 1 else list(itertools.islice(steps, 2))
    threads = 1 if len(head) < 2 else jobs or available_cores()
    # Popping them lets each be freed once it is done.
    steps = itertools.chain((head.pop(0) for _ in range(len(head))), steps)
    if threads == 1:
        yield from (step() for step in steps)
        return
    pool = ThreadPoolExecutor(threads)
    begun: collections.deque[Future[_Result]] = collections.deque()
    try:
        for step in steps:
            begun.append(pool.submit(step))
            while begun and (len(begun) > ahead * threads or begun[0].done()):
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _steps(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[Callable[[], _Result]]:
    """Yield a call of `work` for each item. A failure to read the next item becomes the last call."""
    try:
        for item in items:
            yield functools.partial(work, item)
    except Exception as error:
        yield functools.partial(_raise, error)


def _raise(error: Exception) -> NoReturn:
    raise error


class StageTimes:
    """Processor time by stage, summed over threads."""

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
        """Yield the same items, and count the time that making them takes as a stage."""
        while True:
            with self.stage(name):
                upcoming = list(itertools.islice(items, 1))
            if not upcoming:
                return
            yield upcoming.pop()


def python_command(module: str, function: str) -> list[str]:
    """Return a command that calls the function in another Python, which imports what this one does."""
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}()"
    return [sys.executable, "-c", start, *map(os.path.abspath, sys.path)]
