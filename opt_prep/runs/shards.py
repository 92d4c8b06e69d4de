"""Open a shard folder, and read its rows in batches."""

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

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

# `--columns`.


def choose_columns(schema: pa.Schema, columns: str | Sequence[str] | None) -> pa.Schema:
    """The schema with only these columns, in this order. One string holds names between commas."""
    if columns is None:
        return schema
    given = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
    names = list(dict.fromkeys(filter(None, given)))
    unknown = [name for name in names if name not in schema.names]
    if unknown or not names:
        cause = f"there is no column {', '.join(map(repr, unknown))}" if unknown else "no column is named"
        raise UsageError(f"{cause}; the columns are {', '.join(schema.names)}")
    return pa.schema([schema.field(name) for name in names], schema.metadata)


_RUN_AGAIN = "run the command that wrote it again"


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
        return self._with_added(batches[0] if len(batches) == 1 else pa.concat_batches(batches), columns)

    def take(self, columns: Sequence[str] | None, rows: Ints) -> pa.RecordBatch:
        """These ascending rows. Nothing after the last is decoded."""
        with _opened(self.store, self.shard, self.footer) as file:
            batches = file.iter_batches(
                int(rows[-1]) + 1, [self.number], self._stored(columns), use_threads=False
            )
            head = [next(batches)]
            # Arrow may give fewer rows than it was asked for.
            while sum(map(len, head)) <= rows[-1]:
                head.append(next(batches))
        return self._with_added(pa.concat_batches(head), columns).take(arrays.numbers(rows))

    def _stored(self, columns: Sequence[str] | None) -> Sequence[str] | None:
        return columns and ([name for name in columns if name not in self.added] or None)

    def _with_added(self, rows: pa.RecordBatch, columns: Sequence[str] | None) -> pa.RecordBatch:
        for name, values in self.added.items():
            rows = rows.append_column(name, values[: len(rows)])
        return rows.select(columns) if columns and self.added else rows


