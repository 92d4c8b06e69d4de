"""`audit`: look for leaks between splits, for repeated pairs, and for shortcuts to the label.

The facts of each pair are gathered from inputs or from shards. Each finding then says what it means.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypedDict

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
from opt_prep.runs.documents import MissingTextsError
from opt_prep.runs.job import Job
from opt_prep.runs.results import Results

# Shard rows, and the pairs that gave them.
_Part = tuple[pa.RecordBatch, PairBatch]
_Severity = Literal["leak", "warning"]

_COUNTS = [f"{side}_count" for side in SIDES]
_COLUMNS = [*PAIR_COLUMNS, *PAIR_SCORES, *_COUNTS]
_EXAMPLES = 5
# A class with less than this part of an even share is rare.
_RARE_SHARE = 0.2
_CHANCE = 0.5
# A cue with this AUC is a shortcut, unless that is within so many standard errors of chance.
_SHORTCUT_AUC = 0.6
_STANDARD_ERRORS = 3
# A score is meant to tell the label, so it is reported only from this AUC.
_EASY_AUC = 0.9
# For the model that guesses the label from one side's words.
_FOLDS = 5
_WORD_SLOTS = 1 << 18
_MOST_DOCUMENTS = 20_000
_LEAK_REMEDY = "'opt-prep pairs' makes splits that share nothing."
_SHORTCUT_REMEDY = (
    "A model can use that in place of comparing the documents. 'opt-prep pairs' draws negatives without it."
)


class Finding(TypedDict):
    kind: str
    severity: _Severity
    message: str
    # How many pairs it concerns, and the ids of the first few.
    pairs: int
    examples: list[str]


class Shortcut(TypedDict):
    """`auc` is 0.5 for chance, and below that when the positives have the lower values."""

    cue: str
    auc: float
    # What it means, if it is far enough from chance to matter.
    meaning: str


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


@dataclass(frozen=True)
class SetFacts:
    """What an audit knows of each pair."""

    ids: list[str]
    labels: list[int | float | str | None]
    # Each pair's place among the `split_names`.
    splits: Ints
    split_names: list[str]
    # These have the shape (sides, pairs): the documents' numbers in the pool, and their numbers of sentences.
    documents: Ints
    sentences: Ints
    scores: dict[str, Floats]
    pool: DocumentPool
    # False when the pool holds only the ids of the documents.
    has_texts: bool = True
    # The number of bad rows.
    skipped: int = 0


class _Cue(NamedTuple):
    """A number for each pair that does not come from comparing its two documents."""

    name: str
    description: str
    values: Floats
    # A cue that is learnt from other pairs' labels tells nothing when its AUC is below chance.
    is_learnt: bool = False


def facts_of_inputs(job: Job, pool: DocumentPool, jobs: int | None) -> SetFacts:
    skipped = 0

    def select(batch: PairBatch) -> _Part:
        return job.engine.select(batch, job.schema), batch

    def parts() -> Iterator[_Part]:
        nonlocal skipped
        for parts_of_chunk, rejected in over_batches(job, select, _joined, jobs):
            skipped += rejected
            yield from parts_of_chunk

    for pair_input in job.inputs:
        pair_input.read_splits()
    facts = _gather(parts(), pool)
    return replace(facts, skipped=skipped)


def facts_of_shards(runs: Sequence[Results], pool: DocumentPool, notes: list[str]) -> SetFacts:
    """Read the texts from the runs' inputs. If those are gone, the ids must do, and `notes` says so."""
    try:
        for run in runs:
            if not run.is_mined:
                for pair_input in run.selected_texts.inputs:
                    pair_input.read_splits()
        return _gather((part for run in runs for part in run.with_texts(None, _COLUMNS)), pool)
    except MissingTextsError as error:
        notes.append(f"Documents are told apart by their ids alone, and near copies are not sought: {error}.")
    batches = (rows for run in runs for rows in run.shards.batches(columns=_COLUMNS))
    return _gather(map(_with_ids_as_texts, batches), pool, has_texts=False)


