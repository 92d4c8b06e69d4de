"""Raw columns to batches of pairs: the one way in for every format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import Documents, LoadedPairs, PairBatch, Reject
from opt_prep.core.schema import LABEL_TYPES
from opt_prep.documents.document import Text, as_columns
from opt_prep.formats import values
from opt_prep.formats.labels import read_labels
from opt_prep.formats.table import Faults, RawRows
from opt_prep.pairing.input import PairInput
from opt_prep.pairing.roles import ColumnRoles


def to_batches(pair_input: PairInput, records: Ints, rows: RawRows, roles: ColumnRoles) -> LoadedPairs:
    """`rows` holds the documents themselves, and the columns that `roles` names."""
    faults, sides = rows.faults, [_side(rows, roles, index) for index in (0, 1)]
    if roles.label:
        labels = read_labels(rows.columns[roles.label], pair_input.options.label_type, roles.label, faults)
    else:
        labels = pa.nulls(rows.count, LABEL_TYPES[pair_input.options.label_type])
    kept = {
        field.name: values.as_kept(rows.columns[roles.kept[field.name]], field, faults)
        for field in pair_input.kept_fields()
    }
    ids = _pair_ids(pair_input, records, _ids(rows, roles.id))
    annotations = {"gold_links": rows.columns[roles.gold_links]} if roles.gold_links else {}
    if roles.split:
        annotations["split"] = values.as_text(rows.columns[roles.split], roles.split, faults)
    batch = PairBatch(
        records, ids, labels, sides[0], sides[1], pair_input.split or "train", kept, annotations
    )
    return sort_out(batch, faults, [rows.lists.get(name) for name in roles.documents])


def pairs_of_texts(
    ids: Sequence[pa.Array], texts: Sequence[Sequence[Text]], records: Ints, split: str = "train"
) -> LoadedPairs:
    """Pairs without labels, from each side's ids and documents."""
    plain, lists = zip(*map(as_columns, texts), strict=True)
    source, target = map(Documents, plain, ids)
    names = arrays.strings(list(map("{}:{}".format, *(side.to_pylist() for side in ids))))
    batch = PairBatch(records, names, pa.nulls(len(records), pa.int64()), source, target, split)
    return sort_out(batch, Faults(), lists)


def sort_out(
    batch: PairBatch, faults: Faults, lists: Sequence[pa.Array | None] = (None, None)
) -> LoadedPairs:
    """The faulty rows as rejects, and the others as one batch for each run of rows with the same shapes."""
    loaded = LoadedPairs([], [Reject(int(batch.records[row]), faults[row]) for row in sorted(faults)])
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
        loaded.batches.append(shaped if len(run) == len(batch) else shaped.take(run))
    return loaded


def _side(rows: RawRows, roles: ColumnRoles, index: int) -> Documents:
    name, gold = roles.documents[index], roles.gold[index]
    return Documents(
        rows.columns[name],
        _ids(rows, roles.document_ids[index]),
        values.as_gold(rows.columns[gold], gold, rows.faults) if gold else None,
        rows.gold_spans.get(name),
    )


def _ids(rows: RawRows, name: str | None) -> pa.Array | None:
    if name is None or rows.columns[name].null_count == rows.count:
        return None
    return values.as_text(rows.columns[name], name, rows.faults, empty_is_null=True)


def _pair_ids(pair_input: PairInput, records: Ints, given: pa.Array | None) -> pa.Array:
    if given is None:
        return pair_input.row_ids(records)
    return given.fill_null(pair_input.row_ids(records)) if given.null_count else given
