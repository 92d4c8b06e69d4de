"""A document's coverage as the stretches that a page marks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.results.coverage import COMMON, KINDS, NONE, Coverage


class Stretch(NamedTuple):
    """Characters of one of the `KINDS` that belong to one passage of one row. Ignored text has neither."""

    start: int
    end: int
    kind: str
    row: int
    passage: int
    # Its characters without the spaces, as shares count them.
    size: int


def stretches_of(coverage: Coverage) -> list[Stretch]:
    """In the order of the text. The spaces between two pieces of one stretch belong to it."""
    places = np.flatnonzero(coverage.visible)
    kinds = coverage.kinds[places]
    owners = np.where(kinds == KINDS.index(COMMON), NONE, coverage.owners[places])
    # `NONE` picks the last item.
    rows = np.append(coverage.halves["row"], NONE)[owners]
    passages = np.append(coverage.halves["passage"], NONE)[owners]
    begins = np.ones(len(places), np.bool_)
    begins[1:] = (np.diff(kinds) != 0) | (np.diff(rows) != 0) | (np.diff(passages) != 0)
    firsts = np.flatnonzero(begins)
    sizes = np.diff(firsts, append=len(places))
    return [
        Stretch(
            start=int(places[first]),
            end=int(places[first + size - 1]) + 1,
            kind=KINDS[kinds[first]],
            row=int(rows[first]),
            passage=int(passages[first]),
            size=size,
        )
        for first, size in zip(firsts.tolist(), sizes.tolist(), strict=True)
        if kinds[first] != NONE
    ]


def shares_by_kind(kinds: Sequence[str], shares: Sequence[float]) -> dict[str, float]:
    """For a page, which takes a kind that is left out as 0."""
    return {kind: rounded(share) for kind, share in zip(kinds, shares, strict=True) if share}


def rounded(share: float) -> float:
    """Only none and all become 0 and 1."""
    return min(max(round(share, 4), 0.0001), 0.9999) if 0 < share < 1 else share
