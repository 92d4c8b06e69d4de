"""An audit's findings, each with what it means."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.batch import Documents, PairBatch, joined_batches
from opt_prep.base.errors import InputError
from opt_prep.base.messages import counted
from opt_prep.base.schema import PAIR_COLUMNS, PAIR_SCORES, SIDES, SPLITS
from opt_prep.corpus.roles import split_named_in
from opt_prep.mining.pool import DocumentPool
from opt_prep.review.metrics import auc
from opt_prep.review.pairs import over_batches
from opt_prep.runs.job import Job
from opt_prep.runs.results import Results
from opt_prep.runs.texts import MissingTextsError

# What an audit knows of each pair, gathered from pairs or from shards.

_COUNTS = [f"{side}_count" for side in SIDES]
_COLUMNS = [*PAIR_COLUMNS, *PAIR_SCORES, *_COUNTS]
# Rows, and the pairs that gave them.
Part = tuple[pa.RecordBatch, PairBatch]


@dataclass(frozen=True)
class SetFacts:
    """By pair. `documents[side]` are numbers in the pool, and `splits` places among `split_names`."""

    ids: list[str]
    labels: list[int | float | str | None]
    splits: Ints
    split_names: list[str]
    documents: Ints
    sentences: Ints
    scores: dict[str, Floats]
    pool: DocumentPool
    # False when the pool holds only the ids of the documents.
    has_texts: bool = True
    skipped: int = 0


def facts_of_inputs(job: Job, pool: DocumentPool, jobs: int | None) -> SetFacts:
    skipped = 0

    def selected(batch: PairBatch) -> Part:
        return job.engine.select(batch, job.schema), batch

    def parts() -> Iterator[Part]:
        nonlocal skipped
        for of_chunk, count in over_batches(job, selected, _joined, jobs):
            skipped += count
            yield from of_chunk

    for pair_input in job.inputs:
        pair_input.read_splits()
    facts = _gather(parts(), pool)
    return replace(facts, skipped=skipped)


def _joined(parts: Sequence[Part], order: Ints) -> Part:
    rows = pa.concat_batches([rows for rows, _ in parts])
    (pairs,) = joined_batches(pairs for _, pairs in parts)
    return arrays.take(rows, order), pairs.take(order)


def facts_of_shards(runs: Sequence[Results], pool: DocumentPool, notes: list[str]) -> SetFacts:
    try:
        for pair_input in (each for run in runs if not run.is_mined for each in run.selected_texts.inputs):
            pair_input.read_splits()
        return _gather((each for run in runs for each in run.with_texts(None, _COLUMNS)), pool)
    except MissingTextsError as error:
        notes.append(f"Documents are told apart by their ids alone, and near copies are not sought: {error}.")
    batches = (rows for run in runs for rows in run.shards.batches(columns=_COLUMNS))
    return _gather(((rows, _by_ids(rows)) for rows in batches), pool, False)


def _by_ids(rows: pa.RecordBatch) -> PairBatch:
    """An id stands in for its text."""
    source, target = (Documents(rows[f"{side}_id"], rows[f"{side}_id"]) for side in SIDES)
    return PairBatch(np.arange(len(rows)), rows["id"], rows["label"], source, target)


def _gather(parts: Iterable[Part], pool: DocumentPool, has_texts: bool = True) -> SetFacts:
    batches, documents, splits = [], [], list[str]()
    for rows, pairs in parts:
        batches.append(rows.select(_COLUMNS))
        documents.append([pool.add(pairs.source), pool.add(pairs.target)])
        cells = pairs.annotations.get("split", rows["split"]).to_pylist()
        splits += (split_named_in(cell or "") or (cell or "").strip() or "unnamed" for cell in cells)
    if not batches:
        raise InputError("there are no pairs to audit")
    table = pa.concat_tables((pa.table(rows) for rows in batches), promote_options="permissive")
    names = [*(name for name in SPLITS if name in splits), *sorted(set(splits) - set(SPLITS))]
    return SetFacts(
        ids=table["id"].to_pylist(),
        labels=table["label"].to_pylist(),
        splits=np.array(list(map({name: place for place, name in enumerate(names)}.get, splits))),
        split_names=names,
        documents=np.concatenate(documents, axis=1),
        sentences=np.array([np.asarray(table[name]) for name in _COUNTS], np.int64),
        scores={name: np.asarray(table[name], np.float64) for name in PAIR_SCORES},
        pool=pool,
        has_texts=has_texts,
    )


# How well the label follows from something other than a match between the two documents.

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
    lengths = np.take(facts.pool.corpus.sizes, documents) * 1.0 if facts.has_texts else sentences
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


_EXAMPLES = 5
# A class with less than this part of an even share is rare.
_RARE = 0.2
_REMEDY = "'opt-prep pairs' makes splits that share nothing."


class Finding(TypedDict):
    kind: str
    severity: Literal["leak", "warning"]
    message: str
    # How many pairs it concerns, and the ids of the first few.
    pairs: int
    examples: list[str]


class Audit(TypedDict):
    pairs: int
    documents: int
    # By split: how many pairs have each label.
    labels: dict[str, dict[str, int]]
    leak: bool
    # False when pairs or texts were missing, so that a leak may have gone unseen.
    complete: bool
    findings: list[Finding]
    shortcuts: dict[str, Shortcut]
    notes: list[str]


def audit_facts(facts: SetFacts, notes: list[str]) -> Audit:
    copies = facts.pool.near_copies() if facts.has_texts and len(set(facts.splits.tolist())) > 1 else None
    labels = {
        name: dict(sorted(collections.Counter(str(facts.labels[at]) for at in np.flatnonzero(own)).items()))
        for number, name in enumerate(facts.split_names)
        if (own := facts.splits == number).any()
    }
    shortcuts = measure_shortcuts(facts)
    findings = [*_leaks(facts, copies), *_repeats(facts), *_imbalance(labels)]
    findings += [
        Finding(
            kind="shortcut", severity="warning", message=each["meaning"], pairs=len(facts.ids), examples=[]
        )
        for each in shortcuts.values()
        if each["meaning"]
    ]
    if len(labels) == 1:
        notes.append("There is only one split. To look for leaks, give the others too.")
    if facts.skipped:
        notes.append(f"{counted(facts.skipped, 'bad row')} could not be checked.")
    if not shortcuts:
        notes.append("Shortcuts are measured only when there are exactly two labels.")
    return Audit(
        pairs=len(facts.ids),
        documents=len(np.unique(facts.documents)),
        labels=labels,
        leak=any(each["severity"] == "leak" for each in findings),
        complete=not facts.skipped and (facts.has_texts or len(labels) == 1),
        findings=findings,
        shortcuts=shortcuts,
        notes=notes,
    )


def _finding(
    facts: SetFacts, kind: str, severity: Literal["leak", "warning"], pairs: Flags, message: str
) -> Finding:
    examples = [facts.ids[at] for at in np.flatnonzero(pairs)[:_EXAMPLES]]
    return Finding(kind=kind, severity=severity, message=message, pairs=int(pairs.sum()), examples=examples)


def _pair_keys(documents: Ints) -> Ints:
    """The same for a pair and its reverse."""
    return documents.min(axis=0) << 32 | documents.max(axis=0)


def _leaks(facts: SetFacts, copies: Ints | None) -> Iterator[Finding]:
    documents, keys = facts.documents, _pair_keys(facts.documents)
    # That two documents are empty teaches a model nothing.
    filled = np.array(facts.pool.filled)[documents] & (facts.sentences > 0)
    for first, second in itertools.combinations(np.unique(facts.splits), 2):
        earlier, later = facts.splits == first, facts.splits == second
        of, other = f"of the {later.sum():,} {facts.split_names[second]} pairs", facts.split_names[first]
        if (same := later & np.isin(keys, keys[earlier]) & filled.any(axis=0)).any():
            message = (
                f"{same.sum():,} {of} are also in {other}, perhaps reversed. A model can learn their "
                "labels by heart."
            )
            yield _finding(facts, "shared_pairs", "leak", same, f"{message} {_REMEDY}")
        shared = later & filled & np.isin(documents, documents[:, earlier])
        if (seen := shared.any(axis=0)).any():
            message = (
                f"{seen.sum():,} {of} have a document that is also in {other} "
                f"({counted(len(np.unique(documents[shared])), 'document')}). "
                "A model can do well on them by remembering documents, so the score overstates "
                "how it does on new ones."
            )
            yield _finding(facts, "shared_documents", "leak", seen, f"{message} {_REMEDY}")
        if copies is not None:
            near = (later & filled & ~shared & np.isin(copies[documents], copies[documents[:, earlier]])).any(
                axis=0
            )
            if near.any():
                message = (
                    f"{near.sum():,} {of} have a near copy of a document in {other}, which leaks as "
                    "the same one would."
                )
                yield _finding(facts, "near_copies", "leak", near, f"{message} {_REMEDY}")


def _repeats(facts: SetFacts) -> Iterator[Finding]:
    keys = _pair_keys(facts.documents).tolist()
    labels: dict[int, set[object]] = collections.defaultdict(set)
    for key, label in zip(keys, facts.labels, strict=True):
        labels[key] |= {label} - {None}
    if (torn := np.array([len(labels[key]) > 1 for key in keys])).any():
        message = (
            f"{counted(int(torn.sum()), 'pair')} have another label where the same two documents "
            "appear again. "
            "Unless the order of the two decides the label, one of the labels is wrong."
        )
        yield _finding(facts, "conflicting_labels", "warning", torn, message)
    again = np.ones(len(keys), np.bool_)
    again[np.unique([*facts.documents, facts.splits], axis=1, return_index=True)[1]] = False
    if again.any():
        message = (
            f"Pairs that stand earlier in the same split: {again.sum():,}. They count more than once "
            "in training and in scores."
        )
        yield _finding(facts, "repeated_pairs", "warning", again, message)


def _imbalance(labels: dict[str, dict[str, int]]) -> Iterator[Finding]:
    classes = sorted({label for counts in labels.values() for label in counts} - {"None"})
    for split, counts in labels.items():
        total = sum(counts.get(label, 0) for label in classes)
        rarest = min(classes, key=lambda label: counts.get(label, 0), default="")
        if total and len(classes) == 1:
            message = (
                f"Every {split} pair has the label {rarest}, so there is nothing to tell apart. "
                "'opt-prep pairs' adds negatives."
            )
        elif total and counts.get(rarest, 0) < _RARE * total / len(classes):
            message = (
                f"Only {counts.get(rarest, 0):,} of the {total:,} labelled {split} pairs have "
                f"the label {rarest}. "
                "A model that never gives it would still have a high accuracy, so judge by F1."
            )
        else:
            continue
        yield Finding(kind="class_balance", severity="warning", message=message, pairs=total, examples=[])
