"""Rows as one file of JSON Lines, CSV or Parquet, written as they come."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.formats.safe_csv import csv_line
from opt_prep.shards.streams import json_lines
from opt_prep.storage.writing import write_whole

Batches = Iterable[pa.RecordBatch]


def write_rows(path: Path, schema: pa.Schema, batches: Batches) -> int:
    """Write in the format that the suffix names, and return the number of rows."""
    count = 0

    def counted() -> Batches:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    encode = {".jsonl": json_lines, ".csv": _csv, ".parquet": _parquet}[path.suffix.lower()]
    write_whole(path, encode(counted(), schema))
    return count


def _csv(batches: Batches, schema: pa.Schema) -> Iterator[bytes]:
    yield csv_line(schema.names).encode()
    for batch in batches:
        yield "".join(csv_line(map(_cell, row.values())) for row in batch.to_pylist()).encode()


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _parquet(batches: Batches, schema: pa.Schema) -> Iterator[bytes]:
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()
