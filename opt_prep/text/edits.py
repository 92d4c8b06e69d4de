"""Lists of small changes to a batch of texts, and the way back from places in the changed texts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.base.bits import copy_bytes, encode
from opt_prep.base.kernels import inlined, kernel
from opt_prep.text.sentences import Sentences

# The code point of an edit that only removes.
NOTHING = -1
# Most batches need fewer edits than this.
_USUAL_ROOM = 1 << 13
_LONGEST_CHARACTER = 4


class Edits(NamedTuple):
    """Edit e replaces the bytes `starts[e]:ends[e]` by the code point `points[e]`, or by nothing.

    Edits ascend, and document d has those in `bounds[d]:bounds[d + 1]`. What a sticky edit removes still
    belongs to a sentence that it touches.
    """

    starts: Ints
    ends: Ints
    points: Ints
    sticky: Flags
    bounds: Ints


class Edited(NamedTuple):
    """The texts after some edits. The result of edit e is `data[starts[e]:ends[e]]`."""

    data: Bytes
    offsets: Ints
    edits: Edits
    starts: Ints
    ends: Ints
    earlier_offsets: Ints


def edit(find: Callable[..., None], data: Bytes, offsets: Ints, *tables: Any) -> Edited | None:
    """Apply the edits that the kernel `find(data, offsets, *tables, edits)` lists. Return None for none."""

    def fill(room: int) -> tuple[Edits, int]:
        starts, ends, points = np.empty((3, room), np.int64)
        edits = Edits(starts, ends, points, np.empty(room, np.bool_), np.zeros(len(offsets), np.int64))
        find(data, offsets, *tables, edits)
        return edits, edits.bounds[-1]

    edits = arrays.with_room(fill, _USUAL_ROOM)
    count = edits.bounds[-1]
    if not count:
        return None
    out = np.empty(offsets[-1] - offsets[0] + _LONGEST_CHARACTER * count, np.uint8)
    new_starts, new_ends = np.empty((2, count), np.int64)
    edited = Edited(out, np.zeros_like(offsets), edits, new_starts, new_ends, offsets)
    _apply(data, edited)
    return edited._replace(data=arrays.read_only(out[: edited.offsets[-1]]))


def edits_of(edited: Edited, documents: Ints) -> Edited:
    """Return the way back for only these documents, as if they were a batch. It holds no text."""
    edits = edited.edits
    offsets = arrays.offsets_of(np.diff(edited.offsets)[documents])
    earlier_offsets = arrays.offsets_of(np.diff(edited.earlier_offsets)[documents])
    owners, chosen = arrays.ranges(edits.bounds[documents], edits.bounds[documents + 1])
    shifts = (offsets[:-1] - edited.offsets[documents])[owners]
    earlier_shifts = (earlier_offsets[:-1] - edited.earlier_offsets[documents])[owners]
    return Edited(
        data=arrays.read_only(b""),
        offsets=offsets,
        edits=Edits(
            starts=edits.starts[chosen] + earlier_shifts,
            ends=edits.ends[chosen] + earlier_shifts,
            points=edits.points[chosen],
            sticky=edits.sticky[chosen],
            bounds=arrays.offsets_of(np.diff(edits.bounds)[documents]),
        ),
        starts=edited.starts[chosen] + shifts,
        ends=edited.ends[chosen] + shifts,
        earlier_offsets=earlier_offsets,
    )


def spans_before(edited: Edited, spans: Sentences) -> Sentences:
    """Return where ascending spans of the edited texts lay before the edits."""
    earlier = Sentences(spans.starts.copy(), spans.ends.copy(), spans.bounds)
    _map_back(edited, earlier)
    return earlier


@inlined
def add_edit(edits: Edits, count: int, start: int, end: int, point: int, sticky: bool) -> int:
    """Append an edit and return the new count. Without room it only counts, and `edit` tries again."""
    if count < len(edits.starts):
        edits.starts[count] = start
        edits.ends[count] = end
        edits.points[count] = point
        edits.sticky[count] = sticky
    return count + 1


@kernel
def _apply(data: Bytes, edited: Edited) -> None:
    edits = edited.edits
    out = edited.data
    size = 0
    for document in range(len(edits.bounds) - 1):
        position = edited.earlier_offsets[document]
        end = edited.earlier_offsets[document + 1]
        for index in range(edits.bounds[document], edits.bounds[document + 1]):
            copy_bytes(out, size, data, position, edits.starts[index] - position)
            size += edits.starts[index] - position
            edited.starts[index] = size
            if edits.points[index] != NOTHING:
                size = encode(edits.points[index], out, size)
            edited.ends[index] = size
            position = edits.ends[index]
        copy_bytes(out, size, data, position, end - position)
        size += end - position
        edited.offsets[document + 1] = size


@kernel
def _map_back(edited: Edited, spans: Sentences) -> None:
    """Move each start and end, in place, by what the edits before it have added or removed."""
    edits = edited.edits
    for document in range(len(spans.bounds) - 1):
        index = edits.bounds[document]
        last = edits.bounds[document + 1]
        shift = edited.earlier_offsets[document] - edited.offsets[document]
        for span in range(spans.bounds[document], spans.bounds[document + 1]):
            for is_end in (False, True):
                places = spans.ends if is_end else spans.starts
                while index < last and _is_passed(edited, index, places[span], is_end):
                    shift = edits.ends[index] - edited.ends[index]
                    index += 1
                places[span] += shift


@inlined
def _is_passed(edited: Edited, index: int, place: int, is_end: bool) -> bool:
    """Whether an edit lies before a span's start or end. One that left nothing may lie just there."""
    if edited.starts[index] == place == edited.ends[index]:
        return edited.edits.sticky[index] == is_end
    return edited.ends[index] <= place
