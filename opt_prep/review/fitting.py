"""What a ranker gains on pairs that it was not fitted on, and the file that it is stored as."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Int32s, Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.schema import SIDES
from opt_prep.corpus.document import document_ids
from opt_prep.matching.comparison import Comparison, rank, weighted_sums
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import (
    FEATURES,
    FITTED_WITH,
    RANKER_FORMAT_VERSION,
    RARITY_FEATURES,
    preset_for,
)
from opt_prep.matching.ranker import document_maxima, rarity_features, sentence_features, term_sums
from opt_prep.matching.rows import gold_sentences
from opt_prep.review import metrics
from opt_prep.review.metrics import Groups
from opt_prep.review.pairs import hashes_of, linked_folds, over_batches
from opt_prep.runs.job import Job
from opt_prep.text.words import find_words

# Labelled pairs as the arrays that a ranker is fitted on.

# One side of a batch.
_Part = dict[str, np.ndarray]
# Its arrays with a value for each pair, and for each word of a sentence. The rest go by sentence.
_BY_PAIR = ("ids", "counts", "labels")
_BY_WORD = ("words", "shared")


class SideExamples:
    """Pair p has the sentences `bounds[p]:bounds[p + 1]`, and the input labels `labels[p]`.

    `holds` says which sentence has which of the `words`, and `shares` which of those the other side has too.
    """

    def __init__(self, parts: Sequence[_Part], words: Hashes) -> None:
        own = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self.ids: list[str] = own["ids"].tolist()
        self.bounds, self.labels, self.words = arrays.offsets_of(own["counts"]), own["labels"], words
        self.features, self.scores, self.labelled = own["features"], own["scores"], own["labelled"]
        self.originals, self.texts = own["originals"] + np.arange(len(self.scores)), own["texts"]
        self.languages = own["languages"]
        places = np.searchsorted(words, own["words"]), arrays.offsets_of(own["lengths"])
        self.holds, self.shares = (
            sparse.csr_array((values, *places), (len(self.scores), len(words)), copy=True)
            for values in (np.ones(len(own["words"])), own["shared"] * 1.0)
        )


def read_examples(job: Job, jobs: int | None) -> tuple[SideExamples, SideExamples]:
    """Of the pairs that have labelled sentences and not the label 0."""
    chunks = over_batches(
        job, lambda batch: _describe(job, batch), _joined, jobs, lambda batch, _: _may_teach(batch)
    )
    if not (parts := [part for found, _ in chunks for part in found]):
        raise InputError("no positive pair has labelled sentences; give them as source_gold or target_gold")
    words = np.unique(np.concatenate([side["words"] for part in parts for side in part]))
    source, target = (SideExamples(own, words) for own in zip(*parts, strict=True))
    return source, target


def _joined(parts: Sequence[list[_Part]], order: Ints) -> list[_Part]:
    return [_joined_side(of_side, order) for of_side in zip(*parts, strict=True)]


def _joined_side(parts: Sequence[_Part], pair_order: Ints) -> _Part:
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    sentence_order = _order_of_members(whole["counts"], pair_order)
    word_order = _order_of_members(whole["lengths"], sentence_order)
    orders = dict.fromkeys(_BY_PAIR, pair_order) | dict.fromkeys(_BY_WORD, word_order)
    return {name: values[orders.get(name, sentence_order)] for name, values in whole.items()}


def _order_of_members(sizes: Ints, group_order: Ints) -> Ints:
    """Takes the members of groups of these sizes, which lie end to end, with the groups in this order."""
    new_places = np.argsort(group_order)
    return np.argsort(np.repeat(new_places, sizes), kind="stable")


def _may_teach(batch: PairBatch) -> Flags:
    labels = (
        each
        for side in (batch.source, batch.target)
        for each in (side.gold, side.gold_spans)
        if each is not None
    )
    counts = sum((np.diff(arrays.offsets_in(each)) for each in labels), np.zeros(len(batch)))
    return (counts > 0) & np.array([label not in (0, "0") for label in batch.labels.to_pylist()], np.bool_)


def _describe(job: Job, batch: PairBatch) -> list[_Part]:
    with job.engine.compare(batch) as comparison:
        scores = job.engine.score(comparison, job.engine.settings)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        return [
            _side(comparison, side, (scores.source, scores.target)[side], squares[side]) for side in (0, 1)
        ]


def _side(comparison: Comparison, side: int, scores: Floats, squares: Floats) -> _Part:
    scanned, own, other = comparison.sides[side], comparison.terms.side(side), comparison.terms.side(1 - side)
    documents = (comparison.batch.source, comparison.batch.target)[side]
    gold = [each or [] for each in gold_sentences(documents, scanned, SIDES[side]).to_pylist()]
    labelled = [
        first + number
        for first, own in zip(scanned.whole.given.bounds.tolist(), gold, strict=False)
        for number in own
    ]
    sums = term_sums(
        comparison, side, np.zeros(comparison.terms.bounds[-1], np.int64), np.ones(1), np.zeros(1)
    )
    terms = own.terms[: own.term_bounds[-1]]
    features = list(sentence_features(comparison, side, scores, squares, sums))[: len(FEATURES)]
    return {
        # By pair.
        "ids": np.array(document_ids(documents).to_pylist(), object),
        "counts": np.diff(scanned.sentences.bounds),
        "labels": np.array(list(map(len, gold))),
        # By sentence. `originals` count from the sentence itself.
        "features": np.stack(features, axis=1),
        "scores": scores,
        "labelled": np.isin(scanned.whole.kept, labelled),
        "originals": comparison.originals[side] - np.arange(len(scores)),
        "lengths": np.diff(own.term_bounds),
        "texts": np.array(scanned.texts().to_pylist(), object),
        "languages": np.full(len(scores), scanned.lang, object),
        # By each sentence's different words.
        "words": comparison.terms.word_ids[terms],
        "shared": other.spread[terms] > 0,
    }


# One side's weights: a softmax over each document's sentences, with a penalty on large weights.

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


_LEAST_PAIRS, _SPELLINGS_TRIED = 5, 5
Sides = tuple[SideExamples, SideExamples]


@dataclass(frozen=True)
class Gain:
    """One side's cross-validated R@k. `low` and `high` bound the gain's 95% interval."""

    pairs: int
    k: int
    default: float
    ranker: float
    gain: float
    low: float
    high: float


@dataclass(frozen=True)
class FitSummary:
    """A side is None when it has too few labels. A side without a gain keeps the default ranking."""

    pairs: int
    folds: str
    source: Gain | None
    target: Gain | None


def cross_validate(sides: Sides, engine: Engine, most_pairs: int | None = None, seed: int = 0) -> FitSummary:
    """With `most_pairs`, each fold learns from only so many."""
    folds, groups, text = linked_folds(
        np.stack([hashes_of(arrays.strings(side.ids)) for side in sides], axis=1).ravel()
    )
    usable = [index for index, side in enumerate(sides) if teaches(side).sum() >= _LEAST_PAIRS]
    if not usable:
        raise InputError(
            f"a ranker needs {_LEAST_PAIRS} pairs in which some of one side's sentences are "
            "labelled and some are not"
        )
    scores, rng = [side.scores.copy() for side in sides], np.random.default_rng(seed)
    for fold in np.unique(folds):
        learnt = np.isin(np.arange(len(folds)), rng.permutation(np.flatnonzero(folds != fold))[:most_pairs])
        rarities = word_rarities(sides, learnt)
        for index in (each for each in usable if (learnt & teaches(sides[each])).any()):
            tested = (folds == fold)[arrays.owners(sides[index].bounds)]
            scores[index][tested] = learn(sides[index], rarities, learnt).scores(sides[index], rarities)[
                tested
            ]
    source, target = (
        _gain(sides[index], scores[index], engine, index, groups) if index in usable else None
        for index in (0, 1)
    )
    return FitSummary(len(folds), f"{folds.max() + 1} folds {text}", source, target)


def as_stored(sides: Sides, engine: Engine, summary: FitSummary) -> dict[str, Any]:
    """Fitted on all pairs."""
    everything = np.ones(summary.pairs, np.bool_)
    rarities = word_rarities(sides, everything)
    gains = summary.source, summary.target
    models = [
        learn(side, rarities, everything) if gain and gain.gain > 0 else None
        for side, gain in zip(sides, gains, strict=True)
    ]
    common = np.flatnonzero((rarities < 1) & any(models))
    spelled = _spellings(
        sides, np.concatenate([common, *(model.cue_words for model in models if model)]), engine
    )

    def by_word(words: Ints, values: Floats) -> dict[str, float]:
        found = zip(words.tolist(), values.tolist(), strict=True)
        return {
            spelled[word]: round(value, 3)
            for word, value in sorted(found, key=lambda each: -each[1])
            if word in spelled
        }

    def described(model: SideModel) -> dict[str, Any]:
        weights = dict(zip((*FEATURES, *RARITY_FEATURES), model.weights.round(4).tolist(), strict=True))
        return {"weights": weights, "cues": by_word(model.cue_words, model.cue_weights)}

    return {
        "format_version": RANKER_FORMAT_VERSION,
        "fitted_with": {name: getattr(engine.settings, name) for name in FITTED_WITH},
        "cross_validation": asdict(summary),
        **{name: model and described(model) for name, model in zip(SIDES, models, strict=True)},
        "rarity": by_word(common, rarities[common]),
    }


def _gain(side: SideExamples, scores: Floats, engine: Engine, index: int, groups: Int32s) -> Gain:
    k, originals = (
        engine.settings.counts()[index] or 5,
        side.originals if preset_for(engine.settings).skip_repeats else None,
    )

    def recalls(values: Floats) -> Floats:
        kept = rank(values, side.bounds, k, originals)
        found = np.bincount(arrays.owners(kept.bounds), side.labelled[kept.sentences], len(side.ids))
        return np.where(side.labels > 0, found / np.clip(side.labels, 1, k), np.nan)

    before, after = recalls(side.scores), recalls(scores)
    drawn = Groups.pooled(groups, 0)
    low, high = metrics.interval(metrics.bootstrap([metrics.mean_of(after - before, drawn)], drawn.size)[0])
    found = {"default": before, "ranker": after, "gain": after - before}
    means = {name: round(float(np.nanmean(values)), 4) for name, values in found.items()}
    return Gain(int((side.labels > 0).sum()), k, **means, low=round(low, 4), high=round(high, 4))


def _spellings(sides: Sides, words: Ints, engine: Engine) -> dict[int, str]:
    """A stem is only a hash, so each is stored as a word of the corpus that has it."""
    found: dict[int, str] = {}
    for side in sides:
        holders = side.holds[:, words].tocsc()
        for column, word in enumerate(words.tolist()):
            for sentence in holders.indices[holders.indptr[column] : holders.indptr[column + 1]][
                :_SPELLINGS_TRIED
            ]:
                if word not in found:
                    data = arrays.read_only(side.texts[sentence].encode())
                    starts, ends, ids = find_words(data, engine.scanner(side.languages[sentence]).lexicon())
                    for at in np.flatnonzero(ids == side.words[word])[:1]:
                        found[word] = bytes(data[starts[at] : ends[at]]).decode()
    return found
