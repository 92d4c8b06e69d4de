"""The one queue of threads: an ordered, bounded map. Kernels release the GIL, so threads use every core."""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NoReturn, TypeVar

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
