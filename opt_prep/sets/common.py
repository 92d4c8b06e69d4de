"""`common`: the sentences that many documents have, whether those come as a collection or in pairs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.documents.listing import holds_documents
from opt_prep.documents.store import DocumentStore
from opt_prep.execution.loading import checked_batches
from opt_prep.execution.progress import Stages
from opt_prep.execution.repeats import least_documents
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.stages import run_stage
from opt_prep.formats.detection import format_named_by
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.segments import Indexer
from opt_prep.mining.survey import repeated_sentences
from opt_prep.pairing.discovery import open_inputs
from opt_prep.pairing.input import PairInput
from opt_prep.sets.pool import document_pool
from opt_prep.storage import files, locations

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommonText:
    """`sentences` says how many of the different `documents` have each one, which is `min_docs` or more."""

    sentences: dict[str, int]
    documents: int
    min_docs: int


def open_either(inputs: Sequence[str], reading: ReadOptions) -> DocumentStore | list[PairInput]:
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
        return DocumentStore(inputs, reading)
    try:
        return open_inputs(inputs, reading)
    except InputError as error:
        if any(format_named_by(each) and not _names_documents(each, reading) for each in inputs):
            raise
        try:
            return DocumentStore(inputs, reading)
        except InputError:
            raise error from None


def find_common(
    opened: DocumentStore | list[PairInput],
    indexer: Indexer,
    least: int | None,
    jobs: int | None,
    stages: Stages,
) -> CommonText:
    with document_pool(indexer.settings, jobs) as pool:
        if isinstance(opened, list):
            progress = stages("document")
            for batch in checked_batches(opened, jobs):
                known = len(pool)
                pool.add(batch.source)
                pool.add(batch.target)
                if progress:
                    progress(len(pool) - known, None)
            opened = pool.documents
        segments = indexer.plan(opened, pool.store, "documents")
        run_stage(indexer.stage(), RunOptions(jobs=jobs), stages)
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
