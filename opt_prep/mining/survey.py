"""The stage that looks at the whole collection: the text that many documents have, and the groups."""

import collections
import functools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.core.settings import Settings
from opt_prep.documents.index import PATTERNS
from opt_prep.execution.repeats import least_documents
from opt_prep.execution.stages import Stage
from opt_prep.formats.values import sentence_lists
from opt_prep.mining import postings
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.search import Search, Survey
from opt_prep.mining.segments import scan_documents
from opt_prep.mining.votes import MOST_HOLDERS
from opt_prep.results.record import DocumentGroup
from opt_prep.text.scanner import scanner_for

# Two sentences are of one text when they share so many of their documents.
_SAME_TEXT = 0.8
# Documents that are scanned again at once, for the wording of their sentences.
_RESCANNED = 32
# A shorter repeated text is a stock phrase.
_SHORTEST_GROUP_BYTES = 60


class Repeated(NamedTuple):
    """A sentence as the first of its documents words it. Of equal documents only the first is listed."""

    text: str
    documents: Ints


def find_common_text(search: Search) -> Stage:
    return Stage(None, functools.partial(_take_survey, search), [None])


def _take_survey(search: Search, _: None) -> int:
    if search.survey_file.exists():
        return 1
    catalogue, first, options = search.catalogue, search.first_source, search.options
    least = options.min_docs or least_documents(catalogue.distinct())
    repeated = repeated_sentences(catalogue, min(least, MOST_HOLDERS + 1), search.settings)
    common = [each for each in repeated if len(each.documents) >= least and not options.keep_common]
    copied = [each for each in repeated if len(each.documents) < least or options.keep_common]
    groups = [
        DocumentGroup("duplicates", None, catalogue.names(each))
        for each in catalogue.duplicates(first if search.among else 0)
    ]
    for kind, sentences in (("common", common), ("copied", copied)):
        for text, documents in _as_texts(sentences):
            if len(text.encode()) >= _SHORTEST_GROUP_BYTES and documents[-1] >= first:
                groups.append(DocumentGroup(kind, text, catalogue.names(documents)))  # type: ignore[arg-type]
    rejected = {catalogue.ids[number]: fault for number, fault in catalogue.faults.items()}
    documents_read = int(catalogue.current.sum()) - len(rejected)
    survey = Survey(documents_read, rejected, least, [each.text for each in common], groups)
    search.survey_file.write([json.dumps(survey).encode()])
    return 1


def repeated_sentences(catalogue: Catalogue, least: int, settings: Settings) -> list[Repeated]:
    """Those in at least so many documents, unless `settings` ignore them, in order of first appearance."""
    by_first: dict[int, dict[int, Ints]] = collections.defaultdict(dict)
    for pattern, documents in _frequent_patterns(catalogue, least):
        by_first[int(documents[0])][pattern] = documents
    firsts = sorted(by_first)
    found: list[Repeated] = []
    for start in range(0, len(firsts), _RESCANNED):
        own = firsts[start : start + _RESCANNED]
        scanned, patterns = scan_documents(list(map(catalogue.text, own)), settings)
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


def _as_texts(sentences: Sequence[Repeated]) -> list[Repeated]:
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
        counted = (catalogue.earlier_copies[documents] == 0) & catalogue.current[documents]
        patterns, documents = patterns[counted], documents[counted]
        edges = np.concatenate([[0], np.flatnonzero(patterns[1:] != patterns[:-1]) + 1, [len(patterns)]])
        for run in np.flatnonzero(np.diff(edges) >= least):
            yield int(patterns[edges[run]]), documents[edges[run] : edges[run + 1]].copy()
