"""How far a passage stands above what its collection gives by chance. It counts from `LEAST_EVIDENCE`.

As in BLAST (Altschul et al. 1990), shared wording gets a score, and the bar for that rises with the logarithm
of the number of documents that were searched. A rewrite or a translation is judged by other signs, among them
that it keeps its numbers and names, which a text on the same subject does not.
"""

import re
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.batch import Background
from opt_prep.matching.facts import facts_of, name_agreement, number_agreement
from opt_prep.matching.passages.pieces import Matches, PassageText
from opt_prep.matching.passages.search import are_twins
from opt_prep.text.characters import DIGIT, UPPER
from opt_prep.text.scanned import Scanned

# The number of a section or the year of a citation, which texts on one subject have in common.
_REFERENCE = re.compile(
    r"\b(?:Section|Chapter|Table|Figure)s? \d[\d.]*(?: and \d[\d.]*)?"
    r"|\b(?:19|20)\d\d[a-z]?(?=[;)\]]|, (?:19|20)\d\d)"
)

# The score that a pair needs in a search of one document, and what each doubling of the search adds.
BAR = 2.5
BAR_PER_DOUBLING = 0.45
# Once a pair stands, each of its passages needs only this. What they have beyond it adds up for the pair.
PASSAGE_BAR = 2.0
# A shared pair of stems that no third document has scores 1. It scores only this if it is part of a number or
# of a citation, or if both are names.
NUMBER_WEIGHT = 0.1
NAME_WEIGHT = 0.4
# A passage that shares fewer of its pairs of stems is scaled down. Peers share many by their subject.
LEAST_DENSITY = 0.3
LEAST_DENSITY_OF_PEERS = 0.75
# A copy of this share of a whole document counts, however short that is.
WHOLE_COPY = 0.9
# The authors of a citation stand at most so many words before its year.
_CITATION_WORDS = 4
# Log odds of this much add 1 to the evidence, and even odds have the evidence 1.
_ODDS_A_UNIT = 4.0
# Texts on one subject reach any odds that their sentences can give, so higher ones say no more.
_MOST_ODDS = 5.0
# From so many documents on, a pile is taken to have a subject that its members share.
_WHOLE_CLASS = 64


class _WordPairs(NamedTuple):
    """One side's distinct pairs of neighbouring stems in pieces. `keys` tell them apart by passage too."""

    keys: Hashes
    passages: Ints
    sums: Hashes
    is_number: Flags
    is_name: Flags


def evidence_of_words(matches: Matches, background: Background, records: Ints) -> Floats:
    """By passage. `background` knows the pairs by their `records`."""
    pairs = matches.passages.pairs
    bars = BAR + BAR_PER_DOUBLING * np.log2(background.searched(records))
    least_density = np.where(background.are_peers(records), LEAST_DENSITY_OF_PEERS, LEAST_DENSITY)
    scores = _word_scores(matches, background, least_density[pairs])
    best = np.zeros(len(records))
    np.maximum.at(best, pairs, scores)
    beyond = np.bincount(pairs, np.maximum(scores - PASSAGE_BAR, 0), len(records))
    pooled = np.minimum(best, PASSAGE_BAR) + beyond
    evidence = np.minimum((pooled / bars)[pairs], scores / PASSAGE_BAR)
    return np.maximum(evidence, _are_whole_copies(matches))


def _word_scores(matches: Matches, background: Background, least_density: Floats) -> Floats:
    """By passage: the sum of its shared pairs of stems, each weighted by its rarity in the collection."""
    count = len(matches.passages.pairs)
    source, target = (_word_pairs(matches, side) for side in (0, 1))
    _, in_source, in_target = np.intersect1d(source.keys, target.keys, True, return_indices=True)
    weights = np.sqrt(2 / background.holders(source.sums[in_source]))
    is_number = source.is_number[in_source] | target.is_number[in_target]
    is_name = source.is_name[in_source] & target.is_name[in_target]
    weights *= np.where(is_number, NUMBER_WEIGHT, np.where(is_name, NAME_WEIGHT, 1))

    passages = source.passages[in_source]
    shorter = np.minimum(*(np.diff(side.stems.bounds[side.bounds]) for side in matches.contents))
    density = np.bincount(passages, minlength=count) / np.maximum(shorter - 1, 1)
    # In ascending order, so that the sums do not depend on which side is the source.
    order = np.argsort(weights)
    return np.bincount(passages[order], weights[order], count) * np.minimum(density / least_density, 1)


