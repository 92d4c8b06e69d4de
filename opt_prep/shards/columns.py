"""`--columns`."""

from collections.abc import Sequence

import pyarrow as pa

from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.options import PathName
from opt_prep.core.schema import OPTIONAL_FIELDS
from opt_prep.core.settings import Settings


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


def require_columns(
    folder: PathName, settings: Settings, needed: Sequence[str], present: Sequence[str]
) -> None:
    """Refuse shards that lack one, and name the option of `select` that gives it."""
    if missing := [name for name in needed if name not in present]:
        for setting, fields in OPTIONAL_FIELDS.items():
            if not getattr(settings, setting) and any(field.name in missing for field in fields):
                raise InputError(f"{folder} has no {setting}; write it with 'opt-prep select --{setting}'")
        raise InputError(f"{folder} was written without {', '.join(missing)}; see its --columns")
