"""The whole way from a batch of pairs to its rows, under fixed settings."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from opt_prep.base.arrays import offsets_in
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject
from opt_prep.base.errors import PairError
from opt_prep.base.resources import StageTimes
from opt_prep.base.schema import ALGORITHM_REVISION, FORMAT_VERSION
from opt_prep.base.settings import Settings
from opt_prep.matching.choice import choose, window_for
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.embedding import EmbeddingCosine, load_encoder
from opt_prep.matching.overlap import (
    TOO_LARGE,
    BatchTooLargeError,
    LinkBudget,
    Sides,
    Similarity,
    letter_runs,
    plain_words,
    weighted_words,
)
from opt_prep.matching.presets import check_fits, preset_for, resolve
from opt_prep.matching.rows import build_rows
from opt_prep.matching.selectors import BLIND_SELECTORS, SELECTORS
from opt_prep.matching.terms import Terms, index_terms
from opt_prep.text.detection import AUTO, ENGLISH
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import Scanner

if TYPE_CHECKING:
    from opt_prep.matching.meaning import Meaning
    from opt_prep.matching.passages.finder import PassageFinder

_Result = TypeVar("_Result")


class SplitBatchError(Exception):
    """Its argument is the parts that the batch must be taken in."""


class Engine:
    """Scans, compares, scores and chooses. Threads may share one.

    A row depends on its own pair and the settings, and on nothing else.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings = resolve(settings)
        self.times = StageTimes()
        preset = preset_for(settings)
        rules: dict[str, Any] = {"drop_stop_words": preset.drop_stop_words, "stem": preset.stem}
        # By language.
        self.scanner = functools.cache(functools.partial(Scanner, settings, **rules))
        # Passages are found in the same words under every preset.
        self._stem_scanner = (
            self.scanner if all(rules.values()) else functools.cache(functools.partial(Scanner, settings))
        )
        self._tables_hash = self.scanner(ENGLISH).tables_hash()
        self._budget = LinkBudget()
        self._weighted = preset.weighted
        self._encoder = load_encoder(str(settings.encoder)) if settings.cost == "embedding" else None
        self._models = {self._encoder.name: self._encoder.revision} if self._encoder else {}
        if self._encoder:
            self._encoder.check()
        if settings.meaning != "off":
            from opt_prep.matching.meaning import check_models

            self._models |= check_models(settings)
        self._ranker = None
        if settings.ranker:
            from opt_prep.matching.ranker import Ranker

            check_fits(json.loads(str(settings.ranker)), settings)
            self._ranker = functools.cache(lambda lang: Ranker(settings, self.scanner(lang)))
        # A tokenizer that does not load must stop the run before it writes anything.
        window_for(self.settings)

    def description(self) -> dict[str, Any]:
        """All that decides the rows, as shards record it."""
        return {
            "format_version": FORMAT_VERSION,
            "algorithm": ALGORITHM_REVISION,
            "settings": self.settings.to_dict(),
            "word_tables": self._tables_hash,
        } | ({"models": self._models} if self._models else {})

    def select(self, batch: PairBatch, shape: pa.Schema) -> pa.RecordBatch:
        """The batch's rows. It raises what `compare` does."""
        with self.compare(batch) as comparison:
            with self.times.stage("solve"):
                scores = self.score(comparison, self.settings)
            with self.times.stage("rows"):
                return build_rows(comparison, scores, choose(comparison, scores, self.settings), shape)

    def with_passages(self, batch: PairBatch) -> PairBatch:
        """The pairs that have any, with those columns among the kept ones. It raises what `compare` does."""
        with _refusing_too_large(), self.times.stage("passages"):
            batch = self.in_one_language(batch)
            columns = self._finder().of_batch(batch)
        found = np.flatnonzero(np.diff(offsets_in(columns["passages"])))
        return replace(batch, kept=batch.kept | columns).take(found)

    def score(self, comparison: Comparison, settings: Settings) -> Scores:
        """`settings` may differ from the engine's in the selector and its options."""
        scores = SELECTORS[settings.selector](comparison, settings)
        return self._ranker(comparison.sides[0].lang).rescore(comparison, scores) if self._ranker else scores

    @contextlib.contextmanager
    def compare(self, batch: PairBatch) -> Iterator[Comparison]:
        """The pairs' similarities. Their memory counts against the threads' budget until the block ends.

        Raises `PairError` for a bad pair, and `SplitBatchError` for pairs that must part; see `in_parts`.
        """
        with _refusing_too_large():
            with self.times.stage("scan"):
                batch = self.in_one_language(batch)
                sides = scan_pairs(batch, self.settings.lang, self.scanner)
            with self.times.stage("index"):
                terms = index_terms(*sides)
                similarity = self._similarity(sides, terms)
                links = similarity.links_needed(self.settings.max_links)
            with self._budget.hold(links):
                matches, meaning = self._matches(batch, sides, terms)
                in_context = self._weighted and not similarity.is_dense
                if similarity.is_dense or self.settings.selector in BLIND_SELECTORS:
                    meaning = None
                with self.times.stage("compare"):
                    matrices = similarity.matrices(links)
                    if meaning and meaning.is_translated:
                        from opt_prep.matching.weak_pairs import with_translations

                        matrices = with_translations(matrices, meaning)
                    comparison = Comparison(
                        batch,
                        sides,
                        terms,
                        matrices,
                        matches,
                        is_dense=similarity.is_dense,
                        in_context=in_context,
                    )
                    if meaning and meaning.is_full and not meaning.is_translated:
                        from opt_prep.matching.weak_pairs import with_encoder

                        comparison.similarities = with_encoder(comparison, meaning)
                yield comparison

    def in_one_language(self, batch: PairBatch) -> PairBatch:
        for_meaning = self.settings.meaning != "off"
        if self.settings.lang != AUTO and not for_meaning:
            return batch
        parts = by_languages(batch, for_meaning=for_meaning)
        if len(parts) > 1:
            raise SplitBatchError(parts)
        return parts[0]

    def _similarity(self, sides: Sides, terms: Terms) -> Similarity:
        """That by which sentences are kept."""
        if self._encoder:
            return EmbeddingCosine(sides, self._encoder)
        return weighted_words(terms) if self._weighted else plain_words(terms)

    def _finder(self) -> "PassageFinder":
        """Imported late, since loading a module of kernels takes time."""
        from opt_prep.matching.passages.finder import PassageFinder

        return PassageFinder(self.settings, self._stem_scanner)

    def _matches(
        self, batch: PairBatch, sides: Sides, terms: Terms
    ) -> tuple[dict[str, pa.Array], "Meaning | None"]:
        settings, columns, meaning = self.settings, dict[str, pa.Array](), None
        lacks_passages = settings.passages and "passages" not in batch.kept
        if lacks_passages or settings.meaning != "off":
            with self.times.stage("passages"):
                finder = self._finder()
                stems = sides if self._stem_scanner is self.scanner else finder.stems(batch)
                meaning = finder.meaning(batch, stems, terms if stems is sides else None)
                columns |= finder.columns(batch, stems, meaning) if lacks_passages else {}
        if settings.links:
            from opt_prep.matching.links import link_columns

            with self.times.stage("links"):
                letters = letter_runs(sides, self.scanner(sides[0].lang).language.characters)
                columns |= link_columns(sides, letters, meaning)
        return columns, meaning


@contextlib.contextmanager
def _refusing_too_large() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise PairError(f"the pair {TOO_LARGE}") from None


def in_parts(work: Callable[[PairBatch], _Result], loaded: LoadedPairs) -> tuple[list[_Result], list[Reject]]:
    """The results of `work` on the batches, and all rejects, in order.

    Pairs in other languages are taken apart, so they come later. A batch that is too large or holds a bad
    pair is halved until its parts pass or are single pairs.
    """
    results, rejects, pending = [], list(loaded.rejects), list(filter(len, reversed(loaded.batches)))
    while pending:
        part = pending.pop()
        try:
            results.append(work(part))
        except SplitBatchError as error:
            pending += reversed(error.args[0])
        except (BatchTooLargeError, PairError) as error:
            if len(part) == 1:
                rejects.append(Reject(int(part.records[0]), str(error)))
            else:
                first, second = np.array_split(np.arange(len(part)), 2)
                pending += [part.take(second), part.take(first)]
    return results, sorted(rejects, key=lambda reject: reject.record)
