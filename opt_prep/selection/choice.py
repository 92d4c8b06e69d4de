"""From scores to the sentences that a row keeps."""

import numpy as np

from opt_prep.core.settings import Settings
from opt_prep.costs.weights import signatures
from opt_prep.selection.comparison import Comparison, Scores
from opt_prep.selection.presets import preset_for
from opt_prep.selection.ranking import Choice, rank
from opt_prep.selection.selectors import BLIND_SELECTORS


def rank_sides(
    comparison: Comparison, scores: Scores, settings: Settings, k: int | None
) -> tuple[Choice, Choice]:
    """Each side's k best sentences (all for None), best first."""
    skip_repeats = preset_for(settings).skip_repeats and settings.selector not in BLIND_SELECTORS
    terms = comparison.terms
    source, target = (
        rank(values, side.bounds, k, signatures(side, terms.word_ids) if skip_repeats else None)
        for values, side in ((scores.source, terms.source), (scores.target, terms.target))
    )
    return source, target


def in_document_order(choice: Choice, sentence_bounds: np.ndarray, invert: bool) -> Choice:
    """The chosen sentences, or with `invert` all the others."""
    if not invert:
        return Choice(np.sort(choice.sentences), choice.bounds)
    others = np.ones(sentence_bounds[-1], np.bool_)
    others[choice.sentences] = False
    return Choice(np.flatnonzero(others), sentence_bounds - choice.bounds)
