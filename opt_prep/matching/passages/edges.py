"""The bytes of a passage. A copy is followed letter by letter to where it ends.

Any two tables of numbers have many of them in common, so such a passage must also agree in their order.
"""

import re
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Flags, Indices, Ints
from opt_prep.base.bits import BLOCK, bytes_between, count_bits, decode, low_bits, previous
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.matching.overlap import Sides
from opt_prep.matching.passages.growing import Boxes
from opt_prep.matching.passages.seeds import WordSequence
from opt_prep.text.characters import MARK, SPACE, UNSPACED, kind_at, skip_spaces, trim_spaces
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import Lexicon, place_words

# An edge is that of a copy when so many equal words begin there,
_EQUAL_WORDS = 8
# or within so many words of it, which a run takes in to reach the edge of a sentence.
_SLACK = 4

# Of a passage's runs of so many words, this share must be on the other side too.
_RUN_WORDS = 6
_LEAST_SHARE = 0.2
_WORD = re.compile(rb"[\w\x80-\xff]+")


class _Walk(NamedTuple):
    """One side's edges of one kind, starts or ends, and how far each may move outward."""

    data: Bytes
    places: Ints
    sentence_edges: Ints
    document_edges: Ints


def place_edges(
    sides: Sides,
    sequences: tuple[WordSequence, WordSequence],
    passages: Boxes,
    lexicon: Lexicon,
) -> Ints:
    """`spans[passage, side]` is a start and an end."""
    runs = np.array(passages.runs, order="C")
    spans = np.empty(passages.runs.shape, np.int64)
    copied = np.zeros((2, len(runs)), np.bool_)
    _trim_to_copies(sequences[0].features, sequences[1].features, runs, copied)
    for edge in (0, 1):
        source, target = (
            _walk(side, passages.pairs, runs[:, index, edge], edge, copied[edge], lexicon)
            for index, side in enumerate(sides)
        )
        _follow_copies(source, target, sides[0].kinds, copied[edge], bool(edge))
        spans[:, 0, edge] = source.places
        spans[:, 1, edge] = target.places
    # Two neighbours may both have taken the stop words between them.
    starts, ends = spans[:, 0].T
    for later in np.flatnonzero(starts[1:] < ends[:-1]) + 1:
        starts[later] = _skip(sides[0].clean.data, ends[later - 1], ends[later], sides[0].kinds)
    return spans


def _walk(side: Scanned, pairs: Ints, edges: Ints, edge: int, copied: Flags, lexicon: Lexicon) -> _Walk:
    """An edge that is no copy's goes to that of its sentence when only stop words lie between."""
    bounds = side.words.bounds
    spans = side.sentences
    words = edges - edge
    sentences = np.searchsorted(bounds, words, "right") - 1
    starts = spans.starts[sentences]
    ends = spans.ends[sentences]
    distinct, which = np.unique(sentences, return_inverse=True)
    placed, *word_edges = place_words(side.clean.data, spans.starts[distinct], spans.ends[distinct], lexicon)
    places = word_edges[edge][placed.bounds[which] + words - bounds[sentences]]
    limits = (starts, ends)[edge]
    outermost = edges == bounds[sentences + edge]
    documents = side.clean.offsets[spans.bounds if side.from_lists else slice(None)][pairs + edge]
    return _Walk(side.clean.data, np.where(outermost & ~copied, limits, places), limits, documents)


@inlined
def _equal_words(source: Indices, target: Indices, ours: int, theirs: int, way: int, most: int) -> int:
    count = 0
    while count < most and source[ours, 0] and source[ours, 0] == target[theirs, 0]:
        ours += way
        theirs += way
        count += 1
    return count


@step
def _share_a_word(source: Indices, target: Indices, edges: Ints, ours: int, theirs: int) -> bool:
    """Among the words between a passage's two edges and these."""
    for stem in source[min(edges[0], ours) : max(edges[0], ours), 0]:
        for other_stem in target[min(edges[1], theirs) : max(edges[1], theirs), 0]:
            if stem and stem == other_stem:
                return True
    return False


@step
def _trim_edge(source: Indices, target: Indices, runs: Ints, edge: int) -> bool:
    """Move one passage's starts or ends to those of a copy, if one is near."""
    way = 1 - 2 * edge
    height = runs[0, 1] - runs[0, 0]
    width = runs[1, 1] - runs[1, 0]
    needed = min(_EQUAL_WORDS, max(height, width))
    for dropped in range(min(_SLACK, height - needed) + 1):
        for also in range(min(_SLACK, width - needed) + 1):
            ours = runs[0, edge] + way * dropped
            theirs = runs[1, edge] + way * also
            equal = _equal_words(source, target, ours - edge, theirs - edge, way, needed)
            if equal == needed and not _share_a_word(source, target, runs[:, edge], ours, theirs):
                runs[0, edge] = ours
                runs[1, edge] = theirs
                return True
    return False


