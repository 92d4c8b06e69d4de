"""The ways to measure how similar two sentences are. `COSTS` lists them by their names under `--cost`."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from opt_prep.core.settings import Settings
from opt_prep.core.sparse import SparseMatrices
from opt_prep.matching.presets import preset_for
from opt_prep.similarity.budget import check_links, links_needed
from opt_prep.similarity.embedding import load_encoder
from opt_prep.similarity.inverted_index import Overlap, find_links
from opt_prep.similarity.overlap import plain_overlap, weighted_overlap
from opt_prep.similarity.terms import Terms
from opt_prep.text.scanned import Scanned

Sides = tuple[Scanned, Scanned]


class Cost(ABC):
    """Works in two steps, so that a thread can wait for memory between them."""

    # Whether a link gains from its neighbours and loses by its copies.
    in_context = False
    # The solver's view: the similarity of sentences that have no link, and the unit of `reg`.
    background = -math.inf
    gain = 1.0

    def __init__(self, settings: Settings) -> None:
        self._max_links = settings.max_links

    @abstractmethod
    def prepare(self, sides: Sides, terms: Terms) -> tuple[Any, int]:
        """What `similarities` needs, and the number of links to make room for."""

    @abstractmethod
    def similarities(self, prepared: Any, links: int) -> SparseMatrices: ...


class WordOverlap(Cost):
    """Sentences are linked when they share a word."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        preset = preset_for(settings)
        self._weigh = weighted_overlap if preset.weighted else plain_overlap
        self.in_context = preset.weighted
        self.background, self.gain = -preset.unmatched_cost / preset.gain, preset.gain

    def prepare(self, sides: Sides, terms: Terms) -> tuple[Overlap, int]:
        overlap = self._weigh(terms)
        return overlap, links_needed(overlap, self._max_links)

    def similarities(self, prepared: Overlap, links: int) -> SparseMatrices:
        return find_links(prepared, links)


class EmbeddingCosine(Cost):
    """Every sentence is linked to every sentence of the other side."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._encoder = load_encoder(settings.encoder)

    def prepare(self, sides: Sides, terms: Terms) -> tuple[Sides, int]:
        heights, widths = (np.diff(side.sentences.bounds) for side in sides)
        return sides, check_links(int(heights @ widths), len(heights), self._max_links)

    def similarities(self, prepared: Sides, links: int) -> SparseMatrices:
        return self._encoder.similarities(*prepared)


COSTS: dict[str, type[WordOverlap | EmbeddingCosine]] = {"overlap": WordOverlap, "embedding": EmbeddingCosine}
