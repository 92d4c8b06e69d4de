"""A logistic regression on the scores that selection gives: what a matcher starts from, and has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import optimize, special

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.schema import PAIR_SCORES
from opt_prep.training.data.labels import Classes
from opt_prep.training.data.splits import Split


@dataclass(frozen=True)
class Baseline:
    """`weights` has a row for each of the `columns`, then one for the constant; and a column a class."""

    columns: list[str]
    weights: list[list[float]]

    @classmethod
    def fit(cls, train: Split, classes: Classes, stored: Sequence[str]) -> Self:
        """On standardised scores, with a penalty of half the squared weights."""
        columns = [name for name in PAIR_SCORES if name in stored]
        values = np.concatenate([_values(rows, columns) for rows in train.batches([*columns, "label"])])
        means, spreads = np.append(values.mean(0)[:-1], 0), np.append(values.std(0)[:-1] + 1e-6, 1)
        values, truth = (values - means) / spreads, class_numbers(train, classes)

        def loss(flat: Floats) -> tuple[float, Floats]:
            slopes = flat * (np.arange(len(flat)) < len(flat) - len(classes))
            logs = special.log_softmax(values @ flat.reshape(-1, len(classes)), axis=1)
            errors = np.exp(logs) - (truth[:, None] == np.arange(len(classes)))
            return slopes @ slopes / 2 - logs[np.arange(len(truth)), truth].sum(), (
                values.T @ errors
            ).ravel() + slopes

        found = optimize.minimize(loss, np.zeros(len(means) * len(classes)), jac=True, method="L-BFGS-B")
        weights = found.x.reshape(-1, len(classes)) / spreads[:, None]
        weights[-1] -= means @ weights
        return cls(columns, weights.round(6).tolist())

    def logits(self, rows: pa.RecordBatch) -> Floats:
        return _values(rows, self.columns) @ np.array(self.weights)

    def logits_of(self, split: Split) -> Floats:
        return np.concatenate([self.logits(rows) for rows in split.batches([*self.columns, "label"])])


def class_numbers(split: Split, classes: Classes) -> Ints:
    return np.array([classes.numbers[label] for label in split.values("label")], np.int64)


def scores_of(logits: Floats, truth: Ints, classes: Classes) -> dict[str, float]:
    loss = -special.log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean()
    return classes.score(truth, logits.argmax(axis=1)) | {"loss": float(loss)}


def _values(rows: pa.RecordBatch, columns: Sequence[str]) -> Floats:
    return np.column_stack([*(np.asarray(rows[name], np.float64) for name in columns), np.ones(len(rows))])
