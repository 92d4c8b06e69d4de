"""Which rank of a job array runs which unit. Every rank works it out alone, from the inputs' sizes."""

import heapq
import itertools
import threading
from collections.abc import Iterator, Sequence

from opt_prep.shards.layout import Unit


class Share:
    """One rank's units.

    The inputs are laid end to end, and the line is cut into one equal stretch a rank. The ranks whose
    stretches touch a file take its units in turn, in proportion. So one large file is shared by all, while
    among many files a rank opens only its own.
    """

    def __init__(self, rank: int, world_size: int, sizes: Sequence[int | None]) -> None:
        self.rank, self.world_size = rank, world_size
        known = [size for size in sizes if size is not None]
        typical = sum(known) // len(known) if known else 1
        weights = [max(typical if size is None else size, 1) for size in sizes]
        # Scaled so that every cut is a whole number, and all machines agree on it.
        self._stretch = sum(weights)
        self._edges = [edge * world_size for edge in itertools.accumulate(weights, initial=0)]
        self._turns: dict[int, tuple[list[int], Iterator[int]]] = {}
        self._lock = threading.Lock()

    def touches(self, file: int) -> bool:
        return self._overlap(file, self.rank) > 0

    def owns(self, unit: Unit) -> bool:
        if self.world_size == 1 or not self.touches(unit.file):
            return self.world_size == 1
        with self._lock:
            dealt, upcoming = self._turns.setdefault(unit.file, ([], self._deal(unit.file)))
            dealt += itertools.islice(upcoming, max(unit.number + 1 - len(dealt), 0))
            return dealt[unit.number] == self.rank

    def _overlap(self, file: int, rank: int) -> int:
        start = max(self._edges[file], rank * self._stretch)
        return min(self._edges[file + 1], (rank + 1) * self._stretch) - start

    def _deal(self, file: int) -> Iterator[int]:
        """The owners of a file's units: each goes to the rank that is furthest behind its proportion."""
        ranks = range(self._edges[file] // self._stretch, (self._edges[file + 1] - 1) // self._stretch + 1)
        queue = sorted((1 / self._overlap(file, rank), rank, 0) for rank in ranks)
        while True:
            _, rank, taken = queue[0]
            yield rank
            heapq.heapreplace(queue, ((2 * taken + 3) / self._overlap(file, rank), rank, taken + 1))