def _word_pairs(matches: Matches, side: int) -> _WordPairs:
    contents = matches.contents[side]
    stems = contents.stems
    passages = arrays.owners(stems.bounds[contents.bounds])
    in_piece = matches.pieces.on_side(side).holds(stems.words)
    firsts = np.flatnonzero(in_piece[:-1] & in_piece[1:] & (passages[:-1] == passages[1:]))
    sums = stems.ids[firsts] + stems.ids[firsts + 1]
    keys, distinct = np.unique(sums + passages[firsts].astype(np.uint64), return_index=True)
    firsts = firsts[distinct]
    is_number, is_name = _numbers_and_names(matches.sides[side], contents)
    one = stems.words[firsts]
    other = stems.words[firsts + 1]
    return _WordPairs(
        keys=keys,
        passages=passages[firsts],
        sums=sums[distinct],
        is_number=is_number[one] | is_number[other],
        is_name=is_name[one] & is_name[other],
    )


def _numbers_and_names(side: Scanned, contents: PassageText) -> tuple[Flags, Flags]:
    """By word. A name just before a year is part of a citation, and counts as a number."""
    words = contents.words
    data = side.clean.data
    last_bytes = data[words.ends - 1]
    is_number = (contents.first_kinds <= DIGIT) | ((last_bytes >= ord("0")) & (last_bytes <= ord("9")))
    is_name = contents.first_kinds == UPPER

    has_four = np.flatnonzero(np.isin(words.ends - words.starts, (4, 5)))
    centuries = data[words.starts[has_four, None] + np.arange(2)].view("S2").ravel()
    years = has_four[np.isin(centuries, (b"19", b"20"))]
    passages = arrays.owners(contents.word_bounds())
    firsts = np.maximum(years - _CITATION_WORDS, contents.word_bounds()[passages[years]])
    _, before_years = arrays.ranges(firsts, years)
    is_number[before_years] |= is_name[before_years]
    return is_number, is_name


def _are_whole_copies(matches: Matches) -> Flags:
    """By passage: whether its equal words are nearly all of one of its documents."""
    pairs = matches.passages.pairs
    equal = matches.pieces.chosen(matches.pieces.is_equal)
    is_whole = are_twins(matches.sides)[pairs]
    for index, (side, contents) in enumerate(zip(matches.sides, matches.contents, strict=True)):
        is_equal = equal.on_side(index).holds(contents.stems.words)
        passages = arrays.owners(contents.stems.bounds[contents.bounds])
        stems = np.diff(side.words.bounds[side.sentences.bounds])[pairs]
        is_whole |= np.bincount(passages, is_equal, len(pairs)) >= WHOLE_COPY * stems
    return is_whole


class Signs(NamedTuple):
    """What tells a rewrite from a text on the same subject. Weights turn it into log odds."""

    # The log odds that the sentences give, and how far the pair stands out from both sides' next neighbours.
    odds: float
    margin: float
    # From -1 if all numbers differ to 1 if all agree, and the share of the names that the other side lacks.
    numbers: float
    missing_names: float
    # The logarithm of the words in pieces, and their share of the passage.
    length: float
    completeness: float
    # The logarithm of the number of sentences that are reworded one for one.
    one_for_one: float
    # 1 if the two sides are in different languages.
    translated: float
    # The evidence of its words, up to 1. Shared wording raises the odds, but has been judged already.
    wording: float
    # From 0 to 1, for a pair that was found within one pile.
    peers: float
    constant: float = 1.0


