"""One side's weights: a softmax over each document's sentences, with a penalty on large weights."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.evaluation.fitting.examples import SideExamples
from opt_prep.matching.ranker.features import document_maxima, rarity_features
from opt_prep.matching.ranker.file import FEATURES

_PENALTY, _CUE_PENALTY, _ROUNDS = 3.0, 10.0, 40
# A cue word stands in the labelled sentences of so many pairs, and a common word in so many documents.
_LEAST_CUE_PAIRS, _LEAST_DOCUMENTS = 4, 3
# So that the file stays small.
_MOST_CUES, _MOST_RARITIES = 200, 1000


class SideModel(NamedTuple):
    weights: Floats
    cue_words: Ints
    cue_weights: Floats

    def scores(self, examples: SideExamples, rarities: Floats) -> Floats:
        return (
            _all_features(examples, rarities) @ self.weights
            + examples.holds[:, self.cue_words] @ self.cue_weights
        )


def word_rarities(sides: tuple[SideExamples, SideExamples], pairs: Flags) -> Floats:
    """From 0 for a word of all these pairs' documents to 1 for a rare one."""
    counts, total = np.zeros(len(sides[0].words)), 1
    for side in sides:
        distinct = np.flatnonzero(pairs)[np.unique(np.array(side.ids, object)[pairs], return_index=True)[1]]
        counts += _pairs_holding(side, np.isin(arrays.owners(side.bounds), distinct))
        total += len(distinct)
    common = _most(counts, _LEAST_DOCUMENTS, _MOST_RARITIES)
    rarities = np.ones(len(counts))
    floor = counts[common].min(initial=total) - 1
    rarities[common] = np.log(total / counts[common]) / np.log(total / floor)
    return rarities


def teaches(side: SideExamples) -> Flags:
    """The pairs in which some sentences are labelled and some are not."""
    labelled = np.bincount(arrays.owners(side.bounds), side.labelled, len(side.ids))
    return (labelled > 0) & (labelled < np.diff(side.bounds))


def learn(side: SideExamples, rarities: Floats, pairs: Flags) -> SideModel:
    """The penalty draws the model toward the selector's own ranking, which matters when the pairs are few."""
    rows = (pairs := pairs & teaches(side))[arrays.owners(side.bounds)]
    bounds = arrays.offsets_of(np.diff(side.bounds)[pairs])
    owners, labelled = arrays.owners(bounds), side.labelled[rows]
    wanted = labelled / np.bincount(owners, labelled)[owners]
    cue_words = _most(_pairs_holding(side, rows & side.labelled), _LEAST_CUE_PAIRS, _MOST_CUES)
    dense, cues = _all_features(side, rarities)[rows], side.holds[np.flatnonzero(rows)][:, cue_words]
    scales = np.maximum(dense.std(axis=0), 1e-3)
    dense, count = dense / scales, len(scales)
    penalties, prior = (
        np.repeat([_PENALTY, _CUE_PENALTY], [count, len(cue_words)]),
        np.zeros(count + len(cue_words)),
    )
    prior[FEATURES.index("score")] = 0.5

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = dense @ weights[:count] + cues @ weights[count:]
        scores -= document_maxima(scores, bounds)
        chances = np.exp(scores)
        totals = np.bincount(owners, chances)
        errors, away = chances / totals[owners] - wanted, weights - prior
        value = np.log(totals).sum() - wanted @ scores + penalties @ away**2 / 2
        return value, np.concatenate([errors @ dense, errors @ cues]) + penalties * away

    found = optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", options={"maxiter": _ROUNDS}).x
    return SideModel(found[:count] / scales, cue_words, found[count:])


def _all_features(side: SideExamples, rarities: Floats) -> Floats:
    rare = rarity_features(side.holds @ rarities, side.shares @ rarities**2, np.diff(side.holds.indptr))
    return np.column_stack([side.features, *rare])


def _pairs_holding(side: SideExamples, sentences: Flags) -> Any:
    """For each word: in how many pairs one of these sentences has it."""
    rows = np.flatnonzero(sentences)
    shape = len(side.ids), len(sentences)
    by_pair = sparse.csr_array((np.ones(len(rows)), (arrays.owners(side.bounds)[rows], rows)), shape)
    return np.bincount((by_pair @ side.holds).indices, minlength=len(side.words))


def _most(counts: Floats, least: int, most: int) -> Ints:
    best = np.argsort(-counts, kind="stable")[:most]
    return best[counts[best] >= least]
