"""Finds a benchmark's items by their letters and digits alone, whatever stands between those."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.core.batch import Documents
from opt_prep.core.settings import Settings
from opt_prep.documents.document import Text, as_text
from opt_prep.formats.values import joined
from opt_prep.jit.bits import mix
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.jit.utf8 import decode
from opt_prep.text.characters import MARK, Characters
from opt_prep.text.scanner import scanner_for

FEWEST_WORDS = 8
# An item is looked up by so many letters from its middle, since many may begin or end alike.
_ANCHOR_LETTERS = 24
_BASE = np.uint64(0x9E3779B97F4A7C15)
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W_][^\s{_UNSPACED}]*")


class Letters(NamedTuple):
    """Room for one document: the hash of its first n letters, and where the nth stands."""

    hashes: Hashes
    places: Ints


class ItemTable(NamedTuple):
    """Slot s of the anchors' hashes has the entries `bounds[s]:bounds[s + 1]`."""

    width: int
    # Powers of the base, by which a run's hash follows from two of `Letters`.
    powers: Hashes
    bounds: Ints
    anchors: Hashes
    hashes: Hashes
    lengths: Ints
    items: Ints


def is_long_enough(item: Text) -> bool:
    return len(_WORD.findall(as_text(item).decode()[:1000])) >= FEWEST_WORDS


def item_table(items: dict[int, Text], settings: Settings) -> ItemTable:
    characters, spelled = scanner_for(settings).language.characters, []
    for data, offsets in _spellings(list(items.values()), settings):
        for item, start, end in zip(items, offsets, offsets[1:], strict=False):
            letters = _room(end - start)
            spelled.append(
                (item, letters.hashes[: _spell_one(data, start, end, characters, letters) + 1].copy())
            )
    spelled = [each for each in spelled if len(each[1]) > FEWEST_WORDS]
    lengths = np.array([len(own) - 1 for _, own in spelled], np.int64)
    width = int(lengths.min(initial=_ANCHOR_LETTERS))
    powers = np.append(np.uint64(1), np.full(lengths.max(initial=width), _BASE).cumprod())
    middles = np.array(
        [own[(len(own) - 1 - width) // 2 :][[0, width]] for _, own in spelled], np.uint64
    ).reshape(-1, 2)
    anchors, size = middles[:, 1] - middles[:, 0] * powers[width], 8 << len(spelled).bit_length()
    slots = np.empty(len(anchors), np.int64)
    _fill_slots(anchors, size, slots)
    order, bounds = np.argsort(slots, kind="stable"), arrays.offsets_of(np.bincount(slots, minlength=size))
    hashes, numbers = (
        np.array([own[-1] for _, own in spelled], np.uint64),
        np.array([each for each, _ in spelled], np.int64),
    )
    return ItemTable(width, powers, bounds, anchors[order], hashes[order], lengths[order], numbers[order])


def find_items(texts: Sequence[Text], table: ItemTable, settings: Settings) -> dict[tuple[int, int], str]:
    """For each text's place and item that it holds, the item as it stands there."""
    characters, found = scanner_for(settings).language.characters, dict[tuple[int, int], str]()
    for data, offsets in _spellings(texts, settings):
        search = functools.partial(_search, data, offsets, characters, table, _room(np.diff(offsets).max()))
        for text, item, start, end in arrays.with_room(functools.partial(_hits, search), len(texts)).tolist():
            found.setdefault((text, item), data[start:end].tobytes().decode())
    return found


def _hits(search: functools.partial[int], room: int) -> tuple[Ints, int]:
    count = search(hits := np.empty((room, 4), np.int64))
    return hits[:count], count


def _spellings(texts: Sequence[Text], settings: Settings) -> Iterator[tuple[Bytes, Ints]]:
    """As they are, and also without markup and disguises, which an item and its holder may not share."""
    data, offsets = Documents(joined(list(map(as_text, texts)))).content()
    yield data, offsets
    if not np.array_equal((clean := scanner_for(settings).clean(data, offsets)).data, data):
        yield clean.data, clean.offsets


def _room(size: int) -> Letters:
    # Three bytes may fold to as many as 18 letters. Pages that are never written cost nothing.
    return Letters(np.zeros(6 * size + 1, np.uint64), np.empty(6 * size + 1, np.int64))


@step
def _spell(data: Bytes, position: int, end: int, characters: Characters, letters: Letters) -> int:
    count = 0
    while position < end:
        point, after = decode(data, position)
        if point < len(characters.kinds):
            for folded in characters.folds[characters.fold_bounds[point] : characters.fold_bounds[point + 1]]:
                if characters.kinds[folded] > MARK:
                    letters.hashes[count + 1] = letters.hashes[count] * _BASE + np.uint64(folded)
                    letters.places[count] = position
                    count += 1
        position = after
    return count


@kernel
def _spell_one(data: Bytes, start: int, end: int, characters: Characters, letters: Letters) -> int:
    return _spell(data, start, end, characters, letters)


@inlined
def _slot(anchor: np.uint64, size: int) -> int:
    return int64(mix(anchor) & np.uint64(size - 1))


@kernel
def _fill_slots(anchors: Hashes, size: int, slots: Ints) -> None:
    for entry in range(len(anchors)):
        slots[entry] = _slot(anchors[entry], size)


@inlined
def _run_hash(letters: Letters, start: int, length: int, powers: Hashes) -> np.uint64:
    return letters.hashes[start + length] - letters.hashes[start] * powers[length]


@kernel
def _search(
    data: Bytes, offsets: Ints, characters: Characters, table: ItemTable, letters: Letters, hits: Ints
) -> int:
    found = 0
    for text in range(len(offsets) - 1):
        count = _spell(data, offsets[text], offsets[text + 1], characters, letters)
        for place in range(count - table.width + 1):
            anchor = _run_hash(letters, place, table.width, table.powers)
            slot = _slot(anchor, len(table.bounds) - 1)
            for entry in range(table.bounds[slot], table.bounds[slot + 1]):
                length = table.lengths[entry]
                start = place - (length - table.width) // 2
                fits = table.anchors[entry] == anchor and start >= 0 and start + length <= count
                if fits and _run_hash(letters, start, length, table.powers) == table.hashes[entry]:
                    if found < len(hits):
                        hits[found, 0], hits[found, 1], hits[found, 2] = (
                            text,
                            table.items[entry],
                            letters.places[start],
                        )
                        hits[found, 3] = decode(data, letters.places[start + length - 1])[1]
                    found += 1
    return found
