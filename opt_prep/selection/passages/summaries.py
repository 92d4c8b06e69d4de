"""A summary draws on all of a text, so no short run of that text matches it. It is sought by itself."""

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Indices
from opt_prep.jit.decorators import kernel, step
from opt_prep.selection.passages.features import WordSequence, clear_counts, count_features, neighbour_credit
from opt_prep.selection.passages.growing import Pieces, Run
from opt_prep.selection.passages.rules import Rules

# A longer document has so many words that any text on its subject would pass for a summary.
_LONGEST_SUMMARISED = 4000
# What is summarised is at least so many times as long as its summary.
_LEAST_RATIO = 3
# What shared neighbours add to a shared word's credit of 1.
_PAIR_CREDIT = 1.5
# Text that shares more of its pairs of words was copied, not summarised.
_MOST_PAIRS = 0.95
# A word of a passage is no evidence, but a summary that touches the passage takes it in.
_COVERED_GAIN = 0.01


def find_summaries(own: WordSequence, other: WordSequence, covered: Flags, rules: Rules) -> Pieces:
    """At most one a pair: a run of `own` that sums up `other`. `covered` words are in long passages."""
    count, longest = len(own.bounds) - 1, max(np.diff(own.bounds).max(), np.diff(other.bounds).max())
    found = Pieces(np.arange(count), np.zeros((count, 2, 2), np.int64), np.zeros(count))
    _search_pairs(own, other, covered, rules, np.zeros(len(own.counts), np.uint32), np.empty(longest), found)
    return found.chosen(found.credits > 0)


@step
def best_sentences(gains: Floats, opens: Flags) -> tuple[Run, float]:
    """The run of whole sentences whose words gain most, and that gain."""
    best, most, start, gain = (0, 0), 0.0, 0, 0.0
    for word in range(len(gains)):
        if opens[word] and gain <= 0.0:
            start, gain = word, 0.0
        gain += gains[word]
        if opens[word + 1] and gain > most:
            best, most = (start, word + 1), gain
    return best, most


@step
def _summary(
    own: WordSequence, other_counts: Indices, covered: Flags, pair: int, rules: Rules, gains: Floats
) -> tuple[Run, float]:
    first, last = own.bounds[pair], own.bounds[pair + 1]
    for word in range(first, last):
        feature, credit = own.features[word, 0], 0.0
        if feature:
            # A word that this document uses throughout marks no part of it.
            credit = (1.0 + _PAIR_CREDIT * neighbour_credit(own.features, word, other_counts)) / np.sqrt(
                own.counts[feature]
            )
        gains[word - first] = _COVERED_GAIN if covered[word] else credit - rules.summary_toll
    run, gain = best_sentences(gains[: last - first], own.opens[first:])
    return (first + run[0], first + run[1]), gain


@step
def _summarised(other: WordSequence, summary_counts: Indices, pair: int, share: float, gains: Floats) -> Run:
    first, last = other.bounds[pair], other.bounds[pair + 1]
    for word in range(first, last):
        gains[word - first] = (summary_counts[other.features[word, 0]] > 0) - share
    run, _ = best_sentences(gains[: last - first], other.opens[first:])
    return first + run[0], first + run[1]


@step
def _shared_pairs(features: Indices, start: int, end: int, other_counts: Indices) -> float:
    total = 0.0
    for word in range(start, end):
        total += neighbour_credit(features, word, other_counts)
    return total / (end - start)


@kernel
def _search_pairs(
    own: WordSequence,
    other: WordSequence,
    covered: Flags,
    rules: Rules,
    counts: Indices,
    gains: Floats,
    found: Pieces,
) -> None:
    for pair in range(len(own.bounds) - 1):
        if other.bounds[pair + 1] - other.bounds[pair] > _LONGEST_SUMMARISED:
            continue
        (start, end), gain = _summary(own, other.counts, covered, pair, rules, gains)
        if gain < rules.least_summary or end - start < rules.shortest_summary:
            continue
        if _shared_pairs(own.features, start, end, other.counts) > _MOST_PAIRS:
            continue
        count_features(own.features, start, end, counts)
        whole = _summarised(other, counts, pair, rules.summarised_share, gains)
        clear_counts(own.features, start, end, counts)
        if whole[1] - whole[0] >= _LEAST_RATIO * (end - start):
            found.credits[pair] = gain
            found.runs[pair, 0, 0], found.runs[pair, 0, 1] = start, end
            found.runs[pair, 1, 0], found.runs[pair, 1, 1] = whole
