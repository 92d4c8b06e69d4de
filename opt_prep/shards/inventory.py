"""What a shard folder holds at one moment, while other processes may be writing to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from opt_prep.core.errors import InputError
from opt_prep.core.schema import SPLITS
from opt_prep.shards import layout
from opt_prep.shards.description import RunDescription
from opt_prep.shards.layout import Unit
from opt_prep.shards.records import CommitRecord
from opt_prep.storage.folder import FolderStore

MISSING = "is missing"


@dataclass
class Findings:
    """Each unit that was asked about is in one of these, in the order asked."""

    committed: dict[Unit, CommitRecord] = field(default_factory=dict)
    # With what is wrong with its shard.
    faulty: dict[Unit, str] = field(default_factory=dict)
    unwritten: list[Unit] = field(default_factory=list)


def read_run(store: FolderStore) -> RunDescription:
    content = store.read(layout.RUN)
    if content is not None:
        return RunDescription.from_json(content, store)
    names = {}
    try:
        names = store.entries()
    except NotADirectoryError:
        cause = "is a file, not a folder of shards"
    else:
        cause = "is not a folder of shards" if names else "does not exist or is empty"
    if layout.SUCCESS in names:
        cause += f", or was copied without its hidden {layout.RUN}"
    elif layout.STATE in names:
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
        self.marked_finished = store.read(layout.SUCCESS) is not None
        self._sizes = list_splits(store)
        self._present = {
            unit
            for name in self._sizes
            if (unit := layout.unit_of_shard(name)) and self._has_input(unit) and name == self.shard(unit)
        }
        chosen = filter(checksum, self._present) if checksum else ()
        self._digests = {unit: store.sha256(self.shard(unit)) for unit in chosen}
        self.record_names: dict[Unit, list[str]] = defaultdict(list)
        for name in sorted(store.entries(layout.RECORDS)):
            if (numbers := layout.numbers_in(name)) and self._has_input(Unit(*numbers)):
                self.record_names[Unit(*numbers)].append(name)
        self.reject_lists = store.entries(layout.REJECTS)
        # The number of records of each input that has been read to its end.
        self.lengths = dict(filter(None, map(layout.numbers_in, store.entries(layout.LENGTHS))))
        self._records: dict[Unit, list[CommitRecord]] = {}

    def shard(self, unit: Unit) -> str:
        return layout.shard_name(unit, self._run.inputs[unit.file].split)

    def unread_inputs(self) -> list[int]:
        """The inputs whose number of units is not known yet."""
        return [file for file in range(len(self._run.inputs)) if file not in self.lengths]

    def units(self) -> list[Unit]:
        """All that are known so far, in order."""
        planned = {
            Unit(file, number)
            for file, records in self.lengths.items()
            if file < len(self._run.inputs)
            for number in range(layout.unit_count(records, self._run.shard_size))
        }
        seen = (unit for unit in {*self.record_names, *self._present} if unit.file not in self.lengths)
        return sorted(planned.union(seen))

    def strays(self) -> list[str]:
        """Files of someone else's that readers of a split's folder would take for shards."""
        others = self._sizes.keys() - {self.shard(unit) for unit in self.units()} - {layout.EMPTY}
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
        if fitting and fitting[0].rejected and not self.reject_lists.get(layout.rejects_name(unit)):
            return f"has lost its list of skipped rows, {layout.rejects_name(unit)}"
        return fitting[0] if fitting else fault

    def _describes(self, record: CommitRecord, unit: Unit, size: int) -> bool:
        if record.sha256 is None:
            return False
        return record.sha256 == self._digests[unit] if unit in self._digests else record.size == size
