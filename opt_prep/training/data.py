"""What a matcher learns from: the splits of a shard folder, their classes, and a baseline on their scores.

Only a few bytes a pair are held in memory, and the text is streamed when it is needed. Nothing here needs
torch.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import optimize, special

from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.schema import PAIR_SCORES, SIDES
from opt_prep.base.settings import Settings
from opt_prep.mining.pool import document_pool
from opt_prep.mining.splitting import split_graph
from opt_prep.review.metrics import f1_of
from opt_prep.review.pairs import hashes_of
from opt_prep.runs.documents import MissingTextsError
from opt_prep.runs.results import open_results
from opt_prep.runs.shards import open_shards, read_shards
from opt_prep.training.options import TrainOptions

Label = int | str

# The columns of one side, in the order of the fields of `SelectedSentences`.
_SIDE_COLUMNS = ("sentences", "indices", "scores", "gold")
PAIR_COLUMNS = [f"{side}_{part}" for side in SIDES for part in _SIDE_COLUMNS]

_MOST_CLASSES = 1000
# Shares of the train split's pairs that stand in for a missing split.
_HELD_OUT_SHARES = {"test": 0.2, "validation": 0.1}
_BATCH_ROWS = 64
# This keeps a score that never varies from being divided by 0.
_LEAST_DEVIATION = 1e-6


@dataclass(frozen=True)
class Classes:
    """The labels that a matcher tells apart, in the order of the model's outputs."""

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
        if len(labels) > _MOST_CLASSES:
            raise InputError(
                f"{place}: {len(labels):,} different labels, and the limit is {_MOST_CLASSES:,}. "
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
        """Whether one class means a match. Of two numeric labels the larger does; names do not tell."""
        return len(self) == 2 and isinstance(self.labels[0], int)

    def score(self, truth: NDArray[np.int64], predicted: NDArray[np.int64]) -> dict[str, float]:
        """Return the accuracy, and the F1 of the positive class or else the mean F1 of those that occur."""
        scored = [1] if self.has_positive else np.union1d(truth, predicted).tolist()
        every_row = np.ones(len(truth))
        f1 = [f1_of(predicted == number, truth == number)(every_row) for number in scored]
        return {"accuracy": float(np.mean(truth == predicted)), "f1": float(np.mean(np.nan_to_num(f1)))}


@dataclass(frozen=True)
class SelectedSentences:
    """The selected sentences of one side, in document order."""

    sentences: list[str]
    indices: list[int]
    scores: list[float]
    gold: list[int] | None = None

    def best_first(self) -> list[int]:
        """Return the positions by falling score; ties go to the earlier sentence."""
        return sorted(range(len(self.scores)), key=lambda position: -self.scores[position])

    def best(self, count: int) -> "SelectedSentences":
        """Return the same document with only its `count` best sentences."""
        return self if len(self.sentences) <= count else self.only(self.best_first()[:count])

    def only(self, positions: Iterable[int]) -> "SelectedSentences":
        """Return the same document with only the sentences at these positions."""
        kept = sorted(positions)
        return SelectedSentences(
            [self.sentences[position] for position in kept],
            [self.indices[position] for position in kept],
            [self.scores[position] for position in kept],
            self.gold,
        )


Pair = tuple[SelectedSentences, SelectedSentences]


@dataclass(frozen=True)
class Split:
    """Some rows of the split `stored_as` of a shard folder. `chosen` has a flag for each row of that."""

    shards: PathName
    stored_as: str
    chosen: Flags

    def __len__(self) -> int:
        return int(self.chosen.sum())

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batches = read_shards(self.shards, self.stored_as, columns=columns, batch_size=_BATCH_ROWS)
        for number, batch in enumerate(batches):
            start = number * _BATCH_ROWS
            chosen = self.chosen[start : start + _BATCH_ROWS]
            if chosen.any():
                yield batch.filter(pa.array(chosen))

    def pairs(self) -> Iterator[Pair]:
        for batch in self.batches(PAIR_COLUMNS):
            yield from pairs_of(batch)

    def values(self, column: str) -> Iterator[Any]:
        for batch in self.batches([column]):
            yield from batch[column].to_pylist()

    def hashes(self, column: str) -> Hashes:
        return np.concatenate([hashes_of(batch[column]) for batch in self.batches([column])])

    def only(self, kept: Flags) -> Self:
        """Return a part of this split. `kept` has a flag for each of its chosen rows."""
        chosen = self.chosen.copy()
        chosen[self.chosen] = kept
        return replace(self, chosen=chosen)

    def sample(self, limit: int | None) -> Self:
        """Pick at most `limit` rows by a hash of their ids, so that every selection gives the same ones."""
        if limit is None or len(self) <= limit:
            return self
        ranks = self.hashes("id").argsort(kind="stable").argsort()
        return self.only(ranks < limit)


@dataclass(frozen=True)
class SplitPlan:
    """The train, validation and test splits of a run."""

    splits: dict[str, Split]
    classes: Classes
    # What to tell the user about how the splits were made.
    notes: list[str]
    # The columns that the shards have.
    columns: list[str]

    @property
    def held_out(self) -> list[str]:
        """The names of the splits that were cut from train."""
        return [name for name, split in self.splits.items() if name != split.stored_as]

    def seen_in_train(self, name: str) -> Flags:
        """Flag the pairs that share a document with train, by id. `opt-prep audit` compares the texts."""
        columns = [f"{side}_id" for side in SIDES if f"{side}_id" in self.columns]
        seen = np.zeros(len(self.splits[name]), np.bool_)
        for column, train_column in itertools.product(columns, repeat=2):
            seen |= np.isin(self.splits[name].hashes(column), self.splits["train"].hashes(train_column))
        return seen

    def leaks(self) -> Iterator[str]:
        """Yield a warning for each split that shares documents with train."""
        for name, split in self.splits.items():
            if name == "train":
                continue
            seen = self.seen_in_train(name)
            if seen.any():
                advice = "Give --hold-out both" if name in self.held_out else "'opt-prep audit' says more"
                yield (
                    f"leak: {seen.sum():,} of the {len(split):,} {name} pairs have a document that is also "
                    f"in train, so the {name} scores may be too high. {advice}"
                )


@dataclass(frozen=True)
class Baseline:
    """A logistic regression on the scores that selection gives: what a matcher starts from, and has to beat.

    `weights` has a column for each class. Its rows are for the `columns` of the shards, then for any
    `extra_scores`, then for the constant. `extra_scores` has a row for each pair, with the scores that a
    matcher gives it before any training.
    """

    columns: list[str]
    weights: list[list[float]]

    @classmethod
    def fit(
        cls, train: Split, classes: Classes, stored: Sequence[str], extra_scores: Floats | None = None
    ) -> Self:
        """Fit on those scores that are among the `stored` columns."""
        columns = [name for name in PAIR_SCORES if name in stored]
        features = _features(_table_of(train, columns), columns, extra_scores)
        # All features but the last, the constant, are standardised.
        means = np.append(features.mean(0)[:-1], 0)
        deviations = np.append(features.std(0)[:-1] + _LEAST_DEVIATION, 1)
        weights = _fit_logistic((features - means) / deviations, class_numbers(train, classes), len(classes))
        # The stored weights are for the scores as they are.
        weights = weights / deviations[:, None]
        weights[-1] -= means @ weights
        return cls(columns, weights.round(6).tolist())

    def logits(self, rows: pa.RecordBatch | pa.Table, extra_scores: Floats | None = None) -> Floats:
        return _features(rows, self.columns, extra_scores) @ np.array(self.weights)

    def logits_of(self, split: Split, extra_scores: Floats | None = None) -> Floats:
        return self.logits(_table_of(split, self.columns), extra_scores)


def plan_splits(shards: PathName, options: TrainOptions) -> SplitPlan:
    """Check the labels, and hold out the splits that the shards lack."""
    opened = open_shards(shards)
    notes = []
    splits = {}
    if "train" not in opened.rows:
        names = ", ".join(opened.rows) or "no pairs"
        raise InputError(f"{shards} has no train split (found: {names}). Select again with --split train")
    opened.require(["label", *PAIR_COLUMNS])
    for name, rows in opened.rows.items():
        split = Split(shards, name, np.ones(rows, np.bool_))
        unlabelled = split.only(np.array([label is None for label in split.values("label")]))
        if name != "train" and len(unlabelled) == rows:
            notes.append(f"The {name} split has no labels, so it is not used.")
        else:
            _refuse_unlabelled(unlabelled, f"{shards}: the {name} split")
            splits[name] = split
    missing = [name for name in _HELD_OUT_SHARES if name not in splits]
    if missing:
        sides = SIDES if options.hold_out == "both" else SIDES[:1]
        opened.require([f"{side}_id" for side in sides])
        splits |= _hold_out(splits["train"], missing, sides, notes)
    for name, split in splits.items():
        splits[name] = split.sample(options.max_pairs if name == "train" else options.max_eval_pairs)
    return SplitPlan(splits, _classes(splits, str(shards)), notes, opened.schema.names)


def pairs_of(rows: pa.RecordBatch | pa.Table) -> list[Pair]:
    """Read rows of a shard as the matchers see them."""
    return list(zip(_documents_of(rows, "source"), _documents_of(rows, "target"), strict=True))


def class_numbers(split: Split, classes: Classes) -> Ints:
    return np.array([classes.numbers[label] for label in split.values("label")], np.int64)


def scores_of(logits: Floats, truth: Ints, classes: Classes) -> dict[str, float]:
    """Return the accuracy, F1 and loss of logits, which have a row for each pair."""
    loss = -special.log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean()
    return classes.score(truth, logits.argmax(axis=1)) | {"loss": float(loss)}


def _documents_of(rows: pa.RecordBatch | pa.Table, side: str) -> list[SelectedSentences]:
    columns = [rows[f"{side}_{part}"].to_pylist() for part in _SIDE_COLUMNS]
    return [SelectedSentences(*fields) for fields in zip(*columns, strict=True)]


def _hold_out(train: Split, missing: list[str], sides: Sequence[str], notes: list[str]) -> dict[str, Split]:
    """Cut the missing splits from train, so that no document of these sides is in two splits.

    No seed or selector changes the result. What the user should know is appended to `notes`.
    """
    both_sides = len(sides) > 1
    identities = _identities_by_content(train, notes) if both_sides else None
    if identities is None:
        identities = np.array([train.hashes(f"{side}_id") for side in sides])
    documents, inverse = np.unique(identities, return_inverse=True)
    # For each side and pair, the number of its document.
    numbers = inverse.reshape(len(sides), -1)
    shares = [_HELD_OUT_SHARES[name] for name in missing]
    split_of_document = split_graph(
        len(documents), numbers[0], numbers[-1], [1 - sum(shares), *shares], seed=0
    )

    total = f"{len(documents):,} {'documents' if both_sides else 'source documents'}"
    splits = {}
    for number, name in enumerate(["train", *missing]):
        is_in_split = split_of_document == number
        splits[name] = train.only(is_in_split[numbers].all(axis=0))
        if not len(splits[name]):
            raise InputError(
                f"{train.shards} has no {' or '.join(missing)} split, and its {total} are too few, or too "
                "closely linked, to hold one out. Add pairs, or select with named splits"
            )
        if name != "train":
            count = f"{is_in_split.sum():,} of {total} ({len(splits[name]):,} pairs)"
            notes.append(f"No {name} split: held out {count} from train.")
    left_out = len(train) - sum(map(len, splits.values()))
    if left_out:
        notes.append(f"Left out the {left_out:,} pairs whose documents lie in two splits.")
    return splits


def _identities_by_content(train: Split, notes: list[str]) -> Ints | None:
    """Return a number for each side and pair, which equal texts and near copies share, as in `pairs`.

    Returns None if the texts are no longer there.
    """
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


def _fit_logistic(features: Floats, truth: Ints, class_count: int) -> Floats:
    """Return the weights, of shape (features, classes), that minimise the cross-entropy and a penalty.

    The penalty is half the squared weights, without those of the last feature, which is the constant.
    """
    weight_count = features.shape[1] * class_count
    is_penalised = np.arange(weight_count) < weight_count - class_count
    one_hot = truth[:, None] == np.arange(class_count)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        penalised = weights * is_penalised
        log_probabilities = special.log_softmax(features @ weights.reshape(-1, class_count), axis=1)
        loss = penalised @ penalised / 2 - log_probabilities[one_hot].sum()
        errors = np.exp(log_probabilities) - one_hot
        return loss, (features.T @ errors).ravel() + penalised

    solution = optimize.minimize(loss_and_gradient, np.zeros(weight_count), jac=True, method="L-BFGS-B")
    weights: Floats = solution.x.reshape(-1, class_count)
    return weights


def _table_of(split: Split, columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_batches(split.batches([*columns, "label"]))


def _features(rows: pa.RecordBatch | pa.Table, columns: Sequence[str], extra_scores: Floats | None) -> Floats:
    """Return a row for each pair: its stored scores, any extra ones, and a 1."""
    features = [np.asarray(rows[name], np.float64) for name in columns]
    if extra_scores is not None:
        features.extend(extra_scores.T)
    return np.column_stack([*features, np.ones(len(rows))])
