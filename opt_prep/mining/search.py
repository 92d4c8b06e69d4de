"""What the stages of one search share: its documents, and the files that each leaves for the next."""

import functools
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.errors import InputError
from opt_prep.core.settings import Settings
from opt_prep.documents.index import WORD_PAIRS, Segment
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.keeping import Addition
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.segments import Indexer
from opt_prep.mining.votes import TARGET_BITS
from opt_prep.results.record import DocumentGroup
from opt_prep.shards.layout import MINING
from opt_prep.storage.buckets import BucketFile
from opt_prep.storage.folder import FolderStore

# Two documents by number, and about how many bytes they have.
# The margin is 0 unless they are neighbours by meaning.
CANDIDATE = np.dtype(
    [("source", "<i8"), ("target", "<i8"), ("size", "<i8"), ("score", "<f4"), ("margin", "<f4")]
)
_loading = threading.Lock()


class Survey(NamedTuple):
    """What holds for the whole collection."""

    documents: int
    rejected: dict[str, str]
    min_docs: int
    ignored: list[str]
    groups: list[DocumentGroup]
    # The sentences that many documents have copied.
    widespread: list[str]


class CandidateFile(BucketFile):
    """Bucket 0 counts the pairs and names the sources whose list was cut short. Bucket 1 has the pairs."""

    def store_pairs(self, pairs: NDArray[Any], cut_short: list[int]) -> None:
        self.write([json.dumps([len(pairs), cut_short]).encode(), pairs.tobytes()])

    def counts(self) -> tuple[int, list[int]]:
        pairs, cut_short = json.loads(self.read(0))
        return pairs, cut_short

    def pairs(self) -> NDArray[Any]:
        return np.frombuffer(self.read(1), CANDIDATE)


@dataclass(frozen=True, kw_only=True)
class Search:
    """The sources' segments follow the targets'. It can be pickled."""

    store: FolderStore
    indexer: Indexer
    targets: Sequence[Segment] = ()
    # So many of those hold the documents that are known to be first. The others are rivals of the sources.
    library: int = 0
    sources: Sequence[Segment]
    # Whether the sources are also compared with each other.
    among: bool = True
    settings: Settings
    options: MiningOptions
    addition: Addition | None = None
    # The score that a candidate needs, in place of the usual one.
    least: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Later stages need no inputs, which another process would open again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "indexer"}

    @property
    def catalogue(self) -> Catalogue:
        with _loading:
            return self._catalogue

    @property
    def first_source(self) -> int:
        return int(self.catalogue.bounds[len(self.targets)])

    @property
    def first_rival(self) -> int:
        return int(self.catalogue.bounds[self.library])

    @functools.cached_property
    def part_sizes(self) -> tuple[int, int]:
        """How many different documents are in the library, and how many are not."""
        library = int(self.catalogue.is_distinct[: self.first_rival].sum())
        return library, self.catalogue.distinct() - library

    @property
    def survey_file(self) -> BucketFile:
        return BucketFile(self.store, f"{MINING}/survey")

    def survey(self) -> Survey:
        stored = Survey(*json.loads(self.survey_file.read(0)))
        return stored._replace(groups=[DocumentGroup(*each) for each in stored.groups])

    def word_partitions(self) -> list[range]:
        return partitions(WORD_PAIRS, int(self.catalogue.word_pairs.sum()))

    def candidate_files(self) -> list[CandidateFile]:
        """One for each segment of sources."""
        return [
            CandidateFile(self.store, f"{MINING}/{number:05}.pairs") for number in range(len(self.sources))
        ]

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        catalogue = Catalogue([*self.targets, *self.sources], self.library)
        if len(catalogue.ids) >> TARGET_BITS:
            raise InputError(f"one run takes at most {2**TARGET_BITS - 1:,} documents; mine them in parts")
        return catalogue
