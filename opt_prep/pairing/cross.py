"""Every file of one folder against every file of another, for screening."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import Documents, LoadedPairs, PairBatch
from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError
from opt_prep.core.schema import LABEL_TYPES
from opt_prep.documents.store import DocumentStore, weighted_size
from opt_prep.formats.chunks import Chunk, Pace, Position
from opt_prep.formats.table import Faults
from opt_prep.pairing.batches import sort_out
from opt_prep.pairing.input import PairInput
from opt_prep.storage import files, locations

_PLANNED_PAIRS = 4096


@dataclass(frozen=True)
class FileListing:
    """Files, by their names relative to a folder."""

    folder: str
    names: list[str]
    sizes: arrays.Ints

    @classmethod
    def at(cls, location: str) -> "FileListing":
        """The files of a folder at any depth, those that a glob matches, or one file."""
        entry = files.look_up(location)
        if entry and entry.is_folder:
            folder, found = location, dict(files.walk(location))
        elif entry:
            folder, found = locations.parent(location), {locations.base_name(location): entry}
        else:
            matches = files.look_up_many(files.expand(location))
            folder = locations.shared_folder(list(matches))
            found = {
                locations.relative(each, folder): at
                for each, at in matches.items()
                if at and not at.is_folder
            }
        if not found:
            raise InputError(f"{location} {'holds no files' if entry else 'does not exist'}; check the path")
        return cls(
            locations.anchored(folder),
            list(found),
            np.array([weighted_size(name, each.size or 0) for name, each in found.items()]),
        )

    def identities(self) -> list[str]:
        folder = (
            self.folder.rstrip("/") if locations.is_remote(self.folder) else os.path.realpath(self.folder)
        )
        return [locations.join(folder, name) for name in self.names]


@dataclass
class CrossInput(PairInput):
    """Pairs run through the targets for each source. A file is not paired with itself."""

    sources: FileListing
    targets: FileListing

    def __post_init__(self) -> None:
        numbers = {identity: number for number, identity in enumerate(self.targets.identities())}
        self._own_target = np.array([numbers.get(each, len(numbers)) for each in self.sources.identities()])
        self._firsts = arrays.offsets_of(len(numbers) - (self._own_target < len(numbers)))

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        stores = [DocumentStore((), self.options, side.folder) for side in (self.sources, self.targets)]
        for first in range(start.record, self.size(), _PLANNED_PAIRS):
            sources, targets = self._files_of(np.arange(first, min(first + _PLANNED_PAIRS, self.size())))
            yield Chunk.numbered(
                first, self.sources.sizes[sources] + self.targets.sizes[targets], documents=stores
            )

    def fingerprint(self) -> str:
        return digest(
            DocumentStore((), self.options, side.folder).fingerprint(side.names)
            for side in (self.sources, self.targets)
        )

    def paths(self) -> Iterator[str]:
        yield from self.sources.identities() + self.targets.identities()

    def document_folders(self) -> list[str]:
        return [self.sources.folder, self.targets.folder]

    def size(self) -> int:
        return int(self._firsts[-1])

    def place(self, record: int) -> str:
        (source,), (target,) = self._names_of(np.array([record]))
        return " against ".join(
            map(locations.join, (self.sources.folder, self.targets.folder), (source, target))
        )

    def _files_of(self, records: arrays.Ints) -> tuple[arrays.Ints, arrays.Ints]:
        sources = np.searchsorted(self._firsts, records, "right") - 1
        targets = records - self._firsts[sources]
        return sources, targets + (targets >= self._own_target[sources])

    def _names_of(self, records: arrays.Ints) -> list[list[str]]:
        chosen = zip((self.sources, self.targets), self._files_of(records), strict=True)
        return [[side.names[number] for number in numbers] for side, numbers in chosen]

    def load(self, chunk: Chunk) -> LoadedPairs:
        records = chunk.records
        faults, names = Faults(), self._names_of(records)
        shown = [list(map(locations.as_unicode, side)) for side in names]
        source, target = (
            Documents(chunk.documents[side].fetch(names[side], faults)[0], arrays.strings(shown[side]))
            for side in (0, 1)
        )
        ids = arrays.strings([f"{first}:{second}" for first, second in zip(*shown, strict=True)])
        labels = pa.nulls(len(records), LABEL_TYPES[self.options.label_type])
        return sort_out(PairBatch(records, ids, labels, source, target, self.split or "train"), faults)
