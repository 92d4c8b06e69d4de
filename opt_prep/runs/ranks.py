"""What one rank of a run does: it finds its units, selects from them, and commits their shards.

This is the one way to share out the work of `select`. A plain run is rank 0 of 1. A job array, the processes
of a large machine and the workers of Dask each run several ranks, which share nothing but the folder.
The processes are started here, and Dask's ranks in cluster.py.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from opt_prep.base.batch import Reject
from opt_prep.base.errors import MORE_MEMORY, InputError, OptPrepError
from opt_prep.base.messages import without_password
from opt_prep.base.resources import available_cores, ordered_map, python_command
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.backends import remove_open_drafts
from opt_prep.files.table import START, Chunk, Position
from opt_prep.matching.engine import Engine
from opt_prep.runs.description import Unit, unit_count
from opt_prep.runs.inventory import CommitRecord
from opt_prep.runs.job import BadRecordError, ChunkResult, Counts, Job, skip_warning
from opt_prep.runs.options import Progress, RunOptions
from opt_prep.runs.record import RecordedInput
from opt_prep.runs.shard_folder import ShardFolder, ShardWriter

_log = logging.getLogger(__name__)
# The folder lists all skipped rows, so the terminal need only show a few.
MOST_WARNINGS = 3
# A process takes a second to start, and needs units of its own.
_THREADS_A_PROCESS = 4
_BYTES_A_PROCESS = 256 << 20
# One thread can encode the rows of so many. With more, a shard holds some row groups for another to encode.
_THREADS_AN_ENCODER = 2
_HELD_GROUPS = 4


class RankReport(NamedTuple):
    """The counts of a rank's units: those that were there already, and those that it wrote."""

    resumed: Counts
    written: Counts
    # What a rank in another process has to tell the user.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class RemoteRun:
    """What another process needs to run a rank. It can be pickled, which a `Job` cannot."""

    inputs: Sequence[PairInput]
    settings: Settings
    folder: ShardFolder
    # The threads of each rank.
    jobs: int

    def job(self, engine: Engine | None = None) -> Job:
        run = self.folder.run
        return Job(self.inputs, self.settings, run.shard_size, engine, run.min_score, run.needs_passage)

    def write_rank(self, job: Job, share: Share, progress: Progress | None = None) -> RankReport:
        warnings: list[str] = []
        report = write_rank(job, self.folder, share, self.jobs, progress, warnings.append)
        return report._replace(warnings=warnings)


def write_rank(
    job: Job,
    folder: ShardFolder,
    share: Share,
    jobs: int | None,
    progress: Progress | None,
    warn: Callable[[str], object],
) -> RankReport:
    """Commits the units of this share that the folder lacks. Running a rank twice does no harm."""
    committed, lengths = folder.resume(share.owns, warn)
    resumed = sum((Counts(**record.counts) for record in committed.values()), Counts())
    written = Counts()
    pending = _PendingUnits(job, folder.run.inputs, share, committed, lengths)
    starts = {file: pending.start(file) for file in pending.files}
    # These are lazy. The loop below pulls each chunk through reading, selecting and writing.
    results = job.results(jobs, pending.chunks())
    reported = with_progress(results, progress, share.sizes, starts)
    try:
        with contextlib.closing(results):
            for done in _UnitWriter(job, folder, pending).write(reported, jobs):
                for reject in done.rejects[: max(MOST_WARNINGS - written.rejected, 0)]:
                    warn(skip_warning(job.inputs[done.unit.file], reject))
                written += done.counts
                folder.note_lengths(pending.take_new_lengths())
    except BadRecordError as error:
        if not (resumed + written).records:
            raise
        raise BadRecordError(
            str(error),
            "Finished shards are kept. With --on-error skip, the same command goes on from them; "
            "with a corrected input, it needs --overwrite.",
        ) from None
    folder.note_lengths(pending.take_new_lengths())
    return RankReport(resumed, written)


