"""Decide pairs from a score, with a threshold that was fitted on other rows."""

from dataclasses import dataclass

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Hashes
from opt_prep.core.schema import SIDES
from opt_prep.evaluation.folds import linked_folds
from opt_prep.evaluation.metrics import fit_threshold
from opt_prep.evaluation.pairs import NEGATIVE, NO_LABEL, OTHER_LABEL, POSITIVE, Pairs


@dataclass(frozen=True)
class ThresholdProtocol:
    """Each fold is scored with a threshold from the labelled rows outside it. Fold -1 is never scored."""

    positive: Flags
    labelled: Flags
    folds: np.ndarray
    description: str

    @property
    def scored(self) -> Flags:
        return self.labelled & (self.folds >= 0)

    def predict(self, scores: Floats) -> Flags:
        """Meaningful only for the scored rows."""
        predicted = np.zeros(len(scores), np.bool_)
        for fold in range(self.folds.max() + 1):
            inside = self.folds == fold
            predicted[inside] = scores[inside] >= np.float64(self._fit(scores, ~inside))
        return predicted

    def threshold(self, scores: Floats) -> float:
        """The one to use on new pairs: that of the test split, or else fitted on all rows."""
        held_back = self.labelled & (self.folds < 0)
        return self._fit(scores, held_back if held_back.any() else self.labelled)

    def _fit(self, scores: Floats, rows: Flags) -> float:
        return fit_threshold(scores[rows & self.labelled], self.positive[rows & self.labelled])


def choose_protocol(pairs: Pairs) -> ThresholdProtocol | None:
    """None unless the labels are 0 and 1, and both occur."""
    classes, test = pairs.columns["class"], pairs.columns["is_test"]
    labelled, positive = classes != NO_LABEL, classes == POSITIVE
    if OTHER_LABEL in classes or NEGATIVE not in classes or not positive.any():
        return None
    tested, others = (test & labelled).sum(), (~test & labelled).sum()
    if tested and others:
        text = f"on the {tested:,} test pairs, with thresholds fitted on the {others:,} other pairs"
        return ThresholdProtocol(positive, labelled, test.astype(np.int8) - 1, text)
    folds = np.full(pairs.count, -1, np.int8)
    folds[labelled], _, text = linked_folds(_documents(pairs, labelled))
    text = f"on {labelled.sum():,} pairs, with thresholds cross-validated in {folds.max() + 1} folds {text}"
    return ThresholdProtocol(positive, labelled, folds, text)


def _documents(pairs: Pairs, rows: Flags) -> Hashes:
    documents = np.empty(2 * rows.sum(), np.uint64)
    for index, side in enumerate(SIDES):
        documents[index::2] = pairs.columns[f"{side}_id"] if rows.all() else pairs.columns[f"{side}_id"][rows]
    return documents
