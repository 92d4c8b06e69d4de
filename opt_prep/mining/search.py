"""From an index to candidates, in three stages. Each task commits one file."""

import functools
import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Hashes, Ints
from opt_prep.core.errors import InputError
from opt_prep.core.settings import Settings
from opt_prep.execution.progress import Stages
from opt_prep.execution.repeats import least_documents
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.stages import run_stage
from opt_prep.mining import postings
from opt_prep.mining.candidates import CandidateFile
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.repeated import as_texts, repeated_sentences
from opt_prep.mining.segments import WORD_PAIRS, Segment, scan_documents
from opt_prep.mining.votes import MOST_HOLDERS, TARGET_BITS, Electorate, cast_votes, count_votes, least_score
from opt_prep.shards.layout import MINING
from opt_prep.storage.buckets import BucketFile, as_buckets
from opt_prep.storage.folder import FolderStore

# A very short source needs only this share of its pairs of words as its score.
_LEAST_SHARE = 0.3
# Against another collection, so many equal targets are each reported.
_MOST_EQUAL_TARGETS = 8
# A shorter repeated text is a stock phrase.
_SHORTEST_GROUP_BYTES = 60
SURVEY = f"{MINING}/survey"
_loading = threading.Lock()


class Group(NamedTuple):
    """Documents that are equal, or that all hold one text, which was ignored if it is `common`."""

    kind: Literal["duplicates", "common", "copied"]
    text: str | None
    documents: list[str]


class Survey(NamedTuple):
    """What holds for the whole collection."""

    documents: int
    rejected: dict[str, str]
    least: int
    ignored: list[str]
    groups: list[Group]


