"""From seeds to boxes: each side in turn takes the run of words that gains most against the other's.

A summary draws on all of a text, so no short run of that text matches it. It is sought by itself.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Flags, Floats, Indices, Int32s, Ints
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.matching.passages.seeds import (
    Seeds,
    WordSequence,
    clear_counts,
    count_features,
    neighbour_credit,
)

# Added to the length of a pair, so that the words of a short one count as rare.
_BACKGROUND_WORDS = 500
# A very short document cannot earn much. It needs only this for each word, as a whole copy earns.
WHOLE_COPY_CREDIT = 3.0
_MOST_ROUNDS = 40
_FINAL_ROUNDS = 2
_FREE, _TRIED, _TAKEN = range(3)
# A first word, and the one after the last.
Run = tuple[int, int]
# A longer document has so many words that any text on its subject would pass for a summary.
_LONGEST_SUMMARISED = 4000
# What is summarised is at least so many times as long as its summary.
_LEAST_RATIO = 3
# What shared neighbours add to a shared word's credit of 1.
_PAIR_CREDIT = 1.5
# Text that shares more of its pairs of words was copied.
_MOST_PAIRS = 0.95
# A word of a long passage gains nearly nothing, but a summary that touches the passage takes it in.
_COVERED_GAIN = 0.01


class Rules(NamedTuple):
    """The constants of the search, chosen on half of PAN 2013. Lengths count words, less stop words.

    A word earns credit by standing on the other side too, and pays a penalty. A box is a run that gains.
    """

    # What a word earns at most for being rare. Shared neighbours add at most 1.
    rarity_credit: float = 2.5
    # It earns half of that when chance would put it in the other side's run once in so many tries.
    rare_odds: float = 4.5
    # The share of its credit that a word keeps when all its likes on the other side are spoken for.
    reuse: float = 0.3
    penalty: float = 0.5
    # In the end the penalty rises to this share of the run's mean credit, so a close copy gets close edges.
    final_penalty: float = 0.4
    # What a run gains by ending where a sentence does.
    sentence_edge: float = 3.0
    # A run stops growing once it has lost this much since its best point. One that starts from `copy_words`
    # equal words, or from half as many that are a whole sentence, has less patience,
    # so that it does not bridge a sentence of the writer's own.
    patience: float = 27.0
    copy_patience: float = 4.0
    copy_words: int = 12
    # While it grows, a run sees so many words beyond the other side's.
    margin: int = 16
    # Boxes are joined over at most so many words on both sides.
    gap: int = 7
    # The credit of both sides that a box needs, that a passage needs, and that short copies need together.
    least_box: float = 17.0
    least_passage: float = 68.0
    least_copies: float = 100.0
    least_similarity: float = 0.4
    # From this similarity, a passage may share one of its sides with a better one.
    repeated_copy: float = 0.95
    summary_penalty: float = 0.72
    least_summary: float = 10.0
    shortest_summary: int = 40
    # A shorter passage may be a part of a summary.
    longest_quote: int = 32
    # The mean credit of a summary's words outside such passages.
    least_retold: float = 0.55
    # The summarised text is the run in which more than this share of the words recur in the summary.
    summarised_share: float = 0.06
    # It is none if a passage in it has more matching words than this times the summary's similarity.
    longest_in_summary: float = 200.0


RULES = Rules()


class Boxes(NamedTuple):
    """Matching runs of words, numbered through the batch: `runs[box, side]` is a start and an end."""

    pairs: Ints
    runs: Ints
    credits: Floats

    def chosen(self, which: Ints | Flags) -> "Boxes":
        return Boxes(self.pairs[which], self.runs[which], self.credits[which])


class _Direction(NamedTuple):
    """The search from one side. It counts the features of both runs, and keeps each word's state."""

    side: WordSequence
    other: WordSequence
    rules: Rules
    run_counts: Indices
    opposite_counts: Indices
    states: Bytes


class _Round(NamedTuple):
    """The next run holds `core` and lies within `limits`. It is judged against the other side's `seen`."""

    core: Run
    run: Run
    seen: Run
    limits: Run


