"""`explain`: why one pair got its row, as lines for a terminal or as a page.

The page is the pair view of `report`, with a heat map of the whole plan and with the shared words.
"""

import base64
import itertools
import math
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

# The heat map has at most so many cells each way.
_MOST_CELLS = 160
# The colours of a plan run from its median up, on a log scale, but span at most this ratio.
_PLAN_RANGE = 1e4
_STRONGEST_COLOUR = 255
_WIDEST_LINE = 110


@dataclass(frozen=True)
class HeatMap:
    """A cell holds the largest entry of a block of `steps` source sentences by target sentences."""

    cells: Floats
    steps: tuple[int, int]
    # False when the selector makes no plan, so that the cells are similarities.
    of_plan: bool


class Word(NamedTuple):
    """Where a word stands in its sentence, in code points. Words with one stem have one id."""

    start: int
    end: int
    id: int


@dataclass(frozen=True, kw_only=True)
class PairAnalysis:
    """Everything that is shown about one pair."""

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
    # By side, for a PDF: where its pages begin.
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
        """The shortest names that tell the two documents apart, for use in a sentence."""
        base_names = [locations.base_name(name) for name in self.names]
        for names in (base_names, self.names):
            if all(names) and names[0] != names[1]:
                return [printable(name) for name in names]
        return [f"the {side}" for side in SIDES]


def find_pair(inputs: Sequence[PairInput], row: int | None, pair_id: str | None) -> PairBatch:
    """The pair with this id, or in this row, counted from 1 through the inputs. Other rows may be bad."""
    seen = 0
    for pair_input in inputs:
        for chunk in pair_input.chunks(DEFAULT_SHARD_SIZE):
            if pair_id is not None:
                for batch in pair_input.load(chunk).batches:
                    ids = batch.ids.to_pylist()
                    if pair_id in ids:
                        return batch.take(np.array([ids.index(pair_id)]))
            elif row is not None and row <= seen + chunk.count:
                return _load_record(pair_input, chunk, chunk.first + row - seen - 1)
            seen += chunk.count
    wanted = f"row {row:,}" if pair_id is None else f"pair with the id {pair_id!r}"
    raise InputError(f"there is no {wanted}; the input has {seen:,} rows")


def analyse(pair: PairBatch, settings: Settings, names: Sequence[str] = ()) -> PairAnalysis:
    """Select from a batch of one pair. `names` are the files of documents that have no ids."""
    engine = Engine(settings)
    schema = row_schema(kept=optional_fields(engine.settings))
    schema = schema.remove(schema.names.index("label"))
    with engine.compare(pair) as comparison:
        scores = engine.score(comparison, engine.settings)
        chosen = choose(comparison, scores, engine.settings)
        (row,) = build_rows(comparison, scores, chosen, schema).to_pylist()
        ids = [row["source_id"] if pair.source.ids else "", row["target_id"] if pair.target.ids else ""]
        return PairAnalysis(
            row=row,
            settings=engine.settings,
            scanner=engine.scanner(comparison.sides[0].lang),
            heat=_heat_map(comparison, scores, engine.settings),
            partners=_best_partners(comparison, scores),
            texts=[pair.source.text[0].as_py(), pair.target.text[0].as_py()],
            sentences=[side.all_texts().to_pylist() for side in comparison.sides],
            names=names or ids,
        )


def coloured_lines(analysis: PairAnalysis) -> Iterator[str]:
    """The explanation for a terminal: the figures, each alignment, and the other kept sentences."""
    row = analysis.row
    sentences = dict(zip(SIDES, analysis.sentences, strict=True))
    digits = len(str(max(map(len, analysis.sentences))))

    def margin(side: str, sentence: int) -> str:
        return f"  {side} {sentence:>{digits}} "

    for side, name in zip(SIDES, analysis.names, strict=True):
        shown_name = printable(name or f"of {row['id']}")
        kept_count = len(row[f"{side}_indices"])
        yield f"{side}  {shown_name}: {kept_count:,} of {len(sentences[side]):,} sentences kept"
    yield from analysis.summary()
    if analysis.settings.passages:
        yield _matched_shares(analysis)
    yield from unsought(analysis.settings)

    for number, alignment in enumerate(row["alignments"], 1):
        mass = "" if alignment["mass"] is None else f", mass {alignment['mass']:.3g}"
        yield click.style(f"\n{number}. similarity {alignment['similarity']:.3f}{mass}", bold=True)
        texts = [sentences[side][alignment[side]] for side in SIDES]
        for side, text, words in zip(SIDES, texts, shared_words(texts, analysis.scanner), strict=True):
            yield from _wrapped(margin(side, alignment[side]), split_at(text, words))

    unaligned = []
    for side in SIDES:
        aligned = {alignment[side] for alignment in row["alignments"]}
        unaligned += [(side, sentence) for sentence in sorted(set(row[f"{side}_indices"]) - aligned)]
    if unaligned:
        yield click.style("\nKept, but not aligned", bold=True)
    for side, sentence in unaligned:
        yield from _wrapped(margin(side, sentence), [sentences[side][sentence]])


