"""The stage that finds the sentences that many documents have, and judges what each of them is.

Such a sentence is either *common*, as those of a template or a licence are, or *copied* by many. Common text
is ignored from then on, while copied text still makes matches. A sentence's *holders* are its documents.
"""

import collections
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Hashes, Ints, offsets_of
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import as_text
from opt_prep.corpus.index import PATTERNS, WORD_PAIRS
from opt_prep.files.values import sentence_lists
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.search import Search, Survey, pair_keys
from opt_prep.mining.segments import (
    documents_of,
    features_of,
    features_of_text,
    languages_of,
    places_of,
    scan_documents,
    sizes_of,
)
from opt_prep.mining.votes import MOST_HOLDERS
from opt_prep.runs.coverage import ignored_spans
from opt_prep.runs.documents import DocumentGroup
from opt_prep.runs.selecting import least_documents
from opt_prep.runs.stages import Stage
from opt_prep.text.scanner import scanner_for

# A text that this share of a collection has comes with it, unless the text is nearly all of its holders.
_EVERYWHERE = 0.75
_NEARLY_ALL = 0.7
# Elsewhere it is a copy if it is most of one holder in so many, or this much of any.
_ONE_HOLDER_IN = 12
_WHOLE = 0.9
# Common text is copied after all if ignoring it takes this much of most holders, of so many that are sampled.
_MOST_IGNORED = 0.8
_SAMPLED_HOLDERS = 5
_SCANNED_AT_ONCE = 64
# To hold a sentence nearly, a document shares at least so many pairs of words with it.
_FEWEST_SHARED_WORD_PAIRS = 2
# Two sentences are of one text when they share so many of their documents.
_SAME_TEXT = 0.8
# A shorter repeated text is a stock phrase.
_SHORTEST_GROUP_BYTES = 60


class Repeated(NamedTuple):
    """A sentence as one of its documents words it. Of equal documents only the first is listed."""

    text: str
    documents: Ints
    # Of each of those, as `holders_shares` gives them.
    shares: Floats


def find_common_text(search: Search) -> Stage:
    return Stage(None, _take_survey, [search])


def repeated_sentences(catalogue: Catalogue, least: int, settings: Settings) -> list[Repeated]:
    """Returns those in at least so many documents, unless `settings` ignore them, in the order of the texts.

    The segments know a sentence only by its pattern, a hash. So one holder is scanned again for its wording.
    """
    patterns_by_holder: dict[int, dict[int, tuple[Ints, Floats]]] = collections.defaultdict(dict)
    for pattern, documents, shares in _frequent_patterns(catalogue, least):
        holder = _by_content(documents, catalogue)[0]
        patterns_by_holder[holder][pattern] = (documents, shares)

    repeated: list[Repeated] = []
    for holder, sought in sorted(patterns_by_holder.items()):
        text = catalogue.corpus.text(holder)
        scanned, patterns = scan_documents([text], settings, languages_of([text])[0])
        positions = []
        holdings = []
        for position, pattern in enumerate(features_of(patterns).tolist()):
            if pattern in sought:
                positions.append(position)
                holdings.append(sought.pop(pattern))
        wordings = scanned.texts(np.array(positions, np.int64)).to_pylist()
        for wording, (documents, shares) in zip(wordings, holdings, strict=True):
            repeated.append(Repeated(wording, documents, shares))

    if not (repeated and settings.ignore_text):
        return repeated
    as_one_document = sentence_lists([[sentence.text.encode() for sentence in repeated]])
    not_ignored = scanner_for(settings).scan(as_one_document, "text").whole.kept
    return [repeated[number] for number in not_ignored]


