"""Whether a text that many documents have is a template, or a copy that is widespread."""

from collections.abc import Sequence

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Ints, offsets_of
from opt_prep.execution.repeats import least_documents

# A text that so much of a collection has comes with the collection, unless it leaves little else.
_EVERYWHERE, _NEARLY_ALL = 0.75, 0.7
# Elsewhere it is a copy if it is most of one holder in so many, or this much of any.
_HOLDERS_A_CARRIER, _WHOLE = 12, 0.9


def holders_shares(holders: Sequence[Ints], sizes: Sequence[Ints], totals: Floats) -> list[Floats]:
    """For each sentence and holder: how much of that document is at least half as widespread.

    So a copied article counts as a whole, but does not count for the cover sheet beside it.
    """
    lengths = np.array(list(map(len, holders)), np.int64)
    documents, spreads = np.concatenate([lengths[:0], *holders]) << 32, np.repeat(lengths, lengths)
    order = np.argsort(keys := documents + spreads)
    sums = offsets_of(np.concatenate([lengths[:0], *sizes])[order])
    starts, ends = (np.searchsorted(keys[order], documents + each) for each in ((spreads + 1) // 2, 1 << 32))
    return np.split((sums[ends] - sums[starts]) / totals[documents >> 32], np.cumsum(lengths))[:-1]


def is_copy(shares: Floats, in_library: Flags, nearly: int, library: int, others: int) -> bool:
    """Takes its holders, how many of the library nearly have it, and the sizes of library and rest."""
    theirs, ours = shares[in_library], shares[~in_library]
    is_everywhere = len(ours) >= max(_EVERYWHERE * others, least_documents(0))
    needed = 2 if is_everywhere else min(least_documents(library), max(library // 2, 3))
    return 0 < max(len(theirs), nearly) < needed or _makes_up(theirs, library) or _makes_up(ours, others)


def _makes_up(shares: Floats, documents: int) -> bool:
    if not len(shares):
        return False
    if len(shares) >= max(_EVERYWHERE * documents, least_documents(0)):
        return bool(np.median(shares) > _NEARLY_ALL)
    return bool((shares > 0.5).sum() * _HOLDERS_A_CARRIER >= len(shares) or shares.max() >= _WHOLE)
