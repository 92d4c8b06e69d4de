"""What a shard folder holds at one moment, while other processes may be writing to it."""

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

# Commit records. Each is named after its own checksum, so two writers of one unit never collide.


@dataclass(frozen=True, kw_only=True)
class CommitRecord:
    """What one unit gave."""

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
        return _name(unit, content), content

    @classmethod
    def from_file(cls, unit: Unit, name: str, content: bytes | None) -> CommitRecord | None:
        """None when the file is damaged or gone."""
        if content is None or name != _name(unit, content):
            return None
        return from_fields(cls, json.loads(content))


def _name(unit: Unit, content: bytes) -> str:
    return f"{RECORDS}/{unit}.{hashlib.sha256(content).hexdigest()[:16]}.json"


MISSING = "is missing"


@dataclass
class Findings:
    """Each unit that was asked about is in one of these, in the order asked."""

    committed: dict[Unit, CommitRecord] = field(default_factory=dict)
    # With what is wrong with its shard.
    faulty: dict[Unit, str] = field(default_factory=dict)
    unwritten: list[Unit] = field(default_factory=list)


def read_run(store: FolderStore) -> RunDescription:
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
    return {name: size for split in SPLITS for name, size in store.entries(split).items()}


class Inventory:
    """Shards are compared with their records by size, and by checksum where `checksum` says so.

    A writer puts down a record, then its shard, and at last `_SUCCESS`. Looking in the opposite order never
    mistakes work in progress for damage.
    """

    def __init__(
        self, store: FolderStore, run: RunDescription, checksum: Callable[[Unit], bool] | None = None
    ) -> None:
        self._store, self._run = store, run
        self.marked_finished = store.read(description.SUCCESS) is not None
        self._sizes = list_splits(store)
        self._present = {
            unit
            for name in self._sizes
            if (unit := description.unit_of_shard(name))
            and self._has_input(unit)
            and name == self.shard(unit)
        }
        chosen = filter(checksum, self._present) if checksum else ()
        self._digests = {unit: store.sha256(self.shard(unit)) for unit in chosen}
        self.record_names: dict[Unit, list[str]] = defaultdict(list)
        for name in sorted(store.entries(description.RECORDS)):
            if (numbers := description.numbers_in(name)) and self._has_input(Unit(*numbers)):
                self.record_names[Unit(*numbers)].append(name)
        self.reject_lists = store.entries(description.REJECTS)
        # The number of records of each input that has been read to its end.
        self.lengths = dict(filter(None, map(description.numbers_in, store.entries(description.LENGTHS))))
        self._records: dict[Unit, list[CommitRecord]] = {}

    def shard(self, unit: Unit) -> str:
        return description.shard_name(unit, self._run.inputs[unit.file].split)

    def unread_inputs(self) -> list[int]:
        """The inputs whose number of units is not known yet."""
        return [file for file in range(len(self._run.inputs)) if file not in self.lengths]

    def units(self) -> list[Unit]:
        """All that are known so far, in order."""
        planned = {
            Unit(file, number)
            for file, records in self.lengths.items()
            if file < len(self._run.inputs)
            for number in range(description.unit_count(records, self._run.shard_size))
        }
        seen = (unit for unit in {*self.record_names, *self._present} if unit.file not in self.lengths)
        return sorted(planned.union(seen))

    def strays(self) -> list[str]:
        """Files of someone else's that readers of a split's folder would take for shards."""
        others = self._sizes.keys() - {self.shard(unit) for unit in self.units()} - {description.EMPTY}
        return sorted(name for name in others if name.endswith(".parquet") and "/." not in name)

    def is_complete(self) -> bool:
        units = self.units()
        # The listings settle this for most ranks, which then read no record of another's.
        if self.unread_inputs() or any(unit not in self.record_names for unit in units):
            return False
        return len(self.examine(units).committed) == len(units)

    def examine(self, units: Iterable[Unit]) -> Findings:
        asked, findings = list(units), Findings()
        self._load([unit for unit in asked if unit not in self._records])
        for unit in asked:
            verdict = self._judge(unit)
            if isinstance(verdict, CommitRecord):
                findings.committed[unit] = verdict
            elif verdict:
                findings.faulty[unit] = verdict
            else:
                findings.unwritten.append(unit)
        return findings

    def _has_input(self, unit: Unit) -> bool:
        return unit.file < len(self._run.inputs)

    def _load(self, units: list[Unit]) -> None:
        files = [(unit, name) for unit in units for name in self.record_names.get(unit, ())]
        self._records |= {unit: [] for unit in units}
        for (unit, name), content in zip(
            files, self._store.read_many([name for _, name in files]), strict=True
        ):
            if record := CommitRecord.from_file(unit, name, content):
                self._records[unit].append(record)

    def _judge(self, unit: Unit) -> CommitRecord | str | None:
        records, size = self._records[unit], self._sizes.get(self.shard(unit))
        if size is None:
            fitting = [record for record in records if record.sha256 is None]
            # In an unfinished folder, a record without a shard is a commit that was, or still is, under way.
            fault = MISSING if self.marked_finished else None
        elif not records:
            fitting, fault = [], "is damaged: its commit record is missing or unreadable"
        else:
            fitting = [record for record in records if self._describes(record, unit, size)]
            fault = "is damaged: its checksum differs from its record's"
            if all(record.size != size for record in records):
                fault = f"is damaged: it has {size:,} bytes in place of {records[0].size:,}"
        if fitting and fitting[0].rejected and not self.reject_lists.get(description.rejects_name(unit)):
            return f"has lost its list of skipped rows, {description.rejects_name(unit)}"
        return fitting[0] if fitting else fault

    def _describes(self, record: CommitRecord, unit: Unit, size: int) -> bool:
        if record.sha256 is None:
            return False
        return record.sha256 == self._digests[unit] if unit in self._digests else record.size == size


# Check every shard of a folder against its commit record.

_MOST_UNWRITTEN_NAMED = 100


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
        return [
            *(f"{shard} {fault}" for shard, fault in self.faults.items()),
            *waiting,
            *([] if self.marked_finished else ["_SUCCESS is not there"]),
            *(f"{name} is not from this run, but other programs will read it" for name in self.strays),
        ]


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


def _share_done(
    run: RunDescription, committed: dict[Unit, CommitRecord], lengths: dict[int, int]
) -> float | None:
    """By the inputs' sizes. An unread input's records are taken to be as large as those so far."""
    records: Counter[int] = Counter()
    last_start = {}
    for unit, record in committed.items():
        records[unit.file] += record.counts["records"]
        last_start[unit.file] = record.start
    sizes = [each.size for each in run.inputs if each.size is not None]
    if len(sizes) < len(run.inputs) or not any(sizes):
        return None
    done = 0.0
    for file, (first, offset) in last_start.items():
        record_size = sizes[file] / lengths[file] if lengths.get(file) else offset / max(first, 1)
        done += min(records[file] * record_size, sizes[file])
    return done / sum(sizes)
