"""Check every shard of a folder against its commit record."""

import os
from collections import Counter
from dataclasses import dataclass

from opt_prep.shards import layout
from opt_prep.shards.inventory import Inventory, read_run
from opt_prep.shards.run import Run
from opt_prep.shards.store import open_store


@dataclass(frozen=True)
class Verification:
    run: Run
    # Of the sound shards, by split.
    rows: Counter[str]
    shards: Counter[str]
    rejected: int
    rejects_folder: str
    committed_units: int
    # A lower bound while any input is unread.
    units: int
    # Inputs that no process has read to the end.
    unread: list[str]
    unwritten: list[str]
    # What is wrong with each shard that should be sound by now.
    faults: dict[str, str]
    strays: list[str]
    marked_finished: bool

    @property
    def finished(self) -> bool:
        return self.marked_finished and not self.unread and not self.unwritten

    @property
    def sound(self) -> bool:
        return self.finished and not self.faults and not self.strays


def verify_shards(path: str | os.PathLike[str]) -> Verification:
    """Reads every shard, and changes nothing."""
    store = open_store(path)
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
        unread=[run.inputs[file].name for file in inventory.unread_inputs()],
        unwritten=[inventory.shard(unit) for unit in findings.unwritten],
        faults={inventory.shard(unit): fault for unit, fault in findings.faulty.items()},
        strays=inventory.strays(),
        marked_finished=inventory.marked_finished,
    )
