"""Results to committed shards. Each unit has one writing thread, and several units are written at once."""

import collections
import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import NamedTuple

from opt_prep.core.batch import Reject
from opt_prep.execution.backlog import changed_input
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import ChunkResult, Job
from opt_prep.execution.threads import available_cores
from opt_prep.shards.folder import ShardFolder
from opt_prep.shards.layout import Unit

# How many bytes of rows may wait for each thread, and what even the smallest result counts as.
_WAITING_BYTES, _LEAST_BYTES = 16 << 20, 1 << 20


class Committed(NamedTuple):
    unit: Unit
    counts: Counts
    rejects: list[Reject]


# One unit's results, up to None or the error that ended the run.
_Inbox = queue.SimpleQueue[ChunkResult | Exception | None]
# Takes a unit and its results.
Write = Callable[[Unit, Iterator[ChunkResult]], Committed]


def write_unit(
    job: Job,
    folder: ShardFolder,
    unit: Unit,
    results: Iterator[ChunkResult],
    records_in: Callable[[Unit], int],
) -> Committed:
    """Take a unit's results, and not one more: a fault in the next unit must not cost this one."""
    counts, shard, first = Counts(), folder.new_shard(), None
    rejects: list[Reject] = []
    try:
        for result in results:
            first = first or result
            if result.unit != first.unit:
                break
            with job.engine.times.stage("write"), folder.writing():
                shard.write(result.rows)
            counts += result.counts
            rejects += result.rejects
            if counts.records >= records_in(unit):
                break
        pair_input = job.inputs[first.unit.file if first else 0]
        if first is None or counts.records != records_in(unit):
            raise changed_input(pair_input)
        listed = (
            {"file": pair_input.location, "row": pair_input.row_number(each.record), "reason": each.cause}
            for each in rejects
        )
        with job.engine.times.stage("write"), folder.writing():
            folder.commit(unit, shard, asdict(counts), first.position, listed)
    finally:
        shard.discard()
    return Committed(unit, counts, rejects)


def write_units(write: Write, results: Iterator[ChunkResult], jobs: int | None) -> Iterator[Committed]:
    """Yields the units in order, each once it is committed."""
    for number, first in enumerate(results):
        rest = itertools.chain([first], results)
        # The first unit claims the folder, and a run with no other needs no threads.
        if number == 1 and (threads := jobs or available_cores()) > 1:
            yield from _Writers(write, threads).run(rest)
        else:
            yield write(first.unit, rest)


class _Writers:
    def __init__(self, write: Write, threads: int) -> None:
        self._write, self._pool = write, ThreadPoolExecutor(threads)
        self._room, self._failed, self._changed = threads * _WAITING_BYTES, False, threading.Condition()
        self._unit: Unit | None = None
        self._inbox: _Inbox = queue.SimpleQueue()
        self._begun: collections.deque[Future[Committed]] = collections.deque()

    def run(self, results: Iterator[ChunkResult]) -> Iterator[Committed]:
        error = None
        try:
            while not self._failed:
                try:
                    self._hand_over(next(results))
                except StopIteration:
                    break
                except Exception as caught:
                    error = caught
                    break
                while self._begun and self._begun[0].done():
                    yield self._begun.popleft().result()
            # The units before a fault are still committed.
            self._inbox.put(error)
            while self._begun:
                yield self._begun.popleft().result()
            if error:
                raise error
        finally:
            self._inbox.put(None)
            self._pool.shutdown(cancel_futures=True)

    def _hand_over(self, result: ChunkResult) -> None:
        if result.unit != self._unit:
            self._inbox.put(None)
            self._unit, self._inbox = result.unit, queue.SimpleQueue()
            self._begun.append(self._pool.submit(self._serve, result.unit, self._inbox))
        with self._changed:
            self._room -= _size(result)
            self._inbox.put(result)
            self._changed.wait_for(lambda: self._room > 0 or self._failed)

    def _serve(self, unit: Unit, inbox: _Inbox) -> Committed:
        try:
            return self._write(unit, self._taken(inbox))
        except BaseException:
            with self._changed:
                self._failed = True
                self._changed.notify()
            raise

    def _taken(self, inbox: _Inbox) -> Iterator[ChunkResult]:
        while (item := inbox.get()) is not None:
            if isinstance(item, Exception):
                raise item
            with self._changed:
                self._room += _size(item)
                self._changed.notify()
            yield item


def _size(result: ChunkResult) -> int:
    return max(sum(rows.get_total_buffer_size() for rows in result.rows), _LEAST_BYTES)
