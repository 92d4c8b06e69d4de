"""The two stages from postings to candidates: votes by partition, and then a shortlist by segment."""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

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
from opt_prep.files.table import Chunk, Pace, Position
from opt_prep.mining import segments as postings
from opt_prep.mining.neighbours import NEIGHBOUR, neighbours_file
from opt_prep.mining.search import CANDIDATE, MiningPlan, Search
from opt_prep.mining.segments import features_of_text
from opt_prep.mining.votes import Electorate, cast_votes, count_votes, least_score
from opt_prep.runs.description import MINING
from opt_prep.runs.stages import NOTHING, Stage

# What the collection says about chance: how many documents have each pair of stems.

# A count is stored in the bits below its feature.
_COUNT_BITS = np.uint64(postings.PLACE_BITS)
_MOST_HOLDERS = (1 << postings.PLACE_BITS) - 1


class HolderCounts:
    """It reads what `count_holders` has stored, once it is needed."""

    def __init__(self, search: Search) -> None:
        self._search = search

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the counts for itself."""
        return {name: value for name, value in vars(self).items() if name != "_counted"}

    def of(self, word_pairs: Hashes) -> Ints:
        features = postings.features_of_sums(word_pairs)
        entries = self._counted[np.searchsorted(self._counted, features << _COUNT_BITS)]
        counts = (entries & np.uint64(_MOST_HOLDERS)).astype(np.int64)
        return np.where(entries >> _COUNT_BITS == features, counts, 2)

    @functools.cached_property
    def _counted(self) -> Hashes:
        """Ascending. The last entry is above every feature, so that a search always finds one."""
        files = (_holders_file(self._search, buckets) for buckets in self._search.word_partitions())
        return np.concatenate([*(file.numbers(0) for file in files), np.array([2**64 - 1], np.uint64)])


class CollectionBackground(Background):
    """For some consecutive candidates, of which the first has this record."""

    def __init__(self, search: Search, counts: HolderCounts, first: int, pairs: NDArray[Any]) -> None:
        self.least_words = search.options.min_words or 0
        self._counts = counts
        self._first = first
        self._are_peers = pairs["target"] >= search.first_rival
        self._margins = pairs["margin"].astype(np.float64)
        self._library, self._peers = search.part_sizes

    def holders(self, word_pairs: Hashes) -> Ints:
        return self._counts.of(word_pairs)

    def searched(self, records: Ints) -> Ints:
        """A document's chance of a false match with an original does not depend on its classmates."""
        return np.where(self.are_peers(records), self._peers, self._library).clip(2)

    def are_peers(self, records: Ints) -> Flags:
        return self._are_peers[records - self._first]

    def margins(self, records: Ints) -> Floats:
        return self._margins[records - self._first]


def count_holders(search: Search, buckets: range, features: Hashes, places: Ints, copied: Hashes) -> None:
    """Stores the counts above 2 for one partition of the postings, which are sorted.

    The features of a text that many have `copied` are left out, since their number is no sign of chance.
    """
    file = _holders_file(search, buckets)
    if file.exists():
        return
    features = features[search.catalogue.is_distinct[postings.documents_of(places)]]
    firsts = np.flatnonzero(np.diff(features, prepend=~features[:1]))
    counts = np.diff(firsts, append=len(features))
    features = features[firsts][counts > 2]
    counts = np.minimum(counts[counts > 2], _MOST_HOLDERS).astype(np.uint64)
    entries = (features << _COUNT_BITS | counts)[~np.isin(features, copied)]
    file.write([entries.astype("<u8").tobytes()])


def _holders_file(search: Search, buckets: range) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.holders")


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
    catalogue, numbers = search.catalogue, np.arange(len(search.catalogue.corpus))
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


# The candidates as an input of `select`.


class CandidateInput(PairInput):
    def __init__(self, plan: MiningPlan, reading: ReadOptions) -> None:
        super().__init__("the candidates", "mined", reading.split, reading)
        self.search, self._key = plan.search, digest([plan.description])
        self._tables = [
            locations.anchored(table) for each in plan.collections for table in each.table_files()
        ]
        self._holders = HolderCounts(self.search)
        self._texts = Recent[Text](32 << 20)
        self._files = self.search.candidate_files()
        self._bounds = arrays.offsets_of([file.counts()[0] for file in self._files]).tolist()

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        for file, first, end in zip(self._files, self._bounds, self._bounds[1:], strict=False):
            if end > max(first, start.record):
                pairs = file.pairs()[max(start.record - first, 0) :]
                yield Chunk.numbered(end - len(pairs), pairs["size"].copy(), pairs)

    def load(self, chunk: Chunk) -> LoadedPairs:
        catalogue, pairs = self.search.catalogue, chunk.content[chunk.skipped :][: chunk.count]
        ids = [arrays.strings(catalogue.names(pairs[side])) for side in SIDES]
        texts = [list(map(self._text, pairs[side].tolist())) for side in SIDES]
        batches, rejects = pairs_of_texts(ids, texts, chunk.records, self.split or "train")
        background = CollectionBackground(self.search, self._holders, int(chunk.records[0]), pairs)
        return LoadedPairs([replace(batch, background=background) for batch in batches], rejects)

    def _text(self, document: int) -> Text:
        if (text := self._texts.get(document)) is None:
            text = self.search.catalogue.corpus.text(document)
            self._texts.put(document, text, len(as_text(text)))
        return text

    def fingerprint(self) -> str:
        return self._key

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
