"""Removing documents from an index: every version of each, and never a guess between two documents."""

import collections
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError
from opt_prep.core.wording import shortened
from opt_prep.documents.archives import outermost
from opt_prep.documents.document import as_text
from opt_prep.documents.index import SEGMENTS, VECTORS, KeptIndex, Listed, Segment, real_path
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.keeping import copy_documents, turn_on
from opt_prep.mining.versions import is_file, moved_path
from opt_prep.storage import locations
from opt_prep.storage.folder import DRAFTS

_MOST_CHOICES_SHOWN = 20
_SHOWN_CHARACTERS = 50


class _Version(NamedTuple):
    """One text in the index, by its number in the catalogue."""

    number: int
    listed: Listed
    # Of its file or table: as it was recorded, and if it has moved together with the index.
    paths: tuple[str, str]
    # The same number for all that are surely one document.
    document: int

    @property
    def short_name(self) -> str:
        """What stays when its folder moves."""
        return locations.base_name(self.paths[0]) if is_file(self.listed) else self.listed.id

    @property
    def exact_name(self) -> str:
        tag = digest([self.listed.origin, self.listed.id, *self.listed.hash])[:8]
        return f"{self.listed.id}@{tag}"

    @property
    def path_end(self) -> tuple[str, str]:
        """The names of its folder and of its file or table."""
        return locations.base_name(locations.parent(self.paths[0])), locations.base_name(self.paths[0])

    def short_names(self) -> set[str]:
        """A file that was reached through a link has two short names."""
        if is_file(self.listed):
            return {self.short_name, locations.base_name(self.listed.id)}
        return {self.short_name}

    def is_gone(self) -> bool:
        """Whether its file or table may have moved. No other store is asked."""
        return not any(locations.is_remote(path) or os.path.exists(outermost(path)) for path in self.paths)


def remove_documents(index: KeptIndex, names: Sequence[str], table: str | None = None) -> int:
    """Removes all that the names mean, or else nothing. Returns how many versions there were."""
    index.manifest()
    with turn_on(index):
        catalogue = Catalogue(_all_segments(index))
        finder = _Finder(index.store.location, catalogue, names, table)
        is_removed = np.zeros(len(catalogue.ids), np.bool_)
        for name in names:
            is_removed[finder.versions_of(name)] = True
        # The oldest go first, so that after a kill a name still finds what is left of its document.
        for segment, (first, end) in zip(
            catalogue.segments, itertools.pairwise(catalogue.bounds), strict=True
        ):
            if is_removed[first:end].any():
                index.store.remove(index.store.entries(VECTORS))
                copy_documents(segment, segment, ~is_removed[first:end])
        index.store.remove(index.store.entries(DRAFTS))
    return int(is_removed.sum())


def _all_segments(index: KeptIndex) -> list[Segment]:
    """In order, with those that a killed run has left and no addition lists."""
    homes = {segment.name: segment.home for segment in index.segments()}
    here = real_path(index.store.location)
    return [
        Segment(index.store, name, homes.get(name, here)) for name in sorted(index.store.entries(SEGMENTS))
    ]


