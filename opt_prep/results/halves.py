"""Every piece of a run, seen from each of its two documents, and whether it counts there."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.schema import LEAST_EVIDENCE, SIDES
from opt_prep.core.spans import SpanSet
from opt_prep.shards.reading import Shards

# Offsets are code points of a document, whose sentences are joined by blank lines if it is a list.
# `first` and `last` are the sentences of the whole passage.
EDGES = ("start", "end", "first", "last")
HALF = np.dtype(
    [
        ("document", np.int64),
        ("other", np.int64),
        ("row", np.int64),
        # Passages are numbered through the run.
        ("passage", np.int64),
        *((f"{side}{edge}", np.int32) for side in ("", "other_") for edge in EDGES),
        ("is_equal", np.bool_),
        ("is_translated", np.bool_),
        # False if its passage is weak, or if an original explains it.
        ("counts", np.bool_),
        ("is_explained", np.bool_),
    ]
)
Halves = NDArray[Any]

# Two people who reword one text do not arrive at so many equal characters in a row.
LONG_RUN = 60
# So many characters of a passage between classmates must be left beside an original's, unless that is half.
LEAST_LEFT = 120


def read_halves(shards: Shards, of_rows: Ints, is_original: Flags) -> Halves:
    """Sorted by document. `of_rows[side, row]` is a document."""
    halves = np.concatenate([np.empty(0, HALF), *_stored_halves(shards, of_rows)])
    if is_original.any():
        halves["is_explained"] = _are_explained(halves, is_original)
        halves["counts"] &= ~halves["is_explained"]
    return halves[np.argsort(halves["document"], kind="stable")]


def are_long_runs(halves: Halves) -> Flags:
    return halves["is_equal"] & (halves["end"] - halves["start"] >= LONG_RUN)


def _are_explained(halves: Halves, is_original: Flags) -> Flags:
    """Whether each is between two classmates who only have it from the same original."""
    of_originals = halves[is_original[halves["other"]]]
    taken = SpanSet(*_spans(of_originals))
    taken_exactly = SpanSet(*_spans(of_originals[of_originals["is_equal"]]))
    is_long_run = are_long_runs(halves)

    def left_over(starts: Ints, ends: Ints) -> Ints:
        explained = np.where(is_long_run, taken_exactly.overlap(starts, ends), taken.overlap(starts, ends))
        return ends - starts - explained

    starts, ends = _spans(halves)
    other_starts, other_ends = _spans(halves, "other")
    left = left_over(starts, ends)
    least_left = np.minimum(left, left_over(other_starts, other_ends))
    shorter = np.minimum(ends - starts, other_ends - other_starts)
    is_explained = np.where(is_long_run, least_left < LONG_RUN // 2, 2 * least_left <= shorter)

    passages = np.unique(halves["passage"] * len(is_original) + halves["document"], return_inverse=True)[1]
    left_of_passage = np.bincount(passages, np.where(is_explained, 0, left))
    is_remnant = (left_of_passage < LEAST_LEFT) & (2 * left_of_passage < np.bincount(passages, ends - starts))
    are_classmates = ~is_original[halves["document"]] & ~is_original[halves["other"]]
    return are_classmates & (is_explained | is_remnant[passages])


def _spans(halves: Halves, whose: str = "document") -> tuple[Ints, Ints]:
    """On one line, on which each document has a stretch of its own."""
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
    """The pieces, the passage of each, and which passages count.

    Shards of earlier releases have neither pieces nor evidence. There, a passage is one piece, and counts.
    """
    if "pieces" not in passages.type.names:
        return passages, np.arange(len(passages)), np.ones(len(passages), np.bool_)
    pieces = passages.field("pieces")
    counts = arrays.values_of(passages.field("evidence"), np.float32) >= LEAST_EVIDENCE
    return pieces.flatten(), arrays.owners(arrays.offsets_in(pieces)), counts


def _offsets(column: pa.Array) -> Ints:
    """A passage between lists of sentences has none, and gets -1."""
    return np.where(arrays.validity(column), arrays.values_of(column, np.int32), -1)
