"""Reads the rows of a shard folder, in batches and in bounded memory."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import PathName, type_checked
from opt_prep.base.schema import OPTIONAL_FIELDS, SPLITS, optional_fields, row_schema
from opt_prep.base.settings import Settings
from opt_prep.files.folder import FolderStore
from opt_prep.runs.description import RUN
from opt_prep.runs.inventory import Inventory, read_run

_RUN_AGAIN = "run the command that wrote it again"


@type_checked()
def read_shards(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    batch_size: int = 1024,
    rank: int = 0,
    world_size: int = 1,
    worker: int = 0,
    num_workers: int = 1,
    allow_unfinished: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a folder or URL that `opt-prep select` wrote, in input order, as Arrow batches.

    `split` is "train", "validation" or "test"; None reads all. Each of `num_workers` loader processes on each
    of `world_size` ranks gets its own run of consecutive rows. Ranks differ by at most one row, as do the
    workers of a rank. Only a reader's last batch has fewer than `batch_size` rows.

    An unfinished folder raises `InputError`, unless `allow_unfinished` asks for its shards so far.
    """
    if batch_size < 1:
        raise UsageError(f"batch_size is {batch_size}, but must be 1 or more")
    for name, index, count in (("rank", rank, world_size), ("worker", worker, num_workers)):
        if not 0 <= index < count:
            raise UsageError(f"{name} is {index}, but must be from 0 to {count - 1}, as there are {count}")

    def part_of_reader(rows: range) -> range:
        return _part(_part(rows, rank, world_size), worker, num_workers)

    return Shards(path, allow_unfinished).batches(split, columns, batch_size, part_of_reader)


def open_shards(path: PathName) -> "Shards":
    return Shards(path)


def holds_shards(path: str) -> bool:
    """Whether `select` or `mine` wrote this folder, or began to."""
    return ("://" in path or os.path.isdir(path)) and FolderStore(path).read(RUN) is not None


@dataclass(frozen=True)
class RowGroup:
    """About 8 MB of one shard. Any thread may read it."""

    store: FolderStore
    shard: str
    footer: pq.FileMetaData
    number: int
    # Its part of the columns that the reader has added.
    added: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.footer.row_group(self.number).num_rows

    def read(self, columns: Sequence[str] | None) -> pa.RecordBatch:
        with _opened(self.store, self.shard, self.footer) as file:
            # Without threads: loaders fork, and run a reader on every core already.
            table = file.read_row_group(self.number, self._stored(columns), use_threads=False)
        batches = table.to_batches()
        rows = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        return self._with_added(rows, columns)

    def take(self, columns: Sequence[str] | None, rows: Ints) -> pa.RecordBatch:
        """Reads these ascending rows. Nothing after the last is decoded."""
        needed = int(rows[-1]) + 1
        head: list[pa.RecordBatch] = []
        with _opened(self.store, self.shard, self.footer) as file:
            batches = file.iter_batches(needed, [self.number], self._stored(columns), use_threads=False)
            # Arrow may give fewer rows than it was asked for.
            while sum(map(len, head)) < needed:
                head.append(next(batches))
        return self._with_added(pa.concat_batches(head), columns).take(arrays.numbers(rows))

    def _stored(self, columns: Sequence[str] | None) -> Sequence[str] | None:
        """Returns those of the columns that the file has, or None to read all."""
        if not columns:
            return columns
        return [name for name in columns if name not in self.added] or None

    def _with_added(self, rows: pa.RecordBatch, columns: Sequence[str] | None) -> pa.RecordBatch:
        for name, values in self.added.items():
            rows = rows.append_column(name, values[: len(rows)])
        return rows.select(columns) if columns and self.added else rows


class _Shard(NamedTuple):
    name: str
    split: str
    # The number of its first row among those of the whole folder.
    first_row: int
    rows: int


