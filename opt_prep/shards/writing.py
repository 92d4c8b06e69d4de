"""Shards are written under another name, renamed into place, and then recorded."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.core.errors import OptPrepError

STATE, SUCCESS = ".opt-prep", "_SUCCESS"
_ROW_GROUP_BYTES = 8 << 20


class ShardWriter:
    """One unit's rows. A unit without rows has a record and no shard."""

    def __init__(self, folder: Path, name: str, split: str, schema: pa.Schema) -> None:
        self._folder, self._name, self._schema = folder, name, schema
        self._shard = f"{split}/part-{name}.parquet"
        self._draft = folder / STATE / "drafts" / f"{name}.{os.urandom(6).hex()}"
        self._writer: pq.ParquetWriter | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0

    def write(self, batches: list[pa.RecordBatch]) -> None:
        self._pending += batches
        self._pending_bytes += sum(batch.get_total_buffer_size() for batch in batches)
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def commit(self, counts: dict[str, int]) -> None:
        self._flush()
        record: dict[str, Any] = {"counts": counts, "shard": None}
        if self._writer:
            self._writer.close()
            with self._draft.open("rb+") as stream:
                record |= {"shard": self._shard, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
                os.fsync(stream.fileno())
            (self._folder / self._shard).parent.mkdir(exist_ok=True)
            self._draft.replace(self._folder / self._shard)
        self._draft.write_text(json.dumps(record))
        self._draft.replace(self._folder / STATE / "units" / f"{self._name}.json")

    def discard(self) -> None:
        if self._writer:
            with contextlib.suppress(OSError):
                self._writer.close()
        self._draft.unlink(missing_ok=True)

    def _flush(self) -> None:
        if self._pending:
            self._writer = self._writer or pq.ParquetWriter(
                str(self._draft), self._schema, compression="snappy", use_dictionary=["split"],
                write_statistics=["label", "score", "cosine"],
            )  # fmt: skip
            self._writer.write_table(pa.Table.from_batches(self._pending, self._schema))
            self._pending, self._pending_bytes = [], 0


class FolderWriter:
    def __init__(self, folder: Path, run: dict[str, Any]) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise OptPrepError(f"{folder} already holds something; give --out a new or empty folder")
        for name in ("drafts", "units"):
            (folder / STATE / name).mkdir(parents=True)
        (folder / STATE / "run.json").write_text(json.dumps(run))
        self._folder = folder

    @contextlib.contextmanager
    def unit(self, file: int, number: int, split: str, schema: pa.Schema) -> Iterator[ShardWriter]:
        writer = ShardWriter(self._folder, f"{file:05}-{number:05}", split, schema)
        try:
            yield writer
        finally:
            writer.discard()

    def finish(self) -> None:
        (self._folder / SUCCESS).touch()