class Share:
    """One rank's units. Every rank works them out alone, from the sizes of the inputs.

    The inputs are laid end to end, and the line is cut into one equal stretch a rank. The ranks whose
    stretches touch a file take its units in turn, in proportion. So one large file is shared by all, while
    among many files a rank opens only its own. With `within`, the ranks divide only that share's units.
    """

    def __init__(
        self, rank: int, world_size: int, sizes: Sequence[int | None], within: Share | None = None
    ) -> None:
        self.rank = rank
        self.world_size = world_size
        self.sizes = sizes
        self._within = within
        known = [size for size in sizes if size is not None]
        typical = sum(known) // len(known) if known else 1
        weights = [max(typical if size is None else size, 1) for size in sizes]
        # Scaled so that every cut is a whole number, and all machines agree on it.
        self._stretch = sum(weights)
        self._edges = [edge * world_size for edge in itertools.accumulate(weights, initial=0)]
        # By file: the owners of its first units, and an iterator over those of the rest.
        self._owners: dict[int, tuple[list[int], Iterator[int]]] = {}
        self._lock = threading.Lock()

    def files(self) -> list[int]:
        """Returns the inputs in which this rank may have units."""
        return [file for file in range(len(self.sizes)) if self.touches(file)]

    def touches(self, file: int) -> bool:
        if self._within and not self._within.touches(file):
            return False
        return self._overlap(file, self.rank) > 0

    def owns(self, unit: Unit) -> bool:
        if self._within and not self._within.owns(unit):
            return False
        if self.world_size == 1:
            return True
        if not self.touches(unit.file):
            return False
        with self._lock:
            owners, next_owners = self._owners.setdefault(unit.file, ([], self._deal(unit.file)))
            while len(owners) <= unit.number:
                owners.append(next(next_owners))
            return owners[unit.number] == self.rank

    def _overlap(self, file: int, rank: int) -> int:
        start = max(self._edges[file], rank * self._stretch)
        end = min(self._edges[file + 1], (rank + 1) * self._stretch)
        return end - start

    def _deal(self, file: int) -> Iterator[int]:
        """Yields the owners of a file's units, by the method of Sainte-Laguë.

        Each unit goes to the rank that is furthest behind its proportion.
        """
        first_rank = self._edges[file] // self._stretch
        last_rank = (self._edges[file + 1] - 1) // self._stretch
        queue = sorted((1 / self._overlap(file, rank), rank, 0) for rank in range(first_rank, last_rank + 1))
        while True:
            _, rank, taken = queue[0]
            yield rank
            taken += 1
            heapq.heapreplace(queue, ((2 * taken + 1) / self._overlap(file, rank), rank, taken))


def with_progress(
    results: Iterator[ChunkResult],
    progress: Progress | None,
    sizes: Sequence[int | None],
    starts: Mapping[int, Position],
) -> Iterator[ChunkResult]:
    """Passes the results on, and reports how far each lies through the files that are read from `starts`."""
    before = {}
    total = 0
    for file, start in starts.items():
        before[file] = total - start.offset
        total += (sizes[file] or 0) - start.offset
    is_total_known = total > 0 and all(sizes[file] is not None for file in starts)
    for result in results:
        if progress:
            done = before[result.unit.file] + result.position.offset
            progress(result.counts.records, min(done / total, 1.0) if is_total_known else None)
        yield result


def check_unchanged(pair_input: PairInput, recorded: RecordedInput) -> None:
    if pair_input.fingerprint() != recorded.fingerprint:
        raise _changed_input(pair_input)


def process_count(job: Job, how: RunOptions) -> int:
    """Returns 1 for a rank of a job array, and for a run that reads a pipe or a URL, or loads a model."""
    if how.rank is not None or "models" in job.description:
        return 1
    # Asking for the granted cores imports joblib, which a small machine or a small input can spare.
    if (how.jobs or os.cpu_count() or 1) < 2 * _THREADS_A_PROCESS:
        return 1
    tables = {table for pair_input in job.inputs for table in pair_input.tables()}
    if not all(map(os.path.isfile, tables)):
        return 1
    by_size = sum(map(os.path.getsize, tables)) // _BYTES_A_PROCESS
    if by_size < 2:
        return 1
    by_cores = (how.jobs or available_cores()) // _THREADS_A_PROCESS
    return max(min(by_size, by_cores), 1)


