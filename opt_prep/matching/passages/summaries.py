"""A summary draws on all of a text, so no short run of that text matches it. It is sought by itself."""

import numpy as np

from opt_prep.core.arrays import Flags, Floats, Indices, Int32s, Ints
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.matching.passages.growing import Boxes, Run
from opt_prep.matching.passages.rules import Rules
from opt_prep.similarity.sequences import WordSequence, clear_counts, count_features, neighbour_credit

# A longer document has so many words that any text on its subject would pass for a summary.
_LONGEST_SUMMARISED = 4000
# What is summarised is at least so many times as long as its summary.
_LEAST_RATIO = 3
# What shared neighbours add to a shared word's credit of 1.
_PAIR_CREDIT = 1.5
# Text that shares more of its pairs of words was copied.
_MOST_PAIRS = 0.95
# A word of a long passage is no evidence, but a summary that touches the passage takes it in.
_COVERED_GAIN = 0.01


def find_summaries(
    own: WordSequence, other: WordSequence, pairs: Ints, passages: Ints, rules: Rules
) -> Boxes:
    """For each of these pairs at most one run of `own` that sums up `other`, beside the runs found so far."""
    count, longest = len(own.bounds) - 1, max(np.diff(own.bounds).max(), np.diff(other.bounds).max())
    steps, lengths = np.zeros(len(own.features), np.int32), passages[:, 1] - passages[:, 0]
    np.add.at(steps, passages[:, 0], lengths)
    np.subtract.at(steps, passages[:, 1], lengths)
    found = Boxes(np.arange(count), np.zeros((count, 2, 2), np.int64), np.zeros(count))
    counts = np.zeros(len(own.counts), np.uint32)
    _search_pairs(
        own, other, pairs, np.cumsum(steps, dtype=np.int32), rules, counts, np.empty(longest), found
    )
    return found.chosen(found.credits > 0)


@step
def _best_sentences(gains: Floats, opens: Flags) -> tuple[Run, float]:
    """The run of whole sentences whose words gain most, and that gain."""
    best, most, start, gain = (0, 0), 0.0, 0, 0.0
    for word in range(len(gains)):
        if opens[word] and gain <= 0.0:
            start, gain = word, 0.0
        gain += gains[word]
        if opens[word + 1] and gain > most:
            best, most = (start, word + 1), gain
    return best, most


@inlined
def _credit(own: WordSequence, word: int, other_counts: Indices) -> float:
    """A word that this document uses throughout marks no part of it."""
    feature = own.features[word, 0]
    if not feature:
        return 0.0
    return (1.0 + _PAIR_CREDIT * neighbour_credit(own.features, word, other_counts)) / np.sqrt(
        own.counts[feature]
    )


@step
def _is_retold(own: WordSequence, other_counts: Indices, covers: Int32s, run: Run, rules: Rules) -> bool:
    """Whether the run is more than copied sentences, with or without unrelated text between them."""
    pairs, surplus = 0.0, 0.0
    for word in range(run[0], run[1]):
        pairs += neighbour_credit(own.features, word, other_counts)
        surplus += 0.0 if covers[word] else _credit(own, word, other_counts) - rules.least_retold
    return surplus > -1.0 and pairs < _MOST_PAIRS * (run[1] - run[0])


@step
def _summary(
    own: WordSequence, other_counts: Indices, covers: Int32s, pair: int, rules: Rules, gains: Floats
) -> tuple[Run, float]:
    """`covers` holds the length of the passage that each word is in."""
    first, last = own.bounds[pair], own.bounds[pair + 1]
    for word in range(first, last):
        gain = _credit(own, word, other_counts) - rules.summary_toll
        gains[word - first] = _COVERED_GAIN if covers[word] > rules.longest_quote else gain
    run, gain = _best_sentences(gains[: last - first], own.opens[first:])
    return (first + run[0], first + run[1]), gain


@step
def _summarised(other: WordSequence, summary_counts: Indices, pair: int, share: float, gains: Floats) -> Run:
    first, last = other.bounds[pair], other.bounds[pair + 1]
    for word in range(first, last):
        gains[word - first] = (summary_counts[other.features[word, 0]] > 0) - share
    run, _ = _best_sentences(gains[: last - first], other.opens[first:])
    return first + run[0], first + run[1]


@kernel
def _search_pairs(
    own: WordSequence,
    other: WordSequence,
    pairs: Ints,
    covers: Int32s,
    rules: Rules,
    counts: Indices,
    gains: Floats,
    found: Boxes,
) -> None:
    for pair in pairs:
        if other.bounds[pair + 1] - other.bounds[pair] > _LONGEST_SUMMARISED:
            continue
        (start, end), gain = _summary(own, other.counts, covers, pair, rules, gains)
        is_enough = gain >= rules.least_summary and end - start >= rules.shortest_summary
        if not (is_enough and _is_retold(own, other.counts, covers, (start, end), rules)):
            continue
        count_features(own.features, start, end, counts)
        whole = _summarised(other, counts, pair, rules.summarised_share, gains)
        clear_counts(own.features, start, end, counts)
        if whole[1] - whole[0] >= _LEAST_RATIO * (end - start):
            found.credits[pair] = gain
            found.runs[pair, 0, 0], found.runs[pair, 0, 1] = start, end
            found.runs[pair, 1, 0], found.runs[pair, 1, 1] = whole
