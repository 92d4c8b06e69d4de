"""What an evaluation knows of its pairs, in a few bytes for each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Int32s, Ints
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject
from opt_prep.base.resources import ordered_map
from opt_prep.corpus.document import fingerprints
from opt_prep.files.backends import SpillFile
from opt_prep.files.content import fill
from opt_prep.files.table import Chunk
from opt_prep.matching.engine import in_parts
from opt_prep.mining.splitting import components, deal
from opt_prep.runs.description import Unit
from opt_prep.runs.job import Job

# Columns of numbers that wait in a temporary file, so that memory holds only those in use.

_MEMORY_BYTES = 2 << 20


class StoredColumns(Mapping[str, NDArray[Any]]):
    """Each look-up reads a whole column anew."""

    def __init__(self) -> None:
        self._file, self._size = SpillFile(_MEMORY_BYTES), 0
        self._types: dict[str, np.dtype[Any]] = {}
        # Where each part of a column begins, and its bytes.
        self._parts: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def append(self, columns: Mapping[str, NDArray[Any]]) -> None:
        for name, values in columns.items():
            data = np.ascontiguousarray(values, self._types.setdefault(name, values.dtype)).view(np.uint8)
            self._parts[name].append((self._size, len(data)))
            self._size += self._file.write(data.data)

    def __getitem__(self, name: str) -> NDArray[Any]:
        kind, filled = self._types[name], 0
        data = np.empty(sum(size for _, size in self._parts[name]), np.uint8)
        for start, size in self._parts[name]:
            self._file.seek(start)
            filled += fill(self._file, data[filled : filled + size].data)
        return data.view(kind)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)


# Any work on a job's pairs, on many threads and with the job's rule for bad rows.

_Result = TypeVar("_Result")


def over_batches(
    job: Job,
    work: Callable[[PairBatch], _Result],
    join: Callable[[Sequence[_Result], Ints], _Result],
    jobs: int | None,
    keep: Callable[[PairBatch, int], Flags] | None = None,
) -> Iterator[tuple[list[_Result], int]]:
    """By chunk: the results, with their pairs in the order of the input, and how many rows were skipped.

    A batch is worked on language by language, but folds and resamples are drawn by a pair's place. So `join`
    puts the results of its parts end to end, and takes their pairs in the order that it is given.
    `keep` takes a batch and its input's number.
    """

    def of_batch(batch: PairBatch) -> tuple[list[_Result], list[Reject]]:
        parts, rejects = in_parts(lambda part: (part.records, work(part)), LoadedPairs([batch], []))
        results = [result for _, result in parts]
        if len(parts) < 2:
            return results, rejects
        order = np.argsort(np.concatenate([records for records, _ in parts]), kind="stable")
        return [join(results, order)], rejects

    def of_chunk(item: tuple[Unit, Chunk]) -> tuple[list[_Result], int]:
        unit, chunk = item
        loaded = job.inputs[unit.file].load_what_fits(chunk)
        results: list[_Result] = []
        rejects = list(loaded.rejects)
        for batch in loaded.batches:
            kept = batch.take(np.flatnonzero(keep(batch, unit.file))) if keep else batch
            new_results, new_rejects = of_batch(kept)
            results += new_results
            rejects += new_rejects
        rejects.sort(key=lambda reject: reject.record)
        job.check_rejects(unit, rejects)
        job.log_rejects(unit, rejects)
        return results, len(rejects)

    return ordered_map(of_chunk, job.chunks(jobs), jobs)


IDS = ("id", "source_id", "target_id")
# What a label is.
NO_LABEL, NEGATIVE, POSITIVE, OTHER_LABEL = range(-1, 3)
_CLASSES = {None: NO_LABEL, 0: NEGATIVE, 1: POSITIVE, "0": NEGATIVE, "1": POSITIVE}
_SORTED_AT_ONCE = 1 << 18


class Pairs:
    """Its columns are `class`, `is_test`, perhaps `kind`, and hashes of `id`, `source_id` and `target_id`."""

    def __init__(self) -> None:
        self.columns, self.count = StoredColumns(), 0
        # The number under which `kind` has each kind.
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


def classes_of(labels: pa.Array) -> np.ndarray:
    values, places = _distinct(labels)
    return np.array([_CLASSES.get(value, OTHER_LABEL) for value in values], np.int8)[places]


def is_test(splits: pa.Array) -> Flags:
    names, places = _distinct(splits)
    return np.array([name == "test" for name in names], np.bool_)[places]


def numbered(column: pa.Array, numbers: dict[Any, int]) -> Int32s:
    """Each value's number. Values that are new get the next ones."""
    values, places = _distinct(column)
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)[places]


def hashes_of(ids: pa.Array) -> Hashes:
    return fingerprints(arrays.bytes_in(ids), arrays.offsets_in(ids))[:, 0]


def first_places(hashes: Hashes) -> Int32s:
    """For each hash, where it first stands. They are sorted a share at a time, to save memory."""
    firsts, shares = np.empty(len(hashes), np.int32), min(len(hashes) // _SORTED_AT_ONCE + 1, 64)
    for share in range(shares):
        places = np.flatnonzero(hashes.view(np.uint8)[::8] % shares == share)
        _, first, inverse = np.unique(hashes[places], return_index=True, return_inverse=True)
        firsts[places] = places[first][inverse]
    return firsts


def in_order_of_appearance(firsts: Int32s) -> Int32s:
    """Numbers groups from 0, given the first row of each row's group."""
    is_first = np.zeros(len(firsts), np.bool_)
    is_first[firsts] = True
    return np.cumsum(is_first, dtype=np.int32)[firsts] - 1


def _distinct(column: pa.Array) -> tuple[Sequence[Any], Int32s]:
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), arrays.values_of(encoded.indices, np.int32)


# Folds for cross-validation that keep pairs with a shared document together.

_FOLDS = 5


def linked_folds(documents: Hashes) -> tuple[np.ndarray, Int32s, str]:
    """Each pair's fold, its group of linked pairs, and what the folds share.

    `documents` has the hashes of each pair's source and target in turn.
    """
    firsts = first_places(documents)
    del documents
    for groups, text in _groupings(firsts):
        if 2 * (sizes := np.bincount(groups).astype(np.int32)).max() <= len(groups):
            return deal(sizes, [1] * _FOLDS)[groups], groups, text
    groups = np.arange(len(firsts) // 2, dtype=np.int32)
    return (groups % _FOLDS).astype(np.int8), groups, "that share documents"


def _groupings(firsts: Int32s) -> Iterator[tuple[Int32s, str]]:
    """The strictest first."""
    yield _components(firsts), "that share no document"
    for side, name in enumerate(("source", "target")):
        own = first_places(firsts[side::2].astype(np.uint64))
        yield in_order_of_appearance(own), f"that share no {name} document"


def _components(firsts: Int32s) -> Int32s:
    """A pair is linked to the first one that has its source, and to the first that has its target."""
    pairs = np.arange(len(firsts), dtype=np.int32) // 2
    return in_order_of_appearance(components(len(firsts) // 2, pairs, firsts // 2))
