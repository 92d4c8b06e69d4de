"""What kept sentences, passages and links may ask of any way to compare sentences."""

from abc import ABC, abstractmethod

from opt_prep.core.sparse import SparseMatrices
from opt_prep.text.scanned import Scanned

Sides = tuple[Scanned, Scanned]


class Similarity(ABC):
    """Each pair's source sentences against its target sentences, for one batch.

    It works in two steps, so that a thread can wait for memory between them.
    """

    # Whether every two sentences are linked. Otherwise those without a link have a similarity of 0.
    is_dense = False

    @abstractmethod
    def links_needed(self, max_links: int) -> int:
        """The number of links to make room for. Raises what `budget.check_links` does."""

    @abstractmethod
    def matrices(self, room: int) -> SparseMatrices:
        """Source sentences are the rows. `room` is what `links_needed` gave."""
