"""The labelled pairs that `evaluate`, `fit` and `audit` work on: reading them, holding them, and their folds.

An evaluation keeps a few bytes for each pair, in a temporary file, so that millions of pairs fit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Int32s, Ints
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import SIDES
from opt_prep.base.settings import Settings
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.files.backends import SpillFile
from opt_prep.files.content import fill
from opt_prep.files.table import Chunk
from opt_prep.mining.splitting import components, deal
from opt_prep.runs.description import Unit
from opt_prep.runs.job import Job

# Named columns of numbers, with one value for each pair.
Measures = Mapping[str, NDArray[Any]]
_Result = TypeVar("_Result")

IDS = ("id", "source_id", "target_id")
# The classes into which labels fall.
NO_LABEL = -1
NEGATIVE = 0
POSITIVE = 1
OTHER_LABEL = 2
_CLASS_OF_LABEL = {None: NO_LABEL, 0: NEGATIVE, 1: POSITIVE, "0": NEGATIVE, "1": POSITIVE}
_FOLDS = 5
_MEMORY_BYTES = 2 << 20
_SORTED_AT_ONCE = 1 << 18
_MOST_BUCKETS = 64


class StoredColumns(Mapping[str, NDArray[Any]]):
    """Columns of numbers in a temporary file. Each look-up reads a whole column anew."""

    def __init__(self) -> None:
        self._file = SpillFile(_MEMORY_BYTES)
        self._size = 0
        self._types: dict[str, np.dtype[Any]] = {}
        # Where each part of a column begins, and its size in bytes.
        self._parts: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def append(self, columns: Measures) -> None:
        """Add values to the ends of these columns. A column keeps the type of its first values."""
        for name, values in columns.items():
            dtype = self._types.setdefault(name, values.dtype)
            data = np.ascontiguousarray(values, dtype).view(np.uint8)
            self._parts[name].append((self._size, len(data)))
            self._size += self._file.write(data.data)

    def __getitem__(self, name: str) -> NDArray[Any]:
        dtype = self._types[name]
        data = np.empty(sum(size for _, size in self._parts[name]), np.uint8)
        filled = 0
        for start, size in self._parts[name]:
            self._file.seek(start)
            filled += fill(self._file, data[filled : filled + size].data)
        return data.view(dtype)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)


class Pairs:
    """The pairs of an evaluation.

    Its columns are `class`, `is_test`, perhaps `kind`, and hashes of `id`, `source_id` and `target_id`.
    """

    def __init__(self) -> None:
        self.columns = StoredColumns()
        self.count = 0
        # The number that stands for each kind in the column `kind`.
        self.kinds: dict[str | None, int] = {}

    def add(self, rows: pa.RecordBatch) -> None:
        self.columns.append({name: hashes_of(rows[name]) for name in IDS})
        self.columns.append({"class": classes_of(rows["label"]), "is_test": is_test(rows["split"])})
        self.count += len(rows)

    def add_kinds(self, kinds: pa.Array) -> None:
        self.columns.append({"kind": numbered(kinds, self.kinds)})

    def of_kinds(self) -> Iterator[tuple[str, Flags]]:
        """Each kind, in the order of their names, with its pairs."""
        for kind in sorted(filter(None, self.kinds)):
            yield kind, self.columns["kind"] == self.kinds[kind]


@dataclass(frozen=True)
class Candidate:
    """One line of a report: its settings, and its measures of every pair. Predictions have no settings."""

    settings: Settings | None
    measures: Measures
    # The folder of shards or the file of predictions, if it was read from one.
    shards: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """Several candidates, measured on the same pairs in the same order."""

    pairs: Pairs
    candidates: list[Candidate]
    notes: list[str] = field(default_factory=list)


class Folds(NamedTuple):
    """Folds for cross-validation. Pairs of one group share documents, and are in one fold."""

    of_pair: np.ndarray
    groups: Int32s
    # What the folds have in common, as the end of a sentence.
    description: str


def over_batches(
    job: Job,
    work: Callable[[PairBatch], _Result],
    join: Callable[[Sequence[_Result], Ints], _Result],
    jobs: int | None,
    keep: Callable[[PairBatch, int], Flags] | None = None,
) -> Iterator[tuple[list[_Result], int]]:
    """Do `work` on a job's pairs, on many threads and with the job's rule for bad rows.

    For each chunk it gives the results, with their pairs in the order of the input, and how many rows were
    skipped. A batch is worked on language by language, but folds and resamples are drawn by a pair's place.
    So `join` puts the results of a batch's parts end to end, and takes their pairs in the order that it is
    given. `keep` takes a batch and the number of its input, and says which pairs to work on.
    """

    def work_on_batch(batch: PairBatch) -> tuple[list[_Result], list[Reject]]:
        parts, rejects = job.engine.in_parts(
            lambda part: (part.records, work(part)), LoadedPairs([batch], [])
        )
        results = [result for _, result in parts]
        if len(parts) < 2:
            return results, rejects
        order = np.argsort(np.concatenate([records for records, _ in parts]), kind="stable")
        return [join(results, order)], rejects

    def work_on_chunk(unit_and_chunk: tuple[Unit, Chunk]) -> tuple[list[_Result], int]:
        unit, chunk = unit_and_chunk
        loaded = job.inputs[unit.file].load_what_fits(chunk)
        results: list[_Result] = []
        rejects = list(loaded.rejects)
        for batch in loaded.batches:
            kept = batch.take(np.flatnonzero(keep(batch, unit.file))) if keep else batch
            new_results, new_rejects = work_on_batch(kept)
            results += new_results
            rejects += new_rejects
        rejects.sort(key=lambda reject: reject.record)
        job.check_rejects(unit, rejects)
        job.log_rejects(unit, rejects)
        return results, len(rejects)

    return ordered_map(work_on_chunk, job.chunks(), jobs)


def grouped_folds(documents: Hashes) -> Folds:
    """Deal pairs into folds by the strictest grouping in which no group has more than half of them.

    `documents` has the hashes of each pair's source and target in turn.
    """
    firsts = first_places(documents)
    # The hashes are the largest array here, and are not needed again.
    del documents
    for groups, description in _groupings(firsts):
        sizes = np.bincount(groups).astype(np.int32)
        if 2 * sizes.max() <= len(groups):
            fold_of_group = deal(sizes, [1] * _FOLDS)
            return Folds(fold_of_group[groups], groups, description)
    groups = np.arange(len(firsts) // 2, dtype=np.int32)
    return Folds((groups % _FOLDS).astype(np.int8), groups, "that share documents")


def classes_of(labels: pa.Array) -> np.ndarray:
    values, places = _distinct(labels)
    classes = np.array([_CLASS_OF_LABEL.get(value, OTHER_LABEL) for value in values], np.int8)
    return classes[places]


def is_test(splits: pa.Array) -> Flags:
    names, places = _distinct(splits)
    return np.array([name == "test" for name in names], np.bool_)[places]


def numbered(column: pa.Array, numbers: dict[Any, int]) -> Int32s:
    """Look up each value in `numbers`. Values that are new are added to it with the next numbers."""
    values, places = _distinct(column)
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)[places]


def hashes_of(ids: pa.Array) -> Hashes:
    return fingerprints(arrays.bytes_in(ids), arrays.offsets_in(ids))[:, 0]


def first_places(hashes: Hashes) -> Int32s:
    """For each hash, where it first stands. They are sorted a bucket at a time, to save memory."""
    firsts = np.empty(len(hashes), np.int32)
    buckets = min(len(hashes) // _SORTED_AT_ONCE + 1, _MOST_BUCKETS)
    first_bytes = hashes.view(np.uint8)[::8]
    for bucket in range(buckets):
        places = np.flatnonzero(first_bytes % buckets == bucket)
        _, first, inverse = np.unique(hashes[places], return_index=True, return_inverse=True)
        firsts[places] = places[first][inverse]
    return firsts


def in_order_of_appearance(firsts: Int32s) -> Int32s:
    """Number groups from 0, given the first row of each row's group."""
    is_first = np.zeros(len(firsts), np.bool_)
    is_first[firsts] = True
    return np.cumsum(is_first, dtype=np.int32)[firsts] - 1


def _distinct(column: pa.Array) -> tuple[Sequence[Any], Int32s]:
    """A column's distinct values, null included, and each row's place among them."""
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), arrays.values_of(encoded.indices, np.int32)


def _groupings(firsts: Int32s) -> Iterator[tuple[Int32s, str]]:
    """Ways to group the pairs, the strictest first."""
    yield _connected_pairs(firsts), "that share no document"
    for index, side in enumerate(SIDES):
        first_pairs = first_places(firsts[index::2].astype(np.uint64))
        yield in_order_of_appearance(first_pairs), f"that share no {side} document"


def _connected_pairs(firsts: Int32s) -> Int32s:
    """Group the pairs by joining each to the first that has its source, and the first that has its target."""
    pairs = np.arange(len(firsts), dtype=np.int32) // 2
    return in_order_of_appearance(components(len(firsts) // 2, pairs, firsts // 2))
