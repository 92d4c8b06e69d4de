"""The runs of equal words that two stretches share, by greedy string tiling (Wise 1993).

Long runs are taken first, and a word is in one run at most. Each round seeks runs of half the length of the
round before, with one table of hashes, so the time grows in step with the words however much they repeat.

Both stretches are ranges of one array of keys. `boxes[box, side]` is the first word of a side and the one
after its last. The result is the same whichever side comes first.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.bits import ONE, ZERO, mix
from opt_prep.base.kernels import inlined, int64, kernel, step

# The first round seeks runs of at least so many words.
_LONG_RUN = 32
# The gaps between runs that stand in order are searched again for runs of these lengths.
_LENGTHS_IN_ORDER = (8, 3, 1)
_BASE = np.uint64(0x9E3779B97F4A7C15)
_NOWHERE = -1


class Runs(NamedTuple):
    """By run: its box, its first word on each side as `firsts[run, side]`, and its number of words."""

    boxes: Ints
    firsts: Ints
    lengths: Ints

    def chosen(self, which: Ints | Flags) -> "Runs":
        return Runs(self.boxes[which], self.firsts[which], self.lengths[which])

    def words(self) -> Ints:
        """`words[n, side]` is the nth pair of equal words, run after run."""
        runs, steps = arrays.ranges(np.zeros_like(self.lengths), self.lengths)
        return self.firsts[runs] + steps[:, None]


class _Side(NamedTuple):
    """Scratch space for one side of a box: the hash of its first n words, and which words are in a run."""

    hashes: Hashes
    taken: Flags


class _RunPlaces(NamedTuple):
    """Where the second side has each run of some length: the first place by hash, and each place's next."""

    hashes: Hashes
    firsts: Ints
    following: Ints


def equal_runs(keys: Hashes, boxes: Ints, shortest: int) -> Runs:
    """The runs of at least `shortest` words, in any order of the two texts. They are sorted by box."""
    is_turned = _are_turned(keys, boxes)
    runs = _tiled(keys, _turned(boxes, is_turned), shortest)
    return runs._replace(firsts=_turned(runs.firsts, is_turned[runs.boxes]))


def equal_runs_between(source_keys: Hashes, target_keys: Hashes, boxes: Ints, shortest: int) -> Runs:
    """As `equal_runs`, where each side has its own array of keys."""
    shift = np.array([0, len(source_keys)])
    runs = equal_runs(np.concatenate([source_keys, target_keys]), boxes + shift[:, None], shortest)
    return runs._replace(firsts=runs.firsts - shift)


def runs_in_order(keys: Hashes, boxes: Ints) -> Runs:
    """Runs of any length that follow each other on both sides, sorted by box and by place."""
    is_turned = _are_turned(keys, boxes)
    boxes = _turned(boxes, is_turned)
    runs = Runs(np.empty(0, np.int64), np.empty((0, 2), np.int64), np.empty(0, np.int64))
    for shortest in _LENGTHS_IN_ORDER:
        gaps, owners = _gaps(boxes, runs)
        added = _heaviest_chains(_tiled(keys, gaps, shortest))
        added = added._replace(boxes=owners[added.boxes])
        runs = Runs._make(map(np.concatenate, zip(runs, added, strict=True)))
        runs = runs.chosen(np.lexsort((runs.firsts[:, 0], runs.boxes)))
    return runs._replace(firsts=_turned(runs.firsts, is_turned[runs.boxes]))


def _are_turned(keys: Hashes, boxes: Ints) -> Flags:
    """The search treats its two sides differently, so their content decides which is the first."""
    is_turned = np.empty(len(boxes), np.bool_)
    _compare_sides(keys, np.ascontiguousarray(boxes), is_turned)
    return is_turned


def _turned(sided: Ints, is_turned: Flags) -> Ints:
    turned = np.array(sided, order="C")
    turned[is_turned] = sided[is_turned, ::-1]
    return turned


