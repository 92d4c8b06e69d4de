"""Folds for cross-validation that keep pairs with a shared document together."""

from collections.abc import Iterator

import numpy as np

from opt_prep.core.arrays import Hashes, Int32s
from opt_prep.evaluation.pairs import first_places, in_order_of_appearance
from opt_prep.sets.splitting import components, deal

_FOLDS = 5


def linked_folds(documents: Hashes) -> tuple[np.ndarray, Int32s, str]:
    """Each pair's fold, its group of linked pairs, and what the folds share.

    `documents` has the hashes of each pair's source and target in turn.
    """
    firsts = first_places(documents)
    del documents
    for groups, text in _groupings(firsts):
        if 2 * (sizes := np.bincount(groups).astype(np.int32)).max() <= len(groups):
            return deal(sizes, [1] * _FOLDS)[groups], groups, text
    groups = np.arange(len(firsts) // 2, dtype=np.int32)
    return (groups % _FOLDS).astype(np.int8), groups, "that share documents"


def _groupings(firsts: Int32s) -> Iterator[tuple[Int32s, str]]:
    """The strictest first."""
    yield _components(firsts), "that share no document"
    for side, name in enumerate(("source", "target")):
        own = first_places(firsts[side::2].astype(np.uint64))
        yield in_order_of_appearance(own), f"that share no {name} document"


def _components(firsts: Int32s) -> Int32s:
    """A pair is linked to the first one that has its source, and to the first that has its target."""
    pairs = np.arange(len(firsts), dtype=np.int32) // 2
    return in_order_of_appearance(components(len(firsts) // 2, pairs, firsts // 2))
