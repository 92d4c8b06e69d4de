"""A scanned batch's passages, as columns of its rows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays, schema
from opt_prep.core.arrays import Bytes, Floats, Ints
from opt_prep.jit.bits import BLOCK, bytes_between, count_code_points, low_bits
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.jit.intrinsics import count_bits
from opt_prep.matching.passages.edges import place_edges
from opt_prep.matching.passages.numbers import are_more_than_numbers
from opt_prep.matching.passages.search import COPY, search, similarities
from opt_prep.similarity.interface import Sides
from opt_prep.similarity.sequences import index_features
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import Lexicon

if TYPE_CHECKING:
    from opt_prep.similarity.meaning import Meaning


def passage_columns(sides: Sides, lexicon: Lexicon, meaning: "Meaning | None" = None) -> dict[str, pa.Array]:
    sequences = index_features(*sides)
    twins, twin_spans = _twins(sides)
    parts, left = [(twins, twin_spans, np.ones(len(twins)))], np.arange(len(sides[0].offsets) - 1)
    # Which side a document is on must not decide whether a pair is found.
    for turned in (False, True):
        found = search(sequences, left := np.setdiff1d(left, parts[-1][0]), turned)
        spans = place_edges(sides, sequences, found, lexicon)
        parts.append(_sound(sides, found.pairs, spans, similarities(sequences, found.runs)))
    pairs, spans, shares = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(pairs, kind="stable")
    pairs, spans, shares = pairs[order], spans[order], shares[order]
    if meaning:
        from opt_prep.matching.passages.joining import with_rewrites
        from opt_prep.matching.passages.rewrites import find_rewrites

        pairs, spans, shares = _sound(
            sides, *with_rewrites(pairs, spans, shares, find_rewrites(meaning), sides)
        )
    kinds, is_new = np.where(shares >= COPY, "copied", "reworded").astype(object), np.isnan(shares)
    if meaning:
        shares[is_new] = similarities(sequences, _words_in(sides, spans[is_new]))
        source, target = (
            np.searchsorted(side.sentences.ends, spans[is_new, index].mean(axis=1))
            for index, side in enumerate(sides)
        )
        kinds[is_new] = np.where(meaning.are_translated(source, target), "translated", "reworded")
    fields, columns = {"similarity": arrays.numbers(shares.astype(np.float32))}, {}
    fields["kind"] = arrays.strings(kinds.tolist())
    for index, (name, side) in enumerate(zip(schema.SIDES, sides, strict=True)):
        own = _describe(side, pairs, spans[:, index, 0], spans[:, index, 1])
        fields |= {f"{name}_{key}": values for key, values in own.items()}
        columns[f"{name}_matched"] = arrays.numbers(_matched(side, spans[:, index]).astype(np.float32))
    passages = arrays.structs(schema.PASSAGE, *(fields[field.name] for field in schema.PASSAGE))
    bounds = np.searchsorted(pairs, np.arange(len(sides[0].offsets)))
    return columns | {"passages": arrays.lists(passages, bounds)}


def _sound(sides: Sides, pairs: Ints, spans: Ints, shares: Floats) -> tuple[Ints, Ints, Floats]:
    kept = are_more_than_numbers(sides, spans)
    return pairs[kept], spans[kept], shares[kept]


def _words_in(sides: Sides, spans: Ints) -> Ints:
    """The runs of words of the sentences that these spans touch."""
    runs = [
        side.words.bounds[
            [
                np.searchsorted(side.sentences.ends, own[0], "right"),
                np.searchsorted(side.sentences.starts, own[1]),
            ]
        ]
        for side, own in zip(sides, spans.transpose(1, 2, 0), strict=True)
    ]
    return np.transpose(runs, (2, 0, 1))


def _twins(sides: Sides) -> tuple[Ints, Ints]:
    """The pairs of equal documents, and their spans. The search needs words, which these may lack."""
    source, target = sides
    alike = (source.fingerprints == target.fingerprints).all(axis=1)
    alike &= np.minimum(*(np.diff(side.sentences.bounds) for side in sides)) > 0
    pairs = np.flatnonzero(alike)
    edges = [
        [own.starts[own.bounds[pairs]], own.ends[own.bounds[pairs + 1] - 1]]
        for own in (source.sentences, target.sentences)
    ]
    spans = np.array(edges, np.int64).transpose(2, 0, 1)
    seen = (spans[..., 1] > spans[..., 0]).all(axis=1)
    return pairs[seen], spans[seen]


def _describe(side: Scanned, pairs: Ints, starts: Ints, ends: Ints) -> dict[str, pa.Array]:
    sentences = side.sentences
    found = {
        "first": side.numbers(np.searchsorted(sentences.ends, starts, "right"), pairs),
        "last": side.numbers(np.searchsorted(sentences.starts, ends) - 1, pairs),
    }
    if not side.from_lists:
        found |= {"start": side.given_places(starts, False), "end": side.given_places(ends, True)}
    unknown = dict.fromkeys(("start", "end"), pa.nulls(len(pairs), pa.int32()))
    return unknown | {key: arrays.numbers(values.astype(np.int32)) for key, values in found.items()}


def _matched(side: Scanned, spans: Ints) -> Floats:
    """By document: the share of its sentences' characters, less spaces, that lie in any of the spans."""
    sentences, spans = side.sentences, spans[np.argsort(spans[:, 0])]
    inside, whole = np.zeros((2, len(sentences.starts)), np.int64)
    _measure(side.clean.data, sentences.starts, sentences.ends, spans, inside, whole)
    inside, whole = (np.diff(arrays.offsets_of(each)[sentences.bounds]) for each in (inside, whole))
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
        position, end = starts[sentence], ends[sentence]
        whole[sentence] = _count_visible(data, position, end)
        while span < len(spans) and spans[span, 0] < end:
            start, stop = max(spans[span, 0], position), min(spans[span, 1], end)
            if stop > start:
                inside[sentence] += _count_visible(data, start, stop)
                position = stop
            if spans[span, 1] > end:
                break
            span += 1
