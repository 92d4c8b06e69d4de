"""Checks the shards of a folder against their commit records, while other processes may be writing to it.

A run uses this to resume and to finish, a reader to refuse a damaged folder, and `verify` to report on one.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field

from opt_prep.base.errors import InputError
from opt_prep.base.schema import SPLITS
from opt_prep.files.folder import FolderStore
from opt_prep.runs import description
from opt_prep.runs.description import RECORDS, RunDescription, Unit, from_fields

MISSING = "is missing"
_MOST_UNWRITTEN_NAMED = 100


@dataclass(frozen=True, kw_only=True)
class CommitRecord:
    """What one unit gave. Its file is named after its checksum, so two writers of a unit never collide."""

    counts: dict[str, int]
    # Of its shard; None for a unit without rows.
    sha256: str | None
    size: int
    # The reader's position at the unit's first record.
    start: list[int]
    # The limits under which its records were rejected.
    limits: dict[str, int]

    @property
    def rows(self) -> int:
        return self.counts["rows"]

    @property
    def rejected(self) -> int:
        return self.counts["rejected"]

    def as_file(self, unit: Unit) -> tuple[str, bytes]:
        content = json.dumps(asdict(self)).encode()
        return _record_name(unit, content), content

    @classmethod
    def from_file(cls, unit: Unit, name: str, content: bytes | None) -> CommitRecord | None:
        """Returns None when the file is damaged or gone."""
        if content is None or name != _record_name(unit, content):
            return None
        return from_fields(cls, json.loads(content))


@dataclass
class Findings:
    """Each unit that was examined is in one of these, in the order in which they were given."""

    committed: dict[Unit, CommitRecord] = field(default_factory=dict)
    # With what is wrong with its shard.
    faulty: dict[Unit, str] = field(default_factory=dict)
    unwritten: list[Unit] = field(default_factory=list)


def read_run(store: FolderStore) -> RunDescription:
    """Reads a folder's `run.json`, or says why this is no folder of shards."""
    content = store.read(description.RUN)
    if content is not None:
        return RunDescription.from_json(content, store)
    names = {}
    try:
        names = store.entries()
    except NotADirectoryError:
        cause = "is a file, not a folder of shards"
    else:
        cause = "is not a folder of shards" if names else "does not exist or is empty"
    if description.SUCCESS in names:
        cause += f", or was copied without its hidden {description.RUN}"
    elif description.STATE in names:
        raise InputError(f"{store.location} is unfinished and has no shard yet; run its command again")
    raise InputError(f"{store.location} {cause}; make one with 'opt-prep select --out {store.location}'")


def list_splits(store: FolderStore) -> dict[str, int]:
    """Returns the files in the folders of the splits, with their sizes."""
    return {name: size for split in SPLITS for name, size in store.entries(split).items()}


