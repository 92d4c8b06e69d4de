"""An audit's findings, each with what it means."""

import collections
import itertools
from collections.abc import Iterator
from typing import Literal, TypedDict

import numpy as np

from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.wording import counted
from opt_prep.evaluation.audit.facts import SetFacts
from opt_prep.evaluation.audit.shortcuts import Shortcut, measure_shortcuts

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
