"""An explanation as a page: the pair view of `report`, with the whole plan and the shared words."""

import base64
import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import click
import numpy as np

from opt_prep.base.arrays import Floats, Indices, SparseMatrices, read_only
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.messages import counted, printable
from opt_prep.base.schema import SIDES, Row, optional_fields, row_schema
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files import locations
from opt_prep.files.table import Chunk
from opt_prep.matching.choice import choose
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.engine import Engine
from opt_prep.matching.rows import build_rows
from opt_prep.matching.selectors import plan_scale
from opt_prep.review.page.content import ONE_PAIR, PageText, Span, page_content
from opt_prep.review.page.pairs import PagePair, PairContext, covered_side, unsought
from opt_prep.review.page.passages import PairPassages
from opt_prep.runs.coverage import MATCHED
from opt_prep.runs.job import DEFAULT_SHARD_SIZE
from opt_prep.text.scanner import Scanner
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import find_words

# What the page shows of one pair's matrix. Rows are taken one by one, so nothing is M x N.

_MOST_CELLS = 160


@dataclass(frozen=True)
class HeatMap:
    """A cell holds the largest entry of a block of `steps` source sentences by target sentences."""

    cells: Floats
    steps: tuple[int, int]
    # False for similarities, when the selector makes no plan.
    of_plan: bool