@kernel
def _trim_to_copies(source: Indices, target: Indices, runs: Ints, copied: Flags) -> None:
    for passage in range(len(runs)):
        for edge in range(2):
            copied[edge, passage] = _trim_edge(source, target, runs[passage], edge)


@inlined
def _is_word_part(data: Bytes, position: int, kinds: Bytes) -> bool:
    return MARK <= kind_at(data, position, kinds)[0] < UNSPACED


@step
def _can_be_edge(data: Bytes, place: int, limit: int, kinds: Bytes, ahead: bool) -> bool:
    """Not inside a word, and no start at the punctuation that ends another's."""
    if place == limit:
        return True
    before = previous(data, place)
    if _is_word_part(data, before, kinds) and _is_word_part(data, place, kinds):
        return False
    return ahead or kind_at(data, place, kinds)[0] > MARK or kind_at(data, before, kinds)[0] == SPACE


@inlined
def _next_visible(data: Bytes, place: int, limit: int, kinds: Bytes, ahead: bool) -> tuple[int, int]:
    """The next character that is no space, and the place beyond it. -1 at the limit."""
    place = skip_spaces(data, place, limit, kinds) if ahead else trim_spaces(data, limit, place, kinds)
    if place == limit:
        return -1, place
    if ahead:
        return decode(data, place)
    return decode(data, previous(data, place))[0], previous(data, place)


@step
def _follow(
    source: _Walk, target: _Walk, index: int, limits: tuple[int, int], kinds: Bytes, ahead: bool
) -> tuple[int, int, bool]:
    """Return the outermost edges with equal text up to them, and whether a limit ended the walk."""
    ours = source.places[index]
    theirs = target.places[index]
    best = ours, theirs
    while True:
        letter, ours = _next_visible(source.data, ours, limits[0], kinds, ahead)
        other, theirs = _next_visible(target.data, theirs, limits[1], kinds, ahead)
        if letter < 0 or letter != other:
            return best[0], best[1], min(letter, other) < 0
        if _can_be_edge(source.data, ours, limits[0], kinds, ahead) and _can_be_edge(
            target.data, theirs, limits[1], kinds, ahead
        ):
            best = ours, theirs


@kernel
def _follow_copies(source: _Walk, target: _Walk, kinds: Bytes, copied: Flags, ahead: bool) -> None:
    """A walk leaves its sentence only to reach the document's edge: the next "The" is equal by chance."""
    for index in range(len(copied)):
        if copied[index]:
            limits = source.document_edges[index], target.document_edges[index]
            ours, theirs, whole = _follow(source, target, index, limits, kinds, ahead)
            if not whole:
                limits = source.sentence_edges[index], target.sentence_edges[index]
                ours, theirs, _ = _follow(source, target, index, limits, kinds, ahead)
            source.places[index] = ours
            target.places[index] = theirs


@kernel
def _skip(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    return skip_spaces(data, position, end, kinds)


def are_more_than_numbers(sides: Sides, spans: Ints) -> Flags:
    """`spans[passage, side]` is a start and an end."""
    worded = np.empty((2, len(spans)), np.bool_)
    for index, side in enumerate(sides):
        _are_mostly_letters(side.clean.data, np.ascontiguousarray(spans[:, index]), worded[index])
    is_kept: Flags = worded[0] | worded[1]
    for passage in np.flatnonzero(~is_kept):
        texts = (
            side.clean.data[start:end].tobytes()
            for side, (start, end) in zip(sides, spans[passage], strict=True)
        )
        source_runs, target_runs = map(_word_runs, texts)
        is_kept[passage] = len(source_runs & target_runs) >= _LEAST_SHARE * min(
            len(source_runs), len(target_runs)
        )
    return is_kept


def _word_runs(text: bytes) -> set[tuple[bytes, ...]]:
    words = _WORD.findall(text.lower())
    return {tuple(words[start : start + _RUN_WORDS]) for start in range(max(len(words) - _RUN_WORDS, 0) + 1)}


@kernel
def _are_mostly_letters(data: Bytes, spans: Ints, are_letters: Flags) -> None:
    for passage in range(len(spans)):
        surplus = 0
        for position in range(spans[passage, 0], spans[passage, 1], BLOCK):
            inside = low_bits(spans[passage, 1] - position)
            surplus += count_bits(bytes_between(data, position, 65, 255) & inside)
            surplus -= 2 * count_bits(bytes_between(data, position, 48, 57) & inside)
        are_letters[passage] = surplus > 0
