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
from opt_prep.files.table import START, Chunk, ColumnRequest, Faults, Position, RawRows, Table

# The columns that a table of triplets shows in place of its own.
_PAIR_COLUMNS = ("source", "target", "label", "id")
_SENTENCES = pa.list_(pa.large_string())
# So many characters of a cell are enough to guess what its column holds.
_CELL_BEGINNING = 40

_opening = threading.Lock()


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
            path if path == ANYWHERE else locations.anchored(path) for path in listed(options.allow_paths)
        ]
        super().__init__(location, name, split, replace(options, allow_paths=allowed))
        self._table = table
        self._folder = locations.anchored(folder)
        # For each side, the tables in which its documents are looked up by id.
        self._document_tables = [tuple(map(locations.anchored, side)) for side in options.document_tables()]
        # The columns that each give one pair of a row, where a row gives several.
        self._targets: list[str] = []
        try:
            self._roles = self._find_roles()
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        # Other inputs of the run may widen these types.
        self.kept = [self._kept_field(name, column) for name, column in self._roles.kept.items()]

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        stores = self._stores()
        for chunk in self._table.find_chunks(replace(self._request(), scale=scale), start):
            if stores:
                # A chunk is cut by its size, so the documents that it names must count.
                sizes = chunk.sizes
                for store, names in zip(stores, self._references(chunk), strict=True):
                    sizes = sizes + np.array([store.size(name) if name else 0 for name in names])
                chunk = replace(chunk, sizes=sizes, documents=stores)
            yield chunk

    def load(self, chunk: Chunk) -> LoadedPairs:
        rows = self._table.parse(chunk, self._request())
        if chunk.documents:
            roles = _fetch_documents(rows, self._roles, chunk.documents)
        else:
            self._check_texts(rows)
            roles = self._roles
        return to_batches(self, chunk.records, rows, roles)

    def fingerprint(self) -> str | None:
        return None

    def size(self) -> int | None:
        return self._table.size()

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
        """A subclass that has only guessed that its cells are documents checks that guess here."""

    def _find_roles(self) -> ColumnRoles:
        columns = self._table.columns()
        options = self.options
        triplets = find_triplets(columns, options)
        if not triplets:
            return find_roles(columns, options)
        if len(triplets) == 2 and has_labels(columns, options):
            return find_roles(columns, replace(options, source_col=triplets[0], target_col=triplets[1]))
        if options.label_col:
            raise InputError(
                "its negatives give its labels; for --label-col, give --source-col and --target-col"
            )
        self._table = _TripletTable(self._table, triplets, find_pair_ids(columns, options))
        self._targets = self._table.targets
        return find_roles(self._table.columns(), replace(options, id_col=None))

    def _request(self) -> ColumnRequest:
        roles = self._roles
        documents = roles.documents if roles.holds == TEXTS else ()
        return ColumnRequest(roles.names(), documents, roles.documents, roles.id, roles.fallbacks)

    def _kept_field(self, name: str, column: str) -> pa.Field:
        kind = self._table.column_type(column)
        if kind is None:
            present = self._table.columns().listed()
            raise InputError(f"{self.location}: there is no column {name!r} for --keep. {present}")
        return pa.field(name, kind)

    def _stores(self) -> Sequence[DocumentTables | DocumentFolder]:
        """Return where each side's documents are looked up, or nothing if the table holds them itself."""
        if self._roles.holds == IDS:
            return [_open_documents(tables, self.options) for tables in self._document_tables]
        return [] if self._roles.holds == TEXTS else [self._files()] * 2

    def _files(self) -> DocumentFolder:
        return DocumentFolder(self._folder, self.options, confined=True)

    def _unused(self) -> dict[str, set[str]]:
        """Return the columns that play no part, each with the beginnings of its first cells."""
        names = [name for name in self._table.names if name and name not in self._roles.names()]
        if not names or self._targets:
            return {}
        request = ColumnRequest(tuple(dict.fromkeys(names)))
        first_chunk = next(self._table.find_chunks(request, START), None)
        if first_chunk is None:
            return {}
        rows = self._table.parse(first_chunk, request)
        unused = {}
        for name in request.names:
            cells = values.as_text(rows.columns[name], name, Faults()).to_pylist()
            unused[name] = {cell.strip()[:_CELL_BEGINNING] for cell in cells if cell}
        return unused

    def _references(self, chunk: Chunk) -> list[list[str | None]]:
        """Return, for each side, the name of each row's document. It is None in a faulty row."""
        rows = self._table.parse(chunk, self._request())
        sides = [values.as_text(rows.columns[name], name, rows.faults) for name in self._roles.documents]
        references = []
        for side in sides:
            names = side.to_pylist()
            references.append([None if row in rows.faults else name for row, name in enumerate(names)])
        return references