class Inventory:
    """A folder's files at one moment.

    Shards are compared with their records by size, and by checksum where `checksum` says so. A writer puts
    down a record, then its shard, and at last `_SUCCESS`. Listing them in the opposite order never mistakes
    work in progress for damage.
    """

    def __init__(
        self, store: FolderStore, run: RunDescription, checksum: Callable[[Unit], bool] | None = None
    ) -> None:
        self._store = store
        self._run = run
        self.marked_finished = store.read(description.SUCCESS) is not None

        self._sizes = list_splits(store)
        self._units_with_shards: set[Unit] = set()
        self._digests: dict[Unit, str | None] = {}
        for name in self._sizes:
            unit = description.unit_of_shard(name)
            if unit and unit.file < len(run.inputs) and name == self.shard(unit):
                self._units_with_shards.add(unit)
                if checksum and checksum(unit):
                    self._digests[unit] = store.sha256(name)

        self.record_names: dict[Unit, list[str]] = defaultdict(list)
        for name in sorted(store.entries(description.RECORDS)):
            numbers = description.numbers_in(name)
            if numbers and Unit(*numbers).file < len(run.inputs):
                self.record_names[Unit(*numbers)].append(name)
        self._records: dict[Unit, list[CommitRecord]] = {}
        self.reject_lists = store.entries(description.REJECTS)
        # The number of records of each input that has been read to its end.
        self.lengths = dict(filter(None, map(description.numbers_in, store.entries(description.LENGTHS))))

    def shard(self, unit: Unit) -> str:
        return description.shard_name(unit, self._run.inputs[unit.file].split)

    def unread_inputs(self) -> list[int]:
        """Returns the inputs whose number of units is not known yet."""
        return [file for file in range(len(self._run.inputs)) if file not in self.lengths]

    def units(self) -> list[Unit]:
        """Returns all units that are known so far, in order."""
        seen = {*self.record_names, *self._units_with_shards}
        units = {unit for unit in seen if unit.file not in self.lengths}
        for file, records in self.lengths.items():
            if file < len(self._run.inputs):
                count = description.unit_count(records, self._run.shard_size)
                units.update(Unit(file, number) for number in range(count))
        return sorted(units)

    def strays(self) -> list[str]:
        """Returns the files of someone else's that readers of a split's folder would take for shards."""
        others = self._sizes.keys() - {self.shard(unit) for unit in self.units()} - {description.EMPTY}
        return sorted(name for name in others if name.endswith(".parquet") and "/." not in name)

    def is_complete(self) -> bool:
        units = self.units()
        # The listings settle this for most ranks, which then read no record of another's.
        if self.unread_inputs() or any(unit not in self.record_names for unit in units):
            return False
        return len(self.examine(units).committed) == len(units)

    def examine(self, units: Iterable[Unit]) -> Findings:
        units = list(units)
        self._load_records([unit for unit in units if unit not in self._records])
        findings = Findings()
        for unit in units:
            record = self._fitting_record(unit)
            fault = self._fault_of_rejects(unit, record) if record else self._fault_of_shard(unit)
            if fault:
                findings.faulty[unit] = fault
            elif record:
                findings.committed[unit] = record
            else:
                findings.unwritten.append(unit)
        return findings

    def _load_records(self, units: list[Unit]) -> None:
        files = [(unit, name) for unit in units for name in self.record_names.get(unit, ())]
        contents = self._store.read_many([name for _, name in files])
        self._records |= {unit: [] for unit in units}
        for (unit, name), content in zip(files, contents, strict=True):
            record = CommitRecord.from_file(unit, name, content)
            if record:
                self._records[unit].append(record)

    def _fitting_record(self, unit: Unit) -> CommitRecord | None:
        """Returns the record that describes the unit's shard, or that says that it has none."""
        size = self._sizes.get(self.shard(unit))
        for record in self._records[unit]:
            if size is None or record.sha256 is None:
                fits = size is None and record.sha256 is None
            elif unit in self._digests:
                fits = record.sha256 == self._digests[unit]
            else:
                fits = record.size == size
            if fits:
                return record
        return None

    def _fault_of_shard(self, unit: Unit) -> str | None:
        """Says why no record fits. Returns None for a unit that is only not written yet."""
        records = self._records[unit]
        size = self._sizes.get(self.shard(unit))
        if size is None:
            # In an unfinished folder, a record without a shard is a commit that was, or still is, under way.
            return MISSING if self.marked_finished else None
        if not records:
            return "is damaged: its commit record is missing or unreadable"
        if all(record.size != size for record in records):
            return f"is damaged: it has {size:,} bytes in place of {records[0].size:,}"
        return "is damaged: its checksum differs from its record's"

    def _fault_of_rejects(self, unit: Unit, record: CommitRecord) -> str | None:
        name = description.rejects_name(unit)
        if record.rejected and not self.reject_lists.get(name):
            return f"has lost its list of skipped rows, {name}"
        return None


