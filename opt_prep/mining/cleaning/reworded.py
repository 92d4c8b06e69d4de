"""Finds the items that a document holds in other words, or in another language.

Each run of sentences looks up its nearest item. That must stand out from the next nearest of both sides
(Artetxe and Schwenk 2019), and agree with the run in its numbers and names.
"""

import math
import statistics
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.settings import Settings
from opt_prep.files.values import joined
from opt_prep.matching.embedding import Encoder, units
from opt_prep.matching.facts import facts_of, name_agreement, number_agreement
from opt_prep.matching.meaning import encoder_for, sentence_sums
from opt_prep.matching.models import Vectors
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.mining.cleaning.benchmark import FEWEST_WORDS, SoughtItems, count_words
from opt_prep.mining.segments import in_segments, languages_of
from opt_prep.text.detection import ENGLISH, may_be_one_language
from opt_prep.text.scanner import scanner_for

# A run has one of these numbers of sentences, and its tokens differ from its item's by this ratio at most.
_RUN_SENTENCES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32)
_LENGTH_RATIO = 1.8
_LEAST_COSINE = 0.4
_NEIGHBOURS = 8
_CENTRING_TOKENS = 100

# The terms of a match's evidence, beside its cosine. benchmarks/speed.md says what they were fitted on.
_BACKGROUND_WEIGHT = 0.5
_NUMBERS_WEIGHT = 0.4
_NAMES_WEIGHT = 0.2
_LENGTH_WEIGHT = 0.15
# A small benchmark has no near neighbours, but the corpus may be full of them.
_LEAST_BACKGROUND = 0.25
# A shorter item is like many a sentence by chance.
_AMPLE_TOKENS = 50
# The token vectors of a translation are so much less alike than those of a rewrite.
_TRANSLATION_BONUS = 0.2
_LEAST_EVIDENCE = 0.53
# Under `full`, the encoder sees the matches from the first of these, and its cosine is added to theirs.
_EVIDENCE_TO_ENCODE = 0.33
_LEAST_WITH_ENCODER = 1.28
# A long item may have few numbers and names, but has sentences enough to be aligned one by one. It is held
# when so much of it is, and its nearest run needs a lower cosine.
_LONG_TOKENS = 80
_ALIGNED_SHARE = 0.6
_LONG_COSINE_LESS = 0.1

_SCANNED_BYTES = 1 << 18
_COSINES_AT_ONCE = 1 << 21
_embedding_lock = threading.Lock()


class RewordedItem(NamedTuple):
    text: int
    item: int
    cosine: float
    excerpt: str
    evidence: float
    # For a long item: the excerpt with as many sentences again on both sides.
    surroundings: str = ""


class _ItemVectors(NamedTuple):
    vectors: Vectors
    tokens: Ints
    most_sentences: int


class _SentenceRun(NamedTuple):
    cosine: float
    first: int
    end: int


