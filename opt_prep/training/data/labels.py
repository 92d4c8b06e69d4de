"""The classes that a matcher tells apart, and its accuracy and F1 on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.errors import InputError
from opt_prep.evaluation.metrics import f1_of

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
