"""Encoded pairs in a memory-mapped file, so that a split may be larger than memory."""

from __future__ import annotations

import bisect
import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
from torch.utils.data import Dataset

from opt_prep.formats.row_writer import encode_rows
from opt_prep.storage.writing import write_whole
from opt_prep.training.data.labels import Classes
from opt_prep.training.data.pairs import PAIR_COLUMNS, pairs_of
from opt_prep.training.data.splits import Split
from opt_prep.training.matcher import Example, Matcher


def write_examples(path: Path, split: Split, matcher: Matcher, classes: Classes) -> None:
    """Encode every pair of the split once, a batch at a time."""
    batches = (_encode(rows, matcher, classes) for rows in split.batches([*PAIR_COLUMNS, "label"]))
    first = next(batches)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, encode_rows("arrow", first.schema, itertools.chain([first], batches)))


def _encode(rows: pa.RecordBatch, matcher: Matcher, classes: Classes) -> pa.RecordBatch:
    examples = matcher.encode([matcher.shorten(pair) for pair in pairs_of(rows)])
    for example, label in zip(examples, rows["label"].to_pylist(), strict=True):
        example["label"] = np.array([classes.numbers[label]])
    columns = {}
    for name in examples[0]:
        arrays = [example[name] for example in examples]
        offsets = np.cumsum([0, *map(len, arrays)])
        columns[name] = pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays))
    return pa.record_batch(columns)


class Examples(Dataset[Example]):
    """Random access to what `write_examples` wrote."""

    def __init__(self, path: Path) -> None:
        self._batches = list(pa.ipc.open_stream(pa.memory_map(str(path))))  # views, not copies
        self._starts = [0, *itertools.accumulate(map(len, self._batches))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Example:
        number = bisect.bisect_right(self._starts, index) - 1
        batch = self._batches[number]
        row = index - self._starts[number]
        return {name: batch[name][row].values.to_numpy() for name in batch.schema.names}
