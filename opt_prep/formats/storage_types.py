"""Arrow stores the same values in several ways. The readers work on the classic one, with offsets."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays


def classic_type(kind: pa.DataType) -> pa.DataType:
    """The type without views or run-end encoding, at any depth."""
    if kind in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if kind == pa.string_view() else pa.large_binary()
    if pa.types.is_run_end_encoded(kind):
        return classic_type(kind.value_type)
    if _is_list_view(kind) or _has_items(kind):
        items = classic_type(kind.value_type)
        return kind if _has_items(kind) and items == kind.value_type else pa.large_list(items)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, classic_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(classic_type(field.type)) for field in kind])
    return kind


def as_classic(column: pa.Array) -> pa.Array:
    """The column in its `classic_type`. Arrow's own casts do not cover every nesting of these."""
    kind = column.type
    if kind == (wanted := classic_type(kind)):
        return column
    import pyarrow.compute as pc

    if pa.types.is_run_end_encoded(kind):
        return as_classic(column.values).take(_run_numbers(column))
    if _is_list_view(kind) or _has_items(kind):
        offsets = arrays.offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
        return pa.LargeListArray.from_arrays(offsets, as_classic(column.flatten()), mask=column.is_null())
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(
            column.indices, as_classic(column.dictionary), ordered=kind.ordered
        )
    if pa.types.is_struct(kind):
        members = list(map(as_classic, column.flatten()))
        return pa.StructArray.from_arrays(members, fields=list(wanted), mask=column.is_null())
    return column.cast(wanted)


def _run_numbers(column: pa.Array) -> np.ndarray:
    return np.searchsorted(column.run_ends.to_numpy(), column.offset + np.arange(len(column)), "right")


def _is_list_view(kind: pa.DataType) -> bool:
    return pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def _has_items(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
