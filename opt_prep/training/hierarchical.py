"""Builds, feeds, saves and loads the hierarchical models."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from opt_prep.base.arrays import Floats
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.schema import SIDES
from opt_prep.matching.models import VectorCache, Vectors
from opt_prep.training.data import Pair, SplitPlan
from opt_prep.training.hierarchical_model import (
    PADDING,
    BertEncoder,
    GruEncoder,
    HierarchicalModel,
    VectorEncoder,
    WhitenedCosine,
    mean_vectors,
)
from opt_prep.training.matcher import (
    Batch,
    Example,
    Matcher,
    best_device,
    load_config,
    load_model,
    load_tokenizer,
    token_limit,
)
from opt_prep.training.options import TrainOptions
from opt_prep.training.soft import SoftSelection

# GRU-HAN's vocabulary, and word vectors in GloVe's text format.

MAX_WORDS = 50_000
UNKNOWN = 0
_COUNTER_LIMIT = 2_000_000
_FILE = "words.json"
# Thai, kana and Han are written without spaces: each character stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def split_words(sentence: str) -> list[str]:
    return _WORD.findall(sentence.lower())


class Vocabulary:
    """Numbers words from 1; every other word is `UNKNOWN`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(words, start=1)}

    def __len__(self) -> int:
        return len(self.numbers) + 1

    @classmethod
    def count(cls, pair_texts: Iterable[str]) -> Self:
        """The words found in most pairs. Those of only one pair train the unknown word.

        Counting occurrences would leak the label: a copied word occurs twice, so only
        pairs that do not match would hold unknown words.
        """
        counts: Counter[str] = Counter()
        for text in pair_texts:
            counts.update(dict.fromkeys(split_words(text)).keys())
            if len(counts) > _COUNTER_LIMIT:
                counts = Counter(dict(counts.most_common(_COUNTER_LIMIT // 2)))
        return cls([word for word, count in counts.most_common(MAX_WORDS) if count > 1])

    def ids(self, sentences: Sequence[str], max_length: int) -> list[list[int]]:
        number = self.numbers.get
        return [[number(w, UNKNOWN) for w in split_words(s)[:max_length]] for s in sentences]

    def key(self) -> str:
        return digest(self.numbers)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(list(self.numbers)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(json.loads((folder / _FILE).read_text(encoding="utf-8")))


def pretrained_embedding(path: Path, vocabulary: Vocabulary) -> tuple[Vocabulary, nn.Embedding]:
    """Trainable vectors that start from the file's, or at random for words that it lacks.

    The file's first words, its most frequent, join the vocabulary for the sake of new pairs.
    """
    found: dict[str, NDArray[np.float32]] = {}
    for line_number, written, values in _entries(path):
        word = written.lower()
        wanted = word in vocabulary.numbers or line_number <= MAX_WORDS
        if wanted and (word == written or word not in found):
            found[word] = _vector(values, f"{path}, line {line_number}")
    if found.keys().isdisjoint(vocabulary.numbers):
        raise InputError(f"{path} has a vector for none of the training words")
    vocabulary = Vocabulary(list(vocabulary.numbers | found))
    vectors = torch.from_numpy(np.stack(list(found.values())))
    embedding = nn.Embedding(len(vocabulary), vectors.shape[1])
    with torch.no_grad():
        embedding.weight *= vectors.std(correction=0)
        embedding.weight[[vocabulary.numbers[word] for word in found]] = vectors
    return vocabulary, embedding


def _entries(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    size = 0
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for line_number, line in enumerate(file, start=1):
            fields = [field for field in line.rstrip("\r\n").replace("\t", " ").split(" ") if field]
            is_header = not size and len(fields) == 2 and all(map(str.isdigit, fields))
            if not fields or is_header:  # word2vec and fastText start with two counts
                continue
            if not size:
                size = len(_vector(fields[1:], f"{path}, line {line_number}"))
            if len(fields) <= size:
                raise InputError(
                    f"{path}, line {line_number}: expected a word and {size} numbers, "
                    f"found {len(fields)} field(s)"
                )
            # Some of GloVe's own words contain spaces.
            yield line_number, " ".join(fields[:-size]), fields[-size:]


def _vector(values: list[str], place: str) -> NDArray[np.float32]:
    try:
        vector = np.array(values, dtype=np.float32)
        if len(vector) and np.isfinite(vector).all():
            return vector
    except ValueError:
        pass
    raise InputError(
        f"{place}: expected a word and then numbers, separated by spaces. "
        "Word vectors must be an unpacked UTF-8 text file in GloVe's format"
    )


# How sentences become a hierarchical model's input: word ids, token ids or frozen vectors.

ENCODER_FOLDER = "encoder"


class SentenceReader(ABC):
    """Turns each sentence into one row of `width` numbers."""

    width: int

    @abstractmethod
    def read(self, sentences: Sequence[str]) -> NDArray[Any]: ...

    @abstractmethod
    def key(self) -> object:
        """A JSON value that is equal for two readers only if `read` is."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


class WordReader(SentenceReader):
    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        self.vocabulary = vocabulary
        self.width = max_length

    def read(self, sentences: Sequence[str]) -> NDArray[np.int32]:
        return _padded(self.vocabulary.ids(sentences, self.width), self.width)

    def key(self) -> object:
        return ["words", self.vocabulary.key(), self.width]

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)


class TokenReader(SentenceReader):
    def __init__(self, name: str | Path, max_length: int) -> None:
        config = load_config(name)
        if config.is_encoder_decoder:
            raise UsageError(f"{name} is an encoder-decoder; sentences need an encoder like BERT")
        self.tokenizer = load_tokenizer(name)
        self.transformer = load_model(AutoModel, name, config)
        self.width = min(max_length, token_limit(self.transformer) or max_length)

    def read(self, sentences: Sequence[str]) -> NDArray[np.int32]:
        encoded = self.tokenizer(list(sentences), truncation=True, max_length=self.width)
        return _padded(encoded["input_ids"], self.width)

    def key(self) -> object:
        return ["tokens", digest(sorted(self.tokenizer.get_vocab().items())), self.width]

    def save(self, folder: Path) -> None:
        self.transformer.save_pretrained(folder / ENCODER_FOLDER)
        self.tokenizer.save_pretrained(folder / ENCODER_FOLDER)


class FrozenReader(SentenceReader):
    def __init__(self, tokens: TokenReader, cache_dir: Path | None) -> None:
        self._tokens = tokens
        self._cache_dir = cache_dir
        self.width = tokens.transformer.config.hidden_size

    def read(self, sentences: Sequence[str]) -> Vectors:
        if self._cache_dir is None:
            return self._compute(sentences)
        return VectorCache(self._cache_dir / f"{self.key()}.sqlite", self._compute).vectors(sentences)

    def key(self) -> object:
        return self._fingerprint

    def save(self, folder: Path) -> None:
        self._tokens.save(folder)

    @cached_property
    def _fingerprint(self) -> str:
        """Of the weights themselves: a name or a folder may come to hold other ones."""
        state = self._tokens.transformer.state_dict()
        # The pooler is unused, and random when the checkpoint has none.
        weights = (
            each.cpu().numpy().tobytes() for name, each in state.items() if not name.startswith("pooler.")
        )
        return digest([digest(weights), self._tokens.key()])[:16]

    def _compute(self, sentences: Sequence[str]) -> Vectors:
        transformer = self._tokens.transformer.to(best_device()).eval()
        tokens = torch.from_numpy(self._tokens.read(sentences)).long().to(transformer.device)
        with torch.no_grad():
            return mean_vectors(transformer, tokens).cpu().numpy()


def _padded(rows: Sequence[Sequence[int]], width: int) -> NDArray[np.int32]:
    matrix = np.full((len(rows), width), PADDING, dtype=np.int32)
    for number, ids in enumerate(rows):
        matrix[number, : len(ids)] = ids[:width]
    return matrix


WEIGHTS_FILE = "model.safetensors"
# A fine-tuned transformer is saved once, in transformers' own format, by its reader.
_TRANSFORMER_PREFIX = "encoder.transformer."

_Parts = tuple[SentenceReader, nn.Module]


class HierarchicalMatcher(Matcher):
    def __init__(self, parts: _Parts, options: TrainOptions, class_count: int) -> None:
        assert options.hidden_size and options.max_sentences
        self.reader, encoder = parts
        self.max_sentences = options.max_sentences
        self.model = HierarchicalModel(
            encoder,
            options.hidden_size,
            class_count,
            average=options.arch == "bert-avg",
            cda=options.cda,
            selection=_soft_selection(options),
        )
        has_likeness = isinstance(self.reader, FrozenReader) and not options.plain
        self._likeness = WhitenedCosine(self.reader.width) if has_likeness else None
        # So that it is saved with the weights.
        self.model.add_module("likeness", self._likeness)

    @classmethod
    def create(cls, options: TrainOptions, plan: SplitPlan, cache_dir: Path | None) -> Self:
        assert options.hidden_size and options.max_sentences
        if options.arch != "gru-han":
            parts = _bert_parts(str(options.model), options, cache_dir)
            return cls(parts, options, len(plan.classes))
        if options.word_vectors and not Path(options.word_vectors).is_file():
            raise InputError(f"--word-vectors {options.word_vectors}: no such file")
        vocabulary = Vocabulary.count(
            " ".join(sentence for side in pair for sentence in side.best(options.max_sentences).sentences)
            for pair in plan.splits["train"].pairs()
        )
        if options.word_vectors:
            vocabulary, embedding = pretrained_embedding(Path(options.word_vectors), vocabulary)
        else:
            embedding = nn.Embedding(len(vocabulary), options.hidden_size)
            nn.init.normal_(embedding.weight, std=0.1)
        return cls(_gru_parts(vocabulary, embedding, options), options, len(plan.classes))

    @classmethod
    def load(cls, folder: Path, options: TrainOptions, class_count: int) -> Self:
        try:
            weights = safetensors.torch.load_file(folder / WEIGHTS_FILE)
            if options.arch == "gru-han":
                vocabulary = Vocabulary.load(folder)
                size = weights["encoder.embedding.weight"].shape[1]
                parts = _gru_parts(vocabulary, nn.Embedding(len(vocabulary), size), options)
            else:
                parts = _bert_parts(folder / ENCODER_FOLDER, options, cache_dir=None)
            matcher = cls(parts, options, class_count)
            state = matcher.model.state_dict()
            loaded = {k: v for k, v in state.items() if k.startswith(_TRANSFORMER_PREFIX)}
            matcher.model.load_state_dict({**loaded, **weights})
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load the model in {folder}: {error}") from error
        return matcher

    def shorten(self, pair: Pair) -> Pair:
        return pair[0].best(self.max_sentences), pair[1].best(self.max_sentences)

    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        # An empty document is read as one empty sentence.
        documents = [side.sentences or [""] for pair in pairs for side in pair]
        rows = self.reader.read([sentence for document in documents for sentence in document])
        flat = [part.ravel() for part in np.split(rows, np.cumsum(list(map(len, documents)))[:-1])]
        return [{"source": s, "target": t} for s, t in zip(flat[::2], flat[1::2], strict=True)]

    def fit_own_scores(self, examples: Iterable[Example]) -> None:
        if self._likeness:
            self._likeness.fit(map(self._document_vectors, examples))

    def own_scores(self, examples: Iterable[Example]) -> Floats | None:
        if not self._likeness:
            return None
        return np.array([self._likeness(self._document_vectors(each)).tolist() for each in examples])

    def _document_vectors(self, example: Example) -> torch.Tensor:
        return torch.tensor(np.stack([example[side].reshape(-1, self.reader.width).sum(0) for side in SIDES]))

    def encoding_key(self) -> object:
        return [self.reader.key(), self.max_sentences]

    def pad(self, examples: Sequence[Example]) -> Batch:
        batch = {}
        for side in SIDES:
            documents = [torch.tensor(e[side]).view(-1, self.reader.width) for e in examples]
            are_vectors = documents[0].is_floating_point()
            padded = pad_sequence(documents, True, padding_value=0 if are_vectors else PADDING)
            counts = torch.tensor([len(document) for document in documents])
            batch[side] = padded if are_vectors else padded.long()
            batch[f"{side}_mask"] = torch.arange(padded.shape[1]) < counts[:, None]
        return batch

    def save(self, folder: Path) -> None:
        state = self.model.state_dict()
        own = {k: v for k, v in state.items() if not k.startswith(_TRANSFORMER_PREFIX)}
        safetensors.torch.save_file(own, folder / WEIGHTS_FILE)
        self.reader.save(folder)


def _gru_parts(vocabulary: Vocabulary, embedding: nn.Embedding, options: TrainOptions) -> _Parts:
    assert options.max_length and options.hidden_size
    encoder = GruEncoder(embedding, options.hidden_size, keep_words=options.cda == "deep")
    return WordReader(vocabulary, options.max_length), encoder


def _bert_parts(name: str | Path, options: TrainOptions, cache_dir: Path | None) -> _Parts:
    assert options.max_length and options.hidden_size
    tokens = TokenReader(name, options.max_length)
    if options.fine_tune:
        return tokens, BertEncoder(tokens.transformer, options.hidden_size)
    frozen = FrozenReader(tokens, cache_dir)
    return frozen, VectorEncoder(frozen.width, options.hidden_size)


def _soft_selection(options: TrainOptions) -> SoftSelection | None:
    if not options.soft:
        return None
    assert options.eps and options.reg and options.temperature and options.transport
    return SoftSelection(options.eps, options.reg, options.temperature, options.transport)
