"""`common`: the sentences that many documents have, whether those come as a collection or in pairs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.corpus.listing import holds_documents, open_corpus
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files import access, locations
from opt_prep.files.formats import format_named_by
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.pool import document_pool
from opt_prep.mining.segments import Indexer
from opt_prep.mining.survey import repeated_sentences
from opt_prep.runs.job import checked_batches
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import least_documents
from opt_prep.runs.stages import Stages, run_stage

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommonText:
    """`sentences` says how many of the different `documents` have each one, which is `min_docs` or more."""

    sentences: dict[str, int]
    documents: int
    min_docs: int


def open_either(inputs: Sequence[str], reading: ReadOptions) -> Corpus | list[PairInput]:
    """Open the inputs as pairs or as documents. A folder is read for its pairs if it has any."""
    says_pairs = (
        reading.dataset
        or reading.cross
        or reading.line_pairs
        or reading.source_col
        or any(reading.document_tables())
    )
    if says_pairs or not inputs or locations.STDIN in inputs:
        return open_inputs(inputs, reading)
    if all(_names_documents(location, reading) for location in inputs):
        return open_corpus(inputs, reading)
    try:
        return open_inputs(inputs, reading)
    except InputError as error:
        # A table that holds no documents was meant to be pairs, so its error stands.
        if any(format_named_by(location) and not _names_documents(location, reading) for location in inputs):
            raise
        try:
            return open_corpus(inputs, reading)
        except InputError:
            raise error from None


def find_common(
    opened: Corpus | list[PairInput],
    indexer: Indexer,
    least: int | None,
    jobs: int | None,
    stages: Stages,
) -> CommonText:
    """Find the sentences of at least `least` documents. By default that number grows with the collection."""
    with document_pool(indexer.settings, jobs) as pool:
        if isinstance(opened, list):
            progress = stages("document")
            for batch in checked_batches(opened, jobs):
                known = len(pool)
                pool.add(batch.source)
                pool.add(batch.target)
                if progress:
                    progress(len(pool) - known, None)
            opened = pool.corpus
        segments = indexer.plan(opened, pool.store, "documents")
        run_stage(indexer.stage(), RunOptions(jobs=jobs), stages)
        catalogue = Catalogue(segments)
        for fault in catalogue.faults.values():
            _log.warning("skipped: %s", fault)
        least = least or least_documents(catalogue.distinct())
        repeated = repeated_sentences(catalogue, least, indexer.settings)
    counts = {sentence.text: len(sentence.documents) for sentence in repeated}
    return CommonText(counts, catalogue.distinct(), least)


def _names_documents(location: str, reading: ReadOptions) -> bool:
    """Whether this is surely a document or a table of documents."""
    if format_named_by(location):
        # Of the tables that a pattern names, the first stands for all.
        tables = access.expand(location) or [location]
        return holds_documents(tables[0], reading)
    return locations.suffix_of(location) in DOCUMENT_SUFFIXES
