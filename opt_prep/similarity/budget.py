"""Bounds on memory. A link costs 20 bytes while its pair is solved."""

import contextlib
import threading
from collections.abc import Iterator

from opt_prep.core.errors import MORE_MEMORY, PairError
from opt_prep.core.memory import memory_limit

# A batch with more links is cut in two, down to single pairs.
BATCH_LINKS = 4_000_000
# All threads together; a pair that needs more runs alone.
_SHARED_LINKS = 64_000_000
_LINK_BYTES = 20
TOO_LARGE = f"does not fit in memory; {MORE_MEMORY}, or a lower --max-links to refuse such pairs untried"


class BatchTooLargeError(Exception):
    """The batch must be split before it is compared."""


def check_links(links: int, pairs: int, max_links: int, link_bytes: int = _LINK_BYTES) -> int:
    """Return `links` if this many pairs may hold them at once."""
    if pairs > 1 and links > min(BATCH_LINKS, max_links):
        raise BatchTooLargeError
    if links > max_links:
        raise PairError(
            f"more than {max_links:,} pairs of sentences must be compared; --max-links raises that limit"
        )
    if links > BATCH_LINKS and links * link_bytes > memory_limit():
        # The system would grant this much, and kill the process when it is used.
        raise MemoryError
    return links


class LinkBudget:
    """Makes threads wait until the links that they need fit beside those in flight."""

    def __init__(self, capacity: int = _SHARED_LINKS) -> None:
        self._capacity, self._used = capacity, 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def hold(self, links: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._used == 0 or self._used + links <= self._capacity)
            self._used += links
        try:
            yield
        finally:
            with self._changed:
                self._used -= links
                self._changed.notify_all()
