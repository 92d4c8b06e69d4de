"""pandas frames, whose cells may be any Python objects."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from opt_prep.core.read_options import ReadOptions
from opt_prep.formats import values
from opt_prep.formats.arrow_tables import MemoryTable
from opt_prep.formats.chunks import Chunk
from opt_prep.formats.table import ColumnRequest, RawRows


class FrameTable(MemoryTable):
    """A column that Arrow cannot convert is spelled out cell by cell, so an odd cell costs only its row."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._odd_columns: dict[str, list[Any]] = {}
        names, columns = [], []
        for name, series in _named_series(frame):
            names.append(name)
            try:
                columns.append(pa.array(series, from_pandas=True))
            except (pa.ArrowException, TypeError, ValueError, OverflowError):
                cells = [
                    None if missing else cell for cell, missing in zip(series, series.isna(), strict=True)
                ]
                self._odd_columns[name] = cells
                columns.append(
                    values.joined(
                        [_encoded(cell if isinstance(cell, bytes) else values.spell(cell)) for cell in cells]
                    )
                )
        super().__init__(pa.Table.from_arrays(columns, names=names), options)

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = super().parse(chunk, request)
        for name in request.documents:
            if name in self._odd_columns:
                _read_documents(self._odd_columns[name][chunk.first : chunk.first + chunk.count], name, rows)
        return rows


def _named_series(frame: Any) -> list[tuple[str, Any]]:
    """The columns, and the levels of an index that does more than count, as `pyarrow.table` names them."""
    found = [(str(name).encode(errors="backslashreplace").decode(), series) for name, series in frame.items()]
    for level, name in enumerate(() if type(frame.index).__name__ == "RangeIndex" else frame.index.names):
        own = name is not None and str(name) not in dict(found)
        found.append((str(name) if own else f"__index_level_{level}__", frame.index.get_level_values(level)))
    return found


def _read_documents(cells: Sequence[Any], name: str, rows: RawRows) -> None:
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


def _encoded(text: str | bytes | None) -> bytes | None:
    """Half of a surrogate pair becomes bytes that are not UTF-8, which are refused with their row."""
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text
