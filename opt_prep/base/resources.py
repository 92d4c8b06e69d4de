"""The machine's memory, threads, processes and time."""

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

# How much memory this process can have.

_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def memory_limit() -> float:
    """In bytes: the machine's memory, or less in a container or a batch job. Infinite where it is unknown."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _limit_files() -> list[Path]:
    """Those of this process's control group and of the groups above it, in both versions of the interface."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    groups = [Path(line.rpartition(":")[2].lstrip("/")) for line in lines if "::" in line or "memory" in line]
    folders = [folder for group in groups for folder in (group, *group.parents)]
    return [
        path
        for folder in folders
        for path in (_CGROUPS / folder / "memory.max", _CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    ]


# The values that were used last, in bounded memory.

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


# The one queue of threads: an ordered, bounded map. Kernels release the GIL, so threads use every core.

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# How many items of one part are read before its turn.
_READ_AHEAD = 8
# By process, since a forked one may inherit a lock that is held.
_turns: dict[int, threading.Lock] = {}


def available_cores() -> int:
    """The cores that this job was given: by its affinity mask, its cgroup quota and Slurm."""
    import joblib

    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    cores = joblib.cpu_count()
    return max(min(cores, int(granted)), 1) if granted.isdecimal() else cores


def reading_turn(are_small_and_local: bool) -> contextlib.AbstractContextManager[object]:
    """Threads that read such files at once only pass the GIL back and forth."""
    return (
        _turns.setdefault(os.getpid(), threading.Lock()) if are_small_and_local else contextlib.nullcontext()
    )


def ordered_map(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int | None, *, ahead: int = 4
) -> Generator[_Result, None, None]:
    """`map(work, items)` on `jobs` threads (all cores for None), with at most `ahead` items for each.

    The caller's thread reads the items. An error, of either kind, comes after all the results before it.
    """
    steps = _steps(work, items)
    head = [] if jobs == 1 else list(itertools.islice(steps, 2))
    threads = 1 if len(head) < 2 else jobs or available_cores()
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


def chained(parts: Iterable[Iterator[_Item]], readers: int) -> Iterator[_Item]:
    """The parts' items in order, errors included, while so many threads read the starts of the next parts."""

    def begin(part: Iterator[_Item]) -> Iterator[_Item]:
        read = list(itertools.islice(_steps(lambda item: item, part), _READ_AHEAD))
        return itertools.chain((step() for step in read), part)

    for part in parts if readers == 1 else ordered_map(begin, parts, readers, ahead=1):
        yield from part


def _steps(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[Callable[[], _Result]]:
    """A failure to read the next item becomes the last step."""
    try:
        for item in items:
            yield functools.partial(work, item)
    except Exception as error:
        yield functools.partial(_raise, error)


def _raise(error: Exception) -> NoReturn:
    raise error


# Processor time by stage, summed over threads.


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


# How to start another Python that imports what this one does.


def python_command(module: str, function: str) -> list[str]:
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}()"
    return [sys.executable, "-c", start, *map(os.path.abspath, sys.path)]
