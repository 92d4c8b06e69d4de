"""Lists of small changes to a batch of texts, and the way back from the changed texts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Flags, Ints
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.jit.intrinsics import copy_bytes
from opt_prep.jit.utf8 import encode
from opt_prep.text.sentences import Sentences

NOTHING = -1
_USUAL_ROOM = 1 << 13


class Edits(NamedTuple):
    """Edit e puts the code point `points[e]`, or nothing, for the bytes `starts[e]:ends[e]`. They ascend.

    What a sticky edit removes counts to a sentence that it touches. Document d has the edits
    `bounds[d]:bounds[d + 1]`.
    """

    starts: Ints
    ends: Ints
    points: Ints
    sticky: Flags
    bounds: Ints


class Edited(NamedTuple):
    """The texts after some edits, where each edit's result lies in them, and the texts' earlier offsets."""

    data: Bytes
    offsets: Ints
    edits: Edits
    starts: Ints
    ends: Ints
    earlier_offsets: Ints


def edit(find: Callable[..., None], data: Bytes, offsets: Ints, *tables: Any) -> Edited | None:
    """Apply what the kernel `find(data, offsets, *tables, edits)` lists. None when that is nothing."""

    def fill(room: int) -> tuple[Edits, int]:
        starts, ends, points = np.empty((3, room), np.int64)
        edits = Edits(starts, ends, points, np.empty(room, np.bool_), np.zeros(len(offsets), np.int64))
        find(data, offsets, *tables, edits)
        return edits, edits.bounds[-1]

    edits = arrays.with_room(fill, _USUAL_ROOM)
    count = edits.bounds[-1]
    if not count:
        return None
    out = np.empty(offsets[-1] - offsets[0] + 4 * count, np.uint8)
    new_starts, new_ends = np.empty((2, count), np.int64)
    edited = Edited(out, np.zeros_like(offsets), edits, new_starts, new_ends, offsets)
    _apply(data, edited)
    return edited._replace(data=arrays.read_only(out[: edited.offsets[-1]]))


def spans_before(edited: Edited, spans: Sentences) -> Sentences:
    """Where ascending spans of the edited texts lay before the edits."""
    earlier = Sentences(spans.starts.copy(), spans.ends.copy(), spans.bounds)
    _map_back(edited, earlier)
    return earlier


@inlined
def add_edit(edits: Edits, count: int, start: int, end: int, point: int, sticky: bool) -> int:
    """Returns the new count. Without room it only counts, and `edit` then runs the kernel again."""
    if count < len(edits.starts):
        edits.starts[count], edits.ends[count] = start, end
        edits.points[count], edits.sticky[count] = point, sticky
    return count + 1


@kernel
def _apply(data: Bytes, edited: Edited) -> None:
    edits, out, size = edited.edits, edited.data, 0
    for document in range(len(edits.bounds) - 1):
        position, end = edited.earlier_offsets[document], edited.earlier_offsets[document + 1]
        for index in range(edits.bounds[document], edits.bounds[document + 1]):
            copy_bytes(out, size, data, position, edits.starts[index] - position)
            size += edits.starts[index] - position
            edited.starts[index] = size
            if edits.points[index] != NOTHING:
                size = encode(edits.points[index], out, size)
            edited.ends[index], position = size, edits.ends[index]
        copy_bytes(out, size, data, position, end - position)
        size += end - position
        edited.offsets[document + 1] = size


@inlined
def _is_passed(edited: Edited, index: int, place: int, is_end: bool) -> bool:
    """Whether an edit lies before a span's start or end. One that left nothing may lie just there."""
    if edited.starts[index] == place == edited.ends[index]:
        return edited.edits.sticky[index] == is_end
    return edited.ends[index] <= place


@kernel
def _map_back(edited: Edited, spans: Sentences) -> None:
    edits = edited.edits
    for document in range(len(spans.bounds) - 1):
        index, last = edits.bounds[document], edits.bounds[document + 1]
        shift = edited.earlier_offsets[document] - edited.offsets[document]
        for span in range(spans.bounds[document], spans.bounds[document + 1]):
            for is_end in (False, True):
                places = spans.ends if is_end else spans.starts
                while index < last and _is_passed(edited, index, places[span], is_end):
                    shift = edits.ends[index] - edited.ends[index]
                    index += 1
                places[span] += shift
