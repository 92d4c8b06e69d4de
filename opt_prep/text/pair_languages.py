"""Which language's rules read the two documents of a pair."""

import collections
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.batch import PairBatch
from opt_prep.text.detection import (
    AUTO,
    ENGLISH,
    UNDETERMINED,
    UNKNOWN,
    detect_languages,
    may_be_one_language,
    rules_for,
)
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner
from opt_prep.text.stretches import foreign_stretches, sentence_languages

_Key = TypeVar("_Key")


def positions_by(keys: Iterable[_Key]) -> dict[_Key, Ints]:
    found = collections.defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return {key: np.array(own, np.int64) for key, own in found.items()}


def by_languages(batch: PairBatch, *, for_meaning: bool = False) -> list[PairBatch]:
    """Parts whose `languages` are known.

    `for_meaning` also sets apart the English pairs that have a foreign stretch, and so need another model.
    """
    if batch.languages:
        return [batch]
    sources = detect_languages(batch.source.text)
    targets = detect_languages(batch.target.text)
    if not for_meaning and {*sources, *targets} <= {ENGLISH, UNKNOWN}:
        return [replace(batch, languages=(ENGLISH, ENGLISH))]
    languages = list(map(_languages_of_pair, sources, targets))
    are_mixed = np.zeros(len(batch), np.bool_)
    if for_meaning:
        english = np.flatnonzero([pair == (ENGLISH, ENGLISH) for pair in languages])
        for side in (batch.source, batch.target):
            stretches = foreign_stretches(arrays.take(side.text, english), [ENGLISH] * len(english))
            are_mixed[english] |= np.array(list(map(bool, stretches)), np.bool_)
    groups = positions_by(zip(languages, are_mixed.tolist(), strict=True))
    return [
        replace(batch if len(groups) == 1 else batch.take(positions), languages=pair)
        for (pair, _), positions in groups.items()
    ]


@functools.cache
def _languages_of_pair(source: str, target: str) -> tuple[str, str]:
    """A document that tells no language has that of the other. Two that may be in one language get one."""
    source = source or target or ENGLISH
    target = target or source
    if may_be_one_language(source, target):
        shared = min({source, target} - {UNDETERMINED}, default=UNDETERMINED)
        return shared, shared
    return source, target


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


def with_sentence_languages(batch: PairBatch, sides: tuple[Scanned, Scanned]) -> tuple[Scanned, Scanned]:
    """The scanned sides of a batch whose `languages` are known, with those of their sentences filled in."""
    assert batch.languages
    source, target = (
        replace(side, languages=sentence_languages(documents.text, side, [language] * len(batch)))
        for documents, side, language in zip(
            (batch.source, batch.target), sides, batch.languages, strict=True
        )
    )
    return source, target
