"""What the collection says about chance: how many documents have each pair of stems."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.arrays import Flags, Floats, Hashes, Ints
from opt_prep.core.background import Background
from opt_prep.mining import postings
from opt_prep.mining.search import Search
from opt_prep.shards.layout import MINING
from opt_prep.storage.buckets import BucketFile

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
