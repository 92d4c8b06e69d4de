"""Raw columns to batches of pairs: the one way in for every format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import Documents, PairBatch, Reject
from opt_prep.core.schema import LABEL_TYPES
from opt_prep.inputs import values
from opt_prep.inputs.labels import read_labels
from opt_prep.inputs.layout import Layout
from opt_prep.inputs.marks import take_marks
from opt_prep.inputs.source import Loaded, Source
from opt_prep.inputs.table import Faults, Rows


def to_batches(source: Source, first: int, rows: Rows, layout: Layout, is_cda: bool = False) -> Loaded:
    """`rows` holds the documents themselves, and the columns that `layout` names."""
    records, faults = np.arange(first, first + rows.count), rows.faults
    sides = [_side(rows, layout, index) for index in (0, 1)]
    if is_cda and layout.label:
        sides[0] = _with_marks(sides[0], rows.columns[layout.label], faults)
    if layout.label:
        labels = read_labels(rows.columns[layout.label], source.options.label_type, layout.label, faults)
    else:
        labels = pa.nulls(rows.count, LABEL_TYPES[source.options.label_type])
    kept = {
        field.name: values.as_kept(rows.columns[layout.kept[field.name]], field, faults)
        for field in source.kept_fields()
    }
    ids = _pair_ids(source, records, _ids(rows, layout.id))
    batch = PairBatch(records, ids, labels, sides[0], sides[1], source.split or "train", kept)
    return sort_out(batch, faults, [rows.lists.get(name) for name in layout.documents])


def sort_out(batch: PairBatch, faults: Faults, lists: Sequence[pa.Array | None] = (None, None)) -> Loaded:
    """The faulty rows as rejects, and the others as one batch for each run of rows with the same shapes."""
    loaded: list[PairBatch | Reject] = [
        Reject(int(batch.records[row]), faults[row]) for row in sorted(faults)
    ]
    good = np.delete(np.arange(len(batch)), list(faults))
    shapes = np.zeros(len(batch), np.int64)
    for index, column in enumerate(lists):
        shapes += 0 if column is None else arrays.validity(column) << index
    for run in np.split(good, np.flatnonzero(np.diff(shapes[good])) + 1) if len(good) else ():
        source, target = (
            replace(side, text=lists[index]) if shapes[run[0]] >> index & 1 else side
            for index, side in enumerate((batch.source, batch.target))
        )
        shaped = replace(batch, source=source, target=target)
        loaded.append(shaped if len(run) == len(batch) else shaped.take(run))
    return loaded


def _side(rows: Rows, layout: Layout, index: int) -> Documents:
    name, gold = layout.documents[index], layout.gold[index]
    return Documents(
        values.as_documents(rows.columns[name], name, rows.faults, checked=rows.is_utf8),
        _ids(rows, layout.document_ids[index]),
        values.as_gold(rows.columns[gold], gold, rows.faults) if gold else None,
    )


def _ids(rows: Rows, name: str | None) -> pa.Array | None:
    if name is None or rows.columns[name].null_count == rows.count:
        return None
    return values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)


def _pair_ids(source: Source, records: Ints, given: pa.Array | None) -> pa.Array:
    if given is None:
        return source.row_ids(records)
    return given.fill_null(source.row_ids(records)) if given.null_count else given


def _with_marks(side: Documents, labels: pa.Array, faults: Faults) -> Documents:
    """With no header to go by, other values than 0 and 1 mean that the first field is something else."""
    numbers = read_labels(labels, "int", "label", Faults())
    found = np.where(arrays.validity(numbers), arrays.values_of(numbers, np.int64), -1)
    cause = "its first field is not a label; write 0 or 1, or give the file a header"
    faults.add((found < 0) | (found > 1), cause)
    text, passages = take_marks(side.text, found == 1)
    return replace(side, text=text, passages=passages)
