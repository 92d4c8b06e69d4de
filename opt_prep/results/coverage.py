"""One document's characters: which of them match, and where each came from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Int32s, Ints, offsets_of
from opt_prep.core.spans import SpanSet
from opt_prep.documents.document import Text, as_text
from opt_prep.results.halves import Halves, are_long_runs
from opt_prep.results.marks import Span, quoted_spans, reference_spans

# What a character may be. Only the first counts for a source.
KINDS = MATCHED, QUOTED, REFERENCES, COMMON, POSSIBLE = (
    "matched",
    "quoted",
    "references",
    "common",
    "possible",
)
NONE = -1
_IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])


class Coverage(NamedTuple):
    """By code point: its place in `KINDS`, the document that it matches and by which half, or else `NONE`."""

    kinds: Int32s
    sources: Int32s
    owners: Int32s
    visible: Flags
    # The document's halves of pieces, all with offsets.
    halves: Halves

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

    def unexplained(self, is_original: Flags) -> dict[int, float]:
        """By row: the share that counts in its pieces, and that no original has.

        A long run of equal words is explained only by the same words, and any other piece by a rewording too.
        """
        of_originals = self.halves[is_original[self.halves["other"]]]
        is_matched = self.visible & (self.kinds == KINDS.index(MATCHED))
        is_new = is_matched & ~_inside_halves(of_originals, len(is_matched))
        is_new_wording = is_matched & ~_inside_halves(of_originals[of_originals["is_equal"]], len(is_matched))
        total = np.count_nonzero(self.visible) or 1
        counting = self.halves[self.halves["counts"]]
        shares = dict.fromkeys(self.halves["row"].tolist(), 0.0)
        for halves, is_counted in (
            (counting, is_new),
            (counting[are_long_runs(counting)], is_new_wording & ~is_new),
        ):
            rows, amounts = _amounts_by(halves["row"], halves, offsets_of(is_counted))
            for row, amount in zip(rows.tolist(), amounts.tolist(), strict=True):
                shares[row] += amount / total
        return shares


def cover(text: Text, halves: Halves, ignored: Ints, is_original: Flags, ranks: Ints) -> Coverage:
    """A character goes to a piece that counts, if any does.

    That is an original's if it can be, and else one of the document that explains most. `ranks` break ties,
    and do not depend on the order of the files.
    """
    whole = as_text(text).decode()
    points = np.frombuffer(whole.encode("utf-32-le"), "<u4")
    visible = points > ord(" ")
    wide = np.flatnonzero(points > 0x7F)
    visible[wide] = ~_IS_SPACE.take(points[wide], mode="clip")
    if isinstance(text, list):
        halves = _with_offsets(halves, text)
    kinds, sources, owners = np.full((3, len(points)), NONE, np.int32)
    if len(halves):
        order = _weakest_first(halves, is_original, ranks, len(points))
        order = order[~halves["is_explained"][order]]
        for half, (start, end) in zip(order.tolist(), halves[order][["start", "end"]].tolist(), strict=True):
            owners[start:end] = half
        is_owned = owners != NONE
        sources[is_owned] = halves["other"][owners[is_owned]]
        counts = halves["counts"][owners[is_owned]]
        kinds[is_owned] = np.where(counts, KINDS.index(MATCHED), KINDS.index(POSSIBLE))
        for kind, spans in ((QUOTED, quoted_spans(whole)), (REFERENCES, reference_spans(whole))):
            kinds[_inside(spans, len(points)) & is_owned] = KINDS.index(kind)
    kinds[_inside(ignored.tolist(), len(points))] = KINDS.index(COMMON)
    return Coverage(kinds, sources, owners, visible, halves)


def _with_offsets(halves: Halves, sentences: list[bytes]) -> Halves:
    """Earlier releases stored only the numbers of a list's sentences."""
    edges = offsets_of([len(sentence.decode()) + 2 for sentence in sentences])
    halves = halves.copy()
    is_unknown = halves["start"] < 0
    halves["start"][is_unknown] = edges[halves["first"][is_unknown]]
    halves["end"][is_unknown] = edges[halves["last"][is_unknown] + 1] - 2
    return halves


def _weakest_first(halves: Halves, is_original: Flags, ranks: Ints, length: int) -> Ints:
    """Of two sources that explain as much, the one with more equal words is the stronger."""
    others = halves["other"]
    sources, numbers = np.unique(others, return_inverse=True)
    explained = np.zeros(len(sources))
    for chosen in (halves["counts"], halves["counts"] & halves["is_equal"]):
        present, amounts = _amounts_by(numbers[chosen], halves[chosen], np.arange(length + 1))
        explained[present] += amounts
    return np.lexsort(
        (~halves["is_equal"], ranks[others], explained[numbers], is_original[others], halves["counts"])
    )


def _amounts_by(groups: Ints, halves: Halves, sums: Ints) -> tuple[Ints, Floats]:
    """The distinct groups, and what the halves of each cover. `sums[n]` is the worth of n characters."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    origins = numbers * (sums[-1] + 1)
    covered = SpanSet(origins + sums[halves["start"]], origins + sums[halves["end"]])
    edges = np.arange(len(distinct) + 1) * (sums[-1] + 1)
    return distinct, covered.overlap(edges[:-1], edges[1:]).astype(np.float64)


def _inside_halves(halves: Halves, length: int) -> Flags:
    return _inside(halves[["start", "end"]].tolist(), length)


def _inside(spans: Iterable[Span], length: int) -> Flags:
    inside, reached = np.zeros(length, np.bool_), 0
    for start, end in sorted(spans):
        inside[max(start, reached) : end], reached = True, max(end, reached)
    return inside
