"""What a collection says about the chance of a match between two of its documents."""

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Hashes, Ints


class Background:
    """This one is for pairs that stand by themselves. `mine` has one for its collection.

    Pairs go by their records.
    """

    # A passage with fewer words is left out.
    least_words = 0

    def holders(self, word_pairs: Hashes) -> Ints:
        """How many documents have each pair of neighbouring stems, given as the sum of their ids."""
        return np.full(len(word_pairs), 2)

    def searched(self, records: Ints) -> Ints:
        """Among how many documents each pair was found."""
        return np.full(len(records), 2)

    def are_peers(self, records: Ints) -> Flags:
        """Whether each pair was found within one pile, such as a class, whose documents share a subject."""
        return np.zeros(len(records), np.bool_)

    def margins(self, records: Ints) -> Floats | None:
        """How much nearer in meaning the two documents of each pair are than their next neighbours."""
        return None