@dataclass(frozen=True)
class Verification:
    """The state of a shard folder, as `opt-prep verify` reports it."""

    run: RunDescription
    # Of the sound shards, by split.
    rows: Counter[str]
    shards: Counter[str]
    rejected: int
    rejects_folder: str
    committed_units: int
    # A lower bound while any input is unread.
    units: int
    # The committed share of the input; an estimate while any is unread, and None when there is none.
    share_done: float | None
    # Inputs that no process has read to the end.
    unread: list[str]
    unwritten: list[str]
    # What is wrong with each shard that should be sound by now.
    faults: dict[str, str]
    strays: list[str]
    marked_finished: bool
    # Pairs below `--min-score`, or in which `mine` found no passage.
    left_out: int = 0

    @property
    def finished(self) -> bool:
        return self.marked_finished and not self.unread and not self.unwritten

    @property
    def sound(self) -> bool:
        return self.finished and not self.faults and not self.strays

    @property
    def problems(self) -> list[str]:
        """Why it is not sound, one line for each cause."""
        waiting = [f"{shard} is missing: not written yet" for shard in self.unwritten]
        waiting += [f"{name} has not been read to its end" for name in self.unread]
        if len(waiting) > _MOST_UNWRITTEN_NAMED:
            waiting[_MOST_UNWRITTEN_NAMED:] = [f"and {len(waiting) - _MOST_UNWRITTEN_NAMED:,} more"]
        problems = [f"{shard} {fault}" for shard, fault in self.faults.items()]
        problems += waiting
        if not self.marked_finished:
            problems.append("_SUCCESS is not there")
        problems += [f"{name} is not from this run, but other programs will read it" for name in self.strays]
        return problems


def verify_shards(path: str | os.PathLike[str]) -> Verification:
    """Reads every shard, and changes nothing."""
    store = FolderStore(path)
    run = read_run(store)
    inventory = Inventory(store, run, checksum=lambda unit: True)
    units = inventory.units()
    findings = inventory.examine(units)
    rows: Counter[str] = Counter()
    shards: Counter[str] = Counter()
    for unit, record in findings.committed.items():
        rows[run.inputs[unit.file].split] += record.rows
        shards[run.inputs[unit.file].split] += record.rows > 0
    return Verification(
        run=run,
        rows=rows,
        shards=shards,
        rejected=sum(record.rejected for record in findings.committed.values()),
        rejects_folder=store.locate(description.REJECTS),
        committed_units=len(findings.committed),
        units=len(units),
        share_done=_share_done(run, findings.committed, inventory.lengths),
        unread=[run.inputs[file].name for file in inventory.unread_inputs()],
        unwritten=[inventory.shard(unit) for unit in findings.unwritten],
        faults={inventory.shard(unit): fault for unit, fault in findings.faulty.items()},
        strays=inventory.strays(),
        marked_finished=inventory.marked_finished,
        left_out=sum(record.counts.get("left_out", 0) for record in findings.committed.values()),
    )


def _record_name(unit: Unit, content: bytes) -> str:
    return f"{RECORDS}/{unit}.{hashlib.sha256(content).hexdigest()[:16]}.json"


def _share_done(
    run: RunDescription, committed: dict[Unit, CommitRecord], lengths: dict[int, int]
) -> float | None:
    """Weighs the inputs by size. The records of an unread one are taken to be as large as those so far."""
    records: Counter[int] = Counter()
    last_start = {}
    for unit, record in committed.items():
        records[unit.file] += record.counts["records"]
        last_start[unit.file] = record.start
    sizes = [recorded.size for recorded in run.inputs if recorded.size is not None]
    if len(sizes) < len(run.inputs) or not any(sizes):
        return None
    done = 0.0
    for file, (first, offset) in last_start.items():
        record_size = sizes[file] / lengths[file] if lengths.get(file) else offset / max(first, 1)
        done += min(records[file] * record_size, sizes[file])
    return done / sum(sizes)
