"""How well the label follows from something other than a match between the two documents."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.core.schema import SIDES
from opt_prep.evaluation.audit.facts import SetFacts
from opt_prep.evaluation.metrics import auc

# An AUC this far from chance is a shortcut. A score is meant to tell, so it may go further.
_TELLING, _TELLING_SCORE = 0.6, 0.9
_STANDARD_ERRORS = 3
_FOLDS, _WORD_SLOTS, _MOST_DOCUMENTS = 5, 1 << 18, 20_000
_ALONE = (
    "A model can use that in place of comparing the documents. 'opt-prep pairs' draws negatives without it."
)


class Shortcut(TypedDict):
    """`auc` is 0.5 for chance, and below that when the positives have the lower values."""

    cue: str
    auc: float
    # What it means, if it is far enough from chance to matter.
    meaning: str


def measure_shortcuts(facts: SetFacts) -> dict[str, Shortcut]:
    """Nothing unless there are two labels, of which the larger counts as positive."""
    classes = sorted({label for label in facts.labels if label is not None})  # type: ignore[type-var]
    if len(classes) != 2:
        return {}
    rows = np.flatnonzero(arrays.present(facts.labels))
    positive = np.array([facts.labels[at] == classes[1] for at in rows])
    noise = _STANDARD_ERRORS * math.sqrt((len(rows) + 1) / (12 * positive.sum() * (~positive).sum()))
    margin, found = max(_TELLING - 0.5, noise), {}
    for name, cue, values, two_ways in _cues(facts, rows, positive):
        known = np.isfinite(values)
        value = auc(values[known], positive[known])
        value = value if two_ways else max(value, 0.5)
        tells = abs(value - 0.5) >= margin
        meaning = f"The label follows from {cue} alone, with an AUC of {max(value, 1 - value):.2f}. {_ALONE}"
        found[name] = Shortcut(cue=cue, auc=value, meaning=meaning if tells else "")
    for name, scores in facts.scores.items():
        value = auc(scores[rows], positive)
        found[name] = Shortcut(
            cue=f"the column {name}", auc=value, meaning=_meaning_of_score(name, value, margin)
        )
    return found


def _meaning_of_score(name: str, value: float, margin: float) -> str:
    if value >= max(_TELLING_SCORE, 0.5 + margin):
        return (
            f"The column {name}, which needs no training, has an AUC of {value:.2f}. The set is "
            "easy, and a model's "
            "accuracy says little unless it beats that. Hard negatives make it less so."
        )
    if value <= 0.5 - margin:
        return (
            f"By the column {name} the negatives share more words than the positives, with an "
            f"AUC of {1 - value:.2f}. "
            "A model may learn that a weaker match is a better one. Mix in random negatives."
        )
    return ""


def _cues(facts: SetFacts, rows: Ints, positive: Flags) -> Iterator[tuple[str, str, Floats, bool]]:
    """Name, words, values, and whether a low AUC tells too. That of a cue learnt from other rows does not."""
    documents, sentences = facts.documents[:, rows], facts.sentences[:, rows] * 1.0
    lengths = np.take(facts.pool.sizes, documents) * 1.0 if facts.has_texts else sentences
    for index, side in enumerate(SIDES):
        own = documents[index]
        yield f"{side}_sentences", f"the {side}'s number of sentences", sentences[index], True
        if facts.has_texts:
            yield f"{side}_length", f"the {side}'s length", lengths[index], True
            yield f"{side}_words", f"the {side}'s words", _by_words(facts, own, positive), False
        yield (
            f"{side}_frequency",
            f"how often the {side} occurs",
            np.bincount(documents.ravel())[own] * 1.0,
            True,
        )
        yield f"{side}_identity", f"which document the {side} is", _by_identity(own, positive), False
    yield (
        "length_ratio",
        "how alike the two lengths are",
        (lengths.min(axis=0) + 1) / (lengths.max(axis=0) + 1),
        True,
    )


def _by_identity(documents: Ints, positive: Flags) -> Floats:
    """The labels of the document's other pairs, less what chance would give."""
    surplus = positive - positive.mean()
    return (np.bincount(documents, surplus)[documents] - surplus) / np.bincount(documents)[documents]


def _by_words(facts: SetFacts, documents: Ints, positive: Flags) -> Floats:
    """Naive Bayes, learnt from other documents than the one that it judges. NaN outside a sample of them."""
    distinct, places = np.unique(documents, return_inverse=True)
    order = np.random.default_rng(0).permutation(len(distinct))[:_MOST_DOCUMENTS]
    owners, words = facts.pool.words(distinct[order])
    slots, folds = (words % np.uint64(_WORD_SLOTS)).astype(np.int64), owners % _FOLDS
    votes = [np.bincount(places, side, len(distinct))[order] / side.sum() for side in (positive, ~positive)]
    totals = np.zeros(len(order))
    for fold in range(_FOLDS):
        learnt = folds != fold
        yes, no = (
            np.bincount(slots[learnt], each[owners[learnt]], _WORD_SLOTS) + 1 / len(order) for each in votes
        )
        weights = np.log(yes / yes.sum()) - np.log(no / no.sum())
        totals += np.bincount(owners[~learnt], weights[slots[~learnt]], len(order))
    scores = np.full(len(distinct), np.nan)
    scores[order] = totals / np.maximum(np.bincount(owners, minlength=len(order)), 1)
    return scores[places]
