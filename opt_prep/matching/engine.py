"""The whole way from a batch of pairs to its rows: scan, compare, score and choose.

Modules that only some options need are imported late, since loading their kernels takes time.
"""

import contextlib
import functools
import json
import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from opt_prep.base.arrays import Ints, bytes_held, offsets_in
from opt_prep.base.batch import LoadedPairs, PairBatch, Reject
from opt_prep.base.errors import PairError
from opt_prep.base.resources import StageTimes
from opt_prep.base.schema import ALGORITHM_REVISION, FORMAT_VERSION
from opt_prep.base.settings import Settings
from opt_prep.matching.choice import choose, window_for
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.embedding import EmbeddingCosine, load_encoder
from opt_prep.matching.overlap import TOO_LARGE, EntryBudget, Sides, Similarity, plain_words, weighted_words
from opt_prep.matching.presets import preset_for, resolve
from opt_prep.matching.rows import build_rows
from opt_prep.matching.selectors import BLIND_SELECTORS, SELECTORS
from opt_prep.matching.terms import DocumentTerms, Terms, index_against, index_documents, index_terms
from opt_prep.text.detection import AUTO, ENGLISH
from opt_prep.text.pair_languages import PairScanners, by_languages, scan_pairs, scanners_for
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner

if TYPE_CHECKING:
    from opt_prep.matching.meaning import Meaning
    from opt_prep.matching.passages.finder import PassageFinder
    from opt_prep.matching.ranker import Ranker

_Result = TypeVar("_Result")

_engines: weakref.WeakSet["Engine"] = weakref.WeakSet()


class PreparedTargets:
    """Documents in one language that are the targets of many batches. Threads may share them.

    They are scanned once for each set of rules for words, since the source's language has a say in those.
    """

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts
        self._scans: dict[tuple[Scanner, Scanner], tuple[Scanned, DocumentTerms]] = {}

    def scan(self, scanners: PairScanners, documents: Ints) -> tuple[Scanned, DocumentTerms]:
        """Return the scan of these documents, and the terms of all."""
        key = scanners.target, scanners.words
        # Without a lock, which a fork could find held. At worst two threads do the same work.
        if key not in self._scans:
            scanned = scanners.target.scan(self.texts, "target", scanners.words)
            self._scans[key] = scanned, index_documents(scanned)
        scanned, terms = self._scans[key]
        if np.array_equal(documents, np.arange(len(self.texts))):
            return scanned, terms
        if scanned.from_lists:
            return scanners.target.scan(self.texts.take(documents), "target", scanners.words), terms
        return scanned.take(documents), terms

    def nbytes(self) -> int:
        """Return the memory of the texts and of their scans."""
        scans = [(vars(scanned), vars(scanned.clean), terms) for scanned, terms in list(self._scans.values())]
        return bytes_held([self.texts, scans])


@dataclass(frozen=True, kw_only=True)
class PreparedBatch(PairBatch):
    """A batch whose `records` are the numbers of its targets among the `prepared` ones."""

    prepared: PreparedTargets