def audit_facts(facts: SetFacts, notes: list[str]) -> Audit:
    labels = _label_counts(facts)
    has_one_split = len(labels) == 1
    copies = facts.pool.near_copies() if facts.has_texts and not has_one_split else None
    shortcuts = _measure_shortcuts(facts)
    findings = [
        *_leaks(facts, copies),
        *_conflicting_labels(facts),
        *_repeated_pairs(facts),
        *_imbalance(labels),
    ]
    for shortcut in shortcuts.values():
        if shortcut["meaning"]:
            findings.append(_general_warning("shortcut", shortcut["meaning"], len(facts.ids)))
    if has_one_split:
        notes.append("There is only one split. To look for leaks, give the others too.")
    if facts.skipped:
        notes.append(f"{counted(facts.skipped, 'bad row')} could not be checked.")
    if not shortcuts:
        notes.append("Shortcuts are measured only when there are exactly two labels.")
    return Audit(
        pairs=len(facts.ids),
        documents=len(np.unique(facts.documents)),
        labels=labels,
        leak=any(finding["severity"] == "leak" for finding in findings),
        complete=not facts.skipped and (facts.has_texts or has_one_split),
        findings=findings,
        shortcuts=shortcuts,
        notes=notes,
    )


def _joined(parts: Sequence[_Part], order: Ints) -> _Part:
    rows = pa.concat_batches([rows for rows, _ in parts])
    (pairs,) = joined_batches(pairs for _, pairs in parts)
    return arrays.take(rows, order), pairs.take(order)


def _with_ids_as_texts(rows: pa.RecordBatch) -> _Part:
    source = Documents(rows["source_id"], rows["source_id"])
    target = Documents(rows["target_id"], rows["target_id"])
    return rows, PairBatch(np.arange(len(rows)), rows["id"], rows["label"], source, target)


def _gather(parts: Iterable[_Part], pool: DocumentPool, has_texts: bool = True) -> SetFacts:
    tables = []
    documents = []
    splits: list[str] = []
    for rows, pairs in parts:
        tables.append(pa.table(rows.select(_COLUMNS)))
        documents.append([pool.add(pairs.source), pool.add(pairs.target)])
        splits += map(_split_name, pairs.annotations.get("split", rows["split"]).to_pylist())
    if not tables:
        raise InputError("there are no pairs to audit")
    table = pa.concat_tables(tables, promote_options="permissive")
    split_names = [name for name in SPLITS if name in splits] + sorted(set(splits) - set(SPLITS))
    place_of_split = {name: place for place, name in enumerate(split_names)}
    return SetFacts(
        ids=table["id"].to_pylist(),
        labels=table["label"].to_pylist(),
        splits=np.array([place_of_split[name] for name in splits]),
        split_names=split_names,
        documents=np.concatenate(documents, axis=1),
        sentences=np.array([np.asarray(table[name]) for name in _COUNTS], np.int64),
        scores={name: np.asarray(table[name], np.float64) for name in PAIR_SCORES},
        pool=pool,
        has_texts=has_texts,
    )


def _split_name(cell: str | None) -> str:
    text = cell or ""
    return split_named_in(text) or text.strip() or "unnamed"


def _label_counts(facts: SetFacts) -> dict[str, dict[str, int]]:
    by_split = {}
    for number, split in enumerate(facts.split_names):
        counts = collections.Counter(
            str(facts.labels[pair]) for pair in np.flatnonzero(facts.splits == number)
        )
        by_split[split] = dict(sorted(counts.items()))
    return by_split


def _finding(facts: SetFacts, kind: str, severity: _Severity, pairs: Flags, message: str) -> Finding:
    examples = [facts.ids[pair] for pair in np.flatnonzero(pairs)[:_EXAMPLES]]
    return Finding(kind=kind, severity=severity, message=message, pairs=int(pairs.sum()), examples=examples)


def _general_warning(kind: str, message: str, pairs: int) -> Finding:
    """A finding about a whole set or split, for which no pair is an example."""
    return Finding(kind=kind, severity="warning", message=message, pairs=pairs, examples=[])


def _pair_keys(documents: Ints) -> Ints:
    """One number for each pair, which is the same for its reverse."""
    return documents.min(axis=0) << 32 | documents.max(axis=0)


