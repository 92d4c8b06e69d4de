"""The passages of one pair with their pieces, what a page says of each, and the stretches that it marks."""

import collections
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Ints, SpanSet
from opt_prep.base.errors import OptPrepError
from opt_prep.base.messages import counted
from opt_prep.base.schema import LEAST_EVIDENCE, SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.review.page.content import PageText
from opt_prep.runs.coverage import COMMON, HALF, KINDS, NONE, Coverage, Halves

_WORD_FOR_WORD = "word for word"
# With this share of equal words on either side, a passage is a copy and no rewrite or summary.
_MOSTLY_EQUAL = 0.7
# From this evidence, the page calls a finding strong.
_STRONG_EVIDENCE = 2.0


@dataclass(frozen=True)
class PagePassage:
    """A passage of a pair. `spans[side]` and `pieces[piece, side]` are each a start and an end."""

    spans: Ints
    kind: str | None
    evidence: float
    pieces: Ints
    piece_kinds: np.ndarray

    def is_weak(self) -> bool:
        return self.evidence < LEAST_EVIDENCE

    def pieces_of(self, kind: str) -> Ints:
        return self.pieces[self.piece_kinds == kind]

    def sureness(self) -> str:
        if self.is_weak():
            return "Too weak to count: independent texts can share this much by chance."
        if self.evidence < _STRONG_EVIDENCE:
            return "Likely a real match: it is above what chance gives, but not by far. Read both texts."
        return "Very likely a real match: it is far above what chance gives."


class WordCounts(NamedTuple):
    """The words of one side of a passage, without those that only another passage has."""

    total: int
    in_pieces: int
    equal: int


class Description(NamedTuple):
    """How a passage matches, and its words by side."""

    manner: str
    counts: Sequence[WordCounts]

    def amount(self, side: int) -> str:
        """Say how many words match, as the reader of this side sees it."""
        counts = self.counts[side]
        words = counted(counts.total, "word")
        if self.manner == "translated":
            return f"{counts.in_pieces:,} of {words} are in paired sentences"
        if self.manner == _WORD_FOR_WORD:
            return words
        if counts.equal == counts.total > 1:
            return f"all {words} are equal"
        equal = f"{counts.equal:,} of {words} {'is' if counts.equal == 1 else 'are'} equal"
        alone = counts.total - counts.in_pieces
        return f"{equal}, and {alone:,} {'has' if alone == 1 else 'have'} no partner" if alone else equal


class Stretch(NamedTuple):
    """Characters of one of the `KINDS` that belong to one passage of one row. Ignored text has neither."""

    start: int
    end: int
    kind: str
    row: int
    passage: int
    # Its characters without the spaces, as shares count them.
    size: int


class PairPassages:
    """`stored` are the passages of the pair's row, or None if it has none. Then they are sought now."""

    def __init__(self, texts: Sequence[PageText], stored: Sequence[Row] | None, settings: Settings) -> None:
        self.texts = texts
        rows = _sought(texts, settings) if stored is None else stored
        # These give the shares. An earlier release stored no pieces, and counted each passage whole.
        self.counted = [_passage_of(row, texts) for row in rows]
        # These are drawn.
        self.passages = self.counted
        self.are_found_again = any("pieces" not in row for row in rows)
        if self.are_found_again:
            self.passages = [
                passage
                for passage in _found_again(texts, settings)
                if any(_overlap(passage, earlier) for earlier in self.counted)
            ]

    def halves_found_again(self, side: int, stored_counts: Flags) -> Halves:
        """A piece counts if its passage is strong, and lies on a stored one that counts."""
        counting = list(itertools.compress(self.counted, stored_counts))
        stands = [any(_overlap(passage, earlier) for earlier in counting) for passage in self.passages]
        halves = halves_of(self.passages, side)
        halves["counts"] &= np.array(stands, np.bool_)[halves["passage"]]
        return halves

    def changed_words(self, side: int) -> Ints:
        """The numbers of the words that lie in a reworded sentence, and in no run of equal words."""
        return np.flatnonzero(self._words_in["reworded"][side] & ~self._words_in["equal"][side])

    def word_counts(self, passage: PagePassage, side: int) -> WordCounts:
        text = self.texts[side]
        spans = np.concatenate([passage.pieces[:, side], passage.spans[None, side]])
        words = text.words_at([spans.min(), spans.max()])
        is_here = text.are_in(passage.pieces[:, side], words)
        is_anywhere = np.any([sides[side][words] for sides in self._words_in.values()], axis=0)
        return WordCounts(
            total=int(np.count_nonzero(is_here | ~is_anywhere)),
            in_pieces=int(np.count_nonzero(is_here)),
            equal=int(np.count_nonzero(is_here & self._words_in["equal"][side][words])),
        )

    def described(self, passage: PagePassage) -> Description:
        counts = [self.word_counts(passage, side) for side in (0, 1)]
        return Description(_manner(passage, counts), counts)

    @functools.cached_property
    def _words_in(self) -> dict[str, list[Flags]]:
        """For each kind of piece, each side and each word, whether the word lies in such a piece."""
        are_in = {}
        for kind in ("equal", "reworded", "translated"):
            pieces = [passage.pieces_of(kind) for passage in self.passages]
            spans = np.concatenate([np.empty((0, 2, 2), np.int64), *pieces])
            are_in[kind] = [text.are_in(spans[:, side]) for side, text in enumerate(self.texts)]
        return are_in


