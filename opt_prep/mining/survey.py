"""The stage that looks at the whole collection: the text that many documents have, and the groups."""

import collections
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints, offsets_of
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import as_text
from opt_prep.corpus.index import PATTERNS, WORD_PAIRS
from opt_prep.files.values import sentence_lists
from opt_prep.mining import segments
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.search import Search, Survey
from opt_prep.mining.segments import features_of_text, in_segments, languages_of, scan_documents
from opt_prep.mining.votes import MOST_HOLDERS
from opt_prep.runs.coverage import ignored_spans
from opt_prep.runs.selecting import least_documents
from opt_prep.runs.stages import Stage
from opt_prep.runs.texts import DocumentGroup
from opt_prep.text.scanner import scanner_for

# Whether a text that many documents have is a template, or a copy that is widespread.

# A text that so much of a collection has comes with the collection, unless it leaves little else.
_EVERYWHERE, _NEARLY_ALL = 0.75, 0.7
# Elsewhere it is a copy if it is most of one holder in so many, or this much of any.
_HOLDERS_A_CARRIER, _WHOLE = 12, 0.9


def holders_shares(holders: Sequence[Ints], sizes: Sequence[Ints], totals: Floats) -> list[Floats]:
    """For each sentence and holder: how much of that document is at least half as widespread.

    So a copied article counts as a whole, but does not count for the cover sheet beside it.
    """
    lengths = np.array(list(map(len, holders)), np.int64)
    documents, spreads = np.concatenate([lengths[:0], *holders]) << 32, np.repeat(lengths, lengths)
    order = np.argsort(keys := documents + spreads)
    sums = offsets_of(np.concatenate([lengths[:0], *sizes])[order])
    starts, ends = (np.searchsorted(keys[order], documents + each) for each in ((spreads + 1) // 2, 1 << 32))
    return np.split((sums[ends] - sums[starts]) / totals[documents >> 32], np.cumsum(lengths))[:-1]


def is_copy(shares: Floats, in_library: Flags, nearly: int, library: int, others: int) -> bool:
    """Takes its holders, how many of the library nearly have it, and the sizes of library and rest."""
    theirs, ours = shares[in_library], shares[~in_library]
    is_everywhere = len(ours) >= max(_EVERYWHERE * others, least_documents(0))
    needed = 2 if is_everywhere else min(least_documents(library), max(library // 2, 3))
    return 0 < max(len(theirs), nearly) < needed or _makes_up(theirs, library) or _makes_up(ours, others)


def _makes_up(shares: Floats, documents: int) -> bool:
    if not len(shares):
        return False
    if len(shares) >= max(_EVERYWHERE * documents, least_documents(0)):
        return bool(np.median(shares) > _NEARLY_ALL)
    return bool((shares > 0.5).sum() * _HOLDERS_A_CARRIER >= len(shares) or shares.max() >= _WHOLE)


# Two sentences are of one text when they share so many of their documents.
_SAME_TEXT = 0.8
_SAMPLED_HOLDERS, _RESCANNED, _SURVEY_NEARLY_ALL = 5, 64, 0.8
# A shorter repeated text is a stock phrase.
_SHORTEST_GROUP_BYTES = 60


class Repeated(NamedTuple):
    """A sentence as one of its documents words it. Of equal documents only the first is listed."""

    text: str
    documents: Ints
    # Of each of those, as `holders_shares` gives them.
    shares: Floats


def find_common_text(search: Search) -> Stage:
    return Stage(None, functools.partial(_take_survey, search), [None])


def _take_survey(search: Search, _task: None) -> int:
    if search.survey_file.exists():
        return 1
    catalogue, first, options = search.catalogue, search.first_source, search.options
    least = options.min_docs or least_documents(catalogue.distinct())
    repeated = repeated_sentences(catalogue, min(least, MOST_HOLDERS + 1), search.settings)
    common: list[Repeated] = []
    copied: list[Repeated] = []
    for each, nearly in zip(repeated, _near_holders(repeated, search), strict=True):
        is_spared = options.keep_common or len(each.documents) < least
        is_spared = is_spared or is_copy(
            each.shares, each.documents < search.first_rival, nearly, *search.part_sizes
        )
        (copied if is_spared else common).append(each)
    leave_little = _leave_little(common, catalogue, search.settings)
    copied += itertools.compress(common, leave_little)
    common = [each for each, is_all in zip(common, leave_little, strict=True) if not is_all]
    groups = [
        DocumentGroup("duplicates", None, catalogue.names(each))
        for each in catalogue.duplicates(first if search.among else 0)
    ]
    for kind, sentences in (("common", common), ("copied", copied)):
        for text, documents, _ in _as_texts(sentences):
            if len(text.encode()) >= _SHORTEST_GROUP_BYTES and documents[-1] >= first:
                groups.append(DocumentGroup(kind, text, catalogue.names(documents)))  # type: ignore[arg-type]
    rejected = {catalogue.corpus[number].id: fault for number, fault in catalogue.faults.items()}
    documents_read = int(catalogue.current.sum()) - len(rejected)
    survey = Survey(
        documents_read,
        rejected,
        least,
        [each.text for each in common],
        groups,
        [each.text for each in copied],
    )
    search.survey_file.write([json.dumps(survey).encode()])
    return 1


def _near_holders(sentences: Sequence[Repeated], search: Search) -> list[int]:
    """For each, how many of the library have half of its pairs of words, or are half made of them."""
    if not (search.first_rival and sentences):
        return [0] * len(sentences)
    catalogue = search.catalogue
    own = [
        features_of_text(each.text, search.settings, languages_of([each.text.encode()])) for each in sentences
    ]
    wanted, holders = np.unique(np.concatenate(own)), collections.defaultdict(list)
    for segment, first in zip(search.targets[: search.library], catalogue.bounds.tolist(), strict=False):
        held = segment.numbers(WORD_PAIRS.start, WORD_PAIRS.stop)
        held = held[np.isin(segments.features_of(held), wanted)]
        documents = segments.documents_of(segments.places_of(held, first))
        for feature, document in zip(segments.features_of(held).tolist(), documents.tolist(), strict=True):
            holders[feature].append(document)
    found = []
    for features in own:
        holding = np.array([each for feature in features.tolist() for each in holders[feature]], np.int64)
        documents, shared = np.unique(holding[catalogue.is_distinct[holding]], return_counts=True)
        found.append(
            int((2 * shared >= np.minimum(catalogue.word_pairs[documents], len(features)).clip(4)).sum())
        )
    return found


def _leave_little(common: Sequence[Repeated], catalogue: Catalogue, settings: Settings) -> list[bool]:
    """Whether ignoring them all would leave little of most holders, as of copies with many small edits."""
    samples = [_by_content(sentence.documents, catalogue)[:_SAMPLED_HOLDERS] for sentence in common]
    ignoring, shares = replace(settings, ignore_text=[each.text for each in common]), {}
    for part in in_segments(((each, 1) for each in sorted(set().union(*samples))), _RESCANNED):
        texts = [as_text(catalogue.corpus.text(each)) for each in part]
        for document, text, spans in zip(part, texts, ignored_spans(texts, ignoring), strict=True):
            shares[document] = np.diff(spans).sum() / max(len("".join(text.decode().split())), 1)
    return [bool(np.median([shares[each] for each in own]) > _SURVEY_NEARLY_ALL) for own in samples]


def repeated_sentences(catalogue: Catalogue, least: int, settings: Settings) -> list[Repeated]:
    """Those in at least so many documents, unless `settings` ignore them, in the order of the texts."""
    by_first: dict[int, dict[int, tuple[Ints, Floats]]] = collections.defaultdict(dict)
    for pattern, documents, shares in _frequent_patterns(catalogue, least):
        by_first[_by_content(documents, catalogue)[0]][pattern] = documents, shares
    found: list[Repeated] = []
    for first, own in sorted(by_first.items()):
        text = catalogue.corpus.text(first)
        scanned, patterns = scan_documents([text], settings, languages_of([text])[0])
        held = [own.pop(pattern, None) for pattern in segments.features_of(patterns).tolist()]
        texts = scanned.texts(np.flatnonzero(arrays.present(held))).to_pylist()
        found += (Repeated(text, *each) for text, each in zip(texts, filter(None, held), strict=True))
    if not (found and settings.ignore_text):
        return found
    left = (
        scanner_for(settings)
        .scan(sentence_lists([[each.text.encode() for each in found]]), "text")
        .whole.kept
    )
    return [found[number] for number in left]


def _by_content(documents: Ints, catalogue: Catalogue) -> list[int]:
    """In an order that does not depend on that of the files."""
    return documents[np.argsort(catalogue.hashes[documents, 0])].tolist()


def _as_texts(sentences: Sequence[Repeated]) -> list[Repeated]:
    """Joins the sentences that follow each other and stand in nearly the same documents."""
    runs: list[list[Repeated]] = []
    for sentence in sentences:
        if runs and _overlap(runs[-1][-1].documents, sentence.documents) >= _SAME_TEXT:
            runs[-1].append(sentence)
        else:
            runs.append([sentence])
    return [
        max(run, key=lambda each: len(each.documents))._replace(text=" ".join(each.text for each in run))
        for run in runs
    ]


def _overlap(first: Ints, second: Ints) -> float:
    return len(np.intersect1d(first, second, assume_unique=True)) / max(len(first), len(second))


def _frequent_patterns(catalogue: Catalogue, least: int) -> Iterator[tuple[int, Ints, Floats]]:
    frequent, holders, sizes, totals = [], [], [], np.zeros(len(catalogue.corpus))
    for buckets in partitions(PATTERNS, int(catalogue.sentences.sum())) if catalogue.corpus else ():
        patterns, places = catalogue.gather(buckets)
        counted = catalogue.is_distinct[segments.documents_of(places)]
        patterns, places = patterns[counted], places[counted]
        totals += np.bincount(segments.documents_of(places), segments.sizes_of(places), len(totals))
        edges = np.concatenate([[0], np.flatnonzero(patterns[1:] != patterns[:-1]) + 1, [len(patterns)]])
        for run in np.flatnonzero(np.diff(edges) >= least):
            frequent.append(int(patterns[edges[run]]))
            holders.append(segments.documents_of(places[edges[run] : edges[run + 1]]))
            sizes.append(segments.sizes_of(places[edges[run] : edges[run + 1]]))
    return zip(frequent, holders, holders_shares(holders, sizes, totals), strict=True)
