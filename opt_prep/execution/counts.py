"""What a run, or any part of one, has done."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import PairBatch
from opt_prep.core.schema import SIDES

# A rough size for 512 tokens of English: no tokenizer is loaded to count them.
_WINDOW_BYTES = 2300


@dataclass(frozen=True)
class Counts:
    """`records` always equals `rows + rejected + left_out`. Sizes are in bytes of UTF-8."""

    records: int = 0
    rows: int = 0
    rejected: int = 0
    text_read: int = 0
    text_kept: int = 0
    not_converged: int = 0
    empty_documents: int = 0
    overflowing: int = 0
    # Rows of empty cells, which are no records.
    blank_rows: int = 0
    # Pairs below `--min-score`, or in which `mine` found no passage.
    left_out: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(Counts)))


def count_rows(batch: PairBatch, rows: pa.RecordBatch) -> Counts:
    kept = np.diff(arrays.offsets_in(rows["source_text"]) + arrays.offsets_in(rows["target_text"]))
    read, converged = batch.source.sizes() + batch.target.sizes(), rows["converged"]
    return Counts(
        records=len(rows),
        rows=len(rows),
        text_read=int(read.sum()),
        # The spaces that join the kept sentences need not have been in the input.
        text_kept=int(np.minimum(kept, read).sum()),
        not_converged=len(rows) - converged.null_count - int(arrays.true_in(converged).sum()),
        empty_documents=sum(
            int((arrays.values_of(rows[f"{side}_count"], np.int32) == 0).sum()) for side in SIDES
        ),
        overflowing=int((kept > _WINDOW_BYTES).sum()),
    )


@dataclass(frozen=True)
class Summary(Counts):
    """The counts of a run's units, those that earlier runs had finished included."""

    # How many of `rows` were there already.
    resumed_rows: int = 0
    # False when other ranks still have work to do.
    finished: bool = True