def _leaks(facts: SetFacts, copies: Ints | None) -> Iterator[Finding]:
    """Compare each split with each earlier one. `copies` gives near copies of a document the same number."""
    documents = facts.documents
    keys = _pair_keys(documents)
    # That two documents are empty teaches a model nothing.
    has_content = np.array(facts.pool.filled)[documents] & (facts.sentences > 0)

    def leak(kind: str, pairs: Flags, message: str) -> Finding:
        return _finding(facts, kind, "leak", pairs, f"{pairs.sum():,} {message} {_LEAK_REMEDY}")

    for first, second in itertools.combinations(np.unique(facts.splits), 2):
        earlier = facts.splits == first
        earlier_name = facts.split_names[first]
        later = facts.splits == second
        of_later = f"of the {later.sum():,} {facts.split_names[second]} pairs"

        same_pairs = later & np.isin(keys, keys[earlier]) & has_content.any(axis=0)
        if same_pairs.any():
            message = (
                f"{of_later} are also in {earlier_name}, perhaps reversed. "
                "A model can learn their labels by heart."
            )
            yield leak("shared_pairs", same_pairs, message)

        is_shared = later & has_content & np.isin(documents, documents[:, earlier])
        if is_shared.any():
            shared_count = len(np.unique(documents[is_shared]))
            message = (
                f"{of_later} have a document that is also in {earlier_name} "
                f"({counted(shared_count, 'document')}). A model can do well on them by remembering "
                "documents, so the score overstates how it does on new ones."
            )
            yield leak("shared_documents", is_shared.any(axis=0), message)

        if copies is None:
            continue
        has_copy = np.isin(copies[documents], copies[documents[:, earlier]])
        is_near_copy = later & has_content & has_copy & ~is_shared
        if is_near_copy.any():
            message = (
                f"{of_later} have a near copy of a document in {earlier_name}, "
                "which leaks as the same one would."
            )
            yield leak("near_copies", is_near_copy.any(axis=0), message)


def _conflicting_labels(facts: SetFacts) -> Iterator[Finding]:
    keys = _pair_keys(facts.documents).tolist()
    labels_by_key: dict[int, set[object]] = collections.defaultdict(set)
    for key, label in zip(keys, facts.labels, strict=True):
        if label is not None:
            labels_by_key[key].add(label)
    conflicting = np.array([len(labels_by_key[key]) > 1 for key in keys])
    if conflicting.any():
        message = (
            f"{counted(int(conflicting.sum()), 'pair')} have another label where the same two documents "
            "appear again. Unless the order of the two decides the label, one of the labels is wrong."
        )
        yield _finding(facts, "conflicting_labels", "warning", conflicting, message)


def _repeated_pairs(facts: SetFacts) -> Iterator[Finding]:
    _, first_pairs = np.unique([*facts.documents, facts.splits], axis=1, return_index=True)
    repeated = np.ones(len(facts.ids), np.bool_)
    repeated[first_pairs] = False
    if repeated.any():
        message = (
            f"Pairs that stand earlier in the same split: {repeated.sum():,}. They count more than once "
            "in training and in scores."
        )
        yield _finding(facts, "repeated_pairs", "warning", repeated, message)


def _imbalance(labels: dict[str, dict[str, int]]) -> Iterator[Finding]:
    classes = sorted({label for counts in labels.values() for label in counts} - {"None"})
    for split, counts in labels.items():
        total = sum(counts.get(label, 0) for label in classes)
        if not total:
            continue
        fewest, rarest = min((counts.get(label, 0), label) for label in classes)
        if len(classes) == 1:
            message = (
                f"Every {split} pair has the label {rarest}, so there is nothing to tell apart. "
                "'opt-prep pairs' adds negatives."
            )
            yield _general_warning("class_balance", message, total)
        elif fewest < _RARE_SHARE * total / len(classes):
            message = (
                f"Only {fewest:,} of the {total:,} labelled {split} pairs have the label {rarest}. "
                "A model that never gives it would still have a high accuracy, so judge by F1."
            )
            yield _general_warning("class_balance", message, total)


def _measure_shortcuts(facts: SetFacts) -> dict[str, Shortcut]:
    """How well each cue and each score tells the label. There must be two labels; the larger is positive."""
    classes = sorted({label for label in facts.labels if label is not None})  # type: ignore[type-var]
    if len(classes) != 2:
        return {}
    labelled = np.flatnonzero(arrays.present(facts.labels))
    positive = np.array([facts.labels[pair] == classes[1] for pair in labelled])
    # The standard error of an AUC under chance, as in the Mann-Whitney test.
    standard_error = math.sqrt((len(labelled) + 1) / (12 * positive.sum() * (~positive).sum()))
    margin = max(_SHORTCUT_AUC - _CHANCE, _STANDARD_ERRORS * standard_error)
    shortcuts = {}
    for cue in _cues(facts, labelled, positive):
        known = np.isfinite(cue.values)
        value = auc(cue.values[known], positive[known])
        if cue.is_learnt:
            value = max(value, _CHANCE)
        meaning = _meaning_of_cue(cue, value, margin)
        shortcuts[cue.name] = Shortcut(cue=cue.description, auc=value, meaning=meaning)
    for name, scores in facts.scores.items():
        value = auc(scores[labelled], positive)
        meaning = _meaning_of_score(name, value, margin)
        shortcuts[name] = Shortcut(cue=f"the column {name}", auc=value, meaning=meaning)
    return shortcuts


