"""Which rows of the shards train, validate and test a matcher.

Only a few bytes a pair are held in memory; the text is streamed when it is needed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES, SPLITS
from opt_prep.sets.splitting import split_graph
from opt_prep.storage.files import backend_of
from opt_prep.training.data.labels import Classes
from opt_prep.training.data.pairs import PAIR_COLUMNS, Pair, pairs_of
from opt_prep.training.digests import text_hashes

# Shares of the train split's source documents that stand in for a missing split.
HELD_OUT_SHARES = {"test": 0.2, "validation": 0.1}
_BATCH_ROWS = 64


@dataclass(frozen=True)
class Split:
    """Some rows of some Parquet files."""

    files: Sequence[str]
    chosen: NDArray[np.bool_]
    held_out: bool = False

    def __len__(self) -> int:
        return int(self.chosen.sum())

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in _read(self.files, columns):
            chosen = self.chosen[start : start + len(batch)]
            start += len(batch)
            if chosen.any():
                yield batch.filter(pa.array(chosen))

    def pairs(self) -> Iterator[Pair]:
        for batch in self.batches(PAIR_COLUMNS):
            yield from pairs_of(batch)

    def labels(self) -> set[int | float | str]:
        return {label for batch in self.batches(["label"]) for label in batch["label"].to_pylist()}

    def has(self, column: str) -> bool:
        with _open(self.files[0]) as file:
            return column in file.schema_arrow.names

    def values(self, column: str) -> list[str]:
        return (
            [value for batch in self.batches([column]) for value in batch[column].to_pylist()]
            if self.has(column)
            else []
        )

    def hashes(self, column: str) -> NDArray[np.uint64]:
        return _hashes(self.files, column)[self.chosen]

    def sample(self, limit: int | None) -> Split:
        """At most `limit` rows, picked by a hash of their ids: the same for every selection."""
        if limit is None or len(self) <= limit:
            return self
        rows = np.flatnonzero(self.chosen)
        order = np.argsort(_hashes(self.files, "id")[rows], kind="stable")
        chosen = np.zeros_like(self.chosen)
        chosen[rows[order[:limit]]] = True
        return replace(self, chosen=chosen)


@dataclass(frozen=True)
class SplitPlan:
    splits: dict[str, Split]
    classes: Classes
    notes: list[str]


def plan_splits(
    files: Mapping[str, Sequence[str]],
    place: str,
    max_pairs: int | None = None,
    max_eval_pairs: int | None = None,
    hold_out: str = "source",
) -> SplitPlan:
    """Check the labels, and hold out the splits that the shards lack."""
    if not files.get("train"):
        found = ", ".join(name for name in files if files[name]) or "no pairs"
        raise InputError(f"{place} has no train split (found: {found}). Select again with --split train")
    notes: list[str] = []
    splits = {}
    for name in SPLITS:
        if files.get(name):
            labelled = _labelled_rows(files[name])
            if name != "train" and not labelled.any():
                notes.append(f"The {name} split has no labels, so it is not used.")
                continue
            splits[name] = Split(files[name], labelled)
            _refuse_unlabelled(splits[name], f"{place}: the {name} split")
    (_hold_out_both if hold_out == "both" else _hold_out)(splits, place, notes)
    for name, split in splits.items():
        splits[name] = split.sample(max_pairs if name == "train" else max_eval_pairs)
    return SplitPlan(splits, _classes(splits, place), notes)


def _hold_out(splits: dict[str, Split], place: str, notes: list[str]) -> None:
    """Move whole source documents out of train, by a hash that no seed or selector changes."""
    missing = [name for name in HELD_OUT_SHARES if name not in splits]
    if not missing:
        return
    train = splits["train"]
    sources, source_of_row = np.unique(_hashes(train.files, "source_id"), return_inverse=True)
    if len(sources) <= len(missing):
        raise InputError(
            f"{place} has no {' or '.join(missing)} split, and its {len(sources)} source "
            "document(s) are too few to hold one out. Add pairs, or select with named splits"
        )
    taken = 0
    for name in missing:
        count = max(1, round(len(sources) * HELD_OUT_SHARES[name]))
        chosen = (source_of_row >= taken) & (source_of_row < taken + count)
        splits[name] = Split(train.files, chosen, held_out=True)
        taken += count
        notes.append(
            f"No {name} split: held out {count:,} of {len(sources):,} source documents "
            f"({len(splits[name]):,} pairs) from train, by source_id."
        )
    splits["train"] = Split(train.files, source_of_row >= taken)


def _hold_out_both(splits: dict[str, Split], place: str, notes: list[str]) -> None:
    """As `_hold_out`, but no document is in two splits. Pairs that would join two are not used."""
    missing, train = [name for name in HELD_OUT_SHARES if name not in splits], splits["train"]
    if not missing:
        return
    documents, ends = np.unique(
        np.concatenate([train.hashes(f"{side}_id") for side in SIDES]), return_inverse=True
    )
    shares, ends = [HELD_OUT_SHARES[name] for name in missing], ends.reshape(2, -1)
    parts = split_graph(len(documents), ends[0], ends[1], [1 - sum(shares), *shares], 0)[ends]
    for number, name in enumerate(["train", *missing]):
        splits[name] = Split(train.files, (parts == number).all(axis=0), held_out=number > 0)
        if not len(splits[name]):
            raise InputError(f"{place}: its pairs are too few, or too closely linked, for --hold-out both")
    notes.append(
        f"No {' or '.join(missing)} split: held out by source_id and target_id, and left out the "
        f"{(parts[0] != parts[1]).sum():,} pairs whose documents lie in two splits."
    )


def _classes(splits: Mapping[str, Split], place: str) -> Classes:
    labels = {name: split.labels() for name, split in splits.items()}
    if len(labels["train"]) < 2:
        raise InputError(
            f"{place}: every training pair has the label {labels['train'].pop()!r}. "
            "A matcher needs pairs of at least two classes; 'opt-prep pairs' adds negative ones"
        )
    return Classes.of(set().union(*labels.values()), place)


def _refuse_unlabelled(labelled: Split, place: str) -> None:
    unlabelled = replace(labelled, chosen=~labelled.chosen)
    if len(labelled) == 0:
        raise InputError(
            f"{place} has no labels. Select again from an input with a `label` column, "
            "name that column with --label-col, or add negative pairs with 'opt-prep pairs'"
        )
    if len(unlabelled):
        first = next(unlabelled.batches(["id"]))["id"][0].as_py()
        raise InputError(
            f"{place} has {len(unlabelled):,} pair(s) without a label, the first with id "
            f"{first!r}. Label or remove them, and select again"
        )


def _labelled_rows(files: Sequence[str]) -> NDArray[np.bool_]:
    return np.concatenate([np.asarray(pc.is_valid(b["label"])) for b in _read(files, ["label"])])


def _hashes(files: Sequence[str], column: str) -> NDArray[np.uint64]:
    return np.concatenate([text_hashes(b[column].to_pylist()) for b in _read(files, [column])])


def _read(files: Sequence[str], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for path in files:
        with _open(path) as file:
            missing = [name for name in columns if name not in file.schema_arrow.names]
            if missing:
                raise InputError(
                    f"{path} lacks the column {missing[0]}, which training needs. "
                    "Select again without --columns"
                )
            yield from file.iter_batches(_BATCH_ROWS, columns=list(columns))


@contextlib.contextmanager
def _open(path: str) -> Iterator[pq.ParquetFile]:
    try:
        with backend_of(path).open(path) as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a shard: {error}") from error
