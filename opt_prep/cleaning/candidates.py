"""Which documents are worth comparing, by the features that they share.

Each feature of a document names a few others at most, so the time is that of one sort.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.cleaning.options import CleaningOptions
from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Hashes, Ints

# A rare feature has at most so many holders, each of which names all the others. Any other names the first.
_RARE_HOLDERS = 5
# A candidate has so much of a document's features, for each unit of `--threshold`.
_VOTES_BY_THRESHOLD = 0.25
# A document has a template when so much of its features are common.
_TEMPLATE_SHARE = 0.15
_WITNESSES = 12
_USUAL_TOP = 8
_USUAL_MIN_DOCS = 6

# Documents that have one of a document's templates. What most of them share is that template.
Witnesses = tuple[int, ...]


class DuplicateCandidates(NamedTuple):
    """`pairs[n]` is an earlier and a later document. They are in the order of the later ones."""

    pairs: Ints
    witnesses: dict[int, list[Witnesses]]


class _SharedFeatures(NamedTuple):
    """An entry for each holder of each feature that has several, by feature and then by document."""

    documents: Ints
    # Of its feature: the first entry, and the number of holders.
    firsts: Ints
    holders: Ints


def find_pairs(
    features: Hashes, bounds: Ints, takes_part: Flags, options: CleaningOptions
) -> DuplicateCandidates:
    """Takes what `sample_features` gives."""
    sizes = np.diff(bounds)
    shared = _shared_features(features, sizes, takes_part)
    least_share = _VOTES_BY_THRESHOLD * options.threshold
    pairs = np.concatenate(
        [
            _with_equal_words(features, bounds, takes_part),
            _by_rare_features(shared, sizes, least_share, options.top or _USUAL_TOP),
            _by_other_features(shared, sizes, least_share),
        ]
    )
    pairs = _counted(pairs.max(axis=1), pairs.min(axis=1))[0][:, ::-1]
    if options.keep_common:
        return DuplicateCandidates(pairs, {})
    is_paired = np.zeros(len(sizes), np.bool_)
    is_paired[pairs] = True
    return DuplicateCandidates(
        pairs, _witnesses(shared, sizes, is_paired, options.min_docs or _USUAL_MIN_DOCS)
    )


def _shared_features(features: Hashes, sizes: Ints, takes_part: Flags) -> _SharedFeatures:
    # The high bits of a feature are mostly zero, since it is the least of its window. They make room.
    document_bits = np.uint64(len(sizes).bit_length())
    entries = features << document_bits
    entries |= np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    entries = entries[np.repeat(takes_part, sizes)]
    entries.sort()
    entries = entries[_differ_from_previous(entries)]
    opens_feature = _differ_from_previous(entries >> document_bits)
    is_shared = ~(opens_feature & np.append(opens_feature[1:], True))
    documents = (entries[is_shared] % (np.uint64(1) << document_bits)).astype(np.int64)
    firsts = np.flatnonzero(opens_feature[is_shared])
    holders = np.diff(firsts, append=len(documents))
    return _SharedFeatures(documents, np.repeat(firsts, holders), np.repeat(holders, holders))


def _differ_from_previous(values: np.ndarray) -> Flags:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs


def _with_equal_words(features: Hashes, bounds: Ints, takes_part: Flags) -> Ints:
    documents = np.flatnonzero(takes_part & (np.diff(bounds) > 0))
    _, firsts, groups = np.unique(features[bounds[documents]], return_index=True, return_inverse=True)
    pairs = np.stack([documents, documents[firsts[groups]]], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _by_rare_features(shared: _SharedFeatures, sizes: Ints, least_share: float, top: int) -> Ints:
    is_rare = shared.holders <= _RARE_HOLDERS
    rare_sizes = sizes - np.bincount(shared.documents[~is_rare], minlength=len(sizes))
    has_enough = np.bincount(shared.documents[is_rare], minlength=len(sizes)) >= least_share * rare_sizes
    entries = np.flatnonzero(is_rare & has_enough[shared.documents])
    vote_bounds = arrays.offsets_of(shared.holders[entries])
    owners = arrays.owners(vote_bounds)
    voters = entries[owners]
    named = shared.firsts[voters] + np.arange(len(voters)) - vote_bounds[owners]
    return _best(shared.documents[voters], shared.documents[named], least_share * rare_sizes, top)


def _by_other_features(shared: _SharedFeatures, sizes: Ints, least_share: float) -> Ints:
    """One comparison for each member of a large group."""
    entries = np.flatnonzero(shared.holders > _RARE_HOLDERS)
    return _best(shared.documents[entries], shared.documents[shared.firsts[entries]], least_share * sizes, 1)


def _best(voters: Ints, named: Ints, least_votes: np.ndarray, top: int) -> Ints:
    """Each voter with the others that it named most often."""
    pairs, votes = _counted(voters, named)
    is_strong = (votes >= least_votes[pairs[:, 0]]) & (pairs[:, 0] != pairs[:, 1])
    pairs = pairs[is_strong]
    pairs = pairs[np.lexsort((-votes[is_strong], pairs[:, 0]))]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return pairs[ranks < top]


def _counted(firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
    """The different pairs in ascending order, and how often each comes."""
    keys, counts = np.unique(firsts << 32 | seconds, return_counts=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), counts


def _witnesses(
    shared: _SharedFeatures, sizes: Ints, is_paired: Flags, min_docs: int
) -> dict[int, list[Witnesses]]:
    """A document may have several templates, so three of its common features each give witnesses."""
    entries = np.flatnonzero((shared.holders >= min_docs) & is_paired[shared.documents])
    entries = entries[np.argsort(shared.documents[entries] << 32 | shared.holders[entries], kind="stable")]
    counts = np.bincount(shared.documents[entries], minlength=len(sizes))
    documents = np.flatnonzero(counts > _TEMPLATE_SHARE * sizes)
    starts = arrays.offsets_of(counts)[documents]
    counts = counts[documents]
    chosen = shared.firsts[entries[np.stack([starts, starts + counts // 2, starts + counts - 1], axis=1)]]
    by_feature = {
        first: tuple(shared.documents[first : first + min(shared.holders[first], _WITNESSES)].tolist())
        for first in np.unique(chosen).tolist()
    }
    return {
        document: sorted({by_feature[first] for first in firsts})
        for document, firsts in zip(documents.tolist(), chosen.tolist(), strict=True)
    }
