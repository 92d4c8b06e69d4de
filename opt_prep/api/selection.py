"""What `select` returns for one pair."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple


class Span(NamedTuple):
    start: int
    end: int


class Alignment(NamedTuple):
    source: int
    target: int
    mass: float | None
    similarity: float


@dataclass(frozen=True)
class Selection:
    """One pair's result. Each field is the shard column of the same name."""

    source_text: str
    target_text: str
    source_sentences: list[str]
    target_sentences: list[str]
    source_indices: list[int]
    target_indices: list[int]
    source_scores: list[float]
    target_scores: list[float]
    source_spans: list[Span] | None
    target_spans: list[Span] | None
    source_count: int
    target_count: int
    alignments: list[Alignment]
    score: float
    source_coverage: float
    target_coverage: float
    cosine: float
    converged: bool | None


def selection_of(row: dict[str, Any]) -> Selection:
    """From a shard row."""
    values = {field.name: row[field.name] for field in fields(Selection)}
    values["alignments"] = [Alignment(**alignment) for alignment in row["alignments"]]
    for name in ("source_spans", "target_spans"):
        values[name] = row[name] and [Span(**span) for span in row[name]]
    return Selection(**values)
