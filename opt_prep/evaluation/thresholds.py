"""Decide pairs from a score, with a threshold that was fitted on other rows."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.corpus.splitting import components
from opt_prep.evaluation.metrics import fit_threshold

_FOLDS = 5
_CLASSES = {0: False, 1: True, "0": False, "1": True}


@dataclass(frozen=True)
class ThresholdProtocol:
    """Each fold is scored with a threshold from the labelled rows outside it. Fold -1 is never scored."""

    positive: Flags
    labelled: Flags
    folds: Ints
    description: str

    @property
    def scored(self) -> Flags:
        return self.labelled & (self.folds >= 0)

    def predict(self, scores: Floats) -> Flags:
        """Meaningful only for the scored rows."""
        predicted = np.zeros(len(scores), np.bool_)
        for fold in np.unique(self.folds[self.scored]):
            inside = self.folds == fold
            predicted[inside] = scores[inside] >= self._fit(scores, ~inside)
        return predicted

    def threshold(self, scores: Floats) -> float:
        """The one to use on new pairs: that of the test split, or else fitted on all rows."""
        held_back = self.labelled & (self.folds < 0)
        return self._fit(scores, held_back if held_back.any() else self.labelled)

    def _fit(self, scores: Floats, rows: Flags) -> float:
        return fit_threshold(scores[rows & self.labelled], self.positive[rows & self.labelled])


def choose_protocol(pairs: pa.Table) -> ThresholdProtocol | None:
    """None unless the labels are 0 and 1, and both occur."""
    labels = pairs["label"].to_pylist()
    if {_CLASSES.get(label) for label in labels if label is not None} != {False, True}:
        return None
    labelled = np.array([label is not None for label in labels])
    positive = np.array([_CLASSES.get(label, False) for label in labels])
    test = np.array([split == "test" for split in pairs["split"].to_pylist()])
    tested, others = (test & labelled).sum(), (~test & labelled).sum()
    if tested and others:
        text = f"on the {tested:,} test pairs, with thresholds fitted on the {others:,} other pairs"
        return ThresholdProtocol(positive, labelled, np.where(test, 0, -1), text)
    rows = np.flatnonzero(labelled)
    folds = np.full(len(labels), -1)
    folds[rows], _, text = linked_folds(
        *(pairs[name].take(rows).to_pylist() for name in ("source_id", "target_id"))
    )
    text = f"on {len(rows):,} pairs, with thresholds cross-validated in {folds.max() + 1} folds {text}"
    return ThresholdProtocol(positive, labelled, folds, text)


def linked_folds(sources: list[str], targets: list[str]) -> tuple[Ints, Ints, str]:
    """From the documents' ids: each pair's fold, its group of linked pairs, and what the folds share."""
    groups, text = _groups(sources, targets)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    return np.array(_deal(groups)), np.array([numbers[group] for group in groups]), text


def _groups(sources: list[str], targets: list[str]) -> tuple[Sequence[Hashable], str]:
    """The strictest grouping in which no group has over half of the pairs."""
    for groups, text in (
        (_components(sources, targets), "that share no document"),
        (sources, "that share no source document"),
        (targets, "that share no target document"),
    ):
        if 2 * max(Counter(groups).values()) <= len(groups):
            return groups, text
    return range(len(sources)), "that share documents"


def _components(sources: list[str], targets: list[str]) -> list[int]:
    """For each pair, one document that stands for all those linked to it by a chain of pairs."""
    names, ends = np.unique(np.array(sources + targets, object), return_inverse=True)
    return components(len(names), *ends.reshape(2, -1))[ends[: len(sources)]].tolist()


def _deal(groups: Sequence[Hashable]) -> list[int]:
    """Give each group, largest first, to the smallest fold."""
    sizes, folds = [0] * _FOLDS, {}
    for group, size in Counter(groups).most_common():
        folds[group] = sizes.index(min(sizes))
        sizes[folds[group]] += size
    return [folds[group] for group in groups]
