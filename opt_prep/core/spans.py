"""A set of places on a line, such as the characters of a text that lie in some spans."""

import numpy as np

from opt_prep.core.arrays import Flags, Ints, offsets_of


class SpanSet:
    """The union of spans, which may overlap and come in any order. A span does not hold its end."""

    def __init__(self, starts: Ints, ends: Ints) -> None:
        order = np.argsort(starts)
        reached = np.maximum.accumulate(ends[order])
        # Each span keeps only what the earlier ones have not reached, so none overlap.
        self._starts = np.maximum(starts[order], np.append(starts[order[:1]], reached[:-1]))
        self._sums = offsets_of(reached - self._starts)

    def overlap(self, starts: Ints, ends: Ints) -> Ints:
        """How many places of each of these spans are in the set."""
        return self._count_before(ends) - self._count_before(starts)

    def holds(self, places: Ints) -> Flags:
        return self.overlap(places, places + 1) > 0

    def _count_before(self, places: Ints) -> Ints:
        if not len(self._starts):
            return np.zeros(len(places), np.int64)
        last = np.maximum(np.searchsorted(self._starts, places, "right") - 1, 0)
        counts = self._sums[last] + np.maximum(places - self._starts[last], 0)
        return np.minimum(counts, self._sums[last + 1])
