"""From pairs to the columns of their passages: the search, then the pieces, then the evidence."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays, schema
from opt_prep.base.arrays import Bytes, Flags, Floats, Ints
from opt_prep.base.batch import Background, PairBatch
from opt_prep.base.bits import BLOCK, bytes_between, count_bits, count_code_points, low_bits
from opt_prep.base.kernels import inlined, kernel
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Text
from opt_prep.corpus.pair_input import pairs_of_texts
from opt_prep.matching.overlap import Sides, weighted_words
from opt_prep.matching.passages.edges import are_more_than_numbers
from opt_prep.matching.passages.evidence import evidence_of_meaning, evidence_of_words
from opt_prep.matching.passages.pieces import Matches, PassageText, contents_of, find_pieces
from opt_prep.matching.passages.search import COPY, Passages, Sequences, are_twins, search, similarities
from opt_prep.matching.passages.seeds import index_features
from opt_prep.matching.terms import Terms, index_terms
from opt_prep.text.pair_languages import by_languages, scan_pairs, with_sentence_languages
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner, scanner_for
from opt_prep.text.words import Lexicon

if TYPE_CHECKING:
    from opt_prep.matching.meaning import Meaning
    from opt_prep.matching.passages.by_meaning import SameMeaning


class PassageFinder:
    """Finds the passages of pairs under fixed settings, and gives them as the columns of their rows."""

    def __init__(self, settings: Settings, scanner_of: Callable[[str], Scanner] | None = None) -> None:
        """`scanner_of` a language must give stems."""
        self._settings = settings
        self._scanner = scanner_of or functools.partial(scanner_for, settings)

    def of_texts(
        self, sources: Sequence[Text], targets: Sequence[Text]
    ) -> Iterator[tuple[PairBatch, dict[str, pa.Array]]]:
        """Parts of the pairs, whose `records` are their places, each with its columns."""
        ids = [arrays.repeated("", len(sources))] * 2
        for whole in pairs_of_texts(ids, (sources, targets), np.arange(len(sources))).batches:
            for batch in by_languages(whole, for_meaning=self._settings.meaning != "off"):
                yield batch, self.of_batch(batch)

    def of_batch(self, batch: PairBatch) -> dict[str, pa.Array]:
        """The columns of a batch in one language. The two methods below give what `columns` needs."""
        stems = self.stems(batch)
        return self.columns(batch, stems, self.meaning(batch, stems))

    def stems(self, batch: PairBatch) -> Sides:
        return scan_pairs(batch, self._settings.lang, self._scanner)

    def meaning(self, batch: PairBatch, stems: Sides, terms: Terms | None = None) -> "Meaning | None":
        if self._settings.meaning == "off":
            return None
        from opt_prep.matching.meaning import Meaning

        assert batch.languages
        stems = with_sentence_languages(batch, stems)
        return Meaning(
            stems, weighted_words(terms or index_terms(*stems)).overlap, batch.languages, self._settings
        )

    def columns(self, batch: PairBatch, stems: Sides, meaning: "Meaning | None") -> dict[str, pa.Array]:
        lexicon = self._scanner(stems[0].lang).lexicon()
        return passage_columns(stems, lexicon, meaning, batch.background, batch.records)


def passage_columns(
    sides: Sides, lexicon: Lexicon, meaning: "Meaning | None", background: Background, records: Ints
) -> dict[str, pa.Array]:
    """`background` knows the pairs by their `records`."""
    sequences = index_features(*sides)
    passages = search(sides, sequences, lexicon)
    matches = _with_pieces(sides, passages, lexicon)
    evidence = evidence_of_words(matches, background, records)
    if meaning:
        by_words = matches.passages
        matches = _with_meaning(by_words, meaning, lexicon)
        # Meaning may widen a passage, which must not thin out what its words have shown.
        inherited = _inherited(evidence, by_words, matches.passages)
        of_words = np.maximum(inherited, evidence_of_words(matches, background, records))
        evidence = np.maximum(of_words, evidence_of_meaning(matches, of_words, background, records))
    kept = np.flatnonzero(matches.words_in_pieces().min(axis=1) >= background.least_words)
    passages = matches.passages.chosen(kept)

    other_words = np.where(matches.is_translated, "translated", "reworded")
    piece_passages, piece_spans, is_equal = _piece_spans(matches)
    is_kept = np.isin(piece_passages, kept)
    piece_kinds = np.where(is_equal[is_kept], "equal", other_words[piece_passages[is_kept]])
    piece_bounds = np.searchsorted(piece_passages[is_kept], np.append(kept, len(evidence)))
    fields = {
        "similarity": arrays.numbers(_similarities(sides, sequences, passages).astype(np.float32)),
        "kind": arrays.strings(_kinds(passages, other_words[kept])),
        "evidence": arrays.numbers(evidence[kept].astype(np.float32)),
        "pieces": arrays.lists(_pieces(sides, piece_spans[is_kept], piece_kinds), piece_bounds),
    }
    columns = {}
    counted = piece_spans[is_kept & (evidence[piece_passages] >= schema.LEAST_EVIDENCE)]
    for index, (name, side) in enumerate(zip(schema.SIDES, sides, strict=True)):
        edges = _edges(side, passages.pairs, passages.spans[:, index, 0], passages.spans[:, index, 1])
        fields |= {f"{name}_{edge}": values for edge, values in edges.items()}
        columns[f"{name}_matched"] = arrays.numbers(_matched(side, counted[:, index]).astype(np.float32))
    structs = arrays.structs(schema.PASSAGE, *(fields[field.name] for field in schema.PASSAGE))
    bounds = np.searchsorted(passages.pairs, np.arange(len(sides[0].offsets)))
    return columns | {"passages": arrays.lists(structs, bounds)}


def _with_pieces(sides: Sides, passages: Passages, lexicon: Lexicon) -> Matches:
    passages, contents = _with_contents(sides, passages, lexicon)
    pieces = find_pieces(contents, np.empty((0, 2), np.int64))
    count = len(passages.pairs)
    return Matches(sides, passages, contents, pieces, np.full(count, -np.inf), np.zeros(count, np.bool_))


def _with_meaning(by_words: Passages, meaning: "Meaning", lexicon: Lexicon) -> Matches:
    from opt_prep.matching.passages.by_meaning import with_meaning

    passages, same = with_meaning(by_words, meaning)
    passages, contents = _with_contents(meaning.sides, passages, lexicon)
    sentences, odds = _within_passages(same, contents)
    middles = (side.numbers[(side.bounds[:-1] + side.bounds[1:] - 1) // 2] for side in contents)
    pieces = find_pieces(contents, sentences)
    return Matches(meaning.sides, passages, contents, pieces, odds, meaning.are_translated(*middles))


def _with_contents(
    sides: Sides, passages: Passages, lexicon: Lexicon
) -> tuple[Passages, tuple[PassageText, PassageText]]:
    passages = passages.chosen(are_more_than_numbers(sides, passages.spans))
    source = contents_of(sides[0], passages.spans[:, 0], lexicon)
    target = contents_of(sides[1], passages.spans[:, 1], lexicon)
    return passages, (source, target)


def _inherited(evidence: Floats, earlier: Passages, later: Passages) -> Floats:
    """For each later passage, the best evidence of an earlier one that it holds. Both are in source order."""
    starts = earlier.spans[:, 0, 0]
    outer, inner = arrays.ranges(
        np.searchsorted(starts, later.spans[:, 0, 0]), np.searchsorted(starts, later.spans[:, 0, 1])
    )
    holds = (later.spans[outer, :, 0] <= earlier.spans[inner, :, 0]).all(axis=1)
    holds &= (later.spans[outer, :, 1] >= earlier.spans[inner, :, 1]).all(axis=1)
    inherited = np.zeros(len(later.pairs))
    np.maximum.at(inherited, outer[holds], evidence[inner[holds]])
    return inherited


def _within_passages(same: "SameMeaning", contents: tuple[PassageText, PassageText]) -> tuple[Ints, Floats]:
    """The pairs that lie in one passage, as `contents` number them, and each passage's best odds."""
    source, target = contents
    order = np.argsort(same.sentences[:, 0])
    ascending = same.sentences[order, 0]
    rows, links = arrays.ranges(
        np.searchsorted(ascending, source.numbers), np.searchsorted(ascending, source.numbers, "right")
    )
    links = order[links]
    passages = arrays.owners(source.bounds)[rows]
    firsts = target.bounds[passages]
    columns = firsts + same.sentences[links, 1] - target.numbers[firsts]
    is_inside = (columns >= firsts) & (columns < target.bounds[passages + 1])
    odds = np.full(len(source.bounds) - 1, -np.inf)
    np.maximum.at(odds, passages[is_inside], same.odds[links[is_inside]])
    return np.unique(np.column_stack([rows, columns])[is_inside], axis=0), odds


