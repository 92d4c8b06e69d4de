"""From postings to candidate pairs, and the candidates as an input of `select`.

Two documents that share a pair of words get a vote. `vote_on_words` casts the votes, one partition of the
postings at a time. `shortlist` adds them up, one segment of sources at a time, and keeps the best targets of
each source. `CandidateInput` then hands those pairs to `select`, with what the collection says about chance.
"""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.batch import Background, LoadedPairs
from opt_prep.base.cache import digest
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import Recent
from opt_prep.base.schema import SIDES
from opt_prep.corpus.document import Text, as_text
from opt_prep.corpus.pair_input import PairInput, pairs_of_texts
from opt_prep.files import locations
from opt_prep.files.folder import BucketFile, as_buckets
from opt_prep.files.table import Chunk, Position
from opt_prep.mining.neighbours import neighbours_file
from opt_prep.mining.search import CANDIDATE, MiningPlan, Search, pair_keys
from opt_prep.mining.segments import (
    PLACE_BITS,
    documents_of,
    features_of_sums,
    features_of_text,
)
from opt_prep.mining.votes import Electorate, cast_votes, count_votes, least_score
from opt_prep.mining.windows import NEIGHBOUR
from opt_prep.runs.description import MINING
from opt_prep.runs.stages import NOTHING, Stage

# A very short document needs only this share of its pairs of words as its score.
LEAST_SHARE = 0.3
# Without --top: how many candidates a source keeps, and the score from which it keeps any number.
_USUAL_TOP = 50
SURE_SCORE = 8.0
# Taken from a cosine, this puts it below every score of words, which it must not push out.
MEANING_PENALTY = 1.001
_USUAL_SENTENCE_BYTES = 128
_CACHED_TEXT_BYTES = 32 << 20
# A pair of words that no count is stored for has so many holders: the two documents in question.
FEWEST_HOLDERS = 2
# A count of holders is stored in the bits below its feature.
_COUNT_BITS = np.uint64(PLACE_BITS)
_MOST_HOLDERS = (1 << PLACE_BITS) - 1


class _Proposed(NamedTuple):
    sources: Ints
    targets: Ints
    scores: Floats

    def take(self, chosen: Ints | Flags) -> "_Proposed":
        return _Proposed(self.sources[chosen], self.targets[chosen], self.scores[chosen])


def vote_on_words(search: Search) -> Stage:
    """The stage that casts the votes. Each task takes one partition of the features, from all segments."""
    if all(file.exists() for file in search.candidate_files()):
        return NOTHING
    ignored, copied = unusual_features(search)
    work = functools.partial(_vote, search, electorates_of(search), ignored, copied)
    return Stage("partition", work, search.word_partitions())


def shortlist(search: Search) -> Stage:
    """The stage that adds the votes up to candidates. Each task takes one segment of sources."""
    if all(file.exists() for file in search.candidate_files()):
        return NOTHING
    catalogue = search.catalogue
    usual_least = search.least or least_score(int(catalogue.current.sum()))
    least_by_document = np.minimum(usual_least, LEAST_SHARE * catalogue.word_pairs)
    work = functools.partial(_shortlist, search, least_by_document, _equal_pairs(search))
    return Stage("source", work, range(len(search.sources)))


class CandidateInput(PairInput):
    """The candidates of all segments as one input, in which each is a record."""

    def __init__(self, plan: MiningPlan, reading: ReadOptions) -> None:
        super().__init__("the candidates", "mined", reading.split, reading)
        self.search = plan.search
        self._fingerprint = digest([plan.record])
        self._tables = []
        for collection in plan.collections:
            self._tables += [locations.anchored(table) for table in collection.table_files()]
        self._holders = _HolderCounts(self.search)
        self._texts = Recent[Text](_CACHED_TEXT_BYTES)
        self._files = self.search.candidate_files()
        self._bounds = arrays.offsets_of([file.counts().pairs for file in self._files]).tolist()

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        for file, first, end in zip(self._files, self._bounds, self._bounds[1:], strict=False):
            first_wanted = max(first, start.record)
            if first_wanted < end:
                pairs = file.pairs()[first_wanted - first :]
                yield Chunk.numbered(first_wanted, pairs["size"].copy(), pairs)

    def load(self, chunk: Chunk) -> LoadedPairs:
        pairs = chunk.content[chunk.part]
        ids = [arrays.strings(self.search.catalogue.names(pairs[side])) for side in SIDES]
        texts = [list(map(self._text, pairs[side].tolist())) for side in SIDES]
        batches, rejects = pairs_of_texts(ids, texts, chunk.records, self.split or "train")
        background = _CollectionBackground(self.search, self._holders, chunk.first, pairs)
        return LoadedPairs([replace(batch, background=background) for batch in batches], rejects)

    def fingerprint(self) -> str:
        return self._fingerprint

    def size(self) -> int:
        return self._bounds[-1]

    def tables(self) -> list[str]:
        return self._tables

    def document_folders(self) -> list[str]:
        return [os.getcwd()]

    def place(self, record: int) -> str:
        file = int(np.searchsorted(self._bounds, record, "right")) - 1
        pair = self._files[file].pairs()[record - self._bounds[file]]
        return " against ".join(self.search.catalogue.corpus[pair[side]].id for side in SIDES)

    def _text(self, document: int) -> Text:
        text = self._texts.get(document)
        if text is None:
            text = self.search.catalogue.corpus.text(document)
            self._texts.put(document, text, len(as_text(text)))
        return text


