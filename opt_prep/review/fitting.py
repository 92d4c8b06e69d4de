"""`fit`: learn a linear ranker of sentences from labelled pairs, and measure what it gains.

The pairs become arrays of examples for each side. A model is a softmax over each document's sentences,
whose scores come from their features and cue words. Its gain is measured on pairs that it was not fitted on.
"""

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
from opt_prep.corpus.fingerprints import document_ids
from opt_prep.matching.comparison import Comparison, rank, weighted_sums
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import preset_for
from opt_prep.matching.ranker import (
    FEATURES,
    FITTED_WITH,
    RANKER_FORMAT_VERSION,
    RARITY_FEATURES,
    document_maxima,
    rarity_features,
    sentence_features,
    term_sums,
)
from opt_prep.matching.rows import gold_sentences
from opt_prep.review import metrics
from opt_prep.review.metrics import Groups
from opt_prep.review.pairs import grouped_folds, hashes_of, over_batches
from opt_prep.runs.job import Job
from opt_prep.text.words import find_words

# A side is fitted only if so many pairs have both labelled and unlabelled sentences there.
_LEAST_PAIRS = 5
# The L2 penalties draw the weights toward a prior, which is 0 for all but the selector's own score.
_FEATURE_PENALTY = 3.0
_CUE_PENALTY = 10.0
_PRIOR_OF_SCORE = 0.5
_MOST_ITERATIONS = 40
# Features are divided by their standard deviation, or by this if that is smaller.
_LEAST_SCALE = 1e-3
# A cue word stands in the labelled sentences of so many pairs, and a common word in so many documents.
_LEAST_CUE_PAIRS = 4
_LEAST_DOCUMENTS = 3
# These limits keep the file small.
_MOST_CUES = 200
_MOST_RARITIES = 1000
# The gain is measured at this k if the settings give none.
_DEFAULT_K = 5
# A word's spelling is sought in so many of the sentences that have it.
_SPELLINGS_TRIED = 5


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


class _SideArrays(NamedTuple):
    """One side of some pairs, in arrays that can be put end to end with those of other pairs."""

    # By pair.
    ids: np.ndarray
    sentence_counts: Ints
    label_counts: Ints
    # By sentence.
    features: Floats
    scores: Floats
    labelled: Flags
    # How far away the sentence is that this one repeats, and 0 if it repeats none.
    steps_to_original: Ints
    word_counts: Ints
    texts: np.ndarray
    languages: np.ndarray
    # By each sentence's distinct words: the word, and whether the other side has it too.
    words: Hashes
    shared: Flags

    @classmethod
    def concatenated(cls, parts: Sequence["_SideArrays"]) -> "_SideArrays":
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))

    def reordered(self, pair_order: Ints) -> "_SideArrays":
        sentence_order = _order_of_members(self.sentence_counts, pair_order)
        word_order = _order_of_members(self.word_counts, sentence_order)
        orders = dict.fromkeys(self._fields, sentence_order)
        orders.update(ids=pair_order, sentence_counts=pair_order, label_counts=pair_order)
        orders.update(words=word_order, shared=word_order)
        return _SideArrays._make(getattr(self, name)[orders[name]] for name in self._fields)


class SideExamples:
    """One side of all pairs. Pair p has the sentences `bounds[p]:bounds[p + 1]`.

    `holds` is a sparse matrix of sentences by `words` that says which has which. `shares` is the same, but
    only for the words that the other side of the pair has too.
    """

    def __init__(self, parts: Sequence[_SideArrays], words: Hashes) -> None:
        whole = _SideArrays.concatenated(parts)
        self.words = words
        self.ids: list[str] = whole.ids.tolist()
        self.bounds = arrays.offsets_of(whole.sentence_counts)
        self.label_counts = whole.label_counts
        self.features = whole.features
        self.scores = whole.scores
        self.labelled = whole.labelled
        self.originals = whole.steps_to_original + np.arange(len(whole.scores))
        self.texts = whole.texts
        self.languages = whole.languages
        columns = np.searchsorted(words, whole.words)
        row_bounds = arrays.offsets_of(whole.word_counts)
        shape = (len(whole.scores), len(words))
        self.holds = sparse.csr_array((np.ones(len(columns)), columns, row_bounds), shape, copy=True)
        self.shares = sparse.csr_array((whole.shared * 1.0, columns, row_bounds), shape, copy=True)

    def pair_of_sentence(self) -> Ints:
        return arrays.owners(self.bounds)

    def informative_pairs(self) -> Flags:
        """The pairs in which some sentences are labelled and some are not. Only they teach anything."""
        labelled = np.bincount(self.pair_of_sentence(), self.labelled, len(self.ids))
        return (labelled > 0) & (labelled < np.diff(self.bounds))

    def all_features(self, rarities: Floats) -> Floats:
        """The (sentences, features) array, which ends with the features that depend on words' rarities."""
        word_counts = np.diff(self.holds.indptr)
        of_rarity = rarity_features(self.holds @ rarities, self.shares @ rarities**2, word_counts)
        return np.column_stack([self.features, *of_rarity])

    def pairs_holding(self, sentences: Flags) -> Any:
        """For each word, the number of pairs in which one of these sentences has it."""
        rows = np.flatnonzero(sentences)
        entries = (self.pair_of_sentence()[rows], rows)
        by_pair = sparse.csr_array((np.ones(len(rows)), entries), (len(self.ids), len(sentences)))
        return np.bincount((by_pair @ self.holds).indices, minlength=len(self.words))


