"""The groups of rows that a bootstrap draws."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opt_prep.core.arrays import Flags, Floats

MOST_GROUPS = 20_000
_SUMMED_AT_ONCE = 1 << 18


class Groups(NamedTuple):
    """Each row's group, from 0, and how many there are. Without those, each row is its own."""

    of_row: np.ndarray | None = None
    size: int = 0

    @classmethod
    def pooled(cls, units: np.ndarray, seed: int) -> Groups:
        """Each unit is a group, unless there are very many. They are then dealt into groups at random.

        Such groups are as independent as their units, so drawing them gives the same spread, much sooner.
        """
        count = int(units.max(initial=0)) + 1
        if count <= MOST_GROUPS:
            return cls(units.astype(np.int16), count)
        dealt = np.random.default_rng([seed, count]).integers(MOST_GROUPS, size=count, dtype=np.int16)
        return cls(dealt[units], MOST_GROUPS)

    def among(self, rows: Flags) -> Groups:
        assert self.of_row is not None
        return Groups(self.of_row[rows], self.size)

    def sums(self, values: ArrayLike) -> Floats:
        if self.of_row is None:
            return np.asarray(values, np.float64)
        sums, by_row = np.zeros(self.size), np.asarray(values)
        for start in range(0, len(by_row), _SUMMED_AT_ONCE):
            part = slice(start, start + _SUMMED_AT_ONCE)
            sums += np.bincount(self.of_row[part], by_row[part], self.size)
        return sums

    def spread(self, weights: Floats) -> Floats:
        """For each row, its group's weight."""
        return weights if self.of_row is None else weights[self.of_row]


EACH_ROW = Groups()