def render_page(analysis: PairAnalysis) -> str:
    names = analysis.names if all(analysis.names) else ()
    aligned_sources = {alignment["source"] for alignment in analysis.row["alignments"]}
    with page_content(analysis.settings) as content:
        pair = PagePair(content, analysis.row, analysis.texts, PairContext(pages=analysis.pages, names=names))
        for point in pair.details["points"]:
            point["words"] = _spans_of_shared_words(analysis, point["sentences"], point["spans"])
        for sentence, (partner, similarity) in analysis.partners.items():
            if sentence not in aligned_sources:
                pair.details["points"].append(pair.point(sentence, partner, similarity, is_aligned=False))
        pair.details["facts"] = " ".join(f"{line[0].upper()}{line[1:]}." for line in analysis.summary())
        if analysis.heat.cells.size:
            pair.details["heat"] = _heat_data(analysis.heat)
        title = " and ".join(names) or analysis.row["id"]
        page = content.page(
            ONE_PAIR, title, pairs=[pair.store()], isAlone=True, unsought=unsought(analysis.settings)
        )
        return b"".join(page).decode()


def shared_words(sentences: Sequence[str], scanner: Scanner) -> list[list[Word]]:
    """For each of two sentences, its words that the other has too."""
    first, second = (_locate_words(sentence, scanner) for sentence in sentences)
    shared = {word.id for word in first} & {word.id for word in second}
    return [[word for word in words if word.id in shared] for words in (first, second)]


def split_at(sentence: str, words: Sequence[Word]) -> list[str]:
    """Cut the sentence into parts, of which every second one is made of these words."""
    edges = [0]
    for word in words:
        if len(edges) > 1 and word.start <= edges[-1]:
            edges[-1] = word.end
        else:
            edges += [word.start, word.end]
    return [sentence[start:end] for start, end in itertools.pairwise([*edges, len(sentence)])]


def _load_record(pair_input: PairInput, chunk: Chunk, record: int) -> PairBatch:
    loaded = pair_input.load(chunk)
    for reject in loaded.rejects:
        if reject.record == record:
            raise InputError(f"{pair_input.place(record)}: {reject.cause}")
    (batch,) = (batch for batch in loaded.batches if record in batch.records)
    return batch.take(np.flatnonzero(batch.records == record))


def _heat_map(comparison: Comparison, scores: Scores, settings: Settings) -> HeatMap:
    """Shrink the plan, or the similarities if there is none. The full matrix is never built."""
    source, target = comparison.sides
    # Ignored sentences keep their places.
    height = int(source.counts()[0])
    width = int(target.counts()[0])
    down = max(math.ceil(height / _MOST_CELLS), 1)
    across = max(math.ceil(width / _MOST_CELLS), 1)
    cell_of_row = source.whole.kept // down
    cell_of_column = target.whole.kept // across
    cells = np.zeros((math.ceil(height / down), math.ceil(width / across)))
    plans = scores.plans
    if plans and cells.size:
        # Sentences without a common word get mass too, though never more than they would with one.
        background, reg = plan_scale(comparison, settings)
        row_potentials = np.full(cells.shape[0], -np.inf)
        np.maximum.at(row_potentials, cell_of_row, plans.row_potentials)
        column_potentials = np.full(cells.shape[1], -np.inf)
        np.maximum.at(column_potentials, cell_of_column, plans.column_potentials)
        cells = np.exp(row_potentials[:, None] + column_potentials + background / reg)
    values = plans.entry_masses if plans else comparison.similarities.values
    for row, entries, columns in _sparse_rows(comparison.similarities):
        np.maximum.at(cells[cell_of_row[row]], cell_of_column[columns], values[entries])
    return HeatMap(cells, (down, across), of_plan=plans is not None)


def _best_partners(comparison: Comparison, scores: Scores) -> dict[int, tuple[int, float]]:
    """For each source sentence, the target with the most mass times similarity, and their similarity."""
    source, target = comparison.sides
    partners = {}
    for row, entries, columns in _sparse_rows(comparison.similarities):
        similarities = comparison.similarities.values[entries]
        is_similar = similarities > 0
        if not is_similar.any():
            continue
        strengths = similarities * scores.plans.entry_masses[entries] if scores.plans else similarities
        best = np.where(is_similar, strengths, -1.0).argmax()
        partner = int(target.whole.kept[columns[best]])
        partners[int(source.whole.kept[row])] = (partner, float(similarities[best]))
    return partners