class Engine:
    """Turns pairs into rows under fixed settings. Threads may share one engine.

    A row depends on its own pair and the settings, and on nothing else. `select`, `with_passages` and
    `compare` take a batch whose pairs are all in the same languages, and raise `PairError` if it holds a bad
    pair or is too large. `in_parts` applies them to any batch.
    """

    def __init__(self, settings: Settings) -> None:
        settings = resolve(settings)
        preset = preset_for(settings)
        self.settings = settings
        self._renew_locks()
        _engines.add(self)
        self._weighted = preset.weighted

        # These two take a language, and return its scanner.
        self.scanner = functools.cache(
            functools.partial(Scanner, settings, drop_stop_words=preset.drop_stop_words, stem=preset.stem)
        )
        self._stem_scanner = self.scanner
        if not (preset.drop_stop_words and preset.stem):
            # Passages are found in stems without stop words, under every preset.
            self._stem_scanner = functools.cache(functools.partial(Scanner, settings))
        self._tables_hash = self.scanner(ENGLISH).tables_hash()

        # A model, ranker or tokenizer that does not load must stop the run before it writes anything.
        self._encoder = load_encoder(str(settings.encoder)) if settings.cost == "embedding" else None
        self._model_revisions = self._check_models()
        self._ranker = self._load_ranker() if settings.ranker else None
        window_for(settings)

    def description(self) -> dict[str, Any]:
        """Return all that decides the rows, as shards record it."""
        description = {
            "format_version": FORMAT_VERSION,
            "algorithm": ALGORITHM_REVISION,
            "settings": self.settings.to_dict(),
            "word_tables": self._tables_hash,
        }
        if self._model_revisions:
            description["models"] = self._model_revisions
        return description

    def in_parts(
        self, work: Callable[[PairBatch], _Result], loaded: LoadedPairs
    ) -> tuple[list[_Result], list[Reject]]:
        """Apply `work` to all pairs. Return its results, and the rejects in the order of the input.

        Each batch is first divided by language, so the results need not follow the order of the input.
        A part on which `work` fails is halved until the halves pass. A single pair that fails is rejected.
        """
        results = []
        rejects = list(loaded.rejects)
        stack = [batch for batch in reversed(loaded.batches) if len(batch)]
        while stack:
            batch = stack.pop()
            try:
                parts = self._divide_by_language(batch)
                if len(parts) == 1:
                    results.append(work(parts[0]))
                else:
                    stack += reversed(parts)
            except PairError as error:
                if len(batch) == 1:
                    rejects.append(Reject(int(batch.records[0]), str(error)))
                else:
                    first_half, second_half = np.array_split(np.arange(len(batch)), 2)
                    stack += [batch.take(second_half), batch.take(first_half)]
        return results, sorted(rejects, key=lambda reject: reject.record)

    def select(self, batch: PairBatch, shape: pa.Schema) -> pa.RecordBatch:
        """Return the batch's rows, with the columns of `shape`."""
        with self.compare(batch) as comparison:
            with self.times.stage("solve"):
                scores = self.score(comparison, self.settings)
            with self.times.stage("rows"):
                kept = choose(comparison, scores, self.settings)
                return build_rows(comparison, scores, kept, shape)

    def with_passages(self, batch: PairBatch) -> PairBatch:
        """Return the pairs that have a passage, with the columns of passages among their kept columns."""
        batch = self._with_languages(batch)
        with _refusing_too_large(), self.times.stage("passages"):
            columns = self._finder().of_batch(batch)
        passage_counts = np.diff(offsets_in(columns["passages"]))
        return replace(batch, kept=batch.kept | columns).take(np.flatnonzero(passage_counts))

    @contextlib.contextmanager
    def compare(self, batch: PairBatch) -> Iterator[Comparison]:
        """Compare the sentences of each pair.

        The similarities count against the threads' budget of memory until the `with` block ends.
        """
        batch = self._with_languages(batch)
        with _refusing_too_large():
            sides, terms = self.scan(batch)
            with self.times.stage("index"):
                similarity = self._similarity(sides, terms)
                entries = similarity.entries_needed(self.settings.max_links)
            with self._budget.hold(entries):
                yield self._comparison(batch, sides, terms, similarity, entries)

    def scan(self, batch: PairBatch) -> tuple[Sides, Terms]:
        """Return the sentences, words and terms of a batch whose languages are known."""
        if not isinstance(batch, PreparedBatch):
            with self.times.stage("scan"):
                sides = scan_pairs(batch, self.settings.lang, self.scanner)
            with self.times.stage("index"):
                return sides, index_terms(*sides)
        with self.times.stage("scan"):
            scanners = scanners_for(batch, self.settings.lang, self.scanner)
            source = scanners.source.scan(batch.source.text, "source", scanners.words)
            target, known = batch.prepared.scan(scanners, batch.records)
        with self.times.stage("index"):
            return (source, target), index_against(source, target, known, batch.records)

    def score(self, comparison: Comparison, settings: Settings) -> Scores:
        """Score each sentence. `settings` may differ from the engine's in the selector and its options."""
        scores = SELECTORS[settings.selector](comparison, settings)
        if self._ranker:
            return self._ranker(comparison.sides[0].lang).rescore(comparison, scores)
        return scores

    def _renew_locks(self) -> None:
        self.times = StageTimes()
        self._budget = EntryBudget()

    def _check_models(self) -> dict[str, str]:
        """Check that the models can be used, and return the revision of each."""
        revisions = {}
        if self._encoder:
            self._encoder.check()
            revisions[self._encoder.name] = self._encoder.revision
        if self.settings.meaning != "off":
            from opt_prep.matching.meaning import check_models

            revisions |= check_models(self.settings)
        return revisions

    def _load_ranker(self) -> Callable[[str], "Ranker"]:
        """Return a function from a language to the ranker, whose words are stemmed for that language."""
        from opt_prep.matching.ranker import Ranker, check_fits

        settings = self.settings
        scanner = self.scanner
        check_fits(json.loads(str(settings.ranker)), settings)
        return functools.cache(lambda lang: Ranker(settings, scanner(lang)))

    def _divide_by_language(self, batch: PairBatch) -> list[PairBatch]:
        for_meaning = self.settings.meaning != "off"
        if batch.languages or (self.settings.lang != AUTO and not for_meaning):
            return [batch]
        with _refusing_too_large(), self.times.stage("scan"):
            return by_languages(batch, for_meaning=for_meaning)

    def _with_languages(self, batch: PairBatch) -> PairBatch:
        """Detect the languages of a batch that has not come through `in_parts`, such as a single pair."""
        parts = self._divide_by_language(batch)
        if len(parts) > 1:
            raise ValueError("the pairs of a batch are in different languages; use Engine.in_parts")
        return parts[0]

    def _similarity(self, sides: Sides, terms: Terms) -> Similarity:
        """Return the measure by which sentences are kept."""
        if self._encoder:
            return EmbeddingCosine(sides, self._encoder)
        return weighted_words(terms) if self._weighted else plain_words(terms)

    def _comparison(
        self, batch: PairBatch, sides: Sides, terms: Terms, similarity: Similarity, entries: int
    ) -> Comparison:
        matches, meaning = self._passages(batch, sides, terms)
        if self.settings.links:
            matches["links"] = self._links(sides, meaning)
        if similarity.is_dense or self.settings.selector in BLIND_SELECTORS:
            # Meaning adds nothing to an encoder's cosines, or for a selector that ignores the words.
            meaning = None
        with self.times.stage("compare"):
            matrices = similarity.matrices(entries)
            if meaning and meaning.is_translated:
                matrices = meaning.add_translations(matrices)
            comparison = Comparison(
                batch,
                sides,
                terms,
                matrices,
                matches,
                is_dense=similarity.is_dense,
                in_context=self._weighted and not similarity.is_dense,
            )
            if meaning and meaning.is_full and not meaning.is_translated:
                comparison.similarities = meaning.add_encoder(comparison)
        return comparison

    def _passages(
        self, batch: PairBatch, sides: Sides, terms: Terms
    ) -> tuple[dict[str, pa.Array], "Meaning | None"]:
        """Return the columns of passages if the rows still need them, and the meaning if that is on."""
        needs_passages = self.settings.passages and "passages" not in batch.kept
        if not needs_passages and self.settings.meaning == "off":
            return {}, None
        with self.times.stage("passages"):
            finder = self._finder()
            if self._stem_scanner is self.scanner:
                stems = sides
                meaning = finder.meaning(batch, stems, terms)
            else:
                stems = finder.stems(batch)
                meaning = finder.meaning(batch, stems, None)
            columns = finder.columns(batch, stems, meaning) if needs_passages else {}
        return columns, meaning

    def _links(self, sides: Sides, meaning: "Meaning | None") -> pa.Array:
        from opt_prep.matching.links import link_column, links_by_letters

        with self.times.stage("links"):
            links = links_by_letters(sides, self.scanner(sides[0].lang).language.characters)
            if meaning:
                from opt_prep.matching.links_by_meaning import with_meaning

                links = with_meaning(links, meaning)
            return link_column(sides, links)

    def _finder(self) -> "PassageFinder":
        from opt_prep.matching.passages.finder import PassageFinder

        return PassageFinder(self.settings, self._stem_scanner)


def _renew_all_locks() -> None:
    """A forked process lacks the threads that would release the locks, or give back their budget."""
    for engine in _engines:
        engine._renew_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all_locks)


@contextlib.contextmanager
def _refusing_too_large() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise PairError(f"the pair {TOO_LARGE}") from None