Sides = tuple[SideExamples, SideExamples]


class _SideModel(NamedTuple):
    weights: Floats
    cue_words: Ints
    cue_weights: Floats

    def scores(self, examples: SideExamples, rarities: Floats) -> Floats:
        from_features = examples.all_features(rarities) @ self.weights
        from_cues = examples.holds[:, self.cue_words] @ self.cue_weights
        return from_features + from_cues


def read_examples(job: Job, jobs: int | None) -> Sides:
    """Read the pairs that have labelled sentences and not the label 0."""
    chunks = over_batches(
        job, lambda batch: _describe(job, batch), _joined, jobs, keep=lambda batch, _: _has_labels(batch)
    )
    batches = [batch for results, _ in chunks for batch in results]
    if not batches:
        raise InputError("no positive pair has labelled sentences; give them as source_gold or target_gold")
    sources, targets = zip(*batches, strict=True)
    words = np.unique(np.concatenate([part.words for part in sources + targets]))
    return SideExamples(sources, words), SideExamples(targets, words)


def cross_validate(sides: Sides, engine: Engine, most_pairs: int | None = None, seed: int = 0) -> FitSummary:
    """Score each fold with a model of the others. With `most_pairs`, a model learns from only so many."""
    documents = np.stack([hashes_of(arrays.strings(side.ids)) for side in sides], axis=1)
    folds = grouped_folds(documents.ravel())
    pair_count = len(folds.of_pair)
    usable = {
        index: side for index, side in enumerate(sides) if side.informative_pairs().sum() >= _LEAST_PAIRS
    }
    if not usable:
        raise InputError(
            f"a ranker needs {_LEAST_PAIRS} pairs in which some of one side's sentences are "
            "labelled and some are not"
        )
    # A fold for which nothing can be learnt keeps the selector's scores.
    scores = [side.scores.copy() for side in sides]
    rng = np.random.default_rng(seed)
    for fold in np.unique(folds.of_pair):
        in_fold = folds.of_pair == fold
        training = np.zeros(pair_count, np.bool_)
        training[rng.permutation(np.flatnonzero(~in_fold))[:most_pairs]] = True
        rarities = _word_rarities(sides, training)
        for index, side in usable.items():
            if (training & side.informative_pairs()).any():
                model = _learn(side, rarities, training)
                tested = in_fold[side.pair_of_sentence()]
                scores[index][tested] = model.scores(side, rarities)[tested]
    gains = {index: _gain(side, scores[index], engine, index, folds.groups) for index, side in usable.items()}
    description = f"{folds.of_pair.max() + 1} folds {folds.description}"
    return FitSummary(pair_count, description, source=gains.get(0), target=gains.get(1))


def as_stored(sides: Sides, engine: Engine, summary: FitSummary) -> dict[str, Any]:
    """Fit each side that gains on all pairs, and return the content of the ranker's file."""
    all_pairs = np.ones(summary.pairs, np.bool_)
    rarities = _word_rarities(sides, all_pairs)
    models = {}
    for name, side, gain in zip(SIDES, sides, (summary.source, summary.target), strict=True):
        if gain and gain.gain > 0:
            models[name] = _learn(side, rarities, all_pairs)
    common_words = np.flatnonzero(rarities < 1) if models else np.empty(0, np.int64)
    stored_words = np.concatenate([common_words, *(model.cue_words for model in models.values())])
    spellings = _spellings(sides, stored_words, engine)

    def by_spelling(words: Ints, values: Floats) -> dict[str, float]:
        highest_first = np.argsort(-values, kind="stable")
        entries = zip(words[highest_first].tolist(), values[highest_first].tolist(), strict=True)
        return {spellings[word]: round(value, 3) for word, value in entries if word in spellings}

    def described(model: _SideModel) -> dict[str, Any]:
        weights = dict(zip((*FEATURES, *RARITY_FEATURES), model.weights.round(4).tolist(), strict=True))
        return {"weights": weights, "cues": by_spelling(model.cue_words, model.cue_weights)}

    return {
        "format_version": RANKER_FORMAT_VERSION,
        "fitted_with": {name: getattr(engine.settings, name) for name in FITTED_WITH},
        "cross_validation": asdict(summary),
        **{name: described(models[name]) if name in models else None for name in SIDES},
        "rarity": by_spelling(common_words, rarities[common_words]),
    }


