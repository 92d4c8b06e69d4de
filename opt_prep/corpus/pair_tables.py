"""A table as an input of pairs, whichever way it holds or names their documents."""

import functools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import LoadedPairs
from opt_prep.base.errors import InputError
from opt_prep.base.options import Paths, listed
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES
from opt_prep.corpus.listing import DocumentTables
from opt_prep.corpus.pair_input import PairInput, to_batches
from opt_prep.corpus.reading import DocumentFolder
from opt_prep.corpus.roles import (
    IDS,
    TEXTS,
    ColumnRoles,
    find_pair_ids,
    find_roles,
    find_triplets,
    has_labels,
    may_be_labels,
    may_be_splits,
)
from opt_prep.files import locations, values
from opt_prep.files.content import FileContent
from opt_prep.files.locations import ANYWHERE
from opt_prep.files.table import START, Chunk, ColumnRequest, Faults, Pace, Position, RawRows, Table

# The tables of documents that pairs name by id, which a process keeps open.

_opening = threading.Lock()


def open_documents(tables: Paths, options: ReadOptions) -> DocumentTables:
    """A process reads each side's tables once for all of its inputs."""
    versions = tuple((each, FileContent(each).fingerprint()) for each in listed(tables))
    with _opening:
        return _open_tables(versions, _for_tables(options))


def _for_tables(options: ReadOptions) -> ReadOptions:
    """The other options describe the table of pairs."""
    shared = ("encoding", "on_error", "max_record_mb", "max_json_depth")
    return ReadOptions(**{name: getattr(options, name) for name in shared})


@functools.lru_cache(maxsize=2)
def _open_tables(versions: tuple[tuple[str, str | None], ...], options: ReadOptions) -> DocumentTables:
    return DocumentTables([location for location, _ in versions], options)


# The tables of sentence-transformers: each row has an anchor, a positive and any number of negatives.

_PAIR_COLUMNS = ("source", "target", "label", "id")
_SENTENCES = pa.list_(pa.large_string())


