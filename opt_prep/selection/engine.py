"""The whole way from a batch of pairs to its rows, under fixed settings."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from opt_prep.core.batch import PairBatch, Reject
from opt_prep.core.blocks import Blocks
from opt_prep.core.errors import PairError
from opt_prep.core.schema import ALGORITHM_REVISION, FORMAT_VERSION
from opt_prep.core.settings import Settings
from opt_prep.core.timing import StageTimes
from opt_prep.costs.embedding import load_encoder
from opt_prep.costs.links import find_links
from opt_prep.costs.overlap import plain_overlap, weighted_overlap
from opt_prep.costs.terms import Terms, index_terms
from opt_prep.selection.budget import BatchTooLargeError, LinkBudget, check_links, links_needed
from opt_prep.selection.choice import choose, window_for
from opt_prep.selection.comparison import Comparison, Scores
from opt_prep.selection.presets import preset_for, resolve
from opt_prep.selection.ranking import Choice
from opt_prep.selection.rows import build_rows
from opt_prep.selection.selectors import SELECTORS
from opt_prep.text.scanner import Scanned, Scanner

_Result = TypeVar("_Result")


class Engine:
    """Threads may share one. A row depends on its own pair and the settings, and on nothing else."""

    def __init__(self, settings: Settings) -> None:
        self.settings = resolve(settings)
        self.times = StageTimes()
        self._preset = preset_for(settings)
        self.scanner = Scanner(settings, drop_stop_words=self._preset.drop_stop_words, stem=self._preset.stem)
        self._budget = LinkBudget()
        self._encoder = load_encoder(self.settings.encoder) if self.settings.encoder else None
        # A tokenizer that does not load must stop the run before it writes anything.
        window_for(self.settings)

    def description(self) -> dict[str, Any]:
        """All that decides the rows, as shards record it."""
        return {
            "format_version": FORMAT_VERSION,
            "algorithm": ALGORITHM_REVISION,
            "settings": self.settings.to_dict(),
            "word_tables": self.scanner.tables_hash(),
        }

    def apply(self, batch: PairBatch, use: Callable[[Comparison], _Result]) -> Iterator[_Result | Reject]:
        """Compare the pairs and pass them to `use`, in order, in as many parts as memory demands.

        A pair that cannot be processed gives a `Reject` in its place.
        """
        pending = [batch] if len(batch) else []
        while pending:
            part = pending.pop()
            try:
                result = self._compare(part, use)
            except (BatchTooLargeError, PairError) as error:
                if len(part) == 1:
                    yield Reject(int(part.records[0]), str(error))
                else:
                    first, second = np.array_split(np.arange(len(part)), 2)
                    pending += [part.take(second), part.take(first)]
            else:
                yield result

    def score(self, comparison: Comparison) -> Scores:
        with self.times.stage("solve"):
            return SELECTORS[self.settings.selector](comparison, self.settings)

    def choose(self, comparison: Comparison, scores: Scores) -> tuple[Choice, Choice]:
        """The sentences that each side keeps, in document order."""
        return choose(comparison, scores, self.settings)

    def rows(self, comparison: Comparison, shape: pa.Schema) -> pa.RecordBatch:
        scores = self.score(comparison)
        with self.times.stage("rows"):
            return build_rows(comparison, scores, self.choose(comparison, scores), shape)

    def _compare(self, batch: PairBatch, use: Callable[[Comparison], _Result]) -> _Result:
        with self.times.stage("scan"):
            sides = (
                self.scanner.scan(batch.source.text, "source"),
                self.scanner.scan(batch.target.text, "target"),
            )
        with self.times.stage("index"):
            terms = index_terms(*sides)
            links, compute = self._similarities(sides, terms)
        with self._budget.hold(links):
            with self.times.stage("compare"):
                dense = self._encoder is not None
                comparison = Comparison(
                    batch, sides, terms, compute(), dense, self._preset.weighted and not dense
                )
            return use(comparison)

    def _similarities(self, sides: tuple[Scanned, Scanned], terms: Terms) -> tuple[int, Callable[[], Blocks]]:
        """How many links the batch needs, and what computes them once there is room."""
        if encoder := self._encoder:
            heights, widths = (np.diff(side.sentences.bounds) for side in sides)
            links = check_links(int(heights @ widths), len(heights), self.settings.max_links)
            return links, lambda: encoder.similarities(*sides)
        overlap = weighted_overlap(terms) if self._preset.weighted else plain_overlap(terms)
        links = links_needed(overlap, self.settings.max_links)
        return links, lambda: find_links(overlap, links)