def _meaning_of_cue(cue: _Cue, value: float, margin: float) -> str:
    if abs(value - _CHANCE) >= margin:
        return (
            f"The label follows from {cue.description} alone, with an AUC of {max(value, 1 - value):.2f}. "
            f"{_SHORTCUT_REMEDY}"
        )
    return ""


def _meaning_of_score(name: str, value: float, margin: float) -> str:
    if value >= max(_EASY_AUC, _CHANCE + margin):
        return (
            f"The column {name}, which needs no training, has an AUC of {value:.2f}. The set is easy, "
            "and a model's accuracy says little unless it beats that. Hard negatives make it less so."
        )
    if value <= _CHANCE - margin:
        return (
            f"By the column {name} the negatives share more words than the positives, with an AUC of "
            f"{1 - value:.2f}. A model may learn that a weaker match is a better one. "
            "Mix in random negatives."
        )
    return ""


def _cues(facts: SetFacts, pairs: Ints, positive: Flags) -> Iterator[_Cue]:
    both_sides = facts.documents[:, pairs]
    sentences = facts.sentences[:, pairs].astype(np.float64)
    lengths = (
        np.take(facts.pool.corpus.sizes, both_sides).astype(np.float64) if facts.has_texts else sentences
    )
    occurrences = np.bincount(both_sides.ravel()).astype(np.float64)
    for index, side in enumerate(SIDES):
        documents = both_sides[index]
        yield _Cue(f"{side}_sentences", f"the {side}'s number of sentences", sentences[index])
        if facts.has_texts:
            yield _Cue(f"{side}_length", f"the {side}'s length", lengths[index])
            by_words = _guess_from_words(facts, documents, positive)
            yield _Cue(f"{side}_words", f"the {side}'s words", by_words, is_learnt=True)
        yield _Cue(f"{side}_frequency", f"how often the {side} occurs", occurrences[documents])
        by_identity = _guess_from_other_pairs(documents, positive)
        yield _Cue(f"{side}_identity", f"which document the {side} is", by_identity, is_learnt=True)
    ratios = (lengths.min(axis=0) + 1) / (lengths.max(axis=0) + 1)
    yield _Cue("length_ratio", "how alike the two lengths are", ratios)


def _guess_from_other_pairs(documents: Ints, positive: Flags) -> Floats:
    """For each pair, the labels of its document's other pairs, less what chance would give."""
    surplus = positive - positive.mean()
    surplus_of_others = np.bincount(documents, surplus)[documents] - surplus
    return surplus_of_others / np.bincount(documents)[documents]


def _guess_from_words(facts: SetFacts, documents: Ints, positive: Flags) -> Floats:
    """Score each pair's document by naive Bayes, learnt from the documents of the other folds.

    Only a sample of the documents is used, and the pairs of the rest get NaN.
    """
    distinct, document_of_pair = np.unique(documents, return_inverse=True)
    sample = np.random.default_rng(0).permutation(len(distinct))[:_MOST_DOCUMENTS]
    # One entry for each word of each document in the sample.
    owners, words = facts.pool.words(distinct[sample])
    slots = (words % np.uint64(_WORD_SLOTS)).astype(np.int64)
    folds = owners % _FOLDS

    def log_probabilities(in_class: Flags, training: Flags) -> Floats:
        # A document weighs as much as its share of the pairs in this class.
        shares = np.bincount(document_of_pair, in_class, len(distinct))[sample] / in_class.sum()
        counts = np.bincount(slots[training], shares[owners[training]], _WORD_SLOTS) + 1 / len(sample)
        return np.log(counts / counts.sum())

    totals = np.zeros(len(sample))
    for fold in range(_FOLDS):
        tested = folds == fold
        log_odds = log_probabilities(positive, ~tested) - log_probabilities(~positive, ~tested)
        totals += np.bincount(owners[tested], log_odds[slots[tested]], len(sample))
    scores = np.full(len(distinct), np.nan)
    scores[sample] = totals / np.maximum(np.bincount(owners, minlength=len(sample)), 1)
    return scores[document_of_pair]
