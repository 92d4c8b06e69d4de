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
    """`weights` has a column a class. Its rows are for the `columns`, any `own` scores, and the constant.

    `own` has a row for each pair, with the scores that a matcher gives it before any training.
    """

    columns: list[str]
    weights: list[list[float]]

    @classmethod
    def fit(cls, train: Split, classes: Classes, stored: Sequence[str], own: Floats | None = None) -> Self:
        """On standardised scores, with a penalty of half the squared weights."""
        columns = [name for name in PAIR_SCORES if name in stored]
        values = _values(_table_of(train, columns), columns, own)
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

    def logits(self, rows: pa.RecordBatch | pa.Table, own: Floats | None = None) -> Floats:
        return _values(rows, self.columns, own) @ np.array(self.weights)

    def logits_of(self, split: Split, own: Floats | None = None) -> Floats:
        return self.logits(_table_of(split, self.columns), own)


def class_numbers(split: Split, classes: Classes) -> Ints:
    return np.array([classes.numbers[label] for label in split.values("label")], np.int64)


def scores_of(logits: Floats, truth: Ints, classes: Classes) -> dict[str, float]:
    loss = -special.log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean()
    return classes.score(truth, logits.argmax(axis=1)) | {"loss": float(loss)}


def _table_of(split: Split, columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_batches(split.batches([*columns, "label"]))


def _values(rows: pa.RecordBatch | pa.Table, columns: Sequence[str], own: Floats | None) -> Floats:
    stored = (np.asarray(rows[name], np.float64) for name in columns)
    return np.column_stack([*stored, *(() if own is None else own.T), np.ones(len(rows))])
