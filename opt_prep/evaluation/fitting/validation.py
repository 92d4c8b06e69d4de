"""What a ranker gains on pairs that it was not fitted on, and the file that it is stored as."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Int32s, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.evaluation import metrics
from opt_prep.evaluation.fitting.examples import SideExamples
from opt_prep.evaluation.fitting.learning import SideModel, learn, teaches, word_rarities
from opt_prep.evaluation.folds import linked_folds
from opt_prep.evaluation.metrics import Groups
from opt_prep.evaluation.pairs import hashes_of
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import preset_for
from opt_prep.matching.ranker.file import FEATURES, FITTED_WITH, RANKER_FORMAT_VERSION, RARITY_FEATURES
from opt_prep.matching.ranking import rank
from opt_prep.text.words import find_words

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
