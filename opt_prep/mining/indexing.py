"""A collection, cut into the tasks that each read some documents and store them as a segment."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from opt_prep.core.errors import InputError
from opt_prep.core.settings import Settings
from opt_prep.documents.collection import DocumentCollection
from opt_prep.documents.store import Document
from opt_prep.mining.segments import MOST_DOCUMENTS, Segment
from opt_prep.storage.folder import FolderStore

_Item = TypeVar("_Item")
# A collection has about so many segments, unless those would be smaller or larger than this.
_USUAL_SEGMENTS, FEWEST_BYTES, _MOST_BYTES = 128, 2 << 20, 16 << 20


@dataclass(frozen=True)
class SegmentTask:
    segment: Segment
    documents: DocumentCollection
    names: list[str]


@dataclass(frozen=True)
class Indexer:
    settings: Settings
    skip: bool
    searchable: bool = True

    def __call__(self, task: SegmentTask) -> int:
        if not task.segment.exists():
            found = (
                (name, task.documents.version(name), self._read(task.documents, name)) for name in task.names
            )
            task.segment.store_documents(found, self.settings, searchable=self.searchable)
        return len(task.names)

    def _read(self, documents: DocumentCollection, name: str) -> Document | InputError:
        try:
            return documents.get(name)
        except InputError as error:
            if not self.skip:
                raise refusal_of(str(error)) from None
            return error


def refusal_of(fault: str) -> InputError:
    return InputError(f"{fault}. With --on-error skip, the other documents are used")


def segment_tasks(
    documents: DocumentCollection, names: Sequence[str], store: FolderStore, stem: str
) -> list[SegmentTask]:
    """The same for every process. Segments are called `stem` and a number."""
    sizes = list(map(documents.size, names))
    room = min(max(sum(sizes) // _USUAL_SEGMENTS, FEWEST_BYTES), _MOST_BYTES)
    return [
        SegmentTask(Segment(store, f"{stem}-{number:05}.segment"), documents.part(own), own)
        for number, own in enumerate(in_segments(zip(names, sizes, strict=True), room))
    ]


def in_segments(sized: Iterable[tuple[_Item, int]], room: int) -> Iterator[list[_Item]]:
    held: list[_Item] = []
    used = 0
    for item, size in sized:
        held.append(item)
        if (used := used + size) >= room or len(held) == MOST_DOCUMENTS:
            yield held
            held, used = [], 0
    if held:
        yield held
