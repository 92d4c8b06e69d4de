"""The units that this process has left to do. What a unit holds follows from the input and `shard_size`."""

import functools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction.kinds import extractor_version
from opt_prep.execution.job import Job
from opt_prep.execution.ranks import Share
from opt_prep.formats.chunks import START, Chunk, Pace, Position
from opt_prep.pairing.input import PairInput
from opt_prep.shards.description import Origin, RecordedInput, RunDescription
from opt_prep.shards.layout import Unit, unit_count
from opt_prep.shards.records import CommitRecord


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
