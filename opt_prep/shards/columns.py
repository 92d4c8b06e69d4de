"""`--columns`."""

from collections.abc import Sequence

import pyarrow as pa

from opt_prep.core.errors import UsageError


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
