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
from opt_prep.files.locations import AllowedPaths
from opt_prep.files.table import Chunk, Faults, Position
from opt_prep.files.text_files import is_utf8
from opt_prep.files.values import joined, read_labels

# Two folders may have very many pairs, so those are listed in chunks of this many.
_CHUNK_PAIRS = 4096
# The size of a PAN pair is guessed, since asking for each file's would take as long as reading it.
_USUAL_PAIR_BYTES = 40 << 10

# Where passages start and end, in code points.
_Passages = list[tuple[int, int]]


@dataclass(frozen=True)
class FileListing:
    """Files, by their names relative to a folder."""

    folder: str
    names: list[str]
    sizes: arrays.Ints

    @classmethod
    def at(cls, location: str) -> "FileListing":
        """List the files of a folder at any depth, those that a glob matches, or one file."""
        entry = access.look_up(location)
        if entry and entry.is_folder:
            folder = location
            files = dict(access.walk(location))
        elif entry:
            folder = locations.parent(location)
            files = {locations.base_name(location): entry}
        else:
            matches = access.look_up_many(access.expand(location))
            folder = locations.shared_folder(list(matches))
            files = {
                locations.relative(path, folder): match
                for path, match in matches.items()
                if match and not match.is_folder
            }
        if not files:
            raise InputError(f"{location} {'holds no files' if entry else 'does not exist'}; check the path")
        sizes = [weighted_size(name, file.size or 0) for name, file in files.items()]
        return cls(locations.anchored(folder), list(files), np.array(sizes))

    def identities(self) -> list[str]:
        """Return the files' full paths, which are the same however their folder was named."""
        is_remote = locations.is_remote(self.folder)
        folder = self.folder.rstrip("/") if is_remote else os.path.realpath(self.folder)
        return [locations.join(folder, name) for name in self.names]


@dataclass
class CrossInput(PairInput):
    """Every file of one folder against every file of another, but no file against itself.

    The records run through all targets for each source in turn.
    """

    sources: FileListing
    targets: FileListing

    def __post_init__(self) -> None:
        target_numbers = {identity: number for number, identity in enumerate(self.targets.identities())}
        target_count = len(target_numbers)
        # For each source, its own number among the targets. It is `target_count` if it is not one of them.
        self._same_target = np.array(
            [target_numbers.get(identity, target_count) for identity in self.sources.identities()]
        )
        # The first record of each source, and the end of the last.
        self._firsts = arrays.offsets_of(target_count - (self._same_target < target_count))

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        stores = [DocumentFolder(side.folder, self.options) for side in (self.sources, self.targets)]
        for first in range(start.record, self.size(), _CHUNK_PAIRS):
            sources, targets = self._files_of(np.arange(first, min(first + _CHUNK_PAIRS, self.size())))
            sizes = self.sources.sizes[sources] + self.targets.sizes[targets]
            yield Chunk.numbered(first, sizes, documents=stores)

    def load(self, chunk: Chunk) -> LoadedPairs:
        records = chunk.records
        faults = Faults()
        sides = []
        side_ids = []
        for store, names in zip(chunk.documents, self._names_of(records), strict=True):
            texts, _ = store.fetch(names, faults)
            ids = [locations.as_unicode(name) for name in names]
            sides.append(Documents(texts, arrays.strings(ids)))
            side_ids.append(ids)
        pair_ids = arrays.strings([f"{source}:{target}" for source, target in zip(*side_ids, strict=True)])
        labels = pa.nulls(len(records), LABEL_TYPES[self.options.label_type])
        batch = PairBatch(records, pair_ids, labels, sides[0], sides[1], self.split or "train")
        return sort_out(batch, faults)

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
        source_path = locations.join(self.sources.folder, source)
        target_path = locations.join(self.targets.folder, target)
        return f"{source_path} against {target_path}"

    def _files_of(self, records: arrays.Ints) -> tuple[arrays.Ints, arrays.Ints]:
        """Return the number of each record's source and of its target."""
        sources = np.searchsorted(self._firsts, records, "right") - 1
        targets = records - self._firsts[sources]
        return sources, targets + (targets >= self._same_target[sources])

    def _names_of(self, records: arrays.Ints) -> tuple[list[str], list[str]]:
        sources, targets = self._files_of(records)
        source_names = [self.sources.names[number] for number in sources]
        target_names = [self.targets.names[number] for number in targets]
        return source_names, target_names


class _PanDocument(NamedTuple):
    name: str = ""
    text: bytes = b""
    passages: _Passages | None = None
    # How its passages were disguised, by the folder of their annotation.
    kind: str | None = None


def is_pan_folder(names: Collection[str]) -> bool:
    """Return whether a folder with these entries is a PAN corpus."""
    return all(name in names for name in ("pairs", "susp", "src"))


