"""`compress`: the sentences of a document that matter for a query, within a model's window.

This module imports Arrow and Numba, so the modules of commands import it late.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Ints, owners
from opt_prep.base.batch import LoadedPairs, PairBatch
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import Options, same_as
from opt_prep.base.settings import DEFAULT_TOKENIZER, LoadedTokenizer, SentenceCount, Settings
from opt_prep.commands.calls import ComparisonOptions, Request, library_call
from opt_prep.commands.memory import Span, engine_for
from opt_prep.corpus.pair_input import single_pair
from opt_prep.matching.choice import Window
from opt_prep.matching.comparison import Comparison, best_similarities, rank
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import with_files_read
from opt_prep.matching.terms import document_cosines

# These four were chosen on half of the rows of `benchmarks/serving.py`.
# The share of a sentence's similarity that each of its two neighbours gains.
_NEIGHBOUR_SHARE = 0.15
# The similarity of the sentence at this rank says how well the whole document matches the query.
_COMMON_RANK = 20
# The first sentence gains that similarity so many times, and this many sentences on, the gain is half.
_OPENING_GAIN = 2.0
_OPENING_SENTENCES = 20
# Without a shared word, it takes this cosine to match, on a scale where unrelated sentences have about 0.
_LEAST_COSINE = 0.2


@dataclass(frozen=True)
class Compressed:
    """The part of one document that matters for a query."""

    # The kept sentences in the document's order, joined by spaces.
    text: str
    # Their numbers in the document, from 0.
    indices: list[int]
    # Where they stand in the document. None for a list of sentences.
    spans: list[Span] | None
    # False if no sentence shares a word with the query, or under `meaning` is like it.
    matched: bool
    # The highest word overlap between a sentence of the query and one of the document, from 0 to 1.
    similarity: float
    # True if the best sentence is too long. The text is then a part of it, and the span is that of the whole.
    cut: bool


@dataclass(frozen=True, kw_only=True)
class CompressOptions(Options):
    """How much of a document is kept."""

    max_tokens: int | None = same_as(
        Settings, "max_tokens", help="The model's window, for the query, the text and the special tokens."
    )
    tokenizer: str | LoadedTokenizer | None = same_as(Settings, "tokenizer")
    k: SentenceCount | None = same_as(
        Settings,
        "k",
        default=None,
        help="The most sentences to keep.",
        usually=f"{Settings.k}, or as many as fit --max-tokens",
    )

    def check(self) -> None:
        if self.tokenizer and self.max_tokens is None:
            raise UsageError("--tokenizer needs --max-tokens")

    def window(self) -> Window | None:
        return Window(str(self.tokenizer or DEFAULT_TOKENIZER), self.max_tokens) if self.max_tokens else None

    def most_sentences(self) -> int | None:
        """None stands for any number."""
        k = self.k or ("all" if self.max_tokens else Settings.k)
        return None if k == "all" else k


@dataclass(frozen=True)
class _QueryAndDocument:
    """Listed last among a request's bases, it makes these the first arguments."""

    query: str
    document: str | Sequence[str]


@dataclass(frozen=True)
class CompressRequest(Request, ComparisonOptions, CompressOptions, _QueryAndDocument):
    def check(self) -> None:
        if not isinstance(self.query, str):
            raise InputError("'query' must be a text")


@library_call(CompressRequest)
def compress(request: CompressRequest) -> Compressed:
    """Keep the sentences of a document that matter for a query, so that both fit a model's window.

    The query is a text, and is never shortened. The document is a text or a list of sentences.

    >>> compress("What drives the tides?", "Bees dance. Tides follow the moon. Owls hunt.", k=1).text
    'Tides follow the moon.'
    """
    options = request.part(CompressOptions)
    settings = with_files_read(Settings(**request.part(ComparisonOptions).to_dict()))
    pair = single_pair(request.query, request.document, names=("query", "document"))
    return compress_pairs(engine_for(settings), pair, options)[0]


def compress_pairs(engine: Engine, batch: PairBatch, options: CompressOptions) -> list[Compressed]:
    """Compress each pair's target for its source, which is a text. The results follow the batch's order."""
    window = options.window()

    def compress_part(part: PairBatch) -> dict[int, Compressed]:
        with engine.compare(part) as comparison:
            documents = _ranked_documents(comparison)
        queries = part.source.text.to_pylist()
        return {
            int(record): _compressed(engine, query, document, window, options.most_sentences())
            for record, query, document in zip(part.records, queries, documents, strict=True)
        }

    parts, rejects = engine.in_parts(compress_part, LoadedPairs([batch], []))
    if rejects:
        raise InputError(rejects[0].cause)
    by_record = {record: result for part in parts for record, result in part.items()}
    return [by_record[record] for record in batch.records.tolist()]