class Shards:
    """A folder of shards. One that is not finished, or that lacks a shard or part of one, is refused."""

    def __init__(self, path: PathName, allow_unfinished: bool = False) -> None:
        self.store = FolderStore(path)
        self.run = read_run(self.store)
        inventory = Inventory(self.store, self.run)
        findings = inventory.examine(inventory.units())
        if inventory.marked_finished and findings.faulty:
            unit, fault = min(findings.faulty.items())
            raise InputError(f"{self.store.locate(inventory.shard(unit))} {fault}; {_RUN_AGAIN}")
        if not allow_unfinished and not (inventory.marked_finished and inventory.is_complete()):
            raise InputError(f"{self.store.location} is unfinished; {_RUN_AGAIN}")
        self.settings = Settings.from_record(self.run.settings)
        self.algorithm = self.run.algorithm
        self.word_tables = self.run.word_tables
        self._added: dict[str, pa.Array] = {}

        # What became of the records, by the names of `Counts`.
        self.counts: collections.Counter[str] = collections.Counter()
        self._shards: list[_Shard] = []
        for unit, record in findings.committed.items():
            if record.rows:
                split = self.run.inputs[unit.file].split
                self._shards.append(_Shard(inventory.shard(unit), split, self.counts["rows"], record.rows))
            self.counts.update(record.counts)

        # The Parquet files of each split that has any, in order, and its number of rows.
        self.files: dict[str, list[str]] = {}
        self.rows: dict[str, int] = {}
        for split in SPLITS:
            shards = [shard for shard in self._shards if shard.split == split]
            if shards:
                self.files[split] = [self.store.locate(shard.name) for shard in shards]
                self.rows[split] = sum(shard.rows for shard in shards)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        if self._shards:
            with _opened(self.store, self._shards[0].name) as file:
                return file.schema_arrow
        usual = row_schema(self.run.reading.get("label_type", "int"), optional_fields(self.settings))
        names = self.run.columns or usual.names
        return pa.schema([usual.field(name) for name in names if name in usual.names])

    def add_column(self, name: str, values: pa.Array) -> None:
        """From now on the column is read as if the shards had it."""
        self.schema = self.schema.append(pa.field(name, values.type))
        self._added[name] = values

    def require(self, needed: Sequence[str]) -> None:
        """Refuses shards that lack one of these columns, and names the option of `select` that gives it."""
        missing = [name for name in needed if name not in self.schema.names]
        if not missing:
            return
        folder = self.store.location
        for setting, columns in OPTIONAL_FIELDS.items():
            if not getattr(self.settings, setting) and any(column.name in missing for column in columns):
                raise InputError(f"{folder} has no {setting}; write it with 'opt-prep select --{setting}'")
        raise InputError(f"{folder} was written without {', '.join(missing)}; see its --columns")

    def row_groups(self, split: str | None = None) -> Iterator[RowGroup]:
        """Returns all rows in order, in portions that have not been read yet."""
        return (group for shard in self._of_split(split) for group in self._groups_of(shard))

    def batches(
        self,
        split: str | None = None,
        columns: Sequence[str] | None = None,
        size: int = 1024,
        part: Callable[[range], range] = lambda rows: rows,
    ) -> Iterator[pa.RecordBatch]:
        """Returns batches of `size` rows. `part` takes the numbers of the split's rows, and picks a range."""
        shards = self._of_split(split)
        names = choose_columns(self.schema, columns).names if shards and columns is not None else None
        wanted = part(range(sum(shard.rows for shard in shards)))
        return in_batches(self._read(shards, names, wanted), size)

    def _read(self, shards: list[_Shard], columns: list[str] | None, rows: range) -> Iterator[pa.RecordBatch]:
        for shard, rows_in_shard in _overlaps((shard.rows for shard in shards), rows):
            groups = self._groups_of(shards[shard])
            for group, rows_in_group in _overlaps((group.rows for group in groups), rows_in_shard):
                yield groups[group].read(columns).slice(rows_in_group.start, len(rows_in_group))

    def _of_split(self, split: str | None) -> list[_Shard]:
        if split is None:
            return self._shards
        splits_of_inputs = {recorded.split for recorded in self.run.inputs}
        if split not in splits_of_inputs:
            splits = ", ".join(name for name in SPLITS if name in splits_of_inputs)
            raise UsageError(f"{self.store.location} has no split {split!r}; it has {splits}")
        return [shard for shard in self._shards if shard.split == split]

    def _groups_of(self, shard: _Shard) -> list[RowGroup]:
        with _opened(self.store, shard.name) as file:
            footer = file.metadata
            if footer.num_rows != shard.rows:
                raise pa.ArrowInvalid("it has another number of rows than its record")
        groups = []
        first = shard.first_row
        for number in range(footer.num_row_groups):
            end = first + footer.row_group(number).num_rows
            added = {name: values[first:end] for name, values in self._added.items()}
            groups.append(RowGroup(self.store, shard.name, footer, number, added))
            first = end
        return groups


def choose_columns(schema: pa.Schema, columns: str | Sequence[str] | None) -> pa.Schema:
    """Returns the schema with only these columns, in this order. One string holds names between commas."""
    if columns is None:
        return schema
    given = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
    names = list(dict.fromkeys(filter(None, given)))
    unknown = [name for name in names if name not in schema.names]
    if unknown or not names:
        cause = f"there is no column {', '.join(map(repr, unknown))}" if unknown else "no column is named"
        raise UsageError(f"{cause}; the columns are {', '.join(schema.names)}")
    return pa.schema([schema.field(name) for name in names], schema.metadata)


def in_batches(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Yields the same rows in batches of `size`, of which only the last may be shorter."""
    parts: list[pa.RecordBatch] = []
    room = size
    for rows in batches:
        while len(rows):
            part = rows.slice(0, room)
            parts.append(part)
            rows = rows.slice(len(part))
            room -= len(part)
            if room == 0:
                yield pa.concat_batches(parts)
                parts = []
                room = size
    if parts:
        yield pa.concat_batches(parts)


def _part(rows: range, index: int, count: int) -> range:
    return rows[len(rows) * index // count : len(rows) * (index + 1) // count]


def _overlaps(sizes: Iterable[int], wanted: range) -> Iterator[tuple[int, range]]:
    """Takes consecutive blocks of rows. Yields each that holds wanted ones, and where in it they are."""
    first = 0
    for index, size in enumerate(sizes):
        inside = range(max(wanted.start - first, 0), min(wanted.stop - first, size))
        if inside:
            yield index, inside
        first += size


@contextlib.contextmanager
def _opened(store: FolderStore, name: str, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with store.open(name) as stream:
        try:
            yield pq.ParquetFile(stream, metadata=footer, page_checksum_verification=True, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{store.locate(name)} cannot be read ({error}); {_RUN_AGAIN}") from None
