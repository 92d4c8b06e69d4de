"""The two stages from postings to candidates: votes by partition, and then a shortlist by segment."""

import functools

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Hashes, Ints
from opt_prep.documents.index import WORD_PAIRS
from opt_prep.execution.stages import Stage
from opt_prep.mining import postings
from opt_prep.mining.catalogue import partitions
from opt_prep.mining.search import CANDIDATE, Search
from opt_prep.mining.segments import scan_documents
from opt_prep.mining.votes import Electorate, cast_votes, count_votes, least_score
from opt_prep.shards.layout import MINING
from opt_prep.storage.buckets import BucketFile, as_buckets

# A very short source needs only this share of its pairs of words as its score.
_LEAST_SHARE = 0.3
# Against another collection, so many equal targets are each reported.
_MOST_EQUAL_TARGETS = 8
_USUAL_SENTENCE_BYTES = 128


def vote_on_words(search: Search) -> Stage:
    """Each task takes one partition of the features through all segments."""
    text = "\n".join([*search.settings.ignore_text, *search.survey().ignored])
    scanned, _ = scan_documents([text.encode()], search.settings)
    ignored = postings.features_of(postings.word_pair_postings(scanned))
    is_done = all(file.exists() for file in search.candidate_files())
    work = functools.partial(_vote, search, _electorate(search), ignored)
    return Stage("partition", work, [] if is_done else _partitions(search))


def shortlist(search: Search) -> Stage:
    """Each task takes one segment of sources through all partitions."""
    return Stage("source", functools.partial(_shortlist, search), range(len(search.sources)))


def _vote(search: Search, electorate: Electorate, ignored: Hashes, buckets: range) -> int:
    if not (file := _votes_file(search, buckets)).exists():
        file.write(as_buckets(*cast_votes(*search.catalogue.gather(buckets), ignored, electorate)))
    return 1


def _shortlist(search: Search, segment: int) -> int:
    catalogue, file = search.catalogue, search.candidate_files()[segment]
    first, end = catalogue.bounds[len(search.targets) + segment :][:2]
    if not file.exists():
        votes = np.concatenate([_votes_file(search, each).numbers(segment) for each in _partitions(search)])
        usual = search.least or least_score(int(catalogue.current.sum()))
        sources, targets, scores = count_votes(
            votes, np.minimum(usual, _LEAST_SHARE * catalogue.word_pairs[first:end])
        )
        copies = first + np.flatnonzero((catalogue.earlier_copies[first:end] > 0) & search.among)
        file.store_pairs(
            *_best(
                search,
                np.concatenate([first + sources, copies]),
                np.concatenate([targets, catalogue.originals[copies]]),
                np.concatenate([scores, catalogue.word_pairs[copies]]),
            )
        )
    return int(end - first)


def _best(search: Search, sources: Ints, targets: Ints, scores: Floats) -> tuple[np.ndarray, list[int]]:
    """Each source's best candidates, and the sources that had more."""
    catalogue = search.catalogue
    order = np.flatnonzero(catalogue.identities[sources] != catalogue.identities[targets])
    order = order[np.lexsort((targets[order], -scores[order], sources[order]))]
    places = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    best = order[places < search.options.top]
    pairs = np.zeros(len(best), CANDIDATE)
    pairs["source"], pairs["target"], pairs["score"] = sources[best], targets[best], scores[best]
    sentences = catalogue.sentences[sources[best]] + catalogue.sentences[targets[best]]
    pairs["size"] = sentences * _USUAL_SENTENCE_BYTES
    return pairs, sources[order[places == search.options.top]].tolist()


def _electorate(search: Search) -> Electorate:
    catalogue, first = search.catalogue, search.first_source
    present = catalogue.earlier_copies < (1 if search.among else _MOST_EQUAL_TARGETS)
    present[first:] |= not search.among
    segments = arrays.owners(catalogue.bounds)
    numbers = np.arange(len(segments)) - catalogue.bounds[segments]
    return Electorate(
        first, search.among, present & catalogue.current, segments - len(search.targets), numbers
    )


def _partitions(search: Search) -> list[range]:
    return partitions(WORD_PAIRS, int(search.catalogue.word_pairs.sum()))


def _votes_file(search: Search, buckets: range) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.votes")