def main_manner(manners: Iterable[tuple[str, int]]) -> str:
    """Say how some passages mostly match, given the manner and the size of each. Empty if there are none."""
    sizes = collections.Counter[str]()
    for manner, size in manners:
        sizes[manner] += size
    if not sizes:
        return ""
    ((largest, size),) = sizes.most_common(1)
    if len(sizes) == 1:
        return largest
    return f"{'mostly' if 2 * size > sizes.total() else 'partly'} {largest}"


def partners_among(pieces: Ints, is_equal: Flags) -> Ints:
    """The pieces that a reader can choose: paired sentences, and the equal words outside those."""
    is_inside = is_equal.copy()
    for side in (0, 1):
        starts, ends = pieces[:, side].T
        sentences = SpanSet(starts[~is_equal], ends[~is_equal])
        is_inside &= sentences.overlap(starts, ends) == ends - starts
    return pieces[~is_inside]


def halves_of(passages: Sequence[PagePassage], side: int) -> Halves:
    """The pieces as `cover` takes them. A half's `passage` is a place in this list."""
    parts = [np.zeros(0, HALF)]
    for number, passage in enumerate(passages):
        halves = np.zeros(len(passage.pieces), HALF)
        halves["passage"] = number
        halves["start"], halves["end"] = passage.pieces[:, side].T
        halves["other_start"], halves["other_end"] = passage.pieces[:, 1 - side].T
        halves["is_equal"] = passage.piece_kinds == "equal"
        halves["counts"] = not passage.is_weak()
        parts.append(halves)
    return np.concatenate(parts)


def stretches_of(coverage: Coverage) -> list[Stretch]:
    """Cut a document's coverage into stretches, in the order of the text. They hold their inner spaces."""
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
    """Round the shares for a page, which takes a kind that is left out as 0."""
    return {kind: rounded(share) for kind, share in zip(kinds, shares, strict=True) if share}


def rounded(share: float) -> float:
    """Round to four places, but so that only none becomes 0 and only all becomes 1."""
    return min(max(round(share, 4), 0.0001), 0.9999) if 0 < share < 1 else share


def _manner(passage: PagePassage, counts: Sequence[WordCounts]) -> str:
    if not len(passage.pieces):
        return "no matching words found"
    if all(side.equal == side.total for side in counts):
        starts = passage.pieces_of("equal")[:, :, 0]
        in_order = (np.diff(starts[np.argsort(starts[:, 0]), 1]) > 0).all()
        return _WORD_FOR_WORD if in_order else "copied in another order"
    if any(side.equal >= _MOSTLY_EQUAL * side.total for side in counts):
        return "copied with changes"
    if "translated" in passage.piece_kinds:
        return "translated"
    if (passage.piece_kinds == "equal").all():
        return "equal in places"
    return "summed up" if passage.kind == "summary" else "reworded"


def _passage_of(row: Row, texts: Sequence[PageText]) -> PagePassage:
    spans = np.zeros((2, 2), np.int64)
    for side, (name, text) in enumerate(zip(SIDES, texts, strict=True)):
        # The passages of a list of sentences have only the numbers of those.
        sentences = text.sentences[row[f"{name}_first"] : row[f"{name}_last"] + 1]
        if row[f"{name}_start"] is not None:
            spans[side] = row[f"{name}_start"], row[f"{name}_end"]
        elif len(sentences):
            spans[side] = sentences.min(), sentences.max()
    if "pieces" not in row:
        return PagePassage(spans, row.get("kind"), LEAST_EVIDENCE, spans[None], np.array(["whole"]))
    pieces = [[(piece[f"{name}_start"], piece[f"{name}_end"]) for name in SIDES] for piece in row["pieces"]]
    kinds = np.array([piece["kind"] for piece in row["pieces"]], str)
    return PagePassage(
        spans, row["kind"], row["evidence"], np.array(pieces, np.int64).reshape(-1, 2, 2), kinds
    )


def _sought(texts: Sequence[PageText], settings: Settings) -> list[Row]:
    source, target = texts
    ((_, columns),) = PassageFinder(settings).of_texts([source.encoded()], [target.encoded()])
    return list(columns["passages"][0].as_py())


def _found_again(texts: Sequence[PageText], settings: Settings) -> list[PagePassage]:
    try:
        rows = _sought(texts, settings)
    except OptPrepError:
        # The folder must open even where its model cannot be had.
        rows = _sought(texts, replace(settings, meaning="off"))
    return [_passage_of(row, texts) for row in rows]


def _overlap(one: PagePassage, other: PagePassage) -> bool:
    """Whether two passages overlap on both sides."""
    return bool(((one.spans[:, 0] < other.spans[:, 1]) & (one.spans[:, 1] > other.spans[:, 0])).all())
