"""Folders as inputs of pairs: two whose files are all paired, and the PAN 2013 corpus."""

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.batch import Documents, LoadedPairs, PairBatch
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError
from opt_prep.base.options import listed
from opt_prep.base.resources import reading_turn
from opt_prep.base.schema import LABEL_TYPES, SPAN
from opt_prep.corpus.pair_input import PairInput, sort_out
from opt_prep.corpus.reading import DocumentFolder, weighted_size
from opt_prep.files import access, locations
from opt_prep.files.locations import Fence
from opt_prep.files.table import Chunk, Faults, Pace, Position
from opt_prep.files.text_files import is_utf8
from opt_prep.files.values import joined, read_labels

# Every file of one folder against every file of another, for screening.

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
        entry = access.look_up(location)
        if entry and entry.is_folder:
            folder, found = location, dict(access.walk(location))
        elif entry:
            folder, found = locations.parent(location), {locations.base_name(location): entry}
        else:
            matches = access.look_up_many(access.expand(location))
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
        stores = [DocumentFolder(side.folder, self.options) for side in (self.sources, self.targets)]
        for first in range(start.record, self.size(), _PLANNED_PAIRS):
            sources, targets = self._files_of(np.arange(first, min(first + _PLANNED_PAIRS, self.size())))
            yield Chunk.numbered(
                first, self.sources.sizes[sources] + self.targets.sizes[targets], documents=stores
            )

    def fingerprint(self) -> str:
        return digest(
            DocumentFolder(side.folder, self.options).fingerprint(side.names)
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


# The PAN 2013 text alignment corpus. The suspicious document is the source, as in the papers.

# Asking for each file's size would take as long as reading it.
_USUAL_PAIR_BYTES = 40 << 10
_Passages = list[tuple[int, int]]


class _PanDocument(NamedTuple):
    name: str = ""
    text: bytes = b""
    passages: _Passages | None = None
    # How its passages were disguised, by the folder of their annotation.
    kind: str | None = None


def is_pan_folder(names: Collection[str]) -> bool:
    """By the names of a folder's entries."""
    return all(name in names for name in ("pairs", "susp", "src"))


class PanInput(PairInput):
    """A folder with `pairs`, `susp/`, `src/`, and one XML file a pair in any other subfolder."""

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        lines = self._lines()[start.record :]
        yield Chunk.numbered(start.record, np.full(len(lines), _USUAL_PAIR_BYTES), lines, self._annotations())

    def fingerprint(self) -> str:
        return digest(access.walk(self.location))

    def paths(self) -> Iterator[str]:
        return (locations.join(self.location, name) for name, _ in access.walk(self.location))

    def tables(self) -> list[str]:
        return [locations.anchored(locations.join(self.location, "pairs"))]

    def document_folders(self) -> list[str]:
        return [locations.anchored(locations.join(self.location, name)) for name in ("susp", "src")]

    def extracts(self) -> bool:
        return False

    def size(self) -> int:
        return len(self._lines())

    def place(self, record: int) -> str:
        return f"{locations.join(self.location, 'pairs')}, row {record + 1}"

    def _annotations(self) -> dict[str, str]:
        """The XML files' paths within the corpus, by their names."""
        entries = access.children(self.location).items()
        folders = [name for name, entry in entries if entry.is_folder and name not in ("susp", "src")]
        listed = (
            (folder, name)
            for folder in folders
            for name in access.names_in(locations.join(self.location, folder))
        )
        return {name: f"{folder}/{name}" for folder, name in listed if name.endswith(".xml")}

    def _lines(self) -> list[str]:
        text = self._read("pairs").decode("utf-8-sig", "replace")
        return [line for line in text.splitlines() if line.strip()]

    def _read(self, name: str) -> bytes:
        return access.read_bytes(locations.join(self.location, name))

    def load(self, chunk: Chunk) -> LoadedPairs:
        pairs, faults = [], Faults()
        text_of = functools.cache(self._text)
        with reading_turn(not locations.is_remote(self.location)):
            for row, line in enumerate(chunk.content[chunk.part]):
                try:
                    pairs.append(self._pair(line.split(), chunk.documents, text_of))
                except ValueError as error:
                    faults[row] = str(error)
                    pairs.append((_PanDocument(), _PanDocument()))
        ids = arrays.strings([_pair_id([source.name, target.name]) for source, target in pairs])
        written = [None if source.passages is None else "01"[bool(source.passages)] for source, _ in pairs]
        labels = read_labels(arrays.strings(written), self.options.label_type, "label", faults)
        source, target = (_side([pair[index] for pair in pairs]) for index in (0, 1))
        kinds = {"kind": arrays.strings([pair[0].kind for pair in pairs])}
        return sort_out(
            PairBatch(chunk.records, ids, labels, source, target, self.split or "train", {}, kinds), faults
        )

    def _pair(
        self, names: list[str], annotations: dict[str, str], text_of: Callable[[str], bytes]
    ) -> tuple[_PanDocument, _PanDocument]:
        if len(names) != 2:
            raise ValueError("it must name one suspicious file and one source file")
        suspicious = original = kind = None
        if annotations:
            if (xml := f"{_pair_id(names)}.xml") not in annotations:
                raise ValueError(f"{xml} is missing, so its label is unknown; unpack the corpus again")
            suspicious, original = _passages(self._read(annotations[xml]), annotations[xml])
            kind = annotations[xml].partition("/")[0].lstrip("0123456789-")
        return (
            _PanDocument(names[0], text_of(f"susp/{names[0]}"), suspicious, kind),
            _PanDocument(names[1], text_of(f"src/{names[1]}"), original),
        )

    def _text(self, name: str) -> bytes:
        """Exactly as stored, since the annotations count its code points."""
        location = locations.join(self.location, name)
        if name.count("/") > 1 or "\\" in name or "::" in name or os.path.islink(location):
            Fence([self.location, *listed(self.options.allow_paths)]).check(location, name)
        text = self._read(name)
        if not (text.isascii() or is_utf8(text)):
            raise ValueError(f"{location} is not UTF-8; save it as UTF-8")
        return text


def _pair_id(names: list[str]) -> str:
    return "-".join(name.removesuffix(".txt") for name in names)


def _side(documents: list[_PanDocument]) -> Documents:
    names, texts, passages, _ = zip(*documents, strict=True)
    return Documents(joined(texts), arrays.strings(names), gold_spans=_span_lists(passages))


def _span_lists(lists: Sequence[_Passages | None]) -> pa.Array:
    flat = np.array([span for spans in lists for span in spans or ()], np.int32).reshape(-1, 2)
    offsets = arrays.offsets_of([len(spans or ()) for spans in lists])
    return arrays.lists(arrays.structs(SPAN, *map(arrays.numbers, flat.T)), offsets, arrays.present(lists))


def _passages(xml: bytes, name: str) -> tuple[_Passages, _Passages]:
    """The plagiarised passages of the suspicious document, and their origins."""
    try:
        features = ElementTree.fromstring(xml).findall("feature[@name='plagiarism']")
        return [_span(each, "this") for each in features], [_span(each, "source") for each in features]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{name} is not a PAN annotation ({error}); unpack the corpus again") from None


def _span(feature: ElementTree.Element, side: str) -> tuple[int, int]:
    start = int(feature.attrib[f"{side}_offset"])
    end = start + int(feature.attrib[f"{side}_length"])
    if not 0 <= start <= end < 2**31:
        raise ValueError(f"{side}_offset or {side}_length is out of range")
    return start, end
