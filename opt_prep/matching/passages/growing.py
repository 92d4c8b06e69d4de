"""From seeds to boxes: each side in turn takes the run of words that gains most against the other's."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Flags, Floats, Indices, Ints
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.matching.passages.rules import Rules
from opt_prep.matching.passages.seeds import Seeds
from opt_prep.similarity.sequences import WordSequence, clear_counts, count_features, neighbour_credit

# Added to the length of a pair, so that the words of a short one count as rare.
_BACKGROUND_WORDS = 500
# A very short document cannot earn much. It needs only this for each word, as a whole copy earns.
WHOLE_COPY_CREDIT = 3.0
_MOST_ROUNDS = 40
_FINAL_ROUNDS = 2
_FREE, _TRIED, _TAKEN = range(3)

# A first word, and the one after the last.
Run = tuple[int, int]


class Boxes(NamedTuple):
    """Matching runs of words, numbered through the batch: `runs[box, side]` is a start and an end."""

    pairs: Ints
    runs: Ints
    credits: Floats

    def chosen(self, which: Ints | Flags) -> "Boxes":
        return Boxes(self.pairs[which], self.runs[which], self.credits[which])


class _View(NamedTuple):
    """One side's view. The rest is scratch space: both runs' feature counts, and its words' states."""

    own: WordSequence
    other: WordSequence
    rules: Rules
    own_counts: Indices
    other_counts: Indices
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
        _View(own, other, rules, counts[0], counts[1], np.zeros(len(own.features), np.uint8))
        for own, other in ((source, target), (target, source))
    )
    room = len(seeds.sources)
    boxes = Boxes(np.empty(room, np.int64), np.empty((room, 2, 2), np.int64), np.empty(room))
    count = _grow_pairs(forth, back, seeds, boxes)
    return boxes.chosen(np.argsort(boxes.runs[:count, 0, 0]))


@inlined
def _credit(search: _View, word: int, inside: bool, odds: float) -> float:
    """`odds` are those against a word of which the pair has one standing in the other run by chance."""
    feature, rules = search.own.features[word, 0], search.rules
    theirs, ours = search.other_counts[feature], search.own_counts[feature]
    if not theirs:
        return 0.0
    rarity = odds / (odds + rules.rare_odds * (search.own.counts[feature] + search.other.counts[feature]))
    share = min(theirs / ours, 1.0) if inside else 1.0 if theirs > ours else rules.reuse
    return share * (
        rules.rarity_credit * rarity + neighbour_credit(search.own.features, word, search.other_counts)
    )


@inlined
def _reach(
    search: _View, edge: int, limit: int, run: Run, odds: float, toll: float, patience: float
) -> tuple[int, float]:
    """Walk from an edge toward a limit. Returns the edge that gains most, and the credit up to there."""
    rules, opens, ahead = search.rules, search.own.opens, limit > edge
    best, best_gain, best_credit = edge, rules.sentence_edge * opens[edge], 0.0
    gain = credit = 0.0
    while edge != limit and gain > best_gain - patience:
        word = edge if ahead else edge - 1
        if search.states[word] == _TAKEN:
            break
        earned = _credit(search, word, run[0] <= word < run[1], odds)
        edge, gain, credit = edge + 1 if ahead else word, gain + earned - toll, credit + earned
        if gain + rules.sentence_edge * opens[edge] > best_gain:
            best, best_gain, best_credit = edge, gain + rules.sentence_edge * opens[edge], credit
    return best, best_credit


@step
def _best_run(search: _View, pair: int, turn: _Round, toll: float, patience: float) -> tuple[Run, float]:
    """The run that replaces this round's, and its credit."""
    own, other, (core, run, seen, limits) = search.own, search.other, turn
    words = own.bounds[pair + 1] - own.bounds[pair] + other.bounds[pair + 1] - other.bounds[pair]
    odds = (words + _BACKGROUND_WORDS) / _length(seen)
    count_features(other.features, seen[0], seen[1], search.other_counts)
    count_features(own.features, run[0], run[1], search.own_counts)
    start, before = _reach(search, core[0], limits[0], run, odds, toll, patience)
    end, after = _reach(search, core[1], limits[1], run, odds, toll, patience)
    credit = before + after
    for word in range(core[0], core[1]):
        credit += _credit(search, word, True, odds)
    clear_counts(other.features, seen[0], seen[1], search.other_counts)
    clear_counts(own.features, run[0], run[1], search.own_counts)
    return (start, end), credit


@inlined
def _length(run: Run) -> int:
    return run[1] - run[0]


@step
def _widen(search: _View, pair: int, core: Run, run: Run, theirs: Run) -> tuple[Run, float]:
    rules, own, other = search.rules, search.own.bounds, search.other.bounds
    # A long run looks further, so that the rounds stay few.
    margin = max(rules.margin, _length(theirs) // 4)
    seen = max(theirs[0] - margin, other[pair]), min(theirs[1] + margin, other[pair + 1])
    is_sentence = search.own.opens[core[0]] and search.own.opens[core[1]]
    patience = (
        rules.copy_patience if _length(core) * (1 + is_sentence) >= rules.copy_words else rules.patience
    )
    return _best_run(search, pair, _Round(core, run, seen, (own[pair], own[pair + 1])), rules.toll, patience)


@step
def _trim(search: _View, pair: int, core: Run, run: Run, theirs: Run, credit: float) -> tuple[Run, float]:
    toll = max(search.rules.toll, search.rules.final_toll * credit / _length(run))
    return _best_run(search, pair, _Round(core, run, theirs, run), toll, np.inf)


@step
def _grow(forth: _View, back: _View, pair: int, ours: Run, theirs: Run) -> tuple[Run, Run, float]:
    """From the seed's equal words on both sides: the two runs, and their credit."""
    source, target, source_credit, target_credit = ours, theirs, 0.0, 0.0
    for _ in range(_MOST_ROUNDS):
        before = _length(source) + _length(target)
        source, source_credit = _widen(forth, pair, ours, source, target)
        target, target_credit = _widen(back, pair, theirs, target, source)
        if _length(source) + _length(target) <= before:
            break
    for _ in range(_FINAL_ROUNDS):
        source, source_credit = _trim(forth, pair, ours, source, target, source_credit)
        target, target_credit = _trim(back, pair, theirs, target, source, target_credit)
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
def _grow_pairs(forth: _View, back: _View, seeds: Seeds, boxes: Boxes) -> int:
    states, count = forth.states, 0
    for pair in range(len(seeds.bounds) - 1):
        height = forth.own.bounds[pair + 1] - forth.own.bounds[pair]
        width = back.own.bounds[pair + 1] - back.own.bounds[pair]
        for seed in range(seeds.bounds[pair], seeds.bounds[pair + 1]):
            end, shift = seeds.sources[seed] + 1, seeds.targets[seed] - seeds.sources[seed]
            core = _free_part(states, end - seeds.lengths[seed], end)
            if not _length(core):
                continue
            source, target, credit = _grow(forth, back, pair, core, (core[0] + shift, core[1] + shift))
            found = credit >= min(forth.rules.least_box, WHOLE_COPY_CREDIT * min(height, width))
            states[source[0] : source[1]] = _TAKEN if found else _TRIED
            if found:
                boxes.pairs[count], boxes.credits[count] = pair, credit
                boxes.runs[count, 0, 0], boxes.runs[count, 0, 1] = source
                boxes.runs[count, 1, 0], boxes.runs[count, 1, 1] = target
                count += 1
    return count
