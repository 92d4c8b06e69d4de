"""Which characters of a document match, and which other document each came from.

A piece of a passage has a span in each of its two documents. A *half* is the piece as seen from one of them.
`read_halves` gathers all halves of a run, and `cover` lays those of one document over its text. Quotations,
references and ignored text may match without being copied, so they are kinds of their own.

Here a *source* is a document that this one matches, whichever side of their pair it is.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Int32s, Ints, SpanSet, offsets_of
from opt_prep.base.schema import LEAST_EVIDENCE, SIDES
from opt_prep.base.settings import Settings
from opt_prep.base.workers import call_in_worker
from opt_prep.corpus.document import Text, as_text
from opt_prep.files.values import joined
from opt_prep.runs.quotations import Span
from opt_prep.runs.shards import Shards

if TYPE_CHECKING:
    from opt_prep.runs.references import Attributed

# What a character may be. Only a matched one adds to the share of the document that it matches.
MATCHED = "matched"
QUOTED = "quoted"
REFERENCES = "references"
COMMON = "common"
POSSIBLE = "possible"
KINDS = (MATCHED, QUOTED, REFERENCES, COMMON, POSSIBLE)
NONE = -1

# Offsets are code points of a document, whose sentences are joined by blank lines if it is a list.
# `first` and `last` are the sentences of the whole passage.
_EDGES = ("start", "end", "first", "last")
HALF = np.dtype(
    [
        ("document", np.int64),
        ("other", np.int64),
        ("row", np.int64),
        # Passages are numbered through the run.
        ("passage", np.int64),
        *((f"{side}{edge}", np.int32) for side in ("", "other_") for edge in _EDGES),
        ("is_equal", np.bool_),
        ("is_translated", np.bool_),
        # False if its passage is weak, or if an original explains it.
        ("counts", np.bool_),
        ("is_explained", np.bool_),
    ]
)
Halves = NDArray[Any]

# Two people who reword one text do not arrive at so many equal characters in a row.
_LONG_RUN = 60
# So many characters of a passage between classmates must be left beside an original's, unless that is half.
_LEAST_LEFT = 120
_IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])
_BLANK_LINE = len("\n\n")


class Coverage(NamedTuple):
    """One document, by code point. A character that nothing matches has `NONE` in the first three arrays."""

    # Its place in `KINDS`.
    kinds: Int32s
    # The document that it matches.
    sources: Int32s
    # The half through which it does, as a place in `halves`.
    owners: Int32s
    # False for white space, which counts in no share.
    visible: Flags
    # The document's halves, all with offsets.
    halves: Halves

    def shares(self) -> list[float]:
        """Returns the share of each of `KINDS` in the document."""
        length = self._visible_length()
        return [int(np.count_nonzero(self._is_of_kind(kind))) / length for kind in KINDS]

    def source_shares(self) -> list[tuple[int, float]]:
        """Returns each document that it matches, with the share that goes to that one."""
        sources, source_of_half = np.unique(self.halves["other"], return_inverse=True)
        matched_by_half = np.bincount(self.owners[self._is_of_kind(MATCHED)], minlength=len(self.halves))
        shares = np.bincount(source_of_half, matched_by_half) / self._visible_length()
        by_source = zip(sources.tolist(), shares.tolist(), strict=True)
        return [(source, share) for source, share in by_source if share]

    def unexplained(self, is_original: Flags) -> dict[int, float]:
        """Returns, by row of the shards, the share that counts in its pieces and that no original has.

        A long run of equal words is explained only by the same words, and any other piece by a rewording too.
        """
        of_originals = self.halves[is_original[self.halves["other"]]]
        is_matched = self._is_of_kind(MATCHED)
        is_new = is_matched & ~_inside_halves(of_originals, len(is_matched))
        is_new_wording = is_matched & ~_inside_halves(of_originals[of_originals["is_equal"]], len(is_matched))
        length = self._visible_length()
        counting = self.halves[self.halves["counts"]]
        shares = dict.fromkeys(self.halves["row"].tolist(), 0.0)
        for halves, is_counted in (
            (counting, is_new),
            (counting[_are_long_runs(counting)], is_new_wording & ~is_new),
        ):
            rows, amounts = _amounts_by(halves["row"], halves, offsets_of(is_counted))
            for row, amount in zip(rows.tolist(), amounts.tolist(), strict=True):
                shares[row] += amount / length
        return shares

    def _is_of_kind(self, kind: str) -> Flags:
        return self.visible & (self.kinds == KINDS.index(kind))

    def _visible_length(self) -> int:
        """At least 1, so that it can divide."""
        return int(np.count_nonzero(self.visible)) or 1


def cover(
    text: Text,
    halves: Halves,
    ignored: Ints,
    is_original: Flags,
    ranks: Ints,
    attributed: "Attributed | None" = None,
) -> Coverage:
    """Lays a document's halves and its `ignored` spans over its text.

    A character goes to a piece that counts, if any does. That is an original's if it can be, and else one of
    the document that explains most. `is_original` and `ranks` are by document. The ranks break ties, and do
    not depend on the order of the files. The caller may have found what is `attributed` already.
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
        starts = halves["start"].tolist()
        ends = halves["end"].tolist()
        for half in order.tolist():
            owners[starts[half] : ends[half]] = half
        is_owned = owners != NONE
        owning = owners[is_owned]
        sources[is_owned] = halves["other"][owning]
        kinds[is_owned] = np.where(halves["counts"], KINDS.index(MATCHED), KINDS.index(POSSIBLE))[owning]
        attributed = attributed or attributed_spans([as_text(text)])[0]
        for kind, spans in ((QUOTED, attributed.quotations), (REFERENCES, attributed.references)):
            kinds[_inside(spans, len(points)) & is_owned] = KINDS.index(kind)
    kinds[_inside(ignored.tolist(), len(points))] = KINDS.index(COMMON)
    return Coverage(kinds, sources, owners, visible, halves)