class _RankedDocument(NamedTuple):
    """The sentences of one document that take part. `ranking` holds places in the fields before it."""

    texts: list[str]
    numbers: Ints
    # One row a sentence, with its start and its end. None for a list of sentences.
    spans: Ints | None
    # Best first, and without the empty sentences.
    ranking: list[int]
    similarity: float
    shares_words: bool
    languages: tuple[str, str] | None


def _ranked_documents(comparison: Comparison) -> list[_RankedDocument]:
    side = comparison.sides[1]
    bounds = side.sentences.bounds
    sentences = np.arange(bounds[-1])
    texts = side.texts().to_pylist()
    numbers = side.numbers(sentences, owners(bounds))
    spans = None
    if not side.from_lists:
        code_points = side.code_point_spans(sentences, bounds)
        spans = np.column_stack([code_points.starts, code_points.ends])

    # A query has too few sentences for transport to share out, so each sentence's best similarity serves.
    _, similarities = best_similarities(comparison.similarities)
    extents = [slice(start, end) for start, end in itertools.pairwise(bounds)]
    scores = np.concatenate([_with_neighbours_and_opening(similarities[extent]) for extent in extents])
    rankings = rank(scores, bounds, None, comparison.originals[1])
    cosines = document_cosines(comparison.terms)
    return [
        _RankedDocument(
            texts=texts[extent],
            numbers=numbers[extent],
            spans=None if spans is None else spans[extent],
            ranking=[
                sentence - int(extent.start)
                for sentence in rankings.of_document(pair).tolist()
                if texts[sentence]
            ],
            similarity=min(float(comparison.best[1][extent].max(initial=0)), 1.0),
            shares_words=bool(cosines[pair] > 0),
            languages=comparison.batch.languages,
        )
        for pair, extent in enumerate(extents)
    ]


def _with_neighbours_and_opening(similarities: Floats) -> Floats:
    """Score one document's sentences. Those that are left at 0 are later taken from the start."""
    scores = similarities.copy()
    scores[1:] += _NEIGHBOUR_SHARE * similarities[:-1]
    scores[:-1] += _NEIGHBOUR_SHARE * similarities[1:]
    if len(similarities) >= _COMMON_RANK:
        # Where many sentences match, the query is about the whole document, which its opening sums up.
        common_similarity = np.partition(similarities, -_COMMON_RANK)[-_COMMON_RANK]
        nearness = _OPENING_SENTENCES / (_OPENING_SENTENCES + np.arange(len(scores)))
        scores += _OPENING_GAIN * common_similarity * nearness
    # Whatever the others gain, the best match comes first.
    if similarities.any():
        scores[similarities.argmax()] = np.inf
    return scores


def _compressed(
    engine: Engine, query: str, document: _RankedDocument, window: Window | None, most_sentences: int | None
) -> Compressed:
    if window:
        kept = window.fit_beside(query, document.texts, document.ranking, most_sentences)
    else:
        kept = sorted(document.ranking[:most_sentences])
    text = " ".join(document.texts[sentence] for sentence in kept)
    is_cut = bool(document.ranking) and not kept
    if window and is_cut:
        kept = document.ranking[:1]
        text = _best_excerpt(engine, query, document, window)
    spans = None if document.spans is None else [Span(*span) for span in document.spans[kept].tolist()]
    return Compressed(
        text=text,
        indices=document.numbers[kept].tolist(),
        spans=spans,
        matched=document.shares_words or _matches_by_meaning(engine.settings, query, document),
        similarity=document.similarity,
        cut=is_cut,
    )


def _matches_by_meaning(settings: Settings, query: str, document: _RankedDocument) -> bool:
    """Meaning ranks sentences by how far they stand out, and some sentence does in any document."""
    if settings.meaning == "off" or not document.ranking:
        return False
    from opt_prep.matching.meaning import encoder_for

    encoder = encoder_for(settings, document.languages or ())
    if settings.meaning == "fast" and encoder.table():
        # Token vectors add similarity only across languages, where they cannot tell a match from chance.
        return document.similarity > 0
    query_vector, best_vector = encoder.vectors([query, document.texts[document.ranking[0]]])
    chance = encoder.chance_cosine
    return bool((query_vector @ best_vector - chance) / (1 - chance) >= _LEAST_COSINE)


def _best_excerpt(engine: Engine, query: str, document: _RankedDocument, window: Window) -> str:
    """Return the part of the document's best sentence that fits the window and is most like the query."""
    excerpts = window.excerpts_beside(query, document.texts[document.ranking[0]])
    pair = replace(single_pair(query, excerpts), languages=document.languages)
    with engine.compare(pair) as comparison:
        similarities = comparison.best[1]
        places = comparison.sides[1].whole.kept
    return excerpts[places[similarities.argmax()] if similarities.any() else 0]
