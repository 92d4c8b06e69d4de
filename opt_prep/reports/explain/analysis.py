"""Everything that is shown about one pair."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.printable import printable
from opt_prep.core.schema import SIDES, Row, optional_fields, row_schema
from opt_prep.core.settings import Settings
from opt_prep.execution.job import DEFAULT_SHARD_SIZE
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.choice import choose
from opt_prep.matching.engine import Engine
from opt_prep.matching.rows import build_rows
from opt_prep.pairing.input import PairInput
from opt_prep.reports.explain.plan import HeatMap, best_partners, heat_map
from opt_prep.storage import locations
from opt_prep.text.scanner import Scanner


@dataclass(frozen=True, kw_only=True)
class PairAnalysis:
    # The pair's shard row.
    row: Row
    settings: Settings
    scanner: Scanner
    heat: HeatMap
    # For each source sentence that shares anything: its best target sentence, and their similarity.
    partners: dict[int, tuple[int, float]]
    # By side: the document as given, all its sentences, and what it is called.
    texts: list[str | list[str]]
    sentences: list[list[str]]
    names: Sequence[str]
    # Of a PDF, where its pages begin.
    pages: Sequence[Sequence[int]] = ((), ())

    def summary(self) -> list[str]:
        row = self.row
        settings = self.settings
        source, target = self.short_names()
        lines = [
            f"score {row['score']:.3f}, coverage {row['source_coverage']:.3f} of {source} and "
            f"{row['target_coverage']:.3f} of {target}, cosine {row['cosine']:.3f}",
            f"preset {settings.preset}, cost {settings.cost}, selector {settings.selector}, k {settings.k}, "
            f"eps {settings.eps}" + (", inverted" if settings.invert else ""),
        ]
        if row["converged"] is False:
            lines.append("the solver did not converge")
        return lines

    def short_names(self) -> list[str]:
        """By side, for use in a sentence."""
        for names in (list(map(locations.base_name, self.names)), self.names):
            if all(names) and names[0] != names[1]:
                return list(map(printable, names))
        return [f"the {side}" for side in SIDES]


def analyse(pair: PairBatch, settings: Settings, names: Sequence[str] = ()) -> PairAnalysis:
    """Takes a batch of one pair. `names` are the files of documents that have no ids."""
    engine = Engine(settings)
    shape = row_schema(kept=optional_fields(engine.settings))
    with engine.compare(pair) as comparison:
        scores = engine.score(comparison, engine.settings)
        chosen = choose(comparison, scores, engine.settings)
        (row,) = build_rows(comparison, scores, chosen, shape.remove(shape.names.index("label"))).to_pylist()
        documents = pair.source, pair.target
        ids = [row[f"{role}_id"] if side.ids else "" for role, side in zip(SIDES, documents, strict=True)]
        return PairAnalysis(
            row=row,
            settings=engine.settings,
            scanner=engine.scanner(comparison.sides[0].lang),
            heat=heat_map(comparison, scores, engine.settings),
            partners=best_partners(comparison, scores),
            texts=[side.text[0].as_py() for side in documents],
            sentences=[side.all_texts().to_pylist() for side in comparison.sides],
            names=names or ids,
        )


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