def run_in_processes(
    job: Job, folder: ShardFolder, how: RunOptions, progress: Progress | None, count: int
) -> list[RankReport]:
    """Runs `count` ranks on this machine, since Python's lock limits one process to a few cores.

    This process is rank 0, and its progress stands for that of all. The others are plain child processes,
    which a daemonic worker of a pool may start too. Each reads its task from its standard input, and ends
    when that closes. So none outlives its parent, however that ends.
    """

    def progress_of_all(records: int, share_done: float | None) -> None:
        if progress:
            progress(records * count, share_done)

    threads = (how.jobs or available_cores()) // count
    run = RemoteRun(job.inputs, job.engine.settings, folder, threads)
    with _children(count - 1) as children:
        for rank, child in enumerate(children, 1):
            _send(child, (run, rank, count))
        share = Share(0, count, folder.input_sizes())
        first_report = write_rank(job, folder, share, threads, progress_of_all, _log.warning)
        return [first_report, *map(_report_of, children)]


def serve_rank() -> None:
    """The main function of a child. It answers on its standard output, with a report or an exception."""
    # Ctrl-C and the terminal are the parent's.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    # Whatever a library prints must not get into the answer.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answer: RankReport | Exception
    try:
        run, rank, count = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        answer = run.write_rank(run.job(), Share(rank, count, run.folder.input_sizes()))
    except OptPrepError as error:
        answer = error
    except Exception as error:
        error.add_note(f"In a child process:\n{traceback.format_exc()}")
        answer = error
    with answers:
        pickle.dump(answer, answers)


def _changed_input(pair_input: PairInput) -> InputError:
    return InputError(
        f"{pair_input.location} changed during the run; run again with --overwrite once it is final"
    )


class _PendingUnits:
    """The units of a share that are not yet committed, and the lengths of the inputs read so far."""

    def __init__(
        self,
        job: Job,
        recorded_inputs: Sequence[RecordedInput],
        share: Share,
        committed: Mapping[Unit, CommitRecord],
        lengths: Mapping[int, int],
    ) -> None:
        self._job = job
        self._recorded_inputs = recorded_inputs
        self._share = share
        self._committed = committed
        self._last_committed = {unit.file: unit.number for unit in sorted(committed)}
        # The number of records of each input that has been read to its end, in this run or before.
        self._lengths = dict(lengths)
        self._new_lengths: list[tuple[int, int]] = []
        # A file of unknown length must be read to learn it, even if none of its units is pending.
        self.files = [file for file in share.files() if file not in lengths or self._pending_numbers(file)]

    def start(self, file: int) -> Position:
        """Returns the last known position before the file's first pending unit. Reading begins there."""
        position = START
        for number in range(self._last_committed.get(file, -1) + 1):
            unit = Unit(file, number)
            if self._is_pending(unit):
                break
            if unit in self._committed:
                position = Position(*self._committed[unit].start)
        return position

    def chunks(self) -> Iterator[tuple[Unit, Chunk]]:
        """Yields the chunks of the pending units, in order. Other records are passed over unparsed."""
        for unit, chunk in self._job.in_units(self._chunks_of, self.files):
            if self._is_pending(unit):
                yield unit, chunk

    def records_in(self, unit: Unit) -> int:
        """The answer is certain once `chunks` has given the unit's last chunk."""
        size = self._job.shard_size
        if unit.file not in self._lengths:
            return size
        return min(size, self._lengths[unit.file] - unit.number * size)

    def take_new_lengths(self) -> list[tuple[int, int]]:
        """Returns each input that was read to its end since the last call, with its number of records."""
        new_lengths = self._new_lengths
        self._new_lengths = []
        return new_lengths

    def _is_pending(self, unit: Unit) -> bool:
        return unit not in self._committed and self._share.owns(unit)

    def _pending_numbers(self, file: int) -> list[int]:
        count = unit_count(self._lengths[file], self._job.shard_size)
        return [number for number in range(count) if self._is_pending(Unit(file, number))]

    def _chunks_of(self, file: int) -> Iterator[Chunk]:
        """Yields an input's chunks. The last is held back until the input is checked and its length known."""
        start = self.start(file)
        end = math.inf
        if file in self._lengths:
            end = (self._pending_numbers(file)[-1] + 1) * self._job.shard_size
        held = None
        for chunk in self._job.chunks_of(file, start):
            if chunk.first >= end:
                break
            if held:
                yield held
            held = chunk
        check_unchanged(self._job.inputs[file], self._recorded_inputs[file])
        if file not in self._lengths:
            self._lengths[file] = held.first + held.count if held else start.record
            self._new_lengths.append((file, self._lengths[file]))
        if held:
            yield held


