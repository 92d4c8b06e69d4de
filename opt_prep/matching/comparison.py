"""A batch of pairs with their similarities: all that a selector may look at."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import PairBatch
from opt_prep.core.sparse import SparseMatrices
from opt_prep.similarity.context import add_context
from opt_prep.similarity.interface import Sides
from opt_prep.similarity.maxima import best_similarities
from opt_prep.similarity.repeats import find_originals
from opt_prep.similarity.terms import Terms
from opt_prep.transport.problem import TransportPlans


@dataclass
class Comparison:
    """Source sentences are the rows of `similarities`, and target sentences its columns."""

    batch: PairBatch
    sides: Sides
    terms: Terms
    similarities: SparseMatrices
    # The columns of passages and links, where those are asked for. No selector looks at them.
    matches: dict[str, pa.Array]
    # Whether every two sentences are linked, and whether context turns the similarities from s into S.
    is_dense: bool
    in_context: bool
    # For each side: every sentence's best similarity before context, and the first sentence with its words.
    best: tuple[Floats, Floats] = field(init=False)
    originals: tuple[Ints, Ints] = field(init=False)

    def __post_init__(self) -> None:
        terms = self.terms
        self.best = best_similarities(self.similarities)
        self.originals = (
            find_originals(terms.source, terms.word_ids),
            find_originals(terms.target, terms.word_ids),
        )
        if self.in_context:
            add_context(self.similarities, self.best, self.originals)

    def sentence_counts(self) -> tuple[Ints, Ints]:
        return np.diff(self.similarities.row_bounds), np.diff(self.similarities.column_bounds)


@dataclass(frozen=True)
class Scores:
    """A selector's verdict: one number a sentence, higher is better, and the plans if a solver ran."""

    source: Floats
    target: Floats
    plans: TransportPlans | None = None