def _sparse_rows(matrices: SparseMatrices) -> Iterator[tuple[int, slice, Indices]]:
    """Each row's number, the place of its stored entries, and their columns."""
    for row in range(matrices.row_bounds[-1]):
        entries = slice(matrices.entry_bounds[row], matrices.entry_bounds[row + 1])
        yield row, entries, matrices.columns[entries]


def _locate_words(sentence: str, scanner: Scanner) -> list[Word]:
    """Find the words by the rules that compared them, and so without stop words.

    In scripts without spaces, neighbouring words overlap.
    """
    data = read_only(sentence.encode())
    clean = scanner.clean(data, np.array([0, len(data)]))
    starts, ends, ids = find_words(clean.data, scanner.lexicon())
    # Words that overlap do not ascend, but every second one does.
    for half in (slice(0, None, 2), slice(1, None, 2)):
        spans = Sentences(starts[half].copy(), ends[half].copy(), np.array([0, len(ids[half])]))
        in_sentence = clean.in_given(clean.in_shown(spans))
        starts[half] = in_sentence.starts
        ends[half] = in_sentence.ends
    begins_code_point = data & 0xC0 != 0x80
    code_points = np.append(0, np.cumsum(begins_code_point))
    return list(map(Word, code_points[starts].tolist(), code_points[ends].tolist(), ids.tolist()))


def _matched_shares(analysis: PairAnalysis) -> str:
    """The figures of the page, in which quotations, references and weak matches do not count."""
    texts = [PageText(text, analysis.settings) for text in analysis.texts]
    pair = PairPassages(texts, analysis.row["passages"], analysis.settings)
    shares = [
        f"{covered_side(pair, side).shares.get(MATCHED, 0):.1%} of {name}"
        for side, name in enumerate(analysis.short_names())
    ]
    return f"{counted(len(pair.passages), 'passage')}; what counts is {' and '.join(shares)}"


def _wrapped(margin: str, parts: list[str]) -> Iterator[str]:
    """Wrap at spaces, with every second part in colour. `textwrap` would count the colour codes."""
    width = min(shutil.get_terminal_size().columns, _WIDEST_LINE)
    styled = "".join(
        click.style(printable(part), fg="cyan", bold=True) if place % 2 else printable(part)
        for place, part in enumerate(parts)
    )
    line = margin
    used = len(margin)
    for word in styled.split(" "):
        size = 1 + len(click.unstyle(word))
        if used > len(margin) and used + size > width:
            yield line
            line = " " * len(margin)
            used = len(margin)
        line += f" {word}"
        used += size
    yield line


def _spans_of_shared_words(analysis: PairAnalysis, numbers: list[int], spans: list[Span]) -> list[list[Span]]:
    """By side, where the words that two sentences share stand in their documents."""
    sentences = [
        text[start:end] if isinstance(text, str) else text[number]
        for text, number, (start, end) in zip(analysis.texts, numbers, spans, strict=True)
    ]
    by_side: list[list[Span]] = []
    for words, (start, _) in zip(shared_words(sentences, analysis.scanner), spans, strict=True):
        by_side.append([(start + word.start, start + word.end) for word in words])
    return by_side


def _heat_data(heat: HeatMap) -> dict[str, Any]:
    """The heat map as the page's script takes it, with one byte for each cell."""
    if heat.of_plan:
        note = "Stronger blue is more weight, on a log scale."
    else:
        note = "This selector makes no plan, so blue is similarity."
    down, across = heat.steps
    if down * across > 1:
        note += f" A cell shows the largest of {down} × {across} entries."
    height, width = heat.cells.shape
    levels = np.rint(_colour_strengths(heat) * _STRONGEST_COLOUR).astype(np.uint8)
    return {
        "shape": [height, width],
        "extent": [height * down, width * across],
        "levels": base64.b64encode(levels.tobytes()).decode(),
        "note": note,
    }


def _colour_strengths(heat: HeatMap) -> Floats:
    """A number from 0 to 1 for each cell."""
    cells = heat.cells
    high = float(cells.max())
    if not high > 0:
        return np.zeros(cells.shape)
    if not heat.of_plan:
        return cells / high
    low = min(max(float(np.median(cells)), high / _PLAN_RANGE), high / 2)
    return np.log(np.maximum(cells, low) / low) / np.log(high / low)
