"""Compiled choice of each document's best sentences."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Ints, offsets_of
from opt_prep.jit.decorators import inlined, kernel, step


class Choice(NamedTuple):
    """Document d has `sentences[bounds[d]:bounds[d + 1]]`, numbered through the batch."""

    sentences: Ints
    bounds: Ints


def rank(scores: Floats, bounds: Ints, k: int | None, originals: Ints | None = None) -> Choice:
    """Each document's k best sentences (all for None), best first. Ties go to the earlier sentence.

    A sentence with the same original as a better one is passed over while others remain.
    """
    counts = np.diff(bounds)
    choice_bounds = offsets_of(counts if k is None else np.minimum(counts, k))
    choice = Choice(np.empty(choice_bounds[-1], np.int64), choice_bounds)
    if originals is None:
        originals = np.arange(len(scores))
    seen = np.zeros(len(scores), np.bool_)
    _rank_documents(scores, bounds, originals, np.empty((2, counts.max()), np.int64), seen, choice)
    return choice


def positions(bounds: Ints) -> Ints:
    """Each sentence's number in its document."""
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))


@inlined
def _outranks(scores: Floats, left: int, right: int) -> bool:
    return (scores[left] > scores[right]) | ((scores[left] == scores[right]) & (left < right))


@inlined
def _sift_down(heap: Ints, size: int, slot: int, scores: Floats) -> None:
    sentence = heap[slot]
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += child + 1 < size and _outranks(scores, heap[child + 1], heap[child])
        if not _outranks(scores, heap[child], sentence):
            break
        heap[slot], slot = heap[child], child
    heap[slot] = sentence


@step
def _rank_document(
    scores: Floats, originals: Ints, heap: Ints, repeats: Ints, seen: Flags, best: Ints
) -> None:
    size, kept, passed = len(heap), 0, 0
    for slot in range(size // 2 - 1, -1, -1):
        _sift_down(heap, size, slot, scores)
    while kept < len(best) and size:
        sentence = heap[0]
        size -= 1
        heap[0] = heap[size]
        _sift_down(heap, size, 0, scores)
        if seen[originals[sentence]]:
            repeats[passed] = sentence
            passed += 1
        else:
            seen[originals[sentence]] = True
            best[kept] = sentence
            kept += 1
    for index in range(len(best) - kept):
        best[kept + index] = repeats[index]


@kernel
def _rank_documents(
    scores: Floats, bounds: Ints, originals: Ints, scratch: Ints, seen: Flags, choice: Choice
) -> None:
    for document in range(len(bounds) - 1):
        heap = scratch[0][: bounds[document + 1] - bounds[document]]
        for slot in range(len(heap)):
            heap[slot] = bounds[document] + slot
        best = choice.sentences[choice.bounds[document] : choice.bounds[document + 1]]
        _rank_document(scores, originals, heap, scratch[1], seen, best)
