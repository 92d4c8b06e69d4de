"""Encoded pairs in a memory-mapped file, so that a split may be larger than memory."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from torch.utils.data import Dataset

from opt_prep.core.arrays import Floats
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
    """Random access to what `write_examples` wrote. `offsets` are added to each pair's logits."""

    def __init__(self, path: Path, class_count: int) -> None:
        self._table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()  # views, not copies
        self.offsets: Floats = np.zeros((len(self._table), class_count))

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Example:
        stored = {name: self._table[name][index].values.to_numpy() for name in self._table.schema.names}
        return stored | {"offsets": self.offsets[index].astype(np.float32)}
