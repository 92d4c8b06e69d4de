"""The kernels of the passage search against plain Python. Each side is a list of word ids."""

import itertools
import math
import re
from collections import Counter

import numpy as np
import pytest

from opt_prep.base import arrays
from opt_prep.base.settings import Settings
from opt_prep.matching.passages.growing import RULES, find_summaries, grow_boxes
from opt_prep.matching.passages.search import similarities
from opt_prep.matching.passages.seeds import find_seeds, index_features
from opt_prep.text.scanner import Scanner
from opt_prep.text.words import place_words
from tests.prose import Writer

SCANNER = Scanner(Settings(), drop_stop_words=True, stem=True)


class Side:
    def __init__(self, scanned, other):
        self.words, self.opens = scanned.words.ids.tolist(), set(scanned.words.bounds.tolist())
        self.shared = set(self.words) & set(other.words.ids.tolist())
        self.counts = Counter(self.words)

    def pair(self, word, distance):
        found = frozenset(self.words[word : word + distance + 1 : distance]) if word >= 0 else frozenset()
        return found if len(found) == 2 and found <= self.shared else None

    def pairs(self, run):
        return {self.pair(word, distance) for word in range(*run) for distance in (1, 2)} - {None}

    def neighbour_credit(self, word, pairs):
        beside, skipping = (sum(self.pair(at, far) in pairs for at in (word, word - far)) for far in (1, 2))
        return min((beside + 0.4 * skipping) / 2, 1)

    def around(self, word):
        return self.words[max(word - 4, 0) : word + 5]


def plain_seeds(source, target):
    offers = {}
    for word, own in enumerate(source.words):
        partner, length, worth = offers.get(word - 1, (len(target.words), 0, 0))
        if target.words[partner + 1 : partner + 2] == [own]:
            del offers[word - 1]
            offers[word] = partner + 1, length + 1, worth + 1
            continue
        tried = []
        for pair in filter(None, (source.pair(word, 1), source.pair(word, 2))):
            places = [
                (at, far) for at in range(len(target.words)) for far in (1, 2) if target.pair(at, far) == pair
            ]
            tried += [at if target.words[at] == own else at + far for at, far in places[:4]]
        near = set(source.around(word)) - {own}
        supports = [sum(each in near for each in target.around(at)) for at in tried]
        if supports and max(supports) >= 3:
            offers[word] = tried[supports.index(max(supports))], 1, max(supports)
    return [(word, *offers[word][:2]) for word in sorted(offers, key=lambda word: -offers[word][2])]


def plain_run(own, other, core, run, seen, limits, penalty, patience, taken):
    theirs, ours, pairs = (
        Counter(other.words[slice(*seen)]),
        Counter(own.words[slice(*run)]),
        other.pairs(seen),
    )
    odds = (len(own.words) + len(other.words) + 500) / (seen[1] - seen[0])

    def credit(at):
        word = own.words[at]
        if not theirs[word]:
            return 0
        spare = 1 if theirs[word] > ours[word] else RULES.reuse
        share = min(theirs[word] / ours[word], 1) if at in range(*run) else spare
        rarity = odds / (odds + RULES.rare_odds * (own.counts[word] + other.counts[word]))
        return share * (RULES.rarity_credit * rarity + own.neighbour_credit(at, pairs))

    def reach(edge, words, past):
        best, gain = (RULES.sentence_edge * (edge in own.opens), edge), 0
        for at in words:
            if at in taken or gain <= best[0] - patience:
                break
            gain = gain + credit(at) - penalty
            best = max(
                best,
                (gain + RULES.sentence_edge * (at + past in own.opens), at + past),
                key=lambda each: each[0],
            )
        return best[1]

    found = (
        reach(core[0], range(core[0] - 1, limits[0] - 1, -1), 0),
        reach(core[1], range(core[1], limits[1]), 1),
    )
    return found, sum(map(credit, range(*found)))