def _tiled(keys: Hashes, boxes: Ints, shortest: int) -> Runs:
    sizes = boxes[..., 1] - boxes[..., 0]
    longest = int(sizes.max(initial=0))
    room = int((sizes.min(axis=1) // shortest).sum())
    slots = 4 << longest.bit_length()
    first, second = (_Side(np.zeros(longest + 1, np.uint64), np.empty(longest, np.bool_)) for _ in range(2))
    places = _RunPlaces(np.empty(slots, np.uint64), np.empty(slots, np.int64), np.empty(longest, np.int64))
    runs = Runs(np.empty(room, np.int64), np.empty((room, 2), np.int64), np.empty(room, np.int64))
    count = _tile_boxes(keys, boxes, shortest, first, second, places, runs)
    return Runs(runs.boxes[:count], runs.firsts[:count], runs.lengths[:count])


def _gaps(boxes: Ints, runs: Runs) -> tuple[Ints, Ints]:
    """The boxes before, between and after runs that are in order, and the box that each lies in."""
    bounds = np.searchsorted(runs.boxes, np.arange(len(boxes) + 1))
    starts = np.insert(runs.firsts + runs.lengths[:, None], bounds[:-1], boxes[..., 0], axis=0)
    ends = np.insert(runs.firsts, bounds[1:], boxes[..., 1], axis=0)
    owners = np.repeat(np.arange(len(boxes)), np.diff(bounds) + 1)
    has_words = (ends > starts).all(axis=1)
    return np.stack([starts, ends], axis=2)[has_words], owners[has_words]


def _heaviest_chains(runs: Runs) -> Runs:
    """In each box, those runs in order that have the most words together."""
    runs = runs.chosen(np.lexsort((runs.firsts[:, 0], runs.boxes)))
    count = len(runs.boxes)
    ranks = np.empty(count, np.int64)
    ranks[np.lexsort((runs.firsts[:, 1], runs.boxes))] = np.arange(count)
    bounds = np.append(np.flatnonzero(np.diff(runs.boxes, prepend=-1)), count)
    is_chosen = np.zeros(count, np.bool_)
    totals, previous, tree = np.empty((3, count + 1), np.int64)
    _choose_chains(bounds, ranks, runs.lengths, totals, previous, tree, is_chosen)
    return runs.chosen(is_chosen)


@kernel
def _compare_sides(keys: Hashes, boxes: Ints, is_turned: Flags) -> None:
    for box in range(len(boxes)):
        first = keys[boxes[box, 0, 0] : boxes[box, 0, 1]]
        second = keys[boxes[box, 1, 0] : boxes[box, 1, 1]]
        is_turned[box] = len(first) > len(second)
        for word in range(len(first) if len(first) == len(second) else 0):
            if first[word] != second[word]:
                is_turned[box] = first[word] > second[word]
                break


@step
def _begin(keys: Hashes, stretch: _Side) -> None:
    for word in range(len(keys)):
        stretch.hashes[word + 1] = stretch.hashes[word] * _BASE + keys[word]
        stretch.taken[word] = False


@inlined
def _is_free(stretch: _Side, word: int, length: int) -> bool:
    """No run so far is shorter than `length`, so one that overlaps these words holds one of their ends."""
    return not (stretch.taken[word] or stretch.taken[word + length - 1])


@inlined
def _run_hash(stretch: _Side, word: int, length: int, power: np.uint64) -> np.uint64:
    """Never zero, which marks an empty slot."""
    return mix(stretch.hashes[word + length] - stretch.hashes[word] * power) | ONE


@inlined
def _slot_of(run_hash: np.uint64, places: _RunPlaces, slots: int) -> int:
    slot = int64(run_hash >> ONE) & (slots - 1)
    while places.hashes[slot] != ZERO and places.hashes[slot] != run_hash:
        slot = (slot + 1) & (slots - 1)
    return slot


@step
def _list_places(stretch: _Side, words: int, length: int, power: np.uint64, places: _RunPlaces) -> int:
    """Returns the number of slots that it uses."""
    slots = 2
    while slots < 2 * words:
        slots *= 2
    places.hashes[:slots] = ZERO
    for word in range(words - length, -1, -1):
        if _is_free(stretch, word, length):
            run_hash = _run_hash(stretch, word, length, power)
            slot = _slot_of(run_hash, places, slots)
            places.following[word] = places.firsts[slot] if places.hashes[slot] else _NOWHERE
            places.hashes[slot] = run_hash
            places.firsts[slot] = word
    return slots


@inlined
def _first_free_place(
    run_hash: np.uint64, stretch: _Side, length: int, places: _RunPlaces, slots: int
) -> int:
    slot = _slot_of(run_hash, places, slots)
    if not places.hashes[slot]:
        return _NOWHERE
    while places.firsts[slot] != _NOWHERE and not _is_free(stretch, places.firsts[slot], length):
        places.firsts[slot] = places.following[places.firsts[slot]]
    return places.firsts[slot]


@step
def _tile_round(
    first_keys: Hashes,
    second_keys: Hashes,
    length: int,
    first: _Side,
    second: _Side,
    places: _RunPlaces,
    runs: Runs,
    count: int,
) -> int:
    """Adds the runs of at least this length, with their places within the box. Returns the new count."""
    power = ONE
    for _ in range(length):
        power *= _BASE
    slots = _list_places(second, len(second_keys), length, power, places)
    for word in range(len(first_keys) - length + 1):
        if not _is_free(first, word, length):
            continue
        place = _first_free_place(_run_hash(first, word, length, power), second, length, places, slots)
        if place == _NOWHERE:
            continue
        size = 0
        most = min(len(first_keys) - word, len(second_keys) - place)
        while size < most and first_keys[word + size] == second_keys[place + size]:
            if first.taken[word + size] or second.taken[place + size]:
                break
            size += 1
        if size >= length:
            first.taken[word : word + size] = True
            second.taken[place : place + size] = True
            runs.firsts[count, 0] = word
            runs.firsts[count, 1] = place
            runs.lengths[count] = size
            count += 1
    return count


@kernel
def _tile_boxes(
    keys: Hashes,
    boxes: Ints,
    shortest: int,
    first: _Side,
    second: _Side,
    places: _RunPlaces,
    runs: Runs,
) -> int:
    count = int64(0)
    for box in range(len(boxes)):
        first_keys = keys[boxes[box, 0, 0] : boxes[box, 0, 1]]
        second_keys = keys[boxes[box, 1, 0] : boxes[box, 1, 1]]
        _begin(first_keys, first)
        _begin(second_keys, second)
        before = count
        length = 2 * max(_LONG_RUN, shortest)
        while length > shortest:
            length = max(length // 2, shortest)
            if length <= min(len(first_keys), len(second_keys)):
                count = _tile_round(first_keys, second_keys, length, first, second, places, runs, count)
        for run in range(before, count):
            runs.boxes[run] = box
            runs.firsts[run, 0] += boxes[box, 0, 0]
            runs.firsts[run, 1] += boxes[box, 1, 0]
    return count


@inlined
def _best_below(rank: int, totals: Ints, tree: Ints) -> int:
    """The run that ends the heaviest chain among the first `rank` places of the second side."""
    best = _NOWHERE
    while rank > 0:
        if tree[rank] != _NOWHERE and (best == _NOWHERE or totals[tree[rank]] > totals[best]):
            best = tree[rank]
        rank &= rank - 1
    return best


@kernel
def _choose_chains(
    bounds: Ints, ranks: Ints, lengths: Ints, totals: Ints, previous: Ints, tree: Ints, is_chosen: Flags
) -> None:
    """`tree` is a Fenwick tree over the places on the second side."""
    for box in range(len(bounds) - 1):
        count = bounds[box + 1] - bounds[box]
        tree[: count + 1] = _NOWHERE
        for run in range(bounds[box], bounds[box + 1]):
            rank = ranks[run] - bounds[box]
            previous[run] = _best_below(rank, totals, tree)
            totals[run] = lengths[run] + (totals[previous[run]] if previous[run] != _NOWHERE else 0)
            node = rank + 1
            while node <= count:
                if tree[node] == _NOWHERE or totals[run] > totals[tree[node]]:
                    tree[node] = run
                node += node & -node
        last = _best_below(count, totals, tree)
        while last != _NOWHERE:
            is_chosen[last] = True
            last = previous[last]
