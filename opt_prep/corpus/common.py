"""`common`: the sentences that many documents have, whether those come as a collection or in pairs."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.corpus.catalogue import Catalogue
from opt_prep.corpus.indexing import FEWEST_BYTES, Indexer, in_segments, segment_tasks
from opt_prep.corpus.repeated import repeated_sentences
from opt_prep.corpus.segments import Segment
from opt_prep.documents.collection import DocumentCollection
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.documents.store import Document, as_documents, as_text
from opt_prep.documents.table import holds_documents
from opt_prep.execution.loading import checked_batches
from opt_prep.execution.options import RunOptions
from opt_prep.execution.progress import Progress
from opt_prep.execution.repeats import least_documents
from opt_prep.execution.stages import run_stage
from opt_prep.execution.threads import ordered_map
from opt_prep.formats.detection import format_named_by
from opt_prep.pairing.discovery import open_inputs
from opt_prep.pairing.input import PairInput
from opt_prep.storage import files, locations
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.temporary import using_temporary_folder
from opt_prep.text.fingerprints import fingerprints

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommonText:
    """`sentences` says how many of the different `documents` have each one, which is `min_docs` or more."""

    sentences: dict[str, int]
    documents: int
    min_docs: int


def open_either(inputs: Sequence[str], reading: ReadOptions) -> DocumentCollection | list[PairInput]:
    """A folder is read for its pairs if it has any."""
    says_pairs = (
        reading.dataset
        or reading.cross
        or reading.line_pairs
        or reading.source_col
        or any(reading.document_tables())
    )
    if says_pairs or not inputs or locations.STDIN in inputs:
        return open_inputs(inputs, reading)
    if all(_names_documents(each, reading) for each in inputs):
        return DocumentCollection(inputs, reading)
    try:
        return open_inputs(inputs, reading)
    except InputError as error:
        if any(format_named_by(each) and not _names_documents(each, reading) for each in inputs):
            raise
        try:
            return DocumentCollection(inputs, reading)
        except InputError:
            raise error from None


def find_common(
    opened: DocumentCollection | list[PairInput],
    indexer: Indexer,
    least: int | None,
    jobs: int | None,
    progress: Progress | None,
) -> CommonText:
    with using_temporary_folder(), tempfile.TemporaryDirectory() as folder:
        store = FolderStore(folder)
        if isinstance(opened, DocumentCollection):
            tasks = segment_tasks(opened, opened.names(), store, "documents")
            run_stage(indexer, tasks, RunOptions(jobs=jobs), progress)
            segments = [task.segment for task in tasks]
        else:
            segments = list(_index_pairs(opened, store, indexer.settings, jobs, progress))
        catalogue = Catalogue(segments)
        for fault in catalogue.faults.values():
            _log.warning("skipped: %s", fault)
        least = least or least_documents(catalogue.distinct())
        found = repeated_sentences(catalogue, least, indexer.settings)
    return CommonText({each.text: len(each.documents) for each in found}, catalogue.distinct(), least)


def _names_documents(location: str, reading: ReadOptions) -> bool:
    if format_named_by(location):
        return all(holds_documents(each, reading) for each in files.expand(location)[:1] or [location])
    return locations.suffix_of(location) in DOCUMENT_SUFFIXES


def _index_pairs(
    inputs: Sequence[PairInput],
    store: FolderStore,
    settings: Settings,
    jobs: int | None,
    progress: Progress | None,
) -> Iterator[Segment]:
    def stored(numbered: tuple[int, list[Document]]) -> tuple[Segment, int]:
        segment = Segment(store, str(numbered[0]))
        segment.store_documents((("", "", each) for each in numbered[1]), settings, searchable=False)
        return segment, len(numbered[1])

    sized = ((each, len(as_text(each))) for each in _distinct_documents(inputs, jobs))
    for segment, count in ordered_map(stored, enumerate(in_segments(sized, FEWEST_BYTES)), jobs):
        if progress:
            progress(count, None)
        yield segment


def _distinct_documents(inputs: Sequence[PairInput], jobs: int | None) -> Iterator[Document]:
    seen: set[bytes] = set()
    for batch in checked_batches(inputs, jobs):
        for side in (batch.source, batch.target):
            for key, document in zip(
                map(bytes, fingerprints(*side.content())), as_documents(side.text), strict=True
            ):
                if key not in seen:
                    seen.add(key)
                    yield document