def plain_piece(sides, cores, taken):
    runs, credits, taken = list(cores), [0, 0], (taken, ())
    while True:
        before = np.diff(runs).sum()
        for index, (own, other) in enumerate((sides, sides[::-1])):
            (start, end), core = runs[1 - index], cores[index]
            margin = max(RULES.margin, (end - start) // 4)
            seen = max(start - margin, 0), min(end + margin, len(other.words))
            is_copy = (core[1] - core[0]) * (1 + (set(core) <= own.opens)) >= RULES.copy_words
            limits, patience = (0, len(own.words)), RULES.copy_patience if is_copy else RULES.patience
            runs[index], credits[index] = plain_run(
                own, other, core, runs[index], seen, limits, RULES.penalty, patience, taken[index]
            )
        if np.diff(runs).sum() <= before:
            break
    for index in (0, 1, 0, 1):
        run = runs[index]
        penalty = max(RULES.penalty, RULES.final_penalty * credits[index] / (run[1] - run[0]))
        runs[index], credits[index] = plain_run(
            sides[index], sides[1 - index], cores[index], run, runs[1 - index], run, penalty, math.inf, ()
        )
    return runs, sum(credits)


def plain_pieces(sides, seeds):
    boxes, reached, taken = [], set(), set()
    for word, partner, length in seeds:
        stretches = [
            list(run)
            for used, run in itertools.groupby(range(word + 1 - length, word + 1), reached.__contains__)
            if not used
        ]
        if stretches:
            core = stretches[-1][0], stretches[-1][-1] + 1
            runs, credit = plain_piece(sides, (core, tuple(edge + partner - word for edge in core)), taken)
            reached |= set(range(*runs[0]))
            if credit >= RULES.least_box:
                taken |= set(range(*runs[0]))
                boxes.append((list(map(list, runs)), pytest.approx(credit)))
    return sorted(boxes, key=lambda box: box[0])


def best_sentences(side, gains):
    totals = [0, *itertools.accumulate(gains)]
    return max(itertools.combinations(sorted(side.opens), 2), key=lambda run: totals[run[1]] - totals[run[0]])


def plain_summary(source, target):
    pairs = target.pairs((0, len(target.words)))
    gains = [
        (word in source.shared)
        * (1 + 1.5 * source.neighbour_credit(at, pairs))
        / math.sqrt(source.counts[word])
        - RULES.summary_penalty
        for at, word in enumerate(source.words)
    ]
    start, end = best_sentences(source, gains)
    whole = best_sentences(
        target, [(word in source.words[start:end]) - RULES.summarised_share for word in target.words]
    )
    enough = sum(gains[start:end]) >= RULES.least_summary and end - start >= RULES.shortest_summary
    enough &= sum(source.neighbour_credit(at, pairs) for at in range(start, end)) < 0.95 * (end - start)
    return [[[start, end], list(whole)]] if enough and whole[1] - whole[0] >= 3 * (end - start) else []


def scanned_pair(seed):
    writer = Writer(seed, vocabulary=(300, 3000)[seed % 2])
    target, source = writer.sentences(30), []
    for _ in range(3):
        start, share = writer.random.randrange(25), writer.random.choice([0, 0.2, 0.5])
        taken = target[start : start + writer.random.randint(1, 5)]
        source += writer.sentences(writer.random.randrange(6)) + [
            writer.reword(each, share) if share else each for each in taken
        ]
    return [SCANNER.scan(arrays.strings([" ".join(each)]), "side") for each in (source, target)]


@pytest.mark.parametrize("seed", range(12))
def test_the_search_equals_its_twin(seed):
    scanned = scanned_pair(seed)
    sides, sequences = (Side(*scanned), Side(*scanned[::-1])), index_features(*scanned)
    seeds = find_seeds(*sequences, np.arange(1))
    expected = plain_seeds(*sides)
    assert list(zip(seeds.sources, seeds.targets, seeds.lengths, strict=True)) == expected
    boxes = grow_boxes(*sequences, seeds, RULES)
    assert list(zip(boxes.runs.tolist(), boxes.credits, strict=True)) == plain_pieces(sides, expected)
    assert len(boxes.runs)
    for runs, share in zip(boxes.runs, similarities(sequences, boxes.runs), strict=True):
        ours, theirs = (
            Counter(side.words[start:end]) for side, (start, end) in zip(sides, runs, strict=True)
        )
        assert share == 2 * (ours & theirs).total() / (ours + theirs).total()


def test_summaries_equal_their_twin():
    found = 0
    for seed in range(12):
        scanned = scanned_pair(seed)
        summaries = find_summaries(*index_features(*scanned), np.arange(1), np.empty((0, 2), np.int64), RULES)
        assert summaries.runs.tolist() == plain_summary(Side(*scanned), Side(*scanned[::-1]))
        found += len(summaries.runs)
    assert 0 < found < 12


def test_words_are_found_again_by_their_numbers():
    writer = Writer()
    text = writer.text(5)
    scanned = SCANNER.scan(arrays.strings([text]), "side")
    words, *found = place_words(scanned.clean.data, *scanned.sentences[:2], SCANNER.lexicon())
    assert np.array_equal(words.ids, scanned.words.ids)
    assert list(zip(*found, strict=True)) == [each.span() for each in re.finditer(r"\w{7}", text)]