def grow_boxes(source: WordSequence, target: WordSequence, seeds: Seeds, rules: Rules) -> Boxes:
    """In the order of the source. A source word is in one box at most; a target word may be in several."""
    counts = np.zeros((2, len(source.counts)), np.uint32)
    forth, back = (
        _Direction(side, other, rules, counts[0], counts[1], np.zeros(len(side.features), np.uint8))
        for side, other in ((source, target), (target, source))
    )
    room = len(seeds.sources)
    boxes = Boxes(np.empty(room, np.int64), np.empty((room, 2, 2), np.int64), np.empty(room))
    count = _grow_pairs(forth, back, seeds, boxes)
    return boxes.chosen(np.argsort(boxes.runs[:count, 0, 0]))


@inlined
def _credit(direction: _Direction, word: int, inside: bool, odds: float) -> float:
    """What a word earns by standing in the opposite run too. It is `inside` if it is in its run already.

    `odds` are those against finding in the opposite run, by chance, a word that the pair has only once.
    """
    feature = direction.side.features[word, 0]
    rules = direction.rules
    in_opposite = direction.opposite_counts[feature]
    in_run = direction.run_counts[feature]
    if not in_opposite:
        return 0.0
    rarity = odds / (
        odds + rules.rare_odds * (direction.side.counts[feature] + direction.other.counts[feature])
    )
    share = min(in_opposite / in_run, 1.0) if inside else 1.0 if in_opposite > in_run else rules.reuse
    return share * (
        rules.rarity_credit * rarity
        + neighbour_credit(direction.side.features, word, direction.opposite_counts)
    )


@inlined
def _reach(
    direction: _Direction, edge: int, limit: int, run: Run, odds: float, penalty: float, patience: float
) -> tuple[int, float]:
    """Walk from an edge toward a limit. Returns the edge that gains most, and the credit up to there."""
    rules = direction.rules
    opens = direction.side.opens
    ahead = limit > edge
    best = edge
    best_gain = rules.sentence_edge * opens[edge]
    best_credit = 0.0
    gain = credit = 0.0
    while edge != limit and gain > best_gain - patience:
        word = edge if ahead else edge - 1
        if direction.states[word] == _TAKEN:
            break
        earned = _credit(direction, word, run[0] <= word < run[1], odds)
        edge = edge + 1 if ahead else word
        gain = gain + earned - penalty
        credit += earned
        if gain + rules.sentence_edge * opens[edge] > best_gain:
            best = edge
            best_gain = gain + rules.sentence_edge * opens[edge]
            best_credit = credit
    return best, best_credit


@step
def _best_run(
    direction: _Direction, pair: int, turn: _Round, penalty: float, patience: float
) -> tuple[Run, float]:
    """The run that replaces this round's, and its credit."""
    side = direction.side
    other = direction.other
    core, run, seen, limits = turn
    words = side.bounds[pair + 1] - side.bounds[pair] + other.bounds[pair + 1] - other.bounds[pair]
    odds = (words + _BACKGROUND_WORDS) / _length(seen)
    count_features(other.features, seen[0], seen[1], direction.opposite_counts)
    count_features(side.features, run[0], run[1], direction.run_counts)
    start, before = _reach(direction, core[0], limits[0], run, odds, penalty, patience)
    end, after = _reach(direction, core[1], limits[1], run, odds, penalty, patience)
    credit = before + after
    for word in range(core[0], core[1]):
        credit += _credit(direction, word, True, odds)
    clear_counts(other.features, seen[0], seen[1], direction.opposite_counts)
    clear_counts(side.features, run[0], run[1], direction.run_counts)
    return (start, end), credit


@inlined
def _length(run: Run) -> int:
    return run[1] - run[0]