# `python -m benchmarks.evidence fit` finds them. The first are for a pair of a collection, the others for one
# that stands alone.
WEIGHTS = Signs(
    odds=0.0,
    margin=17.7,
    numbers=4.7,
    missing_names=-5.5,
    length=1.0,
    completeness=6.5,
    one_for_one=2.9,
    translated=2.2,
    wording=-3.9,
    peers=-0.9,
    constant=-16.5,
)
WEIGHTS_ALONE = Signs(
    odds=0.8,
    margin=0.0,
    numbers=6.6,
    missing_names=-6.5,
    length=0.4,
    completeness=4.9,
    one_for_one=2.3,
    translated=0.0,
    wording=0.1,
    peers=0.0,
    constant=-9.1,
)


def evidence_of_meaning(matches: Matches, of_words: Floats, background: Background, records: Ints) -> Floats:
    """By passage, and 0 where meaning says nothing."""
    is_rewrite = np.isfinite(matches.odds)
    is_in_doubt = of_words < 1
    margins = background.margins(records)
    if margins is None:
        weights = WEIGHTS_ALONE
        margins = np.zeros(len(records))
        # Texts in two languages share little by their subject, so their own odds are enough.
        is_judged = is_rewrite & is_in_doubt & ~matches.is_translated
    else:
        weights = WEIGHTS
        # Words may have found a passage that the model has passed over, in a pair that stands out by meaning.
        is_judged = is_rewrite | is_in_doubt & (margins[matches.passages.pairs] > 0)
    signs = signs_of(matches, np.flatnonzero(is_judged), of_words, margins, background, records)
    log_odds = matches.odds.copy()
    log_odds[is_judged] = np.reshape(signs, (-1, len(weights))) @ weights
    return np.maximum(1 + log_odds / _ODDS_A_UNIT, 0)


def signs_of(
    matches: Matches, passages: Ints, of_words: Floats, margins: Floats, background: Background, records: Ints
) -> list[Signs]:
    doublings = np.log2(background.searched(records))
    peers = background.are_peers(records) * np.minimum(doublings / np.log2(_WHOLE_CLASS), 1)
    in_pieces = matches.words_in_pieces()
    in_passages = np.column_stack([np.diff(side.word_bounds()) for side in matches.contents])
    one_for_one = _sentences_one_for_one(matches)
    signs = []
    for passage in passages.tolist():
        pair = matches.passages.pairs[passage]
        source, target = (facts_of(_REFERENCE.sub(" ", matches.text(passage, side))) for side in (0, 1))
        names = name_agreement(source, target)
        # Another language spells names in its own way.
        missing_names = 0 if matches.is_translated[passage] else names.unshared / (sum(names) + 2)
        signs.append(
            Signs(
                odds=np.clip(matches.odds[passage], 0, _MOST_ODDS),
                margin=margins[pair],
                numbers=number_agreement(source, target).balance(),
                missing_names=missing_names,
                length=np.log(1 + in_pieces[passage].min()),
                completeness=(in_pieces[passage] / np.maximum(in_passages[passage], 1)).min(),
                one_for_one=np.log(1 + one_for_one[passage]),
                translated=matches.is_translated[passage],
                wording=min(of_words[passage], 1),
                peers=peers[pair],
            )
        )
    return signs


def _sentences_one_for_one(matches: Matches) -> Ints:
    """By passage: its pairs of reworded sentences, of which neither has another partner."""
    reworded = matches.pieces.chosen(~matches.pieces.is_equal)
    is_alone = np.ones(len(reworded.passages), np.bool_)
    for index, side in enumerate(matches.contents):
        sentences = np.searchsorted(side.words.bounds, reworded.words[:, index, 0], "right")
        is_alone &= np.bincount(sentences)[sentences] == 1
    return np.bincount(reworded.passages[is_alone], minlength=len(matches.passages.pairs))