class TripletTable(Table):
    """Shows each row of such a table as several records: the anchor with each of the others in turn."""

    def __init__(self, table: Table, columns: list[str], id_column: str | None) -> None:
        """`columns` are the anchor, the positive and the negatives."""
        super().__init__()
        self._table, self._id, (self._anchor, *self.targets) = table, id_column, columns
        self.names = [
            *_PAIR_COLUMNS,
            *(name for name in table.names if name not in (*columns, id_column, *_PAIR_COLUMNS)),
        ]
        self.notes = [
            *table.notes,
            f"each {self._anchor!r} is paired with {', '.join(map(repr, self.targets))}",
        ]
        # Negatives that only later rows could have. They must not be passed over.
        known, count = table.columns(), len(self.targets)
        further = (name for name in ("negative", f"negative_{count}") if not known.has(name))
        self._further = list(filter(None, map(known.optional, further)))

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        width = len(self.targets)
        for found in self._table.skim(
            self._own(request, self.targets), Position(start.record // width, start.offset)
        ):
            blanks = None if found.blanks is None else np.kron(found.blanks, np.arange(width) == 0)
            offsets, sizes = np.repeat(found.offsets, width), np.repeat(2 * found.sizes // (width + 1), width)
            chunk = Chunk(found.first * width, offsets, sizes, found, blanks=blanks)
            yield chunk.between(max(start.record - chunk.first, 0), chunk.count)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        """Each target is parsed by itself, so that a bad negative does not cost the positive."""
        rows, targets = np.divmod(np.arange(chunk.part.start, chunk.part.stop), len(self.targets))
        own = chunk.content.between(rows[0], rows[-1] + 1)
        parts = [self._pairs(own, request, target) for target in self.targets]
        rows -= rows[0]
        order = arrays.numbers(targets * own.count + rows)
        joined = RawRows(
            chunk.count,
            {
                name: pa.concat_arrays([part.columns[name] for part in parts]).take(order)
                for name in request.names
            },
        )
        for name in request.documents:
            if any(name in part.lists for part in parts):
                lists = [
                    part.lists.get(name, pa.nulls(own.count, _SENTENCES)).cast(_SENTENCES) for part in parts
                ]
                joined.lists[name] = pa.concat_arrays(lists).take(order)
        for record, (row, target) in enumerate(zip(rows.tolist(), targets.tolist(), strict=True)):
            if row in parts[target].faults:
                joined.faults[record] = parts[target].faults[row]
        return joined

    def first_row(self, names: Sequence[str]) -> list[object]:
        return self._table.first_row([self._anchor, self.targets[0]])

    def size(self) -> int | None:
        return self._table.size()

    def shares_reading(self) -> bool:
        return self._table.shares_reading()

    def column_type(self, name: str) -> pa.DataType | None:
        return self._table.column_type(name)

    def locate(self, record: int) -> str | None:
        return self._table.locate(record // len(self.targets))

    def _own(self, request: ColumnRequest, targets: list[str]) -> ColumnRequest:
        """The request in the table's own names."""
        texts = (self._anchor, *targets)
        names = [
            *texts,
            *filter(None, [self._id]),
            *(name for name in request.names if name not in _PAIR_COLUMNS),
        ]
        return ColumnRequest((*names, *self._further), texts if request.documents else (), pace=request.pace)

    def _pairs(self, chunk: Chunk, request: ColumnRequest, target: str) -> RawRows:
        """The anchor with one target. Each column gets one type, so that the targets can be joined."""
        rows = self._table.parse(chunk, self._own(request, [target]))
        for name in self._further:
            cause = f"it has {name!r}, which the first rows lack; give all rows the same columns"
            rows.faults.add(arrays.validity(rows.columns[name]), cause)
        pairs = replace(rows, columns=dict(rows.columns), lists={})
        for side, name in (("source", self._anchor), ("target", target)):
            column, lists = rows.columns[name], rows.lists.get(name)
            if values.is_list(column.type) and request.documents:
                column, lists = arrays.repeated("", rows.count), column
            pairs.columns[side] = values.as_text(column, name, rows.faults).cast(pa.large_string())
            if lists is not None:
                pairs.lists[side] = lists
        pairs.columns["label"] = arrays.repeated("1" if target == self.targets[0] else "0", rows.count)
        given = (
            values.as_text(rows.columns[self._id], self._id, rows.faults).to_pylist()
            if self._id
            else [None] * rows.count
        )
        pairs.columns["id"] = arrays.strings([f"{each}:{target}" if each else None for each in given])
        return pairs


class TableInput(PairInput):
    """A table in memory, or the base of one in a file. Paths in it are relative to `folder`."""

    def __init__(
        self,
        location: str,
        name: str,
        split: str | None,
        options: ReadOptions,
        table: Table,
        folder: str = "",
    ) -> None:
        allowed = [
            each if each == ANYWHERE else locations.anchored(each) for each in listed(options.allow_paths)
        ]
        super().__init__(location, name, split, replace(options, allow_paths=allowed))
        self._table, self._folder = table, locations.anchored(folder)
        self._document_tables = [tuple(map(locations.anchored, side)) for side in options.document_tables()]
        # The columns that each give one pair of a row, where a row gives several.
        self._targets: list[str] = []
        try:
            self._roles = self._find_roles()
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        # Other inputs of the run may widen these types.
        self.kept = [self._kept_field(name, column) for name, column in self._roles.kept.items()]

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        stores = self._stores()
        for chunk in self._table.skim(replace(self._request(), pace=pace), start):
            if stores:
                sides = zip(stores, self._references(chunk), strict=True)
                named = sum(
                    np.array([store.size(name) if name else 0 for name in names]) for store, names in sides
                )
                chunk = replace(chunk, sizes=chunk.sizes + named, documents=stores)
            yield chunk

    def load(self, chunk: Chunk, named_by: PairInput | None = None) -> LoadedPairs:
        """`named_by` gives the rows their ids in its place."""
        rows = self._table.parse(chunk, self._request())
        if not chunk.documents:
            self._check_texts(rows)
        roles = _look_up(rows, self._roles, chunk.documents) if chunk.documents else self._roles
        return to_batches(named_by or self, chunk.records, rows, roles)

    def fingerprint(self) -> str | None:
        return None

    def size(self) -> int | None:
        return self._table.size()

    def shares_reading(self) -> bool:
        return self._table.shares_reading()

    def column_names(self) -> list[str]:
        return self._table.names

    def kept_fields(self) -> list[pa.Field]:
        return self.kept

    def unread_labels(self) -> str | None:
        if self._roles.label in self._table.names or self.options.label_col is not None:
            return None
        return next((name for name, cells in self._unused().items() if may_be_labels(name, cells)), None)

    def read_splits(self) -> None:
        unused = self._unused() | {name: set[str]() for name in self._roles.kept.values()}
        column = next((name for name, cells in unused.items() if may_be_splits(name, cells)), None)
        self._roles = replace(self._roles, split=column)

    def row_number(self, record: int) -> int:
        return record // max(len(self._targets), 1) + 1

    def row_ids(self, records: Ints) -> pa.Array:
        if not self._targets:
            return super().row_ids(records)
        places = (divmod(record, len(self._targets)) for record in records.tolist())
        return arrays.strings([f"{self.name}:{row + 1}:{self._targets[target]}" for row, target in places])

    def _check_texts(self, rows: RawRows) -> None:
        """For a subclass that has only guessed that its cells are documents."""

    def _find_roles(self) -> ColumnRoles:
        columns, options = self._table.columns(), self.options
        if not (triplets := find_triplets(columns, options)):
            return find_roles(columns, options)
        if len(triplets) == 2 and has_labels(columns, options):
            return find_roles(columns, replace(options, source_col=triplets[0], target_col=triplets[1]))
        if options.label_col:
            raise InputError(
                "its negatives give its labels; for --label-col, give --source-col and --target-col"
            )
        self._table = TripletTable(self._table, triplets, find_pair_ids(columns, options))
        self._targets = self._table.targets
        return find_roles(self._table.columns(), replace(options, id_col=None))

    def _request(self) -> ColumnRequest:
        roles = self._roles
        documents = roles.documents if roles.holds == TEXTS else ()
        return ColumnRequest(roles.names(), documents, roles.documents, roles.id, roles.fallbacks)

    def _kept_field(self, name: str, column: str) -> pa.Field:
        if (kind := self._table.column_type(column)) is None:
            listed = self._table.columns().listed()
            raise InputError(f"{self.location}: there is no column {name!r} for --keep. {listed}")
        return pa.field(name, kind)

    def _stores(self) -> Sequence[DocumentTables | DocumentFolder]:
        """The source's and the target's; none when the table holds the documents."""
        if self._roles.holds == IDS:
            return [open_documents(tables, self.options) for tables in self._document_tables]
        return [] if self._roles.holds == TEXTS else [self._files()] * 2

    def _files(self) -> DocumentFolder:
        return DocumentFolder(self._folder, self.options, confined=True)

    def _unused(self) -> dict[str, set[str]]:
        """The columns that have no role, each with the beginnings of its first cells."""
        names = [name for name in self._table.names if name and name not in self._roles.names()]
        request = ColumnRequest(tuple(dict.fromkeys(names)))
        for chunk in self._table.skim(request, START) if names and not self._targets else ():
            rows = self._table.parse(chunk, request)
            cells = (values.as_text(rows.columns[name], name, Faults()).to_pylist() for name in request.names)
            return {
                name: {each.strip()[:40] for each in own if each}
                for name, own in zip(request.names, cells, strict=True)
            }
        return {}

    def _references(self, chunk: Chunk) -> list[list[str | None]]:
        """For each side, the name of each row's document. None in a row that is faulty."""
        rows = self._table.parse(chunk, self._request())
        sides = [values.as_text(rows.columns[name], name, rows.faults) for name in self._roles.documents]
        return [
            [None if row in rows.faults else name for row, name in enumerate(side.to_pylist())]
            for side in sides
        ]


def _look_up(
    rows: RawRows, roles: ColumnRoles, stores: Sequence[DocumentTables | DocumentFolder]
) -> ColumnRoles:
    """Add the named documents to the rows, as columns that no input can have."""
    added, added_ids = (tuple(f"\0{side}{suffix}" for side in SIDES) for suffix in ("", "_id"))
    for name, given, column, store in zip(roles.documents, roles.document_ids, added, stores, strict=True):
        names = values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(names), f"{name!r} is missing or empty, so it names no document")
        rows.columns[column], lists = store.fetch(names.to_pylist(), rows.faults)
        if lists is not None:
            rows.lists[column] = lists
        if given and rows.columns[given].null_count < rows.count:
            names = values.as_text(rows.columns[given], given, rows.faults, empty_is_null=True).fill_null(
                names
            )
        rows.columns[f"{column}_id"] = names
    return replace(roles, documents=added, document_ids=added_ids)
