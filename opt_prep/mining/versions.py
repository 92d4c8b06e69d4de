"""Which documents are versions of one document.

A *place* is a file, or a table and an id. A text is replaced by a later one in its place that has enough of
it. An unrelated text in its place, such as next week's row with the same id, is another document.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags, Hashes, Ints
from opt_prep.documents.index import Listed, real_path
from opt_prep.storage import locations

# A new version has at least this share of the old one's pairs of words.
_LEAST_KEPT_SHARE = 0.5
_NUMBER_BITS = 32


class PlaceKeys(NamedTuple):
    """Hashes of a document's place, which hold within one process."""

    as_recorded: int
    # If it has moved together with its index.
    as_moved: int
    # Format 1 knew a row only by its id and its text.
    as_in_format_1: int


def place_keys(listed: Listed, home: str | None, here: str) -> PlaceKeys:
    """Its index lay at `home` when it was added, and lies `here` now."""
    by_content = _key(listed.id, *listed.hash)
    if listed.origin is None:
        key = _key(real_path(listed.id), "") if is_file(listed) else by_content
        return PlaceKeys(key, key, key)
    row = "" if is_file(listed) else listed.id
    return PlaceKeys(_key(listed.origin, row), _key(moved_path(listed.origin, home, here), row), by_content)


def is_file(listed: Listed) -> bool:
    """A file's version is its size, a space and its time."""
    return " " in listed.version


def moved_path(origin: str, home: str | None, here: str) -> str:
    """Where a file or table lies if it has moved together with its index, from `home` to `here`."""
    if not home or home == here or any(map(locations.is_remote, (home, here, origin))):
        return origin
    return os.path.normpath(os.path.join(here, os.path.relpath(origin, home)))


def last_in_place(keys: Hashes, has_origin: Flags) -> Ints:
    """For each document, the last one with an origin that claims its place; or itself, if that is later.

    A row of `keys` is a document's `PlaceKeys`, or their first two. It claims all, and is sought by two.
    """
    numbers = np.arange(len(keys))
    if not has_origin.any():
        return numbers
    claims = keys[has_origin].ravel()
    claimants = np.repeat(numbers[has_origin], keys.shape[1])
    order = np.argsort(claims, kind="stable")
    sought = keys[:, :2]
    last_claims = order[np.searchsorted(claims, sought, "right", order) - 1]
    later = np.where(claims[last_claims] == sought, claimants[last_claims], 0)
    return np.maximum(later.max(axis=1), numbers)


def next_versions(parts: Iterable[tuple[Hashes, Ints]], groups: Ints, sizes: Ints) -> Ints:
    """For each document, the later one of its group that has enough of its features; or itself.

    Each of `parts` gives some features, and for each the document that has it. `sizes` counts the features of
    each document. A feature counts only for the next document that has it, so the work is linear.
    """
    pairs = [np.empty(0, np.int64)]
    counts = [np.empty(0, np.int64)]
    for features, documents in parts:
        order = np.lexsort((documents, groups[documents], features))
        features = features[order]
        earlier = documents[order[:-1]]
        later = documents[order[1:]]
        is_passed_on = (features[:-1] == features[1:]) & (groups[earlier] == groups[later])
        part_pairs, part_counts = np.unique(
            (earlier << _NUMBER_BITS | later)[is_passed_on], return_counts=True
        )
        pairs.append(part_pairs)
        counts.append(part_counts)
    distinct, positions = np.unique(np.concatenate(pairs), return_inverse=True)
    shared = np.bincount(positions, np.concatenate(counts), len(distinct))
    earlier, later = np.divmod(distinct, 1 << _NUMBER_BITS)
    is_enough = shared >= _LEAST_KEPT_SHARE * sizes[earlier]
    versions = np.arange(len(groups))
    np.maximum.at(versions, earlier[is_enough], later[is_enough])
    return versions


def last_versions(versions: Ints) -> Ints:
    """Follows each document's next version to the end."""
    while not np.array_equal(versions[versions], versions):
        versions = versions[versions]
    return versions


def _key(*parts: object) -> int:
    return hash(parts) % 2**64