class Shards:
    """A folder of shards. One that is not finished, or that lacks a shard or part of one, is refused."""

    def __init__(self, path: PathName, allow_unfinished: bool = False) -> None:
        self.store = store = FolderStore(path)
        self.run = read_run(store)
        inventory = Inventory(store, self.run)
        findings = inventory.examine(inventory.units())
        if inventory.marked_finished:
            for unit, fault in findings.faulty.items():
                raise InputError(f"{store.locate(inventory.shard(unit))} {fault}; {_RUN_AGAIN}")
        if not allow_unfinished and not (inventory.marked_finished and inventory.is_complete()):
            raise InputError(f"{store.location} is unfinished; {_RUN_AGAIN}")
        self.settings = Settings.from_record(self.run.settings)
        self.algorithm, self.word_tables = self.run.algorithm, self.run.word_tables
        # What became of the records, by the names of `Counts`.
        self.counts: collections.Counter[str] = collections.Counter()
        self._shards: list[tuple[str, str, int]] = []
        self._added: dict[str, pa.Array] = {}
        for unit, record in findings.committed.items():
            self.counts.update(record.counts)
            if record.rows:
                self._shards.append((inventory.shard(unit), self.run.inputs[unit.file].split, record.rows))
        filled = {
            split: self._of_split(split) for split in SPLITS if any(split == each[1] for each in self._shards)
        }
        # The Parquet files of each split that has any, in order, and its number of rows.
        self.files = {split: [store.locate(name) for name, _ in own] for split, own in filled.items()}
        self.rows = {split: sum(rows for _, rows in own) for split, own in filled.items()}

    @functools.cached_property
    def schema(self) -> pa.Schema:
        for name, _, _ in self._shards:
            with _opened(self.store, name) as file:
                return file.schema_arrow
        usual = row_schema(self.run.reading.get("label_type", "int"), optional_fields(self.settings))
        return pa.schema(
            [usual.field(name) for name in self.run.columns or usual.names if name in usual.names]
        )

    def add_column(self, name: str, values: pa.Array) -> None:
        """From now on it is read as if the shards had it."""
        self.schema, self._added[name] = self.schema.append(pa.field(name, values.type)), values

    def require(self, needed: Sequence[str]) -> None:
        """Refuse shards that lack one of these columns, and name the option of `select` that gives it."""
        if missing := [name for name in needed if name not in self.schema.names]:
            folder = self.store.location
            for setting, fields in OPTIONAL_FIELDS.items():
                if not getattr(self.settings, setting) and any(each.name in missing for each in fields):
                    raise InputError(
                        f"{folder} has no {setting}; write it with 'opt-prep select --{setting}'"
                    )
            raise InputError(f"{folder} was written without {', '.join(missing)}; see its --columns")

    def row_groups(self, split: str | None = None) -> Iterator[RowGroup]:
        """All rows in order, in portions that have not been read yet."""
        return (group for shard in self._of_split(split) for group in self._groups_of(*shard))

    def batches(
        self,
        split: str | None = None,
        columns: Sequence[str] | None = None,
        size: int = 1024,
        part: Callable[[range], range] = lambda rows: rows,
    ) -> Iterator[pa.RecordBatch]:
        """`part` takes the numbers of all the split's rows, and gives those to read."""
        shards = self._of_split(split)
        names = choose_columns(self.schema, columns).names if shards and columns is not None else None

        def wanted() -> Iterator[pa.RecordBatch]:
            sizes = [rows for _, rows in shards]
            for index, rows in _overlaps(sizes, part(range(sum(sizes)))):
                groups = self._groups_of(*shards[index])
                for number, inside in _overlaps((group.rows for group in groups), rows):
                    yield groups[number].read(names).slice(inside.start, len(inside))

        return in_batches(wanted(), size)

    def _of_split(self, split: str | None) -> list[tuple[str, int]]:
        splits = [name for name in SPLITS if any(each.split == name for each in self.run.inputs)]
        if split not in (None, *splits):
            raise UsageError(f"{self.store.location} has no split {split!r}; it has {', '.join(splits)}")
        return [(name, rows) for name, own, rows in self._shards if split in (None, own)]

    def _groups_of(self, name: str, rows: int) -> list[RowGroup]:
        with _opened(self.store, name) as file:
            if file.metadata.num_rows != rows:
                raise pa.ArrowInvalid("it has another number of rows than its record")
            groups = [
                RowGroup(self.store, name, file.metadata, number) for number in range(file.num_row_groups)
            ]
        for column, values in self._added.items():
            first = sum(each[2] for each in itertools.takewhile(lambda each: each[0] != name, self._shards))
            for group in groups:
                group.added[column], first = values[first : first + group.rows], first + group.rows
        return groups


def open_shards(path: PathName) -> Shards:
    return Shards(path)


def holds_shards(path: str) -> bool:
    """Whether `select` or `mine` wrote this folder, or began to."""
    return ("://" in path or os.path.isdir(path)) and FolderStore(path).read(RUN) is not None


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
    return Shards(path, allow_unfinished).batches(
        split, columns, batch_size, lambda rows: _part(_part(rows, rank, world_size), worker, num_workers)
    )


def _part(rows: range, index: int, count: int) -> range:
    return rows[len(rows) * index // count : len(rows) * (index + 1) // count]


def _overlaps(sizes: Iterable[int], wanted: range) -> Iterator[tuple[int, range]]:
    """For consecutive blocks of these sizes: each one that holds wanted rows, and where in it they are."""
    first = 0
    for index, size in enumerate(sizes):
        if inside := range(max(wanted.start - first, 0), min(wanted.stop - first, size)):
            yield index, inside
        first += size


@contextlib.contextmanager
def _opened(store: FolderStore, name: str, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with store.open(name) as stream:
        try:
            yield pq.ParquetFile(stream, metadata=footer, page_checksum_verification=True, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{store.locate(name)} cannot be read ({error}); {_RUN_AGAIN}") from None


def in_batches(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    parts: list[pa.RecordBatch] = []
    room = size
    for rows in batches:
        while len(rows):
            parts.append(rows.slice(0, room))
            rows, room = rows.slice(len(parts[-1])), room - len(parts[-1])
            if room == 0:
                yield pa.concat_batches(parts)
                parts, room = [], size
    if parts:
        yield pa.concat_batches(parts)
