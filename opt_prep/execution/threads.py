"""An ordered, bounded map over joblib's threads. Kernels release the GIL, so threads use every core."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from opt_prep.formats.chunks import USUAL_PACE, Pace

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# How long to wait for threads that are busy, or blocked on a pipe, once their results are not wanted.
_GRACE_SECONDS = 2.0


def available_cores() -> int:
    """The cores that this job was given: by its affinity mask, its cgroup quota and Slurm."""
    import joblib

    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    cores = joblib.cpu_count()
    return max(min(cores, int(granted)), 1) if granted.isdecimal() else cores


def pace_for(jobs: int | None) -> Pace:
    # Asking for the granted cores imports joblib, which a small machine can spare.
    few = Pace.for_threads(os.cpu_count() or 1) == USUAL_PACE
    return Pace.for_threads(jobs or (1 if few else available_cores()))


def ordered_map(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int | None
) -> Iterator[_Result]:
    """`map(work, items)` on `jobs` threads (all cores for None), never far ahead of the consumer."""
    stream = iter(items)
    head = list(itertools.islice(stream, 2))
    threads = 1 if len(head) < 2 else jobs or available_cores()
    stream = itertools.chain(_drain(head), stream)
    if threads == 1:
        yield from map(work, stream)
    else:
        yield from _Pool(work, stream, threads).results()


def _drain(items: list[_Item]) -> Iterator[_Item]:
    while items:
        yield items.pop(0)


class _Pool(Generic[_Item, _Result]):
    """joblib's own generator runs ahead of a slow consumer without bound, so its threads pull from here."""

    def __init__(self, work: Callable[[_Item], _Result], items: Iterator[_Item], threads: int) -> None:
        self._work, self._items, self._threads = work, items, threads
        self._reading, self._changed = threading.Lock(), threading.Condition()
        self._window = threading.Semaphore(4 * threads + 4)
        self._numbers = itertools.count()
        self._finished: dict[int, tuple[_Result] | BaseException] = {}
        self._stopped = False

    def results(self) -> Iterator[_Result]:
        import joblib

        workers = [joblib.delayed(self._serve)() for _ in range(self._threads)]
        pool = joblib.Parallel(self._threads, backend="threading", batch_size=1)
        supervisor = threading.Thread(target=pool, args=(workers,), daemon=True)
        supervisor.start()
        try:
            for number in itertools.count():
                with self._changed:
                    while number not in self._finished:
                        self._changed.wait()
                    outcome = self._finished.pop(number)
                if isinstance(outcome, StopIteration):
                    return
                if isinstance(outcome, BaseException):
                    raise outcome
                self._window.release()
                yield outcome[0]
        finally:
            self._stopped = True
            self._window.release(self._threads)
            supervisor.join(_GRACE_SECONDS)

    def _serve(self) -> None:
        outcome: tuple[_Result] | BaseException | None = None
        while not isinstance(outcome, BaseException) and self._window.acquire() and not self._stopped:
            try:
                with self._reading:
                    number = next(self._numbers)
                    item = next(self._items)
                outcome = (self._work(item),)
            except BaseException as error:
                outcome = error
            with self._changed:
                self._finished[number] = outcome
                self._changed.notify()
