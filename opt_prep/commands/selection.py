"""What `select` returns for one pair."""

from collections.abc import Callable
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


class Piece(NamedTuple):
    """A run of `equal` words, or two sentences that are `reworded` or `translated`."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int
    kind: str


class Passage(NamedTuple):
    """Offsets count code points, and are None for a list of sentences. The last sentence is included."""

    source_start: int | None
    source_end: int | None
    target_start: int | None
    target_end: int | None
    source_first: int
    source_last: int
    target_first: int
    target_last: int
    similarity: float
    kind: str
    evidence: float
    pieces: list[Piece]


class Link(NamedTuple):
    source: int
    target: int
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
    # None unless they were asked for.
    passages: list[Passage] | None = None
    source_matched: float | None = None
    target_matched: float | None = None
    links: list[Link] | None = None


def selection_of(row: dict[str, Any]) -> Selection:
    """From a shard row."""
    values: dict[str, Any] = {field.name: row.get(field.name) for field in fields(Selection)}
    kinds: dict[str, Callable[..., Any]] = {
        "alignments": Alignment,
        "source_spans": Span,
        "target_spans": Span,
        "passages": _passage,
        "links": Link,
    }
    for name, kind in kinds.items():
        values[name] = values[name] and [kind(**each) for each in row[name]]
    return Selection(**values)


def _passage(pieces: list[dict[str, Any]], **fields: Any) -> Passage:
    return Passage(**fields, pieces=[Piece(**piece) for piece in pieces])
