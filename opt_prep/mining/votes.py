"""Compiled voting: each pair of words that two documents share is a vote for them, and near votes add up.

Such a pair of words is a feature, and a posting is a feature with a place where it stands.
A vote is one number. From the top: 12 bits for the source within its segment, 28 for the target, 7 for the
target's section, 12 for the source's block, and 5 for its weight. Sorted, a match's votes lie together.
"""

import math
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Floats, Hashes, Ints, offsets_of, with_room
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.mining.segments import BLOCK_BITS

# A feature with more targets votes only for the first, so that the work is not quadratic.
MOST_HOLDERS = 64
# The same for the features of a text that is known to be copied.
_MOST_COPIES = 12
# The first of so few sources meets all targets, however many they are.
_FEW_SOURCES = 8
TARGET_BITS = 28
_SECTION_BITS = 7
_WEIGHT_BITS = 5
_SECTION_SHIFT = _WEIGHT_BITS + BLOCK_BITS
_TARGET_SHIFT = _SECTION_SHIFT + _SECTION_BITS
_SOURCE_SHIFT = _TARGET_SHIFT + TARGET_BITS
_FULL_WEIGHT = 31
# The weight of a vote, by the number of documents that hold its feature.
_WEIGHTS = np.rint(_FULL_WEIGHT * (2 / np.maximum(np.arange(MOST_HOLDERS + 1), 2)) ** 0.25).astype(np.int64)
# Votes add up over so many neighbouring blocks of the source.
_WINDOW_BLOCKS = 3
# A candidate needs this score in a collection of up to so many documents, and more for each doubling.
_LEAST_SCORE = 1.6
_SMALL_COLLECTION = 5000
_SCORE_PER_DOUBLING = 0.45


class Electorate(NamedTuple):
    """Which documents vote. Those from `first_source` on are sources, and the earlier ones targets.

    With `among`, sources are also targets of later sources. The arrays say of each document whether it takes
    part, which of the sources' segments it is in, and which number it has there.
    """

    first_source: int
    among: bool
    present: Flags
    segments: Ints
    numbers: Ints


def cast_votes(
    features: Hashes, places: Ints, ignored: Hashes, copied: Hashes, electorate: Electorate
) -> tuple[Hashes, Ints]:
    """Turn sorted postings into votes, and return those with their bounds by the source's segment.

    `features` and `places` are overwritten. `ignored` and `copied` are features, in ascending order.
    """
    counts = np.zeros(electorate.segments[-1] + 1, np.int64)
    kept = _drop_absent(features, places, ignored, electorate.present)
    # The first pass only counts the votes.
    _vote(features[:kept], places[:kept], copied, electorate, counts, np.empty(0, np.uint64))
    bounds = offsets_of(counts)
    votes = np.empty(bounds[-1], np.uint64)
    if len(votes):
        _vote(features[:kept], places[:kept], copied, electorate, bounds[:-1].copy(), votes)
    return votes, bounds


def least_score(documents: int) -> float:
    """The score that a candidate needs. Matches by chance grow with the collection, so this rises with it."""
    return _LEAST_SCORE + _SCORE_PER_DOUBLING * max(math.log2(documents / _SMALL_COLLECTION), 0)


