"""The evidence of a passage's wording: a rare run of words is much, and a phrase that many have is little.

As in BLAST (Altschul et al. 1990), a match gets a score, and the bar for that rises with the logarithm of the
number of documents that were searched. Evidence is the score divided by the bar.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Hashes, Ints
from opt_prep.core.background import Background
from opt_prep.matching.passages.search import are_twins
from opt_prep.matching.pieces.contents import PassageText
from opt_prep.matching.pieces.finding import Matches
from opt_prep.text.characters import DIGIT, UPPER
from opt_prep.text.scanned import Scanned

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
