"""The units that this process has left to do. What a unit holds follows from the input and `shard_size`."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from opt_prep.base.batch import Reject
from opt_prep.base.errors import InputError
from opt_prep.base.messages import without_password
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import ordered_map
from opt_prep.corpus.extraction.kinds import extractor_version
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.table import START, Chunk, Pace, Position
from opt_prep.runs.description import Origin, RecordedInput, RunDescription, Unit, unit_count
from opt_prep.runs.inventory import CommitRecord
from opt_prep.runs.job import ChunkResult, Counts, Job
from opt_prep.runs.shard_folder import ShardFolder, ShardWriter

# How far a run has come.

# Told how many more records are done, and what share of this process's work is, where that is known.
Progress = Callable[[int, float | None], None]
# Begins the next stage of a longer run, given the noun for what it counts.
Stages = Callable[[str], Progress | None]


def by_position(
    progress: Progress | None, sizes: Sequence[int | None], starts: Mapping[int, Position]
) -> Callable[[ChunkResult], ChunkResult]:
    """Passes each result on, and reports it by how far it lies through the files, from their starts."""
    if progress is None:
        return lambda result: result
    before, total = {}, 0
    for file, start in starts.items():
        before[file] = total - start.offset
        total += (sizes[file] or 0) - start.offset
    known = total > 0 and all(sizes[file] is not None for file in starts)

    def report(result: ChunkResult) -> ChunkResult:
        done = before[result.unit.file] + result.position.offset
        progress(result.counts.records, min(done / total, 1.0) if known else None)
        return result

    return report


# Which rank of a job array runs which unit. Every rank works it out alone, from the inputs' sizes.


class Share:
    """One rank's units.

    The inputs are laid end to end, and the line is cut into one equal stretch a rank. The ranks whose
    stretches touch a file take its units in turn, in proportion. So one large file is shared by all, while
    among many files a rank opens only its own.
    """

    def __init__(self, rank: int, world_size: int, sizes: Sequence[int | None]) -> None:
        self.rank, self.world_size = rank, world_size
        known = [size for size in sizes if size is not None]
        typical = sum(known) // len(known) if known else 1
        weights = [max(typical if size is None else size, 1) for size in sizes]
        # Scaled so that every cut is a whole number, and all machines agree on it.
        self._stretch = sum(weights)
        self._edges = [edge * world_size for edge in itertools.accumulate(weights, initial=0)]
        self._turns: dict[int, tuple[list[int], Iterator[int]]] = {}
        self._lock = threading.Lock()

    def touches(self, file: int) -> bool:
        return self._overlap(file, self.rank) > 0

    def owns(self, unit: Unit) -> bool:
        if self.world_size == 1 or not self.touches(unit.file):
            return self.world_size == 1
        with self._lock:
            dealt, upcoming = self._turns.setdefault(unit.file, ([], self._deal(unit.file)))
            dealt += itertools.islice(upcoming, max(unit.number + 1 - len(dealt), 0))
            return dealt[unit.number] == self.rank

    def _overlap(self, file: int, rank: int) -> int:
        start = max(self._edges[file], rank * self._stretch)
        return min(self._edges[file + 1], (rank + 1) * self._stretch) - start

    def _deal(self, file: int) -> Iterator[int]:
        """The owners of a file's units: each goes to the rank that is furthest behind its proportion."""
        ranks = range(self._edges[file] // self._stretch, (self._edges[file + 1] - 1) // self._stretch + 1)
        queue = sorted((1 / self._overlap(file, rank), rank, 0) for rank in ranks)
        while True:
            _, rank, taken = queue[0]
            yield rank
            heapq.heapreplace(queue, ((2 * taken + 3) / self._overlap(file, rank), rank, taken + 1))


def describe_run(job: Job, columns: list[str] | None, origin: Origin | None) -> RunDescription:
    return RunDescription(
        **job.description,
        reading=_without_paths(job.inputs[0].options),
        shard_size=job.shard_size,
        columns=columns,
        min_score=job.min_score,
        needs_passage=job.needs_passage,
        origin=origin,
        inputs=[RecordedInput(s.name, s.split or "train", s.fingerprint(), s.size()) for s in job.inputs],
        tables=_local([*(path for each in job.inputs for path in each.tables()), *job.also_read]),
        document_folders=_local(path for each in job.inputs for path in each.document_folders()),
        extractor=extractor_version() if any(each.extracts() for each in job.inputs) else None,
    )


def _without_paths(reading: ReadOptions) -> dict[str, Any]:
    """`Origin` says where the tables of documents are."""
    return asdict(reading) | {name: each.default for name, each in reading.declared().items() if each.is_path}


def _local(paths: Iterable[str]) -> list[str]:
    """A URL may hold a password or a signature, so none is recorded."""
    return [path for path in dict.fromkeys(paths) if os.path.isabs(path)]


def check_unchanged(pair_input: PairInput, recorded: RecordedInput) -> None:
    if pair_input.fingerprint() != recorded.fingerprint:
        raise changed_input(pair_input)


def changed_input(pair_input: PairInput) -> InputError:
    return InputError(
        f"{pair_input.location} changed during the run; run again with --overwrite once it is final"
    )


class Backlog:
    """The units that are this process's and not yet committed, and the lengths of the inputs read so far."""

    def __init__(
        self,
        job: Job,
        run: RunDescription,
        share: Share,
        done: Mapping[Unit, CommitRecord],
        lengths: Mapping[int, int],
    ) -> None:
        self._job, self._run, self._share, self._done = job, run, share, done
        # The number of records of each input that has been read to its end, in this run or before.
        self.lengths = dict(lengths)
        self._unnoted: list[int] = []
        self.files = [file for file in range(len(job.inputs)) if share.touches(file) and self._has_work(file)]

    def wants(self, unit: Unit) -> bool:
        return unit not in self._done and self._share.owns(unit)

    def start(self, file: int) -> Position:
        """The last known position before the first wanted unit: what lies before it is not even skimmed."""
        position, number = START, 0
        while not self.wants(unit := Unit(file, number)):
            position = Position(*self._done[unit].start) if unit in self._done else position
            number += 1
            if number > self._last_done.get(file, -1):
                break
        return position

    def records_in(self, unit: Unit) -> int:
        """Certain by the time that `chunks` has given the unit's last chunk."""
        size = self._run.shard_size
        return min(size, self.lengths[unit.file] - unit.number * size) if unit.file in self.lengths else size

    def chunks(self, jobs: int | None) -> Iterator[tuple[Unit, Chunk]]:
        """Those of the wanted units, in order. The others are skimmed, never loaded."""
        return (each for each in self._job.read(self._skim, self.files, jobs) if self.wants(each[0]))

    def learn_length(self, file: int, records: int) -> None:
        if file not in self.lengths:
            self.lengths[file] = records
            self._unnoted.append(file)

    def new_lengths(self) -> Iterator[tuple[int, int]]:
        """Each length learnt since the last call."""
        while self._unnoted:
            file = self._unnoted.pop(0)
            yield file, self.lengths[file]

    @functools.cached_property
    def _last_done(self) -> dict[int, int]:
        return dict(sorted(self._done))

    def _wanted_numbers(self, file: int) -> Iterator[int]:
        count = unit_count(self.lengths[file], self._run.shard_size)
        return (number for number in range(count) if self.wants(Unit(file, number)))

    def _has_work(self, file: int) -> bool:
        return file not in self.lengths or next(self._wanted_numbers(file), None) is not None

    def _skim(self, file: int, pace: Pace) -> Iterator[Chunk]:
        """Stays a chunk behind the reader, so that a file is checked and measured before its last leaves."""
        pair_input, start, size, held = self._job.inputs[file], self.start(file), self._run.shard_size, None
        end = (max(self._wanted_numbers(file)) + 1) * size if file in self.lengths else math.inf
        for chunk in pair_input.chunks(size, start, pace):
            if chunk.first >= end:
                break
            if held:
                yield held
            held = chunk
        check_unchanged(pair_input, self._run.inputs[file])
        self.learn_length(file, held.first + held.count if held else start.record)
        if held:
            yield held


# Results to committed shards. One thread streams the rows into drafts, and any thread commits them.


class Committed(NamedTuple):
    unit: Unit
    start: Position
    counts: Counts
    rejects: list[Reject]


def write_units(
    job: Job,
    folder: ShardFolder,
    results: Iterator[ChunkResult],
    records_in: Callable[[Unit], int],
    jobs: int | None,
) -> Iterator[Committed]:
    """Yields the units in order, each once it is committed."""
    drafts: dict[Unit, ShardWriter] = {}

    def fill(first: ChunkResult) -> Committed:
        """Takes a unit's results and not one more: a fault in the next unit must not cost this one."""
        unit, counts, rejects = first.unit, Counts(), []
        drafts[unit] = folder.new_shard()
        for result in itertools.takewhile(lambda each: each.unit == unit, itertools.chain([first], results)):
            with job.engine.times.stage("write"), folder.writing():
                drafts[unit].write(result.rows, result.records if job.needs_passage else ())
            counts += result.counts
            rejects += result.rejects
            if counts.records == records_in(unit):
                return Committed(unit, first.position, counts, rejects)
        raise changed_input(job.inputs[unit.file])

    def commit(full: Committed) -> Committed:
        listed = (_as_listed(job.inputs[full.unit.file], each) for each in full.rejects)
        with job.engine.times.stage("write"), folder.writing():
            folder.commit(full.unit, drafts[full.unit], asdict(full.counts), full.start, listed)
        drafts.pop(full.unit).discard()
        return full

    units = map(fill, results)
    try:
        # The first unit claims the folder.
        yield from map(commit, itertools.islice(units, 1))
        yield from ordered_map(commit, units, jobs, ahead=1)
    finally:
        for shard in drafts.values():
            shard.discard()


def _as_listed(pair_input: PairInput, reject: Reject) -> dict[str, object]:
    holder, record = pair_input.origin(reject.record)
    return {
        "file": without_password(holder.location),
        "row": holder.row_number(record),
        "reason": reject.cause,
    }