def _has_labels(batch: PairBatch) -> Flags:
    """The pairs that have labelled sentences or spans, and are not negative."""
    has_gold = np.zeros(len(batch), np.bool_)
    for side in (batch.source, batch.target):
        for gold in (side.gold, side.gold_spans):
            if gold is not None:
                has_gold |= np.diff(arrays.offsets_in(gold)) > 0
    is_negative = np.array([label in (0, "0") for label in batch.labels.to_pylist()], np.bool_)
    return has_gold & ~is_negative


def _describe(job: Job, batch: PairBatch) -> list[_SideArrays]:
    with job.engine.compare(batch) as comparison:
        scores = job.engine.score(comparison, job.engine.settings)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        return [
            _describe_side(comparison, 0, scores.source, squares[0]),
            _describe_side(comparison, 1, scores.target, squares[1]),
        ]


def _describe_side(comparison: Comparison, side: int, scores: Floats, squares: Floats) -> _SideArrays:
    """`squares` has each sentence's sum of squared similarities."""
    scanned = comparison.sides[side]
    documents = (comparison.batch.source, comparison.batch.target)[side]
    gold = [numbers or [] for numbers in gold_sentences(documents, scanned, SIDES[side]).to_pylist()]
    labelled = []
    for first_sentence, numbers in zip(scanned.whole.given.bounds.tolist(), gold, strict=False):
        labelled += [first_sentence + number for number in numbers]

    # Rarities and cues are still to be learnt, so every term gets the same neutral entry.
    entry_of_term = np.zeros(comparison.terms.bounds[-1], np.int64)
    sums = term_sums(comparison, side, entry_of_term, np.ones(1), np.zeros(1))
    features = list(sentence_features(comparison, side, scores, squares, sums))[: len(FEATURES)]
    this_side = comparison.terms.side(side)
    other_side = comparison.terms.side(1 - side)
    terms = this_side.terms[: this_side.term_bounds[-1]]
    return _SideArrays(
        ids=np.array(document_ids(documents).to_pylist(), object),
        sentence_counts=np.diff(scanned.sentences.bounds),
        label_counts=np.array([len(numbers) for numbers in gold]),
        features=np.stack(features, axis=1),
        scores=scores,
        labelled=np.isin(scanned.whole.kept, labelled),
        steps_to_original=comparison.originals[side] - np.arange(len(scores)),
        word_counts=np.diff(this_side.term_bounds),
        texts=np.array(scanned.texts().to_pylist(), object),
        languages=np.full(len(scores), scanned.lang, object),
        words=comparison.terms.word_ids[terms],
        shared=other_side.spread[terms] > 0,
    )


def _joined(parts: Sequence[list[_SideArrays]], order: Ints) -> list[_SideArrays]:
    return [_SideArrays.concatenated(of_side).reordered(order) for of_side in zip(*parts, strict=True)]


def _order_of_members(sizes: Ints, group_order: Ints) -> Ints:
    """Groups of these sizes lie end to end. Return their members' order once the groups are reordered."""
    new_places = np.argsort(group_order)
    return np.argsort(np.repeat(new_places, sizes), kind="stable")


def _word_rarities(sides: Sides, pairs: Flags) -> Floats:
    """Each word's inverse document frequency in these pairs, from 0 for a word of all to 1 for a rare one."""
    counts = np.zeros(len(sides[0].words))
    total = 1
    for side in sides:
        # A document that stands in several pairs counts once.
        _, firsts = np.unique(np.array(side.ids, object)[pairs], return_index=True)
        distinct_pairs = np.flatnonzero(pairs)[firsts]
        counts += side.pairs_holding(np.isin(side.pair_of_sentence(), distinct_pairs))
        total += len(distinct_pairs)
    common = _most_frequent(counts, _LEAST_DOCUMENTS, _MOST_RARITIES)
    count_of_rare = counts[common].min(initial=total) - 1
    rarities = np.ones(len(counts))
    rarities[common] = np.log(total / counts[common]) / np.log(total / count_of_rare)
    return rarities


