"""The text that many documents of a collection have: its sentences, and which documents have them."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.settings import Settings
from opt_prep.formats.values import sentence_lists
from opt_prep.mining import postings
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.segments import PATTERNS, scan_documents, scanner_for

# Two sentences are of one text when they share so many of their documents.
_SAME_TEXT = 0.8
# Documents that are scanned again at once, for the wording of their sentences.
_RESCANNED = 32


class Repeated(NamedTuple):
    """A sentence as the first of its documents words it. Of equal documents only the first is listed."""

    text: str
    documents: Ints


def repeated_sentences(catalogue: Catalogue, least: int, settings: Settings) -> list[Repeated]:
    """Those in at least so many documents, unless `settings` ignore them, in order of first appearance."""
    by_first: dict[int, dict[int, Ints]] = collections.defaultdict(dict)
    for pattern, documents in _frequent_patterns(catalogue, least):
        by_first[int(documents[0])][pattern] = documents
    firsts = sorted(by_first)
    found: list[Repeated] = []
    for start in range(0, len(firsts), _RESCANNED):
        own = firsts[start : start + _RESCANNED]
        scanned, patterns = scan_documents(list(map(catalogue.shelf.text, own)), settings)
        owners = arrays.owners(scanned.sentences.bounds).tolist()
        held = [
            by_first[own[owner]].pop(pattern, None)
            for owner, pattern in zip(owners, postings.features_of(patterns).tolist(), strict=True)
        ]
        texts = scanned.texts(np.flatnonzero(arrays.present(held))).to_pylist()
        found += map(Repeated, texts, (each for each in held if each is not None))
    if not (found and settings.ignore_text):
        return found
    left = (
        scanner_for(settings)
        .scan(sentence_lists([[each.text.encode() for each in found]]), "text")
        .whole.kept
    )
    return [found[number] for number in left]


def as_texts(sentences: Sequence[Repeated]) -> list[Repeated]:
    """Joins the sentences that follow each other and stand in nearly the same documents."""
    runs: list[list[Repeated]] = []
    for sentence in sentences:
        if runs and _overlap(runs[-1][-1].documents, sentence.documents) >= _SAME_TEXT:
            runs[-1].append(sentence)
        else:
            runs.append([sentence])
    return [
        Repeated(" ".join(each.text for each in run), max((each.documents for each in run), key=len))
        for run in runs
    ]


def _overlap(first: Ints, second: Ints) -> float:
    return len(np.intersect1d(first, second, assume_unique=True)) / max(len(first), len(second))


def _frequent_patterns(catalogue: Catalogue, least: int) -> Iterator[tuple[int, Ints]]:
    for buckets in partitions(PATTERNS, int(catalogue.sentences.sum())) if catalogue.ids else ():
        patterns, places = catalogue.gather(buckets)
        documents = postings.documents_of(places)
        counted = catalogue.earlier_copies[documents] == 0
        patterns, documents = patterns[counted], documents[counted]
        edges = np.concatenate([[0], np.flatnonzero(patterns[1:] != patterns[:-1]) + 1, [len(patterns)]])
        for run in np.flatnonzero(np.diff(edges) >= least):
            yield int(patterns[edges[run]]), documents[edges[run] : edges[run + 1]].copy()
