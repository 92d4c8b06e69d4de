"""One document's characters: which of them match, and where each came from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Int32s, Ints, offsets_of
from opt_prep.documents.document import Text, as_text
from opt_prep.results.marks import Span, quoted_spans, reference_spans

# What a character may be. Only the first has a source.
KINDS = MATCHED, QUOTED, REFERENCES, COMMON = "matched", "quoted", "references", "common"
NONE = -1
# One side of a passage. A list of sentences has no offsets, and then they are -1.
EDGES = ("start", "end", "first", "last")
HALF = np.dtype(
    [(name, np.int64) for name in ("document", "other", "row")]
    + [(f"{side}{edge}", np.int32) for side in ("", "other_") for edge in EDGES]
    + [("is_translated", np.bool_)]
)
_IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])


class Coverage(NamedTuple):
    """By code point: its place in `KINDS`, the document that it matches and by which half, or else `NONE`."""

    kinds: Int32s
    sources: Int32s
    owners: Int32s
    visible: Flags
    # The document's halves of passages, all with offsets.
    halves: np.ndarray

    def shares(self) -> list[float]:
        total = int(np.count_nonzero(self.visible)) or 1
        return [
            int(np.count_nonzero(self.visible & (self.kinds == kind))) / total for kind in range(len(KINDS))
        ]

    def source_shares(self) -> list[tuple[int, float]]:
        sources, places = np.unique(self.halves["other"], return_inverse=True)
        by_half = np.bincount(self.owners[self.visible & (self.kinds == 0)], minlength=len(places))
        shares = np.bincount(places, by_half) / (np.count_nonzero(self.visible) or 1)
        return [each for each in zip(sources.tolist(), shares.tolist(), strict=True) if each[1]]

    def stretches(self) -> list[tuple[int, int, str, int]]:
        """The start, end, kind and half of each run of characters that are alike in those."""
        owners = np.where(self.kinds == KINDS.index(COMMON), NONE, self.owners)
        # Spaces go with the text before them.
        shown = np.flatnonzero(self.visible)
        keys = (owners * len(KINDS) + self.kinds)[shown]
        firsts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
        edges = zip(
            shown[firsts].tolist(), (shown[np.append(firsts, len(shown))[1:] - 1] + 1).tolist(), strict=True
        )
        return [
            (start, end, KINDS[self.kinds[start]], int(owners[start]))
            for start, end in edges
            if self.kinds[start] != NONE
        ]

    def unexplained(self, is_original: Flags) -> dict[int, float]:
        """By row: the share, as a pair counts it, that lies in its passages and in none with an original."""
        counted = self.visible & (self.kinds != KINDS.index(COMMON))
        places = np.flatnonzero(counted & (self.sources != NONE))
        places = places[~is_original[self.sources[places]]]
        shares, reached, total = dict[int, float](), dict[int, int](), (np.count_nonzero(counted) or 1)
        for row, start, end in sorted(self.halves[["row", "start", "end"]].tolist()):
            start = max(start, reached.get(row, 0))
            reached[row] = max(start, end)
            first, last = places.searchsorted((start, reached[row]))
            shares[row] = shares.get(row, 0.0) + (last - first) / total
        return shares


def cover(text: Text, halves: np.ndarray, ignored: Ints, is_original: Flags, ranks: Ints) -> Coverage:
    """A character goes to an original if it can, and else to the document that explains most.

    `ranks` break ties, and do not depend on the order of the files.
    """
    whole = as_text(text).decode()
    points = np.frombuffer(whole.encode("utf-32-le"), "<u4")
    kinds, sources, owners = np.full((3, len(points)), NONE, np.int32)
    if isinstance(text, list):
        halves, edges = halves.copy(), offsets_of([len(each.decode()) + 2 for each in text])
        halves["start"], halves["end"] = edges[halves["first"]], edges[halves["last"] + 1] - 2
    if len(halves):
        others, places = np.unique(halves["other"], return_inverse=True)
        amounts = np.bincount(places, halves["end"] - halves["start"])[places]
        order = np.lexsort((ranks[others][places], amounts, is_original[others][places]))
        for half, (other, start, end) in zip(
            order, halves[order][["other", "start", "end"]].tolist(), strict=True
        ):
            sources[start:end], owners[start:end] = other, half
        kinds[sources != NONE] = 0
        for kind, spans in ((QUOTED, quoted_spans(whole)), (REFERENCES, reference_spans(whole))):
            kinds[_inside(spans, len(points)) & (sources != NONE)] = KINDS.index(kind)
    kinds[_inside(ignored.tolist(), len(points))] = KINDS.index(COMMON)
    visible, wide = points > ord(" "), np.flatnonzero(points > 0x7F)
    visible[wide] = ~_IS_SPACE.take(points[wide], mode="clip")
    return Coverage(kinds, sources, owners, visible, halves)


def _inside(spans: Iterable[Span], length: int) -> Flags:
    inside, reached = np.zeros(length, np.bool_), 0
    for start, end in sorted(spans):
        inside[max(start, reached) : end], reached = True, max(end, reached)
    return inside
