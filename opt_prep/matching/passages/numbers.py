"""Any two tables of numbers have many of them in common. Only their order can show a copy."""

import re

import numpy as np

from opt_prep.core.arrays import Bytes, Flags, Ints
from opt_prep.jit.bits import BLOCK, bytes_between, low_bits
from opt_prep.jit.decorators import kernel
from opt_prep.jit.intrinsics import count_bits
from opt_prep.similarity.interface import Sides

# Of a passage's runs of so many words, this share must be on the other side too.
_RUN_WORDS, _LEAST_SHARE = 6, 0.2
_WORD = re.compile(rb"[\w\x80-\xff]+")


def are_more_than_numbers(sides: Sides, spans: Ints) -> Flags:
    """`spans[passage, side]` is a start and an end."""
    worded = np.empty((2, len(spans)), np.bool_)
    for index, side in enumerate(sides):
        _are_mostly_letters(side.clean.data, np.ascontiguousarray(spans[:, index]), worded[index])
    found: Flags = worded[0] | worded[1]
    for passage in np.flatnonzero(~found):
        texts = (
            side.clean.data[start:end].tobytes()
            for side, (start, end) in zip(sides, spans[passage], strict=True)
        )
        own, other = map(_runs, texts)
        found[passage] = len(own & other) >= _LEAST_SHARE * min(len(own), len(other))
    return found


def _runs(text: bytes) -> set[tuple[bytes, ...]]:
    words = _WORD.findall(text.lower())
    return {tuple(words[start : start + _RUN_WORDS]) for start in range(max(len(words) - _RUN_WORDS, 0) + 1)}


@kernel
def _are_mostly_letters(data: Bytes, spans: Ints, found: Flags) -> None:
    for passage in range(len(spans)):
        surplus = 0
        for position in range(spans[passage, 0], spans[passage, 1], BLOCK):
            inside = low_bits(spans[passage, 1] - position)
            surplus += count_bits(bytes_between(data, position, 65, 255) & inside)
            surplus -= 2 * count_bits(bytes_between(data, position, 48, 57) & inside)
        found[passage] = surplus > 0