class _TripletTable(Table):
    """A table of sentence-transformers, whose rows have an anchor, a positive and any number of negatives.

    It shows each row as several records, which pair the anchor with each of these `targets` in turn.
    """

    def __init__(self, table: Table, columns: list[str], id_column: str | None) -> None:
        """`columns` are the anchor, the positive and the negatives."""
        super().__init__()
        self._table = table
        self._id = id_column
        self._anchor = columns[0]
        self.targets = columns[1:]
        others = [name for name in table.names if name not in (*columns, id_column, *_PAIR_COLUMNS)]
        self.names = [*_PAIR_COLUMNS, *others]
        shown_targets = ", ".join(map(repr, self.targets))
        self.notes = [*table.notes, f"each {self._anchor!r} is paired with {shown_targets}"]
        # These are negatives that only later rows could have. They must not be passed over.
        self._later_negatives = []
        known = table.columns()
        for name in ("negative", f"negative_{len(self.targets)}"):
            column = None if known.has(name) else known.optional(name)
            if column:
                self._later_negatives.append(column)

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        width = len(self.targets)
        first_row = Position(start.record // width, start.offset)
        for rows in self._table.find_chunks(self._inner_request(request, self.targets), first_row):
            # A pair holds two of its row's texts.
            sizes = np.repeat(2 * rows.sizes // (width + 1), width)
            blanks = None
            if rows.blanks is not None:
                blanks = np.zeros(rows.count * width, rows.blanks.dtype)
                blanks[::width] = rows.blanks
            chunk = Chunk(rows.first * width, np.repeat(rows.offsets, width), sizes, rows, blanks=blanks)
            yield chunk.between(max(start.record - chunk.first, 0), chunk.count)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        """Each target is parsed by itself, so that a bad negative does not cost the positive."""
        rows, targets = np.divmod(np.arange(chunk.part.start, chunk.part.stop), len(self.targets))
        inner = chunk.content.between(rows[0], rows[-1] + 1)
        rows -= rows[0]
        parts = [self._pairs(inner, request, target) for target in self.targets]
        # The place of each record among the parts, when those are put end to end.
        order = arrays.numbers(targets * inner.count + rows)
        joined = RawRows(chunk.count, {})
        for name in request.names:
            joined.columns[name] = pa.concat_arrays([part.columns[name] for part in parts]).take(order)
        for name in request.documents:
            if any(name in part.lists for part in parts):
                no_lists = pa.nulls(inner.count, _SENTENCES)
                lists = [part.lists.get(name, no_lists).cast(_SENTENCES) for part in parts]
                joined.lists[name] = pa.concat_arrays(lists).take(order)
        for record, (row, target) in enumerate(zip(rows.tolist(), targets.tolist(), strict=True)):
            if row in parts[target].faults:
                joined.faults[record] = parts[target].faults[row]
        return joined

    def first_row(self, names: Sequence[str]) -> list[object]:
        return self._table.first_row([self._anchor, self.targets[0]])

    def size(self) -> int | None:
        return self._table.size()

    def column_type(self, name: str) -> pa.DataType | None:
        return self._table.column_type(name)

    def locate(self, record: int) -> str | None:
        return self._table.locate(record // len(self.targets))

    def _inner_request(self, request: ColumnRequest, targets: list[str]) -> ColumnRequest:
        """Translate a request into the names of the table within."""
        texts = (self._anchor, *targets)
        ids = [self._id] if self._id else []
        others = [name for name in request.names if name not in _PAIR_COLUMNS]
        names = (*texts, *ids, *others, *self._later_negatives)
        return ColumnRequest(names, texts if request.documents else (), scale=request.scale)

    def _pairs(self, chunk: Chunk, request: ColumnRequest, target: str) -> RawRows:
        """Pair the anchor with one target. Each column gets one type, so that the targets can be joined."""
        rows = self._table.parse(chunk, self._inner_request(request, [target]))
        for name in self._later_negatives:
            cause = f"it has {name!r}, which the first rows lack; give all rows the same columns"
            rows.faults.add(arrays.validity(rows.columns[name]), cause)
        pairs = replace(rows, columns=dict(rows.columns), lists={})
        for side, name in (("source", self._anchor), ("target", target)):
            column = rows.columns[name]
            lists = rows.lists.get(name)
            if values.is_list(column.type) and request.documents:
                lists = column
                column = arrays.repeated("", rows.count)
            pairs.columns[side] = values.as_text(column, name, rows.faults).cast(pa.large_string())
            if lists is not None:
                pairs.lists[side] = lists
        is_positive = target == self.targets[0]
        pairs.columns["label"] = arrays.repeated("1" if is_positive else "0", rows.count)
        row_ids = [None] * rows.count
        if self._id:
            row_ids = values.as_text(rows.columns[self._id], self._id, rows.faults).to_pylist()
        pairs.columns["id"] = arrays.strings([f"{row_id}:{target}" if row_id else None for row_id in row_ids])
        return pairs


def _open_documents(tables: Paths, options: ReadOptions) -> DocumentTables:
    """Open one side's tables of documents. A process reads each version once for all its inputs."""
    versions = tuple((table, FileContent(table).fingerprint()) for table in listed(tables))
    # The other options describe the table of pairs.
    table_options = ReadOptions(
        encoding=options.encoding,
        on_error=options.on_error,
        max_record_mb=options.max_record_mb,
        max_json_depth=options.max_json_depth,
    )
    with _opening:
        return _open_tables(versions, table_options)


@functools.lru_cache(maxsize=2)
def _open_tables(versions: tuple[tuple[str, str | None], ...], options: ReadOptions) -> DocumentTables:
    return DocumentTables([location for location, _ in versions], options)


def _fetch_documents(
    rows: RawRows, roles: ColumnRoles, stores: Sequence[DocumentTables | DocumentFolder]
) -> ColumnRoles:
    """Add the documents that the rows name, with their ids, and return roles that point to those columns."""
    # No input can have columns with these names.
    text_columns = tuple(f"\0{side}" for side in SIDES)
    id_columns = tuple(f"\0{side}_id" for side in SIDES)
    for side, store in enumerate(stores):
        column = roles.documents[side]
        names = values.as_text(rows.columns[column], column, rows.faults, empty_is_null=True)
        rows.faults.add(~arrays.validity(names), f"{column!r} is missing or empty, so it names no document")
        texts, lists = store.fetch(names.to_pylist(), rows.faults)
        rows.columns[text_columns[side]] = texts
        if lists is not None:
            rows.lists[text_columns[side]] = lists
        # A document's name is its id, unless the row gives another.
        ids = names
        given = roles.document_ids[side]
        if given and rows.columns[given].null_count < rows.count:
            ids = values.as_text(rows.columns[given], given, rows.faults, empty_is_null=True).fill_null(names)
        rows.columns[id_columns[side]] = ids
    return replace(roles, documents=text_columns, document_ids=id_columns)
