"""Which rows of the shards train, validate and test a matcher.

Only a few bytes a pair are held in memory; the text is streamed when it is needed.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.schema import SIDES
from opt_prep.base.settings import Settings
from opt_prep.mining.pool import document_pool
from opt_prep.mining.splitting import split_graph
from opt_prep.review.metrics import f1_of
from opt_prep.review.pairs import hashes_of
from opt_prep.runs.results import open_results
from opt_prep.runs.shards import open_shards, read_shards
from opt_prep.runs.texts import MissingTextsError
from opt_prep.training.options import TrainOptions

# The classes that a matcher tells apart, and its accuracy and F1 on them.

Label = int | str
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Classes:
    """Label values in the order of the model's outputs."""

    labels: tuple[Label, ...]

    @classmethod
    def of(cls, values: Iterable[Label | float], place: str) -> Self:
        labels: set[Label] = set()
        for value in values:
            if isinstance(value, float) and not value.is_integer():
                raise InputError(
                    f"{place}: the label {value} is not a class. Training predicts classes: "
                    "use whole numbers or names as labels"
                )
            labels.add(int(value) if isinstance(value, float) else value)
        if len(labels) > MAX_CLASSES:
            raise InputError(
                f"{place}: {len(labels):,} different labels, and the limit is {MAX_CLASSES:,}. "
                "Check --label-col of `opt-prep select`"
            )
        return cls(tuple(sorted(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def numbers(self) -> dict[Label, int]:
        return {label: number for number, label in enumerate(self.labels)}

    @property
    def has_positive(self) -> bool:
        """Of two numeric labels the larger means a match. Names do not tell which one does."""
        return len(self) == 2 and isinstance(self.labels[0], int)

    def score(self, truth: NDArray[np.int64], predicted: NDArray[np.int64]) -> dict[str, float]:
        """Accuracy, and F1 of the positive class or else its mean over the classes that occur."""
        scored = [1] if self.has_positive else np.union1d(truth, predicted).tolist()
        every_row = np.ones(len(truth))
        f1 = [f1_of(predicted == number, truth == number)(every_row) for number in scored]
        return {"accuracy": float(np.mean(truth == predicted)), "f1": float(np.mean(np.nan_to_num(f1)))}


# A shard row as the matchers see it.

PAIR_COLUMNS = [f"{side}_{part}" for side in SIDES for part in ("sentences", "indices", "scores", "gold")]


@dataclass(frozen=True)
class SelectedSentences:
    """The selected sentences of one side, in document order."""

    sentences: list[str]
    indices: list[int]
    scores: list[float]
    gold: list[int] | None = None

    def best_first(self) -> list[int]:
        """Positions by falling score; ties go to the earlier sentence."""
        return sorted(range(len(self.scores)), key=lambda position: -self.scores[position])

    def best(self, count: int) -> "SelectedSentences":
        """The same document with only its `count` best sentences."""
        return self if len(self.sentences) <= count else self.only(self.best_first()[:count])

    def only(self, positions: Iterable[int]) -> "SelectedSentences":
        kept = sorted(positions)
        return SelectedSentences(
            [self.sentences[position] for position in kept],
            [self.indices[position] for position in kept],
            [self.scores[position] for position in kept],
            self.gold,
        )


Pair = tuple[SelectedSentences, SelectedSentences]


def pairs_of(rows: pa.RecordBatch | pa.Table) -> list[Pair]:
    columns = [rows[name].to_pylist() for name in PAIR_COLUMNS]
    return [(SelectedSentences(*row[:4]), SelectedSentences(*row[4:])) for row in zip(*columns, strict=True)]


# Shares of the train split's pairs that stand in for a missing split.
HELD_OUT_SHARES = {"test": 0.2, "validation": 0.1}
_BATCH_ROWS = 64


@dataclass(frozen=True)
class Split:
    """The `chosen` rows of one split of a shard folder."""

    shards: PathName
    stored_as: str
    chosen: Flags

    def __len__(self) -> int:
        return int(self.chosen.sum())

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batches = read_shards(self.shards, self.stored_as, columns=columns, batch_size=_BATCH_ROWS)
        for number, batch in enumerate(batches):
            if (chosen := self.chosen[number * _BATCH_ROWS :][:_BATCH_ROWS]).any():
                yield batch.filter(pa.array(chosen))

    def pairs(self) -> Iterator[Pair]:
        return (pair for batch in self.batches(PAIR_COLUMNS) for pair in pairs_of(batch))

    def values(self, column: str) -> Iterator[Any]:
        return (value for batch in self.batches([column]) for value in batch[column].to_pylist())

    def hashes(self, column: str) -> Hashes:
        return np.concatenate([hashes_of(batch[column]) for batch in self.batches([column])])

    def only(self, kept: Flags) -> Self:
        """`kept` has a flag for each of its rows."""
        chosen = self.chosen.copy()
        chosen[self.chosen] = kept
        return replace(self, chosen=chosen)

    def sample(self, limit: int | None) -> Self:
        """At most `limit` rows, picked by a hash of their ids: the same for every selection."""
        if limit is None or len(self) <= limit:
            return self
        return self.only(self.hashes("id").argsort(kind="stable").argsort() < limit)


@dataclass(frozen=True)
class SplitPlan:
    splits: dict[str, Split]
    classes: Classes
    notes: list[str]
    columns: list[str]

    @property
    def held_out(self) -> list[str]:
        return [name for name, split in self.splits.items() if name != split.stored_as]

    def seen_in_train(self, name: str) -> Flags:
        """Which pairs have a document that is also in train, by id. `opt-prep audit` compares the texts."""
        columns = [f"{side}_id" for side in SIDES if f"{side}_id" in self.columns]
        seen = np.zeros(len(self.splits[name]), np.bool_)
        for own, trained in itertools.product(columns, repeat=2):
            seen |= np.isin(self.splits[name].hashes(own), self.splits["train"].hashes(trained))
        return seen

    def leaks(self) -> Iterator[str]:
        for name, split in self.splits.items():
            if name != "train" and (seen := self.seen_in_train(name)).any():
                advice = "Give --hold-out both" if name in self.held_out else "'opt-prep audit' says more"
                yield (
                    f"leak: {seen.sum():,} of the {len(split):,} {name} pairs have a document that is also "
                    f"in train, so the {name} scores may be too high. {advice}"
                )


def plan_splits(shards: PathName, options: TrainOptions) -> SplitPlan:
    """Check the labels, and hold out the splits that the shards lack."""
    opened, notes, splits = open_shards(shards), [], {}
    if "train" not in opened.rows:
        found = ", ".join(opened.rows) or "no pairs"
        raise InputError(f"{shards} has no train split (found: {found}). Select again with --split train")
    opened.require(["label", *PAIR_COLUMNS])
    for name, rows in opened.rows.items():
        split = Split(shards, name, np.ones(rows, np.bool_))
        unlabelled = split.only(np.array([label is None for label in split.values("label")]))
        if name != "train" and len(unlabelled) == rows:
            notes.append(f"The {name} split has no labels, so it is not used.")
        else:
            _refuse_unlabelled(unlabelled, f"{shards}: the {name} split")
            splits[name] = split
    if missing := [name for name in HELD_OUT_SHARES if name not in splits]:
        sides = SIDES if options.hold_out == "both" else SIDES[:1]
        opened.require([f"{side}_id" for side in sides])
        splits |= _hold_out(splits["train"], missing, sides, notes)
    for name, split in splits.items():
        splits[name] = split.sample(options.max_pairs if name == "train" else options.max_eval_pairs)
    return SplitPlan(splits, _classes(splits, str(shards)), notes, opened.schema.names)


def _hold_out(train: Split, missing: list[str], sides: Sequence[str], notes: list[str]) -> dict[str, Split]:
    """No document of these sides is in two splits. No seed or selector changes the result."""
    named = _by_content(train, notes) if len(sides) > 1 else None
    named = np.array([train.hashes(f"{side}_id") for side in sides]) if named is None else named
    documents, ends = np.unique(named, return_inverse=True)
    shares, ends = [HELD_OUT_SHARES[name] for name in missing], ends.reshape(len(sides), -1)
    parts = split_graph(len(documents), ends[0], ends[-1], [1 - sum(shares), *shares], seed=0)
    total = f"{len(documents):,} {'documents' if len(sides) > 1 else 'source documents'}"
    splits = {}
    for number, name in enumerate(["train", *missing]):
        splits[name] = train.only((parts[ends] == number).all(axis=0))
        if not len(splits[name]):
            raise InputError(
                f"{train.shards} has no {' or '.join(missing)} split, and its {total} are too few, or too "
                "closely linked, to hold one out. Add pairs, or select with named splits"
            )
        if number:
            count = f"{(parts == number).sum():,} of {total} ({len(splits[name]):,} pairs)"
            notes.append(f"No {name} split: held out {count} from train.")
    if cut := len(train) - sum(map(len, splits.values())):
        notes.append(f"Left out the {cut:,} pairs whose documents lie in two splits.")
    return splits


def _by_content(train: Split, notes: list[str]) -> Ints | None:
    """For each side and row, a number that equal texts and near copies share, as in `pairs`."""
    results = open_results(train.shards)
    settings = results.shards.settings
    # Only what no selector changes.
    with document_pool(
        Settings(lang=settings.lang, meaning=settings.meaning, encoder=settings.encoder), None
    ) as pool:
        try:
            batches = results.with_texts(train.stored_as, ["label"])
            numbers = np.hstack([[pool.add(batch.source), pool.add(batch.target)] for _, batch in batches])
        except MissingTextsError as error:
            notes.append(f"Documents are told apart by their ids alone: {error}.")
            return None
        return pool.near_copies()[numbers]


def _classes(splits: Mapping[str, Split], place: str) -> Classes:
    labels = {name: set(split.values("label")) for name, split in splits.items()}
    if len(labels["train"]) < 2:
        raise InputError(
            f"{place}: every training pair has the label {labels['train'].pop()!r}. "
            "A matcher needs pairs of at least two classes; 'opt-prep pairs' adds negative ones"
        )
    return Classes.of(set().union(*labels.values()), place)


def _refuse_unlabelled(unlabelled: Split, place: str) -> None:
    if unlabelled.chosen.all():
        raise InputError(
            f"{place} has no labels. Select again from an input with a `label` column, "
            "name that column with --label-col, or add negative pairs with 'opt-prep pairs'"
        )
    if len(unlabelled):
        raise InputError(
            f"{place} has {len(unlabelled):,} pair(s) without a label, the first with id "
            f"{next(unlabelled.values('id'))!r}. Label or remove them, and select again"
        )