@step
def _widen(direction: _Direction, pair: int, core: Run, run: Run, opposite: Run) -> tuple[Run, float]:
    """One round of growth, against the opposite run and a margin around that."""
    rules = direction.rules
    side = direction.side.bounds
    other = direction.other.bounds
    # A long run looks further, so that the rounds stay few.
    margin = max(rules.margin, _length(opposite) // 4)
    seen = max(opposite[0] - margin, other[pair]), min(opposite[1] + margin, other[pair + 1])
    is_sentence = direction.side.opens[core[0]] and direction.side.opens[core[1]]
    patience = (
        rules.copy_patience if _length(core) * (1 + is_sentence) >= rules.copy_words else rules.patience
    )
    return _best_run(
        direction, pair, _Round(core, run, seen, (side[pair], side[pair + 1])), rules.penalty, patience
    )


@step
def _trim(
    direction: _Direction, pair: int, core: Run, run: Run, opposite: Run, credit: float
) -> tuple[Run, float]:
    """Cuts the run back under the final penalty."""
    penalty = max(direction.rules.penalty, direction.rules.final_penalty * credit / _length(run))
    return _best_run(direction, pair, _Round(core, run, opposite, run), penalty, np.inf)


@step
def _grow(forth: _Direction, back: _Direction, pair: int, seed: Run, opposite: Run) -> tuple[Run, Run, float]:
    """From the seed's equal words on both sides: the two runs, and their credit."""
    source = seed
    target = opposite
    source_credit = 0.0
    target_credit = 0.0
    for _ in range(_MOST_ROUNDS):
        before = _length(source) + _length(target)
        source, source_credit = _widen(forth, pair, seed, source, target)
        target, target_credit = _widen(back, pair, opposite, target, source)
        if _length(source) + _length(target) <= before:
            break
    for _ in range(_FINAL_ROUNDS):
        source, source_credit = _trim(forth, pair, seed, source, target, source_credit)
        target, target_credit = _trim(back, pair, opposite, target, source, target_credit)
    return source, target, source_credit + target_credit


@inlined
def _free_part(states: Bytes, first: int, end: int) -> Run:
    """The last run of these words that no earlier seed has reached."""
    while end > first and states[end - 1] != _FREE:
        end -= 1
    start = end
    while start > first and states[start - 1] == _FREE:
        start -= 1
    return start, end


@kernel
def _grow_pairs(forth: _Direction, back: _Direction, seeds: Seeds, boxes: Boxes) -> int:
    states = forth.states
    count = 0
    for pair in range(len(seeds.bounds) - 1):
        height = forth.side.bounds[pair + 1] - forth.side.bounds[pair]
        width = back.side.bounds[pair + 1] - back.side.bounds[pair]
        for seed in range(seeds.bounds[pair], seeds.bounds[pair + 1]):
            end = seeds.sources[seed] + 1
            shift = seeds.targets[seed] - seeds.sources[seed]
            core = _free_part(states, end - seeds.lengths[seed], end)
            if not _length(core):
                continue
            source, target, credit = _grow(forth, back, pair, core, (core[0] + shift, core[1] + shift))
            is_box = credit >= min(forth.rules.least_box, WHOLE_COPY_CREDIT * min(height, width))
            states[source[0] : source[1]] = _TAKEN if is_box else _TRIED
            if is_box:
                boxes.pairs[count] = pair
                boxes.credits[count] = credit
                boxes.runs[count, 0, 0], boxes.runs[count, 0, 1] = source
                boxes.runs[count, 1, 0], boxes.runs[count, 1, 1] = target
                count += 1
    return count


def find_summaries(
    essay: WordSequence, original: WordSequence, pairs: Ints, passages: Ints, rules: Rules
) -> Boxes:
    """For each pair, at most one run of `essay` that sums up `original`. `passages` are its runs so far."""
    count = len(essay.bounds) - 1
    longest = max(np.diff(essay.bounds).max(), np.diff(original.bounds).max())
    steps = np.zeros(len(essay.features), np.int32)
    lengths = passages[:, 1] - passages[:, 0]
    np.add.at(steps, passages[:, 0], lengths)
    np.subtract.at(steps, passages[:, 1], lengths)
    summaries = Boxes(np.arange(count), np.zeros((count, 2, 2), np.int64), np.zeros(count))
    counts = np.zeros(len(essay.counts), np.uint32)
    _search_pairs(
        essay, original, pairs, np.cumsum(steps, dtype=np.int32), rules, counts, np.empty(longest), summaries
    )
    return summaries.chosen(summaries.credits > 0)


@step
def _best_sentences(gains: Floats, opens: Flags) -> tuple[Run, float]:
    """The run of whole sentences whose words gain most, and that gain."""
    best = (0, 0)
    most = 0.0
    start = 0
    gain = 0.0
    for word in range(len(gains)):
        if opens[word] and gain <= 0.0:
            start = word
            gain = 0.0
        gain += gains[word]
        if opens[word + 1] and gain > most:
            best = (start, word + 1)
            most = gain
    return best, most


@inlined
def _summary_credit(essay: WordSequence, word: int, opposite_counts: Indices) -> float:
    """A word that this document uses throughout marks no part of it."""
    feature = essay.features[word, 0]
    if not feature:
        return 0.0
    return (1.0 + _PAIR_CREDIT * neighbour_credit(essay.features, word, opposite_counts)) / np.sqrt(
        essay.counts[feature]
    )


@step
def _is_retold(essay: WordSequence, opposite_counts: Indices, covers: Int32s, run: Run, rules: Rules) -> bool:
    """Whether the run is more than copied sentences, with or without unrelated text between them."""
    pairs = 0.0
    surplus = 0.0
    for word in range(run[0], run[1]):
        pairs += neighbour_credit(essay.features, word, opposite_counts)
        surplus += 0.0 if covers[word] else _summary_credit(essay, word, opposite_counts) - rules.least_retold
    return surplus > -1.0 and pairs < _MOST_PAIRS * (run[1] - run[0])


@step
def _summary(
    essay: WordSequence, opposite_counts: Indices, covers: Int32s, pair: int, rules: Rules, gains: Floats
) -> tuple[Run, float]:
    """`covers` holds the length of the passage that each word is in."""
    first = essay.bounds[pair]
    last = essay.bounds[pair + 1]
    for word in range(first, last):
        gain = _summary_credit(essay, word, opposite_counts) - rules.summary_penalty
        gains[word - first] = _COVERED_GAIN if covers[word] > rules.longest_quote else gain
    run, gain = _best_sentences(gains[: last - first], essay.opens[first:])
    return (first + run[0], first + run[1]), gain


@step
def _summarised(
    original: WordSequence, summary_counts: Indices, pair: int, share: float, gains: Floats
) -> Run:
    first = original.bounds[pair]
    last = original.bounds[pair + 1]
    for word in range(first, last):
        gains[word - first] = (summary_counts[original.features[word, 0]] > 0) - share
    run, _ = _best_sentences(gains[: last - first], original.opens[first:])
    return first + run[0], first + run[1]


@kernel
def _search_pairs(
    essay: WordSequence,
    original: WordSequence,
    pairs: Ints,
    covers: Int32s,
    rules: Rules,
    counts: Indices,
    gains: Floats,
    summaries: Boxes,
) -> None:
    for pair in pairs:
        if original.bounds[pair + 1] - original.bounds[pair] > _LONGEST_SUMMARISED:
            continue
        (start, end), gain = _summary(essay, original.counts, covers, pair, rules, gains)
        is_enough = gain >= rules.least_summary and end - start >= rules.shortest_summary
        if not (is_enough and _is_retold(essay, original.counts, covers, (start, end), rules)):
            continue
        count_features(essay.features, start, end, counts)
        whole = _summarised(original, counts, pair, rules.summarised_share, gains)
        clear_counts(essay.features, start, end, counts)
        if whole[1] - whole[0] >= _LEAST_RATIO * (end - start):
            summaries.credits[pair] = gain
            summaries.runs[pair, 0, 0] = start
            summaries.runs[pair, 0, 1] = end
            summaries.runs[pair, 1, 0], summaries.runs[pair, 1, 1] = whole