def read_halves(shards: Shards, of_rows: Ints, is_original: Flags) -> Halves:
    """Returns both halves of every piece of a run, sorted by document. `of_rows[side, row]` is a document."""
    halves = np.concatenate([np.empty(0, HALF), *_stored_halves(shards, of_rows)])
    if is_original.any():
        halves["is_explained"] = _are_explained(halves, is_original)
        halves["counts"] &= ~halves["is_explained"]
    return halves[np.argsort(halves["document"], kind="stable")]


def attributed_spans(texts: Sequence[bytes], in_worker: bool = False) -> list["Attributed"]:
    """Returns each text's quotations and references. The search is plain Python, so it may need a worker."""
    # Only now, since its patterns are slow to compile.
    from opt_prep.runs.references import attributed_in

    return call_in_worker(attributed_in, texts) if in_worker else attributed_in(texts)


def ignored_spans(texts: Sequence[bytes], settings: Settings) -> list[Ints]:
    """Returns, for each text, the starts and ends of what the settings ignore, with the shape (spans, 2)."""
    spans_by_text = [np.empty((0, 2), np.int64)] * len(texts)
    if not settings.ignore_text:
        return spans_by_text
    # Only now, since they load the kernels.
    from opt_prep.text.detection import detect_languages
    from opt_prep.text.pair_languages import positions_by
    from opt_prep.text.scanner import scanner_for

    for language, positions in positions_by(detect_languages(joined(texts))).items():
        in_language = joined([texts[position] for position in positions])
        scanned = scanner_for(settings, language).ignored_spans(in_language)
        for position, spans in zip(positions, scanned, strict=True):
            spans_by_text[position] = spans
    return spans_by_text


def _are_long_runs(halves: Halves) -> Flags:
    return halves["is_equal"] & (halves["end"] - halves["start"] >= _LONG_RUN)