def heat_map(comparison: Comparison, scores: Scores, settings: Settings) -> HeatMap:
    matrices, plans = comparison.similarities, scores.plans
    # Ignored sentences keep their places.
    height, width = (int(side.counts()[0]) for side in comparison.sides)
    kept_rows, kept_columns = (side.whole.kept for side in comparison.sides)
    down, across = (max(-(-count // _MOST_CELLS), 1) for count in (height, width))
    tops, lefts = np.arange(0, height, down), np.arange(0, width, across)
    cells = np.zeros((len(tops), len(lefts)))
    if plans and cells.size:
        # Sentences without a common word get mass too, though never more than they would with one.
        background, reg = plan_scale(comparison, settings)
        rows, columns = np.full(len(tops), -np.inf), np.full(len(lefts), -np.inf)
        np.maximum.at(rows, kept_rows // down, plans.row_potentials)
        np.maximum.at(columns, kept_columns // across, plans.column_potentials)
        cells = np.exp(rows[:, None] + columns + background / reg)
    for row, links, columns in _rows(matrices):
        np.maximum.at(
            cells[kept_rows[row] // down],
            kept_columns[columns] // across,
            (plans.link_masses if plans else matrices.values)[links],
        )
    return HeatMap(cells, (down, across), plans is not None)


def best_partners(comparison: Comparison, scores: Scores) -> dict[int, tuple[int, float]]:
    """For each source sentence: the partner with the largest T * S, if it has any, and their similarity."""
    matrices, (sources, targets), found = comparison.similarities, comparison.sides, {}
    for row, links, columns in _rows(matrices):
        if ((values := matrices.values[links]) > 0).any():
            products = values * scores.plans.link_masses[links] if scores.plans else values
            best = np.where(values > 0, products, -1.0).argmax()
            found[int(sources.whole.kept[row])] = int(targets.whole.kept[columns[best]]), float(values[best])
    return found


def _rows(matrices: SparseMatrices) -> Iterator[tuple[int, slice, Indices]]:
    for row in range(matrices.row_bounds[-1]):
        links = slice(matrices.link_bounds[row], matrices.link_bounds[row + 1])
        yield row, links, matrices.columns[links]


# Everything that is shown about one pair.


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


# Where a sentence's words stand, by the same rules that compared them.


class Word(NamedTuple):
    """Offsets are in code points. Words with one stem have one id."""

    start: int
    end: int
    id: int


def locate_words(sentence: str, scanner: Scanner) -> list[Word]:
    """Stop words are left out. In scripts without spaces, neighbouring words overlap."""
    data = read_only(sentence.encode())
    clean = scanner.clean(data, np.array([0, len(data)]))
    starts, ends, ids = find_words(clean.data, scanner.lexicon())
    # Words that overlap do not ascend, but every second one does.
    for half in (slice(0, None, 2), slice(1, None, 2)):
        spans = Sentences(starts[half].copy(), ends[half].copy(), np.array([0, len(ids[half])]))
        starts[half], ends[half], _ = clean.in_given(clean.in_shown(spans))
    code_points = np.append(0, np.cumsum(data & 0xC0 != 0x80))
    return list(map(Word, code_points[starts].tolist(), code_points[ends].tolist(), ids.tolist()))


def shared_words(sentences: Sequence[str], scanner: Scanner) -> list[list[Word]]:
    """For each of two sentences, its words that the other has too."""
    words = [locate_words(each, scanner) for each in sentences]
    shared = {word.id for word in words[0]} & {word.id for word in words[1]}
    return [[word for word in own if word.id in shared] for own in words]


def split_at(sentence: str, words: Sequence[Word]) -> list[str]:
    """The sentence in pieces, of which every second one is made of these words."""
    edges = [0]
    for word in words:
        if len(edges) > 1 and word.start <= edges[-1]:
            edges[-1] = word.end
        else:
            edges += [word.start, word.end]
    return [sentence[start:end] for start, end in itertools.pairwise([*edges, len(sentence)])]


# An explanation as lines for a terminal.

_WIDEST = 110


def coloured_lines(analysis: PairAnalysis) -> Iterator[str]:
    row, sentences = analysis.row, dict(zip(SIDES, analysis.sentences, strict=True))
    for side, name in zip(SIDES, analysis.names, strict=True):
        name = printable(name or f"of {row['id']}")
        yield f"{side}  {name}: {len(row[f'{side}_indices']):,} of {len(sentences[side]):,} sentences kept"
    yield from analysis.summary()
    if analysis.settings.passages:
        yield _shares(analysis)
    yield from unsought(analysis.settings)
    digits = len(str(max(map(len, analysis.sentences))))
    for number, alignment in enumerate(row["alignments"], 1):
        mass = "" if alignment["mass"] is None else f", mass {alignment['mass']:.3g}"
        yield click.style(f"\n{number}. similarity {alignment['similarity']:.3f}{mass}", bold=True)
        texts = [sentences[side][alignment[side]] for side in SIDES]
        for side, text, words in zip(SIDES, texts, shared_words(texts, analysis.scanner), strict=True):
            yield from _wrapped(f"  {side} {alignment[side]:>{digits}} ", split_at(text, words))
    alone = [
        (side, sentence)
        for side in SIDES
        for sentence in sorted({*row[f"{side}_indices"]} - {each[side] for each in row["alignments"]})
    ]
    if alone:
        yield click.style("\nKept, but not aligned", bold=True)
    for side, sentence in alone:
        yield from _wrapped(f"  {side} {sentence:>{digits}} ", [sentences[side][sentence]])


def _shares(analysis: PairAnalysis) -> str:
    """The figures of the page, in which quotations, references and weak matches do not count."""
    texts = [PageText(text, analysis.settings) for text in analysis.texts]
    pair = PairPassages(texts, analysis.row["passages"], analysis.settings)
    shares = [
        f"{covered_side(pair, side).shares.get(MATCHED, 0):.1%} of {name}"
        for side, name in enumerate(analysis.short_names())
    ]
    return f"{counted(len(pair.passages), 'passage')}; what counts is {' and '.join(shares)}"


def _wrapped(line: str, pieces: list[str]) -> Iterator[str]:
    """At spaces, with every second piece in colour. `textwrap` would count the colour codes."""
    margin = used = len(line)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    styled = "".join(
        click.style(printable(piece), fg="cyan", bold=True) if place % 2 else printable(piece)
        for place, piece in enumerate(pieces)
    )
    for word in styled.split(" "):
        size = 1 + len(click.unstyle(word))
        if used > margin and used + size > width:
            yield line
            line, used = " " * margin, margin
        line, used = f"{line} {word}", used + size
    yield line


# The colours of a plan run from its median up, on a log scale, but span at most this ratio.
_PLAN_RANGE = 1e4
_LEVELS = 255


def render_page(analysis: PairAnalysis) -> str:
    names = analysis.names if all(analysis.names) else ()
    aligned_sources = {aligned["source"] for aligned in analysis.row["alignments"]}
    with page_content(analysis.settings) as content:
        pair = PagePair(content, analysis.row, analysis.texts, PairContext(pages=analysis.pages, names=names))
        for point in pair.details["points"]:
            point["words"] = _shared_words(analysis, point["sentences"], point["spans"])
        pair.details["points"] += [
            pair.point(number, partner, similarity, is_aligned=False)
            for number, (partner, similarity) in analysis.partners.items()
            if number not in aligned_sources
        ]
        pair.details["facts"] = ". ".join(line[0].upper() + line[1:] for line in analysis.summary()) + "."
        if analysis.heat.cells.size:
            pair.details["heat"] = _heat_data(analysis.heat)
        title = " and ".join(names) or analysis.row["id"]
        page = content.page(
            ONE_PAIR, title, pairs=[pair.store()], isAlone=True, unsought=unsought(analysis.settings)
        )
        return b"".join(page).decode()


def _shared_words(analysis: PairAnalysis, numbers: list[int], spans: list[Span]) -> list[list[Span]]:
    sentences = [
        text[start:end] if isinstance(text, str) else text[number]
        for text, number, (start, end) in zip(analysis.texts, numbers, spans, strict=True)
    ]
    sides = zip(shared_words(sentences, analysis.scanner), spans, strict=True)
    return [[(start + word.start, start + word.end) for word in words] for words, (start, _) in sides]


def _heat_data(heat: HeatMap) -> dict[str, Any]:
    """One byte a cell."""
    cells, high = heat.cells, float(heat.cells.max())
    levels = np.zeros(cells.shape)
    if high > 0 and heat.of_plan:
        low = min(max(float(np.median(cells)), high / _PLAN_RANGE), high / 2)
        levels = np.log(np.maximum(cells, low) / low) / np.log(high / low)
    elif high > 0:
        levels = cells / high
    note = (
        "Stronger blue is more weight, on a log scale."
        if heat.of_plan
        else "This selector makes no plan, so blue is similarity."
    )
    down, across = heat.steps
    return {
        "shape": cells.shape,
        "extent": [cells.shape[0] * down, cells.shape[1] * across],
        "levels": base64.b64encode(np.rint(levels * _LEVELS).astype(np.uint8).tobytes()).decode(),
        "note": f"{note} A cell shows the largest of {down} × {across} entries."
        if down * across > 1
        else note,
    }
