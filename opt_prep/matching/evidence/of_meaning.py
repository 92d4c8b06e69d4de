"""The evidence of a rewrite or a translation, in a collection where many texts are on one subject."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.background import Background
from opt_prep.matching.facts import facts_of, name_agreement, number_agreement
from opt_prep.matching.pieces.finding import Matches

# Log odds of this much add 1 to the evidence, and even odds have the evidence 1.
_ODDS_A_UNIT = 4.0
# Texts on one subject reach any odds that the pair alone can give, so higher ones say no more.
_MOST_ODDS = 5.0
# From so many documents on, a pile is taken to have a subject that its members share.
_WHOLE_CLASS = 64


class Signs(NamedTuple):
    """What tells a rewrite from a text on the same subject. `WEIGHTS` turns it into log odds."""

    # The log odds that the pair alone gives, and how far it stands out from both sides' next neighbours.
    odds: float
    margin: float
    # From -1 if all numbers differ to 1 if all agree, and the share of the names that the other side lacks.
    numbers: float
    missing_names: float
    # The logarithm of the words in pieces, and their share of the passage.
    length: float
    completeness: float
    # The evidence of its words, up to 1. Shared wording raises the odds, but has been judged already.
    wording: float
    # From 0 to 1, for a pair that was found within one pile.
    peers: float
    # The logarithm to base 2 of the number of documents that were searched.
    doublings: float
    constant: float = 1.0


# `python -m benchmarks.evidence fit` finds them, but for that of the doublings.
WEIGHTS = Signs(
    odds=0.3,
    margin=20.3,
    numbers=4.7,
    missing_names=-1.3,
    length=2.5,
    completeness=4.9,
    wording=-6.1,
    peers=-4.9,
    doublings=-0.3,
    constant=-12.2,
)


def evidence_of_meaning(matches: Matches, of_words: Floats, background: Background, records: Ints) -> Floats:
    """By passage, and 0 where meaning says nothing. A pair by itself has only its own odds."""
    log_odds = matches.odds.copy()
    margins = background.margins(records)
    if margins is not None:
        # Words may have found a passage that the model has passed over, in a pair that stands out by meaning.
        judged = np.flatnonzero(
            np.isfinite(log_odds) | (margins[matches.passages.pairs] > 0) & (of_words < 1)
        )
        signs = signs_of(matches, judged, of_words, margins, background, records)
        log_odds[judged] = np.reshape(signs, (-1, len(WEIGHTS))) @ WEIGHTS
    return np.maximum(1 + log_odds / _ODDS_A_UNIT, 0)


def signs_of(
    matches: Matches, passages: Ints, of_words: Floats, margins: Floats, background: Background, records: Ints
) -> list[Signs]:
    doublings = np.log2(background.searched(records))
    peers = background.are_peers(records) * np.minimum(doublings / np.log2(_WHOLE_CLASS), 1)
    in_pieces = matches.words_in_pieces()
    in_passages = np.column_stack([np.diff(side.word_bounds()) for side in matches.contents])
    signs = []
    for passage in passages.tolist():
        pair = matches.passages.pairs[passage]
        source, target = (facts_of(matches.text(passage, side)) for side in (0, 1))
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
                wording=min(of_words[passage], 1),
                peers=peers[pair],
                doublings=doublings[pair],
            )
        )
    return signs
