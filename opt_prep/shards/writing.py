"""One unit's rows, streamed to a draft of its shard."""

import contextlib
import json
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.core.schema import SIDES
from opt_prep.shards.layout import ROW_RECORDS
from opt_prep.storage.drafts import Draft
from opt_prep.storage.folder import FolderStore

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