def _are_explained(halves: Halves, is_original: Flags) -> Flags:
    """Returns whether each half is between two classmates who only have it from the same original."""
    of_originals = halves[is_original[halves["other"]]]
    taken = SpanSet(*_spans(of_originals))
    taken_exactly = SpanSet(*_spans(of_originals[of_originals["is_equal"]]))
    is_long_run = _are_long_runs(halves)

    def left_over(starts: Ints, ends: Ints) -> Ints:
        explained = np.where(is_long_run, taken_exactly.overlap(starts, ends), taken.overlap(starts, ends))
        return ends - starts - explained

    starts, ends = _spans(halves)
    other_starts, other_ends = _spans(halves, "other")
    left = left_over(starts, ends)
    least_left = np.minimum(left, left_over(other_starts, other_ends))
    shorter = np.minimum(ends - starts, other_ends - other_starts)
    is_explained = np.where(is_long_run, least_left < _LONG_RUN // 2, 2 * least_left <= shorter)

    # What is left of a passage in one document may be too little to count.
    _, passages = np.unique(halves["passage"] * len(is_original) + halves["document"], return_inverse=True)
    left_of_passage = np.bincount(passages, np.where(is_explained, 0, left))
    is_remnant = (left_of_passage < _LEAST_LEFT) & (
        2 * left_of_passage < np.bincount(passages, ends - starts)
    )
    are_classmates = ~is_original[halves["document"]] & ~is_original[halves["other"]]
    return are_classmates & (is_explained | is_remnant[passages])


def _spans(halves: Halves, whose: str = "document") -> tuple[Ints, Ints]:
    """Returns starts and ends on one number line, on which each document has a stretch of its own."""
    prefix = "" if whose == "document" else "other_"
    origins = halves[whose] << 32
    return origins + halves[f"{prefix}start"], origins + halves[f"{prefix}end"]


def _stored_halves(shards: Shards, of_rows: Ints) -> Iterator[Halves]:
    first_row = 0
    first_passage = 0
    for batch in shards.batches(columns=["passages"]):
        passages = batch["passages"].flatten()
        pieces, owners, counts = _pieces_of(passages)
        rows = first_row + arrays.owners(arrays.offsets_in(batch["passages"]))[owners]
        kinds = pieces.field("kind").to_pylist() if "kind" in pieces.type.names else [None] * len(pieces)
        for side in (0, 1):
            halves = np.zeros(len(owners), HALF)
            halves["document"] = of_rows[side, rows]
            halves["other"] = of_rows[1 - side, rows]
            halves["row"] = rows
            halves["passage"] = first_passage + owners
            for prefix, name in (("", SIDES[side]), ("other_", SIDES[1 - side])):
                for edge in ("start", "end"):
                    halves[prefix + edge] = _offsets(pieces.field(f"{name}_{edge}"))
                for edge in ("first", "last"):
                    halves[prefix + edge] = _offsets(passages.field(f"{name}_{edge}"))[owners]
            halves["is_equal"] = [kind == "equal" for kind in kinds]
            halves["is_translated"] = [kind == "translated" for kind in kinds]
            halves["counts"] = counts[owners]
            yield halves
        first_row += len(batch)
        first_passage += len(passages)


def _pieces_of(passages: pa.Array) -> tuple[pa.Array, Ints, Flags]:
    """Returns the pieces, the passage of each, and which passages count.

    Shards of earlier releases have neither pieces nor evidence. There, a passage is one piece, and counts.
    """
    if "pieces" not in passages.type.names:
        return passages, np.arange(len(passages)), np.ones(len(passages), np.bool_)
    pieces = passages.field("pieces")
    counts = arrays.values_of(passages.field("evidence"), np.float32) >= LEAST_EVIDENCE
    return pieces.flatten(), arrays.owners(arrays.offsets_in(pieces)), counts


def _offsets(column: pa.Array) -> Ints:
    """A passage between lists of sentences has no offsets, and gets -1."""
    return np.where(arrays.validity(column), arrays.values_of(column, np.int32), -1)


def _with_offsets(halves: Halves, sentences: list[bytes]) -> Halves:
    """Earlier releases stored only the numbers of a list's sentences."""
    edges = offsets_of([len(sentence.decode()) + _BLANK_LINE for sentence in sentences])
    halves = halves.copy()
    is_unknown = halves["start"] < 0
    halves["start"][is_unknown] = edges[halves["first"][is_unknown]]
    halves["end"][is_unknown] = edges[halves["last"][is_unknown] + 1] - _BLANK_LINE
    return halves


def _weakest_first(halves: Halves, is_original: Flags, ranks: Ints, length: int) -> Ints:
    """Orders the halves. Of two sources that explain as much, the one with more equal words is stronger."""
    others = halves["other"]
    sources, numbers = np.unique(others, return_inverse=True)
    explained = np.zeros(len(sources))
    if len(sources) > 1:
        characters_before = np.arange(length + 1)
        for chosen in (halves["counts"], halves["counts"] & halves["is_equal"]):
            present, amounts = _amounts_by(numbers[chosen], halves[chosen], characters_before)
            explained[present] += amounts
    return np.lexsort(
        (~halves["is_equal"], ranks[others], explained[numbers], is_original[others], halves["counts"])
    )


def _amounts_by(groups: Ints, halves: Halves, sums: Ints) -> tuple[Ints, Floats]:
    """Returns the distinct groups, and how much the halves of each cover together.

    `groups` has one number for each half. `sums[n]` is how many of the document's first n characters count.
    """
    distinct, numbers = np.unique(groups, return_inverse=True)
    origins = numbers * (sums[-1] + 1)
    covered = SpanSet(origins + sums[halves["start"]], origins + sums[halves["end"]])
    edges = np.arange(len(distinct) + 1) * (sums[-1] + 1)
    return distinct, covered.overlap(edges[:-1], edges[1:]).astype(np.float64)


def _inside_halves(halves: Halves, length: int) -> Flags:
    return _inside(halves[["start", "end"]].tolist(), length)


def _inside(spans: Iterable[Span], length: int) -> Flags:
    """Returns whether each of `length` characters lies in any of the spans."""
    inside = np.zeros(length, np.bool_)
    reached = 0
    for start, end in sorted(spans):
        inside[max(start, reached) : end] = True
        reached = max(end, reached)
    return inside