def _piece_spans(matches: Matches) -> tuple[Ints, Ints, Flags]:
    """By piece: its passage, its spans, and whether it is equal. Equal documents are one at any length."""
    pieces = matches.pieces
    whole = np.setdiff1d(np.flatnonzero(are_twins(matches.sides)[matches.passages.pairs]), pieces.passages)
    passages = np.concatenate([pieces.passages, whole])
    spans = np.concatenate([pieces.spans(matches.contents), matches.passages.spans[whole]])
    is_equal = np.concatenate([pieces.is_equal, np.ones(len(whole), np.bool_)])
    order = np.argsort(passages, kind="stable")
    return passages[order], spans[order], is_equal[order]


def _pieces(sides: Sides, spans: Ints, kinds: np.ndarray) -> pa.Array:
    edges = [
        side.given_places(spans[:, index, edge], are_ends=bool(edge)).astype(np.int32)
        for index, side in enumerate(sides)
        for edge in (0, 1)
    ]
    return arrays.structs(schema.PIECE, *map(arrays.numbers, edges), arrays.strings(kinds.tolist()))


def _kinds(passages: Passages, other_words: np.ndarray) -> list[str]:
    by_words = np.where(passages.similarities >= COPY, "copied", "reworded")
    kinds = np.where(np.isnan(passages.similarities), other_words, by_words)
    return np.where(passages.is_summary, "summary", kinds).tolist()


