"""Parquet files, Arrow files and streams, and Arrow tables and pandas frames in memory."""

import contextlib
import functools
import json
import logging
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.files import access, locations, values
from opt_prep.files.content import FileContent, WholeReads
from opt_prep.files.table import (
    CHUNK_BYTES,
    Chunk,
    ColumnRequest,
    Position,
    RawRows,
    Table,
    too_large,
)
from opt_prep.files.values import as_classic, as_documents, is_bytes, is_list, plain_type

_log = logging.getLogger(__name__)
ARROW_FILE_MAGIC = b"ARROW1"
# The names that Parquet's footer has for a compression, where the writer wants others.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}
# A row group's first batch has at most so many rows, and later ones grow up to `_MOST_ROWS`.
_PROBED_ROWS = 16
_MOST_ROWS = 4096

_BINARY = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}


class _ArrowTable(Table):
    """A table that comes as Arrow batches. Its offsets are record numbers."""

    def __init__(self, schema: pa.Schema, options: ReadOptions) -> None:
        super().__init__()
        self.names = schema.names
        self._schema = schema.remove_metadata()
        self._limit_mb = options.max_record_mb
        self._class_labels = _class_labels(schema)

    @abstractmethod
    def batches(self, names: list[str], record: int, scale: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield batches with their first records' numbers, from this record or from some way before it."""

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        most = _MOST_ROWS * request.scale
        for first, whole in self.batches(list(request.names), start.record, request.scale):
            for skipped in range(max(start.record - first, 0), len(whole), most):
                columns = whole.slice(skipped, most).columns
                batch = pa.RecordBatch.from_arrays(list(map(as_classic, columns)), whole.schema.names)
                yield Chunk.numbered(first + skipped, _row_sizes(batch), batch)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        batch = chunk.content[chunk.part]
        rows = RawRows(len(batch), dict(zip(batch.schema.names, batch.columns, strict=True)))
        rows.faults.add(_row_sizes(batch) > self._limit_mb << 20, too_large("it", self._limit_mb))
        for name in self._class_labels & rows.columns.keys():
            labels = arrays.values_of(rows.columns[name].cast(pa.int64()), np.int64)
            rows.columns[name] = arrays.numbers(labels, arrays.validity(rows.columns[name]) & (labels >= 0))
        for name in request.documents:
            rows.columns[name] = as_documents(rows.columns[name], name, rows.faults)
        return rows

    def first_row(self, names: Sequence[str]) -> list[object]:
        if not all(is_bytes(plain_type(self._schema.field(name).type)) for name in names):
            return []
        with contextlib.closing(self.batches(list(dict.fromkeys(names)), 0, scale=1)) as batches:  # type: ignore[type-var]
            for _, batch in batches:
                with contextlib.suppress(UnicodeDecodeError, IndexError):
                    return [batch[name][0].as_py() for name in names]
                break
        return []

    def may_hold_text(self, name: str) -> bool:
        kind = self.column_type(name)
        return is_bytes(kind) or pa.types.is_nested(kind)

    def column_type(self, name: str) -> pa.DataType:
        return plain_type(self._schema.field(name).type)


class MemoryTable(_ArrowTable):
    def __init__(self, table: pa.Table, options: ReadOptions) -> None:
        super().__init__(table.schema, options)
        self._table = table

    def batches(self, names: list[str], record: int, scale: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        return _numbered(iter(self._table.select(names).to_batches()), 0)

    def size(self) -> int:
        return len(self._table)

    def whole_batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self._table.to_batches(_MOST_ROWS))

    def writer_like(self, sink: Any) -> Any:
        import pyarrow.parquet as pq

        return pq.ParquetWriter(sink, self._table.schema)


class DataFrameTable(MemoryTable):
    """A pandas frame, whose cells may be any Python objects.

    A column that Arrow cannot convert is spelled out cell by cell, so that an odd cell costs only its row.
    """

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._odd_columns: dict[str, list[Any]] = {}
        names = []
        columns = []
        for name, series in _named_series(frame):
            names.append(name)
            try:
                columns.append(pa.array(series, from_pandas=True))
            except (pa.ArrowException, TypeError, ValueError, OverflowError):
                cells = [
                    None if missing else cell for cell, missing in zip(series, series.isna(), strict=True)
                ]
                self._odd_columns[name] = cells
                columns.append(values.joined([_spelled_out(cell) for cell in cells]))
        super().__init__(pa.Table.from_arrays(columns, names=names), options)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = super().parse(chunk, request)
        for name in request.documents:
            if name in self._odd_columns:
                _read_documents(self._odd_columns[name][chunk.first : chunk.first + chunk.count], name, rows)
        return rows


class ParquetTable(_ArrowTable):
    def __init__(self, content: FileContent, options: ReadOptions) -> None:
        self.content = content
        with self._open() as file:
            super().__init__(file.schema_arrow, options)
            self._count = file.metadata.num_rows
            self._groups = file.num_row_groups
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_count("its row groups hold", sum(group.num_rows for group in groups), self._count)
            first = file.metadata.row_group(0) if self._groups else None
            # Over a kilobyte for each row, beyond a megabyte for the group itself.
            self._has_long_rows = bool(first and first.total_byte_size > 1024 * (first.num_rows + 1024))

    def size(self) -> int:
        return self._count

    def first_row(self, names: Sequence[str]) -> list[object]:
        # Rows this long hold no file names, and their first page is slow to decode. The columns' statistics
        # would tell too, but Arrow aborts the process when it reads damaged ones.
        return [] if self._has_long_rows else super().first_row(names)

    def batches(self, names: list[str], record: int, scale: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        with self._open() as file:
            # The size of a row in the latest batch.
            row_bytes = 0
            end = 0
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                first = end
                end += group.num_rows
                if end <= max(record, first):
                    continue
                # The stated size is too low where a dictionary holds repeated documents.
                stated = group.total_byte_size // group.num_rows
                decoded = _decode(file, index, names, max(stated, row_bytes), scale)
                for number, batch in _numbered(decoded, first):
                    row_bytes = batch.get_total_buffer_size() // len(batch)
                    yield number, batch

    def whole_batches(self) -> Iterator[pa.RecordBatch]:
        with self._open(int96_unit=self._int96_unit) as file:
            yield from file.iter_batches(_MOST_ROWS, use_threads=False)

    def writer_like(self, sink: Any) -> Any:
        import pyarrow.parquet as pq

        with self._open(int96_unit=self._int96_unit) as file:
            codec = file.metadata.row_group(0).column(0).compression if self._groups else "SNAPPY"
            # The writer can only give the type INT96 to all timestamps or to none.
            has_others = any(column.logical_type.type == "TIMESTAMP" for column in file.schema)
            return pq.ParquetWriter(
                sink,
                file.schema_arrow,
                compression=_CODECS.get(codec, codec),
                use_deprecated_int96_timestamps=not has_others,
            )

    @functools.cached_property
    def _int96_unit(self) -> str:
        """The unit that loses nothing of Spark's INT96 timestamps.

        They have nanoseconds and any year, and Arrow's have only one or the other.
        """
        with self._open(int96_unit="ns") as fine, self._open(int96_unit="us") as coarse:
            paths = [column.path for column in fine.schema if column.physical_type == "INT96"]
            has_nanoseconds = False
            has_far_years = False
            for path in paths:
                batches = (file.iter_batches(_MOST_ROWS, columns=[path]) for file in (fine, coarse))
                for fine_batch, coarse_batch in zip(*batches, strict=True):
                    microseconds = _innermost_numbers(coarse_batch.column(0))
                    is_far = np.abs(microseconds) >= 2**63 // 1000
                    has_far_years |= bool(is_far.any())
                    # Both sides wrap around alike.
                    nanoseconds = _innermost_numbers(fine_batch.column(0))
                    has_nanoseconds |= bool((nanoseconds - 1000 * microseconds).any())
        if has_nanoseconds and has_far_years:
            raise InputError(
                f"{self.content.label} has INT96 timestamps with nanoseconds, and years before 1677 or after "
                "2262, which cannot both be written again; save it with timestamps in microseconds"
            )
        return "us" if has_far_years else "ns"

    @contextlib.contextmanager
    def _open(self, int96_unit: str = "ns") -> Iterator[Any]:
        import pyarrow.parquet as pq

        with _native_file(self.content) as file:
            # With a buffer, a row group is read page by page rather than whole.
            yield pq.ParquetFile(
                file,
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )


class IpcTable(_ArrowTable):
    """An Arrow file or stream."""

    def __init__(self, content: FileContent, head: bytes, options: ReadOptions) -> None:
        self.content = content
        self._is_stream = not head.startswith(ARROW_FILE_MAGIC)
        with self._open() as reader:
            super().__init__(reader.schema, options)

    def size(self) -> None:
        return None

    def batches(self, names: list[str], record: int, scale: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        with self._open() as reader:
            selected = (batch.select(names) for batch in self._stored_batches(reader))
            for first, batch in _numbered(selected, 0):
                # Kernels trust these offsets, so check them. Bad UTF-8 is only its own row's fault.
                for column in batch.columns:
                    binary = _BINARY.get(column.type)
                    (column if binary is None else column.view(binary)).validate(full=True)
                yield first, batch

    def whole_batches(self) -> Iterator[pa.RecordBatch]:
        with self._open() as reader:
            yield from self._stored_batches(reader)

    def writer_like(self, sink: Any) -> Any:
        new_writer = pa.ipc.new_stream if self._is_stream else pa.ipc.new_file
        with self._open() as reader:
            return new_writer(sink, reader.schema)

    def _stored_batches(self, reader: Any) -> Iterator[pa.RecordBatch]:
        return reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if self._is_stream:
            with self.content.open() as stream:
                reads = WholeReads(stream)
                yield pa.ipc.open_stream(reads, options=options)
                # Arrow takes a stream that stops between two batches for a whole one.
                if reads.reached_end:
                    _log.warning("%s has no end marker, so it may be cut short", self.content.label)
        else:
            with _native_file(self.content) as file:
                yield pa.ipc.open_file(file, options=options)


@contextlib.contextmanager
def _native_file(content: FileContent) -> Iterator[Any]:
    """Open a file for Arrow. It reads a plain local one by itself, without the GIL."""
    if content.is_pipe or content.compression or locations.is_remote(content.location):
        with content.random_access() as file:
            yield file
    else:
        with access.reading(content.label), pa.OSFile(os.fsencode(content.location)) as file:
            yield file


def _decode(file: Any, group: int, names: list[str], row_bytes: int, scale: int) -> Iterator[pa.RecordBatch]:
    """Yield a row group in batches of about a chunk's size, each sized by the one before."""
    rows = min(CHUNK_BYTES // max(row_bytes, 1) + 1, _PROBED_ROWS)
    declared = file.metadata.row_group(group).num_rows
    decoded = 0
    for batch in file.iter_batches(rows, [group], names, use_threads=False):
        # Arrow does not check a dictionary's indices as it decodes them. Texts are checked row by row later.
        for column in batch.columns:
            if not is_bytes(column.type.value_type if is_list(column.type) else column.type):
                column.validate(full=True)
        decoded += len(batch)
        if decoded > declared:
            break
        yield batch.select(names)
        fitting = CHUNK_BYTES * scale * len(batch) // max(batch.get_total_buffer_size(), 1) + 1
        rows = min(fitting, 4 * rows, _MOST_ROWS * scale)
        file.reader.set_batch_size(rows)
    _check_count(f"row group {group + 1} gives", decoded, declared)


def _innermost_numbers(column: pa.Array) -> arrays.Ints:
    """Return the timestamps of a column that has one leaf of them, however it is nested."""
    while not pa.types.is_timestamp(column.type):
        if pa.types.is_struct(column.type):
            column = column.field(column.type.num_fields - 1)
        else:
            column = column.values
    return arrays.values_of(column, np.int64)[arrays.validity(column)]


def _class_labels(schema: pa.Schema) -> set[str]:
    """Return the columns in which Hugging Face's libraries write -1 for no label."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        whole = (field.name for field in schema if pa.types.is_integer(field.type))
        return {name for name in whole if features[name]["_type"] == "ClassLabel"}
    except (TypeError, KeyError, ValueError):
        return set()


def _check_count(what: str, actual: int, declared: int) -> None:
    if actual != declared:
        raise OSError(f"it is damaged: {what} {actual:,} rows, but its footer declares {declared:,}")


def _numbered(batches: Iterator[pa.RecordBatch], first: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        if len(batch):
            yield first, batch
        first += len(batch)


def _row_sizes(batch: pa.RecordBatch) -> arrays.Ints:
    return sum(map(_cell_sizes, batch.columns), np.zeros(len(batch), np.int64))


def _cell_sizes(column: pa.Array) -> arrays.Ints:
    """Return the bytes of each cell: exact for texts and sentence lists, and else the column's mean."""
    if is_bytes(column.type):
        return np.diff(arrays.offsets_in(column))
    if is_list(column.type) and is_bytes(column.type.value_type):
        bounds = arrays.offsets_in(column)
        sentences = column.values.slice(bounds[0], bounds[-1] - bounds[0])
        return np.diff(arrays.offsets_in(sentences)[bounds - bounds[0]])
    if pa.types.is_dictionary(column.type) and len(column.dictionary):
        return np.full(len(column), column.dictionary.nbytes // len(column.dictionary))
    return np.full(len(column), min(column.nbytes // len(column), CHUNK_BYTES // 16))


def _named_series(frame: Any) -> list[tuple[str, Any]]:
    """Return the columns, and the levels of an index that does more than count, named as by `pa.table`."""
    named = [(str(name).encode(errors="backslashreplace").decode(), series) for name, series in frame.items()]
    if type(frame.index).__name__ == "RangeIndex":
        return named
    for level, name in enumerate(frame.index.names):
        has_free_name = name is not None and str(name) not in dict(named)
        column_name = str(name) if has_free_name else f"__index_level_{level}__"
        named.append((column_name, frame.index.get_level_values(level)))
    return named


def _read_documents(cells: Sequence[Any], name: str, rows: RawRows) -> None:
    """Add the cells that are lists of sentences to `rows`, and reject those that are no documents."""
    lists: list[list[bytes] | None] = [None] * len(cells)
    for row, cell in enumerate(cells):
        items = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            try:
                lists[row] = [item.encode() for item in items]
            except UnicodeEncodeError:
                rows.faults.setdefault(row, f"{name!r} is not valid UTF-8")
        elif not isinstance(cell, str | bytes):
            rows.faults.setdefault(row, values.not_a_document(name))
    rows.lists[name] = values.sentence_lists(lists)


def _spelled_out(cell: object) -> bytes | None:
    if isinstance(cell, bytes):
        return cell
    text = values.spell(cell)
    # Half of a surrogate pair becomes bytes that are not UTF-8, which are refused with their row.
    return None if text is None else text.encode(errors="surrogatepass")
