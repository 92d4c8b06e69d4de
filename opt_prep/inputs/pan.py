"""The PAN 2013 text alignment corpus. The suspicious document is the source, as in the papers."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from opt_prep.core.batch import Reject
from opt_prep.inputs.records import Document, Pair, to_batches
from opt_prep.inputs.source import START, Chunk, Loaded, Position, Source, room_in_unit

_PAIRS_A_CHUNK = 96


def is_pan_folder(folder: Path) -> bool:
    return (folder / "pairs").is_file() and (folder / "susp").is_dir() and (folder / "src").is_dir()


class PanSource(Source):
    """A folder with `pairs`, `susp/`, `src/`, and one XML file a pair in any other subfolder."""

    def chunks(self, unit_size: int, start: Position = START) -> Iterator[Chunk]:
        lines, record = self._lines(), start.record
        annotations = {path.name: path for path in sorted(Path(self.location).glob("*/*.xml"))}
        while record < len(lines):
            part = lines[record : record + min(_PAIRS_A_CHUNK, room_in_unit(record, unit_size))]
            yield Chunk(
                Position(record, record), len(part), functools.partial(self._load, record, part, annotations)
            )
            record += len(part)

    def fingerprint(self) -> str:
        folder = Path(self.location)
        files = [folder / "pairs", *sorted(folder.glob("*/*.*"))]
        seen = [(path.name, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in files]
        return hashlib.sha256(repr(seen).encode()).hexdigest()

    def size(self) -> int:
        return len(self._lines())

    def place(self, record: int) -> str:
        return f"{Path(self.location, 'pairs')}, row {record + 1}"

    def _lines(self) -> list[str]:
        text = Path(self.location, "pairs").read_text("utf-8-sig", "replace")
        return [line for line in text.splitlines() if line.strip()]

    def _load(self, first: int, lines: list[str], annotations: dict[str, Path]) -> Loaded:
        items: list[Pair | Reject] = []
        for record, line in enumerate(lines, first):
            try:
                items.append(self._pair(record, line.split(), annotations))
            except OSError as error:
                items.append(
                    Reject(record, f"cannot read {error.filename}: {error.strerror}; unpack the corpus again")
                )
            except ValueError as error:
                items.append(Reject(record, str(error)))
        return to_batches(self, items)

    def _pair(self, record: int, names: list[str], annotations: dict[str, Path]) -> Pair:
        if len(names) != 2:
            raise ValueError("it must name one suspicious file and one source file")
        pair_id = "-".join(name.removesuffix(".txt") for name in names)
        label = suspicious = original = None
        if annotations:
            if f"{pair_id}.xml" not in annotations:
                raise ValueError(
                    f"{pair_id}.xml is missing, so its label is unknown; unpack the corpus again"
                )
            suspicious, original = _passages(annotations[f"{pair_id}.xml"])
            label = int(bool(suspicious))
        source = Document(self._text("susp", names[0]), names[0], passages=suspicious)
        return Pair(
            record, pair_id, label, source, Document(self._text("src", names[1]), names[1], passages=original)
        )

    def _text(self, folder: str, name: str) -> str:
        path = os.path.join(self.location, folder, name)
        with open(path, "rb") as stream:
            try:
                return stream.read().decode()
            except UnicodeDecodeError:
                raise ValueError(f"{path} is not UTF-8; save it as UTF-8") from None


def _passages(path: Path) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The plagiarised passages of the suspicious document, and their origins."""
    try:
        features = ElementTree.fromstring(path.read_bytes()).findall("feature[@name='plagiarism']")
        return [_span(each, "this") for each in features], [_span(each, "source") for each in features]
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is not a PAN annotation ({error}); unpack the corpus again") from None


def _span(feature: ElementTree.Element, side: str) -> tuple[int, int]:
    start = int(feature.attrib[f"{side}_offset"])
    end = start + int(feature.attrib[f"{side}_length"])
    if not 0 <= start <= end < 2**31:
        raise ValueError(f"{side}_offset or {side}_length is out of range")
    return start, end
