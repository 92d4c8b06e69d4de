"""Everything that is shown about one pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES, optional_fields, row_schema
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.execution.job import DEFAULT_SHARD_SIZE
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.choice import choose
from opt_prep.matching.comparison import Comparison
from opt_prep.matching.engine import Engine
from opt_prep.matching.rows import build_rows
from opt_prep.pairing.input import PairInput
from opt_prep.reports.explain.plan import HeatMap, best_partners, heat_map
from opt_prep.reports.explain.words import Word, locate_words, split_at
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner


@dataclass(frozen=True)
class ExplainedDocument:
    """One document. Lists run over all its sentences."""

    role: str
    name: str
    sentences: list[str]
    scores: list[float]
    selected: frozenset[int]
    labelled: frozenset[int]
    # Each selected sentence's partner in `alignments`, where it has one.
    aligned: dict[int, int]
    # That partner, or else the best one, or -1; and their similarity.
    partners: list[int]
    similarities: list[float]


@dataclass(frozen=True)
class PairAnalysis:
    settings: Settings
    # The pair's shard row.
    row: dict[str, Any]
    sides: tuple[ExplainedDocument, ExplainedDocument]
    heat: HeatMap
    scanner: Scanner
    # The documents as given, and their files if they have no ids.
    texts: list[str | list[str]]
    names: Sequence[str]

    def words(self, side: int, sentence: int) -> list[Word]:
        return locate_words(self.sides[side].sentences[sentence], self.scanner)

    def pieces(self, side: int, sentence: int) -> list[str]:
        """A sentence in pieces; every second one is shared with the sentence that it is aligned to."""
        text, partner = self.sides[side].sentences[sentence], self.sides[side].aligned.get(sentence)
        if partner is None:
            return [text]
        return split_at(text, self.words(side, sentence), {word.id for word in self.words(1 - side, partner)})

    def summary(self) -> list[str]:
        row, settings = self.row, self.settings
        lines = [
            f"score {row['score']:.3f}, coverage {row['source_coverage']:.3f} of the source and "
            f"{row['target_coverage']:.3f} of the target, cosine {row['cosine']:.3f}",
            f"preset {settings.preset}, cost {settings.cost}, selector {settings.selector}, k {settings.k}, "
            f"eps {settings.eps}" + (", inverted" if settings.invert else ""),
        ]
        if settings.passages:
            shares = (f"{row[f'{side}_matched']:.1%} of the {side}" for side in SIDES)
            lines.append(f"{counted(len(row['passages']), 'passage')}, with {' and '.join(shares)}")
        return lines + (["the solver did not converge"] if row["converged"] is False else [])


def analyse(pair: PairBatch, settings: Settings, names: Sequence[str] | None = None) -> PairAnalysis:
    """Takes a batch of one pair. Without `names`, the documents go by their ids."""
    engine = Engine(settings)
    with engine.compare(pair) as comparison:
        return _analyse(engine, names, comparison)


def find_pair(inputs: Sequence[PairInput], row: int | None, pair_id: str | None) -> PairBatch:
    """The pair with this id, or in this row, counted from 1 through the inputs. Other rows may be bad."""
    seen = 0
    for pair_input in inputs:
        for chunk in pair_input.chunks(DEFAULT_SHARD_SIZE):
            if pair_id is not None:
                for batch in pair_input.load(chunk).batches:
                    if pair_id in (ids := batch.ids.to_pylist()):
                        return batch.take(np.array([ids.index(pair_id)]))
            elif row is not None and row <= seen + chunk.count:
                return _record(pair_input, chunk, chunk.first + row - seen - 1)
            seen += chunk.count
    wanted = f"row {row:,}" if pair_id is None else f"pair with the id {pair_id!r}"
    raise InputError(f"there is no {wanted}; the input has {seen:,} rows")


def _record(pair_input: PairInput, chunk: Chunk, record: int) -> PairBatch:
    loaded = pair_input.load(chunk)
    for reject in loaded.rejects:
        if reject.record == record:
            raise InputError(f"{pair_input.place(record)}: {reject.cause}")
    (batch,) = (batch for batch in loaded.batches if record in batch.records)
    return batch.take(np.flatnonzero(batch.records == record))


def _for_all(side: Scanned, values: np.ndarray, ignored: int) -> np.ndarray:
    """With a value for each ignored sentence too."""
    spread = np.full(side.counts()[0], ignored, values.dtype)
    spread[side.whole.kept] = values
    return spread


def _analyse(engine: Engine, names: Sequence[str] | None, comparison: Comparison) -> PairAnalysis:
    scores = engine.score(comparison, engine.settings)
    shape = row_schema(kept=optional_fields(engine.settings))
    shape = shape.remove(shape.get_field_index("label"))
    (row,) = build_rows(comparison, scores, choose(comparison, scores, engine.settings), shape).to_pylist()
    sides = []
    for index, (found, strengths) in enumerate(best_partners(comparison, scores)):
        role, other, own = SIDES[index], SIDES[1 - index], comparison.sides[index]
        partners = _for_all(own, np.append(comparison.sides[1 - index].whole.kept, -1)[found], -1)
        similarities = _for_all(own, strengths, 0)
        for each in row["alignments"]:
            partners[each[role]], similarities[each[role]] = each[other], each["similarity"]
        side = ExplainedDocument(
            role=role,
            name=names[index]
            if names
            else row[f"{role}_id"]
            if (comparison.batch.source, comparison.batch.target)[index].ids
            else f"of {row['id']}",
            sentences=own.all_texts().to_pylist(),
            scores=_for_all(own, (scores.source, scores.target)[index], 0).tolist(),
            selected=frozenset(row[f"{role}_indices"]),
            labelled=frozenset(row[f"{role}_gold"] or ()),
            aligned={each[role]: each[other] for each in row["alignments"]},
            partners=partners.tolist(),
            similarities=similarities.tolist(),
        )
        sides.append(side)
    texts = [side.text[0].as_py() for side in (comparison.batch.source, comparison.batch.target)]
    heat = heat_map(comparison, scores, engine.settings)
    return PairAnalysis(engine.settings, row, (sides[0], sides[1]), heat, engine.scanner, texts, names or ())
