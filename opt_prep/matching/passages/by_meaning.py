"""What meaning adds to the search by words: passages, and the sentences in them that say the same."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Ints
from opt_prep.matching.linking.by_meaning import similarities_of, transport_links
from opt_prep.matching.passages.joining import with_rewrites
from opt_prep.matching.passages.rewrites import CLOSE_COPY, Rewrites, find_rewrites
from opt_prep.matching.passages.search import Passages, are_turned
from opt_prep.similarity.meaning import Meaning, Tile

# Two sentences need this similarity of their own, whatever their order says.
LEAST_SIMILARITY = 0.1
# A rewrite that shares this much of its words needs no model to pair its sentences.
_COPY = 0.9


class SameMeaning(NamedTuple):
    """`sentences[n, side]` say the same, and lie in a rewrite that has these log odds."""

    sentences: Ints
    odds: Floats


def with_meaning(passages: Passages, meaning: Meaning) -> tuple[Passages, SameMeaning]:
    """The search treats its two sides differently, so the documents decide which is the first."""
    is_turned = are_turned(meaning.sides)
    of_turned = is_turned[passages.pairs]
    forth, same_forth = _search(passages.chosen(~of_turned), meaning, np.flatnonzero(~is_turned))
    back, same_back = _search(
        passages.chosen(of_turned).turned(), meaning.turned(), np.flatnonzero(is_turned)
    )
    same = SameMeaning(
        sentences=np.concatenate([same_forth.sentences, same_back.sentences[:, ::-1]]),
        odds=np.concatenate([same_forth.odds, same_back.odds]),
    )
    return forth.beside(back.turned()), same


def _search(passages: Passages, meaning: Meaning, pairs: Ints) -> tuple[Passages, SameMeaning]:
    rewrites = find_rewrites(meaning, pairs)
    return with_rewrites(passages, rewrites, meaning.sides), _same_sentences(rewrites, meaning)


def _same_sentences(rewrites: Rewrites, meaning: Meaning) -> SameMeaning:
    sentences = [np.empty((0, 2), np.int64)]
    odds = [np.empty(0)]
    for run in np.flatnonzero(rewrites.shared_words < _COPY).tolist():
        top, bottom, left, right = rewrites.blocks[run].tolist()
        tile = Tile(int(rewrites.pairs[run]), slice(top, bottom), slice(left, right))
        with_encoder = meaning.is_full and rewrites.shared_words[run] < CLOSE_COPY
        rows, columns, similarities = transport_links(
            meaning, [tile], similarities_of(meaning, 1, with_encoder)
        )
        sentences.append(np.column_stack([rows, columns])[similarities >= LEAST_SIMILARITY])
        odds.append(np.full(len(sentences[-1]), rewrites.odds[run]))
    return SameMeaning(np.concatenate(sentences), np.concatenate(odds))