class RewordedSearch:
    """Finds reworded items. Threads may share it, and it can be pickled.

    Inside it, an item's number is its place among the distinct texts that are sought.
    """

    def __init__(self, sought: SoughtItems, settings: Settings) -> None:
        self._settings = settings
        first_with_text: dict[str, int] = {}
        for number, use in enumerate(sought.uses):
            if use == "alone":
                first_with_text.setdefault(sought.own_text(number), number)
        self._texts = [text for text in first_with_text if count_words(text) >= FEWEST_WORDS]
        self._items = [first_with_text[text] for text in self._texts]
        languages = languages_of([text.encode() for text in self._texts]) if self._texts else []
        # A text that is too short to tell is taken to be in the benchmark's main language.
        self._main_language = statistics.mode(list(filter(None, languages)) or [ENGLISH])
        self._languages = [language or self._main_language for language in languages]
        self._by_encoder: dict[str, _ItemVectors] = {}

    def held_in(self, texts: Sequence[bytes]) -> Iterator[RewordedItem]:
        if not self._texts:
            return
        languages = [language or self._main_language for language in languages_of(texts)]
        for language in sorted(set(languages)):
            encoder = encoder_for(self._settings, [language, *set(self._languages)])
            sized = (
                (number, len(text)) for number, text in enumerate(texts) if languages[number] == language
            )
            for numbers in in_segments(sized, _SCANNED_BYTES):
                nearest = list(self._nearest([texts[number] for number in numbers], language, encoder))
                convincing = set(self._convincing(nearest, encoder))
                doubtful = [match for match in nearest if match.surroundings and match not in convincing]
                for match in sorted([*convincing, *self._aligned(doubtful)]):
                    yield match._replace(text=numbers[match.text], item=self._items[match.item])

    def _convincing(self, matches: list[RewordedItem], encoder: Encoder) -> list[RewordedItem]:
        if self._settings.meaning == "fast":
            return [match for match in matches if match.evidence >= _LEAST_EVIDENCE]
        likely = [match for match in matches if match.evidence >= _EVIDENCE_TO_ENCODE]
        if not likely:
            return []
        excerpts = encoder.vectors([match.excerpt for match in likely])
        items = encoder.vectors([self._texts[match.item] for match in likely])
        cosines = ((excerpts * items).sum(axis=1) - encoder.chance_cosine) / (1 - encoder.chance_cosine)
        return [
            match
            for match, cosine in zip(likely, cosines, strict=True)
            if match.evidence + cosine >= _LEAST_WITH_ENCODER
        ]

    def _aligned(self, matches: list[RewordedItem]) -> Iterator[RewordedItem]:
        if not matches:
            return
        texts = [match.surroundings.encode() for match in matches]
        items = [self._texts[match.item].encode() for match in matches]
        for batch, columns in PassageFinder(self._settings).of_texts(texts, items):
            shares = arrays.values_of(columns["target_matched"], np.float32)
            yield from (matches[record] for record in batch.records[shares >= _ALIGNED_SHARE])

    def _nearest(self, texts: Sequence[bytes], language: str, encoder: Encoder) -> Iterator[RewordedItem]:
        scanned = scanner_for(self._settings).scan(joined(texts), "document")
        sums, tokens = sentence_sums(scanned, encoder)
        is_translated = np.array([not may_be_one_language(language, other) for other in self._languages])
        vectors, items = _centred(sums, tokens, self._item_sums(encoder), is_translated)
        bonuses = _TRANSLATION_BONUS * is_translated
        is_long = items.tokens >= _LONG_TOKENS
        least_cosines = _LEAST_COSINE - bonuses - _LONG_COSINE_LESS * is_long
        bounds = scanned.sentences.bounds
        for (text, item), run in _best_runs(vectors, tokens, bounds, items, least_cosines).items():
            excerpt = " ".join(scanned.texts(slice(run.first, run.end)).to_pylist())
            both = units(np.stack([vectors[run.first : run.end].sum(axis=0), items.vectors[item]]))
            evidence = evidence_of(
                cosine=run.cosine + bonuses[item],
                background=_background(both @ items.vectors.T, item),
                texts=(excerpt, self._texts[item]),
                tokens=items.tokens[item],
            )
            reach = run.end - run.first
            around = slice(max(run.first - reach, bounds[text]), min(run.end + reach, bounds[text + 1]))
            surroundings = " ".join(scanned.texts(around).to_pylist()) if is_long[item] else ""
            yield RewordedItem(text, item, run.cosine, excerpt, evidence, surroundings)

    def _item_sums(self, encoder: Encoder) -> _ItemVectors:
        with _embedding_lock:
            if encoder.name not in self._by_encoder:
                scanned = scanner_for(self._settings).scan(
                    joined([text.encode() for text in self._texts]), "item"
                )
                sums, tokens = sentence_sums(scanned, encoder)
                bounds = scanned.sentences.bounds
                vectors = np.zeros((len(self._texts), sums.shape[1]), np.float32)
                np.add.at(vectors, arrays.owners(bounds), sums)
                item_tokens = np.diff(arrays.offsets_of(tokens)[bounds])
                self._by_encoder[encoder.name] = _ItemVectors(
                    vectors, item_tokens, int(np.diff(bounds).max())
                )
            return self._by_encoder[encoder.name]