class PanInput(PairInput):
    """The PAN 2013 text alignment corpus. The suspicious document is the source, as in the papers.

    It is a folder with the list `pairs`, the texts in `susp/` and `src/`, and one XML file for each pair in
    any other subfolder.
    """

    def find_chunks(self, start: Position, scale: int) -> Iterator[Chunk]:
        lines = self._lines()[start.record :]
        yield Chunk.numbered(start.record, np.full(len(lines), _USUAL_PAIR_BYTES), lines, self._annotations())

    def load(self, chunk: Chunk) -> LoadedPairs:
        sources = []
        targets = []
        faults = Faults()
        text_of = functools.cache(self._text)
        with reading_turn(not locations.is_remote(self.location)):
            for row, line in enumerate(chunk.content[chunk.part]):
                try:
                    source, target = self._pair(line.split(), chunk.documents, text_of)
                except ValueError as error:
                    faults[row] = str(error)
                    source = target = _PanDocument()
                sources.append(source)
                targets.append(target)
        ids = [_pair_id([source.name, target.name]) for source, target in zip(sources, targets, strict=True)]
        label_texts = arrays.strings([_label(source) for source in sources])
        batch = PairBatch(
            chunk.records,
            arrays.strings(ids),
            read_labels(label_texts, self.options.label_type, "label", faults),
            _side(sources),
            _side(targets),
            self.split or "train",
            annotations={"kind": arrays.strings([source.kind for source in sources])},
        )
        return sort_out(batch, faults)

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
        """Return the paths of the XML files within the corpus, by their names."""
        paths = {}
        for folder, entry in access.children(self.location).items():
            if not entry.is_folder or folder in ("susp", "src"):
                continue
            for name in access.names_in(locations.join(self.location, folder)):
                if name.endswith(".xml"):
                    paths[name] = f"{folder}/{name}"
        return paths

    def _lines(self) -> list[str]:
        text = self._read("pairs").decode("utf-8-sig", "replace")
        return [line for line in text.splitlines() if line.strip()]

    def _read(self, name: str) -> bytes:
        return access.read_bytes(locations.join(self.location, name))

    def _pair(
        self, names: list[str], annotations: dict[str, str], text_of: Callable[[str], bytes]
    ) -> tuple[_PanDocument, _PanDocument]:
        if len(names) != 2:
            raise ValueError("it must name one suspicious file and one source file")
        suspicious = original = kind = None
        if annotations:
            xml = f"{_pair_id(names)}.xml"
            if xml not in annotations:
                raise ValueError(f"{xml} is missing, so its label is unknown; unpack the corpus again")
            suspicious, original = _passages(self._read(annotations[xml]), annotations[xml])
            kind = annotations[xml].partition("/")[0].lstrip("0123456789-")
        return (
            _PanDocument(names[0], text_of(f"susp/{names[0]}"), suspicious, kind),
            _PanDocument(names[1], text_of(f"src/{names[1]}"), original),
        )

    def _text(self, name: str) -> bytes:
        """Read a text exactly as it is stored, since the annotations count its code points."""
        location = locations.join(self.location, name)
        if name.count("/") > 1 or "\\" in name or "::" in name or os.path.islink(location):
            AllowedPaths([self.location, *listed(self.options.allow_paths)]).check(location, name)
        text = self._read(name)
        if not (text.isascii() or is_utf8(text)):
            raise ValueError(f"{location} is not UTF-8; save it as UTF-8")
        return text


def _pair_id(names: list[str]) -> str:
    return "-".join(name.removesuffix(".txt") for name in names)


def _label(suspicious: _PanDocument) -> str | None:
    if suspicious.passages is None:
        return None
    return "1" if suspicious.passages else "0"


def _side(documents: list[_PanDocument]) -> Documents:
    names, texts, passages, _ = zip(*documents, strict=True)
    return Documents(joined(texts), arrays.strings(names), gold_spans=_span_lists(passages))


def _span_lists(lists: Sequence[_Passages | None]) -> pa.Array:
    flat = np.array([span for spans in lists for span in spans or ()], np.int32).reshape(-1, 2)
    offsets = arrays.offsets_of([len(spans or ()) for spans in lists])
    starts, ends = flat.T
    structs = arrays.structs(SPAN, arrays.numbers(starts), arrays.numbers(ends))
    return arrays.lists(structs, offsets, arrays.present(lists))


def _passages(xml: bytes, name: str) -> tuple[_Passages, _Passages]:
    """Return the plagiarised passages of the suspicious document, and their origins."""
    try:
        features = ElementTree.fromstring(xml).findall("feature[@name='plagiarism']")
        suspicious = [_span(feature, "this") for feature in features]
        original = [_span(feature, "source") for feature in features]
        return suspicious, original
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{name} is not a PAN annotation ({error}); unpack the corpus again") from None


def _span(feature: ElementTree.Element, side: str) -> tuple[int, int]:
    start = int(feature.attrib[f"{side}_offset"])
    end = start + int(feature.attrib[f"{side}_length"])
    if not 0 <= start <= end < 2**31:
        raise ValueError(f"{side}_offset or {side}_length is out of range")
    return start, end
