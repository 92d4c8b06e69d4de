"""A batch of pairs with their similarities: all that a selector may look at."""

from dataclasses import dataclass, field

import numpy as np

from opt_prep.core.arrays import Floats, Hashes
from opt_prep.core.batch import PairBatch
from opt_prep.core.blocks import Blocks
from opt_prep.costs.terms import Terms
from opt_prep.selection.sums import best_similarities
from opt_prep.text.fingerprints import fingerprints
from opt_prep.text.scanner import Scanned
from opt_prep.transport.problem import Plans


@dataclass(frozen=True)
class Comparison:
    """Source sentences are the rows of `similarities`, and target sentences its columns."""

    batch: PairBatch
    sides: tuple[Scanned, Scanned]
    terms: Terms
    similarities: Blocks
    # Whether every entry is stored, as for embeddings. Otherwise the missing ones are 0.
    dense: bool = False
    # For each side: every sentence's best similarity, and every document's hash.
    best: tuple[Floats, Floats] = field(init=False)
    fingerprints: tuple[Hashes, Hashes] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "best", best_similarities(self.similarities))
        hashes = tuple(fingerprints(side.data, side.offsets) for side in self.sides)
        object.__setattr__(self, "fingerprints", hashes)

    def sentence_counts(self) -> tuple[np.ndarray, np.ndarray]:
        return np.diff(self.similarities.row_bounds), np.diff(self.similarities.column_bounds)


@dataclass(frozen=True)
class Scores:
    """A selector's verdict: one number a sentence, higher is better, and the plans if a solver ran."""

    source: Floats
    target: Floats
    plans: Plans | None = None