class _HolderCounts:
    """How many documents have each pair of stems. It reads what `_count_holders` stored, when first asked."""

    def __init__(self, search: Search) -> None:
        self._search = search

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the counts for itself."""
        return {name: value for name, value in vars(self).items() if name != "_entries"}

    def of(self, word_pairs: Hashes) -> Ints:
        features = features_of_sums(word_pairs)
        entries = self._entries[np.searchsorted(self._entries, features << _COUNT_BITS)]
        counts = (entries & np.uint64(_MOST_HOLDERS)).astype(np.int64)
        return np.where(entries >> _COUNT_BITS == features, counts, FEWEST_HOLDERS)

    @functools.cached_property
    def _entries(self) -> Hashes:
        """They ascend. The last is above every feature, so that a search always finds one."""
        files = (_holders_file(self._search, buckets) for buckets in self._search.word_partitions())
        return np.concatenate([*(file.numbers(0) for file in files), np.array([2**64 - 1], np.uint64)])


class _CollectionBackground(Background):
    """What the collection says about chance, for consecutive candidates from the record `first` on."""

    def __init__(self, search: Search, counts: _HolderCounts, first: int, pairs: NDArray[Any]) -> None:
        self.least_words = search.options.min_words or 0
        self._counts = counts
        self._first = first
        self._are_peers = pairs["target"] >= search.first_peer
        self._margins = pairs["margin"].astype(np.float64)
        self._library = search.distinct_in_library
        self._peers = search.distinct_peers

    def holders(self, word_pairs: Hashes) -> Ints:
        return self._counts.of(word_pairs)

    def searched(self, records: Ints) -> Ints:
        """A document's chance of a false match with an original does not depend on its classmates."""
        return np.where(self.are_peers(records), self._peers, self._library).clip(2)

    def are_peers(self, records: Ints) -> Flags:
        return self._are_peers[records - self._first]

    def margins(self, records: Ints) -> Floats:
        return self._margins[records - self._first]


def electorates_of(search: Search) -> list[Electorate]:
    """The sources vote for the library, and then for their peers, of which equal ones count once."""
    catalogue = search.catalogue
    segments = arrays.owners(catalogue.bounds)
    documents = np.arange(len(segments))
    segment_among_sources = segments - len(search.targets)
    number_in_segment = documents - catalogue.bounds[segments]
    is_peer = documents >= search.first_peer
    is_source = documents >= search.first_source

    def electorate(among: bool, takes_part: Flags) -> Electorate:
        return Electorate(search.first_source, among, takes_part, segment_among_sources, number_in_segment)

    electorates = []
    if search.first_peer:
        electorates.append(electorate(False, catalogue.current & (is_source | ~is_peer)))
    if search.among:
        electorates.append(electorate(True, catalogue.is_distinct & is_peer))
    return electorates


def _vote(
    search: Search, electorates: list[Electorate], ignored: Hashes, copied: Hashes, buckets: range
) -> int:
    """Stores one partition's votes: for each segment of sources, one bucket for each electorate."""
    file = _votes_file(search, buckets)
    if file.exists():
        return 1
    features, places = search.catalogue.gather(buckets)
    _count_holders(search, buckets, features, places, copied)
    by_electorate = [
        as_buckets(*cast_votes(features.copy(), places.copy(), ignored, copied, electorate))
        for electorate in electorates
    ]
    file.write([bucket for of_segment in zip(*by_electorate, strict=True) for bucket in of_segment])
    return 1


def _count_holders(search: Search, buckets: range, features: Hashes, places: Ints, copied: Hashes) -> None:
    """Stores how many documents have each feature of one partition, whose postings are sorted.

    The features of a text that many have `copied` are left out, since their number is no sign of chance.
    """
    file = _holders_file(search, buckets)
    if file.exists():
        return
    features = features[search.catalogue.is_distinct[documents_of(places)]]
    firsts = np.flatnonzero(np.diff(features, prepend=~features[:1]))
    counts = np.diff(firsts, append=len(features))
    is_frequent = counts > FEWEST_HOLDERS
    features = features[firsts][is_frequent]
    counts = np.minimum(counts[is_frequent], _MOST_HOLDERS).astype(np.uint64)
    entries = (features << _COUNT_BITS | counts)[~np.isin(features, copied)]
    file.write([entries.astype("<u8").tobytes()])


