"""Check every shard of a folder against its commit record."""

import os
from collections import Counter
from dataclasses import dataclass

from opt_prep.shards import layout
from opt_prep.shards.description import RunDescription
from opt_prep.shards.inventory import Inventory, read_run
from opt_prep.shards.layout import Unit
from opt_prep.shards.records import CommitRecord
from opt_prep.storage.folder import FolderStore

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
        rejects_folder=store.locate(layout.REJECTS),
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