def evidence_of(cosine: float, background: float, texts: tuple[str, str], tokens: int) -> float:
    """How sure it is that an excerpt rewords an item.

    `background` is the mean cosine of both texts with their next neighbours, and `tokens` are the item's.
    """
    facts = facts_of(texts[0]), facts_of(texts[1])
    return (
        cosine
        - _BACKGROUND_WEIGHT * max(background, _LEAST_BACKGROUND)
        + _NUMBERS_WEIGHT * number_agreement(*facts).balance()
        + _NAMES_WEIGHT * name_agreement(*facts).balance()
        + _LENGTH_WEIGHT * math.log(min((tokens + 1) / _AMPLE_TOKENS, 1))
    )


def _centred(
    sums: Vectors, tokens: Ints, items: _ItemVectors, is_translated: Flags
) -> tuple[Vectors, _ItemVectors]:
    """Subtract each language's mean token, which says nothing, as far as these texts show it."""
    all_sums = np.concatenate([sums, items.vectors])
    all_tokens = np.concatenate([tokens, items.tokens]).astype(np.float32)
    is_foreign = np.concatenate([np.zeros(len(sums), np.bool_), is_translated])
    for chosen in (~is_foreign, is_foreign):
        mean = all_sums[chosen].sum(axis=0) / (all_tokens[chosen].sum() + _CENTRING_TOKENS)
        all_sums[chosen] -= all_tokens[chosen, None] * mean
    return all_sums[: len(sums)], items._replace(vectors=units(all_sums[len(sums) :]))


def _background(cosines: Vectors, left_out: int) -> float:
    """The mean of each row's highest cosines but one. The neighbours that a small benchmark lacks have 0."""
    padded = np.pad(cosines, ((0, 0), (0, _NEIGHBOURS)))
    padded[:, left_out] = 0
    return float(np.partition(padded, -_NEIGHBOURS)[:, -_NEIGHBOURS:].mean())


def _best_runs(
    vectors: Vectors, tokens: Ints, bounds: Ints, items: _ItemVectors, least_cosines: Floats
) -> dict[tuple[int, int], _SentenceRun]:
    """For each text and item, the best of the runs whose nearest item that is."""
    owners = arrays.owners(bounds)
    tokens_before = arrays.offsets_of(tokens)
    sizes = [size for size in _RUN_SENTENCES if size <= 1.5 * items.most_sentences + 2]
    best: dict[tuple[int, int], _SentenceRun] = {}
    block_size = max(_COSINES_AT_ONCE // len(items.tokens), 4 * sizes[-1])
    for block in range(0, len(vectors), block_size):
        sums = _running_sums(vectors[block : block + block_size + sizes[-1]])
        products = sums @ items.vectors.T
        for size in sizes:
            firsts = np.arange(min(block_size, len(sums) - size))
            run_tokens = tokens_before[block + firsts + size] - tokens_before[block + firsts]
            is_possible = owners[block + firsts] == owners[block + firsts + size - 1]
            is_possible &= run_tokens <= _LENGTH_RATIO * items.tokens.max()
            firsts = firsts[is_possible]
            run_tokens = run_tokens[is_possible]
            run_products = products[firsts + size] - products[firsts]
            nearest = run_products.argmax(axis=1)
            norms = np.linalg.norm(sums[firsts + size] - sums[firsts], axis=1)
            cosines = run_products[np.arange(len(firsts)), nearest] / np.maximum(norms, 1e-6)
            ratios = (run_tokens + 1) / (items.tokens[nearest] + 1)
            is_near = (cosines >= least_cosines[nearest]) & (np.maximum(ratios, 1 / ratios) <= _LENGTH_RATIO)
            for first, item, cosine in zip(
                (block + firsts[is_near]).tolist(),
                nearest[is_near].tolist(),
                cosines[is_near].tolist(),
                strict=True,
            ):
                key = int(owners[first]), item
                run = _SentenceRun(cosine, first, first + size)
                best[key] = max(best.get(key, run), run)
    return best


def _running_sums(vectors: Vectors) -> Vectors:
    sums = np.zeros((len(vectors) + 1, vectors.shape[1]), np.float32)
    np.cumsum(vectors, axis=0, out=sums[1:])
    return sums