@dataclass(frozen=True)
class Search:
    """The sources' segments follow the targets'. It can be pickled."""

    store: FolderStore
    targets: Sequence[Segment]
    sources: Sequence[Segment]
    # Whether the sources are also compared with each other.
    among: bool
    settings: Settings
    options: MiningOptions
    # The score that a candidate needs, in place of the usual one.
    least: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def catalogue(self) -> Catalogue:
        with _loading:
            return self._catalogue

    @property
    def survey_file(self) -> BucketFile:
        return BucketFile(self.store, SURVEY)

    def candidate_files(self) -> list[CandidateFile]:
        """One for each segment of sources."""
        return [
            CandidateFile(self.store, f"{MINING}/{number:05}.candidates")
            for number in range(len(self.sources))
        ]

    def partitions(self) -> list[range]:
        return partitions(WORD_PAIRS, int(self.catalogue.word_pairs.sum()))

    def run(self, how: RunOptions, stages: Stages) -> None:
        """Whatever is missing of the three stages."""
        run_stage(self.take_survey, [None], how, None)
        if not all(file.exists() for file in self.candidate_files()):
            run_stage(self.vote, self.partitions(), how, stages("partition"))
            run_stage(self.shortlist, range(len(self.sources)), how, stages("source"))

    def take_survey(self, _: object = None) -> int:
        """Stage 1: the text to ignore, and the groups."""
        if not self.survey_file.exists():
            self.survey_file.write([json.dumps(self._survey()).encode()])
        return 1

    def survey(self) -> Survey:
        stored = Survey(*json.loads(self.survey_file.read(0)))
        return stored._replace(groups=[Group(*each) for each in stored.groups])

    def vote(self, buckets: range) -> int:
        """Stage 2: one partition of the features, through all segments."""
        if not self._votes_file(buckets).exists():
            votes = cast_votes(*self.catalogue.gather(buckets), self._ignored_features, self._electorate)
            self._votes_file(buckets).write(as_buckets(*votes))
        return 1

    def shortlist(self, segment: int) -> int:
        """Stage 3: one segment of sources, through all partitions."""
        catalogue, file = self.catalogue, self.candidate_files()[segment]
        first, end = catalogue.shelf.bounds[len(self.targets) + segment :][:2]
        if not file.exists():
            votes = np.concatenate([self._votes_file(each).numbers(segment) for each in self.partitions()])
            least = np.minimum(
                self.least or least_score(len(catalogue.ids)), _LEAST_SHARE * catalogue.word_pairs[first:end]
            )
            sources, targets, scores = count_votes(votes, least)
            copies = first + np.flatnonzero(catalogue.earlier_copies[first:end] * self.among)
            self._store_best(
                file,
                np.concatenate([first + sources, copies]),
                np.concatenate([targets, catalogue.originals[copies]]),
                np.concatenate([scores, catalogue.word_pairs[copies]]),
            )
        return int(end - first)

    def _store_best(self, file: CandidateFile, sources: Ints, targets: Ints, scores: arrays.Floats) -> None:
        catalogue, others = self.catalogue, np.ones(len(sources), np.bool_)
        for pair in np.flatnonzero(catalogue.originals[sources] == catalogue.originals[targets]):
            others[pair] = _plain(catalogue.ids[sources[pair]]) != _plain(catalogue.ids[targets[pair]])
        order = np.flatnonzero(others)
        order = order[np.lexsort((targets[order], -scores[order], sources[order]))]
        places = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
        best = order[places < self.options.top]
        file.store_pairs(
            catalogue, sources[best], targets[best], scores[best], int((places == self.options.top).sum())
        )

    def _survey(self) -> Survey:
        catalogue, first = self.catalogue, self._first_source
        least = self.options.min_docs or least_documents(catalogue.distinct())
        repeated = repeated_sentences(catalogue, min(least, MOST_HOLDERS + 1), self.settings)
        common = (
            [] if self.options.keep_common else [each for each in repeated if len(each.documents) >= least]
        )
        copied = [each for each in repeated if self.options.keep_common or len(each.documents) < least]
        groups = [
            Group("duplicates", None, self._ids(each)) for each in catalogue.duplicates(first * self.among)
        ]
        for kind, sentences in (("common", common), ("copied", copied)):
            for text, documents in as_texts(sentences):
                if len(text.encode()) >= _SHORTEST_GROUP_BYTES and documents[-1] >= first:
                    groups.append(Group(kind, text, self._ids(documents)))  # type: ignore[arg-type]
        rejected = {catalogue.ids[number]: fault for number, fault in catalogue.faults.items()}
        return Survey(
            len(catalogue.ids) - len(rejected), rejected, least, [each.text for each in common], groups
        )

    def _ids(self, documents: Ints) -> list[str]:
        return [self.catalogue.ids[number] for number in documents.tolist()]

    def _votes_file(self, buckets: range) -> BucketFile:
        return BucketFile(self.store, f"{MINING}/{buckets.start:05}-{buckets.stop:05}.votes")

    @property
    def _first_source(self) -> int:
        return int(self.catalogue.shelf.bounds[len(self.targets)])

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        catalogue = Catalogue([*self.targets, *self.sources])
        if len(catalogue.ids) >> TARGET_BITS:
            raise InputError(f"one run takes at most {2**TARGET_BITS - 1:,} documents; mine them in parts")
        return catalogue

    @functools.cached_property
    def _electorate(self) -> Electorate:
        catalogue, first = self.catalogue, self._first_source
        present = catalogue.earlier_copies < (1 if self.among else _MOST_EQUAL_TARGETS)
        present[first:] |= not self.among
        segments = arrays.owners(catalogue.shelf.bounds)
        numbers = np.arange(len(segments)) - catalogue.shelf.bounds[segments]
        return Electorate(first, self.among, present, segments - len(self.targets), numbers)

    @functools.cached_property
    def _ignored_features(self) -> Hashes:
        text = "\n".join([*self.settings.ignore_text, *self.survey().ignored])
        scanned, _ = scan_documents([text.encode()], self.settings)
        return postings.features_of(postings.word_pair_postings(scanned))


def _plain(name: str) -> str:
    """One file, however its path is spelled."""
    return os.path.abspath(name)
