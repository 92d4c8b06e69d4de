"""Tables of documents that a caller holds in memory. It imports Arrow late, since `--help` imports it."""

from collections.abc import Mapping
from typing import Any

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError


class NamedTable(str):
    """A table that goes wherever a path does, under a name that stands for its content."""

    table: Any


def with_tables_named(given: Any) -> Any:
    """Takes an input or a list of them, and makes a `NamedTable` of each table, data frame or mapping."""
    if isinstance(given, list | tuple):
        return list(map(with_tables_named, given))
    if not (isinstance(given, Mapping) or hasattr(given, "__arrow_c_stream__")):
        return given
    import pyarrow as pa

    try:
        table = pa.table(dict(given) if isinstance(given, Mapping) else given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"the documents do not convert to an Arrow table: {error}") from None
    content = digest(map(_as_stream, table.to_batches()))
    named = NamedTable(f"table-{content[:12]}")
    named.table = table
    return named


def _as_stream(batch: Any) -> bytes:
    """A batch serialised by itself would lack its columns' names and the values of their dictionaries."""
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())
