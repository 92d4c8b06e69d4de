"""From scores to the sentences that a row keeps."""

import numpy as np

from opt_prep.core.settings import Settings
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.presets import preset_for
from opt_prep.matching.ranking import Choice, rank
from opt_prep.matching.selectors import BLIND_SELECTORS
from opt_prep.matching.window import SentenceLimits, Window


def rank_sides(
    comparison: Comparison, scores: Scores, settings: Settings, limits: SentenceLimits = (None, None)
) -> tuple[Choice, Choice]:
    """Each side's best sentences, best first."""
    skip_repeats = preset_for(settings).skip_repeats and settings.selector not in BLIND_SELECTORS
    source, target = (
        rank(values, side.sentences.bounds, k, originals if skip_repeats else None)
        for values, side, originals, k in zip(
            (scores.source, scores.target), comparison.sides, comparison.originals, limits, strict=True
        )
    )
    return source, target


def window_for(settings: Settings) -> Window | None:
    """Takes resolved settings."""
    return Window(str(settings.tokenizer), settings.max_tokens) if settings.max_tokens else None


def choose(comparison: Comparison, scores: Scores, settings: Settings) -> tuple[Choice, Choice]:
    """The sentences that each side keeps, in document order. Takes resolved settings."""
    limits, window = settings.counts(), window_for(settings)
    source, target = rank_sides(comparison, scores, settings, (None, None) if window else limits)
    if window:
        source, target = window.fit(comparison.sides, (source, target), limits)
    if settings.invert:
        source = _others(source, comparison.sides[0].sentences.bounds)
        target = _others(target, comparison.sides[1].sentences.bounds)
        if window:
            # From the start, as a model that truncates reads: the runners-up would be a selection again.
            source, target = window.fit(comparison.sides, (source, target), (None, None))
    return Choice(np.sort(source.sentences), source.bounds), Choice(np.sort(target.sentences), target.bounds)


def _others(choice: Choice, sentence_bounds: np.ndarray) -> Choice:
    others = np.ones(sentence_bounds[-1], np.bool_)
    others[choice.sentences] = False
    return Choice(np.flatnonzero(others), sentence_bounds - choice.bounds)
