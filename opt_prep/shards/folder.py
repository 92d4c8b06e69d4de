"""The commit protocol. Any number of processes may write one folder, and any may die at any moment."""

import contextlib
import errno
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from opt_prep.core.errors import OptPrepError
from opt_prep.core.schema import METADATA_KEY
from opt_prep.formats.row_writer import encode_rows
from opt_prep.shards import layout
from opt_prep.shards.description import RunDescription
from opt_prep.shards.inventory import MISSING, Inventory, list_splits
from opt_prep.shards.layout import Unit
from opt_prep.shards.records import CommitRecord
from opt_prep.shards.writing import ShardWriter
from opt_prep.storage.claims import START_OVER, Claim
from opt_prep.storage.folder import DRAFTS, FolderStore
from opt_prep.storage.locations import is_remote

_log = logging.getLogger(__name__)


class ShardFolder:
    """One run's view of its output. It can be pickled.

    The folder is claimed only by the first commit, so a run that fails before one leaves nothing in the way.
    """

    def __init__(self, store: FolderStore, run: RunDescription, schema: pa.Schema) -> None:
        self.store, self.run, self._schema = store, run, schema
        self._claim = Claim(store, layout.RUN, run.to_json(store), self._changes)
        self._metadata = run.description()
        self._old_reject_lists: set[str] = set()
        refuse_foreign(store)
        # Shards come after run.json, so they are looked for first.
        has_shards = any(map(layout.unit_of_shard, list_splits(store)))
        if not self._claim.check() and has_shards:
            raise OptPrepError(f"{store.locate(layout.RUN)} is missing, so nothing can be kept. {START_OVER}")

    def resume(self, owns: Callable[[Unit], bool]) -> tuple[dict[Unit, CommitRecord], dict[int, int]]:
        """The caller's sound units, and the inputs' known lengths. Its other units are made ready to redo."""
        if self._claim.held is None:
            return {}, {}
        inventory = Inventory(self.store, self.run, checksum=owns)
        findings = inventory.examine(filter(owns, inventory.units()))
        self._old_reject_lists = set(inventory.reject_lists)
        outdated = [unit for unit, record in findings.committed.items() if self._may_gain_rows(record)]
        if inventory.marked_finished and (outdated or not inventory.is_complete()):
            self.store.remove([layout.SUCCESS, layout.EMPTY])
        for unit, fault in findings.faulty.items():
            if fault != MISSING:
                self.store.remove([inventory.shard(unit)])
            _log.warning("%s %s. Writing it again.", inventory.shard(unit), fault)
        for unit in outdated:
            self.store.remove([inventory.shard(unit), *inventory.record_names[unit]])
            del findings.committed[unit]
        return findings.committed, inventory.lengths

    def new_shard(self) -> ShardWriter:
        return ShardWriter(self.store, self._schema.with_metadata({METADATA_KEY: json.dumps(self._metadata)}))

    def commit(
        self,
        unit: Unit,
        shard: ShardWriter,
        counts: dict[str, int],
        start: Sequence[int],
        rejects: Iterable[Mapping[str, Any]],
    ) -> None:
        """The shard goes last: once it is visible, it is whole and has a record."""
        draft = shard.close()
        record = CommitRecord(
            counts=counts,
            sha256=draft.digest.hexdigest() if draft else None,
            size=draft.size if draft else 0,
            start=list(start),
            limits=self.run.limits(),
        )
        self._claim.hold()
        if lines := "".join(json.dumps(reject) + "\n" for reject in rejects):
            self.store.put(layout.rejects_name(unit), lines.encode())
        elif layout.rejects_name(unit) in self._old_reject_lists:
            self.store.remove([layout.rejects_name(unit)])
        self.store.put(*record.as_file(unit))
        if draft:
            self.store.publish(draft, layout.shard_name(unit, self.run.inputs[unit.file].split))

    def note_lengths(self, lengths: Iterable[tuple[int, int]]) -> None:
        """Record how many records inputs have, from which any process can tell when all units are there."""
        for file, records in lengths:
            with self.writing():
                self._claim.hold()
                self.store.put(layout.length_name(file, records), b"")

    def finish(self) -> bool:
        """Write `_SUCCESS` if every unit is there, whoever wrote it."""
        inventory = Inventory(self.store, self.run)
        if not inventory.is_complete():
            return False
        if not inventory.marked_finished:
            with self.writing():
                self._claim.hold()
                if not any(map(layout.unit_of_shard, list_splits(self.store))):
                    empty = self._schema.with_metadata({METADATA_KEY: json.dumps(self._metadata)})
                    self.store.put(layout.EMPTY, b"".join(encode_rows("parquet", empty, ())))
                self.store.put(layout.SUCCESS, b"")
        self.store.remove(self.store.entries(DRAFTS))
        for name in inventory.strays():
            _log.warning("%s is not from this run, but other programs will read it as a shard.", name)
        return True

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Explain a failure to write, such as a full disk."""
        try:
            yield
        except OSError as error:
            # Whoever finishes the folder sweeps up all drafts, those of a slower twin included.
            swept = isinstance(error, FileNotFoundError) or error.errno == errno.ESTALE
            if swept and self.store.read(layout.SUCCESS) is not None:
                return
            # A remote store's own failures are explained before they get here.
            place = (
                "the temporary folder (TMPDIR)"
                if is_remote(self.store.location) and not swept
                else self.store.location
            )
            raise OptPrepError(
                f"cannot write to {place}: {error.strerror or error}. "
                "Finished shards are kept: once that is fixed, run the same command again."
            ) from error

    def _may_gain_rows(self, record: CommitRecord) -> bool:
        raised = (value > record.limits.get(name, value) for name, value in self.run.limits().items())
        return record.rejected > 0 and any(raised)

    def _changes(self, stored: bytes) -> list[str]:
        old = RunDescription.from_json(stored, self.store)
        if old.token != self.run.token and any(not each.fingerprint for each in old.inputs + self.run.inputs):
            raise OptPrepError(
                f"{self.store.location} holds an earlier run, and stdin or a pipe cannot be resumed. "
                + START_OVER
            )
        # Limits may differ from run to run, but every shard has the same metadata.
        self._metadata = old.description()
        return self.run.changes_since(old)


def refuse_foreign(store: FolderStore) -> None:
    try:
        names = store.entries().keys() - {"lost+found"}
    except NotADirectoryError:
        raise OptPrepError(
            f"{store.location} is a file or lies below one; give --out a new or empty folder"
        ) from None
    if names and layout.STATE not in names:
        raise OptPrepError(
            f"{store.location} holds files that opt-prep did not write, such as {min(names)}. "
            "They are never replaced: give --out a new or empty folder."
        )


def clear(store: FolderStore) -> None:
    """In an order that leaves a truthful folder wherever it stops."""
    if layout.STATE not in store.entries():
        return
    store.remove(
        [
            layout.SUCCESS,
            layout.EMPTY,
            layout.COMMON,
            layout.GROUPS,
            *filter(layout.unit_of_shard, list_splits(store)),
        ]
    )
    for folder in (layout.LENGTHS, layout.RECORDS, layout.REJECTS, layout.MINING, layout.RESULTS, DRAFTS):
        store.remove(store.entries(folder))
    store.put(layout.CLEARED, b"")
    store.remove([layout.RUN])
