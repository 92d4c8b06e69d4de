"""Where a sentence's words stand, by the same rules that compared them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import read_only
from opt_prep.text.scanner import Scanner
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import find_words


class Word(NamedTuple):
    """Offsets are in code points. Words with one stem have one id."""

    start: int
    end: int
    id: int


def locate_words(sentence: str, scanner: Scanner) -> list[Word]:
    """Stop words are left out. In scripts without spaces, neighbouring words overlap."""
    data = read_only(sentence.encode())
    clean = scanner.clean(data, np.array([0, len(data)]))
    starts, ends, ids = find_words(clean.data, scanner.lexicon())
    # Words that overlap do not ascend, but every second one does.
    for half in (slice(0, None, 2), slice(1, None, 2)):
        spans = Sentences(starts[half].copy(), ends[half].copy(), np.array([0, len(ids[half])]))
        starts[half], ends[half], _ = clean.in_given(clean.in_shown(spans))
    code_points = np.append(0, np.cumsum(data & 0xC0 != 0x80))
    return list(map(Word, code_points[starts].tolist(), code_points[ends].tolist(), ids.tolist()))


def shared_words(sentences: Sequence[str], scanner: Scanner) -> list[list[Word]]:
    """For each of two sentences, its words that the other has too."""
    words = [locate_words(each, scanner) for each in sentences]
    shared = {word.id for word in words[0]} & {word.id for word in words[1]}
    return [[word for word in own if word.id in shared] for own in words]


def split_at(sentence: str, words: Sequence[Word]) -> list[str]:
    """The sentence in pieces, of which every second one is made of these words."""
    edges = [0]
    for word in words:
        if len(edges) > 1 and word.start <= edges[-1]:
            edges[-1] = word.end
        else:
            edges += [word.start, word.end]
    return [sentence[start:end] for start, end in itertools.pairwise([*edges, len(sentence)])]
