"""The two stages from postings to candidates: votes by partition, and then a shortlist by segment."""

import functools
from collections.abc import Iterator

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Hashes, Ints
from opt_prep.execution.stages import NOTHING, Stage
from opt_prep.mining.background import count_holders
from opt_prep.mining.neighbours import NEIGHBOUR
from opt_prep.mining.search import CANDIDATE, Search
from opt_prep.mining.segments import features_of_text
from opt_prep.mining.votes import Electorate, cast_votes, count_votes, least_score
from opt_prep.mining.windows import neighbours_file
from opt_prep.shards.layout import MINING
from opt_prep.storage.buckets import BucketFile, as_buckets

# A very short document needs only this share of its pairs of words as its score.
_LEAST_SHARE = 0.3
# Without --top: how many candidates a source keeps, and the score from which it keeps any number.
_USUAL_TOP, _SURE_SCORE = 50, 8.0
_USUAL_SENTENCE_BYTES = 128

# Sources, targets and scores.
Proposals = tuple[Ints, Ints, Floats]


def vote_on_words(search: Search) -> Stage:
    """Each task takes one partition of the features through all segments."""
    if all(file.exists() for file in search.candidate_files()):
        return NOTHING
    survey = search.survey()
    ignored, copied = (
        features_of_text("\n".join(sentences), search.settings, search.catalogue.languages)
        for sentences in ([*search.settings.ignore_text, *survey.ignored], survey.widespread)
    )
    work = functools.partial(_vote, search, list(_electorates(search)), ignored, copied)
    return Stage("partition", work, search.word_partitions())


def shortlist(search: Search) -> Stage:
    """Each task takes one segment of sources through all partitions."""
    missing = [number for number, file in enumerate(search.candidate_files()) if not file.exists()]
    if not missing:
        return NOTHING
    catalogue = search.catalogue
    usual = search.least or least_score(int(catalogue.current.sum()))
    least = np.minimum(usual, _LEAST_SHARE * catalogue.word_pairs)
    work = functools.partial(_shortlist, search, least, _equal_pairs(search))
    return Stage("source", work, range(len(search.sources)))


def _vote(
    search: Search, electorates: list[Electorate], ignored: Hashes, copied: Hashes, buckets: range
) -> int:
    file = _votes_file(search, buckets)
    if not file.exists():
        features, places = search.catalogue.gather(buckets)
        count_holders(search, buckets, features, places, copied)
        cast = (
            as_buckets(*cast_votes(features.copy(), places.copy(), ignored, copied, electorate))
            for electorate in electorates
        )
        file.write([bucket for own in zip(*cast, strict=True) for bucket in own])
    return 1


def _shortlist(search: Search, least: Floats, equal: tuple[Ints, Ints], segment: int) -> int:
    catalogue, file = search.catalogue, search.candidate_files()[segment]
    first, end = catalogue.bounds[len(search.targets) + segment :][:2]
    if not file.exists():
        rounds = bool(search.first_rival) + search.among
        votes = [
            _votes_file(search, each).numbers(rounds * segment, rounds * (segment + 1))
            for each in search.word_partitions()
        ]
        copies, originals = (each[(equal[0] >= first) & (equal[0] < end)] for each in equal)
        proposals = [
            (copies, originals, np.maximum(catalogue.word_pairs[copies], _SURE_SCORE)),
            count_votes(np.concatenate(votes), least, int(first)),
        ]
        near = np.empty(0, NEIGHBOUR)
        if search.settings.meaning != "off":
            near = np.frombuffer(neighbours_file(search).read(segment), NEIGHBOUR)
        # Below every score of words, which they must not push out.
        proposals.append((near["source"], near["target"], near["score"] - 1.001))
        pairs, cut_short = _best(search, *map(np.concatenate, zip(*proposals, strict=True)))
        pair_keys, near_keys = (listed["source"] << 32 | listed["target"] for listed in (pairs, near))
        _, of_pairs, of_near = np.intersect1d(pair_keys, near_keys, assume_unique=True, return_indices=True)
        pairs["margin"][of_pairs] = near["margin"][of_near]
        file.store_pairs(pairs, cut_short)
    return int(end - first)


def _best(search: Search, sources: Ints, targets: Ints, scores: Floats) -> tuple[np.ndarray, list[int]]:
    """Each source's best candidates, each once, and the sources that had more."""
    catalogue, top = search.catalogue, search.options.top
    order = np.unique(sources << 32 | targets, return_index=True)[1]
    order = order[catalogue.identities[sources[order]] != catalogue.identities[targets[order]]]
    order = order[np.lexsort((-scores[order], sources[order]))]
    sources, targets, scores = sources[order], targets[order], scores[order]
    kept = np.arange(len(order)) - np.searchsorted(sources, sources) < (top or _USUAL_TOP)
    if not top:
        shorter = np.minimum(catalogue.word_pairs[sources], catalogue.word_pairs[targets])
        kept |= scores >= np.minimum(_SURE_SCORE, _LEAST_SHARE * shorter)
        kept |= scores < 0
    pairs = np.zeros(len(order), CANDIDATE)
    pairs["source"], pairs["target"], pairs["score"] = sources, targets, scores + (scores < 0)
    pairs["size"] = (catalogue.sentences[sources] + catalogue.sentences[targets]) * _USUAL_SENTENCE_BYTES
    return pairs[kept], np.unique(sources[~kept]).tolist()


def _equal_pairs(search: Search) -> tuple[Ints, Ints]:
    """Each source with the first equal document of the library, and with the first of its rivals."""
    catalogue, numbers = search.catalogue, np.arange(len(search.catalogue.ids))
    firsts = [np.where(catalogue.originals < search.first_rival, catalogue.originals, numbers)]
    if search.among:
        firsts.append(catalogue.first_equals)
    sources, targets = np.tile(numbers, len(firsts)), np.concatenate(firsts)
    chosen = (sources >= search.first_source) & (sources != targets)
    return sources[chosen], targets[chosen]


def _electorates(search: Search) -> Iterator[Electorate]:
    """The sources vote for the library, and then for their rivals, of which equal ones count once."""
    catalogue, first = search.catalogue, search.first_source
    segments = arrays.owners(catalogue.bounds)
    numbers = np.arange(len(segments))
    places = segments - len(search.targets), numbers - catalogue.bounds[segments]
    is_rival = numbers >= search.first_rival
    if search.first_rival:
        yield Electorate(first, False, catalogue.current & (~is_rival | (numbers >= first)), *places)
    if search.among:
        yield Electorate(first, True, catalogue.is_distinct & is_rival, *places)


def _votes_file(search: Search, buckets: range) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.votes")