class _Finder:
    """What some names mean in an index."""

    def __init__(self, location: str, catalogue: Catalogue, names: Sequence[str], table: str | None) -> None:
        self._location = location
        self._catalogue = catalogue
        self._table = table
        self._namesakes: dict[str, list[_Version]] = {key: [] for name in names for key in _keys_of(name)}
        self._documents: dict[int, list[_Version]] = collections.defaultdict(list)
        for version in _versions_in(catalogue):
            for key in version.short_names():
                if key in self._namesakes:
                    self._namesakes[key].append(version)
                    self._documents[version.document] = []
        # A version may have been added under another name, through a link.
        for version in _versions_in(catalogue):
            if version.document in self._documents:
                self._documents[version.document].append(version)
        groups = np.arange(len(catalogue.ids))
        for versions in filter(None, self._namesakes.values()):
            groups[[version.number for version in versions]] = versions[-1].number
        # Namesakes that have one number here have much the same text, wherever they lay.
        self._lineages = catalogue.last_versions_in(groups)

    def versions_of(self, name: str) -> list[int]:
        namesakes = [version for key in _keys_of(name) for version in self._namesakes[key]]
        documents = {version.document for version in namesakes if version.exact_name == name}
        if not documents:
            named = [version for version in namesakes if self._is_named(version, name)]
            if not named:
                where = f" from {self._table}" if self._table else ""
                raise InputError(f"{self._location} has no document {name!r}{where}, so nothing was removed")
            moved = [
                other for other in namesakes if any(self._may_have_moved(version, other) for version in named)
            ]
            documents = {version.document for version in (*named, *moved)}
            if not self._are_one_that_moved(documents):
                raise self._refusal(name, documents)
        return [version.number for document in documents for version in self._documents[document]]

    def _is_named(self, version: _Version, name: str) -> bool:
        if self._table:
            return version.listed.id == name and real_path(self._table) in version.paths
        if is_file(version.listed):
            return (
                os.path.normpath(version.listed.id) == os.path.normpath(name)
                or real_path(name) in version.paths
            )
        return version.listed.id == name

    def _may_have_moved(self, version: _Version, other: _Version) -> bool:
        """Whether two namesakes may be one document, before and after its folder was moved or renamed."""
        if version.short_name != other.short_name or version.path_end[1] != other.path_end[1]:
            return False
        if version.paths == other.paths:
            return False
        has_same_path_end = version.path_end == other.path_end
        has_same_text = self._are_related(version, other)
        if has_same_path_end and has_same_text:
            return True
        earlier = version if version.number < other.number else other
        return (has_same_path_end or has_same_text) and earlier.is_gone()

    def _are_related(self, version: _Version, other: _Version) -> bool:
        return bool(self._lineages[version.number] == self._lineages[other.number])

    def _are_one_that_moved(self, documents: set[int]) -> bool:
        """Only if all signs agree: the end of the path, the text, and that the earlier places are empty."""
        histories = [self._documents[document] for document in sorted(documents)]
        for earlier, later in itertools.pairwise(histories):
            before = earlier[-1]
            after = later[0]
            if not (
                before.path_end == after.path_end and self._are_related(before, after) and before.is_gone()
            ):
                return False
        return True

    def _refusal(self, name: str, documents: set[int]) -> InputError:
        choices = []
        for document in sorted(documents)[:_MOST_CHOICES_SHOWN]:
            version = self._documents[document][-1]
            words = as_text(self._catalogue.text(version.number)).decode().split()
            opening = shortened(" ".join(words), _SHOWN_CHARACTERS)
            choices.append(f"  {version.exact_name}  from {version.paths[0] or 'a table'}: {opening!r}")
        return InputError(
            f"{name!r} may mean {len(documents):,} documents of {self._location}, so nothing was removed. "
            "Give those that should go by these names, or give a row's --table:",
            *choices,
        )


def _keys_of(name: str) -> set[str]:
    """The short names that a path, an id or an exact name may stand for."""
    without_tag = name.rpartition("@")[0] or name
    return {name, without_tag, *map(locations.base_name, (name, without_tag, real_path(name)))}


def _versions_in(catalogue: Catalogue) -> Iterator[_Version]:
    files_of_format_1: dict[str, int] = {}
    for segment, first in zip(catalogue.segments, catalogue.bounds.tolist(), strict=False):
        here = real_path(segment.store.location)
        for number, listed in enumerate(segment.documents(), first):
            if not listed.id:
                continue
            # A file is one document whatever it held, but a table's id may have been used again.
            document = int(catalogue.identities[number] if is_file(listed) else catalogue.successors[number])
            origin = listed.origin or ""
            if listed.origin is None and is_file(listed):
                origin = real_path(listed.id)
                document = files_of_format_1.setdefault(origin, document)
            moved = moved_path(origin, segment.home, here) if origin else ""
            yield _Version(number, listed, (origin, moved), document)
