"""Passages alone, for the commands that need no rows."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import PairBatch
from opt_prep.core.settings import Settings
from opt_prep.documents.document import Text
from opt_prep.matching.passages.passage_columns import passage_columns
from opt_prep.pairing.batches import pairs_of_texts
from opt_prep.similarity.interface import Sides
from opt_prep.similarity.overlap import weighted_words
from opt_prep.similarity.terms import Terms, index_terms
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import scanner_for

if TYPE_CHECKING:
    from opt_prep.similarity.meaning import Meaning


class PassageFinder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._scanner = settings, functools.partial(scanner_for, settings)

    def of_texts(
        self, sources: Sequence[Text], targets: Sequence[Text]
    ) -> Iterator[tuple[PairBatch, dict[str, pa.Array]]]:
        """Parts of the pairs, whose `records` are their places, each with its columns."""
        ids = [arrays.repeated("", len(sources))] * 2
        for whole in pairs_of_texts(ids, (sources, targets), np.arange(len(sources))).batches:
            for batch in by_languages(whole):
                sides = scan_pairs(batch, self._settings.lang, self._scanner)
                meaning = meaning_of(batch, sides, self._settings)
                yield batch, passage_columns(sides, self._scanner(sides[0].lang).lexicon(), meaning)


def meaning_of(
    batch: PairBatch, sides: Sides, settings: Settings, terms: Terms | None = None
) -> "Meaning | None":
    """Takes a batch in one language, and its stems."""
    if settings.meaning == "off":
        return None
    from opt_prep.similarity.meaning import Meaning

    assert batch.languages
    return Meaning(sides, weighted_words(terms or index_terms(*sides)).overlap, batch.languages, settings)
