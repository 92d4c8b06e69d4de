"""Fixtures for the tests of the readers."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.discovery import open_inputs


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Reading:
    """What inputs give, as Python values."""

    def __init__(self, inputs, unit_size=1000):
        self.inputs, self.rows, self.rejects = inputs, [], {}
        for pair_input in inputs:
            for chunk in pair_input.chunks(unit_size):
                self.add(pair_input, chunk)

    def add(self, pair_input, chunk):
        batches, rejects = pair_input.load(chunk)
        self.rejects |= {reject.record: reject.cause for reject in rejects}
        seen = [reject.record for reject in rejects]
        for item in batches:
            seen += item.records.tolist()
            columns = {"id": item.ids, "label": item.labels, **item.kept}
            for name, side in (("source", item.source), ("target", item.target)):
                columns |= {f"{name}_{key}": getattr(side, key) for key in ("ids", "gold", "gold_spans")}
                columns[name] = side.text
            table = pa.table({name: column for name, column in columns.items() if column is not None})
            table.validate(full=True)
            self.rows += [{**row, "split": item.split} for row in table.to_pylist()]
        assert sorted(seen) == list(range(chunk.first, chunk.first + chunk.count))

    def column(self, name):
        return [row.get(name) for row in self.rows]

    @property
    def pairs(self):
        assert not self.rejects
        return [{key: row[key] for key in ("id", "source", "target", "label")} for row in self.rows]


@pytest.fixture(scope="session")
def reading():
    return Reading


@pytest.fixture(scope="session")
def read():
    return lambda *inputs, **options: Reading(open_inputs(inputs, ReadOptions(**options)))


@pytest.fixture(scope="session")
def save():
    """Write bytes or text as they are, and a list of dicts in the format that the name says."""

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = _ENCODERS[path.suffix](content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def pairs():
    texts = [
        ("007", "The café opens at nine. “Tides” follow the moon, we’re told.", "The moon drives tides.", 1),
        ("NA", 'She said "stop"; nobody did.\nThen it rained.', "null", 0),
        ("1e3", "Rivers carve canyons.", "", 1),
    ]
    return [dict(zip(("id", "source", "target", "label"), row, strict=True)) for row in texts]


def _delimited(rows, delimiter):
    writer = csv.DictWriter(out := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def _parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO(), row_group_size=max(len(rows) // 2, 1))
    return out.getvalue()


def _arrow(rows, new_writer):
    table = pa.Table.from_pylist(rows)
    with new_writer(out := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return out.getvalue()


def _xlsx(rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (rows[0].keys(), *(row.values() for row in rows)):
        book.active.append(list(row))
    book.save(out := io.BytesIO())
    return out.getvalue()


_ENCODERS = {
    ".csv": lambda rows: _delimited(rows, ","),
    ".tsv": lambda rows: _delimited(rows, "\t"),
    ".jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    ".json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    ".parquet": _parquet,
    ".arrow": lambda rows: _arrow(rows, pa.ipc.new_stream),
    ".feather": lambda rows: _arrow(rows, pa.ipc.new_file),
    ".xlsx": _xlsx,
}
