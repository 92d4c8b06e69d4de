"""Which language's rules read the two documents of a pair."""

import collections
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from opt_prep.core.arrays import Ints
from opt_prep.core.batch import PairBatch
from opt_prep.text.detection import AUTO, ENGLISH, UNKNOWN, detect_languages, rules_for
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner

_Key = TypeVar("_Key")


def positions_by(keys: Iterable[_Key]) -> dict[_Key, Ints]:
    found = collections.defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return {key: np.array(own, np.int64) for key, own in found.items()}


def by_languages(batch: PairBatch) -> list[PairBatch]:
    """Parts whose `languages` are known. A document that tells none has that of the other."""
    if batch.languages:
        return [batch]
    sources, targets = detect_languages(batch.source.text), detect_languages(batch.target.text)
    if {*sources, *targets} <= {ENGLISH, UNKNOWN}:
        return [replace(batch, languages=(ENGLISH, ENGLISH))]
    groups = positions_by(
        (source or target or ENGLISH, target or source or ENGLISH)
        for source, target in zip(sources, targets, strict=True)
    )
    return [
        replace(batch if len(groups) == 1 else batch.take(own), languages=key) for key, own in groups.items()
    ]


def scan_pairs(
    batch: PairBatch, chosen: str, scanner_of: Callable[[str], Scanner]
) -> tuple[Scanned, Scanned]:
    """Each side is split by its own rules. Both share those for words, or a copy would not be equal."""
    languages = by_languages(batch)[0].languages if chosen == AUTO else None
    source, target = (rules_for(each, chosen) for each in languages or (chosen, chosen))
    words = scanner_of(ENGLISH if ENGLISH in (source, target) else min(source, target))
    return (
        scanner_of(source).scan(batch.source.text, "source", words),
        scanner_of(target).scan(batch.target.text, "target", words),
    )
