"""A shard row as the matchers see it."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from opt_prep.core.schema import SIDES

PAIR_COLUMNS = [f"{side}_{part}" for side in SIDES for part in ("sentences", "indices", "scores", "gold")]


@dataclass(frozen=True)
class SelectedSentences:
    """The selected sentences of one side, in document order."""

    sentences: list[str]
    indices: list[int]
    scores: list[float]
    gold: list[int] | None = None

    def best_first(self) -> list[int]:
        """Positions by falling score; ties go to the earlier sentence."""
        return sorted(range(len(self.scores)), key=lambda position: -self.scores[position])

    def best(self, count: int) -> "SelectedSentences":
        """The same document with only its `count` best sentences."""
        return self if len(self.sentences) <= count else self.only(self.best_first()[:count])

    def only(self, positions: Iterable[int]) -> "SelectedSentences":
        kept = sorted(positions)
        return SelectedSentences(
            [self.sentences[position] for position in kept],
            [self.indices[position] for position in kept],
            [self.scores[position] for position in kept],
            self.gold,
        )


Pair = tuple[SelectedSentences, SelectedSentences]


def pairs_of(rows: pa.RecordBatch | pa.Table) -> list[Pair]:
    columns = [rows[name].to_pylist() for name in PAIR_COLUMNS]
    return [(SelectedSentences(*row[:4]), SelectedSentences(*row[4:])) for row in zip(*columns, strict=True)]