class _FullUnit(NamedTuple):
    unit: Unit
    start: Position
    counts: Counts
    rejects: list[Reject]


class _UnitWriter:
    """Turns results into committed shards. One thread streams the rows into drafts, and any commits them."""

    def __init__(self, job: Job, folder: ShardFolder, pending: _PendingUnits) -> None:
        self._job = job
        self._folder = folder
        self._pending = pending
        self._drafts: dict[Unit, ShardWriter] = {}

    def write(self, results: Iterator[ChunkResult], jobs: int | None) -> Iterator[_FullUnit]:
        """Yields the units in order, each once it is committed."""
        held_groups = _HELD_GROUPS if (jobs or os.cpu_count() or 1) > _THREADS_AN_ENCODER else 0
        # `_fill` takes the rest of a unit from the same iterator, so each `first` begins a unit.
        full_units = (self._fill(first, results, held_groups) for first in results)
        try:
            # The first commit claims the folder, so it runs alone.
            yield from map(self._commit, itertools.islice(full_units, 1))
            yield from ordered_map(self._commit, full_units, jobs, ahead=1)
        finally:
            for draft in self._drafts.values():
                draft.discard()

    def _fill(self, first: ChunkResult, later: Iterator[ChunkResult], held_groups: int) -> _FullUnit:
        """Takes a unit's results and not one more: a fault in the next unit must not cost this one."""
        unit = first.unit
        counts = Counts()
        rejects: list[Reject] = []
        self._drafts[unit] = self._folder.new_shard(held_groups)
        for result in itertools.chain([first], later):
            if result.unit != unit:
                break
            with self._job.engine.times.stage("write"), self._folder.writing():
                self._drafts[unit].write(result.rows, result.records if self._job.needs_passage else ())
            counts += result.counts
            rejects += result.rejects
            if counts.records == self._pending.records_in(unit):
                return _FullUnit(unit, first.position, counts, rejects)
        raise _changed_input(self._job.inputs[unit.file])

    def _commit(self, full: _FullUnit) -> _FullUnit:
        rejects = (_as_listed(self._job.inputs[full.unit.file], reject) for reject in full.rejects)
        with self._job.engine.times.stage("write"), self._folder.writing():
            self._folder.commit(full.unit, self._drafts[full.unit], asdict(full.counts), full.start, rejects)
        self._drafts.pop(full.unit).discard()
        return full


def _as_listed(pair_input: PairInput, reject: Reject) -> dict[str, object]:
    """Returns a line of the folder's list of skipped rows."""
    holder, record = pair_input.origin(reject.record)
    return {
        "file": without_password(holder.location),
        "row": holder.row_number(record),
        "reason": reject.cause,
    }


@contextlib.contextmanager
def _children(count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Starts children that hold none of this process's streams, and have ended after the block."""
    command = python_command(__name__, "serve_rank")
    children = []
    try:
        for _ in range(count):
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            children.append(child)
        yield children
    finally:
        for child in children:
            assert child.stdin and child.stdout
            child.stdout.close()
            with contextlib.suppress(OSError):
                child.stdin.close()
        for child in children:
            child.wait()


def _send(child: subprocess.Popen[bytes], task: tuple[RemoteRun, int, int]) -> None:
    assert child.stdin
    # A child that has died is noticed when its report is missing.
    with contextlib.suppress(OSError):
        pickle.dump(task, child.stdin)
        child.stdin.flush()


def _report_of(child: subprocess.Popen[bytes]) -> RankReport:
    assert child.stdout
    try:
        answer: RankReport | Exception = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise OptPrepError(
            f"one of the run's processes ended with status {child.wait()}. If memory ran out, {MORE_MEMORY}. "
            "Finished shards are kept: run the same command again to do the rest."
        ) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    remove_open_drafts()
    os._exit(1)