def _learn(side: SideExamples, rarities: Floats, pairs: Flags) -> _SideModel:
    """Fit one side on these pairs.

    The loss is the cross-entropy between a softmax over each document's sentences and an even spread over its
    labelled ones. A penalty draws the model toward the selector's ranking, which matters when pairs are few.
    """
    pairs = pairs & side.informative_pairs()
    sentences = pairs[side.pair_of_sentence()]
    bounds = arrays.offsets_of(np.diff(side.bounds)[pairs])
    owners = arrays.owners(bounds)
    labelled = side.labelled[sentences]
    wanted = labelled / np.bincount(owners, labelled)[owners]

    cue_words = _most_frequent(side.pairs_holding(sentences & side.labelled), _LEAST_CUE_PAIRS, _MOST_CUES)
    cues = side.holds[np.flatnonzero(sentences)][:, cue_words]
    features = side.all_features(rarities)[sentences]
    scales = np.maximum(features.std(axis=0), _LEAST_SCALE)
    features = features / scales

    # The weights of the features come first, and then those of the cue words.
    feature_count = len(scales)
    penalties = np.repeat([_FEATURE_PENALTY, _CUE_PENALTY], [feature_count, len(cue_words)])
    prior = np.zeros(len(penalties))
    prior[FEATURES.index("score")] = _PRIOR_OF_SCORE

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        scores = features @ weights[:feature_count] + cues @ weights[feature_count:]
        scores -= document_maxima(scores, bounds)
        exponentials = np.exp(scores)
        totals = np.bincount(owners, exponentials)
        errors = exponentials / totals[owners] - wanted
        from_prior = weights - prior
        loss = np.log(totals).sum() - wanted @ scores + penalties @ from_prior**2 / 2
        gradient = np.concatenate([errors @ features, errors @ cues]) + penalties * from_prior
        return loss, gradient

    best = optimize.minimize(
        loss_and_gradient, prior, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_ITERATIONS}
    ).x
    return _SideModel(best[:feature_count] / scales, cue_words, best[feature_count:])


def _most_frequent(counts: Floats, least_count: int, most_words: int) -> Ints:
    best = np.argsort(-counts, kind="stable")[:most_words]
    return best[counts[best] >= least_count]


def _gain(side: SideExamples, scores: Floats, engine: Engine, index: int, groups: Int32s) -> Gain:
    """Compare these scores with the selector's. The interval comes from resampling the groups of pairs."""
    k = engine.settings.counts()[index] or _DEFAULT_K
    originals = side.originals if preset_for(engine.settings).skip_repeats else None

    def recalls(sentence_scores: Floats) -> Floats:
        kept = rank(sentence_scores, side.bounds, k, originals)
        hits = np.bincount(arrays.owners(kept.bounds), side.labelled[kept.sentences], len(side.ids))
        return metrics.recall_from_counts(hits, side.label_counts, k)

    def rounded_mean(values: Floats) -> float:
        return round(float(np.nanmean(values)), 4)

    before = recalls(side.scores)
    after = recalls(scores)
    drawn = Groups.pooled(groups, seed=0)
    (samples,) = metrics.bootstrap([metrics.mean_of(after - before, drawn)], drawn.size)
    low, high = metrics.interval(samples)
    return Gain(
        pairs=int((side.label_counts > 0).sum()),
        k=k,
        default=rounded_mean(before),
        ranker=rounded_mean(after),
        gain=rounded_mean(after - before),
        low=round(low, 4),
        high=round(high, 4),
    )


def _spellings(sides: Sides, words: Ints, engine: Engine) -> dict[int, str]:
    """A stem is only a hash, so the file stores a word of the corpus that has it."""
    spellings: dict[int, str] = {}
    for side in sides:
        holders = side.holds[:, words].tocsc()
        for column, word in enumerate(words.tolist()):
            sentences = holders.indices[holders.indptr[column] : holders.indptr[column + 1]]
            for sentence in sentences[:_SPELLINGS_TRIED]:
                if word in spellings:
                    break
                data = arrays.read_only(side.texts[sentence].encode())
                starts, ends, stems = find_words(data, engine.scanner(side.languages[sentence]).lexicon())
                places = np.flatnonzero(stems == side.words[word])
                if len(places):
                    spellings[word] = bytes(data[starts[places[0]] : ends[places[0]]]).decode()
    return spellings
