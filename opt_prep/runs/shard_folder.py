"""The commit protocol. Any number of processes may write one folder, and any may die at any moment."""

import contextlib
import errno
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.base.errors import OptPrepError
from opt_prep.base.schema import METADATA_KEY, SIDES
from opt_prep.files.backends import Draft
from opt_prep.files.folder import DRAFTS, START_OVER, Claim, FolderStore
from opt_prep.files.locations import is_remote
from opt_prep.files.row_writer import encode_rows
from opt_prep.runs import description
from opt_prep.runs.description import ROW_RECORDS, RunDescription, Unit
from opt_prep.runs.inventory import MISSING, CommitRecord, Inventory, list_splits

# One unit's rows, streamed to a draft of its shard.

_ROW_GROUP_BYTES, _HELD_GROUPS = 8 << 20, 4
# Documents recur in most sets. Where they do not, Parquet soon gives up on its dictionary.
_RECURRING = [
    "split",
    *(f"{side}_{name}" for side in SIDES for name in ("id", "text", "sentences.list.element")),
]


class ShardWriter:
    """Keeps the columns of its schema, and holds a few row groups in memory.

    Those are encoded by `close`, so several threads can each close a shard while one fills the next.
    """

    def __init__(self, store: FolderStore, schema: pa.Schema) -> None:
        self._store, self._schema = store, schema
        self._draft: Draft | None = None
        self._writer: pq.ParquetWriter | None = None
        self._full: list[list[pa.RecordBatch]] = []
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._records: list[int] = []

    def write(self, batches: Iterable[pa.RecordBatch], records: Iterable[int] = ()) -> None:
        """`records` are those that gave the rows, for a run whose ids may not tell them apart."""
        self._records += records
        for batch in filter(len, batches):
            self._pending.append(batch.select(self._schema.names))
            self._pending_bytes += self._pending[-1].get_total_buffer_size()
            if self._pending_bytes >= _ROW_GROUP_BYTES:
                self._full.append(self._pending)
                self._pending, self._pending_bytes = [], 0
            if len(self._full) > _HELD_GROUPS:
                self._encode(self._full.pop(0))

    def close(self) -> Draft | None:
        """The finished draft, or None without rows: an empty shard breaks some readers."""
        self._full, self._pending = [*self._full, self._pending], []
        while self._full:
            self._encode(self._full.pop(0))
        if self._writer and self._draft:
            if self._records:
                self._writer.add_key_value_metadata({ROW_RECORDS: json.dumps(self._records)})
            self._writer.close()
            self._draft.seal()
        return self._draft

    def discard(self) -> None:
        if self._draft:
            self._draft.discard()
        if self._writer:
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
            # Otherwise a writer that failed tries again, aloud, when it is collected.
            self._writer.is_open = False

    def _encode(self, group: list[pa.RecordBatch]) -> None:
        if not group:
            return
        if self._writer is None:
            self._draft = self._store.draft()
            self._writer = pq.ParquetWriter(
                pa.PythonFile(self._draft, mode="w"),
                self._schema,
                compression="snappy",
                use_dictionary=_RECURRING,
                write_statistics=["label", "score", "cosine"],
                write_page_checksum=True,
            )
        self._writer.write_table(pa.Table.from_batches(group, self._schema))


_log = logging.getLogger(__name__)


class ShardFolder:
    """One run's view of its output. It can be pickled.

    The folder is claimed only by the first commit, so a run that fails before one leaves nothing in the way.
    """

    def __init__(self, store: FolderStore, run: RunDescription, schema: pa.Schema) -> None:
        self.store, self.run, self._schema = store, run, schema
        self._claim = Claim(store, description.RUN, run.to_json(store), self._changes)
        self._metadata = run.description()
        self._old_reject_lists: set[str] = set()
        refuse_foreign(store)
        # Shards come after run.json, so they are looked for first.
        has_shards = any(map(description.unit_of_shard, list_splits(store)))
        if not self._claim.check() and has_shards:
            raise OptPrepError(
                f"{store.locate(description.RUN)} is missing, so nothing can be kept. {START_OVER}"
            )

    def resume(self, owns: Callable[[Unit], bool]) -> tuple[dict[Unit, CommitRecord], dict[int, int]]:
        """The caller's sound units, and the inputs' known lengths. Its other units are made ready to redo."""
        if self._claim.held is None:
            return {}, {}
        inventory = Inventory(self.store, self.run, checksum=owns)
        findings = inventory.examine(filter(owns, inventory.units()))
        self._old_reject_lists = set(inventory.reject_lists)
        outdated = [unit for unit, record in findings.committed.items() if self._may_gain_rows(record)]
        if inventory.marked_finished and (outdated or not inventory.is_complete()):
            self.store.remove([description.SUCCESS, description.EMPTY])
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
            self.store.put(description.rejects_name(unit), lines.encode())
        elif description.rejects_name(unit) in self._old_reject_lists:
            self.store.remove([description.rejects_name(unit)])
        self.store.put(*record.as_file(unit))
        if draft:
            self.store.publish(draft, description.shard_name(unit, self.run.inputs[unit.file].split))

    def note_lengths(self, lengths: Iterable[tuple[int, int]]) -> None:
        """Record how many records inputs have, from which any process can tell when all units are there."""
        for file, records in lengths:
            with self.writing():
                self._claim.hold()
                self.store.put(description.length_name(file, records), b"")

    def finish(self) -> bool:
        """Write `_SUCCESS` if every unit is there, whoever wrote it."""
        inventory = Inventory(self.store, self.run)
        if not inventory.is_complete():
            return False
        if not inventory.marked_finished:
            with self.writing():
                self._claim.hold()
                if not any(map(description.unit_of_shard, list_splits(self.store))):
                    empty = self._schema.with_metadata({METADATA_KEY: json.dumps(self._metadata)})
                    self.store.put(description.EMPTY, b"".join(encode_rows("parquet", empty, ())))
                self.store.put(description.SUCCESS, b"")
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
            if swept and self.store.read(description.SUCCESS) is not None:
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
    if names and description.STATE not in names:
        raise OptPrepError(
            f"{store.location} holds files that opt-prep did not write, such as {min(names)}. "
            "They are never replaced: give --out a new or empty folder."
        )


def clear(store: FolderStore) -> None:
    """In an order that leaves a truthful folder wherever it stops."""
    if description.STATE not in store.entries():
        return
    store.remove(
        [
            description.SUCCESS,
            description.EMPTY,
            description.COMMON,
            description.GROUPS,
            *filter(description.unit_of_shard, list_splits(store)),
        ]
    )
    for folder in (
        description.LENGTHS,
        description.RECORDS,
        description.REJECTS,
        description.MINING,
        description.RESULTS,
        DRAFTS,
    ):
        store.remove(store.entries(folder))
    store.put(description.CLEARED, b"")
    store.remove([description.RUN])