def holders_shares(holders: Sequence[Ints], sizes: Sequence[Ints], totals: Floats) -> list[Floats]:
    """Returns, for each sentence and holder, how much of that document is at least half as widespread.

    So a copied article counts as a whole, but does not count for the cover sheet beside it. For each
    sentence, `holders` has its documents and `sizes` its size in each. `totals` has every document's size.
    """
    holder_counts = np.array(list(map(len, holders)), np.int64)
    nothing = np.empty(0, np.int64)
    # One entry for each sentence in each of its holders.
    documents = np.concatenate([nothing, *holders])
    spreads = np.repeat(holder_counts, holder_counts)
    keys = pair_keys(documents, spreads)
    order = np.argsort(keys)
    keys = keys[order]
    sums = offsets_of(np.concatenate([nothing, *sizes])[order])
    starts = np.searchsorted(keys, pair_keys(documents, (spreads + 1) // 2))
    ends = np.searchsorted(keys, pair_keys(documents + 1, np.zeros_like(spreads)))
    shares = (sums[ends] - sums[starts]) / totals[documents]
    return np.split(shares, np.cumsum(holder_counts))[:-1]


def _take_survey(search: Search) -> int:
    if search.survey_file.exists():
        return 1
    catalogue = search.catalogue
    least = search.options.min_docs or least_documents(catalogue.distinct())
    # A text with more holders than can vote must be known, even if it is too rare to be common.
    repeated = repeated_sentences(catalogue, min(least, MOST_HOLDERS + 1), search.settings)
    common, copied = _common_and_copied(repeated, least, search)
    rejected = {catalogue.corpus[number].id: fault for number, fault in catalogue.faults.items()}
    survey = Survey(
        documents=int(catalogue.current.sum()) - len(rejected),
        rejected=rejected,
        min_docs=least,
        ignored=[sentence.text for sentence in common],
        groups=_groups(common, copied, search),
        widespread=[sentence.text for sentence in copied],
    )
    search.survey_file.write([json.dumps(survey).encode()])
    return 1


def _common_and_copied(
    repeated: Sequence[Repeated], least: int, search: Search
) -> tuple[list[Repeated], list[Repeated]]:
    """Divides the sentences. A common one needs at least so many holders."""
    perhaps_common = []
    copied = []
    for sentence, near_holders in zip(repeated, _near_holders_in_library(repeated, search), strict=True):
        may_be_common = not search.options.keep_common and len(sentence.documents) >= least
        if may_be_common and not _is_copy(sentence, near_holders, search):
            perhaps_common.append(sentence)
        else:
            copied.append(sentence)
    common = []
    leave_little = _leave_little(perhaps_common, search.catalogue, search.settings)
    for sentence, leaves_little in zip(perhaps_common, leave_little, strict=True):
        if leaves_little:
            copied.append(sentence)
        else:
            common.append(sentence)
    return common, copied


def _is_copy(sentence: Repeated, near_holders: int, search: Search) -> bool:
    """Whether it comes from a few documents of the library, or from a text that makes up its holders."""
    is_in_library = sentence.documents < search.first_peer
    library_shares = sentence.shares[is_in_library]
    peer_shares = sentence.shares[~is_in_library]
    library_size = search.distinct_in_library
    # From so many holders in the library on, it is a template there too.
    if _is_everywhere(len(peer_shares), search.distinct_peers):
        template_holders = 2
    else:
        template_holders = min(least_documents(library_size), max(library_size // 2, 3))
    has_an_original = 0 < max(len(library_shares), near_holders) < template_holders
    return (
        has_an_original
        or _makes_up_holders(library_shares, library_size)
        or _makes_up_holders(peer_shares, search.distinct_peers)
    )


def _is_everywhere(holders: int, documents: int) -> bool:
    return holders >= max(_EVERYWHERE * documents, least_documents(0))


def _makes_up_holders(shares: Floats, documents: int) -> bool:
    """Takes the shares of its holders among so many documents."""
    if not len(shares):
        return False
    if _is_everywhere(len(shares), documents):
        return bool(np.median(shares) > _NEARLY_ALL)
    mostly_made_of_it = (shares > 0.5).sum()
    return bool(mostly_made_of_it * _ONE_HOLDER_IN >= len(shares) or shares.max() >= _WHOLE)


def _near_holders_in_library(sentences: Sequence[Repeated], search: Search) -> list[int]:
    """Counts, for each, the library's documents that have half of its pairs of words, or are half those."""
    if not (search.first_peer and sentences):
        return [0] * len(sentences)
    catalogue = search.catalogue
    features_by_sentence = [
        features_of_text(sentence.text, search.settings, languages_of([sentence.text.encode()]))
        for sentence in sentences
    ]
    holders = _holders_in_library(np.unique(np.concatenate(features_by_sentence)), search)
    counts = []
    for features in features_by_sentence:
        holding = np.array([holder for feature in features.tolist() for holder in holders[feature]], np.int64)
        documents, shared = np.unique(holding[catalogue.is_distinct[holding]], return_counts=True)
        shorter = np.minimum(catalogue.word_pairs[documents], len(features))
        is_near = (2 * shared >= shorter) & (shared >= _FEWEST_SHARED_WORD_PAIRS)
        counts.append(int(is_near.sum()))
    return counts


def _holders_in_library(features: Hashes, search: Search) -> dict[int, list[int]]:
    """Returns the library's documents that have each of these pairs of words."""
    holders = collections.defaultdict(list)
    for segment, first, _ in itertools.islice(search.catalogue.spans(), search.library):
        postings = segment.numbers(WORD_PAIRS.start, WORD_PAIRS.stop)
        postings = postings[np.isin(features_of(postings), features)]
        documents = documents_of(places_of(postings, first))
        for feature, document in zip(features_of(postings).tolist(), documents.tolist(), strict=True):
            holders[feature].append(document)
    return holders


def _leave_little(sentences: Sequence[Repeated], catalogue: Catalogue, settings: Settings) -> list[bool]:
    """Says, for each, whether ignoring them all would leave little of most of its holders.

    That is so for copies with many small edits, since ignored text also takes its slight variants along.
    """
    samples = [_by_content(sentence.documents, catalogue)[:_SAMPLED_HOLDERS] for sentence in sentences]
    ignoring_all = replace(settings, ignore_text=[sentence.text for sentence in sentences])
    sampled = sorted(set().union(*samples))
    ignored_share = {}
    for first in range(0, len(sampled), _SCANNED_AT_ONCE):
        documents = sampled[first : first + _SCANNED_AT_ONCE]
        texts = [as_text(catalogue.corpus.text(document)) for document in documents]
        for document, text, spans in zip(documents, texts, ignored_spans(texts, ignoring_all), strict=True):
            visible_characters = len("".join(text.decode().split()))
            ignored_share[document] = np.diff(spans).sum() / max(visible_characters, 1)
    medians = [np.median([ignored_share[document] for document in sample]) for sample in samples]
    return [bool(median > _MOST_IGNORED) for median in medians]


def _groups(common: Sequence[Repeated], copied: Sequence[Repeated], search: Search) -> list[DocumentGroup]:
    """Returns the groups of equal documents, and those that hold one text and include a source."""
    catalogue = search.catalogue
    equal_documents = catalogue.duplicates(search.first_source if search.among else 0)
    groups = [DocumentGroup("duplicates", None, catalogue.names(group)) for group in equal_documents]

    def worth_listing(sentences: Sequence[Repeated]) -> Iterator[tuple[str, list[str]]]:
        for text, documents, _ in _as_texts(sentences):
            if len(text.encode()) >= _SHORTEST_GROUP_BYTES and documents[-1] >= search.first_source:
                yield text, catalogue.names(documents)

    groups += [DocumentGroup("common", text, names) for text, names in worth_listing(common)]
    groups += [DocumentGroup("copied", text, names) for text, names in worth_listing(copied)]
    return groups


def _as_texts(sentences: Sequence[Repeated]) -> Iterator[Repeated]:
    """Joins the sentences that follow each other and stand in nearly the same documents."""
    runs: list[list[Repeated]] = []
    for sentence in sentences:
        if runs and _overlap(runs[-1][-1].documents, sentence.documents) >= _SAME_TEXT:
            runs[-1].append(sentence)
        else:
            runs.append([sentence])
    for run in runs:
        most_widespread = max(run, key=lambda sentence: len(sentence.documents))
        yield most_widespread._replace(text=" ".join(sentence.text for sentence in run))


def _overlap(first: Ints, second: Ints) -> float:
    return len(np.intersect1d(first, second, assume_unique=True)) / max(len(first), len(second))


def _by_content(documents: Ints, catalogue: Catalogue) -> list[int]:
    """Puts documents in an order that does not depend on that of the files."""
    return documents[np.argsort(catalogue.hashes[documents, 0])].tolist()


def _frequent_patterns(catalogue: Catalogue, least: int) -> list[tuple[int, Ints, Floats]]:
    """Returns each pattern that at least so many documents have, with its holders and their shares."""
    if not len(catalogue.corpus):
        return []
    frequent = []
    holders = []
    sizes = []
    totals = np.zeros(len(catalogue.corpus))
    for buckets in partitions(PATTERNS, int(catalogue.sentences.sum())):
        patterns, places = catalogue.gather(buckets)
        is_counted = catalogue.is_distinct[documents_of(places)]
        patterns = patterns[is_counted]
        places = places[is_counted]
        totals += np.bincount(documents_of(places), sizes_of(places), len(totals))
        edges = np.concatenate([[0], np.flatnonzero(patterns[1:] != patterns[:-1]) + 1, [len(patterns)]])
        for run in np.flatnonzero(np.diff(edges) >= least):
            of_pattern = places[edges[run] : edges[run + 1]]
            frequent.append(int(patterns[edges[run]]))
            holders.append(documents_of(of_pattern))
            sizes.append(sizes_of(of_pattern))
    return list(zip(frequent, holders, holders_shares(holders, sizes, totals), strict=True))
