"""Predictions as JSON Lines, CSV or Parquet, written as they come."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.evaluation.spreadsheet import csv_line
from opt_prep.shards.streams import json_lines
from opt_prep.training.files import replacing

Batches = Iterable[pa.RecordBatch]


def write_rows(path: Path, schema: pa.Schema, batches: Batches) -> int:
    """Write in the format that the suffix names, and return the number of rows."""
    sizes = []

    def counted() -> Batches:
        for batch in batches:
            sizes.append(len(batch))
            yield batch

    write = {".jsonl": _write_json_lines, ".csv": _write_csv, ".parquet": _write_parquet}[path.suffix.lower()]
    with replacing(path) as draft:
        write(draft, schema, counted())
    return sum(sizes)


def _write_json_lines(path: Path, schema: pa.Schema, batches: Batches) -> None:
    with path.open("wb") as file:
        file.writelines(json_lines(batches, schema))


def _write_csv(path: Path, schema: pa.Schema, batches: Batches) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_line(schema.names))
        for batch in batches:
            file.writelines(csv_line(map(_cell, row.values())) for row in batch.to_pylist())


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _write_parquet(path: Path, schema: pa.Schema, batches: Batches) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