def _equal_pairs(search: Search) -> _Proposed:
    """Pairs each source with the first equal document of the library, and with the first equal peer."""
    catalogue = search.catalogue
    documents = np.arange(len(catalogue.corpus))
    first_equals = [np.where(catalogue.originals < search.first_peer, catalogue.originals, documents)]
    if search.among:
        first_equals.append(catalogue.first_equals)
    sources = np.tile(documents, len(first_equals))
    targets = np.concatenate(first_equals)
    pairs = _Proposed(sources, targets, np.maximum(catalogue.word_pairs[sources], SURE_SCORE))
    return pairs.take((sources >= search.first_source) & (sources != targets))


def _shortlist(search: Search, least_by_document: Floats, equal_pairs: _Proposed, segment: int) -> int:
    """Stores the candidates of one segment of sources, and returns how many sources it has."""
    first = int(search.catalogue.bounds[len(search.targets) + segment])
    end = int(search.catalogue.bounds[len(search.targets) + segment + 1])
    file = search.candidate_files()[segment]
    if file.exists():
        return end - first

    electorates = bool(search.first_peer) + search.among
    votes = [
        _votes_file(search, buckets).numbers(electorates * segment, electorates * (segment + 1))
        for buckets in search.word_partitions()
    ]
    neighbours = np.empty(0, NEIGHBOUR)
    if search.settings.meaning != "off":
        neighbours = np.frombuffer(neighbours_file(search).read(segment), NEIGHBOUR)
    proposals = [
        equal_pairs.take((equal_pairs.sources >= first) & (equal_pairs.sources < end)),
        _Proposed(*count_votes(np.concatenate(votes), least_by_document, first)),
        _Proposed(neighbours["source"], neighbours["target"], neighbours["score"] - MEANING_PENALTY),
    ]
    candidates, cut_short = _best(search, _Proposed._make(map(np.concatenate, zip(*proposals, strict=True))))

    _, in_candidates, in_neighbours = np.intersect1d(
        pair_keys(candidates["source"], candidates["target"]),
        pair_keys(neighbours["source"], neighbours["target"]),
        assume_unique=True,
        return_indices=True,
    )
    candidates["margin"][in_candidates] = neighbours["margin"][in_neighbours]
    file.store_pairs(candidates, cut_short)
    return end - first


def _best(search: Search, proposed: _Proposed) -> tuple[np.ndarray, list[int]]:
    """Returns each source's best pairs as `CANDIDATE`s, and the sources that had more.

    A pair that is proposed twice keeps its first score.
    """
    catalogue = search.catalogue
    _, firsts = np.unique(pair_keys(proposed.sources, proposed.targets), return_index=True)
    pairs = proposed.take(firsts)
    # Two texts from one file or row are never paired.
    pairs = pairs.take(catalogue.identities[pairs.sources] != catalogue.identities[pairs.targets])
    sources, targets, scores = pairs.take(np.lexsort((-pairs.scores, pairs.sources)))

    is_by_meaning = scores < 0
    shorter = np.minimum(catalogue.word_pairs[sources], catalogue.word_pairs[targets])
    is_kept = are_kept(sources, scores, shorter, search.options.top)

    candidates = np.zeros(len(sources), CANDIDATE)
    candidates["source"] = sources
    candidates["target"] = targets
    candidates["score"] = scores + is_by_meaning
    candidates["size"] = (catalogue.sentences[sources] + catalogue.sentences[targets]) * _USUAL_SENTENCE_BYTES
    return candidates[is_kept], np.unique(sources[~is_kept]).tolist()


def are_kept(sources: Ints, scores: Floats, shorter: Ints, top: int | None) -> Flags:
    """Takes pairs by source and falling score. `shorter` counts the pairs of words of the shorter side."""
    place_in_list = np.arange(len(sources)) - np.searchsorted(sources, sources)
    if top:
        return place_in_list < top
    is_sure = scores >= np.minimum(SURE_SCORE, LEAST_SHARE * shorter)
    is_by_meaning = scores < 0
    return (place_in_list < _USUAL_TOP) | is_sure | is_by_meaning


def unusual_features(search: Search) -> tuple[Hashes, Hashes]:
    """Returns the features of the text that is ignored, and those of the text that many have copied."""
    survey = search.survey()
    languages = search.catalogue.languages
    ignored_text = "\n".join([*search.settings.ignore_text, *survey.ignored])
    ignored = features_of_text(ignored_text, search.settings, languages)
    copied = features_of_text("\n".join(survey.widespread), search.settings, languages)
    return ignored, copied


def _votes_file(search: Search, buckets: range) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.votes")


def _holders_file(search: Search, buckets: range) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.holders")