def count_votes(votes: Hashes, least: Floats, first: int) -> tuple[Ints, Ints, Floats]:
    """Sources, targets and scores of the pairs whose best window reaches the `least` of either document.

    The sources are those of the segment that begins with the document `first`.
    A score counts the shared pairs of words in the window, each as 1 if no third document has it.
    """
    votes.sort()

    def fill(room: int) -> tuple[tuple[Ints, Ints], int]:
        pairs, sums = np.empty((2, room), np.int64)
        count = _best_windows(votes, least, first, pairs, sums)
        return (pairs[:count], sums[:count]), count

    pairs, sums = with_room(fill, len(votes) // 16)
    sources = first + (pairs >> TARGET_BITS)
    targets = pairs & ((1 << TARGET_BITS) - 1)
    return sources, targets, sums / _FULL_WEIGHT


@kernel
def _drop_absent(features: Hashes, places: Ints, ignored: Hashes, present: Flags) -> int:
    """Move the postings that take part to the front, and return how many they are."""
    count = 0
    passed = 0
    for posting in range(len(features)):
        while passed < len(ignored) and ignored[passed] < features[posting]:
            passed += 1
        features[count] = features[posting]
        places[count] = places[posting]
        is_ignored = passed < len(ignored) and ignored[passed] == features[posting]
        count += present[places[posting] >> BLOCK_BITS] and not is_ignored
    return count


@step
def _vote_on(holders: Ints, is_copied: bool, electorate: Electorate, cursors: Ints, votes: Hashes) -> None:
    """Cast the votes of one feature, whose places are `holders`. If `votes` is empty, they are only counted.

    `cursors` says for each segment where its next vote goes.
    """
    first = 0
    while first < len(holders) and holders[first] >> BLOCK_BITS < electorate.first_source:
        first += 1
    targets = len(holders) if electorate.among else first
    weight = _FULL_WEIGHT if is_copied else _WEIGHTS[min(len(holders), MOST_HOLDERS)]
    reach = targets if targets <= (_MOST_COPIES if is_copied else MOST_HOLDERS) else 1
    first_meets_all = is_copied or len(holders) - first <= _FEW_SOURCES
    for source in range(first, len(holders)):
        document = holders[source] >> BLOCK_BITS
        block = holders[source] & ((1 << BLOCK_BITS) - 1)
        count = source if source == first and first_meets_all else min(source, reach)
        cursor = cursors[electorate.segments[document]]
        cursors[electorate.segments[document]] += count
        source_bits = electorate.numbers[document] << _SOURCE_SHIFT | block << _WEIGHT_BITS | weight
        for target in range(count if len(votes) else 0):
            # A place without the low bits of its block is a document and a section.
            section = holders[target] >> (BLOCK_BITS - _SECTION_BITS)
            votes[cursor + target] = source_bits | (section << _SECTION_SHIFT)


@kernel
def _vote(
    features: Hashes, places: Ints, copied: Hashes, electorate: Electorate, cursors: Ints, votes: Hashes
) -> None:
    """Cast the votes of each feature that has several postings."""
    start = 0
    passed = 0
    for end in range(1, len(features) + 1):
        if end == len(features) or features[end] != features[start]:
            if end - start > 1:
                while passed < len(copied) and copied[passed] < features[start]:
                    passed += 1
                is_copied = passed < len(copied) and copied[passed] == features[start]
                _vote_on(places[start:end], is_copied, electorate, cursors, votes)
            start = end


@inlined
def _bits_from(vote: np.uint64, shift: int) -> int:
    """The bits of a vote from this one up."""
    return int64(vote >> np.uint64(shift))


@inlined
def _weight(vote: np.uint64) -> int:
    return int64(vote & np.uint64(_FULL_WEIGHT))


@kernel
def _best_windows(votes: Hashes, least: Floats, first: int, pairs: Ints, sums: Ints) -> int:
    """Slide a window over the sorted votes, and keep each pair whose best window has enough weight.

    The result is the number of such pairs, including those for which `pairs` has no room.
    """
    count = 0
    start = 0
    total = 0
    best = 0
    for end in range(len(votes)):
        vote = votes[end]
        total += _weight(vote)
        while (
            _bits_from(votes[start], _SECTION_SHIFT) != _bits_from(vote, _SECTION_SHIFT)
            or _bits_from(vote, _WEIGHT_BITS) - _bits_from(votes[start], _WEIGHT_BITS) >= _WINDOW_BLOCKS
        ):
            total -= _weight(votes[start])
            start += 1
        best = max(best, total)
        pair = _bits_from(vote, _TARGET_SHIFT)
        if end + 1 == len(votes) or _bits_from(votes[end + 1], _TARGET_SHIFT) != pair:
            source = first + (pair >> TARGET_BITS)
            target = pair & ((1 << TARGET_BITS) - 1)
            if best >= _FULL_WEIGHT * min(least[source], least[target]):
                if count < len(pairs):
                    pairs[count] = pair
                    sums[count] = best
                count += 1
            best = 0
    return count
