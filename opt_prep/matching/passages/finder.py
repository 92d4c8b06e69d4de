"""The way from pairs to their passages, which needs no rows."""

import functools
from collections.abc import Callable, Iterator, Sequence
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
from opt_prep.text.pair_languages import by_languages, scan_pairs, with_sentence_languages
from opt_prep.text.scanner import Scanner, scanner_for

if TYPE_CHECKING:
    from opt_prep.similarity.meaning import Meaning


class PassageFinder:
    def __init__(self, settings: Settings, scanner_of: Callable[[str], Scanner] | None = None) -> None:
        """`scanner_of` a language must give stems."""
        self._settings, self._scanner = settings, scanner_of or functools.partial(scanner_for, settings)

    def of_texts(
        self, sources: Sequence[Text], targets: Sequence[Text]
    ) -> Iterator[tuple[PairBatch, dict[str, pa.Array]]]:
        """Parts of the pairs, whose `records` are their places, each with its columns."""
        ids = [arrays.repeated("", len(sources))] * 2
        for whole in pairs_of_texts(ids, (sources, targets), np.arange(len(sources))).batches:
            for batch in by_languages(whole, for_meaning=self._settings.meaning != "off"):
                yield batch, self.of_batch(batch)

    def of_batch(self, batch: PairBatch) -> dict[str, pa.Array]:
        """This and the two below take a batch in one language."""
        stems = self.stems(batch)
        return self.columns(batch, stems, self.meaning(batch, stems))

    def stems(self, batch: PairBatch) -> Sides:
        return scan_pairs(batch, self._settings.lang, self._scanner)

    def meaning(self, batch: PairBatch, stems: Sides, terms: Terms | None = None) -> "Meaning | None":
        if self._settings.meaning == "off":
            return None
        from opt_prep.similarity.meaning import Meaning

        assert batch.languages
        stems = with_sentence_languages(batch, stems)
        return Meaning(
            stems, weighted_words(terms or index_terms(*stems)).overlap, batch.languages, self._settings
        )

    def columns(self, batch: PairBatch, stems: Sides, meaning: "Meaning | None") -> dict[str, pa.Array]:
        lexicon = self._scanner(stems[0].lang).lexicon()
        return passage_columns(stems, lexicon, meaning, batch.background, batch.records)
