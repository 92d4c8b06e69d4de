"""Where a sentence's words stand, by the same rules that compared them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import read_only
from opt_prep.text.words import Lexicon, next_word, scan_words


class Word(NamedTuple):
    """Offsets are in code points. Words with one stem have one id."""

    start: int
    end: int
    id: int


def locate_words(sentence: str, lexicon: Lexicon) -> list[Word]:
    """Stop words are left out. In scripts without spaces, neighbouring words overlap."""
    encoded = sentence.encode()
    data = read_only(encoded)
    spans = np.array(list(_word_spans(encoded, lexicon)), np.int64).reshape(-1, 2)
    # Each word is scanned as a sentence of its own, which then has one id or none.
    words = scan_words(data, spans[:, 0].copy(), spans[:, 1].copy(), lexicon)
    counted = np.diff(words.bounds) > 0
    code_points = np.append(0, np.cumsum(data & 0xC0 != 0x80))
    found = zip(
        code_points[spans[counted]].tolist(), words.ids[words.bounds[:-1][counted]].tolist(), strict=True
    )
    return [Word(start, end, word) for (start, end), word in found]


def split_at(sentence: str, words: list[Word], marked: Collection[int]) -> list[str]:
    """The sentence in pieces, of which every second one is made of marked words."""
    edges = [0]
    for word in words:
        if word.id in marked:
            if len(edges) > 1 and word.start <= edges[-1]:
                edges[-1] = word.end
            else:
                edges += [word.start, word.end]
    return [sentence[start:end] for start, end in zip(edges, [*edges[1:], len(sentence)], strict=True)]


def _word_spans(data: bytes, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    position, paired, kinds = 0, False, lexicon.language.characters.kinds
    while position < len(data):
        after, reached, paired = next_word(data, position, len(data), kinds, paired)  # type: ignore[arg-type]
        if after > position:
            yield position, after
        position = reached
