"""The commit protocol. Any number of processes may write one folder, and any may die at any moment."""

import contextlib
import errno
import functools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.base.errors import OptPrepError
from opt_prep.base.schema import METADATA_KEY, SIDES
from opt_prep.files.backends import Draft
from opt_prep.files.folder import DRAFTS, START_OVER, FolderStore
from opt_prep.files.locations import is_remote
from opt_prep.files.row_writer import encode_rows
from opt_prep.runs import description
from opt_prep.runs.description import ROW_RECORDS, RunDescription, Unit
from opt_prep.runs.inventory import MISSING, CommitRecord, Inventory, list_splits
from opt_prep.runs.record import RunRecord, claim_folder, refuse_foreign

_log = logging.getLogger(__name__)
_ROW_GROUP_BYTES = 8 << 20
# Documents recur in most sets. Where they do not, Parquet soon gives up on its dictionary.
_RECURRING_COLUMNS = [
    "split",
    *(f"{side}_{name}" for side in SIDES for name in ("id", "text", "sentences.list.element")),
]


class ShardFolder:
    """One run's view of its output. It can be pickled.

    The folder is claimed only by the first commit, so a run that fails before one leaves nothing in the way.
    """

    def __init__(self, store: FolderStore, run: RunDescription, schema: pa.Schema) -> None:
        self.store = store
        self.run = run
        self.schema = schema
        read_record = functools.partial(_read_record, store, run)
        self._claim = claim_folder(store, description.RUN, run.to_json(store), read_record)
        self._old_reject_lists: set[str] = set()
        refuse_foreign(store)
        # Shards come after run.json, so they are looked for first.
        has_shards = bool(_shards_in(store))
        if not self._claim.check() and has_shards:
            raise OptPrepError(
                f"{store.locate(description.RUN)} is missing, so nothing can be kept. {START_OVER}"
            )
        # Limits may differ from run to run, but every shard has the metadata of the first.
        first_run = RunDescription.from_json(self._claim.held, store) if self._claim.held else run
        self._stored_schema = schema.with_metadata({METADATA_KEY: json.dumps(first_run.description())})

    def input_sizes(self) -> list[int | None]:
        return [recorded.size for recorded in self.run.inputs]

    def resume(
        self, owns: Callable[[Unit], bool], warn: Callable[[str], object]
    ) -> tuple[dict[Unit, CommitRecord], dict[int, int]]:
        """Returns the sound units of a rank, and the inputs' known lengths. Its bad shards are removed."""
        if not (self._claim.held or self._claim.check()):
            return {}, {}
        inventory = Inventory(self.store, self.run, checksum=owns)
        findings = inventory.examine(filter(owns, inventory.units()))
        self._old_reject_lists.update(inventory.reject_lists)
        outdated = [unit for unit, record in findings.committed.items() if self._may_gain_rows(record)]
        if inventory.marked_finished and (outdated or not inventory.is_complete()):
            self.store.remove([description.SUCCESS, description.EMPTY])
        for unit, fault in findings.faulty.items():
            if fault != MISSING:
                self.store.remove([inventory.shard(unit)])
            warn(f"{inventory.shard(unit)} {fault}. Writing it again.")
        for unit in outdated:
            self.store.remove([inventory.shard(unit), *inventory.record_names[unit]])
            del findings.committed[unit]
        return findings.committed, inventory.lengths

    def new_shard(self, held_groups: int) -> "ShardWriter":
        return ShardWriter(self.store, self._stored_schema, held_groups)

    def commit(
        self,
        unit: Unit,
        shard: "ShardWriter",
        counts: dict[str, int],
        start: Sequence[int],
        rejects: Iterable[Mapping[str, Any]],
    ) -> None:
        """The shard goes last: once it is visible, it is whole and has a record."""
        draft = shard.close()
        record = CommitRecord(
            counts=counts,
            sha256=draft.checksum() if draft else None,
            size=draft.size if draft else 0,
            start=list(start),
            limits=self.run.limits(),
        )
        self._claim.hold()
        reject_list = description.rejects_name(unit)
        lines = "".join(json.dumps(reject) + "\n" for reject in rejects)
        if lines:
            self.store.put(reject_list, lines.encode())
        elif reject_list in self._old_reject_lists:
            self.store.remove([reject_list])
        self.store.put(*record.as_file(unit))
        if draft:
            self.store.publish(draft, description.shard_name(unit, self.run.inputs[unit.file].split))

    def note_lengths(self, lengths: Iterable[tuple[int, int]]) -> None:
        """Stores how many records inputs have, from which any process can tell when all units are there."""
        for file, records in lengths:
            with self.writing():
                self._claim.hold()
                self.store.put(description.length_name(file, records), b"")

    def finish(self) -> bool:
        """Writes `_SUCCESS` if every unit is there, whoever wrote it, and returns whether that is so."""
        inventory = Inventory(self.store, self.run)
        if not inventory.is_complete():
            return False
        if not inventory.marked_finished:
            with self.writing():
                self._claim.hold()
                if not _shards_in(self.store):
                    no_rows = b"".join(encode_rows("parquet", self._stored_schema, ()))
                    self.store.put(description.EMPTY, no_rows)
                self.store.put(description.SUCCESS, b"")
        self.store.remove(self.store.entries(DRAFTS))
        for name in inventory.strays():
            _log.warning("%s is not from this run, but other programs will read it as a shard.", name)
        return True

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Explains a failure to write, such as a full disk."""
        try:
            yield
        except OSError as error:
            # Whoever finishes the folder removes all drafts, those of a rank that was started twice included.
            is_draft_gone = isinstance(error, FileNotFoundError) or error.errno == errno.ESTALE
            if is_draft_gone and self.store.read(description.SUCCESS) is not None:
                return
            place = self.store.location
            # A remote store's own failures are explained before they get here.
            if is_remote(place) and not is_draft_gone:
                place = "the temporary folder (TMPDIR)"
            raise OptPrepError(
                f"cannot write to {place}: {error.strerror or error}. "
                "Finished shards are kept: once that is fixed, run the same command again."
            ) from error

    def _may_gain_rows(self, record: CommitRecord) -> bool:
        """Whether the unit skipped rows under a limit that has since been raised."""
        is_raised = any(limit > record.limits.get(name, limit) for name, limit in self.run.limits().items())
        return record.rejected > 0 and is_raised


class ShardWriter:
    """Streams one unit's rows into a draft of its shard, and keeps only the columns of its schema.

    It holds the last `held_groups` row groups in memory. Those are encoded by `close`, so several threads
    can each close a shard while one fills the next.
    """

    def __init__(self, store: FolderStore, schema: pa.Schema, held_groups: int) -> None:
        self._store = store
        self._held_groups = held_groups
        self._schema = schema
        self._draft: Draft | None = None
        self._writer: pq.ParquetWriter | None = None
        self._full_groups: list[list[pa.RecordBatch]] = []
        self._open_group: list[pa.RecordBatch] = []
        self._open_bytes = 0
        self._records: list[int] = []

    def write(self, batches: Iterable[pa.RecordBatch], records: Iterable[int] = ()) -> None:
        """`records` are those that gave the rows, for a run whose ids may not tell them apart."""
        self._records += records
        for batch in batches:
            if not len(batch):
                continue
            rows = batch.select(self._schema.names)
            self._open_group.append(rows)
            self._open_bytes += rows.get_total_buffer_size()
            if self._open_bytes >= _ROW_GROUP_BYTES:
                self._end_group()
            if len(self._full_groups) > self._held_groups:
                self._encode(self._full_groups.pop(0))

    def close(self) -> Draft | None:
        """Returns the finished draft, or None without rows: an empty shard breaks some readers."""
        self._end_group()
        while self._full_groups:
            self._encode(self._full_groups.pop(0))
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

    def _end_group(self) -> None:
        if self._open_group:
            self._full_groups.append(self._open_group)
        self._open_group = []
        self._open_bytes = 0

    def _encode(self, group: list[pa.RecordBatch]) -> None:
        if self._writer is None:
            self._draft = self._store.draft()
            self._draft.begin_checksum()
            self._writer = pq.ParquetWriter(
                pa.PythonFile(self._draft, mode="w"),
                self._schema,
                compression="snappy",
                use_dictionary=_RECURRING_COLUMNS,
                write_statistics=["label", "score", "cosine"],
                write_page_checksum=True,
            )
        self._writer.write_table(pa.Table.from_batches(group, self._schema))


def clear(store: FolderStore) -> None:
    """Removes a run's files, in an order that leaves a truthful folder wherever it stops."""
    if description.STATE not in store.entries():
        return
    store.remove([description.SUCCESS, description.EMPTY, description.COMMON, description.GROUPS])
    store.remove(_shards_in(store))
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


def _shards_in(store: FolderStore) -> list[str]:
    return [name for name in list_splits(store) if description.unit_of_shard(name)]


def _read_record(store: FolderStore, run: RunDescription, content: bytes) -> RunRecord:
    """Reads a `run.json` for comparison with `run`. Two runs on a pipe cannot be compared."""
    stored = RunDescription.from_json(content, store)
    reads_pipe = any(not recorded.fingerprint for recorded in stored.inputs + run.inputs)
    if reads_pipe and stored.token != run.token:
        raise OptPrepError(
            f"{store.location} holds an earlier run, and stdin or a pipe cannot be resumed. {START_OVER}"
        )
    return stored.record()
