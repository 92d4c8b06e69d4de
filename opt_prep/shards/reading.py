"""Open a shard folder, and read its rows in batches."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.schema import SPLITS
from opt_prep.core.settings import Settings
from opt_prep.shards.columns import choose_columns
from opt_prep.shards.description import RunDescription
from opt_prep.shards.inventory import Inventory, read_run
from opt_prep.storage.folder import FolderStore

_RUN_AGAIN = "run its 'opt-prep select' command again"


@dataclass(frozen=True)
class Shards:
    settings: Settings
    algorithm: int
    word_tables: str
    # The Parquet files of each split that has any, in order.
    files: dict[str, list[str]]
    # The number of rows of each such split.
    rows: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class _Shard:
    name: str
    split: str
    rows: int


@dataclass(frozen=True)
class RowGroup:
    """About 8 MB of one shard. Any thread may read it."""

    store: FolderStore
    shard: str
    footer: pq.FileMetaData
    number: int

    @property
    def rows(self) -> int:
        return self.footer.row_group(self.number).num_rows

    def schema(self) -> pa.Schema:
        with _opened(self.store, self.shard, self.footer) as file:
            return file.schema_arrow

    def read(self, columns: Sequence[str] | None) -> pa.RecordBatch:
        with _opened(self.store, self.shard, self.footer) as file:
            table = file.read_row_group(self.number, columns, use_threads=False)
        batches = table.to_batches()
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)

    def take(self, columns: Sequence[str] | None, rows: Ints) -> pa.Table:
        """These ascending rows. Nothing after the last is decoded."""
        with _opened(self.store, self.shard, self.footer) as file:
            batches = file.iter_batches(int(rows[-1]) + 1, [self.number], columns, use_threads=False)
            head = [next(batches)]
            # Arrow may give fewer rows than it was asked for.
            while sum(map(len, head)) <= rows[-1]:
                head.append(next(batches))
        return pa.Table.from_batches(head).take(arrays.numbers(rows))


def open_shards(path: str | os.PathLike[str]) -> Shards:
    """Refuses a folder that is not finished, or that lacks a shard or part of one."""
    store = FolderStore(path)
    run = read_run(store)
    shards = _committed_shards(store, run, allow_unfinished=False)
    by_split = {split: found for split in SPLITS if (found := [s for s in shards if s.split == split])}
    return Shards(
        Settings.from_record(run.settings),
        run.algorithm,
        run.word_tables,
        {split: [store.locate(shard.name) for shard in found] for split, found in by_split.items()},
        {split: sum(shard.rows for shard in found) for split, found in by_split.items()},
    )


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
    store = FolderStore(path)
    shards = _shards_of_split(store, split, allow_unfinished)
    if shards and columns is not None:
        with store.open(shards[0].name) as stream:
            columns = choose_columns(pq.read_schema(stream), columns).names
    wanted = _part(_part(range(sum(shard.rows for shard in shards)), rank, world_size), worker, num_workers)
    return in_batches(_read_rows(store, shards, wanted, columns), batch_size)


def row_groups(path: str | os.PathLike[str], split: str | None = None) -> Iterator[RowGroup]:
    """All rows in order, in portions that have not been read yet."""
    store = FolderStore(path)
    return (group for shard in _shards_of_split(store, split, False) for group in _groups_of(store, shard))


def _shards_of_split(store: FolderStore, split: str | None, allow_unfinished: bool) -> list[_Shard]:
    run = read_run(store)
    splits = [name for name in SPLITS if any(each.split == name for each in run.inputs)]
    if split not in (None, *splits):
        raise UsageError(f"{store.location} has no split {split!r}; it has {', '.join(splits)}")
    return [each for each in _committed_shards(store, run, allow_unfinished) if split in (None, each.split)]


def _committed_shards(store: FolderStore, run: RunDescription, allow_unfinished: bool) -> list[_Shard]:
    inventory = Inventory(store, run)
    findings = inventory.examine(inventory.units())
    if inventory.marked_finished:
        for unit, fault in findings.faulty.items():
            raise InputError(f"{store.locate(inventory.shard(unit))} {fault}; {_RUN_AGAIN}")
    if not allow_unfinished and not (inventory.marked_finished and inventory.is_complete()):
        raise InputError(f"{store.location} is unfinished; {_RUN_AGAIN}")
    return [
        _Shard(inventory.shard(unit), run.inputs[unit.file].split, record.rows)
        for unit, record in findings.committed.items()
        if record.rows
    ]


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


def _group_sizes(file: pq.ParquetFile, shard: _Shard) -> list[int]:
    if file.metadata.num_rows != shard.rows:
        raise pa.ArrowInvalid("it has another number of rows than its record")
    return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def _groups_of(store: FolderStore, shard: _Shard) -> list[RowGroup]:
    with _opened(store, shard.name) as file:
        sizes = _group_sizes(file, shard)
        return [RowGroup(store, shard.name, file.metadata, number) for number in range(len(sizes))]


def _read_rows(
    store: FolderStore, shards: list[_Shard], wanted: range, columns: Sequence[str] | None
) -> Iterator[pa.Table]:
    for index, rows in _overlaps((shard.rows for shard in shards), wanted):
        with _opened(store, shards[index].name) as file:
            for group, inside in _overlaps(_group_sizes(file, shards[index]), rows):
                # Without threads: loaders fork, and run a reader on every core already.
                table = file.read_row_group(group, columns, use_threads=False)
                yield table.slice(inside.start, len(inside))


def in_batches(tables: Iterable[pa.Table], size: int) -> Iterator[pa.RecordBatch]:
    parts: list[pa.RecordBatch] = []
    room = size
    for rows in (batch for table in tables for batch in table.to_batches()):
        while len(rows):
            parts.append(rows.slice(0, room))
            rows, room = rows.slice(len(parts[-1])), room - len(parts[-1])
            if room == 0:
                yield pa.concat_batches(parts)
                parts, room = [], size
    if parts:
        yield pa.concat_batches(parts)