def _similarities(sides: Sides, sequences: Sequences, passages: Passages) -> Floats:
    """A passage that meaning has found or widened is measured by the sentences that it touches."""
    is_new = np.isnan(passages.similarities)
    runs = np.empty((is_new.sum(), 2, 2), np.int64)
    for index, side in enumerate(sides):
        starts, ends = passages.spans[is_new, index].T
        runs[:, index, 0] = side.words.bounds[np.searchsorted(side.sentences.ends, starts, "right")]
        runs[:, index, 1] = side.words.bounds[np.searchsorted(side.sentences.starts, ends)]
    shares = passages.similarities.copy()
    shares[is_new] = similarities(sequences, runs)
    return shares


def _edges(side: Scanned, pairs: Ints, starts: Ints, ends: Ints) -> dict[str, pa.Array]:
    edges = {
        "first": side.numbers(np.searchsorted(side.sentences.ends, starts, "right"), pairs),
        "last": side.numbers(np.searchsorted(side.sentences.starts, ends) - 1, pairs),
    }
    if not side.from_lists:
        edges |= {"start": side.given_places(starts, False), "end": side.given_places(ends, True)}
    unknown = dict.fromkeys(("start", "end"), pa.nulls(len(pairs), pa.int32()))
    return unknown | {name: arrays.numbers(values.astype(np.int32)) for name, values in edges.items()}


def _matched(side: Scanned, spans: Ints) -> Floats:
    """By document: the share of its sentences' characters, less spaces, that lie in any of the spans."""
    sentences = side.sentences
    spans = spans[np.argsort(spans[:, 0])]
    inside, whole = np.zeros((2, len(sentences.starts)), np.int64)
    _measure(side.clean.data, sentences.starts, sentences.ends, spans, inside, whole)
    inside, whole = (np.diff(arrays.offsets_of(counts)[sentences.bounds]) for counts in (inside, whole))
    return inside / np.maximum(whole, 1)


@inlined
def _count_visible(data: Bytes, start: int, end: int) -> int:
    count = count_code_points(data, start, end)
    for position in range(start, end, BLOCK):
        count -= count_bits(bytes_between(data, position, 0, 32) & low_bits(end - position))
    return count


@kernel
def _measure(data: Bytes, starts: Ints, ends: Ints, spans: Ints, inside: Ints, whole: Ints) -> None:
    """Count each sentence's characters, and those in the spans, whose starts ascend."""
    span = 0
    for sentence in range(len(starts)):
        position = starts[sentence]
        end = ends[sentence]
        whole[sentence] = _count_visible(data, position, end)
        while span < len(spans) and spans[span, 0] < end:
            start = max(spans[span, 0], position)
            stop = min(spans[span, 1], end)
            if stop > start:
                inside[sentence] += _count_visible(data, start, stop)
                position = stop
            if spans[span, 1] > end:
                break
            span += 1
